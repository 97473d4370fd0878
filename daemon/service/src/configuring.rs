//! `odek config`: reading the settings in force, and changing `config.json` only in ways that can be used.

use std::path::PathBuf;

use odek_policy::Redactor;
use odek_settings::edit::{self, Draft};
use odek_settings::{
    CONFIG_FILE, Environment, MAX_FILE_BYTES, SettingsError, Sources, Survey, profile, schema, text, tree,
};
use serde_json::{Value, json};

use crate::{Caller, Service, settings};

const MASK: &str = "[hidden]";

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error("nothing was saved: {0}")]
    Unusable(SettingsError),
    #[error("there is no setting `{0}`; `odek config schema` lists them")]
    Unknown(String),
    #[error("the profile {0} has its settings in its own config.toml; edit that")]
    ProfileFolder(String),
    #[error(
        "`{key}` in config.json is {provider}'s, and would go to another provider; move it to providers.{provider}.{key} or unset it first"
    )]
    Tied { key: &'static str, provider: String },
    #[error("that holds a mark that stands for a secret; give the secret itself, or ${{NAME}}")]
    Masked,
    #[error(
        "a `$` in it would be read as a variable; write `$$` for a dollar sign, or ${{NAME}} for a variable"
    )]
    Dollar,
    #[error("config.json would be over its limit of {} KiB", MAX_FILE_BYTES >> 10)]
    TooLarge,
    #[error("config.json has been changed meanwhile")]
    Overtaken,
}

pub struct Setting {
    pub key: String,
    /// With its secrets masked.
    pub value: Value,
    pub origin: String,
}

pub struct Saved {
    pub path: PathBuf,
    pub warnings: Vec<String>,
}

impl Service {
    fn config_path(&self) -> PathBuf {
        self.home.path().join(CONFIG_FILE)
    }

    fn surveyed(&self, sources: &mut Sources) -> (Survey, Result<(), SettingsError>) {
        sources.survey(|sources| settings::check(sources, self.surfaces))
    }

    pub fn settings_schema(&self) -> Value {
        let mut schema = self.surveyed(&mut Sources::default()).0.schema;
        schema["properties"][profile::FOLDER] =
            json!({"type": "object", "additionalProperties": {"$ref": "#"}});
        schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
        schema["title"] = "odek's config.json".into();
        schema
    }

    fn require_known(&self, names: &[&str]) -> Result<(), ConfigError> {
        let own = if let [profile::FOLDER, _, within @ ..] = names { within } else { names };
        schema::at(&self.settings_schema(), own)
            .map(drop)
            .ok_or_else(|| ConfigError::Unknown(names.join(".")))
    }

    /// What some layer sets at or below `key`, or of all if that is empty; and what was ignored.
    pub fn show_settings(
        &self,
        caller: Caller,
        key: &str,
    ) -> Result<(Vec<Setting>, Vec<String>), ConfigError> {
        let names = if key.is_empty() { Vec::new() } else { edit::names(key)? };
        self.require_known(&names)?;
        let mut sources =
            Sources::load(self.home.path(), &caller.directory, caller.environment, caller.options)?;
        let (mut survey, checked) = self.surveyed(&mut sources);
        checked?;
        let (profiles, path) = (json!({profile::FOLDER: sources.profile_entries()}), self.config_path());
        let inline = tree::leaves(&profiles).into_iter();
        survey.values.extend(inline.map(|(key, value)| (key, (value.clone(), path.display().to_string()))));
        let (redactor, key) = (Redactor::of(sources.secrets()), names.join("."));
        let wanted = survey.values.into_iter().filter(|(it, _)| key.is_empty() || tree::is_within(it, &key));
        let shown = wanted.map(|(key, (value, origin))| Setting {
            value: masked(&key, value, &redactor),
            key,
            origin,
        });
        Ok((shown.collect(), sources.warnings()))
    }

    pub fn set_secret(&self, name: &str, value: &str) -> Result<(), ConfigError> {
        let _turn = edit::turn();
        Ok(edit::set_secret(self.home.path(), name, value)?)
    }

    /// `typed` is taken as the first of its readings that the key accepts. `None` removes the key.
    pub fn set_setting(&self, caller: &Caller, key: &str, typed: Option<&str>) -> Result<Saved, ConfigError> {
        if typed.is_some_and(|text| text.contains(MASK) || text.contains("[REDACTED:")) {
            return Err(ConfigError::Masked);
        } else if holds_secret(key) && !key.ends_with("_cmd") && typed.is_some_and(has_stray_dollar) {
            return Err(ConfigError::Dollar);
        }
        self.set_first_usable(caller, key, typed.map_or(vec![Value::Null], readings), false)
    }

