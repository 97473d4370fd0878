use std::path::PathBuf;

use crate::text::TextError;

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("cannot read {}: {source}", path.display())]
    Unreadable { path: PathBuf, source: TextError },
    #[error("cannot use {}: it is not valid JSON: {fault}", path.display())]
    Syntax { path: PathBuf, fault: String },
    #[error("cannot write {}: {source}", path.display())]
    Unwritable { path: PathBuf, source: std::io::Error },
    #[error("`{0}` is not a key; write one like llm.max_tokens")]
    Key(String),
    #[error("cannot keep that secret: its name must be a variable's, and its value one line")]
    Secret,
    #[error("cannot use {}: it must hold one JSON object, such as {{\"model\": \"…\"}}", path.display())]
    NotAnObject { path: PathBuf },
    #[error("cannot use {}: line {line} {fault}", path.display())]
    SecretsLine { path: PathBuf, line: usize, fault: &'static str },
    #[error("cannot use {name}={value}: it must be {expected}")]
    Variable { name: &'static str, value: String, expected: &'static str },
    #[error("there is no profile `{0}`; `odek profile list` shows them, and `odek profile init` makes one")]
    NoProfile(String),
    #[error("cannot use {}: {fault}", path.display())]
    Profile { path: PathBuf, fault: String },
    #[error("cannot use `{key}` from {origin}: {fault}")]
    Value { key: String, origin: String, fault: String },
}
