//! Profiles: named layers of settings. One is a folder with its own persona, jobs and data, or an
//! entry under `profiles` in `config.json`.

mod config;
mod tables;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;
pub use tables::{Table, read_tables};

use crate::files::read_object;
use crate::{CONFIG_FILE, SettingsError, text};

pub const FOLDER: &str = "profiles";
pub const CONFIG: &str = "config.toml";
/// What differs on this machine from what is committed.
pub const OVERRIDES: &str = "state/runtime.json";
pub const VARIABLE: &str = "ODEK_PROFILE";

#[derive(Clone)]
pub struct Profile {
    pub name: String,
    /// Free of links. An entry in `config.json` has none.
    pub folder: Option<PathBuf>,
    pub(crate) settings: Value,
    pub unused_keys: Vec<String>,
}

pub fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

/// The folders under `root/profiles`, links included.
pub fn folders(root: &Path) -> impl Iterator<Item = (String, PathBuf)> {
    let entries = std::fs::read_dir(root.join(FOLDER)).into_iter().flatten().flatten();
    let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()));
    entries.filter_map(|entry| {
        Some((entry.file_name().into_string().ok().filter(|name| is_name(name))?, entry.path()))
    })
}

pub fn names(home: &Path) -> BTreeSet<String> {
    let config = read_object(&home.join(CONFIG_FILE)).unwrap_or_default();
    let inline = config[FOLDER].as_object().into_iter().flat_map(|entries| entries.keys().cloned());
    folders(home).map(|(name, _)| name).chain(inline).collect()
}

/// A file that a profile names. It must be there, have text, and not lead out of the folder.
pub fn text_inside(folder: &Path, name: &str, limit: usize) -> Result<String, SettingsError> {
    let path = folder.join(name);
    let refuse = |fault: &str| SettingsError::Profile { path: path.clone(), fault: fault.into() };
    let real = path.canonicalize().map_err(|_| refuse("there is no such file"))?;
    if !real.starts_with(folder) {
        return Err(refuse("it is outside the profile"));
    }
    let text = text::read(&real, limit)
        .map_err(|source| SettingsError::Unreadable { path: path.clone(), source })?;
    text.map(|text| text.trim().replace("\r\n", "\n"))
        .filter(|text| !text.is_empty())
        .ok_or_else(|| refuse("it is empty"))
}

impl Profile {
    pub(crate) fn find(name: &str, home: &Path, config: &Value) -> Result<Self, SettingsError> {
        let folder = home.join(FOLDER).join(name);
        match &config[FOLDER][name] {
            _ if is_name(name) && folder.symlink_metadata().is_ok() => Self::open(name, &folder),
            settings @ Value::Object(_) if is_name(name) => Ok(Self {
                name: name.into(),
                folder: None,
                settings: settings.clone(),
                unused_keys: Vec::new(),
            }),
            _ => Err(SettingsError::NoProfile(name.into())),
        }
    }

    pub fn open(name: &str, folder: &Path) -> Result<Self, SettingsError> {
        let path = folder.join(CONFIG);
        let refuse = |fault| SettingsError::Profile { path: path.clone(), fault };
        let folder = folder.canonicalize().ok().filter(|_| path.exists());
        let folder = folder.ok_or_else(|| refuse("there is no such file".into()))?;
        let (mut settings, unused_keys) = config::translate(read_tables(&path)?, &folder).map_err(refuse)?;
        if let Some(zone) =
            read_object(&folder.join(OVERRIDES))?["timezone"].as_str().filter(|zone| !zone.is_empty())
        {
            settings["timezone"] = zone.into();
        }
        // A profile's own zone is its jobs' too.
        settings["schedules"]["timezone"] = settings["timezone"].clone();
        Ok(Self { name: name.into(), folder: Some(folder), settings, unused_keys })
    }

    /// What it says itself for a dotted key, leaving aside the layers below.
    pub fn own(&self, key: &str) -> Option<&Value> {
        crate::tree::get(&self.settings, key)
    }

    pub(crate) fn origin(&self) -> String {
        format!("the profile {}", self.name)
    }
}
