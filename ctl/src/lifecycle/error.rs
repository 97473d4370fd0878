use std::io;
use std::path::PathBuf;

use semver::Version;

#[derive(Debug, thiserror::Error)]
pub(crate) enum LifecycleError {
    #[error(
        "`odek install` has put nothing in {}; run it, or name the place with --target. \
         What apt or cargo has installed, they also upgrade and remove", .0.display()
    )]
    NotInstalled(PathBuf),
    #[error("cannot write in {}: {source}; name another --target, or run this as its owner", path.display())]
    Unwritable { path: PathBuf, source: io::Error },
    #[error("another odek is changing {}; wait for it", .0.display())]
    Busy(PathBuf),
    #[error("an operation in {} was interrupted; `odek rollback` takes it back", .0.display())]
    Unsettled(PathBuf),
    #[error("cannot use {}: {fault}", path.display())]
    Record { path: PathBuf, fault: String },
    #[error("nothing was changed, since these are not as odek left them:\n{files}\n{fix}")]
    InTheWay { files: String, fix: &'static str },
    #[error("{} is not a regular file; move it aside", .0.display())]
    NotAFile(PathBuf),
    #[error("{} changed meanwhile; try again", .0.display())]
    Moved(PathBuf),
    #[error("{offered} is older than the installed {installed}; --force installs it all the same")]
    Older { offered: Version, installed: Version },
    #[error("{0} is installed already, but with other files; --force installs these all the same")]
    SameVersion(Version),
    #[error("there is nothing to roll back in {}", .0.display())]
    NoHistory(PathBuf),
    #[error("nothing was changed, since the new version's check failed: {0}")]
    Rehearsal(String),
    #[error("nothing was changed, since the backup failed: {0}\n--no-backup goes on without one")]
    Backup(String),
    #[error("the daemon that answers is version {found}, not {wanted}")]
    OtherDaemon { found: String, wanted: Version },
    #[error("the daemon started, and then stopped answering")]
    Unhealthy,
    #[error("the {operation} was rolled back: {cause}")]
    TakenBack { operation: String, cause: String },
    #[error(
        "the {operation} failed: {cause}\nSo did going back: {then}\nRun `odek check`{}",
        backup.iter().map(|file| format!("; `odek restore {}` puts your data back as it was", file.display())).collect::<String>()
    )]
    Stuck { operation: String, cause: String, then: String, backup: Option<PathBuf> },
    #[error("cannot do this from one of the daemon's own commands, which it would end; use a terminal")]
    FromWithin,
}
