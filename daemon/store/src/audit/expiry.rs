//! Lets old files of the log go. A signed record says how far, so that their absence is no tampering.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use odek_core::Time;
use serde_json::{Value, json};

use super::{Audit, EXPIRED, SUFFIX};
use crate::StoreError;
use crate::error::Doing;

impl Audit {
    /// Deletes the files that hold nothing newer than `cutoff`, and counts them. A log that has been
    /// tampered with is evidence, and stays. It blocks.
    pub fn expire(&self, cutoff: Time, is_trial: bool) -> Result<u32, StoreError> {
        let files = self.files();
        let is_old = |path: &&PathBuf| {
            path.metadata().and_then(|file| file.modified()).is_ok_and(|at| Time::from(at) < cutoff)
        };
        let old: Vec<_> = files.iter().take_while(is_old).collect();
        // A file that is still written to would never grow old.
        let is_due =
            !old.is_empty() || files.last().and_then(|path| begun(path)).is_some_and(|at| at < cutoff);
        if !is_due || self.verify(None)?.fault.is_some() {
            return Ok(0);
        } else if !is_trial {
            self.note_expiry(files.get(old.len())).doing("write the audit log in", &self.folder)?;
            self.seal()?;
            let is_still_old = |path: &&&PathBuf| is_old(path);
            old.iter()
                .take_while(is_still_old)
                .try_for_each(|path| fs::remove_file(path).doing("delete", path))?;
        }
        Ok(old.len() as u32)
    }

    /// Opens a new file with that record.
    fn note_expiry(&self, first_kept: Option<&PathBuf>) -> io::Result<()> {
        let mut slot = self.chain();
        let full = slot.take().map_or_else(|| self.open(), Ok)?;
        let through = first_kept
            .and_then(|path| first_number(path))
            .map_or(full.head.seq, |first| first.saturating_sub(1));
        slot.insert(self.turn_page(full)?).append(&json!({"event": EXPIRED, "through": through}))
    }
}

fn first_number(path: &Path) -> Option<u64> {
    path.file_name()?.to_str()?.strip_suffix(SUFFIX)?.parse().ok()
}

fn begun(path: &Path) -> Option<Time> {
    let first = BufReader::new(File::open(path).ok()?).lines().next()?.ok()?;
    serde_json::from_str::<Value>(&first).ok()?["at"].as_str()?.parse().ok()
}
