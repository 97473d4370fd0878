use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use odek_proto::MAX_MESSAGE_BYTES;
use odek_proto::v1::replays_client::ReplaysClient;
use odek_proto::v1::{ReplayInput, ReplayRequest};
use serde_json::Value;

use super::state::document;
use crate::CtlError;
use crate::connection::Connection;
use crate::render::{self, Report};

/// The exit code for bad input and for any fault, so that 1 always means that a scenario failed.
pub(super) const NOT_JUDGED: u8 = 2;
const INCONCLUSIVE: u8 = 3;
/// Enough for the daemon to see that its limit is passed, and little enough to reach it.
const MOST_SENT_BYTES: u64 = 7 << 19;

#[derive(Args)]
#[command(after_help = "Exit codes: 0 pass, 1 fail, 2 bad input or a fault, 3 inconclusive")]
pub(super) struct Replay {
    /// Scenarios, one JSON object a line [default: the packaged ones]
    #[arg(long, value_name = "FILE")]
    corpus: Option<PathBuf>,
    /// For each scenario, a line with a run's events or its session [default: the packaged ones]
    #[arg(long, value_name = "FILE")]
    fixtures: Option<PathBuf>,
    /// Judge this saved session, in place of the fixtures
    #[arg(long, value_name = "ID", requires = "scenario", conflicts_with = "fixtures")]
    session: Option<String>,
    /// Only this scenario (repeatable)
    #[arg(long, value_name = "ID")]
    scenario: Vec<String>,
    /// Also write the report to this file, as JSON
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    report: Report,
}

impl Replay {
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        Ok(ExitCode::from(self.judge().await.unwrap_or_else(|error| {
            if !error.is_closed_pipe() {
                render::complain(&error.to_string());
            }
            NOT_JUDGED
        })))
    }

    async fn judge(self) -> Result<u8, CtlError> {
        self.require_own_output()?;
        let mut room = MOST_SENT_BYTES;
        let mut input =
            |path: &Option<PathBuf>| path.as_deref().map(|path| read(path, &mut room)).transpose();
        let (corpus, fixtures) = (input(&self.corpus)?, input(&self.fixtures)?);
        let request =
            ReplayRequest { corpus, fixtures, session_id: self.session, scenario_ids: self.scenario };
        let client = |to| ReplaysClient::new(to).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let answer =
            Connection::open().await?.call(async |to| client(to).replay(request.clone()).await).await?;
        let found = document(&answer.json)?;
        if let Some(path) = &self.output {
            fs::write(path, format!("{found:#}\n")).map_err(CtlError::io("write", path))?;
        }
        self.report.print(&found, summary(&found))?;
        Ok(match text(&found["status"]) {
            "pass" => 0,
            "fail" => 1,
            _ => INCONCLUSIVE,
        })
    }

    fn require_own_output(&self) -> Result<(), CtlError> {
        let identity = |path: &Option<PathBuf>| {
            path.as_ref()?.metadata().ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()))
        };
        match identity(&self.output) {
            Some(output) if [&self.corpus, &self.fixtures].map(identity).contains(&Some(output)) => {
                Err(CtlError::Usage("--output would overwrite an input; name another file"))
            }
            _ => Ok(()),
        }
    }
}

fn read(path: &Path, room: &mut u64) -> Result<ReplayInput, CtlError> {
    let mut content = Vec::new();
    let fill = |file: File| -> io::Result<usize> { file.take(*room).read_to_end(&mut content) };
    *room -= File::open(path).and_then(fill).map_err(CtlError::io("read", path))? as u64;
    Ok(ReplayInput { name: path.display().to_string(), content })
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A line for each scenario, and under it one for each assertion that has not passed.
fn summary(report: &Value) -> String {
    let (results, mut lines) = (items(&report["scenario_results"]), Vec::new());
    for result in results {
        lines.push(format!("{:<13} {}", text(&result["status"]), text(&result["scenario_id"])));
        lines.extend(items(&result["assertions"]).iter().filter(|it| it["status"] != "pass").map(shortfall));
    }
    let counts = ["pass", "fail", "inconclusive"].map(|status| {
        format!("{} {status}", results.iter().filter(|result| result["status"] == status).count())
    });
    lines.push(format!("{}: {}", render::count(results.len(), "scenario"), counts.join(", ")));
    lines.join("\n")
}

fn shortfall(assertion: &Value) -> String {
    let numbers: Vec<_> = items(&assertion["evidence_sequences"]).iter().map(Value::to_string).collect();
    let evidence =
        if numbers.is_empty() { String::new() } else { format!(" (events {})", numbers.join(", ")) };
    let [status, id, reason] = ["status", "id", "reason_code"].map(|key| text(&assertion[key]));
    format!("  {status:<13} {id}: {reason}{evidence}")
}
