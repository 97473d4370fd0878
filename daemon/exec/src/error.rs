//! Failures, worded for the model that will read them.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, thiserror::Error, Serialize, Deserialize)]
pub enum ExecError {
    /// The kernel does not offer this kind of sandbox, whatever the session.
    #[error("the kernel refused the sandbox: {0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
    #[error("the command's launcher was ended, and with it all that this session had running")]
    Lost,
    #[error("{0} background jobs are running, which is the limit; stop one first")]
    TooManyJobs(u16),
}

impl ExecError {
    pub(crate) fn into_refusal(self) -> Self {
        Self::Refused(self.to_string())
    }
}

/// Names the action that a system error belongs to.
pub(crate) trait Doing<T>: Sized {
    fn doing(self, action: &str) -> Result<T, ExecError>;
    fn doing_to(self, action: &str, path: &Path) -> Result<T, ExecError>;
}

impl<T, E: std::fmt::Display> Doing<T> for Result<T, E> {
    fn doing(self, action: &str) -> Result<T, ExecError> {
        self.map_err(|error| ExecError::Failed(format!("cannot {action}: {error}")))
    }

    fn doing_to(self, action: &str, path: &Path) -> Result<T, ExecError> {
        self.map_err(|error| ExecError::Failed(format!("cannot {action} {}: {error}", path.display())))
    }
}

/// Why a file operation failed. The caller adds the action and the path.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("it is outside what this session may read; a shell call can ask for it with read_paths")]
    Hidden,
    #[error("it is outside what this session may write; a shell call can ask for it with write_paths")]
    ReadOnly,
    #[error("it is protected, because git or odek would act on it outside the sandbox; ask the user")]
    Protected,
    #[error("it is a directory")]
    Directory,
    #[error("it is a pipe, socket or device, not a regular file")]
    Special,
    #[error("it is marked read-only")]
    NotWritable,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<nix::Error> for FileError {
    fn from(error: nix::Error) -> Self {
        Self::Io(error.into())
    }
}
