//! The `bg_*` tools: commands that go on while the model does other things.

use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;

use odek_core::{Action, Wants};
use odek_exec::JobState;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Context;
use crate::tool::Definition;

const PAGE_BYTES: usize = 32 << 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Start {
    command: String,
    timeout_seconds: Option<u64>,
    network: Option<bool>,
    read_paths: Option<Vec<PathBuf>>,
    write_paths: Option<Vec<PathBuf>>,
    secrets: Option<Vec<String>>,
}

impl Definition for Start {
    const NAME: &str = "bg_start";
    const DESCRIPTION: &str =
        "Like shell, but returns at once: for servers and long work. You are told when it ends.";
    const READ_ONLY: bool = false;

    fn action(self) -> Action {
        Action::Command(self.command)
    }

    fn wants(&self) -> Wants {
        Wants {
            network: self.network,
            read: self.read_paths.clone().unwrap_or_default(),
            write: self.write_paths.clone().unwrap_or_default(),
            secrets: self.secrets.clone().unwrap_or_default(),
            purpose: "to go on in the background".into(),
        }
    }

    async fn run(self, context: &Context) -> Result<String, String> {
        let (executor, timeout) = (Arc::clone(&context.executor), self.timeout_seconds.unwrap_or(0));
        let started = context.jobs.start(executor, &self.command, timeout, &context.job_settings).await;
        let life = if context.jobs_outlive_run {
            ""
        } else {
            "; it is stopped when you answer, so wait for what you need"
        };
        started.map(|id| format!("{id}: running{life}")).map_err(|error| error.to_string())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

impl Definition for List {
    const NAME: &str = "bg_list";
    const DESCRIPTION: &str = "List background jobs.";
    const READ_ONLY: bool = true;

    fn action(self) -> Action {
        Action::Own { subject: String::new(), changes: false }
    }

    async fn run(self, context: &Context) -> Result<String, String> {
        let lines: Vec<_> = context
            .jobs
            .list()
            .iter()
            .map(|job| format!("{}: {}", show(job, context), job.command))
            .collect();
        Ok(if lines.is_empty() { "There are none.".into() } else { lines.join("\n") })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {
    job_id: String,
}

impl Definition for Status {
    const NAME: &str = "bg_status";
    const DESCRIPTION: &str = "A job's status.";
    const READ_ONLY: bool = true;

    fn action(self) -> Action {
        Action::Own { subject: self.job_id, changes: false }
    }

    async fn run(self, context: &Context) -> Result<String, String> {
        context.jobs.state(&self.job_id).map(|job| show(&job, context)).ok_or_else(|| unknown(&self.job_id))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Output {
    job_id: String,
    since: Option<u64>,
}

impl Definition for Output {
    const NAME: &str = "bg_output";
    const DESCRIPTION: &str = "A job's output, from byte `since`.";
    const READ_ONLY: bool = true;

    fn action(self) -> Action {
        Action::Own { subject: self.job_id, changes: false }
    }

    async fn run(self, context: &Context) -> Result<String, String> {
        let found = context.jobs.output(&self.job_id, self.since.unwrap_or(0), PAGE_BYTES);
        let (job, page) = found.ok_or_else(|| unknown(&self.job_id))?;
        let mut head = format!("{}; next `since`: {}", show(&job, context), page.next);
        if page.has_more {
            let _ = write!(head, " of {}", job.output_bytes);
        }
        if page.dropped > 0 {
            let _ = write!(head, "; {} earlier bytes are no longer kept", page.dropped);
        }
        Ok(format!("[{head}]\n{}", page.text))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stop {
    job_id: String,
}

impl Definition for Stop {
    const NAME: &str = "bg_stop";
    const DESCRIPTION: &str = "Stop a job.";
    const READ_ONLY: bool = false;

    fn action(self) -> Action {
        Action::Own { subject: self.job_id, changes: true }
    }

    async fn run(self, context: &Context) -> Result<String, String> {
        let stopped = context.jobs.stop(&self.job_id).await;
        stopped.map(|job| show(&job, context)).ok_or_else(|| unknown(&self.job_id))
    }
}

fn show(job: &JobState, context: &Context) -> String {
    context.jobs.mark_seen(job);
    let code = job.exit_code.map(|code| format!(" with code {code}")).unwrap_or_default();
    format!("{}: {}{code}", job.id, <&str>::from(job.status))
}

fn unknown(id: &str) -> String {
    format!("{id}: unknown; bg_list shows this session's jobs")
}
