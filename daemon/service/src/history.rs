//! The lines that were typed into the REPL. Only the daemon knows the secrets to keep out of them.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;

use odek_policy::Redactor;
use odek_settings::Sources;

use crate::{Caller, Service, ServiceError};

/// One entry a line, as a JSON string or as it was typed.
const FILE: &str = "repl_history";
const MOST_ENTRIES: usize = 1000;
const MOST_ENTRY_BYTES: usize = 2 << 10;

impl Service {
    /// Oldest first. What is older than that is dropped from the file here.
    pub fn history(&self) -> Vec<String> {
        let path = self.home.path().join(FILE);
        let text = String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).into_owned();
        let lines: Vec<_> = text.lines().collect();
        let kept = &lines[lines.len().saturating_sub(MOST_ENTRIES)..];
        if lines.len() > 2 * MOST_ENTRIES {
            let _ = fs::write(path, kept.join("\n") + "\n");
        }
        kept.iter().map(|line| serde_json::from_str(line).unwrap_or_else(|_| (*line).to_owned())).collect()
    }

    pub fn remember(&self, caller: Caller, line: &str) -> Result<(), ServiceError> {
        if line.len() > MOST_ENTRY_BYTES {
            return Ok(());
        }
        let directory = caller.directory.clone();
        let redactor = Redactor::of(Sources::secrets(&self.sources(caller, &directory)?));
        let (entry, path) = (serde_json::Value::from(redactor.redact(line)), self.home.path().join(FILE));
        let append = || -> io::Result<()> {
            let mut file = OpenOptions::new().create(true).append(true).mode(0o600).open(&path)?;
            file.write_all(format!("{entry}\n").as_bytes())
        };
        append().unwrap_or_else(|error| tracing::warn!("cannot write {}: {error}", path.display()));
        Ok(())
    }
}
