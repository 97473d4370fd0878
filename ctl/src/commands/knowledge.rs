//! `odek knowledge`.

use std::process::ExitCode;

use clap::{Args, Subcommand};
use odek_proto::MAX_MESSAGE_BYTES;
use odek_proto::v1::KnowledgePaths;
use odek_proto::v1::indexing::Stage;
use odek_proto::v1::knowledge_client::KnowledgeClient;

use super::search::{self, Search};
use crate::CtlError;
use crate::connection::{Connection, Transport, caller};
use crate::render::{self, Narrator, Report};

#[derive(Args)]
pub(super) struct Knowledge {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    report: Report,
}

#[derive(Subcommand)]
enum Verb {
    /// Index Markdown, text, HTML and PDF files, or the folders that hold them
    Add {
        #[arg(required = true)]
        paths: Vec<String>,
    },
    /// List the documents, and why any cannot be read
    #[command(visible_alias = "ls")]
    List,
    /// Find passages
    Search(Search),
    /// Take a file or folder out of the index; it stays on disk
    #[command(visible_alias = "rm")]
    Remove { path: String },
    /// Read what is new or has changed, and drop what is gone
    Reindex,
}

fn knowledge(transport: Transport) -> KnowledgeClient<Transport> {
    KnowledgeClient::new(transport).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

impl Knowledge {
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        let (mut daemon, report, caller) = (Connection::open().await?, self.report, caller()?);
        let with = |paths| KnowledgePaths { caller: Some(caller.clone()), paths };
        match self.verb {
            Verb::Add { paths } => return index(&mut daemon, with(paths), &report).await,
            Verb::Reindex => return index(&mut daemon, with(Vec::new()), &report).await,
            Verb::List => {
                let found = daemon.call(async |to| knowledge(to).list(caller.clone()).await).await?;
                report.print(&found, render::recall::documents(&found))
            }
            Verb::Search(search) => {
                let request = search.request(None)?;
                search::show(
                    &daemon.call(async |to| knowledge(to).search(request.clone()).await).await?,
                    &report,
                )
            }
            Verb::Remove { path } => {
                let done =
                    daemon.call(async |to| knowledge(to).remove(with(vec![path.clone()])).await).await?;
                report.print(
                    &done,
                    format!("Removed {} from the index", render::count(done.removed, "document")),
                )
            }
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

/// It fails only if no document at all could be read.
async fn index(
    daemon: &mut Connection,
    request: KnowledgePaths,
    report: &Report,
) -> Result<ExitCode, CtlError> {
    let (mut stages, mut narrator) =
        (daemon.call(async |to| knowledge(to).add(request.clone()).await).await?, Narrator::new());
    let began = std::time::Instant::now();
    let done = loop {
        match stages
            .message()
            .await
            .inspect_err(|_| narrator.clear())?
            .and_then(|next| next.stage)
            .ok_or(CtlError::Disconnected)?
        {
            Stage::Progress(progress) if began.elapsed().as_millis() > 200 || progress.label != "Reading" => {
                narrator.progress(progress)
            }
            Stage::Progress(_) => {}
            Stage::Done(done) => break done,
        }
    };
    narrator.clear();
    done.failed.iter().for_each(|document| {
        render::complain(&format!("cannot read {}: {}", document.source, document.fault()))
    });
    report.print(&done, render::recall::indexed(&done))?;
    Ok(super::exit_code(done.failed.is_empty() || done.read + done.unchanged > 0))
}
