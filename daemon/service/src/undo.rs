//! `odek undo` and `/undo`.

use std::sync::Arc;

use odek_core::{Record, preview};
use odek_policy::Redactor;
use odek_runtime::undo_scope;
use odek_undo::{Change, Direction, Effect, Preview};
use serde::Serialize;

use crate::journal::diff;
use crate::slash::{Seat, fenced, literal, usage};
use crate::{Caller, Service, ServiceError};

const MOST_TOLD: usize = 30;

#[derive(Default)]
pub struct Undo {
    /// Without one, the last turn in the caller's directory is meant.
    pub session: Option<String>,
    pub redoes: bool,
    /// Otherwise it only shows what it would do.
    pub applies: bool,
    /// That of the preview which the user has seen.
    pub turn: Option<i64>,
    pub skips_edited: bool,
}

#[derive(Serialize)]
pub struct Undone {
    pub turn: i64,
    pub session_id: String,
    pub workspace: String,
    pub files: Vec<UndoneFile>,
    pub caveats: Vec<String>,
}

#[derive(Serialize)]
pub struct UndoneFile {
    /// A folder's ends with `/`.
    pub path: String,
    pub effect: &'static str,
    pub why: Option<String>,
    pub diff: Option<String>,
}

fn file(change: Change, redactor: &Redactor) -> UndoneFile {
    let path = change.path.to_string_lossy().into_owned() + if change.is_folder() { "/" } else { "" };
    let texts =
        change.contents.and_then(|(now, then)| String::from_utf8(now).ok().zip(String::from_utf8(then).ok()));
    let diff = texts.map(|(now, then)| redactor.redact(&diff((&path, &now), (&path, &then))).into_owned());
    let effect = match change.effect {
        Effect::Restore => "restore",
        Effect::Recreate => "recreate",
        Effect::Delete => "delete",
        Effect::Edited => "edited",
        Effect::Uncovered => "uncovered",
    };
    UndoneFile { path, effect, why: change.why, diff }
}

impl Service {
    pub async fn undo(
        &self,
        caller: Caller,
        Undo { session, redoes, applies, turn, skips_edited }: Undo,
    ) -> Result<Undone, ServiceError> {
        // An unsaved run has left no journal, but its checkpoint.
        let workspace = session
            .as_ref()
            .and_then(|id| self.store.header(id).ok())
            .map_or(caller.directory.clone(), |header| header.workspace);
        let sources = self.sources(caller, &workspace)?;
        let (redactor, all) = (Redactor::of(sources.secrets()), Arc::clone(self.runtime.checkpoints()));
        let (scope, direction) = (
            undo_scope(&sources, &workspace, redactor.clone()),
            if redoes { Direction::Redo } else { Direction::Undo },
        );
        let work = move || {
            let found = if applies {
                all.apply(&scope, session.as_deref(), direction, turn, skips_edited)
            } else {
                all.preview(&scope, session.as_deref(), direction)
            };
            found.map(|Preview { turn, session, changes, caveats }| {
                let files = changes.into_iter().map(|change| file(change, &redactor)).collect();
                Undone {
                    turn,
                    session_id: session,
                    workspace: workspace.display().to_string(),
                    files,
                    caveats,
                }
            })
        };
        let undone = tokio::task::spawn_blocking(work).await??;
        if applies {
            self.tell_of(&undone, redoes).await;
        }
        Ok(undone)
    }

    /// Or the model would go on from files that are no longer there.
    async fn tell_of(&self, undone: &Undone, redoes: bool) {
        let done = undone.files.iter().filter(|file| !["edited", "uncovered"].contains(&file.effect));
        let names: Vec<_> = done.take(MOST_TOLD).map(|file| preview(&file.path, 100)).collect();
        let hint = format!(
            "The user has {} your changes to: {}",
            if redoes { "put back" } else { "undone" },
            names.join(", ")
        );
        if !names.is_empty() {
            let _ = self.runtime.append_to(&undone.session_id, Record::Hint(hint)).await;
        }
    }

    pub(crate) async fn undo_here(&self, seat: &Seat, arguments: &str) -> Result<String, ServiceError> {
        let words: Vec<_> = arguments.split_whitespace().collect();
        if seat.is_shared && !seat.is_owner {
            return Err(ServiceError::NotOwner);
        } else if words.iter().any(|word| !["yes", "redo"].contains(word)) {
            return Err(usage("undo"));
        }
        let (redoes, applies) = (words.contains(&"redo"), words.contains(&"yes"));
        let undone = self
            .undo(
                seat.caller.clone(),
                Undo { session: Some(seat.session_id.clone()), redoes, applies, ..Undo::default() },
            )
            .await?;
        let lines: Vec<_> = undone
            .files
            .iter()
            .take(MOST_TOLD)
            .map(|file| format!("{:9} {}", file.effect, file.path))
            .collect();
        let more = if undone.files.len() > MOST_TOLD {
            format!("and {} more\n", undone.files.len() - MOST_TOLD)
        } else {
            String::new()
        };
        let next = if applies {
            "Done.".into()
        } else {
            format!("/undo {}yes does that.", if redoes { "redo " } else { "" })
        };
        Ok(format!("{}\n{more}{}\n\n{next}", fenced(&lines.join("\n")), literal(&undone.caveats.join(" "))))
    }
}