    pub(crate) fn set_first_usable(
        &self,
        caller: &Caller,
        key: &str,
        values: Vec<Value>,
        is_trial: bool,
    ) -> Result<Saved, ConfigError> {
        let (_turn, path) = (edit::turn(), self.config_path());
        let draft = Draft::open(&path)?;
        let mut names = self.profile_prefix(caller, &draft.tree)?;
        names.extend(edit::names(key)?);
        // A key that this version does not know can still be removed.
        if values != [Value::Null] || edit::at(&draft.tree, &names).is_null() {
            self.require_known(&names)?;
        }
        let attempt = |value: &Value| {
            refuse_stranding(&draft.tree, &names, value)?;
            let edited = draft.with(&names, value)?;
            Ok((self.check_change(caller, &draft, &edited, &names)?, edited))
        };
        let mut attempts = values.iter().map(attempt);
        let first: Result<_, ConfigError> =
            attempts.next().ok_or_else(|| ConfigError::Unknown(key.into()))?;
        let (mut warnings, edited) = first.or_else(|error| attempts.find_map(Result::ok).ok_or(error))?;
        if edited.bytes() > MAX_FILE_BYTES {
            return Err(ConfigError::TooLarge);
        } else if !is_trial && edited.tree != draft.tree {
            edited.save()?;
            self.scheduler.look_again();
            warnings.extend(self.overruling(caller, key));
        }
        Ok(Saved { path: path.clone(), warnings })
    }

    fn profile_prefix<'a>(&self, caller: &'a Caller, config: &Value) -> Result<Vec<&'a str>, ConfigError> {
        match caller.profile().or(caller.environment.get(profile::VARIABLE)) {
            None => Ok(Vec::new()),
            Some(name) if profile::folders(self.home.path()).any(|(it, _)| it == name) => {
                Err(ConfigError::ProfileFolder(name.into()))
            }
            Some(name) if config[profile::FOLDER][name].is_object() => Ok(vec![profile::FOLDER, name]),
            Some(name) => Err(SettingsError::NoProfile(name.into()).into()),
        }
    }

    /// A file with several faults is mended one key at a time, so a fault that was there before only warns.
    fn check_change(
        &self,
        caller: &Caller,
        old: &Draft,
        new: &Draft,
        names: &[&str],
    ) -> Result<Vec<String>, ConfigError> {
        let is_about_it = |warning: &String| warning.contains(&format!("`{}.", names.join(".")));
        let fault = match self.check_config(caller, &new.tree) {
            Ok(warnings) => return Ok(warnings.into_iter().filter(is_about_it).collect()),
            Err(fault) => fault,
        };
        let alone =
            names.iter().rev().fold(edit::at(&new.tree, names).clone(), |inner, name| json!({*name: inner}));
        if self.check_config(caller, &old.tree).is_ok() {
            return Err(ConfigError::Unusable(fault));
        }
        self.check_config(caller, &alone).map_err(ConfigError::Unusable)?;
        Ok(vec![fault.to_string()])
    }

    /// With each of its profiles, and no variable to hide a bad value. Returns what would be ignored.
    fn check_config(&self, caller: &Caller, config: &Value) -> Result<Vec<String>, SettingsError> {
        let environment: Environment =
            caller.environment.iter().filter(|(name, _)| !name.starts_with("ODEK_")).collect();
        let check = |name: &str| {
            let (home, options) = (self.home.path(), json!({"profile": name}));
            let mut sources = Sources::load_with(config.clone(), home, home, environment.clone(), options)?;
            settings::check(&mut sources, self.surfaces).map(|()| sources.warnings())
        };
        let mut inline =
            config[profile::FOLDER].as_object().into_iter().flatten().filter(|(_, it)| it.is_object());
        check("")
            .and_then(|warnings| inline.try_for_each(|(name, _)| check(name).map(drop)).map(|()| warnings))
    }

    fn overruling(&self, caller: &Caller, key: &str) -> Vec<String> {
        let (shown, _) = self.show_settings(caller.clone(), key).unwrap_or_default();
        let is_higher = |it: &Setting| {
            it.origin.starts_with("ODEK_") && !it.origin.contains(' ') || it.origin.ends_with("/odek.json")
        };
        shown
            .into_iter()
            .filter(is_higher)
            .map(|it| format!("{} overrules `{}`", it.origin, it.key))
            .collect()
    }

    /// Only if the file still holds `original`.
    pub fn replace_config(
        &self,
        caller: &Caller,
        content: &[u8],
        original: &[u8],
    ) -> Result<Saved, ConfigError> {
        let (_turn, path) = (edit::turn(), self.config_path());
        let unreadable = |source| SettingsError::Unreadable { path: path.clone(), source };
        if content.len() > MAX_FILE_BYTES {
            return Err(ConfigError::TooLarge);
        } else if text::read_bytes(&path, MAX_FILE_BYTES).map_err(unreadable)?.unwrap_or_default() != original
        {
            return Err(ConfigError::Overtaken);
        }
        let draft = Draft::of(&path, text::decode(content).map_err(unreadable)?)?;
        let warnings = self.check_config(caller, &draft.tree)?;
        if content != original {
            draft.save()?;
            self.scheduler.look_again();
        }
        Ok(Saved { path: path.clone(), warnings })
    }
}

