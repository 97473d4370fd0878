//! Checkpoints of a workspace, and taking a turn's changes back. All of it blocks.
//!
//! One SQLite file for each workspace holds its files as they were last seen. A turn scans it before its
//! first change and at its end, and keeps the difference. Git is never run, and `.git` never read.

mod ledger;
mod restore;
mod scan;

use std::collections::HashMap;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::ledger::Ledger;
pub use crate::restore::{Change, Direction, Effect, Preview};

pub const FOLDER: &str = "undo";
/// The name states the format.
const ENDING: &str = "v1.sqlite";

#[derive(Debug, thiserror::Error)]
pub enum UndoError {
    #[error("cannot use the checkpoints: {0}")]
    Ledger(#[from] rusqlite::Error),
    #[error("cannot {action} {}: {source}", path.display())]
    File { action: &'static str, path: PathBuf, source: io::Error },
    #[error("there is nothing to {verb} in {}{of}", workspace.display())]
    Nothing { verb: &'static str, workspace: PathBuf, of: String },
    #[error("a run is changing {}; wait for its end, or stop it with `odek cancel`", .0.display())]
    Busy(PathBuf),
    #[error(
        "nothing was changed, since these were edited afterwards: {0}; --skip-edited leaves them and does the rest"
    )]
    Edited(String),
    #[error("another turn has ended since the preview; look again")]
    Outdated,
}

fn failed(action: &'static str, path: &Path) -> impl Fn(io::Error) -> UndoError {
    move |source| UndoError::File { action, path: path.into(), source }
}

pub struct Checkpoints {
    home: PathBuf,
    /// Each workspace's turns that are going on. Its lock is held while it is scanned or restored.
    live: Mutex<HashMap<PathBuf, Arc<Mutex<Vec<i64>>>>>,
}

/// A workspace, and what of it may be copied.
#[derive(Clone)]
pub struct Scope {
    pub workspace: PathBuf,
    /// Its hidden files are left alone, should the workspace hold it.
    pub user_home: Option<PathBuf>,
    pub holds_secret: Arc<dyn Fn(&str) -> bool + Send + Sync>,
}

impl Checkpoints {
    pub fn new(home: PathBuf) -> Self {
        Self { home, live: Mutex::default() }
    }

    fn with<T>(
        &self,
        scope: &Scope,
        work: impl FnOnce(&Ledger<'_>, &mut Vec<i64>) -> Result<T, UndoError>,
    ) -> Result<T, UndoError> {
        let live = {
            let mut all = self.live.lock().unwrap_or_else(PoisonError::into_inner);
            all.retain(|_, live| {
                Arc::strong_count(live) > 1 || live.lock().is_ok_and(|turns| !turns.is_empty())
            });
            Arc::clone(all.entry(scope.workspace.clone()).or_default())
        };
        let mut live = live.lock().unwrap_or_else(PoisonError::into_inner);
        let name = hex::encode(&Sha256::digest(scope.workspace.as_os_str().as_bytes())[..12]);
        Ledger::transact(&self.home, &format!("{name}.{ENDING}"), scope, |ledger| work(ledger, &mut live))
    }

    /// Before a turn's first change. Returns the turn's number.
    pub fn begin(&self, scope: &Scope, session: &str) -> Result<i64, UndoError> {
        self.with(scope, |ledger, live| {
            let is_whole = ledger.scan(live)?;
            ledger.open_turn(session, is_whole).inspect(|turn| live.push(*turn))
        })
    }

    /// Before a file is written that a scan may pass over, such as one that git ignores.
    pub fn include(&self, scope: &Scope, path: &Path) -> Result<(), UndoError> {
        self.with(scope, |ledger, _| ledger.include(path))
    }

    pub fn end(&self, scope: &Scope, turn: i64) -> Result<(), UndoError> {
        let forget = |live: &mut Vec<i64>| live.retain(|other| *other != turn);
        let ended = self.with(scope, |ledger, live| {
            ledger.scan(live).and_then(|_| ledger.close_turn(turn)).inspect(|()| forget(live))
        });
        // It must not count as running for ever. The next scan closes it, as after a crash.
        if let Some(live) = self
            .live
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&scope.workspace)
            .filter(|_| ended.is_err())
        {
            forget(&mut live.lock().unwrap_or_else(PoisonError::into_inner));
        }
        ended
    }

    /// Of the workspace's newest turn, or that session's.
    pub fn preview(
        &self,
        scope: &Scope,
        session: Option<&str>,
        direction: Direction,
    ) -> Result<Preview, UndoError> {
        self.settled(scope)?;
        self.with(scope, |ledger, _| ledger.preview(session, direction))
    }

    /// `turn` is that of the preview, if there was one.
    pub fn apply(
        &self,
        scope: &Scope,
        session: Option<&str>,
        direction: Direction,
        turn: Option<i64>,
        skips_edited: bool,
    ) -> Result<Preview, UndoError> {
        self.settled(scope)?;
        self.with(scope, |ledger, _| {
            let preview = ledger.preview(session, direction)?;
            if turn.is_some_and(|turn| turn != preview.turn) {
                return Err(UndoError::Outdated);
            }
            ledger.restore(&preview, direction, skips_edited).map(|()| preview)
        })
    }

    /// Closes the turns that a crash has left open.
    fn settled(&self, scope: &Scope) -> Result<(), UndoError> {
        self.with(scope, |ledger, live| match live.is_empty() {
            true if ledger.open_turns()?.is_empty() => Ok(()),
            true => ledger.scan(live).map(drop),
            false => Err(UndoError::Busy(scope.workspace.clone())),
        })
    }

    /// Deletes the checkpoints of workspaces that have had no turn for this long, and counts them.
    pub fn expire(&self, age: Duration, is_trial: bool) -> u32 {
        let files = std::fs::read_dir(self.home.join(FOLDER)).into_iter().flatten().flatten();
        let old = files.filter(|file| {
            file.metadata()
                .and_then(|file| file.modified())
                .is_ok_and(|at| at.elapsed().is_ok_and(|idle| idle > age))
        });
        old.filter(|file| is_trial || std::fs::remove_file(file.path()).is_ok()).count() as u32
    }
}
