//! `odek subagent`: one task that asks nobody, for a program to call. Its last line is always a report.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, value_parser};
use odek_proto::MAX_MESSAGE_BYTES;
use odek_proto::v1::SubagentRequest;
use odek_proto::v1::subagents_client::SubagentsClient;
use serde_json::{Value, json};

use super::input::attachments;
use crate::connection::{Connection, caller};
use crate::{CtlError, render};

const UNSTARTED: u8 = 3;

#[derive(Args)]
pub(super) struct Subagent {
    /// What to do
    #[arg(long, required_unless_present = "task", conflicts_with = "task")]
    goal: Option<String>,
    /// A JSON file with the task, its trust and its budget
    #[arg(long, value_name = "FILE")]
    task: Option<PathBuf>,
    /// What it needs to know
    #[arg(long)]
    context: Option<String>,
    /// The most seconds [default: 1800]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..=1800))]
    timeout: Option<u64>,
    /// The most model replies [default: 15]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100))]
    max_iter: Option<u32>,
    /// An id to repeat in the report
    #[arg(long, value_name = "ID")]
    parent_session: Option<String>,
    /// Show no progress
    #[arg(long)]
    quiet: bool,
    /// Print a JSON line for each call and result, before the report
    #[arg(long)]
    stream: bool,
}

pub(super) fn failed(error: String, has_begun: bool) -> Result<ExitCode, CtlError> {
    render::json(
        &json!({"status": "error", "summary": "", "tokens_used": 0, "iterations": 0, "duration_seconds": 0, "error": error}),
    )?;
    Ok(if has_begun { ExitCode::FAILURE } else { UNSTARTED.into() })
}

impl Subagent {
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        let mut has_begun = false;
        self.follow(&mut has_begun).await.or_else(|error| failed(error.to_string(), has_begun))
    }

    async fn follow(self, has_begun: &mut bool) -> Result<ExitCode, CtlError> {
        let request = SubagentRequest {
            caller: Some(caller()?),
            goal: self.goal.unwrap_or_default(),
            task_file: attachments(self.task)?.pop().map(|file| file.content),
            context: self.context,
            timeout_seconds: self.timeout,
            max_iterations: self.max_iter,
            parent_session: self.parent_session,
        };
        let client = |to| SubagentsClient::new(to).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let mut daemon = Connection::open().await?;
        let mut lines = daemon.call(async |to| client(to).run(request.clone()).await).await?;
        *has_begun = true;
        loop {
            let line = lines.message().await?.ok_or(CtlError::Disconnected)?;
            let fields: Value = serde_json::from_str(&line.json).unwrap_or_default();
            if self.stream || line.exit_code.is_some() {
                render::json(&fields)?;
            }
            if let Some(code) = line.exit_code {
                return Ok((code as u8).into());
            } else if !self.quiet && fields["type"] == "tool_call" {
                render::complain(&["name", "data"].map(|key| fields[key].as_str().unwrap_or("")).join(" "));
            }
        }
    }
}
