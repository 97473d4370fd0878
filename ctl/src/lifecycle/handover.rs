//! The daemon's part in an operation: the backup, the new version's check, the restart, and whether it came up well.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use clap::Args;
use odek_proto::v1::daemon_client::DaemonClient;
use odek_proto::v1::upkeep_client::UpkeepClient;
use odek_proto::v1::{BackupRequest, DaemonStatus, Empty, StopRequest};
use odek_proto::{Home, seconds};
use semver::Version;

use super::{LifecycleError, Plan, Target};
use crate::connection::{Connection, home};
use crate::{CtlError, launch, render, systemd};

const BACKUP: &str = "replaced/before-upgrade.tar";
/// An upgrade that is refused must leave the backup of the last one.
const UNCHECKED_BACKUP: &str = "replaced/before-upgrade.tar.new";
/// A daemon that trips over its jobs or bots does so just after it has begun to listen.
const PROBATION: Duration = Duration::from_secs(2);
const START_TIME: Duration = Duration::from_secs(120);
const ERRAND_TIME: Duration = Duration::from_secs(3600);
const DEFAULT_WAIT: u32 = 600;

#[derive(Args, Default)]
pub(crate) struct Care {
    /// How long the steps in flight may take before the daemon is stopped [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    wait: Option<u32>,
    #[arg(skip)]
    pub no_backup: bool,
}

pub(super) struct Handover<'a> {
    target: &'a Target,
    plan: &'a Plan,
    care: &'a Care,
    home: Home,
    pub was_serving: bool,
}

impl<'a> Handover<'a> {
    pub async fn begin(target: &'a Target, plan: &'a Plan, care: &'a Care) -> Result<Self, CtlError> {
        let home = home()?;
        let status =
            serving(target, &home).await?.map(|(_, status)| status).filter(|_| plan.changes_daemon());
        if status.as_ref().is_some_and(|status| launch::is_started_by(status.pid)) {
            return Err(LifecycleError::FromWithin.into());
        }
        Ok(Self { target, plan, care, home, was_serving: status.is_some() })
    }

    fn replaces_daemon(&self) -> bool {
        self.plan.changes_daemon() && self.plan.from.is_some() && self.plan.to.is_some()
    }

    /// The new version reads the settings, and opens a copy of the data. Returns the backup that the copy came from.
    pub async fn rehearse(&self, new_daemon: &Path) -> Result<Option<PathBuf>, CtlError> {
        if !self.replaces_daemon() || !self.home.path().exists() {
            return Ok(None);
        }
        // The backup from before an upgrade is what a rollback may need, so it must not replace that.
        let backup = match self.care.no_backup || self.plan.operation == "rollback" {
            true => None,
            false => Some(self.back_up().await.map_err(|error| LifecycleError::Backup(error.to_string()))?),
        };
        let arguments = ["rehearse".as_ref()].into_iter().chain(backup.iter().map(|file| file.as_os_str()));
        match errand(new_daemon, arguments).await {
            Ok(warnings) => warnings.lines().for_each(render::complain),
            // Going back comes first, and `odek restore` after it.
            Err(error) if self.plan.operation == "rollback" => {
                render::complain(&format!("the earlier version objects: {error}"))
            }
            Err(error) => {
                backup.iter().for_each(|draft| drop(fs::remove_file(draft)));
                return Err(LifecycleError::Rehearsal(error.to_string()).into());
            }
        }
        let file = self.home.path().join(BACKUP);
        backup
            .map(|draft| fs::rename(draft, &file).map(|()| file.clone()))
            .transpose()
            .map_err(CtlError::io("write", &file))
    }

    /// A backup cannot be written inside the home, so it is made beside it and moved in.
    async fn back_up(&self) -> Result<PathBuf, CtlError> {
        let mut scratch = tempfile::Builder::new();
        scratch.prefix(".odek-backup-");
        let beside = scratch.tempdir_in(self.home.path().with_file_name("")).or_else(|_| scratch.tempdir());
        let beside = beside.map_err(CtlError::io("write beside", self.home.path()))?;
        let (draft, file) = (beside.path().join("home.tar"), self.home.path().join(UNCHECKED_BACKUP));
        match Connection::existing(&self.home).await? {
            Some(daemon) => {
                let request = BackupRequest { path: draft.display().to_string() };
                UpkeepClient::new(daemon.any_version()).backup(request).await.map(drop)?;
            }
            None => errand(&self.target.daemon(), ["backup".as_ref(), draft.as_os_str()]).await.map(drop)?,
        }
        let keep = || {
            fs::create_dir_all(file.with_file_name(""))?;
            fs::rename(&draft, &file).or_else(|_| fs::copy(&draft, &file).map(drop))
        };
        keep().map_err(CtlError::io("write", &file)).map(|()| file)
    }

