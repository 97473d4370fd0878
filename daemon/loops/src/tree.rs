//! One hash for a project's files, so that a review is bound to what was reviewed.
//!
//! It leaves out what git ignored when the contract was approved. Later rules do not count, or the
//! worker could hide its files from the hash. git is asked only then, since it obeys the worker's files.

use std::collections::BTreeMap;
use std::fs::{self, DirEntry, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;
use nix::libc::{O_NOFOLLOW, O_NONBLOCK};
use odek_settings::{ignoring, text};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{LoopError, named_hash};

const MOST_ENTRIES: usize = 200_000;
const MOST_BYTES: u64 = 4 << 30;

/// The text of each `.gitignore`, by its folder.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Ignored {
    rules: BTreeMap<PathBuf, String>,
    /// Those that git tracks although a rule names them, within the root.
    tracked: Vec<PathBuf>,
}

pub(crate) struct Tree<'a> {
    pub root: &'a Path,
    /// It changes with every run, and may lie inside the root.
    pub odek_home: &'a Path,
}

struct Walk<'a> {
    tree: &'a Tree<'a>,
    ignored: Ignored,
    is_learning: bool,
    /// Those of the folders above, the nearest last.
    matchers: Vec<Gitignore>,
    entries: usize,
    bytes: u64,
    /// Files and links, in the order of their names.
    found: Vec<PathBuf>,
}

impl Tree<'_> {
    pub fn ignored_now(&self) -> Result<Ignored, LoopError> {
        Ok(Ignored {
            tracked: tracked_though_ignored(self.root),
            ..self.walk(Ignored::default(), true)?.ignored
        })
    }

    pub fn hash(&self, ignored: Ignored) -> Result<String, LoopError> {
        let mut whole = Sha256::new();
        let tracked: Vec<_> = ignored.tracked.iter().map(|path| self.root.join(path)).collect();
        for path in self
            .walk(ignored, false)?
            .found
            .into_iter()
            .chain(tracked.into_iter().filter(|path| !path.is_dir()))
        {
            let content = match content_hash(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                read => read.map_err(LoopError::io("hash", &path))?,
            };
            whole.update(path.strip_prefix(self.root).unwrap_or(&path).as_os_str().as_encoded_bytes());
            whole.update([0]);
            whole.update(content.finalize());
        }
        Ok(named_hash(whole))
    }

    fn walk(&self, ignored: Ignored, is_learning: bool) -> Result<Walk<'_>, LoopError> {
        let (matchers, found) = (Vec::new(), Vec::new());
        let mut walk = Walk { tree: self, ignored, is_learning, matchers, entries: 0, bytes: 0, found };
        let height = self.root.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
        let above: Vec<_> = self.root.ancestors().skip(1).collect();
        for (up, folder) in above.into_iter().enumerate().rev() {
            walk.enter(folder, is_learning && up < height);
        }
        // Whoever names an ignored folder means what is in it.
        if walk.matchers.iter().any(|rules| rules.matched_path_or_any_parents(self.root, true).is_ignore()) {
            walk.matchers.clear();
        }
        walk.descend(self.root)?;
        Ok(walk)
    }
}

impl Walk<'_> {
    fn enter(&mut self, folder: &Path, may_learn: bool) {
        if may_learn && let Ok(Some(rules)) = text::read(&folder.join(".gitignore"), ignoring::MOST_BYTES) {
            self.ignored.rules.insert(folder.into(), rules);
        }
        self.matchers.push(ignoring::rules(folder, self.ignored.rules.get(folder)));
    }

    fn descend(&mut self, folder: &Path) -> Result<(), LoopError> {
        let listed = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut entries = listed.map_err(LoopError::io("list", folder))?;
        entries.sort_by_cached_key(DirEntry::file_name);
        self.enter(folder, self.is_learning);
        for entry in entries {
            let (path, Ok(metadata)) = (entry.path(), entry.metadata()) else { continue };
            if self.leaves_out(&path, metadata.is_dir()) {
                continue;
            }
            self.count(metadata.len())?;
            if metadata.is_dir() {
                self.descend(&path)?;
            } else if metadata.is_file() || metadata.is_symlink() {
                self.found.push(path);
            }
        }
        self.matchers.pop();
        Ok(())
    }

    fn leaves_out(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.matchers.iter().rev().map(|rules| rules.matched(path, is_folder));
        path.ends_with(".git")
            || path == self.tree.odek_home
            || verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    fn count(&mut self, bytes: u64) -> Result<(), LoopError> {
        (self.entries, self.bytes) = (self.entries + 1, self.bytes.saturating_add(bytes));
        let limit = match (self.entries > MOST_ENTRIES, self.bytes > MOST_BYTES) {
            (true, _) => format!("{MOST_ENTRIES} files"),
            (_, true) => format!("{} GiB", MOST_BYTES >> 30),
            _ => return Ok(()),
        };
        Err(LoopError::TreeTooLarge { root: self.tree.root.into(), limit })
    }
}

/// None without git or a repository. The monitor is the one program that this could make git start.
fn tracked_though_ignored(root: &Path) -> Vec<PathBuf> {
    let listing = ["-c", "core.fsmonitor=false", "ls-files", "-zci", "--exclude-per-directory=.gitignore"];
    let listed = std::process::Command::new("git").args(listing).current_dir(root).output();
    let names = listed.map(|listed| listed.stdout).unwrap_or_default();
    String::from_utf8_lossy(&names).split_terminator('\0').map(PathBuf::from).collect()
}

/// Of a link's target as text, or of a file's bytes and whether it is executable.
fn content_hash(path: &Path) -> io::Result<Sha256> {
    if let Ok(target) = fs::read_link(path) {
        return Ok(Sha256::new_with_prefix("l").chain_update(target.as_os_str().as_encoded_bytes()));
    }
    // It may have become a link or a pipe since it was listed.
    let file = OpenOptions::new().read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    let mut hasher = Sha256::new_with_prefix(if metadata.mode() & 0o100 == 0 { "f" } else { "x" });
    io::copy(&mut file.take(metadata.len().min(MOST_BYTES)), &mut hasher)?;
    Ok(hasher)
}
