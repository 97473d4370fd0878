//! Carrying a plan out so that a kill at any point can be taken back.
//!
//! `pending/` first gets every new file, a link to every old one, and then the record. Only after that is the
//! target touched, by renames alone, so neither the swap nor its undoing copies anything. Renaming `pending/` to
//! `last/` commits.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::manifest::{self, Place, hash_of};
use super::payload::Source;
use super::{DAEMON, LifecycleError, Plan, Target};
use crate::CtlError;

pub(super) const LOCK: &str = "lock";
pub(super) const SCRATCH: &str = "download";
const PENDING: &str = "pending";
const LAST: &str = "last";
/// What was `last`, for the moment of a commit.
const SUPERSEDED: &str = "superseded";
const RECORD: &str = "transaction.json";

#[derive(Serialize, Deserialize)]
struct Record {
    plan: Plan,
    was_serving: bool,
}

pub(super) struct Transaction<'a> {
    target: &'a Target,
    folder: PathBuf,
    pub plan: Plan,
    /// Whether this installation's daemon was running at the start.
    pub was_serving: bool,
}

impl<'a> Transaction<'a> {
    pub fn is_pending(target: &Target) -> bool {
        target.state(PENDING).join(RECORD).exists()
    }

    pub fn interrupted(target: &'a Target) -> Result<Option<Self>, CtlError> {
        Self::read(target, PENDING)
    }

    pub fn last(target: &'a Target) -> Result<Option<Self>, CtlError> {
        Self::read(target, LAST)
    }

    fn read(target: &'a Target, name: &str) -> Result<Option<Self>, CtlError> {
        let folder = target.state(name);
        let record = manifest::read(&folder.join(RECORD))?;
        Ok(record.map(|Record { plan, was_serving }| Self { target, folder, plan, was_serving }))
    }

    /// Removes what no record speaks of.
    pub fn tidy(target: &Target) -> Result<(), CtlError> {
        if target.state(SUPERSEDED).exists() && !target.state(LAST).exists() {
            rename(&target.state(SUPERSEDED), &target.state(LAST))?;
        }
        let names = [SCRATCH, SUPERSEDED].into_iter().chain((!Self::is_pending(target)).then_some(PENDING));
        let mut folders = names.map(|name| target.state(name)).filter(|folder| folder.exists());
        folders.try_for_each(|folder| fs::remove_dir_all(&folder).map_err(CtlError::io("delete", &folder)))
    }

    pub fn stage(target: &'a Target, plan: &Plan, was_serving: bool) -> Result<Self, CtlError> {
        let this = Self { target, folder: target.state(PENDING), plan: plan.clone(), was_serving };
        for change in &plan.changes {
            let (place, staged) = (&change.path, this.staged(&change.path));
            change.source.iter().try_for_each(|source| source.write(&staged, place.is_program()))?;
            require(&staged, &change.after)?;
            if change.before.is_some() {
                duplicate(&this.live(place), &this.replaced(place))?;
            }
        }
        Ok(this)
    }

    fn live(&self, place: &Place) -> PathBuf {
        self.target.path().join(&place.0)
    }

    fn staged(&self, place: &Place) -> PathBuf {
        self.folder.join("new").join(&place.0)
    }

    pub fn replaced(&self, place: &Place) -> PathBuf {
        self.folder.join("old").join(&place.0)
    }

    pub fn staged_daemon(&self) -> PathBuf {
        self.staged(&Place(DAEMON.into()))
    }

    pub fn begin(&self) -> Result<(), CtlError> {
        self.plan.changes.iter().try_for_each(|change| require(&self.live(&change.path), &change.before))?;
        let record = Record { plan: self.plan.clone(), was_serving: self.was_serving };
        let draft = self.folder.join("draft");
        Source::Bytes(manifest::encode(&record)).write(&draft, false)?;
        self.sync()?;
        rename(&draft, &self.folder.join(RECORD))?;
        self.sync()
    }

    pub fn swap(&self) -> Result<(), CtlError> {
        for change in &self.plan.changes {
            match change.after {
                Some(_) => rename(&self.staged(&change.path), &self.live(&change.path))?,
                None => self.remove(&change.path)?,
            }
        }
        self.sync()
    }

    /// It can be repeated. A file that someone has edited since the swap stays.
    pub fn undo(&self) -> Result<(), CtlError> {
        for change in self.plan.changes.iter().rev() {
            let live = self.live(&change.path);
            match change.before {
                _ if !hash_of(&live).is_ok_and(|found| found == change.after) => {}
                Some(_) => rename(&self.replaced(&change.path), &live)?,
                None => self.remove(&change.path)?,
            }
        }
        self.sync()
    }

    pub fn forget(self) -> Result<(), CtlError> {
        let record = self.folder.join(RECORD);
        fs::remove_file(&record).map_err(CtlError::io("delete", &record))
    }

    pub fn commit(&self) -> Result<(), CtlError> {
        let last = self.target.state(LAST);
        if last.exists() {
            rename(&last, &self.target.state(SUPERSEDED))?;
        }
        rename(&self.folder, &last)?;
        // It has happened, so a failure to sync must not have it taken back.
        let _ = self.sync();
        Ok(())
    }

    /// With the folders that it leaves empty, short of those like `bin`, which are not odek's.
    fn remove(&self, place: &Place) -> Result<(), CtlError> {
        let path = self.live(place);
        fs::remove_file(&path).map_err(CtlError::io("delete", &path))?;
        let mut folders = place.0.ancestors().skip(1).filter(|folder| folder.iter().count() > 1);
        let _ = folders.try_for_each(|folder| fs::remove_dir(self.target.path().join(folder)));
        Ok(())
    }

    fn sync(&self) -> Result<(), CtlError> {
        let folder = self.target.state("");
        File::open(&folder)
            .and_then(|open| Ok(nix::unistd::syncfs(open)?))
            .map_err(CtlError::io("sync", &folder))
    }
}

fn require(path: &Path, hash: &Option<String>) -> Result<(), CtlError> {
    if hash_of(path)? == *hash { Ok(()) } else { Err(LifecycleError::Moved(path.into()).into()) }
}

fn into_folder(to: &Path, put: impl FnOnce() -> io::Result<()>) -> Result<(), CtlError> {
    fs::create_dir_all(to.with_file_name("")).and_then(|()| put()).map_err(CtlError::io("write", to))
}

fn rename(from: &Path, to: &Path) -> Result<(), CtlError> {
    into_folder(to, || fs::rename(from, to))
}

/// Not every file system has links.
fn duplicate(from: &Path, to: &Path) -> Result<(), CtlError> {
    into_folder(to, || fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop)))
}
