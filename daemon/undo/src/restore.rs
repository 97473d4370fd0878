//! What taking a turn back would do, and doing it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nix::libc::{S_IFDIR, S_IFLNK, S_IFMT};
use rusqlite::OptionalExtension;
use serde::Serialize;

use crate::ledger::{Ledger, State, path_at};
use crate::scan::{MOST_ENTRIES, MOST_TREE_MIB};
use crate::{UndoError, failed};

const MOST_SHOWN_BYTES: usize = 256 << 10;
const MOST_SHOWN_FILES: usize = 50;
const MOST_NAMED: usize = 10;
const NOT_COVERED: &str =
    "Not covered: what commands did to ignored files, to git's index and history, and outside this folder.";
const WAS_CUT: &str =
    "The turn was cut off by a crash, so this includes any edits of yours up to the next run or undo.";
const WAS_SHARED: &str = "Another run was working here at the same time, so this includes its changes.";

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Undo,
    Redo,
}

#[derive(Serialize)]
pub struct Preview {
    pub turn: i64,
    pub session: String,
    /// By path.
    pub changes: Vec<Change>,
    pub caveats: Vec<String>,
}

#[derive(Serialize)]
pub struct Change {
    pub path: PathBuf,
    pub effect: Effect,
    /// Why it is not covered.
    pub why: Option<String>,
    /// As it is now and as it would be, for the first files, unless they are large.
    #[serde(skip)]
    pub contents: Option<(Vec<u8>, Vec<u8>)>,
    #[serde(skip)]
    states: (State, State),
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Restore,
    Recreate,
    Delete,
    /// It has changed since, and stays.
    Edited,
    Uncovered,
}

fn kind(state: &State) -> u32 {
    state.mode & S_IFMT
}

impl Change {
    fn is_due(&self) -> bool {
        !matches!(self.effect, Effect::Edited | Effect::Uncovered)
    }

    pub fn is_folder(&self) -> bool {
        [&self.states.0, &self.states.1].iter().all(|state| [0, S_IFDIR].contains(&kind(state)))
    }
}

