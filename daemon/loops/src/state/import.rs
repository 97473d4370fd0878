//! Snapshots in the older formats, as `.opencode/loops` holds them.

use std::path::Path;

use serde::Deserialize;

use super::{LoopName, LoopStatus, Progress, VERSION, book};
use crate::LoopError;
use crate::json::{self, At};

const FOLDER: &str = ".opencode/loops";

/// The oldest have few of these keys.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Imported {
    schema_version: u64,
    slug: Option<String>,
    pub contract_hash: Option<String>,
    pub git_baseline: Option<String>,
    pub planned_iterations: Option<u32>,
    lease: Option<serde_json::Value>,
    status: Option<LoopStatus>,
    current_iteration: Option<u32>,
    last_completed_step: Option<String>,
    blocking_cause: Option<String>,
}

impl Imported {
    /// With no file named and none in its usual place, the loop had only its contract.
    pub fn read(name: &LoopName, named: Option<&Path>) -> Result<Self, LoopError> {
        let usual = name.root.join(FOLDER).join(format!("{}.json", name.slug));
        let path = named.unwrap_or(&usual);
        let file = path.display().to_string();
        let bytes = match book::read(path)? {
            Some(bytes) => bytes,
            None if named.is_none() => return Ok(Self::default()),
            None => return Err(LoopError::invalid(format!("there is no file {file}"))),
        };
        let text = json::decode(&file, &bytes).map_err(LoopError::DamagedImport)?;
        let found: Self =
            At::start_of(&file).parse(&text, 0..=VERSION - 1).map_err(LoopError::DamagedImport)?;
        let refuse = |key: &str, what: String| {
            let line = text.lines().position(|line| line.contains(&format!("\"{key}\""))).unwrap_or(0) + 1;
            Err(LoopError::DamagedImport(At { file: &file, line }.fault(what)))
        };
        match &found.slug {
            Some(other) if *other != name.slug => refuse("slug", format!("it belongs to the loop `{other}`")),
            None if found.status.is_none() => refuse("slug", "it has neither `slug` nor `status`".into()),
            _ if found.lease.is_some() => refuse("lease", "its lease is held; release that first".into()),
            _ if found.schema_version > 0 && found.current_iteration.is_none() => {
                refuse("current_iteration", "it has no `current_iteration`".into())
            }
            _ => Ok(found),
        }
    }

    /// Anyone could have written the file, so its word that the loop is completed does not count.
    pub fn progress(self) -> Progress {
        let (status, blocking_cause) = match self.status {
            Some(LoopStatus::Completed) => (Some(LoopStatus::Paused), Some("it awaits a review".into())),
            Some(LoopStatus::Running) => (Some(LoopStatus::Paused), self.blocking_cause),
            status => (status, self.blocking_cause),
        };
        let (iteration, completed_step) = (self.current_iteration.unwrap_or(0), self.last_completed_step);
        Progress { iteration, completed_step, blocking_cause, status, feedback: None }
    }
}
