//! The faults that show without the daemon, and that `doctor --fix` can mend with nothing lost.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use odek_proto::v1::Ailment;

use super::service;
use crate::connection::home;
use crate::lifecycle::Target;
use crate::{CtlError, systemd};

pub(super) enum Repair {
    /// Until it is private, the daemon ignores it.
    OpenSecrets(PathBuf),
    Interrupted(Target),
    /// The units name a program that is gone, as after a move from cargo's folder to a package.
    StaleUnits,
}

pub(super) fn needed() -> Result<Vec<Repair>, CtlError> {
    let home = home()?;
    let is_open = |path: &PathBuf| path.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 != 0);
    let found = [
        Some(home.path().join("secrets.env")).filter(is_open).map(Repair::OpenSecrets),
        Target::own().filter(Target::is_unsettled).map(Repair::Interrupted),
        (systemd::is_installed(&home) && systemd::program().is_some_and(|path| !path.exists()))
            .then_some(Repair::StaleUnits),
    ];
    Ok(found.into_iter().flatten().collect())
}

impl Repair {
    /// `None` where the daemon's own diagnosis names it.
    pub fn ailment(&self) -> Option<Ailment> {
        let ailment = || Ailment { what: self.what(), fix: "run `odek doctor --fix`".into() };
        (!matches!(self, Self::OpenSecrets(_))).then(ailment)
    }

    pub fn what(&self) -> String {
        match self {
            Self::OpenSecrets(path) => format!("other users have access to {}", path.display()),
            Self::Interrupted(target) => {
                format!("an installation in {} is half done", target.path().display())
            }
            Self::StaleUnits => "the systemd units name an odekd that is gone".into(),
        }
    }

    pub async fn apply(&self) -> Result<(), CtlError> {
        match self {
            Self::OpenSecrets(path) => fs::set_permissions(path, Permissions::from_mode(0o600))
                .map_err(CtlError::io("make private", path)),
            Self::Interrupted(target) => target.claim().await.map(drop),
            Self::StaleUnits => service::install().await,
        }
    }
}
