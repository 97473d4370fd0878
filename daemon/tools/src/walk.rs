//! Walks a directory tree in name order, leaving out what git ignores.
//!
//! It goes through the executor rather than the disk, so that it keeps to the boundary, and so that
//! an ignore file that is a pipe cannot hang it.

use std::io::Read;
use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use ignore::gitignore::Gitignore;
use odek_exec::{Entry, FileError, Kind};
use odek_settings::ignoring;

use crate::blocking::Disk;

/// From weakest to strongest, each with the entry whose presence makes it worth opening.
const IGNORE_FILES: &[(&str, &str)] =
    &[(".git", ".git/info/exclude"), (".gitignore", ".gitignore"), (".ignore", ".ignore")];

struct Level {
    /// Last first.
    entries: Vec<Entry>,
    ignore: Gitignore,
}

/// Yields everything below the root, or the root itself if it is a file. Follows no symlink.
pub struct Walk<'a> {
    disk: &'a Disk,
    levels: Vec<Level>,
    max_levels: usize,
    /// The directories that could not be listed.
    pub unreadable: usize,
}

impl<'a> Walk<'a> {
    pub fn new(disk: &'a Disk, root: &Entry, max_depth: usize) -> Result<Self, FileError> {
        let mut walk = Self { disk, levels: Vec::new(), max_levels: 0, unreadable: 0 };
        if root.kind != Kind::Directory {
            walk.levels.push(Level { entries: vec![root.clone()], ignore: Gitignore::empty() });
            return Ok(walk);
        }
        walk.inherit_rules(&root.path);
        walk.max_levels = walk.levels.len().saturating_add(max_depth);
        walk.enter(root)?;
        Ok(walk)
    }

    /// Applies the ignore files above the root, up to the top of its repository or the workspace.
    fn inherit_rules(&mut self, root: &Path) {
        let top = root.ancestors().find(|above| self.disk.files.locate(&above.join(".git")).is_ok());
        let top = top.unwrap_or(self.disk.files.workspace());
        let above: Vec<_> = root.ancestors().skip(1).take_while(|above| above.starts_with(top)).collect();
        let mut was_named = false;
        for directory in above.into_iter().rev() {
            let ignore = self.rules(directory, |_| true);
            was_named |= ignore.matched_path_or_any_parents(root, true).is_ignore();
            self.levels.push(Level { entries: Vec::new(), ignore });
        }
        // Whoever asks for an ignored directory wants what is in it.
        if was_named {
            self.levels.clear();
        }
    }

    fn enter(&mut self, directory: &Entry) -> Result<(), FileError> {
        let mut entries = self.disk.files.list(directory)?;
        entries.sort_unstable_by(|a, b| b.path.as_os_str().cmp(a.path.as_os_str()));
        let ignore = self.rules(&directory.path, |name| entries.iter().any(|it| is_named(it, name)));
        self.levels.push(Level { entries, ignore });
        Ok(())
    }

    fn rules(&self, directory: &Path, may_have: impl Fn(&str) -> bool) -> Gitignore {
        let texts = IGNORE_FILES.iter().filter(|(sign, _)| may_have(sign)).filter_map(|(_, name)| {
            let mut bytes = Vec::new();
            self.disk
                .open_path(&directory.join(name))
                .ok()?
                .take(ignoring::MOST_BYTES as u64)
                .read_to_end(&mut bytes)
                .ok()?;
            Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
        });
        ignoring::rules(directory, texts)
    }

    fn is_ignored(&self, entry: &Entry) -> bool {
        let rules = self.levels.iter().rev().map(|level| &level.ignore);
        let mut verdicts = rules.map(|rules| rules.matched(&entry.path, entry.kind == Kind::Directory));
        is_named(entry, ".git") || verdicts.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore())
    }
}

fn is_named(entry: &Entry, name: &str) -> bool {
    let path = entry.path.as_os_str().as_encoded_bytes();
    path.strip_suffix(name.as_bytes()).is_some_and(|parent| parent.ends_with(b"/"))
}

impl Iterator for Walk<'_> {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        while !self.disk.is_cancelled() {
            let Some(entry) = self.levels.last_mut()?.entries.pop() else {
                self.levels.pop();
                continue;
            };
            if self.is_ignored(&entry) {
                continue;
            }
            if entry.kind == Kind::Directory
                && self.levels.len() < self.max_levels
                && self.enter(&entry).is_err()
            {
                self.unreadable += 1;
            }
            return Some(entry);
        }
        None
    }
}

/// A glob. One without a slash is tried on names, at any depth; one with a slash on whole paths.
pub struct Pattern {
    matcher: GlobMatcher,
    by_name: bool,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        let glob = GlobBuilder::new(text.trim_start_matches("./")).literal_separator(true).build();
        Ok(Self {
            matcher: glob.map_err(|error| error.to_string())?.compile_matcher(),
            by_name: !text.contains('/'),
        })
    }

    pub fn matches(&self, path: &Path, root: &Path) -> bool {
        match self.by_name {
            true => path.file_name().is_some_and(|name| self.matcher.is_match(name)),
            false => self.matcher.is_match(path.strip_prefix(root).unwrap_or(path)),
        }
    }
}
