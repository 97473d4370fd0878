//! The whole home as one tar file.
//!
//! Runs need not pause. Journals and logs only grow, so each is whole up to any point; other files are
//! replaced whole; and databases are copied through SQLite.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read};
use std::path::{Path, PathBuf};

use chrono::Utc;
use odek_proto::Home;
use odek_runtime::Database;
use odek_settings::{profile, stored};

use crate::{Service, ServiceError, owned};

const MARK: &str = "odek-backup.json";
const VERSION: u32 = 1;
/// What a restore leaves where it is: the socket, and downloads.
const STAYS: &[&str] = &["run", "models", "replaced"];
/// Rebuilt from the rest, or a session's scratch space.
const LEFT_OUT: &[&str] =
    &["state", "state-changes.jsonl", "files", "odekd.log", odek_recall::INDEX_FOLDER, odek_undo::FOLDER];
/// The anchor must not be ahead of the log that it vouches for, nor a job's state of its sessions.
const FIRST: &[&str] = &["audit-anchor.json", "state-snapshot.json"];

impl Service {
    pub async fn back_up(&self, file: PathBuf) -> Result<(), ServiceError> {
        self.store.commit().await?;
        let home = self.home.path().to_owned();
        tokio::task::spawn_blocking(move || match write(&home, &file) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                Err(ServiceError::NotReplaced(file))
            }
            written => written.map_err(|source| ServiceError::Write { path: file, source }),
        })
        .await?
    }
}

fn names_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().into())).collect()
}

fn is_among(names: &[&str], name: &Path) -> bool {
    names.iter().any(|listed| name == Path::new(listed))
}

fn write(home: &Path, file: &Path) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    if folder.canonicalize()?.starts_with(home.canonicalize()?) {
        return Err(io::Error::other("it would be inside what it backs up; name a file elsewhere"));
    }
    let (draft, scratch) = (tempfile::NamedTempFile::new_in(folder)?, tempfile::tempdir_in(folder)?);
    let mut archive = tar::Builder::new(BufWriter::new(draft.as_file()));
    archive.follow_symlinks(false);
    stored::write(&scratch.path().join(MARK), VERSION, &serde_json::json!({"made": Utc::now()}))?;
    let mut names = names_in(home)?;
    names.retain(|name| !is_among(STAYS, name) && !is_among(LEFT_OUT, name));
    names.sort_by_key(|name| !is_among(FIRST, name));
    names.iter().try_for_each(|name| add(&mut archive, home, name, scratch.path()))?;
    // Last, so that a file which was cut short lacks it.
    archive.append_path_with_name(scratch.path().join(MARK), MARK)?;
    archive.into_inner()?.into_inner()?.sync_all()?;
    draft.persist_noclobber(file).map(drop).map_err(|failure| failure.error)
}

fn add(
    archive: &mut tar::Builder<BufWriter<&File>>,
    home: &Path,
    name: &Path,
    scratch: &Path,
) -> io::Result<()> {
    let (path, database) = (home.join(name), Database(home.join(name).with_file_name("")));
    let is_profiles = name.starts_with(profile::FOLDER) && name.iter().count() == 3;
    // Settings are often links into a folder of dotfiles.
    let is_setting = name.iter().count() == 1;
    let mut add = || match if is_setting { path.metadata()? } else { path.symlink_metadata()? }.file_type() {
        // Such a run may have ended since, and must not start again by itself.
        _ if name == Path::new(owned::FOLDER) => Ok(()),
        _ if is_profiles && path == database.file() => {
            let copy = tempfile::NamedTempFile::new_in(scratch)?;
            database.back_up(copy.path()).map_err(io::Error::other)?;
            archive.append_path_with_name(copy.path(), name)
        }
        // SQLite's journals, which the copy has no need of.
        _ if is_profiles && path.to_string_lossy().starts_with(&*database.file().to_string_lossy()) => Ok(()),
        kind if kind.is_dir() => {
            archive.append_dir(name, &path)?;
            names_in(&path)?.iter().try_for_each(|child| self::add(archive, home, &name.join(child), scratch))
        }
        kind if kind.is_file() => {
            let (file, mut header) = (File::open(&path)?, tar::Header::new_gnu());
            let metadata = file.metadata()?;
            header.set_metadata(&metadata);
            // It may grow or be cut meanwhile, and the entry must have the size that its header says.
            archive.append_data(&mut header, name, file.chain(io::repeat(0)).take(metadata.len()))
        }
        kind if kind.is_symlink() => archive.append_path_with_name(&path, name),
        _ => Ok(()),
    };
    // An unsaved run's journal goes when the run ends.
    add().or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// No daemon may be running. Returns the folder that holds what was replaced.
pub fn restore(home: &Home, file: &Path) -> Result<PathBuf, ServiceError> {
    let (home, unusable) = (home.path(), |source| ServiceError::Restore { path: file.into(), source });
    let previous = home.join("replaced").join(Utc::now().format("%Y-%m-%dT%H%M%S%.3fZ").to_string());
    let unpack = || {
        let unpacked = tempfile::tempdir_in(home.join("run"))?;
        tar::Archive::new(File::open(file)?)
            .unpack(&unpacked)
            .map_err(|error| io::Error::other(format!("it is damaged, or no backup: {error}")))?;
        let mark = stored::read::<serde_json::Value>(&unpacked.path().join(MARK), VERSION)?;
        mark.ok_or_else(|| io::Error::other("it is cut short, or not a backup that `odek backup` made"))?;
        fs::rename(unpacked.path().join(MARK), unpacked.path().join(odek_schedule::RESTORED_MARK))?;
        nix::unistd::syncfs(File::open(home)?).map(|()| unpacked).map_err(io::Error::from)
    };
    let unpacked = unpack().map_err(unusable)?;
    let shift = |from: &Path, to: &Path| {
        let mut names = names_in(from)?.into_iter().filter(|name| !is_among(STAYS, name));
        names.try_for_each(|name| fs::rename(from.join(&name), to.join(&name)))
    };
    fs::create_dir_all(&previous)
        .and_then(|()| shift(home, &previous))
        .and_then(|()| shift(unpacked.path(), home))
        .map_err(unusable)?;
    Ok(previous)
}
