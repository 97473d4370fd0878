//! `cleanup`, `backup` and `restore`.

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::Args;
use odek_proto::v1::upkeep_client::UpkeepClient;
use odek_proto::v1::{BackupRequest, SweepRequest};

use crate::CtlError;
use crate::connection::Connection;
use crate::render::{self, Report, count};
use crate::{launch, systemd};

#[derive(Args)]
pub(super) struct Cleanup {
    /// Only say what would go
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    report: Report,
}

impl Cleanup {
    pub async fn execute(self) -> Result<(), CtlError> {
        let request = SweepRequest { dry_run: self.dry_run };
        let swept =
            Connection::open().await?.call(async |to| UpkeepClient::new(to).sweep(request).await).await?;
        let [sessions, jobs, audit, media, undo, logs] = [
            (swept.sessions, "session"),
            (swept.jobs, "finished job"),
            (swept.audit_files, "audit file"),
            (swept.media, "chat file"),
            (swept.checkpoints, "undo file"),
            (swept.logs, "log"),
        ]
        .map(|(number, noun)| count(number, noun));
        let (when, megabytes) = (if self.dry_run { "Would be" } else { "Were" }, swept.index_bytes >> 20);
        self.report.print(
            &swept,
            format!(
                "{when} removed: {sessions}, {jobs}, {audit}, {media}, {undo}, {megabytes} MB of the index. Rotated: {logs}."
            ),
        )
    }
}

#[derive(Args)]
pub(super) struct Backup {
    /// The new tar file. It holds your keys, so keep it out of any workspace
    file: PathBuf,
    #[command(flatten)]
    report: Report,
}

impl Backup {
    pub async fn execute(self) -> Result<(), CtlError> {
        let file = self.file;
        let request = BackupRequest {
            path: std::path::absolute(&file).map_err(CtlError::io("find", &file))?.display().to_string(),
        };
        Connection::open()
            .await?
            .call(async |to| UpkeepClient::new(to).backup(request.clone()).await)
            .await?;
        self.report.print(
            &request,
            format!("Wrote {}. It holds your keys; keep it out of any workspace.", request.path),
        )
    }
}

#[derive(Args)]
pub(super) struct Restore {
    /// What `odek backup` wrote
    file: PathBuf,
}

impl Restore {
    /// The daemon is started again whatever comes of it, or its jobs would stand still.
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        self.file.metadata().map_err(CtlError::io("read", &self.file))?;
        systemd::stop_if_installed()?;
        super::daemon::stop().await?;
        let program = launch::daemon_program()?;
        let restored = Command::new(&program).args(["restore", "--"]).arg(&self.file).status();
        Connection::open().await.err().iter().for_each(|error| render::complain(&error.to_string()));
        Ok(super::exit_code(restored.map_err(CtlError::io("start", &program))?.success()))
    }
}
