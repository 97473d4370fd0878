use std::time::Duration;

use clap::{Args, Subcommand};
use odek_proto::v1::background_client::BackgroundClient;
use odek_proto::v1::{Empty, ReadJobRequest, StopJobRequest};

use crate::CtlError;
use crate::connection::Connection;
use crate::render::{self, Report};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Args)]
pub(super) struct Jobs {
    #[command(subcommand)]
    verb: Option<Verb>,
    #[command(flatten)]
    report: Report,
}

#[derive(Subcommand)]
enum Verb {
    /// Show the jobs of all sessions (the default)
    #[command(visible_alias = "ls")]
    List,
    /// Print a job's output
    Logs {
        id: String,
        /// Go on printing until it ends
        #[arg(short, long)]
        follow: bool,
    },
    /// End a job and all that it has started
    Stop { id: String },
}

impl Jobs {
    pub async fn execute(self) -> Result<(), CtlError> {
        let (mut daemon, report) = (Connection::open().await?, self.report);
        match self.verb.unwrap_or(Verb::List) {
            Verb::List => {
                let jobs = daemon.call(async |to| BackgroundClient::new(to).list(Empty {}).await).await?.jobs;
                report.print(&jobs, render::background_jobs(&jobs))
            }
            Verb::Logs { id, follow } => print_output(&mut daemon, id, follow, &report).await,
            Verb::Stop { id } => {
                let job = daemon
                    .call(async |to| BackgroundClient::new(to).stop(StopJobRequest { id: id.clone() }).await)
                    .await?;
                report.print(&job, format!("{id}: {}", job.status))
            }
        }
    }
}

async fn print_output(
    daemon: &mut Connection,
    id: String,
    follow: bool,
    report: &Report,
) -> Result<(), CtlError> {
    let mut request = ReadJobRequest { id, since: 0 };
    loop {
        let page = daemon.call(async |to| BackgroundClient::new(to).read(request.clone()).await).await?;
        let is_last = !page.has_more && (!follow || page.status != "running");
        if page.dropped > 0 {
            render::complain(&format!("{} earlier bytes are no longer kept", page.dropped));
        }
        if !report.json {
            render::data(render::visible(&page.output).as_bytes())?;
        } else if is_last || !page.output.is_empty() {
            render::json(&page)?;
        }
        if is_last {
            return Ok(());
        } else if !page.has_more {
            tokio::time::sleep(FOLLOW_INTERVAL).await;
        }
        request.since = page.next_cursor;
    }
}
