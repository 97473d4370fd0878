//! The skills under one folder, kept between runs for as long as they do not change.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use super::file::{ARRIVAL_FILE, Skill, is_main_file};
use super::triggers::Triggers;
use crate::{files, lock};

/// Collections sort their skills into a level or two of categories.
const DEEPEST: usize = 4;
const MOST_SKILLS: usize = 20_000;
const MOST_SHELVES: usize = 12;
/// With fewer, looking at each file is quick, and also works where the kernel reports no changes.
const WATCHED_FROM: usize = 24;

pub(super) struct Shelf {
    pub folder: PathBuf,
    pub skills: Vec<Skill>,
    pub has_namesakes: bool,
    pub triggers: Triggers,
    stamps: Vec<Option<String>>,
}

struct Kept {
    /// The folder's own, since no watch tells when a link to it is changed.
    stamp: Option<String>,
    shelf: Arc<Shelf>,
    watch: Option<Inotify>,
}

/// The last used last.
#[derive(Default)]
pub(crate) struct Shelves(Mutex<Vec<Kept>>);

struct Scan {
    files: Vec<PathBuf>,
    watch: Option<Inotify>,
}

impl Shelves {
    pub(super) fn clear(&self) {
        lock(&self.0).clear();
    }

    pub(super) fn get(&self, folder: &Path) -> Arc<Shelf> {
        let (mut all, stamp) = (lock(&self.0), files::stamp(folder));
        let earlier = all.iter().position(|kept| kept.shelf.folder == folder).map(|at| all.remove(at));
        let is_quiet = |kept: &Kept| {
            kept.stamp == stamp
                && kept.watch.as_ref().is_some_and(|watch| matches!(watch.read_events(), Err(Errno::EAGAIN)))
        };
        let kept = match earlier {
            Some(kept) if is_quiet(&kept) => kept,
            earlier => read(folder, stamp.clone(), earlier.map(|kept| kept.shelf)),
        };
        let (shelf, excess) = (Arc::clone(&kept.shelf), (all.len() + 1).saturating_sub(MOST_SHELVES));
        all.drain(..excess);
        all.push(kept);
        shelf
    }
}

fn read(folder: &Path, stamp: Option<String>, earlier: Option<Arc<Shelf>>) -> Kept {
    let mut scan = Scan::of(folder, None);
    // Each folder is watched before it is listed, so that no change falls in between.
    if scan.files.len() >= WATCHED_FROM {
        scan = Scan::of(folder, Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok());
    }
    let stamps: Vec<_> = scan
        .files
        .iter()
        .flat_map(|path| [files::stamp(path), files::stamp(&path.with_file_name(ARRIVAL_FILE))])
        .collect();
    let is_same = |shelf: &Arc<Shelf>| {
        shelf.stamps == stamps && shelf.skills.iter().map(|skill| &skill.path).eq(&scan.files)
    };
    let shelf = earlier.filter(is_same).unwrap_or_else(|| {
        let skills: Vec<_> = scan.files.into_iter().map(|path| Skill::at(path, folder)).collect();
        let has_namesakes =
            skills.iter().map(|skill| &skill.name).collect::<HashSet<_>>().len() < skills.len();
        Arc::new(Shelf {
            folder: folder.into(),
            triggers: Triggers::of(&skills),
            skills,
            has_namesakes,
            stamps,
        })
    });
    Kept { stamp, shelf, watch: scan.watch }
}

impl Scan {
    fn of(folder: &Path, watch: Option<Inotify>) -> Self {
        let mut scan = Self { files: Vec::new(), watch };
        scan.enter(folder, 0);
        scan
    }

    fn add_watch(&mut self, path: &Path) {
        let changes = AddWatchFlags::IN_MODIFY
            | AddWatchFlags::IN_ATTRIB
            | AddWatchFlags::IN_MOVE
            | AddWatchFlags::IN_CREATE
            | AddWatchFlags::IN_DELETE;
        self.watch.take_if(|watch| watch.add_watch(path, changes).is_err());
    }

    fn enter(&mut self, folder: &Path, depth: usize) {
        self.add_watch(folder);
        let children = files::children(folder);
        if let Some(main) = children.iter().find(|path| depth > 0 && is_main_file(path)) {
            return self.add(main.clone());
        }
        for path in children {
            let is_markdown = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md"));
            if depth == 0 && is_markdown && !files::stem(&path).eq_ignore_ascii_case("readme") {
                self.add(path);
            } else if depth < DEEPEST
                && self.files.len() < MOST_SKILLS
                && path.is_dir()
                && !path.ends_with("node_modules")
            {
                self.enter(&path, depth + 1);
            }
        }
    }

    fn add(&mut self, file: PathBuf) {
        if self.watch.is_some() && file.is_symlink() {
            self.add_watch(&file);
        }
        self.files.push(file);
    }
}
