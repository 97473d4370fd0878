//! Runs file work off the runtime's thread, and stops it when its call is dropped.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use odek_exec::{Entry, FileError, Files};

use crate::Context;

/// The session's files for the length of one call.
pub struct Disk {
    pub files: Arc<dyn Files>,
    cancelled: Arc<AtomicBool>,
}

struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub async fn with_disk<T: Send + 'static>(
    context: &Context,
    work: impl FnOnce(&Disk) -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let files = match &context.notes {
        Some(notes) => Arc::clone(notes),
        None => context.executor.files().await.map_err(|error| error.to_string())?,
    };
    let call = CancelOnDrop(Arc::default());
    let disk = Disk { files, cancelled: call.0.clone() };
    tokio::task::spawn_blocking(move || work(&disk)).await.map_err(|_| "The tool failed unexpectedly.")?
}

impl Disk {
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    pub fn open(&self, file: &Entry) -> Result<impl Read + use<'_>, FileError> {
        Ok(Reader { inner: self.files.open(file)?, disk: self })
    }

    pub fn open_path(&self, path: &Path) -> Result<impl Read + use<'_>, FileError> {
        self.open(&self.files.locate(path)?)
    }

    /// A path as the model should write it: relative to the workspace, if it is inside.
    pub fn show(&self, path: &Path) -> String {
        path.strip_prefix(self.files.workspace()).unwrap_or(path).to_string_lossy().into_owned()
    }
}

struct Reader<'a> {
    inner: Box<dyn Read + Send>,
    disk: &'a Disk,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.disk.is_cancelled() {
            return Err(io::Error::other("the call was cancelled"));
        }
        self.inner.read(buffer)
    }
}

/// Words a failure as "Cannot read a.txt: ...".
pub fn cannot(action: &str, path: &Path, reason: impl std::fmt::Display) -> String {
    format!("Cannot {action} {}: {reason}", path.display())
}
