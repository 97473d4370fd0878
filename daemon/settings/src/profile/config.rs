//! Turns a profile's `config.toml` into a layer of settings.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Table, text_inside};
use crate::tree;

const SOUL: &str = "SOUL.md";
const MOST_PERSONA_BYTES: usize = 256 << 10;
const MOST_TURNS: u32 = 20;
/// Keys that become a setting as they are.
const RENAMED: &[(&str, &str)] = &[
    ("toolsets", "toolsets"),
    ("timezone", "timezone"),
    ("agent.max_turns", "max_iterations"),
    ("agent.max_tokens", "llm.max_tokens"),
    ("agent.effort", "thinking"),
    ("database.max_affected_rows", "database.max_affected_rows"),
    ("web.search_url", "web_search.base_url"),
];

const PASSED_ON: &[&str] =
    &["telegram.token_env", "telegram.allowed_users", "telegram.allowed_chats", "telegram.default_chat_id"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Provider {
    kind: String,
    name: String,
    model: String,
    base_url: String,
    api_key_env: String,
    api_key_cmd: String,
    api_mode: String,
    effort: Option<String>,
    drop_effort: bool,
    subscription: String,
    oauth: bool,
    accounts: Vec<String>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

/// The settings, and the keys that this version has no use for.
pub(super) fn translate(tables: Vec<Table>, folder: &Path) -> Result<(Value, Vec<String>), String> {
    let (mut settings, mut unused, mut providers) =
        (json!({"max_iterations": MOST_TURNS}), Vec::new(), Vec::new());
    let mut files = vec![SOUL.to_owned()];
    for table in tables {
        refuse_keys(&table)?;
        let (name, line) = (table.name.clone(), table.line);
        if name == "providers" {
            providers.push(table.read().map_err(|fault| format!("the provider at line {line}: {fault}"))?);
            continue;
        }
        for (key, value) in table.read::<Map<_, _>>()? {
            let key = if name.is_empty() { key } else { format!("{name}.{key}") };
            match RENAMED.iter().find(|(written, _)| *written == key) {
                Some((_, setting)) => tree::set(&mut settings, setting, value),
                None if PASSED_ON.contains(&key.as_str()) => tree::set(&mut settings, &key, value),
                None if key == "system_files" => {
                    files = serde_json::from_value(value)
                        .map_err(|_| "`system_files` must be a list of files")?;
                }
                None => unused.push(key),
            }
        }
    }
    if settings["toolsets"].is_null() {
        return Err("it needs `toolsets`, such as [\"db\", \"file\"]".into());
    }
    let parts = files
        .iter()
        .map(|name| text_inside(folder, name, MOST_PERSONA_BYTES).map_err(|error| error.to_string()));
    settings["persona"] = parts.collect::<Result<Vec<_>, _>>()?.join("\n\n").into();
    chain(providers, &mut settings, &mut unused)?;
    Ok((settings, unused))
}

/// The file belongs in version control.
fn refuse_keys(table: &Table) -> Result<(), String> {
    let echoes =
        |value: &Value| value.as_str().is_some_and(|command| command.trim_start().starts_with("echo "));
    let found = table.fields.iter().find(|(key, value)| match key.as_str() {
        "api_key" | "bot_token" | "token" | "secret" => true,
        key => key == "api_key_cmd" && echoes(value),
    });
    found.map_or(Ok(()), |(key, _)| {
        Err(format!(
            "`{key}` holds a secret; put it in secrets.env and name it in `api_key_env` or `token_env`"
        ))
    })
}

/// With no provider of its own, a profile uses the chain in `config.json`.
fn chain(providers: Vec<Provider>, settings: &mut Value, unused: &mut Vec<String>) -> Result<(), String> {
    let (mut links, thinking) = (Vec::new(), settings["thinking"].clone());
    // A level for each provider, since one of them may want none.
    if providers.iter().any(|provider| provider.drop_effort) {
        settings["thinking"] = "".into();
    }
    for mut provider in providers {
        let id = match (provider.subscription.as_str(), provider.name.as_str()) {
            ("claude", _) => "anthropic",
            ("", "") => &provider.kind,
            ("", name) | (name, _) => name,
        }
        .to_owned();
        if id.is_empty() || id.contains(['/', '.']) || !settings["providers"][&id].is_null() {
            return Err(format!(
                "each provider needs a `name` of its own with no dot or slash, and `{id}` is none"
            ));
        }
        let inherited = thinking.as_str().filter(|_| !provider.drop_effort);
        let mut entry = json!({
            "format": provider.format()?, "model": provider.model, "base_url": provider.base_url,
            "api_key_env": provider.api_key_env, "api_key_cmd": provider.api_key_cmd,
            "effort": provider.effort.as_deref().or(inherited),
            "accounts": provider.accounts.iter().map(|name| json!({"name": name})).collect::<Vec<_>>(),
        });
        for key in ["client_id", "token_url", "device_url", "scope"].into_iter().filter(|_| provider.oauth) {
            entry["oauth"][key] = provider.others.remove(key).into();
        }
        unused.extend(provider.others.keys().map(|key| format!("providers.{key}")));
        tree::merge(&mut settings["providers"][&id], &entry);
        links.push((id, provider.model));
    }
    let Some(((provider, model), rest)) = links.split_first() else { return Ok(()) };
    let fallback: Vec<_> = rest.iter().map(|(id, model)| format!("{id}/{model}")).collect();
    let primary =
        json!({"provider": provider, "model": model, "fallback": fallback, "base_url": "", "api_key": ""});
    tree::merge(settings, &primary);
    Ok(())
}

impl Provider {
    /// `None` leaves it to what is known of the vendor.
    fn format(&self) -> Result<Option<&'static str>, String> {
        Ok(match (self.api_mode.as_str(), self.kind.as_str()) {
            ("chat_completions", _) => Some("openai"),
            ("responses", _) => Some("responses"),
            ("anthropic_messages", _) | ("" | "auto", "anthropic") => Some("anthropic"),
            ("" | "auto", "" | "openai") => None,
            _ => {
                return Err(
                    "a provider's `kind` is openai or anthropic, and its `api_mode` auto, chat_completions, \
                            responses or anthropic_messages"
                        .into(),
                );
            }
        })
    }
}
