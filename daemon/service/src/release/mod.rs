//! Finding, verifying and unpacking a release, and a new version's check of the home. `odek` does the installing.

mod archive;
mod rehearsal;
mod source;

use std::io;
use std::path::{Path, PathBuf};

pub use self::archive::unpack;
pub use self::rehearsal::rehearse;
pub use self::source::{ReleaseSource, UpgradeSettings};

const CHECKSUMS: &str = "checksums.txt";

#[derive(Debug, thiserror::Error)]
pub enum ReleaseError {
    #[error(transparent)]
    Settings(#[from] odek_settings::SettingsError),
    #[error(transparent)]
    Client(#[from] odek_models::SetupError),
    #[error(
        "no release source is set; run `odek config set upgrade.source OWNER/REPOSITORY`, or `odek upgrade --from FILE`"
    )]
    NoSource,
    #[error("cannot get {url}: {fault}")]
    Download { url: String, fault: String },
    #[error(
        "{0} is not a release of this odek for this machine; it may be another project's, so check where it comes from"
    )]
    Foreign(String),
    #[error("{0} is not in the {CHECKSUMS} of its release, which must be beside it")]
    Unlisted(String),
    #[error(
        "{0} does not have the checksum that {CHECKSUMS} gives, so it is damaged or was changed; get it again"
    )]
    Checksum(String),
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
}

fn failed(action: &'static str, path: &Path) -> impl Fn(io::Error) -> ReleaseError {
    move |source| ReleaseError::Io { action, path: path.into(), source }
}
