//! Reading the files that hold settings.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;

use crate::{Environment, SECRETS_FILE, SettingsError, json, secrets_file, text};

pub const MAX_FILE_BYTES: usize = 1 << 20;

pub(crate) fn read_file(path: &Path) -> Result<String, SettingsError> {
    let unreadable = |source| SettingsError::Unreadable { path: path.to_owned(), source };
    Ok(text::read(path, MAX_FILE_BYTES).map_err(unreadable)?.unwrap_or_default())
}

pub(crate) fn read_object(path: &Path) -> Result<Value, SettingsError> {
    json::object(&read_file(path)?, path)
}

pub fn filed_secrets(home: &Path) -> Result<Environment, SettingsError> {
    read_secrets(&home.join(SECRETS_FILE), &mut Vec::new())
}

pub(crate) fn read_secrets(path: &Path, warnings: &mut Vec<String>) -> Result<Environment, SettingsError> {
    if path.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o077 != 0) {
        warnings
            .push(format!("ignored {0}: other users have access to it; run `chmod 600 {0}`", path.display()));
        return Ok(Environment::default());
    }
    let text = read_file(path)?;
    let refuse = |(line, fault)| SettingsError::SecretsLine { path: path.to_owned(), line, fault };
    Ok(secrets_file::parse(&text).map_err(refuse)?.into_iter().collect())
}
