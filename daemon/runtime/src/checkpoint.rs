//! A turn's checkpoint for `odek undo`. It is made before the first call that may change a file, by the
//! run or one of its sub-agents, so a turn that only reads pays nothing.

use std::sync::Arc;

use odek_core::Action;
use odek_policy::Redactor;
use odek_settings::{EnvKey, EnvKind, Section, Sources};
use odek_undo::{Checkpoints, Scope, UndoError};
use serde::Deserialize;
use tokio::sync::Mutex;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct UndoSettings {
    undo: Configured,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Configured {
    enabled: Option<bool>,
}

impl Section for UndoSettings {
    const ENV: &'static [EnvKey] = &[EnvKey("ODEK_UNDO", "undo.enabled", EnvKind::Bool)];
}

pub(crate) struct Checkpoint {
    all: Arc<Checkpoints>,
    scope: Scope,
    session: String,
    /// Once it has been tried, the turn's number if that worked.
    turn: Arc<Mutex<Option<Option<i64>>>>,
}

pub fn undo_scope(sources: &Sources, workspace: &std::path::Path, redactor: Redactor) -> Scope {
    let user_home = sources.environment().get("HOME").and_then(|home| std::fs::canonicalize(home).ok());
    Scope {
        workspace: workspace.into(),
        user_home,
        holds_secret: Arc::new(move |text| matches!(redactor.redact(text), std::borrow::Cow::Owned(_))),
    }
}

impl Checkpoint {
    pub fn new(settings: &UndoSettings, all: &Arc<Checkpoints>, scope: Scope, session: &str) -> Option<Self> {
        (settings.undo.enabled != Some(false)).then(|| Self {
            all: Arc::clone(all),
            scope,
            session: session.into(),
            turn: Arc::default(),
        })
    }

    /// Returns what to tell the user if it fails. The call goes ahead all the same.
    pub async fn before(&self, action: &Action) -> Option<String> {
        let (all, scope, session) = (Arc::clone(&self.all), self.scope.clone(), self.session.clone());
        // The thread holds the lock, so that the turn is known even if the run is cancelled meanwhile.
        let mut turn = Arc::clone(&self.turn).lock_owned().await;
        let written = if let Action::Write(path) = action { Some(path.clone()) } else { None };
        if *turn == Some(None) || (turn.is_some() && written.is_none()) {
            return None;
        }
        let make = move || {
            if turn.is_none() {
                *turn = Some(None);
                *turn = Some(Some(all.begin(&scope, &session)?));
            }
            written.map_or(Ok(()), |path| all.include(&scope, &path))
        };
        complaint(tokio::task::spawn_blocking(make).await.ok()?)
    }

    pub async fn close(&self) -> Option<String> {
        let (turn, all, scope) = (self.turn.lock().await.take()??, Arc::clone(&self.all), self.scope.clone());
        complaint(tokio::task::spawn_blocking(move || all.end(&scope, turn)).await.ok()?)
    }
}

fn complaint(outcome: Result<(), UndoError>) -> Option<String> {
    outcome.err().map(|error| format!("`odek undo` may not cover this turn: {error}"))
}
