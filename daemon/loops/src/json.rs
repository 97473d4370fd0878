//! Reads versioned JSON so that every fault names its file and line.

use std::fmt::Display;
use std::ops::RangeInclusive;

use odek_core::preview;
use serde::de::DeserializeOwned;
use serde_json::Value;

const FAULT_CHARACTERS: usize = 400;

#[derive(Debug, thiserror::Error)]
#[error("{file}, line {line}: {what}")]
pub struct Fault {
    file: String,
    line: usize,
    what: String,
}

/// Where a piece of text begins.
#[derive(Clone, Copy)]
pub(crate) struct At<'a> {
    pub file: &'a str,
    pub line: usize,
}

impl<'a> At<'a> {
    pub fn start_of(file: &'a str) -> Self {
        Self { file, line: 1 }
    }

    pub fn fault(self, what: impl Display) -> Fault {
        Fault { file: self.file.into(), line: self.line, what: preview(&what.to_string(), FAULT_CHARACTERS) }
    }

    /// The version is checked first, since another version's keys would only mislead.
    pub fn parse<T: DeserializeOwned>(self, text: &str, versions: RangeInclusive<u64>) -> Result<T, Fault> {
        let tree: Value =
            serde_json::from_str(text).map_err(|error| self.within("it is not a JSON object: ", &error))?;
        match tree.get("schema_version") {
            Some(found) if found.as_u64().is_some_and(|found| versions.contains(&found)) => {}
            Some(found) => {
                let (oldest, newest) = versions.into_inner();
                let wanted =
                    if oldest == newest { newest.to_string() } else { format!("{oldest} to {newest}") };
                return Err(self.fault(format!("`schema_version` is {found}, and this reads {wanted}")));
            }
            None => return Err(self.fault("it is not an object with a `schema_version`")),
        }
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(|error| {
            let key = error.path().iter().next().map(|_| format!("`{}`: ", error.path()));
            self.within(&key.unwrap_or_default(), error.inner())
        })
    }

    /// serde counts lines from the start of the piece, not of the file.
    fn within(self, prefix: &str, error: &serde_json::Error) -> Fault {
        let message = error.to_string();
        let what = message.rsplit_once(" at line ").map_or(message.as_str(), |(what, _)| what);
        Self { line: self.line + error.line().saturating_sub(1), ..self }.fault(format!("{prefix}{what}"))
    }
}

/// The lines that are not blank.
pub(crate) fn lines<'a>(file: &'a str, text: &'a str) -> impl Iterator<Item = (At<'a>, &'a str)> {
    let numbered = text.lines().zip(1..).map(move |(text, line)| (At { file, line }, text));
    numbered.filter(|(_, text)| !text.trim().is_empty())
}

/// A fault of encoding is laid at the first line that has one.
pub(crate) fn decode(file: &str, bytes: &[u8]) -> Result<String, Fault> {
    odek_settings::text::decode(bytes).map_err(|error| {
        let is_bad = |line: &[u8]| line.contains(&0) || str::from_utf8(line).is_err();
        let line = bytes.split(|byte| *byte == b'\n').position(is_bad).unwrap_or(0) + 1;
        At { file, line }.fault(error)
    })
}
