//! Brings the tables up to date with the disk. Only a file whose stamp has changed is read.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::libc::{O_NOFOLLOW, O_NONBLOCK};
use sha2::{Digest, Sha256};

use crate::UndoError;
use crate::ledger::{Ledger, State, millis};

pub(crate) const MOST_ENTRIES: usize = 100_000;
pub(crate) const MOST_TREE_MIB: u64 = 1024;
const MOST_FILE_BYTES: u64 = 16 << 20;
/// A file's times are only as fine as the kernel's tick.
const TICK_MILLIS: i64 = 20;
/// They are built anew, and not every project has told git so.
const BUILT: [&str; 4] = [".git", "node_modules", "__pycache__", ".venv"];

type Found = Vec<(PathBuf, Metadata)>;

fn changed_at(file: &Metadata) -> i64 {
    file.ctime() * 1000 + file.ctime_nsec() / 1_000_000
}

/// A folder's times change with what is in it, which is no change of its own.
fn stamp(file: &Metadata) -> i64 {
    let parts = if file.is_dir() {
        [0; 4]
    } else {
        [file.ino(), file.ctime() as u64, file.ctime_nsec() as u64, file.len()]
    };
    parts.iter().fold(u64::from(file.mode()), |stamp, part| {
        (stamp ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
    }) as i64
}

fn read(path: &Path, file: &Metadata) -> io::Result<Vec<u8>> {
    if file.is_symlink() {
        return Ok(fs::read_link(path)?.into_os_string().into_vec());
    }
    let mut content = Vec::with_capacity(file.len() as usize);
    File::options()
        .read(true)
        .custom_flags(O_NOFOLLOW | O_NONBLOCK)
        .open(path)?
        .take(MOST_FILE_BYTES)
        .read_to_end(&mut content)?;
    Ok(content)
}

impl Ledger<'_> {
    /// What is there, unless a link leads to it.
    pub fn look(&self, path: &Path) -> Option<Metadata> {
        let whole = self.scope.workspace.join(path);
        whole.symlink_metadata().ok().filter(|_| {
            whole.parent().is_some_and(|folder| folder.canonicalize().is_ok_and(|real| real == folder))
        })
    }

    /// With its content, if a copy may be kept.
    pub fn examine(&self, path: &Path, file: Option<&Metadata>) -> (State, Option<Vec<u8>>) {
        let Some(file) = file else { return (State::default(), None) };
        let uncopied = |why| (State::uncopied(file.mode(), stamp(file), why), None);
        match file.file_type() {
            kind if kind.is_dir() => return (State { mode: file.mode(), hash: String::new() }, None),
            kind if !kind.is_file() && !kind.is_symlink() => return uncopied("it is no regular file"),
            _ if file.len() > MOST_FILE_BYTES => return uncopied("it is over 16 MiB"),
            _ => {}
        }
        match read(&self.scope.workspace.join(path), file) {
            Err(_) => uncopied("it cannot be read"),
            Ok(content) if (self.scope.holds_secret)(&String::from_utf8_lossy(&content)) => {
                uncopied("it holds a secret, so it was not copied")
            }
            Ok(content) => (
                State { mode: file.mode(), hash: hex::encode(&Sha256::digest(&content)[..16]) },
                Some(content),
            ),
        }
    }

    fn record(&self, path: &Path, file: Option<&Metadata>) -> Result<State, UndoError> {
        let (state, content) = self.examine(path, file);
        content.map(|content| self.keep(&state.hash, &content)).transpose()?;
        // One that may change again within the same tick is read next time too.
        let settled =
            file.filter(|file| file.is_dir() || changed_at(file) < millis(SystemTime::now()) - TICK_MILLIS);
        self.see(path, settled.map_or(0, stamp), &state)?;
        Ok(state)
    }

    fn is_private(&self) -> impl Fn(&Path) -> bool + use<> {
        let (own, home) = (self.odek_home.to_owned(), self.scope.user_home.clone());
        move |path| {
            path == own
                || (path.parent() == home.as_deref()
                    && path.file_name().is_some_and(|name| name.as_bytes().starts_with(b".")))
        }
    }

    /// `None` if it is too large.
    fn walk(&self) -> Option<Found> {
        let (workspace, is_private) = (&self.scope.workspace, self.is_private());
        let is_wanted = move |entry: &ignore::DirEntry| {
            !BUILT.iter().any(|name| entry.file_name() == *name) && !is_private(entry.path())
        };
        let mut walk = odek_settings::ignoring::walk(workspace, &[".gitignore"], is_wanted);
        let (mut found, mut bytes) = (Vec::new(), 0);
        for entry in walk.same_file_system(true).build().flatten().skip(1) {
            let (Ok(file), Some(path)) =
                (entry.metadata(), entry.path().as_os_str().as_bytes().get(workspace.as_os_str().len()..))
            else {
                continue;
            };
            bytes += if file.len() > MOST_FILE_BYTES { 0 } else { file.len() };
            found.push((OsStr::from_bytes(path.strip_prefix(b"/").unwrap_or(path)).into(), file));
            if found.len() > MOST_ENTRIES || bytes >> 20 > MOST_TREE_MIB {
                return None;
            }
        }
        Some(found)
    }

    /// What has changed counts for each open turn; those that are not `live` end here. Says whether all was seen.
    pub fn scan(&self, live: &[i64]) -> Result<bool, UndoError> {
        let (walked, mut known, open) = (self.walk(), self.stamps()?, self.open_turns()?);
        let is_whole = walked.is_some();
        let mut stale: Vec<_> = walked
            .into_iter()
            .flatten()
            .filter(|(path, file)| known.remove(path.as_os_str().as_bytes()) != Some(stamp(file)))
            .map(|(path, file)| (path, Some(file)))
            .collect();
        // What the walk has passed over is still followed: it may only have come to be ignored.
        let passed_over = known
            .into_iter()
            .map(|(path, was)| (PathBuf::from(OsStr::from_bytes(&path)), was))
            .map(|(path, was)| (self.look(&path), path, was));
        stale.extend(
            passed_over
                .filter(|(file, _, was)| file.as_ref().map(stamp) != Some(*was))
                .map(|(file, path, _)| (path, file)),
        );
        let mut changes = Vec::new();
        for (path, file) in stale {
            let (old, new) = (self.state(&path)?, self.record(&path, file.as_ref())?);
            changes
                .extend((!open.is_empty() && old.as_ref() != Some(&new)).then_some((path, file, old, new)));
        }
        let moved: std::collections::HashSet<_> =
            changes.iter().filter_map(|(_, _, old, _)| Some(&old.as_ref()?.hash)).collect();
        for (turn, began) in &open {
            for (path, file, old, new) in &changes {
                // One that is older than the turn was only out of sight. Deleting it would lose it.
                let is_older =
                    |file: &Metadata| file.created().map_or(changed_at(file), millis) < began - TICK_MILLIS;
                let was_unseen = file.as_ref().is_some_and(is_older) && !moved.contains(&new.hash);
                let absent = || {
                    if was_unseen {
                        State::uncopied(new.mode, 0, "it was ignored when the turn began")
                    } else {
                        State::default()
                    }
                };
                self.note(*turn, path, &old.clone().unwrap_or_else(absent), new)?;
            }
        }
        for (turn, _) in open.iter().filter(|(turn, _)| !live.contains(turn)) {
            self.tables.execute("UPDATE turns SET was_cut = 1 WHERE id = ?", [turn])?;
            self.close_turn(*turn)?;
        }
        self.tables.execute("UPDATE turns SET is_whole = 0 WHERE is_open AND NOT ?", [is_whole])?;
        // An open turn may be about to write where there is nothing yet.
        self.tables.execute("DELETE FROM files WHERE mode = 0 AND ?", [live.is_empty()])?;
        Ok(is_whole)
    }

    pub fn include(&self, path: &Path) -> Result<(), UndoError> {
        let whole = self.scope.workspace.join(path);
        let existing = whole
            .ancestors()
            .find_map(|above| Some(above.canonicalize().ok()?.join(whole.strip_prefix(above).ok()?)));
        let Some(real) = existing.filter(|real| {
            !real.ancestors().any(self.is_private()) && real.iter().all(|part| part != ".git" && part != "..")
        }) else {
            return Ok(());
        };
        let real: PathBuf = real.components().collect();
        match real.strip_prefix(&self.scope.workspace) {
            Ok(path) if path != Path::new("") && self.state(path)?.is_none() => {
                self.record(path, self.look(path).as_ref()).map(drop)
            }
            _ => Ok(()),
        }
    }
}
