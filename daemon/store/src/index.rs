//! The session index. It holds nothing that anyone said, since sled keeps old values on disk.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use chrono::{TimeDelta, Utc};
use odek_core::{Origin, Session, Status, Time};
use serde::{Deserialize, Serialize};

use crate::StoreError;
use crate::layout::Layout;
use crate::sessions::load;

/// How long a run that was not meant to be saved stays resumable after an interruption.
const TEMPORARY_LIFE: TimeDelta = TimeDelta::days(1);

const BY_ID: &[u8] = b"s/";
const SAVED_BY_TIME: &[u8] = b"r/";
const TEMPORARY_BY_TIME: &[u8] = b"t/";
const BY_WORKSPACE: &[u8] = b"w/";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Summary {
    pub id: String,
    pub origin: Origin,
    pub workspace: PathBuf,
    pub temporary: bool,
    pub created: Time,
    pub updated: Time,
    /// What makes it a folder's latest, which a run that the daemon starts by itself must not.
    #[serde(default)]
    pub addressed: Time,
    pub provider: String,
    pub model: String,
    pub turns: u32,
    #[serde(default)]
    pub steps: u32,
    /// How the last run ended, if it has.
    pub status: Option<Status>,
}

impl From<&Session> for Summary {
    fn from(session: &Session) -> Self {
        Self {
            id: session.header.id.clone(),
            origin: session.header.origin.clone(),
            workspace: session.header.workspace.clone(),
            temporary: session.header.temporary,
            created: session.created,
            updated: session.updated,
            addressed: session.addressed,
            provider: session.epoch.provider.clone(),
            model: session.epoch.model.clone(),
            turns: session.turns,
            steps: session.steps,
            status: session.status(),
        }
    }
}

impl Summary {
    fn keys(&self) -> [Vec<u8>; 3] {
        let (id, time) = (self.id.as_bytes(), &self.updated.timestamp_micros().to_be_bytes()[..]);
        let by_time = if self.temporary { TEMPORARY_BY_TIME } else { SAVED_BY_TIME };
        [
            [BY_ID, id].concat(),
            [by_time, time, id].concat(),
            [&workspace_prefix(&self.workspace), &self.addressed.timestamp_micros().to_be_bytes()[..], id]
                .concat(),
        ]
    }
}

fn workspace_prefix(workspace: &Path) -> Vec<u8> {
    [BY_WORKSPACE, workspace.as_os_str().as_bytes(), b"\0"].concat()
}

pub(crate) struct Index {
    pub db: sled::Db,
    pub layout: Layout,
}

impl Index {
    /// Replaces the session's entry, or with `None` removes it.
    pub fn set(&self, id: &str, summary: Option<&Summary>) -> Result<(), StoreError> {
        let mut batch = sled::Batch::default();
        for key in self.get(id.as_bytes())?.iter().flat_map(Summary::keys) {
            batch.remove(key);
        }
        if let Some(summary) = summary {
            let json = serde_json::to_vec(summary).map_err(|error| StoreError::Index(error.to_string()))?;
            let [by_id, by_time, by_workspace] = summary.keys();
            batch.insert(by_id, json);
            batch.insert(by_time, id);
            batch.insert(by_workspace, id);
        }
        Ok(self.db.apply_batch(batch)?)
    }

    /// Makes the entry agree with the journal. One unreadable journal must not hide the others.
    pub fn refresh(&self, id: &str) -> Result<(), StoreError> {
        match load(&self.layout, id) {
            Ok(loaded) => self.set(id, Some(&Summary::from(&loaded.session))),
            Err(StoreError::NoSession(_)) => self.set(id, None),
            Err(error) => {
                tracing::warn!("{error}");
                Ok(())
            }
        }
    }

    pub fn get(&self, id: &[u8]) -> Result<Option<Summary>, StoreError> {
        Ok(self.db.get([BY_ID, id].concat())?.and_then(|json| serde_json::from_slice(&json).ok()))
    }

    fn oldest_first(&self, prefix: &[u8]) -> impl DoubleEndedIterator<Item = Result<Summary, StoreError>> {
        let summary = |id: sled::Result<sled::IVec>| self.get(&id?);
        self.db.scan_prefix(prefix).values().filter_map(move |id| summary(id).transpose())
    }

    pub fn newest_saved(&self, limit: usize) -> Result<Vec<Summary>, StoreError> {
        // A job's sessions are in its own history.
        let is_listed =
            |found: &Result<Summary, _>| found.as_ref().map_or(true, |found| found.origin.job().is_none());
        self.oldest_first(SAVED_BY_TIME).rev().filter(is_listed).take(limit).collect()
    }

    pub fn newest_in(
        &self,
        workspace: &Path,
        wanted: impl Fn(&Summary) -> bool,
    ) -> Result<Option<Summary>, StoreError> {
        let prefix = workspace_prefix(workspace);
        self.oldest_first(&prefix).rev().find(|summary| summary.as_ref().map_or(true, &wanted)).transpose()
    }

    pub fn idle_since(&self, cutoff: Time) -> Result<Vec<Summary>, StoreError> {
        Ok([self.before(SAVED_BY_TIME, cutoff)?, self.before(TEMPORARY_BY_TIME, cutoff)?].concat())
    }

    fn before(&self, prefix: &[u8], cutoff: Time) -> Result<Vec<Summary>, StoreError> {
        let is_old =
            |summary: &Result<Summary, _>| summary.as_ref().map_or(true, |found| found.updated <= cutoff);
        self.oldest_first(prefix).take_while(is_old).collect()
    }

    pub fn expire_temporary(&self) -> Result<(), StoreError> {
        let expired = self.before(TEMPORARY_BY_TIME, Utc::now() - TEMPORARY_LIFE)?;
        let marked = if expired.is_empty() { Vec::new() } else { self.layout.marked()? };
        for Summary { id, .. } in expired.iter().filter(|old| marked.iter().all(|(open, _)| *open != old.id))
        {
            match self.layout.remove_session(id) {
                Ok(()) => self.set(id, None)?,
                Err(error) => tracing::warn!("{error}"),
            }
        }
        Ok(())
    }
}
