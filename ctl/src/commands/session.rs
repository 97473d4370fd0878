use std::process::ExitCode;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use futures_util::TryStreamExt;
use odek_proto::MAX_MESSAGE_BYTES;
use odek_proto::v1::sessions_client::SessionsClient;
use odek_proto::v1::transcript_part::Part;
use odek_proto::v1::{CleanupRequest, ListRequest, SessionSelector, Titled, TrimRequest};
use serde_json::json;

use super::branch::Fork;
use super::journal::{self, Export, journals};
use super::search::{self, Search};
use crate::CtlError;
use crate::connection::{Connection, Transport};
use crate::render::{self, Report};

#[derive(Args)]
pub(super) struct Session {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    report: Report,
}

#[derive(Subcommand)]
enum Verb {
    /// List saved sessions, newest first
    #[command(visible_alias = "ls")]
    List {
        /// How many
        #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
        /// List every session
        #[arg(long, conflicts_with = "limit")]
        all: bool,
    },
    /// Show a session's transcript
    Show {
        /// The session [default: the newest]
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        id: Option<String>,
    },
    /// Show what fills the model's context window
    Context {
        /// The session [default: the newest]
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        id: Option<String>,
    },
    /// Search all that was said, in compacted history too
    Search(Search),
    /// Make a new session from the start of one, and go on in it if given a message or a flag such as --model
    Fork(Box<Fork>),
    /// Write one as Markdown, JSON or a fixture
    Export(Export),
    /// Make a session from a fixture or from JSON, and print its id
    Import { file: String },
    /// Give one a title for listings; none takes it away
    Rename { id: String, title: Vec<String> },
    /// Delete a session
    #[command(visible_alias = "rm")]
    Delete { id: String },
    /// Keep only the N most recent messages, counting the system prompt
    Trim { id: String, n: u32 },
    /// Delete the sessions not used for DAYS days; 0 deletes all
    Cleanup { days: u32 },
}

fn sessions(transport: Transport) -> SessionsClient<Transport> {
    SessionsClient::new(transport).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

impl Session {
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        let (mut daemon, report) = (Connection::open().await?, self.report);
        match self.verb {
            Verb::List { limit, all } => list(&mut daemon, (!all).then_some(limit), &report).await,
            Verb::Show { id } => {
                show(&mut daemon, SessionSelector { id: id.unwrap_or_default() }, &report).await
            }
            Verb::Context { id } => {
                let selector = SessionSelector { id: id.unwrap_or_default() };
                let found = daemon.call(async |to| sessions(to).context(selector.clone()).await).await?;
                report.print(&found, render::context(&found))
            }
            Verb::Search(search) => {
                let request = search.request(None)?;
                search::show(
                    &daemon.call(async |to| sessions(to).search(request.clone()).await).await?,
                    &report,
                )
            }
            Verb::Fork(fork) => return fork.execute().await,
            Verb::Export(export) => export.execute(&mut daemon, &report).await,
            Verb::Import { file } => journal::import(&mut daemon, file, &report).await,
            Verb::Rename { id, title } => {
                let titled = Titled { id, title: title.join(" ") };
                daemon.call(async |to| journals(to).rename(titled.clone()).await).await?;
                report.print(&titled, format!("Renamed session {}", titled.id))
            }
            Verb::Delete { id } => {
                daemon.call(async |to| sessions(to).delete(SessionSelector { id: id.clone() }).await).await?;
                report.print(&json!({"deleted": id}), format!("Deleted session {id}"))
            }
            Verb::Trim { id, n } => {
                let trimmed = daemon
                    .call(async |to| sessions(to).trim(TrimRequest { id: id.clone(), keep: n }).await)
                    .await?;
                report.print(
                    &trimmed,
                    format!("Removed {} from session {id}", render::count(trimmed.removed, "message")),
                )
            }
            Verb::Cleanup { days } => {
                let cleaned =
                    daemon.call(async |to| sessions(to).cleanup(CleanupRequest { days }).await).await?;
                let kept = if cleaned.running > 0 {
                    format!("; kept {} still running", cleaned.running)
                } else {
                    String::new()
                };
                report.print(&cleaned, format!("Deleted {}{kept}", render::count(cleaned.deleted, "session")))
            }
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

async fn list(daemon: &mut Connection, limit: Option<u32>, report: &Report) -> Result<(), CtlError> {
    // One more than is shown tells whether there are more.
    let request = ListRequest { limit: limit.map_or(0, |limit| limit.saturating_add(1)) };
    let mut found: Vec<_> =
        daemon.call(async |to| sessions(to).list(request).await).await?.try_collect().await?;
    let has_more = limit.is_some_and(|limit| found.len() > limit as usize && found.pop().is_some());
    report.print(&found, render::session_table(&found))?;
    if has_more {
        render::complain("there are older sessions; --all lists them");
    }
    Ok(())
}

async fn show(daemon: &mut Connection, selector: SessionSelector, report: &Report) -> Result<(), CtlError> {
    let mut parts = daemon.call(async |to| sessions(to).show(selector.clone()).await).await?;
    let (mut details, mut messages) = (Default::default(), Vec::new());
    while let Some(next) = parts.message().await? {
        match next.part {
            Some(Part::Details(found)) => details = found,
            Some(Part::Message(message)) => messages.push(message),
            None => {}
        }
    }
    if details.damaged_records > 0 {
        render::complain(&format!("left out {}", render::count(details.damaged_records, "damaged record")));
    }
    if !report.json {
        return render::line(&render::transcript(&details, &messages));
    }
    let mut whole = json!(details.summary);
    whole["usage"] = json!(details.usage);
    whole["external_refs"] = json!(details.external_refs);
    whole["messages"] = json!(messages);
    render::json(&whole)
}
