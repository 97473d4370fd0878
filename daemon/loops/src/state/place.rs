//! Where a loop's files are: under `ODEK_HOME`, which no sandboxed run can see.
//!
//! The project's own `.odek/` would not do. A clone or a run in a folder above could fill it, and the
//! sandbox would set aside what the daemon writes there while any command runs.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use odek_settings::{profile, stored};
use serde::{Deserialize, Serialize};

use crate::tree::{Ignored, Tree};
use crate::{LoopError, key_of};

const FOLDER: &str = "loops";
const HISTORY: &str = ".history.jsonl";
const IGNORED_VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LoopName {
    /// The project's folder, as an absolute path.
    pub root: PathBuf,
    pub slug: String,
}

#[derive(Clone)]
pub(crate) struct Place {
    pub name: LoopName,
    home: PathBuf,
    /// The same for all loops of one root.
    key: String,
}

impl Place {
    /// A root that is gone still names its loops, so that they can be stopped and removed.
    pub fn new(home: &Path, LoopName { root, slug }: LoopName) -> Result<Self, LoopError> {
        if !profile::is_name(&slug) {
            return Err(LoopError::invalid("a loop's name has 1 to 64 letters, digits, - and _"));
        } else if !root.is_absolute() {
            return Err(LoopError::invalid("the root must be an absolute path"));
        }
        let root = root.canonicalize().unwrap_or(root);
        let (home, key) = (home.into(), key_of(root.as_os_str().as_encoded_bytes()));
        Ok(Self { name: LoopName { root, slug }, home, key })
    }

    /// Every loop that has a history. Only that history tells its root, so each name has none.
    pub fn all(home: &Path) -> Vec<Self> {
        let names = |folder: PathBuf| {
            fs::read_dir(folder)
                .into_iter()
                .flatten()
                .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        };
        let of_root = |key: String| {
            names(home.join(FOLDER).join(&key)).filter_map(move |file| {
                let name = LoopName { root: PathBuf::new(), slug: file.strip_suffix(HISTORY)?.into() };
                Some(Self { name, home: home.into(), key: key.clone() })
            })
        };
        names(home.join(FOLDER)).flat_map(of_root).collect()
    }

    pub fn is_of(&self, root: &Path, slug: &str) -> bool {
        slug == self.name.slug && key_of(root.as_os_str().as_encoded_bytes()) == self.key
    }

    /// It has a file for each loop that the daemon is to go on with after a restart.
    pub fn marks(home: &Path) -> PathBuf {
        home.join(FOLDER).join("running")
    }

    pub fn mark(&self) -> PathBuf {
        Self::marks(&self.home).join(format!("{}.{}", self.key, self.name.slug))
    }

    pub fn folder(&self) -> PathBuf {
        self.home.join(FOLDER).join(&self.key)
    }

    fn file(&self, suffix: &str) -> PathBuf {
        self.folder().join(format!("{}{suffix}", self.name.slug))
    }

    pub fn history(&self) -> PathBuf {
        self.file(HISTORY)
    }

    pub fn snapshot(&self) -> PathBuf {
        self.file(".json")
    }

    pub fn plan(&self) -> PathBuf {
        self.file(".plan.json")
    }

    pub fn spent(&self) -> PathBuf {
        self.file(".spent.json")
    }

    /// The contract of a loop that was given it on the command line.
    pub fn goal(&self) -> PathBuf {
        self.file(".goal.md")
    }

    fn ignored(&self) -> PathBuf {
        self.file(".ignored.json")
    }

    pub fn missing(&self) -> LoopError {
        LoopError::Missing { root: self.name.root.clone(), slug: self.name.slug.clone() }
    }

    pub fn create_folders(&self) -> Result<(), LoopError> {
        let root = &self.name.root;
        if !root.is_dir() || root.starts_with(self.real_home()) {
            return Err(LoopError::invalid(format!("{} is no folder, or one of odek's own", root.display())));
        }
        let (folder, builder) = (self.folder(), &mut DirBuilder::new());
        builder.recursive(true).mode(0o700);
        let made = builder.create(&folder).and_then(|()| builder.create(Self::marks(&self.home)));
        let sync = |above: &Path| File::open(above)?.sync_all();
        made.and_then(|()| folder.ancestors().skip(1).take(2).try_for_each(sync))
            .map_err(LoopError::io("create", &folder))
    }

    /// The history goes last, so that a removal which is cut short can be repeated.
    pub fn remove(&self) -> Result<(), LoopError> {
        let files = [
            self.mark(),
            self.plan(),
            self.spent(),
            self.goal(),
            self.ignored(),
            self.snapshot(),
            self.history(),
        ];
        let mut present = files.iter().filter(|path| path.symlink_metadata().is_ok());
        present.try_for_each(|path| fs::remove_file(path).map_err(LoopError::io("delete", path)))
    }

    fn real_home(&self) -> PathBuf {
        self.home.canonicalize().unwrap_or_else(|_| self.home.clone())
    }

    /// Fixes what the tree's hash leaves out from now on.
    pub fn pin_ignored(&self) -> Result<(), LoopError> {
        let (path, tree) = (self.ignored(), Tree { root: &self.name.root, odek_home: &self.real_home() });
        stored::write(&path, IGNORED_VERSION, &tree.ignored_now()?).map_err(LoopError::io("write", &path))
    }

    pub fn tree_hash(&self) -> Result<String, LoopError> {
        let path = self.ignored();
        let ignored: Option<Ignored> =
            stored::read(&path, IGNORED_VERSION).map_err(LoopError::io("use", &path))?;
        Tree { root: &self.name.root, odek_home: &self.real_home() }.hash(ignored.unwrap_or_default())
    }
}

/// Whole or not at all, even through a power cut.
pub(crate) fn replace_file(path: &Path, content: &str) -> Result<(), LoopError> {
    let write = || {
        let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(content.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(folder)?.sync_all()
    };
    write().map_err(LoopError::io("write", path))
}
