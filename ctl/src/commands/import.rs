use std::path::PathBuf;

use clap::Args;
use odek_proto::v1::imports_client::ImportsClient;
use odek_proto::v1::{ImportReport, ImportRequest};

use super::keyboard;
use crate::CtlError;
use crate::connection::{Connection, caller};
use crate::render::table::table;
use crate::render::{self, Report};

#[derive(Args)]
pub(super) struct Import {
    /// Whose files: the Go odek's, the Go Odin's, OpenClaw's or Hermes's [default: whichever are found]
    #[arg(value_parser = ["odek", "odin", "openclaw", "hermes"])]
    program: Option<String>,
    /// Its folder, if that is not the usual one
    #[arg(long, value_name = "FOLDER")]
    from: Option<PathBuf>,
    /// Only show what would be imported
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long, conflicts_with = "dry_run")]
    yes: bool,
    /// In a home shared with the Go odek: switch its jobs off in schedules.json, so that jobs may run here
    #[arg(long)]
    take_jobs: bool,
    #[command(flatten)]
    report: Report,
}

impl Import {
    pub async fn execute(self) -> Result<(), CtlError> {
        let mut daemon = Connection::open().await?;
        if !self.yes {
            let preview = self.request(&mut daemon, true).await?;
            self.report.print(&preview, describe(&preview))?;
            if self.dry_run || preview.items.iter().all(|item| item.outcome != "new") {
                return Ok(());
            } else if !keyboard::is_present() || !keyboard::agrees("Import these?").await {
                return Err(CtlError::Usage("nothing was imported; confirm it, or pass --yes"));
            }
        }
        let done = self.request(&mut daemon, false).await?;
        self.report.print(&done, describe(&done))
    }

    async fn request(&self, daemon: &mut Connection, dry_run: bool) -> Result<ImportReport, CtlError> {
        let request = ImportRequest {
            caller: Some(caller()?),
            program: self.program.clone().unwrap_or_default(),
            folder: self.from.iter().map(|folder| folder.to_string_lossy()).collect(),
            dry_run,
            take_jobs: self.take_jobs,
        };
        let limit = odek_proto::MAX_MESSAGE_BYTES;
        daemon
            .call(async |to| {
                ImportsClient::new(to).max_decoding_message_size(limit).import(request.clone()).await
            })
            .await
    }
}

fn describe(report: &ImportReport) -> String {
    let with = |outcome: &'static str| report.items.iter().filter(move |item| item.outcome == outcome);
    let new = if report.dry_run { "to import" } else { "imported" };
    let rows = [("new", new), ("left_out", "left out")].into_iter().flat_map(|(outcome, word)| {
        with(outcome).map(move |item| [word.into(), item.kind.clone(), item.name.clone(), item.note.clone()])
    });
    format!(
        "{}\nFrom {}: {} {new}, {} here already, {} left out.",
        table(["", "Kind", "Name", "Note"], rows),
        report.folder,
        render::count(with("new").count(), "item"),
        with("present").count(),
        with("left_out").count()
    )
}
