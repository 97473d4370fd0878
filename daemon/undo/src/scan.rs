//! Brings the tables up to date with the disk. Only a file whose stamp has changed is read.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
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
const BUILT: [&str; 3] = ["node_modules", "__pycache__", ".venv"];
pub(crate) const IGNORED: &str = "git ignores it, so it was not copied";

type Found = Vec<(PathBuf, Metadata)>;

/// What is ignored is neither copied nor entered. It is still noted, for undo must know when it goes.
#[derive(Default)]
struct Walked {
    found: Found,
    ignored: HashSet<PathBuf>,
}

struct Seen {
    path: PathBuf,
    born: Option<i64>,
    old: Option<State>,
    new: State,
}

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

    fn record(&self, path: &Path, file: Option<&Metadata>, is_ignored: bool) -> Result<State, UndoError> {
        let (state, content) = match file {
            Some(file) if is_ignored => (State::uncopied(file.mode(), stamp(file), IGNORED), None),
            _ => self.examine(path, file),
        };
        content.map(|content| self.keep(&state.hash, &content)).transpose()?;
        // One that may change again within the same tick is read next time too.
        let settled =
            file.filter(|file| file.is_dir() || changed_at(file) < millis(SystemTime::now()) - TICK_MILLIS);
        self.see(path, settled.map_or(0, |file| stamp(file) ^ i64::from(is_ignored)), &state)?;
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
    fn walk(&self) -> Option<Walked> {
        let (workspace, is_private, (report, reports)) =
            (&self.scope.workspace, self.is_private(), mpsc::channel());
        let is_wanted = move |entry: &ignore::DirEntry, is_ignored| {
            let is_seen = !BUILT.iter().any(|name| entry.file_name() == *name) && !is_private(entry.path());
            let is_ignored = is_ignored || entry.file_name() == ".git";
            if is_seen && is_ignored {
                let _ = report.send(entry.clone());
            }
            is_seen && !is_ignored
        };
        let mut walk = odek_settings::ignoring::walk(workspace, &[".gitignore"], is_wanted);
        let kept = walk.same_file_system(true).build().flatten().skip(1).map(|entry| (entry, false));
        let (mut walked, mut bytes) = (Walked::default(), 0);
        for (entry, is_ignored) in kept.chain(reports.try_iter().map(|entry| (entry, true))) {
            let (Ok(file), Some(path)) =
                (entry.metadata(), entry.path().as_os_str().as_bytes().get(workspace.as_os_str().len()..))
            else {
                continue;
            };
            let path = PathBuf::from(OsStr::from_bytes(path.strip_prefix(b"/").unwrap_or(path)));
            bytes += if is_ignored || file.len() > MOST_FILE_BYTES { 0 } else { file.len() };
            walked.ignored.extend(is_ignored.then(|| path.clone()));
            walked.found.push((path, file));
            if walked.found.len() > MOST_ENTRIES || bytes >> 20 > MOST_TREE_MIB {
                return None;
            }
        }
        Some(walked)
    }

    /// Those whose stamps have changed, each with what is there now. Being ignored is part of a stamp.
    fn stale(
        &self,
        found: Found,
        ignored: &HashSet<PathBuf>,
    ) -> Result<Vec<(PathBuf, Option<Metadata>)>, UndoError> {
        let (mut known, mut stale) = (self.stamps()?, Vec::new());
        for (path, file) in found {
            if known.remove(path.as_os_str().as_bytes())
                != Some(stamp(&file) ^ i64::from(ignored.contains(&path)))
            {
                stale.push((path, Some(file)));
            }
        }
        // What the walk has passed over is still followed: it may only have come to be ignored.
        for (path, was) in known {
            let path = PathBuf::from(OsStr::from_bytes(&path));
            let file = self.look(&path);
            stale.extend((file.as_ref().map(stamp) != Some(was)).then_some((path, file)));
        }
        Ok(stale)
    }

    fn note_changes(&self, changes: &[Seen], turn: i64, began: i64) -> Result<(), UndoError> {
        let olds = || changes.iter().filter_map(|seen| Some((seen.path.as_path(), seen.old.as_ref()?)));
        let moved: HashSet<_> = olds().map(|(_, old)| &old.hash).collect();
        let opened: HashSet<_> = olds().filter(|(_, old)| old.is_ignored()).map(|(path, _)| path).collect();
        for Seen { path, born, old, new } in changes {
            // One that is older than the turn, or in a folder that was ignored, was only out of sight. Deleting it would lose it.
            let is_older = born.is_some_and(|born| born < began - TICK_MILLIS) && !moved.contains(&new.hash);
            let was_unseen = is_older || path.ancestors().any(|above| opened.contains(above));
            let absent = if was_unseen {
                State::uncopied(new.mode, 0, "there is no copy of it from before the turn")
            } else {
                State::default()
            };
            self.note(turn, path, old.as_ref().unwrap_or(&absent), new)?;
        }
        Ok(())
    }

    /// What has changed counts for each open turn; those that are not `live` end here. Says whether all was seen.
    pub fn scan(&self, live: &[i64]) -> Result<bool, UndoError> {
        let (walked, open, mut changes) = (self.walk(), self.open_turns()?, Vec::new());
        let (is_whole, Walked { found, ignored }) = (walked.is_some(), walked.unwrap_or_default());
        for (path, file) in self.stale(found, &ignored)? {
            let old = self.state(&path)?;
            // One that has been copied before, as for a file tool, stays covered.
            let is_ignored = old.as_ref().map_or(ignored.contains(&path), |old| {
                old.is_ignored() && (ignored.contains(&path) || !is_whole)
            });
            let new = self.record(&path, file.as_ref(), is_ignored)?;
            let born = file.map(|file| file.created().map_or(changed_at(&file), millis));
            changes.extend((!open.is_empty() && old.as_ref() != Some(&new)).then_some(Seen {
                path,
                born,
                old,
                new,
            }));
        }
        open.iter().try_for_each(|(turn, began)| self.note_changes(&changes, *turn, *began))?;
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
            Ok(path) if path != Path::new("") && self.state(path)?.is_none_or(|state| state.is_ignored()) => {
                self.record(path, self.look(path).as_ref(), false).map(drop)
            }
            _ => Ok(()),
        }
    }
}