    /// Once the files are swapped. A daemon that was not running stays so, and is tried in an empty home.
    pub async fn finish(&self) -> Result<(), CtlError> {
        if self.was_serving {
            stop(self.target, &self.home, self.care).await?;
        }
        match &self.plan.to {
            Some(version) if self.was_serving => start_well(self.target, &self.home, version).await.map(drop),
            Some(version) if self.replaces_daemon() => {
                let folder = tempfile::tempdir().map_err(CtlError::System)?;
                let empty = Home::at(folder.path().into());
                let started = start_well(self.target, &empty, version).await.map(drop);
                started.and(stop(self.target, &empty, self.care).await)
            }
            _ => Ok(()),
        }
    }
}

/// The home's daemon, unless it is another installation's.
async fn serving(target: &Target, home: &Home) -> Result<Option<(Connection, DaemonStatus)>, CtlError> {
    let Some(daemon) = Connection::existing(home).await? else { return Ok(None) };
    let status = DaemonClient::new(daemon.transport()).status(Empty {}).await?.into_inner();
    Ok((target.daemon() == Path::new(&status.program)).then_some((daemon, status)))
}

async fn stop(target: &Target, home: &Home, care: &Care) -> Result<(), CtlError> {
    let Some((daemon, status)) = serving(target, home).await? else { return Ok(()) };
    if status.active_runs > 0 {
        render::complain(&format!(
            "waiting for {} to finish a step",
            render::count(status.active_runs, "run")
        ));
    }
    if status.background_jobs > 0 {
        render::complain(&format!("ending {}", render::count(status.background_jobs, "background job")));
    }
    let patience_seconds = care.wait.unwrap_or(DEFAULT_WAIT);
    daemon.stop_as(StopRequest { patience_seconds, ..Default::default() }).await?;
    systemd::stop_for(home)
}

async fn start_well(target: &Target, home: &Home, wanted: &Version) -> Result<(), CtlError> {
    let start = async {
        let daemon = launch::launch_program(home, &target.daemon()).await?;
        let mut client = DaemonClient::new(daemon.transport());
        let found = client.status(Empty {}).await?.into_inner().version;
        if found != wanted.to_string() {
            return Err(LifecycleError::OtherDaemon { found, wanted: wanted.clone() }.into());
        }
        tokio::time::sleep(PROBATION).await;
        client.status(Empty {}).await.map(drop).map_err(|_| LifecycleError::Unhealthy.into())
    };
    tokio::time::timeout(START_TIME, start).await.map_err(|_| LifecycleError::Unhealthy)?
}

/// Once the files are back: the daemon that was running runs again, in the version that they have.
pub(super) async fn revive(target: &Target, was_serving: bool) -> Result<(), CtlError> {
    let (home, Some(manifest)) = (home()?, target.manifest()?.filter(|_| was_serving)) else { return Ok(()) };
    match serving(target, &home).await? {
        Some((_, status)) if status.version == manifest.version.to_string() => return Ok(()),
        _ => stop(target, &home, &Care::default()).await?,
    }
    systemd::forgive_failures(&home);
    launch::launch_program(&home, &target.daemon()).await.map(drop)
}

/// Has an `odekd` do something without serving, and returns what it prints.
pub(crate) async fn errand(
    program: &Path,
    arguments: impl IntoIterator<Item = &OsStr>,
) -> Result<String, CtlError> {
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(ERRAND_TIME, command.output()).await.map_err(std::io::Error::from);
    let output = output.flatten().map_err(CtlError::io("run", program))?;
    let said = String::from_utf8_lossy(&output.stderr);
    match said.trim().trim_start_matches("odekd: ") {
        _ if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        "" => Err(CtlError::Refused(format!("odekd ended with {}", output.status))),
        said => Err(CtlError::Refused(said.into())),
    }
}
