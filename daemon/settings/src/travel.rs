//! The time zone that the owner has moved to. It has a file of its own, since it is no lasting setting.

use std::io;
use std::path::Path;

use serde_json::{Value, json};

use crate::files::read_object;
use crate::{CONFIG_FILE, SettingsError, profile, stored, tree};

pub const FILE: &str = "timezone.json";
const VERSION: u32 = 1;

/// For the default settings, or a profile in `config.json`. An empty zone goes back to the configured one.
pub fn set(home: &Path, name: Option<&str>, zone: &str) -> io::Result<()> {
    let (path, config) = (home.join(FILE), read_object(&home.join(CONFIG_FILE)).map_err(io::Error::other)?);
    let configured = name.map_or(&config, |name| &config[profile::FOLDER][name]);
    let mut moves: Value =
        stored::read(&path, VERSION)?.filter(|moves: &Value| moves["moves"].is_object()).unwrap_or(json!({}));
    moves["moves"][name.unwrap_or("")] = json!({"zone": zone, "instead_of": configured["timezone"]});
    stored::write(&path, VERSION, &moves)
}

/// A later edit of the configured zone wins.
pub(crate) fn apply(home: &Path, config: &mut Value) -> Result<(), SettingsError> {
    for (name, moved) in read_object(&home.join(FILE))?["moves"].as_object().into_iter().flatten() {
        let within = if name.is_empty() { String::new() } else { format!("{}.{name}.", profile::FOLDER) };
        let configured = if name.is_empty() { &*config } else { &config[profile::FOLDER][name] };
        let is_there = name.is_empty() || configured.is_object();
        if is_there && moved["zone"] != "" && configured["timezone"] == moved["instead_of"] {
            for key in ["timezone", "schedules.timezone"] {
                tree::set(config, &format!("{within}{key}"), moved["zone"].clone());
            }
        }
    }
    Ok(())
}
