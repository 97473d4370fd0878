//! Changing one setting or secret. Layout, comments and `${NAME}` references stay as they were written.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::Value;

use crate::files::read_file;
use crate::{SECRETS_FILE, SettingsError, expand, json, secrets_file};

/// Held from reading a file to writing it back, so that no edit undoes another.
pub fn turn() -> MutexGuard<'static, ()> {
    static EDITING: Mutex<()> = Mutex::new(());
    EDITING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The names in a dotted key. One that holds a dot is quoted: `limits.model_prices."gpt-4.1"`.
pub fn names(key: &str) -> Result<Vec<&str>, SettingsError> {
    const DEEPEST: usize = 16;
    let mut is_quoted = false;
    let parts = key.split(|c| {
        is_quoted ^= c == '"';
        c == '.' && !is_quoted
    });
    let names: Vec<_> = parts.map(|name| name.trim_matches('"')).collect();
    let is_sound = !is_quoted && names.len() <= DEEPEST && names.iter().all(|name| !name.is_empty());
    if is_sound { Ok(names) } else { Err(SettingsError::Key(key.chars().take(100).collect())) }
}

pub fn at<'a>(tree: &'a Value, names: &[&str]) -> &'a Value {
    names.iter().fold(tree, |node, name| &node[name])
}

/// The text of a JSON file, and what it says with nothing expanded.
#[derive(Clone)]
pub struct Draft<'a> {
    path: &'a Path,
    text: String,
    pub tree: Value,
}

impl<'a> Draft<'a> {
    pub fn open(path: &'a Path) -> Result<Self, SettingsError> {
        Self::of(path, read_file(path)?)
    }

    pub fn of(path: &'a Path, text: String) -> Result<Self, SettingsError> {
        Ok(Self { tree: json::object(&text, path)?, path, text })
    }

    /// A null removes the key.
    pub fn with(&self, names: &[&str], value: &Value) -> Result<Self, SettingsError> {
        let refuse = |fault: &str| SettingsError::Value {
            key: names.join("."),
            origin: self.path.display().to_string(),
            fault: fault.into(),
        };
        let Some((last, parents)) = names.split_last().filter(|_| at(&self.tree, names) != value) else {
            return Ok(self.clone());
        };
        let text = if self.text.trim().is_empty() { "{\n}\n" } else { &self.text };
        let root =
            CstRootNode::parse(text, &Default::default()).map_err(|_| refuse("it cannot be parsed"))?;
        let parent =
            parents.iter().fold(root.object_value_or_set(), |node, name| node.object_value_or_set(name));
        match parent.get(last) {
            Some(entry) if value.is_null() => entry.remove(),
            Some(entry) => entry.set_value(input(value)),
            None => drop(parent.append(last, input(value))),
        }
        let edited = Self::of(self.path, root.to_string())?;
        let has_taken = at(&edited.tree, names) == value;
        if has_taken {
            Ok(edited)
        } else {
            Err(refuse("it is there twice; remove one with `odek config edit`"))
        }
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    pub fn save(&self) -> Result<(), SettingsError> {
        replace(self.path, &self.text)
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(entries) => {
            CstInputValue::Object(entries.iter().map(|(name, value)| (name.clone(), input(value))).collect())
        }
    }
}

/// Sets one variable of `secrets.env`, in the place of the last line that has it.
pub fn set_secret(home: &Path, name: &str, value: &str) -> Result<(), SettingsError> {
    let path = home.join(SECRETS_FILE);
    let spellings = ["", "'", "\""].map(|quote| format!("{name}={quote}{value}{quote}"));
    let reads_back = |line: &String| secrets_file::parse(line).is_ok_and(|read| read == [(name, value)]);
    let line = spellings.into_iter().find(reads_back).filter(|_| expand::is_name(name));
    let line = line.ok_or(SettingsError::Secret)?;
    let text = read_file(&path)?;
    let mut lines: Vec<_> = text.lines().collect();
    let sets_it =
        |line: &&str| secrets_file::parse(line).is_ok_and(|read| matches!(read[..], [(it, _)] if it == name));
    match lines.iter().rposition(sets_it) {
        Some(at) => lines[at] = &line,
        None => lines.push(&line),
    }
    let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    replace(&path, &(lines.join(ending) + ending))
}

/// Private, whole or not at all, and through a link, since such files are often kept among dotfiles.
pub fn replace(path: &Path, text: &str) -> Result<(), SettingsError> {
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let write = || -> io::Result<()> {
        let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        File::open(folder)?.sync_all()
    };
    write().map_err(|source| SettingsError::Unwritable { path: path.clone(), source })
}