/// As JSON, as text, as a switch, and as a list. The first is the one whose fault is reported.
fn readings(typed: &str) -> Vec<Value> {
    let switch = match typed.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    };
    let json = serde_json::from_str(typed).ok();
    let items = typed.split(',').map(str::trim).filter(|item| !item.is_empty());
    let list = (json.as_ref().is_none_or(Value::is_number) && !typed.starts_with(['[', '{']))
        .then(|| items.collect());
    [json, Some(typed.into()), switch.map(Value::from), list].into_iter().flatten().collect()
}

/// The top-level key and address are those of whichever provider is selected.
fn refuse_stranding(config: &Value, names: &[&str], value: &Value) -> Result<(), ConfigError> {
    let Some((&"provider", within)) = names.split_last() else { return Ok(()) };
    let text = |key: &str| edit::at(config, within)[key].as_str().filter(|text| !text.is_empty());
    let stranded = ["api_key", "base_url"].into_iter().find(|key| text(key).is_some());
    match stranded.zip(text("provider").filter(|old| value != old)) {
        Some((key, provider)) => Err(ConfigError::Tied { key, provider: provider.into() }),
        None => Ok(()),
    }
}

/// A secret is shown to nobody, so nobody would see that part of it has been taken for a variable.
fn has_stray_dollar(typed: &str) -> bool {
    let is_variable =
        |name: &str| name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    !typed.strip_prefix('$').is_some_and(is_variable)
        && typed
            .replace("$$", "")
            .split('$')
            .skip(1)
            .any(|after| after.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_'))
}

fn holds_secret(key: &str) -> bool {
    let name = key.rsplit('.').next().unwrap_or(key);
    let is_secret =
        odek_settings::is_secret_name(name) && !["_env", "token_url"].iter().any(|end| name.ends_with(end));
    // What a server or a command is given is often a secret, whatever its name.
    is_secret || key.contains(".env.") || key.contains(".headers.") || key.contains("sandbox_env.")
}

/// Hides what follows a flag such as `--token`.
fn masked_arguments(mut items: Vec<Value>) -> Vec<Value> {
    let is_secret_flag =
        |flag: &str| flag.starts_with('-') && holds_secret(&flag.trim_start_matches('-').replace('-', "_"));
    let mut follows = false;
    for item in &mut items {
        let text = item.as_str().unwrap_or("").to_owned();
        match text.split_once('=') {
            _ if follows => *item = MASK.into(),
            Some((flag, _)) if is_secret_flag(flag) => *item = format!("{flag}={MASK}").into(),
            _ => {}
        }
        follows = !text.contains('=') && is_secret_flag(&text);
    }
    items
}

fn masked(key: &str, value: Value, redactor: &Redactor) -> Value {
    match value {
        Value::String(text) if holds_secret(key) && !text.is_empty() => MASK.into(),
        Value::String(text) => match redactor.redact(&text).split_once('?') {
            Some((address, _)) if address.starts_with("http") && !address.contains(' ') => {
                format!("{address}?{MASK}").into()
            }
            _ => redactor.redact(&text).into_owned().into(),
        },
        Value::Array(items) => {
            masked_arguments(items).into_iter().map(|item| masked(key, item, redactor)).collect()
        }
        Value::Object(entries) => {
            entries.into_iter().map(|(name, it)| (name.clone(), masked(&name, it, redactor))).collect()
        }
        other => other,
    }
}
