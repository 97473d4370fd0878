//! What another program has kept, in this one's terms.

use std::path::{Path, PathBuf};

use odek_policy::Redactor;
use odek_recall::Target;
use odek_schedule::{Destination, Job};
use odek_settings::{secrets_file, text};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::ImportError;

const MOST_FILE_BYTES: usize = 16 << 20;
const DEEPEST_SKILL: usize = 4;
const TELEGRAM_TOKEN: &str = "ODEK_TELEGRAM_BOT_TOKEN";
/// Other programs' names for the built-in providers.
const VENDORS: &[(&str, &[&str])] = &[
    ("deepseek", &[]),
    ("openai", &["openai-api"]),
    ("anthropic", &[]),
    ("gemini", &["google"]),
    ("zai", &["glm"]),
    ("kimi", &["moonshot", "kimi-coding"]),
    ("openrouter", &[]),
    ("groq", &[]),
    ("xai", &[]),
    ("mistral", &[]),
    ("minimax", &[]),
    ("ollama", &[]),
];

#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    New,
    Present,
    LeftOut,
}

pub struct Item {
    pub kind: &'static str,
    pub name: String,
    pub outcome: Outcome,
    pub note: String,
}

pub(super) struct Note {
    /// The same at each import.
    pub id: String,
    pub name: String,
    pub text: String,
    /// Its program had not let it in, so it waits here too.
    pub is_doubted: bool,
}

/// A server that a program's settings describe.
pub(super) struct Server<'a> {
    pub base_url: &'a str,
    pub format: &'static str,
    pub key: Option<&'a str>,
}

/// Has no `Debug`, since it holds keys.
#[derive(Default)]
pub(super) struct Found {
    pub program: &'static str,
    /// The source is this odek's own home, so most of it is in use where it lies.
    pub is_shared: bool,
    /// By dotted key.
    pub settings: Vec<(String, Value)>,
    pub secrets: Vec<(String, String)>,
    pub persona: Option<String>,
    pub facts: Vec<(Target, String)>,
    pub notes: Vec<Note>,
    pub skills: Vec<PathBuf>,
    /// Each with what is different about it here.
    pub jobs: Vec<(Job, String)>,
    pub sessions: Vec<PathBuf>,
    pub profiles: Vec<(String, PathBuf)>,
    pub left_out: Vec<Item>,
}

pub(super) fn vendor(name: &str) -> Option<&'static str> {
    VENDORS.iter().find(|(id, others)| *id == name || others.contains(&name)).map(|(id, _)| *id)
}

/// A key that is meant for a proxy must not go to the vendor, nor a prompt.
pub(super) fn is_usual(vendor: &str, address: Option<&str>) -> bool {
    let authority = |address: &str| {
        address.split('/').nth(2).map(|it| it.to_lowercase().replace("127.0.0.1", "localhost"))
    };
    address.is_none_or(|address| authority(address) == odek_models::usual_address(vendor).and_then(authority))
}

pub(super) fn variable_of(provider: &str) -> String {
    format!("{provider}_API_KEY").to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

pub(super) fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..4])
}

pub(super) fn words(value: &Value) -> Option<&str> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty())
}

pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub(super) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// A string as it is, and anything else as JSON.
pub(super) fn spelled(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub(super) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// In the order of their names, less the hidden ones.
pub(super) fn children(folder: &Path) -> Vec<PathBuf> {
    let listed = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> =
        listed.map(|entry| entry.path()).filter(|path| !name_of(path).starts_with('.')).collect();
    paths.sort();
    paths
}

pub(super) fn with_ending(folder: &Path, ending: &str) -> Vec<PathBuf> {
    children(folder).into_iter().filter(|path| path.extension().is_some_and(|it| it == ending)).collect()
}

/// Null if the file is missing or empty.
pub(super) fn parsed(path: &Path, parse: fn(&str) -> Result<Value, String>) -> Result<Value, ImportError> {
    let text = text::read(path, MOST_FILE_BYTES).map_err(|error| error.to_string());
    let value = text.and_then(|text| {
        text.filter(|text| !text.trim().is_empty()).map_or(Ok(Value::Null), |text| parse(&text))
    });
    value.map_err(|fault| ImportError::Unreadable { path: path.into(), fault })
}

impl Found {
    pub fn new(program: &'static str, is_shared: bool) -> Self {
        Self { program, is_shared, ..Self::default() }
    }

    pub fn leave(&mut self, kind: &'static str, name: impl Into<String>, why: impl ToString) {
        self.left_out.push(Item {
            kind,
            name: name.into(),
            outcome: Outcome::LeftOut,
            note: why.to_string(),
        });
    }

    pub fn leave_files(&mut self, folder: &Path, names: &[(&str, &str)]) {
        let has_content = |path: PathBuf| path.is_file() || !children(&path).is_empty();
        for (name, why) in names.iter().filter(|(name, _)| has_content(folder.join(name))) {
            self.leave("other", *name, why);
        }
    }

    /// The top-level keys of a program's settings that nothing here has read.
    pub fn leave_keys(&mut self, config: &Value, read: &[&str]) {
        let others: Vec<_> =
            entries(config).map(|(key, _)| key.as_str()).filter(|key| !read.contains(key)).collect();
        for key in others {
            self.leave("setting", key, "it is not carried over");
        }
    }

    /// Empty if there is no such file. One that cannot be read is listed, and stops nothing else.
    pub fn text(&mut self, path: &Path) -> String {
        let text =
            text::read(path, MOST_FILE_BYTES).inspect_err(|error| self.leave("other", name_of(path), error));
        text.ok().flatten().unwrap_or_default().replace("\r\n", "\n")
    }

    pub fn json(&mut self, path: &Path) -> Value {
        parsed(path, odek_settings::json::lenient)
            .inspect_err(|error| self.leave("other", name_of(path), error))
            .unwrap_or_default()
    }

    pub fn variables(&mut self, path: &Path) -> Vec<(String, String)> {
        let (text, mut all) = (self.text(path), Vec::new());
        for (line, number) in text.lines().zip(1..) {
            match secrets_file::parse(line) {
                Ok(read) => {
                    all.extend(read.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())))
                }
                Err((_, fault)) => {
                    self.leave("secret", format!("{}, line {number}", name_of(path)), format!("it {fault}"))
                }
            }
        }
        // The last line for a name counts.
        let last: std::collections::BTreeMap<_, _> = all.into_iter().collect();
        last.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        let value = value.into();
        self.settings.extend((!value.is_null()).then(|| (key.into(), value)));
    }

    pub fn secret(&mut self, name: &str, value: &str) {
        if self.secrets.iter().all(|(known, _)| known != name) {
            self.secrets.push((name.into(), value.into()));
        }
    }

    /// Of a `.env` file, the keys of built-in providers. `used` are those that have been taken for something else.
    pub fn take_keys(&mut self, variables: &[(String, String)], used: &[&str]) {
        for (name, value) in variables.iter().filter(|(name, _)| !used.contains(&name.as_str())) {
            match name.strip_suffix("_API_KEY").and_then(|id| vendor(&id.to_lowercase())) {
                Some(id) => self.vendor_key(id, value),
                None if self.secrets.iter().any(|(_, taken)| taken == value) => {}
                None => self.leave("secret", name, "nothing here reads it"),
            }
        }
    }

    pub fn vendor_key(&mut self, id: &str, key: &str) {
        self.secret(&variable_of(id), key);
    }

    /// Its key gets a variable of its own, so that no key that is here already can go to its address. Returns its id.
    pub fn server(&mut self, name: &str, Server { base_url, format, key }: Server) -> String {
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-").to_lowercase();
        let id = if vendor(&name).is_some() { format!("{}-{name}", self.program) } else { name.clone() };
        let mut entry = json!({"base_url": base_url.replace('$', "$$"), "format": format});
        if let Some(key) = key {
            let variable = variable_of(&format!("{}_{name}", self.program));
            self.secret(&variable, key);
            entry["api_key_env"] = variable.into();
        }
        self.set(&format!("providers.{id}"), entry);
        id
    }

    /// Each link is a provider here, if there is one for it, and a model.
    pub fn chain(&mut self, links: Vec<(Option<String>, String)>) {
        let mut usable = Vec::new();
        for (provider, model) in links {
            match provider {
                Some(provider) => usable.push((provider, model)),
                None => self.leave(
                    "setting",
                    model,
                    "its provider is not one of odek's; `odek setup` chooses one",
                ),
            }
        }
        let Some(((provider, model), rest)) = usable.split_first() else { return };
        self.set("provider", provider.as_str());
        self.set("model", Some(model.as_str()).filter(|model| !model.is_empty()));
        let fallback: Vec<_> = rest.iter().map(|(provider, model)| format!("{provider}/{model}")).collect();
        self.set("fallback", Some(fallback).filter(|links| !links.is_empty()));
    }

    pub fn telegram(&mut self, token: Option<&str>, users: impl IntoIterator<Item = String>) {
        let mut ids = Vec::new();
        for user in users.into_iter().filter(|user| !user.trim().is_empty()) {
            match user.trim().trim_start_matches("tg:").trim_start_matches("telegram:").parse::<i64>() {
                Ok(id) => ids.extend((!ids.contains(&id)).then_some(id)),
                Err(_) => self.leave(
                    "setting",
                    format!("Telegram user {user}"),
                    "only numeric ids are let in; use `odek telegram pair`",
                ),
            }
        }
        self.set("telegram.allowed_users", Some(ids).filter(|ids| !ids.is_empty()));
        token.into_iter().for_each(|token| self.secret(TELEGRAM_TOKEN, token));
    }

    /// The folders that have a `SKILL.md`.
    pub fn skills_under(&mut self, folder: &Path, depth: usize) {
        for path in
            children(folder).into_iter().filter(|path| path.is_dir() && !path.ends_with("node_modules"))
        {
            if children(&path).iter().any(|file| name_of(file).eq_ignore_ascii_case("SKILL.md")) {
                self.skills.push(path);
            } else if depth < DEEPEST_SKILL {
                self.skills_under(&path, depth + 1);
            }
        }
    }

    pub fn note(&mut self, name: String, text: String, is_doubted: bool) {
        let id = format!("{}-{}", self.program, digest(&text));
        self.notes.extend((!text.trim().is_empty()).then_some(Note { id, name, text, is_doubted }));
    }

    /// A job that is switched off, with an id that is the same at each import.
    pub fn job(&self, theirs: &Value, task: &str) -> Job {
        let id = format!("jb-{}", digest(&format!("{} {}", self.program, theirs["id"])));
        let name = Redactor::default().redact(words(&theirs["name"]).unwrap_or("")).into_owned();
        Job { id, name, task: task.into(), enabled: false, ..Job::new() }
    }
}

/// Where a job's result goes, and what to say if that is not where it went.
pub(super) fn destination(address: &str) -> (Destination, Option<String>) {
    match address.parse() {
        Ok(Destination::Telegram { chat_id: None, .. }) => (Destination::Owner, None),
        Ok(destination) => (destination, None),
        Err(_) => (
            Destination::Owner,
            Some(format!("it delivers to you, not to {}", address.split(':').next().unwrap_or(""))),
        ),
    }
}
