//! Where things are under `ODEK_HOME`.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::StoreError;
use crate::error::Doing;

const BASES: &str = "forks";
const JOURNAL_SUFFIX: &str = ".journal";

#[derive(Clone)]
pub(crate) struct Layout {
    pub sessions: PathBuf,
    /// One mark for each journal that may be ahead of the index.
    pub marks: PathBuf,
    /// One empty file for each session that waits for an answer.
    waiting: PathBuf,
    pub files: PathBuf,
    pub state: PathBuf,
}

impl Layout {
    pub fn create(home: &Path) -> Result<Self, StoreError> {
        let sessions = home.join("sessions");
        let marks = sessions.join("open");
        DirBuilder::new().recursive(true).mode(0o700).create(&marks).doing("create", &marks)?;
        Ok(Self {
            waiting: sessions.join("waiting"),
            sessions,
            marks,
            files: home.join("files"),
            state: home.join("state"),
        })
    }

    /// Ids come from users, so one that could name another file names no session.
    pub fn journal(&self, id: &str) -> Result<PathBuf, StoreError> {
        let is_id = (1..=128).contains(&id.len())
            && id.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
        if is_id {
            Ok(self.sessions.join(format!("{id}{JOURNAL_SUFFIX}")))
        } else {
            Err(StoreError::NoSession(id.into()))
        }
    }

    /// The folder of a fork's links to its ancestors' journals.
    pub fn bases(&self, id: &str) -> PathBuf {
        self.sessions.join(BASES).join(id)
    }

    pub fn title(&self, id: &str) -> PathBuf {
        self.sessions.join("titles").join(id)
    }

    pub fn forks(&self) -> Result<Vec<String>, StoreError> {
        let folder = self.sessions.join(BASES);
        if folder.exists() { names_in(&folder) } else { Ok(Vec::new()) }
    }

    pub fn journal_ids(&self) -> Result<Vec<String>, StoreError> {
        let names = names_in(&self.sessions)?;
        Ok(names.iter().filter_map(|name| name.strip_suffix(JOURNAL_SUFFIX)).map(str::to_owned).collect())
    }

    /// A link takes no disk block, so it can be made on a nearly full disk too.
    pub fn mark(&self, id: &str) -> Result<PathBuf, StoreError> {
        let mark = self.marks.join(format!("{id}.{:x}", fastrand::u64(..)));
        std::os::unix::fs::symlink("..", &mark).doing("create", &mark)?;
        Ok(mark)
    }

    /// Each mark's session and path.
    pub fn marked(&self) -> Result<Vec<(String, PathBuf)>, StoreError> {
        let names = names_in(&self.marks)?;
        Ok(names
            .iter()
            .filter_map(|name| Some((name.split_once('.')?.0.to_owned(), self.marks.join(name))))
            .collect())
    }

    pub fn set_waiting(&self, id: &str, is_waiting: bool) -> Result<(), StoreError> {
        let path = self.waiting.join(id);
        if !is_waiting {
            return ignore_missing(fs::remove_file(&path)).doing("delete", &path);
        }
        let folder = DirBuilder::new().recursive(true).mode(0o700).create(&self.waiting);
        folder.and_then(|()| fs::write(&path, "")).doing("create", &path)
    }

    pub fn waiting(&self) -> Result<Vec<String>, StoreError> {
        if self.waiting.exists() { names_in(&self.waiting) } else { Ok(Vec::new()) }
    }

    pub fn remove_session(&self, id: &str) -> Result<(), StoreError> {
        let (journal, files) = (self.journal(id)?, self.files.join(id));
        // The files go first: without its journal, nothing would ever name them again.
        ignore_missing(
            fs::remove_dir_all(&files).or_else(|_| unlock(&files).and_then(|()| fs::remove_dir_all(&files))),
        )
        .doing("delete", &files)?;
        ignore_missing(fs::remove_file(self.title(id))).doing("delete", &self.title(id))?;
        let shared = crate::forks::release(self, &journal)?;
        ignore_missing(fs::remove_file(&journal)).doing("delete", &journal)?;
        shared.into_iter().try_for_each(|(file, bytes)| file.set_len(bytes)).doing("delete", &journal)?;
        ignore_missing(fs::remove_dir_all(self.bases(id))).doing("delete", &self.bases(id))
    }
}

/// Commands leave read-only folders behind, as Go's module cache does.
fn unlock(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            unlock(&entry.path())?;
        }
    }
    Ok(())
}

fn ignore_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn names_in(folder: &Path) -> Result<Vec<String>, StoreError> {
    let entries = fs::read_dir(folder).doing("list", folder)?;
    Ok(entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect())
}
