//! A session as one file that needs nothing else: a line that names the format, then a record a line.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use odek_core::{Entry, Record, Replay};
use odek_policy::Redactor;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::ServiceError;

pub(super) const FORMAT: &str = "odek.fixture/v1";
const MOST_LINE_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Head {
    format: String,
    pub session: String,
    records: usize,
    /// A secret was taken out that the model had seen.
    pub redacted: bool,
}

/// Of the entry's JSON as it is read back, so that spacing does not count.
fn checksum(entry: &Value) -> String {
    hex::encode(&Sha256::digest(entry.to_string())[..4])
}

pub(super) fn redact(value: &mut Value, redactor: &Redactor) -> bool {
    match value {
        Value::String(text) => redactor.holds_configured(text) && redactor.redact_in_place(text).is_some(),
        Value::Array(items) => items.iter_mut().fold(false, |any, item| redact(item, redactor) | any),
        Value::Object(fields) => fields.values_mut().fold(false, |any, field| redact(field, redactor) | any),
        _ => false,
    }
}

/// The journal was redacted as it was written. This also takes out what has become a secret since.
pub(super) fn write(
    id: &str,
    entries: impl Iterator<Item = Result<Entry, ServiceError>>,
    redactor: &Redactor,
) -> Result<String, ServiceError> {
    let (mut head, mut lines, mut replay) = (
        Head { format: FORMAT.into(), session: id.into(), records: 0, redacted: false },
        String::new(),
        Replay::new(id),
    );
    for entry in entries {
        let (mut entry, mut fields) = entry.map(|entry| (entry.clone(), json!(entry)))?;
        if redact(&mut fields, redactor) {
            (head.redacted, entry) = (
                true,
                Entry::deserialize(&fields)
                    .unwrap_or(Entry { record: Record::Notice("a record held a secret".into()), ..entry }),
            );
        }
        if let (Record::Reply(reply), true) = (&mut entry.record, head.redacted) {
            reply.asked = reply.asked.as_ref().map(|asked| replay.request(asked.millis));
        }
        let text = json!(entry).to_string();
        let sum = checksum(&serde_json::from_str(&text).unwrap_or_default());
        lines += &format!("{},\"sum\":\"{sum}\"}}\n", text.strip_suffix('}').unwrap_or(&text));
        head.records += 1;
        let _ = replay.feed(entry);
    }
    Ok(format!("{}\n{lines}", json!(head)))
}

pub(super) struct Fixture {
    pub head: Head,
    input: BufReader<File>,
    path: PathBuf,
    pub line: usize,
    records: usize,
    /// The first line that has been changed.
    changed: Option<usize>,
}

impl Fixture {
    pub fn open(path: &Path) -> Result<Self, ServiceError> {
        let refuse = |why: String| ServiceError::Fixture { path: path.into(), line: 1, why };
        let file =
            path.is_file().then(|| File::open(path)).ok_or_else(|| ServiceError::NoFixture(path.into()))?;
        let head = Head { format: String::new(), session: String::new(), records: 0, redacted: false };
        let mut fixture = Self {
            head,
            input: BufReader::new(file.map_err(|error| refuse(error.to_string()))?),
            path: path.into(),
            line: 0,
            records: 0,
            changed: None,
        };
        let first = fixture.next_line().ok().flatten().unwrap_or_default();
        fixture.head = match first["format"].as_str() {
            Some(FORMAT) => Head::deserialize(first).map_err(|error| refuse(error.to_string()))?,
            Some(other) if other.starts_with("odek.fixture/") => {
                return Err(refuse(format!("it has the format {other}; upgrade odek")));
            }
            _ => {
                return Err(refuse(
                    "it is no fixture; `odek session export --format fixture` writes one".into(),
                ));
            }
        };
        Ok(fixture)
    }

    fn fault(&self, line: usize, why: impl ToString) -> ServiceError {
        ServiceError::Fixture { path: self.path.clone(), line, why: why.to_string() }
    }

    fn next_line(&mut self) -> Result<Option<Value>, ServiceError> {
        loop {
            let mut text = String::new();
            self.line += 1;
            if (&mut self.input)
                .take(MOST_LINE_BYTES)
                .read_line(&mut text)
                .map_err(|error| self.fault(self.line, error))?
                == 0
            {
                return Ok(None);
            } else if !text.trim().is_empty() {
                let parsed = serde_json::from_str(text.trim_start_matches('\u{feff}'));
                return parsed.map_err(|error| {
                    self.fault(self.line, format!("it is not JSON, at column {}", error.column()))
                });
            }
        }
    }

    /// A changed record is handed out too, so that a replay can show what comes of it. The fault follows at the end.
    pub fn read(&mut self) -> Result<Option<Entry>, ServiceError> {
        let Some(mut fields) = self.next_line()? else {
            return match self.changed {
                Some(line) => Err(self.fault(line, "it has been changed since it was exported")),
                None if self.records != self.head.records => Err(self.fault(
                    self.line,
                    format!("it has {} records, and should have {}", self.records, self.head.records),
                )),
                None => Ok(None),
            };
        };
        let sum = fields.as_object_mut().and_then(|fields| fields.shift_remove("sum")).unwrap_or_default();
        self.changed = self.changed.or((sum != checksum(&fields)).then_some(self.line));
        self.records += 1;
        Entry::deserialize(fields).map(Some).map_err(|error| {
            self.fault(self.line, format!("it is no record: {}", odek_core::preview(&error.to_string(), 200)))
        })
    }

    pub fn first_changed(&self) -> Option<usize> {
        self.changed
    }
}
