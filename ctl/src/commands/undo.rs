//! `odek undo`.

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use odek_proto::v1::UndoRequest;

use super::journal::journals;
use super::keyboard;
use crate::CtlError;
use crate::connection::{Connection, caller};
use crate::render::{self, Report};

#[derive(Args)]
pub(super) struct Undo {
    /// That session's last turn [default: the last turn in this directory]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    session: Option<String>,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Only show what it would do
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Leave the files that were edited afterwards, and do the rest
    #[arg(long)]
    skip_edited: bool,
    /// Put back what the last undo took away
    #[arg(long)]
    redo: bool,
    #[command(flatten)]
    report: Report,
}

impl Undo {
    pub async fn execute(self) -> Result<(), CtlError> {
        let Self { session, yes, dry_run, skip_edited, redo, report } = self;
        let mut request = UndoRequest {
            caller: Some(caller()?),
            session_id: session,
            redo,
            apply: yes,
            turn: None,
            skip_edited,
        };
        let mut daemon = Connection::open().await?;
        let mut found = daemon.call(async |to| journals(to).undo(request.clone()).await).await?;
        if dry_run {
            return report.print(&found, render::journal::undo_preview(&found));
        } else if !yes {
            render::prompt(&render::visible(&(render::journal::undo_preview(&found) + "\n")));
            // The daemon refuses that, and says how to go on.
            let is_refused = !skip_edited && found.files.iter().any(|file| file.effect == "edited");
            if !(is_refused || keyboard::is_present() && keyboard::agrees("Go ahead?").await) {
                return Err(CtlError::Usage("nothing was changed; --yes does it without asking"));
            }
            (request.apply, request.turn) = (true, Some(found.turn));
            found = daemon.call(async |to| journals(to).undo(request.clone()).await).await?;
        }
        report.print(&found, render::journal::undone(&found, redo))
    }
}
