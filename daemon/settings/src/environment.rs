//! A run's environment variables, and which of them are secret.

use std::collections::BTreeMap;

/// Words that mark a name as secret wherever they stand in it.
const SECRET_FRAGMENTS: &[&str] =
    &["SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "APIKEY", "WEBHOOK"];
/// Words that do so only at the end of one of its parts: `TOKENIZERS_PARALLELISM` is harmless.
const SECRET_ENDINGS: &[&str] = &["KEY", "KEYS", "TOKEN", "COOKIE"];
const SECRET_PARTS: &[&str] = &["PASS", "PAT", "AUTH", "DSN", "JWT", "BEARER", "SESSION", "PRIVATE"];
/// How well-known keys begin, whatever their variable is called.
const KEY_PREFIXES: &[&str] = &[
    "sk-",
    "sk_live_",
    "gsk_",
    "xai-",
    "hf_",
    "ghp_",
    "gho_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "AIza",
    "AKIA",
    "-----BEGIN",
];
/// A shorter key is a placeholder such as `none`, which other values may hold by chance.
const SHORTEST_SECRET: usize = 8;

/// Has no `Debug`, since it holds keys.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, String>);

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl Environment {
    pub fn of_process() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .collect()
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// This environment with `lower` filling in what it leaves unset.
    pub fn over(&self, lower: &Self) -> Self {
        self.iter().chain(lower.iter().filter(|(name, _)| self.get(name).is_none())).collect()
    }
}

pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let secret_part =
        |part: &str| SECRET_PARTS.contains(&part) || SECRET_ENDINGS.iter().any(|word| part.ends_with(word));
    // Git stops working when `GIT_CONFIG_COUNT` is set and a key that it counts is missing.
    !name.starts_with("GIT_CONFIG_KEY_")
        && (SECRET_FRAGMENTS.iter().any(|word| name.contains(word))
            || name.ends_with("_PWD")
            || name.split(['_', '.', '-', ':']).any(secret_part))
}

pub(crate) fn is_secret_value(value: &str, known: &[&str]) -> bool {
    let has_password = value.split("://").skip(1).any(|rest| {
        let authority = rest.split('/').next().unwrap_or(rest);
        authority.rsplit_once('@').is_some_and(|(user, _)| user.contains(':'))
    });
    has_password
        || KEY_PREFIXES
            .iter()
            .any(|prefix| value.starts_with(prefix) && value.len() >= prefix.len() + SHORTEST_SECRET)
        || known.iter().any(|secret| secret.len() >= SHORTEST_SECRET && value.contains(secret))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_told_from_everyday_variables_by_name() {
        for name in [
            "OPENAI_API_KEY",
            "GH_TOKEN",
            "PGPASSWORD",
            "MYSQL_PWD",
            "npm_config__authToken",
            "SSH_AUTH_SOCK",
        ] {
            assert!(is_secret_name(name), "{name}");
        }
        for name in ["PATH", "HOME", "PWD", "OLDPWD", "GIT_AUTHOR_NAME", "TOKENIZERS_PARALLELISM", "KEYMAP"] {
            assert!(!is_secret_name(name), "{name}");
        }
    }

    #[test]
    fn keys_are_told_from_everyday_variables_by_value() {
        let known = ["long-enough-key", "none"];
        for value in ["postgres://ann:pw@db/x", "sk-abcdefgh1234", "Bearer long-enough-key"] {
            assert!(is_secret_value(value, &known), "{value}");
        }
        for value in ["ssh://git@host:22/x", "http://host:80/a@b", "none", "sk-SK"] {
            assert!(!is_secret_value(value, &known), "{value}");
        }
    }
}
