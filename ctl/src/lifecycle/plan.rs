//! What an operation would change. Planning writes nothing.

use std::path::{Path, PathBuf};

use semver::Version;
use serde::{Deserialize, Serialize};

use super::manifest::{self, Manifest, Place, hash_of};
use super::payload::Source;
use super::transaction::Transaction;
use super::{DAEMON, LifecycleError, Payload, Target};
use crate::CtlError;

const SAVED: &str = "odek-saved";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub operation: String,
    pub from: Option<Version>,
    pub to: Option<Version>,
    pub changes: Vec<Change>,
    /// Files that the user has edited, and that are no longer odek's.
    pub kept: Vec<PathBuf>,
}

/// The hashes are absent where there is no file.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Change {
    pub(super) path: Place,
    pub(super) before: Option<String>,
    pub(super) after: Option<String>,
    #[serde(skip)]
    pub(super) source: Option<Source>,
}

impl Change {
    pub fn verb(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, _) => "add",
            (_, None) => "remove",
            _ => "replace",
        }
    }

    pub fn path(&self) -> &Path {
        &self.path.0
    }
}

impl Plan {
    fn new(operation: &str, from: Option<&Manifest>, to: Option<Version>) -> Self {
        let from = from.map(|manifest| manifest.version.clone());
        Self { operation: operation.into(), from, to, changes: Vec::new(), kept: Vec::new() }
    }

    /// A file that is already what it should be is adopted. With `force`, one that is in the way is saved beside it.
    pub fn install(
        operation: &str,
        target: &Target,
        payload: &Payload,
        force: bool,
    ) -> Result<Self, CtlError> {
        let (old, new) = (target.manifest()?, payload.manifest()?);
        old.iter().filter(|_| !force).try_for_each(|old| require_newer(old, &new))?;
        let (mut plan, mut in_the_way) =
            (Self::new(operation, old.as_ref(), Some(new.version.clone())), Vec::new());
        for ((place, hash), source) in new.files.iter().zip(payload.files.values()) {
            let (path, owned) =
                (target.path().join(&place.0), old.as_ref().and_then(|old| old.files.get(place)));
            let found = hash_of(&path)?;
            if found.as_ref().is_some_and(|found| found != hash && Some(found) != owned) {
                let saved = Place(place.0.with_added_extension(SAVED));
                match target.path().join(&saved.0) {
                    _ if !force => in_the_way.push(path),
                    earlier if hash_of(&earlier)?.is_some() => in_the_way.push(earlier),
                    _ => plan.add(saved, None, found.clone(), Some(Source::File(path))),
                }
            }
            plan.add(place.clone(), found, Some(hash.clone()), Some(source.clone()));
        }
        let fix = if force {
            "Move them aside."
        } else {
            "Move them aside, or pass --force to have each saved as NAME.odek-saved."
        };
        refuse(&in_the_way, fix)?;
        old.iter().for_each(|old| plan.remove_owned(target, old, |place| !new.files.contains_key(place)));
        plan.finish(target, Some(&new))
    }

    pub fn uninstall(target: &Target) -> Result<Self, CtlError> {
        let old = target.installed()?;
        let mut plan = Self::new("uninstall", Some(&old), None);
        plan.remove_owned(target, &old, |_| true);
        plan.finish(target, None)
    }

    /// The last operation, reversed.
    pub fn rollback(target: &Target) -> Result<Self, CtlError> {
        let last =
            Transaction::last(target)?.ok_or_else(|| LifecycleError::NoHistory(target.path().into()))?;
        let (from, to) = (last.plan.to.clone(), last.plan.from.clone());
        let (mut plan, mut edited) = (Self { from, ..Self::new("rollback", None, to) }, Vec::new());
        for Change { path: place, before, after, .. } in &last.plan.changes {
            let path = target.path().join(&place.0);
            let found = hash_of(&path)?;
            edited.extend((found.is_some() && found != *after && found != *before).then_some(path));
            let source = before.as_ref().map(|_| Source::File(last.replaced(place)));
            plan.add(place.clone(), found, before.clone(), source);
        }
        refuse(&edited, "Move them aside.").map(|()| plan)
    }

    fn add(&mut self, path: Place, before: Option<String>, after: Option<String>, source: Option<Source>) {
        self.changes.extend((before != after).then_some(Change { path, before, after, source }));
    }

    fn remove_owned(&mut self, target: &Target, old: &Manifest, is_to_go: impl Fn(&Place) -> bool) {
        for (place, hash) in old.files.iter().filter(|(place, _)| is_to_go(place)) {
            let path = target.path().join(&place.0);
            match hash_of(&path) {
                Ok(found) if found.as_ref().is_none_or(|found| found == hash) => {
                    self.add(place.clone(), found, None, None)
                }
                _ => self.kept.push(path),
            }
        }
    }

    /// The manifest is one more file of the transaction. `odek` goes last, as it is what recovers from a kill.
    fn finish(mut self, target: &Target, manifest: Option<&Manifest>) -> Result<Self, CtlError> {
        let source = manifest.map(|manifest| Source::Bytes(manifest::encode(manifest)));
        let after = source.as_ref().map(Source::hash).transpose().map_err(CtlError::System)?;
        self.add(Place(manifest::FILE.into()), hash_of(&target.path().join(manifest::FILE))?, after, source);
        self.changes.sort_by_key(|change| (change.path() == "bin/odek", change.path() == DAEMON));
        Ok(self)
    }

    pub fn changes_daemon(&self) -> bool {
        self.changes.iter().any(|change| change.path() == DAEMON)
    }
}

fn require_newer(old: &Manifest, new: &Manifest) -> Result<(), LifecycleError> {
    match new.version.cmp_precedence(&old.version) {
        std::cmp::Ordering::Less => {
            Err(LifecycleError::Older { offered: new.version.clone(), installed: old.version.clone() })
        }
        std::cmp::Ordering::Equal
            if old.files.iter().any(|(place, hash)| new.files.get(place) != Some(hash)) =>
        {
            Err(LifecycleError::SameVersion(new.version.clone()))
        }
        _ => Ok(()),
    }
}

fn refuse(paths: &[PathBuf], fix: &'static str) -> Result<(), CtlError> {
    let lines: Vec<_> = paths.iter().map(|path| format!("  {}", path.display())).collect();
    if lines.is_empty() {
        Ok(())
    } else {
        Err(LifecycleError::InTheWay { files: lines.join("\n"), fix }.into())
    }
}
