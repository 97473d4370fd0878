//! One chat's task. It works through what has arrived in order, and lives while there is any.
//!
//! An item leaves the inbox in the same stored step in which its answer joins the chat's state, and a
//! session's journal names the messages that it has taken. So a crash anywhere loses and repeats nothing.

mod commands;
mod compose;
mod draft;
mod following;
mod questions;
mod sending;
mod state;
mod turn;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use odek_core::Origin;
use odek_service::{Caller, ServiceError, slash};
use odek_store::{Change, StoreError};
use tokio::sync::mpsc;
use tokio::time::Instant;

use self::compose::Composed;
use self::state::Outgoing;
pub(crate) use self::state::{Progress, State};
use crate::desk::{Desk, Item, pause};
use crate::inbox::{Incoming, Kind, Said};
use crate::platform::{MessageId, Place};

/// Nothing marks an album's last message, so it is whole once none has come for this long.
const ALBUM_PAUSE: Duration = Duration::from_millis(1200);

pub(crate) struct Chat {
    desk: Arc<Desk>,
    place: Place,
    state: State,
    queue: VecDeque<Entry>,
    arrivals: mpsc::UnboundedReceiver<Item>,
    /// The run was cancelled only to go on with another model.
    is_changing_model: bool,
}

/// An item, or all those of an album.
struct Entry {
    receipts: Vec<u64>,
    incoming: Incoming,
    arrived: Instant,
    composed: Option<Composed>,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Waiting,
    /// The run has it, for its next step.
    Offered,
    /// The journal has it.
    Taken,
}

/// The daemon is stopping. The next one goes on from what is stored.
struct Stopping;
type Going<T = ()> = Result<T, Stopping>;

impl Entry {
    fn said(&mut self) -> Option<&mut Said> {
        if let Kind::Message(said) = &mut self.incoming.kind { Some(said) } else { None }
    }
}

impl Chat {
    pub async fn serve(
        desk: Arc<Desk>,
        place: Place,
        arrivals: mpsc::UnboundedReceiver<Item>,
        is_recovered: bool,
    ) {
        let mut chat = Self {
            desk,
            place,
            state: State::default(),
            queue: VecDeque::new(),
            arrivals,
            is_changing_model: false,
        };
        // Boxed, so that a chat which only waits for a background job stays small.
        let _ = Box::pin(chat.work(is_recovered)).await;
    }

    async fn work(&mut self, is_recovered: bool) -> Going {
        self.state = self.stored(|| self.load_state(self.place)).await?;
        if is_recovered {
            self.sort_out_the_taken().await;
        }
        loop {
            self.flush().await?;
            self.collect();
            match self.queue.front().map(|entry| &entry.incoming.kind) {
                _ if self.desk.service.runtime().stopping().is_cancelled() => return Err(Stopping),
                _ if self.queue.iter().any(|entry| entry.stage == Stage::Taken) => {
                    Box::pin(self.take_up_turn()).await?
                }
                Some(Kind::Message(_)) if let Some(at) = self.next_stop() => self.stop(at, false).await?,
                Some(Kind::Message(_) | Kind::Wake) => Box::pin(self.take_turn()).await?,
                Some(_) => Box::pin(self.handle(0)).await?,
                None => {
                    if self.is_done().await? {
                        return Ok(());
                    }
                }
            }
        }
    }

    async fn load_state(&self, place: Place) -> Result<State, StoreError> {
        let found = self.desk.service.store().kept().get(&self.state_key(place)).await?;
        Ok(found.unwrap_or_default())
    }

    /// Marks the messages that the last daemon had given to a run.
    async fn sort_out_the_taken(&mut self) {
        let loaded = self.desk.service.store().load(&self.session_id()).await;
        let taken = loaded.map(|loaded| loaded.session.receipts);
        while let Ok(item) = self.arrivals.try_recv() {
            let is_taken = taken.as_ref().is_ok_and(|taken| taken.contains(&item.receipt));
            self.enqueue(item, if is_taken { Stage::Taken } else { Stage::Waiting });
        }
    }

    /// Waits for as long as a background job may still call for a turn.
    async fn is_done(&mut self) -> Going<bool> {
        let (desk, session_id) = (Arc::clone(&self.desk), self.session_id());
        let runtime = desk.service.runtime();
        let is_due = tokio::select! {
            Some(item) = self.arrivals.recv() => {
                self.enqueue(item, Stage::Waiting);
                return Ok(false);
            }
            () = runtime.stop_begun() => return Err(Stopping),
            is_due = runtime.wake_due(&session_id) => is_due,
        };
        if is_due {
            self.stored(|| desk.accept(vec![Incoming::new(self.place, Kind::Wake)], Change::default()))
                .await?;
        }
        Ok(desk.hang_up(self.place, &self.arrivals))
    }

    fn next_stop(&self) -> Option<usize> {
        self.queue.iter().position(|entry| entry.incoming.is_stop())
    }

    fn collect(&mut self) {
        while let Ok(item) = self.arrivals.try_recv() {
            self.enqueue(item, Stage::Waiting);
        }
    }

