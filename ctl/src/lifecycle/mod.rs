//! Installing, upgrading and removing odek's own files. It works with the daemon dead, and never removes data.

mod error;
mod handover;
mod manifest;
mod payload;
mod plan;
mod transaction;

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

pub(crate) use self::error::LifecycleError;
use self::handover::Handover;
pub(crate) use self::handover::{Care, errand};
pub(crate) use self::manifest::Manifest;
pub(crate) use self::payload::Payload;
pub(crate) use self::plan::Plan;
use self::transaction::Transaction;
use crate::{CtlError, render};

/// Under the target. It holds the manifest, and what the last operation replaced.
const STATE: &str = "lib/odek";
const DAEMON: &str = "bin/odekd";

/// A prefix such as `~/.local`, as an absolute path free of links.
pub(crate) struct Target(PathBuf);

impl Target {
    /// By default the installation that this program is part of, or else the usual place for this user.
    pub fn choose(stated: Option<PathBuf>) -> Result<Self, CtlError> {
        let usual = || match std::env::home_dir().filter(|_| !nix::unistd::geteuid().is_root()) {
            Some(home) => home.join(".local"),
            None => "/usr/local".into(),
        };
        let path = stated.or_else(|| Some(Self::own()?.0)).unwrap_or_else(usual);
        let path = std::path::absolute(&path).map_err(CtlError::io("find", &path))?;
        let real = path.ancestors().find_map(|above| {
            Some(above.canonicalize().ok()?.iter().chain(path.strip_prefix(above).ok()?).collect())
        });
        Ok(Self(real.unwrap_or(path)))
    }

    pub fn own() -> Option<Self> {
        let prefix = std::env::current_exe().ok()?.parent()?.parent()?.to_owned();
        prefix.join(STATE).join(transaction::LOCK).exists().then_some(Self(prefix))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn daemon(&self) -> PathBuf {
        self.0.join(DAEMON)
    }

    fn state(&self, name: &str) -> PathBuf {
        self.0.join(STATE).join(name)
    }

    pub fn manifest(&self) -> Result<Option<Manifest>, CtlError> {
        manifest::read(&self.0.join(manifest::FILE))
    }

    pub fn installed(&self) -> Result<Manifest, CtlError> {
        Ok(self.manifest()?.ok_or_else(|| LifecycleError::NotInstalled(self.0.clone()))?)
    }

    /// Whether an operation has begun and not ended.
    pub fn is_unsettled(&self) -> bool {
        Transaction::is_pending(self)
    }

    pub fn has_history(&self) -> bool {
        self.state(transaction::LOCK).exists()
    }

    /// Locks the target, and takes back an operation that was interrupted.
    pub async fn claim(&self) -> Result<Claim<'_>, CtlError> {
        let path = self.state(transaction::LOCK);
        let lock = fs::create_dir_all(self.state("")).and_then(|()| File::create(&path));
        let lock = lock.map_err(|source| LifecycleError::Unwritable { path: self.0.clone(), source })?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => LifecycleError::Busy(self.0.clone()).into(),
            TryLockError::Error(error) => CtlError::io("lock", &path)(error),
        })?;
        let interrupted = Transaction::interrupted(self)?;
        let claim = Claim { target: self, has_recovered: interrupted.is_some(), _lock: lock };
        if let Some(transaction) = interrupted {
            render::complain(&format!("taking back an interrupted {}", transaction.plan.operation));
            claim.take_back(transaction).await?;
        }
        Transaction::tidy(self)?;
        Ok(claim)
    }
}

pub(crate) struct Claim<'a> {
    target: &'a Target,
    pub has_recovered: bool,
    _lock: File,
}

impl Claim<'_> {
    /// An empty folder for a download. The next claim removes it, if this one cannot.
    pub fn scratch(&self) -> Result<PathBuf, CtlError> {
        let folder = self.target.state(transaction::SCRATCH);
        fs::create_dir(&folder).map_err(CtlError::io("create", &folder)).map(|()| folder)
    }

    /// All of it or none. Returns the backup, if one was made.
    pub async fn apply(&self, plan: &Plan, care: &Care) -> Result<Option<PathBuf>, CtlError> {
        let handover = Handover::begin(self.target, plan, care).await?;
        let transaction = Transaction::stage(self.target, plan, handover.was_serving)?;
        let backup = handover.rehearse(&transaction.staged_daemon()).await?;
        transaction.begin()?;
        let done = async {
            transaction.swap()?;
            handover.finish().await?;
            transaction.commit()
        };
        let Err(cause) = done.await else { return Ok(backup) };
        let (operation, cause) = (plan.operation.clone(), cause.to_string());
        Err(match self.take_back(transaction).await {
            Ok(()) => LifecycleError::TakenBack { operation, cause },
            Err(error) => LifecycleError::Stuck { operation, cause, then: error.to_string(), backup },
        }
        .into())
    }

    /// The record goes last, so that a kill in here is recovered from too.
    async fn take_back(&self, transaction: Transaction<'_>) -> Result<(), CtlError> {
        transaction.undo()?;
        let revived = handover::revive(self.target, transaction.was_serving).await;
        transaction.forget().and(revived)
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let _ = Transaction::tidy(self.target);
    }
}
