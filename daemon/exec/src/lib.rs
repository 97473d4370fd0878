//! Where commands and file operations run: in the kernel sandbox, in a container, or on the host.
//!
//! `boundary` says what a session may touch. `sandbox` has the kernel hold commands to it, and
//! `files` holds the file tools to it. `launcher` is the process that runs the commands, and
//! `local` and `connection` are the daemon's end.

mod background;
mod boundary;
mod connection;
mod container;
mod environment;
mod error;
mod executor;
mod files;
mod gitconfig;
mod host;
mod lasting;
mod launcher;
mod lending;
mod local;
mod paths;
mod sandbox;
mod settings;
mod wire;

pub use background::{BackgroundSettings, JobSettings, JobState, Jobs, Page, Process};
pub use container::WORKSPACE as CONTAINER_WORKSPACE;
pub use error::{ExecError, FileError};
pub use executor::{Command, Ending, Entry, Executor, Files, Finished, Kind, Omitted, Site};
pub use files::files_within;
pub use lasting::Lasting;
pub use launcher::{LAUNCHER_ARG, launcher_main};
pub use lending::Vault;
pub use local::open;
pub use settings::ExecSettings;

/// In a session's folder: the changes to protected files that were undone between commands, one a line.
pub const UNDONE_FILE: &str = "undone.txt";
/// In a session's folder: the files that the user has sent.
pub const MEDIA_FOLDER: &str = "media";
/// The same for the files of the skills that it has loaded.
pub const SKILLS_FOLDER: &str = "skills";