impl Ledger<'_> {
    pub fn preview(&self, session: Option<&str>, direction: Direction) -> Result<Preview, UndoError> {
        let mut newest = self.tables.prepare(
            "SELECT id, session, is_whole, was_cut, was_shared FROM turns WHERE coalesce(?1, session) = session AND (undone IS NOT NULL) = ?2
             ORDER BY undone DESC, id DESC LIMIT 1",
        )?;
        let found = newest
            .query_row((session, direction == Direction::Redo), |row| {
                <(i64, String, bool, bool, bool)>::try_from(row)
            })
            .optional()?;
        let verb = if direction == Direction::Undo { "undo" } else { "redo" };
        let (turn, session, is_whole, was_cut, was_shared) = found.ok_or_else(|| UndoError::Nothing {
            verb,
            workspace: self.scope.workspace.clone(),
            of: session.map(|id| format!(" for a session `{id}`")).unwrap_or_default(),
        })?;
        let too_large = format!(
            "This folder has over {MOST_ENTRIES} files or {MOST_TREE_MIB} MiB, so only what the file tools wrote is covered."
        );
        let caveats =
            [(&*too_large, !is_whole), (WAS_CUT, was_cut), (WAS_SHARED, was_shared), (NOT_COVERED, true)];
        let caveats =
            caveats.into_iter().filter(|(_, applies)| *applies).map(|(text, _)| text.into()).collect();
        Ok(Preview { turn, session, changes: self.changes(turn, direction)?, caveats })
    }

    fn changes(&self, turn: i64, direction: Direction) -> Result<Vec<Change>, UndoError> {
        let mut all = self.tables.prepare(
            "SELECT path, old_mode, old_hash, new_mode, new_hash FROM changes WHERE turn = ? ORDER BY path",
        )?;
        let mut changes = Vec::new();
        for row in
            all.query_map([turn], |row| Ok((path_at(row, 0)?, State::at(row, 1)?, State::at(row, 3)?)))?
        {
            let (path, old, new) = row?;
            let ((from, to), (now, _)) = (
                if direction == Direction::Undo { (new, old) } else { (old, new) },
                self.examine(&path, self.look(&path).as_ref()),
            );
            let gone = if from.mode == 0 { "it is gone; " } else { "" };
            let why = to.why_uncopied().or(from.why_uncopied()).map(|why| format!("{gone}{why}"));
            let effect = match (from.mode, to.mode) {
                // As after an undo that was interrupted.
                _ if now == to => continue,
                _ if why.is_some() => Effect::Uncovered,
                _ if now != from => Effect::Edited,
                (0, _) => Effect::Recreate,
                (_, 0) => Effect::Delete,
                _ => Effect::Restore,
            };
            let is_shown = effect == Effect::Restore && changes.len() < MOST_SHOWN_FILES;
            let contents = is_shown
                .then(|| Ok::<_, UndoError>((self.content(&from)?, self.content(&to)?)))
                .transpose()?;
            let contents = contents.filter(|(now, then)| now.len() + then.len() <= MOST_SHOWN_BYTES);
            changes.push(Change { path, effect, why, contents, states: (from, to) });
        }
        self.spare(&mut changes);
        Ok(changes)
    }

    /// Holds back what would lose something.
    fn spare(&self, changes: &mut [Change]) {
        let is_lost =
            |change: &&Change| change.states.0.mode == 0 && change.states.1.why_uncopied().is_some();
        if let Some(lost) = changes.iter().find(is_lost).map(|change| change.path.display().to_string()) {
            for change in changes.iter_mut().filter(|change| change.effect == Effect::Delete) {
                (change.effect, change.why) =
                    (Effect::Uncovered, Some(format!("it may be all that is left of {lost}")));
            }
        }
        let going: HashSet<_> = changes
            .iter()
            .filter(|change| change.effect == Effect::Delete)
            .map(|change| self.scope.workspace.join(&change.path))
            .collect();
        for change in changes.iter_mut().filter(|change| change.effect == Effect::Restore) {
            let (from, to) = (kind(&change.states.0), kind(&change.states.1));
            let mut inside = ignore::WalkBuilder::new(self.scope.workspace.join(&change.path));
            if from == S_IFDIR
                && to != S_IFDIR
                && inside
                    .standard_filters(false)
                    .build()
                    .flatten()
                    .skip(1)
                    .any(|entry| !going.contains(entry.path()))
            {
                change.effect = Effect::Edited;
            }
        }
    }

    fn set_mode(&self, path: &Path, mode: u32) -> Result<(), UndoError> {
        let whole = self.scope.workspace.join(path);
        fs::set_permissions(&whole, Permissions::from_mode(mode & 0o7777)).map_err(failed("restore", &whole))
    }

    pub fn restore(
        &self,
        preview: &Preview,
        direction: Direction,
        skips_edited: bool,
    ) -> Result<(), UndoError> {
        let edited: Vec<_> = preview
            .changes
            .iter()
            .filter(|change| change.effect == Effect::Edited)
            .map(|change| change.path.to_string_lossy())
            .collect();
        if !edited.is_empty() && !skips_edited {
            return Err(UndoError::Edited(edited[..edited.len().min(MOST_NAMED)].join(", ")));
        }
        let due = || preview.changes.iter().filter(|change| change.is_due());
        // Nothing can be changed in a read-only folder, so folders get their modes last.
        for change in due().filter(|change| kind(&change.states.0) == S_IFDIR) {
            self.set_mode(&change.path, change.states.0.mode | 0o700)?;
        }
        for Change { path, states: (from, to), .. } in due().rev().filter(|change| change.states.0.mode != 0)
        {
            let whole = self.scope.workspace.join(path);
            if kind(from) != kind(to) || kind(from) == S_IFLNK {
                remove(&whole, from).map_err(failed("delete", &whole))?;
            }
        }
        for Change { path, states: (_, to), .. } in due().filter(|change| change.states.1.mode != 0) {
            let whole = self.scope.workspace.join(path);
            put(&whole, to, &self.content(to)?).map_err(failed("restore", &whole))?;
        }
        for change in due().rev().filter(|change| kind(&change.states.1) == S_IFDIR) {
            self.set_mode(&change.path, change.states.1.mode)?;
        }
        let undone = (direction == Direction::Undo).then_some(1);
        self.tables.execute(
            "UPDATE turns SET undone = ? + (SELECT coalesce(max(undone), 0) FROM turns) WHERE id = ?",
            (undone, preview.turn),
        )?;
        Ok(())
    }
}

/// A folder that holds anything else by now stays.
fn remove(path: &Path, state: &State) -> io::Result<()> {
    match if kind(state) == S_IFDIR { fs::remove_dir(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
        removed => removed,
    }
}

fn put(path: &Path, state: &State, content: &[u8]) -> io::Result<()> {
    let (folder, permissions) = (path.parent().unwrap_or(path), Permissions::from_mode(state.mode & 0o7777));
    let existing = folder.ancestors().find(|above| above.symlink_metadata().is_ok()).unwrap_or(folder);
    if existing.canonicalize()? != existing {
        return Err(io::Error::other("a folder above it is now a link"));
    }
    fs::create_dir_all(folder)?;
    match kind(state) {
        S_IFDIR => fs::create_dir_all(path),
        S_IFLNK => std::os::unix::fs::symlink(OsStr::from_bytes(content), path),
        _ => {
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(content)?;
            draft.as_file().set_permissions(permissions).and_then(|()| draft.as_file().sync_data())?;
            Ok(draft.persist(path).map(drop)?)
        }
    }
}
