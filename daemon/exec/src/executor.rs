//! What every place that runs commands offers to the tools.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use odek_core::{Confinement, Leave};
use serde::{Deserialize, Serialize};

use crate::{ExecError, FileError, Process};

/// Where one session works.
#[derive(Clone, Serialize, Deserialize)]
pub struct Site {
    pub workspace: PathBuf,
    pub user_home: Option<PathBuf>,
    pub odek_home: PathBuf,
    /// Made on first use. Holds the private temp, the caches and spilled output.
    pub session_dir: PathBuf,
    /// The client's environment, less its secrets.
    pub env: BTreeMap<String, String>,
    /// The files that the user has attached, by their real paths. Commands can read them.
    pub attached: Vec<PathBuf>,
}

#[async_trait]
pub trait Executor: Send + Sync {
    async fn confinement(&self) -> Confinement;

    /// Does what should fail a run at its start, and not at its first command.
    async fn prepare(&self) -> Result<(), ExecError> {
        Ok(())
    }

    /// An executor for one approved call, which the caller closes after it.
    async fn with_leave(&self, leave: &Leave) -> Arc<dyn Executor>;

    /// Runs a command, after any that is still running. Dropping the future ends its process tree.
    /// What it leaves in the background lives until `close`.
    async fn run(&self, command: Command) -> Result<Finished, ExecError>;

    /// Starts a background job, which sees what commands see.
    async fn start(&self, script: &str) -> Result<Process, ExecError>;

    fn has_jobs(&self) -> bool;

    /// Ends what commands have left running, unless there are background jobs. A container stays.
    async fn rest(&self);

    /// The files as commands see them.
    async fn files(&self) -> Result<Arc<dyn Files>, ExecError>;

    /// Ends all that the session left running, as dropping does, and waits for that.
    async fn close(&self);
}

/// One command, with all that applies to it alone.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Command {
    pub script: String,
    /// Can shorten the configured limit, not lengthen it.
    pub timeout: Option<Duration>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Finished {
    pub ending: Ending,
    /// Standard output and error as they were written; only the start if `omitted` is set.
    pub output: String,
    pub omitted: Option<Omitted>,
    /// What was done about changes to protected files.
    pub notes: Vec<String>,
    /// Whether any process of the session lives on.
    pub(crate) busy: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut(Duration),
    Cancelled,
}

impl Ending {
    pub fn failure(self) -> Option<String> {
        Some(match self {
            Self::Exited(0) => return None,
            Self::Exited(code) => format!("exit code {code}"),
            Self::Signalled(signal) => format!("killed by signal {signal}"),
            Self::TimedOut(limit) => format!("timed out after {} s and was stopped", limit.as_secs()),
            Self::Cancelled => "cancelled".into(),
        })
    }
}

/// The rest of an output that is too long to return.
#[derive(Debug, Serialize, Deserialize)]
pub struct Omitted {
    /// How much lies between the start and `tail`.
    pub bytes: u64,
    pub tail: String,
    /// The file that holds the output from its first byte, or why there is none.
    pub file: Result<PathBuf, String>,
    /// Set if the file stops short of the end, to its size.
    pub file_cut_at: Option<u64>,
}

/// File operations within the session's boundary. They block: call them off the runtime's thread.
pub trait Files: Send + Sync {
    fn workspace(&self) -> &Path;

    /// Follows a path, absolute or relative to the workspace, to what it names.
    fn locate(&self, path: &Path) -> Result<Entry, FileError>;

    /// Opens a regular file.
    fn open(&self, file: &Entry) -> Result<Box<dyn Read + Send>, FileError>;

    /// The visible children of a directory, in no order. Symlinks are not followed.
    fn list(&self, directory: &Entry) -> Result<Vec<Entry>, FileError>;

    /// Creates or replaces a file in one step, keeping its mode and making missing directories.
    fn write(&self, path: &Path, content: &[u8]) -> Result<(), FileError>;
}

#[derive(Debug, Clone)]
pub struct Entry {
    /// Absolute, with no symlink before its last part.
    pub path: PathBuf,
    pub kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    File,
    Directory,
    Symlink,
    Special,
}

impl From<std::fs::FileType> for Kind {
    fn from(kind: std::fs::FileType) -> Self {
        match kind {
            _ if kind.is_file() => Self::File,
            _ if kind.is_dir() => Self::Directory,
            _ if kind.is_symlink() => Self::Symlink,
            _ => Self::Special,
        }
    }
}
