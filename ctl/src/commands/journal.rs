//! `odek trace` and `odek verify`, and the export and import of sessions.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use futures_util::TryStreamExt;
use odek_proto::MAX_MESSAGE_BYTES;
use odek_proto::v1::journals_client::JournalsClient;
use odek_proto::v1::{ExportRequest, ImportSessionRequest, JournalCheckRequest, TraceRequest};

use crate::CtlError;
use crate::connection::{Connection, Transport, caller};
use crate::render::{self, Report};

pub(super) fn journals(transport: Transport) -> JournalsClient<Transport> {
    JournalsClient::new(transport).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

#[derive(Args)]
pub(super) struct Trace {
    /// The session [default: the newest]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    session: Option<String>,
    /// Go on printing until its run has ended; with --json, one object a line
    #[arg(long, short)]
    follow: bool,
    /// Print what each run was given and how it ended, as JSON
    #[arg(long, conflicts_with = "follow")]
    snapshot: bool,
    #[command(flatten)]
    report: Report,
}

impl Trace {
    pub async fn execute(self) -> Result<(), CtlError> {
        let (mut daemon, request) = (
            Connection::open().await?,
            TraceRequest { id: self.session.unwrap_or_default(), follow: self.follow },
        );
        if self.snapshot {
            return render::line(
                &daemon.call(async |to| journals(to).describe(request.clone()).await).await?.json,
            );
        }
        let mut spans = daemon.call(async |to| journals(to).trace(request.clone()).await).await?;
        if !self.follow {
            let spans: Vec<_> = spans.try_collect().await?;
            return self
                .report
                .print(&spans, spans.iter().map(render::journal::span).collect::<Vec<_>>().join("\n"));
        }
        while let Some(span) = spans.message().await? {
            self.report.print(&span, render::journal::span(&span))?;
        }
        Ok(())
    }
}

#[derive(Args)]
pub(super) struct Verify {
    /// Sessions, or files that `odek session export --format fixture` wrote
    #[arg(value_name = "SESSION|FIXTURE", required_unless_present = "all", conflicts_with = "all")]
    subjects: Vec<String>,
    /// Every session
    #[arg(long)]
    all: bool,
    /// Also show what today's persona, skills and tools would change
    #[arg(long)]
    current: bool,
    #[command(flatten)]
    report: Report,
}

impl Verify {
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        let request =
            JournalCheckRequest { caller: Some(caller()?), subjects: self.subjects, current: self.current };
        let mut daemon = Connection::open().await?;
        let checks: Vec<_> =
            daemon.call(async |to| journals(to).verify(request.clone()).await).await?.try_collect().await?;
        self.report.print(&checks, render::journal::checks(&checks))?;
        Ok(super::exit_code(checks.iter().all(|check| check.divergence.is_none())))
    }
}

#[derive(Args)]
pub(super) struct Export {
    /// The session [default: the newest]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    id: Option<String>,
    /// A fixture has every record, for `odek verify` [default: markdown, or json with --json]
    #[arg(long, value_parser = ["markdown", "json", "fixture"])]
    format: Option<String>,
    /// A new file, in place of standard output
    #[arg(long, short)]
    output: Option<PathBuf>,
}

impl Export {
    pub async fn execute(self, daemon: &mut Connection, report: &Report) -> Result<(), CtlError> {
        let format = self.format.unwrap_or(if report.json { "json" } else { "markdown" }.into());
        let request = ExportRequest { caller: Some(caller()?), id: self.id.unwrap_or_default(), format };
        let pieces = daemon.call(async |to| journals(to).export(request.clone()).await).await?;
        let bytes = pieces.map_ok(|exported| exported.piece).try_concat().await?;
        match self.output {
            Some(path) => {
                let file = std::fs::File::options().write(true).create_new(true).mode(0o600).open(&path);
                file.and_then(|mut file| file.write_all(&bytes)).map_err(CtlError::io("write", &path))
            }
            None if std::io::IsTerminal::is_terminal(&std::io::stdout()) => {
                render::line(String::from_utf8_lossy(&bytes).trim_end())
            }
            None => render::data(&bytes),
        }
    }
}

pub(super) async fn import(daemon: &mut Connection, path: String, report: &Report) -> Result<(), CtlError> {
    let request = ImportSessionRequest { caller: Some(caller()?), path };
    let imported = daemon.call(async |to| journals(to).import(request.clone()).await).await?;
    report.print(&imported, &imported.id)
}
