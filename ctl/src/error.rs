use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};

use odek_proto::VERSION;

#[derive(Debug, thiserror::Error)]
pub(crate) enum CtlError {
    #[error(transparent)]
    Lifecycle(#[from] crate::lifecycle::LifecycleError),
    #[error("`{0}` failed: {1}")]
    Systemd(String, String),
    #[error("{0}")]
    Usage(&'static str),
    #[error("another `odek schedule daemon` is printing the results; end it first")]
    OtherPrinter,
    #[error(
        "cannot stop the daemon from one of its own commands, since nothing would start it again; run `odek daemon restart`"
    )]
    StopFromWithin,
    /// The daemon's own words.
    #[error("{0}")]
    Refused(String),
    #[error("lost the connection to the daemon; `odek daemon logs` may say why")]
    Disconnected,
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("cannot write the output: {0}")]
    Output(io::Error),
    #[error("cannot read the terminal: {0}")]
    Keyboard(io::Error),
    #[error("{0}")]
    System(io::Error),
    #[error("the daemon did not start: {0}")]
    NoStart(String),
    #[error("the daemon of {} belongs to another user; set ODEK_HOME to a folder of your own", .0.display())]
    ForeignDaemon(PathBuf),
    #[error(
        "the daemon is version {0} and this odek is {VERSION}, and the daemon has runs active; \
         wait for them, or interrupt them with `odek daemon restart`"
    )]
    BusyOtherVersion(String),
    #[error(
        "the odekd beside this odek is version {0}, not {VERSION}; install both from one release, or run `odek rollback` if an upgrade was interrupted"
    )]
    MixedVersions(String),
    #[error("cannot attach {name}: it is larger than the limit of {} MiB; name the file for the agent to read instead", .limit >> 20)]
    TooLarge { name: String, limit: usize },
    #[error("cannot work in {}: its path is not UTF-8", .0.display())]
    DirectoryName(PathBuf),
}

impl CtlError {
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }

    /// As in `odek session list | head -1`, which needs no complaint.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::Output(error) if error.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl From<tonic::Status> for CtlError {
    fn from(status: tonic::Status) -> Self {
        // Only a status made on this side, from a transport's error, has a source.
        if status.source().is_some() {
            Self::Disconnected
        } else {
            Self::Refused(status.message().to_owned())
        }
    }
}