    fn enqueue(&mut self, Item { receipt, incoming }: Item, stage: Stage) {
        let mut entry =
            Entry { receipts: vec![receipt], incoming, arrived: Instant::now(), composed: None, stage };
        if let Some(said) = entry.said().filter(|said| said.album.is_some()) {
            for earlier in
                self.queue.iter_mut().filter(|earlier| earlier.stage == stage && earlier.composed.is_none())
            {
                if let Some(album) = earlier.said().filter(|album| album.album == said.album) {
                    album.join(std::mem::take(said));
                    earlier.receipts.push(receipt);
                    earlier.arrived = Instant::now();
                    return;
                }
            }
        }
        let last = self.queue.back_mut().filter(|last| last.stage == stage && last.composed.is_none());
        if let Some((last, said)) = last.zip(entry.said())
            && let Some(start) = last.said().filter(|start| start.goes_on_in(said))
        {
            start.join(std::mem::take(said));
            last.receipts.push(receipt);
            last.arrived = Instant::now();
            return;
        }
        self.queue.push_back(entry);
    }

    async fn await_album(&mut self, at: usize) {
        while self.queue[at].said().is_some_and(|said| said.album.is_some() || said.is_cut) {
            match tokio::time::timeout_at(self.queue[at].arrived + ALBUM_PAUSE, self.arrivals.recv()).await {
                Ok(Some(item)) => self.enqueue(item, Stage::Waiting),
                _ => return,
            }
        }
    }

    /// Deals with an entry that needs no model.
    async fn handle(&mut self, at: usize) -> Going {
        let reply = match self.queue[at].incoming.kind.clone() {
            Kind::Command(command) => return self.obey(at, command).await,
            Kind::Answer { question, choice } => self.pass_on_answer(&question, choice).await?,
            Kind::Unreadable(why) => Some(slash::literal(&why)),
            Kind::Sent(quote) => {
                self.state.remember(quote);
                None
            }
            Kind::MovedFrom(old) => {
                let State { session, folder, progress, moved, .. } =
                    self.stored(|| self.load_state(old)).await?;
                let session = session.or_else(|| Some(self.first_session_id(old)));
                self.state = State { session, folder, progress, moved, ..std::mem::take(&mut self.state) };
                None
            }
            Kind::Message(_) | Kind::Wake => None,
        };
        self.close(at, reply).await
    }

    /// Takes an entry out of the inbox, with what is to be said to it.
    async fn close(&mut self, at: usize, reply: Option<String>) -> Going {
        let entry = self.queue.remove(at);
        let answers = entry.as_ref().and_then(|entry| entry.incoming.in_group);
        self.state.outgoing.extend(reply.map(|text| Outgoing { answers, ..Outgoing::new(text) }));
        self.commit(entry).await
    }

    /// Stores the state, in one step with the removal of these entries.
    async fn commit(&mut self, done: impl IntoIterator<Item = Entry>) -> Going {
        let mut change = Change::default();
        done.into_iter()
            .flat_map(|entry| entry.receipts)
            .for_each(|receipt| change.remove(&self.desk.item_key(receipt)));
        // A draft that is to be replaced or deleted is the state's from here on.
        if self.state.outgoing.iter().any(|outgoing| outgoing.replaces.is_some()) {
            change.remove(&self.draft_key());
        }
        self.state.place = Some(self.place);
        change.put(&self.state_key(self.place), &self.state);
        let kept = self.desk.service.store().kept();
        self.stored(|| kept.apply(change.clone())).await
    }

    /// A full disk must lose nothing, so this tries until it works.
    async fn stored<T, Try: Future<Output = Result<T, StoreError>>>(
        &self,
        mut attempt: impl FnMut() -> Try,
    ) -> Going<T> {
        let mut failures = 0;
        loop {
            match attempt().await {
                Ok(done) => return Ok(done),
                Err(error) => self.desk.log(&format!("chat {} waits: {error}", self.place)),
            }
            failures += 1;
            self.sleep(pause(failures)).await?;
        }
    }

    async fn sleep(&self, time: Duration) -> Going {
        self.desk
            .service
            .runtime()
            .stopping()
            .run_until_cancelled(tokio::time::sleep(time))
            .await
            .ok_or(Stopping)
    }

    fn state_key(&self, place: Place) -> String {
        self.desk.key(format_args!("at/{place}"))
    }

    fn draft_key(&self) -> String {
        self.desk.key(format_args!("draft/{}", self.place))
    }

    /// The message that the last daemon was streaming into.
    async fn stored_draft(&self) -> Option<MessageId> {
        self.desk.service.store().kept().get(&self.draft_key()).await.ok().flatten()
    }

    fn first_session_id(&self, Place { chat, topic }: Place) -> String {
        let rest = topic
            .iter()
            .map(|topic| format!("_{topic}"))
            .chain(self.desk.profile.iter().map(|name| format!("-{name}")));
        format!("{}-{chat}{}", self.desk.platform.names().1, rest.collect::<String>())
    }

    fn session_id(&self) -> String {
        self.state.session.clone().unwrap_or_else(|| self.first_session_id(self.place))
    }

    /// A folder that has gone is kept by its name, so that commands such as `/cd` still work.
    fn caller(&self) -> Result<Caller, ServiceError> {
        let own =
            || self.desk.service.scheduler().surroundings().workspace(self.desk.profile.as_deref(), None);
        let origin = Origin(format!("{}:{}", self.desk.platform.names().0, self.place));
        Ok(Caller {
            origin,
            directory: self.state.folder.clone().map_or_else(own, Ok)?,
            ..self.desk.rules().caller.clone()
        })
    }
}

/// An error as the user reads it.
fn complaint(error: impl ToString) -> String {
    format!("⚠️ {}", slash::literal(&odek_policy::Redactor::default().redact(&error.to_string())))
}
