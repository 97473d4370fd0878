//! Reading and replacing the plain files.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use odek_settings::{stored, text};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::RecallError;

pub(crate) const MOST_BYTES: usize = 1 << 20;
const VERSION: u32 = 1;

/// Empty if there is no such file.
pub(crate) fn read(path: &Path) -> Result<String, RecallError> {
    let text =
        text::read(path, MOST_BYTES).map_err(|source| RecallError::Text { path: path.into(), source })?;
    Ok(with_line_feeds(&text.unwrap_or_default()))
}

pub(crate) fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

pub(crate) fn make_folder(folder: &Path) -> Result<(), RecallError> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(RecallError::file("create", folder))
}

/// Whole or not at all, and through a link, since such files are often kept among dotfiles.
pub(crate) fn write(path: &Path, text: &str) -> Result<(), RecallError> {
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let folder = path.with_file_name("");
    make_folder(&folder)?;
    let replace = || {
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(&path)?;
        File::open(&folder)?.sync_all()
    };
    replace().map_err(RecallError::file("write", &path))
}

pub(crate) fn remove(path: &Path) -> Result<(), RecallError> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(RecallError::file("delete", path)(error))
        }
        _ => Ok(()),
    }
}

pub(crate) fn read_json<T: DeserializeOwned + Default>(path: &Path) -> Result<T, RecallError> {
    Ok(stored::read(path, VERSION).map_err(RecallError::file("use", path))?.unwrap_or_default())
}

pub(crate) fn write_json(path: &Path, content: &impl Serialize) -> Result<(), RecallError> {
    make_folder(&path.with_file_name(""))?;
    stored::write(path, VERSION, content).map_err(RecallError::file("write", path))
}

/// Changes when the file does. `None` if it is gone.
pub(crate) fn stamp(path: &Path) -> Option<String> {
    let file = path.metadata().ok()?;
    Some(format!("{:x}-{:x}.{:x}-{:x}", file.ino(), file.ctime(), file.ctime_nsec(), file.len()))
}

/// In the order of their names, less the hidden ones.
pub(crate) fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = visible.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub(crate) fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
