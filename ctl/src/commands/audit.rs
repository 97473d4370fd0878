use std::process::ExitCode;

use clap::{Args, Subcommand};
use odek_proto::MAX_MESSAGE_BYTES;
use odek_proto::v1::audit_client::AuditClient;
use odek_proto::v1::{Document, Empty, ReviewRequest, SearchRequest, VerifyRequest};
use serde_json::Value;

use super::exit_code;
use crate::CtlError;
use crate::connection::{Connection, Transport};
use crate::render::{self, Report};

#[derive(Args)]
#[command(arg_required_else_help = true)]
pub(super) struct Audit {
    /// Print this session's ingests and turns, as JSON
    session: Option<String>,
    /// List the sessions that have ingested anything (the default)
    #[arg(long, conflicts_with = "session")]
    list: bool,
    #[command(subcommand)]
    verb: Option<Verb>,
    #[command(flatten)]
    report: Report,
}

#[derive(Subcommand)]
enum Verb {
    /// Check that no record was edited, removed or cut off; the exit code is 1 if one was
    Verify {
        /// A head from an earlier check, which the log must still hold
        #[arg(long, value_name = "HMAC")]
        head: Option<String>,
    },
    /// Find tool calls and decisions
    Search(Search),
}

#[derive(Args)]
struct Search {
    /// Words that a record must hold, in any case
    words: Vec<String>,
    /// Only this session's
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only this tool's
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only of this kind
    #[arg(long, value_parser = ["allowed", "asked", "answered", "denied", "result", "granted", "revoked", "expired"])]
    event: Option<String>,
    /// How many of the newest
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: u32,
}

fn audit(transport: Transport) -> AuditClient<Transport> {
    AuditClient::new(transport).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

fn parsed(document: &Document) -> Value {
    serde_json::from_str(&document.json).unwrap_or_default()
}

impl Audit {
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        let (mut daemon, report) = (Connection::open().await?, self.report);
        match (self.verb, self.session) {
            (Some(Verb::Verify { head }), _) => {
                let request = VerifyRequest { head: head.unwrap_or_default() };
                let verdict = daemon.call(async |to| audit(to).verify(request.clone()).await).await?;
                return report
                    .print(&verdict, render::chain_verdict(&verdict))
                    .map(|()| exit_code(verdict.valid));
            }
            (Some(Verb::Search(Search { words, session, tool, event, limit })), _) => {
                let fields = [("session", session), ("tool", tool), ("event", event)].into_iter();
                let request = SearchRequest {
                    words,
                    fields: fields.filter_map(|(name, value)| Some((name.into(), value?))).collect(),
                    limit,
                };
                let found = daemon.call(async |to| audit(to).search(request.clone()).await).await?;
                let records: Vec<_> = found.documents.iter().map(parsed).collect();
                report.print(&records, render::audit_records(&records))?;
            }
            (None, Some(session_id)) => {
                let request = ReviewRequest { session_id };
                render::json(&parsed(&daemon.call(async |to| audit(to).show(request.clone()).await).await?))?;
            }
            (None, None) => {
                let sessions = daemon.call(async |to| audit(to).list(Empty {}).await).await?.sessions;
                report.print(&sessions, render::reviews(&sessions))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
