//! The one message that shows a run as it goes, and that its answer then replaces.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use odek_store::Change;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::desk::Desk;
use crate::markup::Text;
use crate::platform::{MessageId, Place, Post};

/// An answer that comes sooner needs no draft.
const DRAFT_DELAY: Duration = Duration::from_millis(700);
const TYPING_DELAY: Duration = Duration::from_millis(100);
const TYPING_INTERVAL: Duration = Duration::from_millis(4500);
const MOST_STEPS: usize = 5;

/// All of it is Markdown.
#[derive(Clone, Default)]
pub(super) struct View {
    pub steps: VecDeque<String>,
    /// The reply in the making, or else the last one.
    pub text: String,
}

impl View {
    pub fn add_step(&mut self, step: String) {
        self.steps.push_back(step);
        self.steps.drain(..self.steps.len().saturating_sub(MOST_STEPS));
    }

    pub fn steps(&self) -> String {
        self.steps.iter().map(String::as_str).collect::<Vec<_>>().join("\n")
    }

    /// Only as much as one message holds is read, so an edit costs the same however long the reply gets.
    fn first_part(&self, desk: &Desk) -> Option<Text> {
        let start = &self.text[..self.text.floor_char_boundary(4 * desk.rules().longest)];
        desk.parts(&format!("{}\n\n{start}", self.steps()), 0).into_iter().next()
    }
}

pub(super) struct Draft {
    closing: DropGuard,
    task: JoinHandle<Option<MessageId>>,
}

pub(super) struct Sheet {
    pub desk: Arc<Desk>,
    pub place: Place,
    /// Where the message's id is stored, for the next daemon to go on in it.
    pub key: String,
    pub message: Option<MessageId>,
    pub answers: Option<MessageId>,
}

impl Draft {
    pub fn open(sheet: Sheet, view: watch::Receiver<View>) -> Self {
        let closing = CancellationToken::new();
        let (desk, place, until) = (Arc::clone(&sheet.desk), sheet.place, closing.clone());
        let task = sheet.desk.tasks.clone().spawn(async move {
            tokio::join!(sheet.keep_up(view, &until), until.run_until_cancelled(keep_typing(&desk, place))).0
        });
        Self { closing: closing.drop_guard(), task }
    }

    /// Waits for a send that is under way, and returns the message if there is one.
    pub async fn close(self) -> Option<MessageId> {
        drop(self.closing);
        self.task.await.ok().flatten()
    }
}

/// Never returns.
pub(super) async fn keep_typing(desk: &Desk, place: Place) {
    tokio::time::sleep(TYPING_DELAY).await;
    loop {
        desk.platform.show_typing(place).await;
        tokio::time::sleep(TYPING_INTERVAL).await;
    }
}

impl Sheet {
    async fn keep_up(
        mut self,
        mut view: watch::Receiver<View>,
        closing: &CancellationToken,
    ) -> Option<MessageId> {
        let (mut shown, mut delay) = (None, DRAFT_DELAY);
        view.mark_changed();
        loop {
            let due = async {
                tokio::time::sleep(std::mem::take(&mut delay)).await;
                view.changed().await.ok()?;
                self.desk.platform.rested(self.place).await;
                Some(())
            };
            if closing.run_until_cancelled(due).await.flatten().is_none() || closing.is_cancelled() {
                return self.message;
            }
            let text = view.borrow_and_update().first_part(&self.desk);
            match text.filter(|text| Some(text) != shown.as_ref()) {
                Some(text) if self.show(&text).await => shown = Some(text),
                Some(_) => {
                    view.mark_changed();
                    delay = TYPING_INTERVAL;
                }
                None => {}
            }
        }
    }

    /// Says whether that worked.
    async fn show(&mut self, text: &Text) -> bool {
        let post = Post { replaces: self.message, answers: self.answers, ..Post::new(self.place, text) };
        let Ok(message) = self.desk.post(post).await else { return false };
        if self.message.replace(message) != Some(message) {
            let mut change = Change::default();
            change.put(&self.key, &message);
            self.desk
                .service
                .store()
                .kept()
                .apply(change)
                .await
                .unwrap_or_else(|error| tracing::warn!("{error}"));
        }
        true
    }
}
