//! Webhooks that have arrived. Each is stored in one step with its place in the line of every job that it starts.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use chrono::{TimeDelta, Utc};
use odek_core::{Attachment, Time};
use odek_policy::{Redactor, fence};
use odek_settings::stored;
use odek_store::{Change, Store};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::history::{Claimed, State};
use crate::scheduler::Book;
use crate::{ScheduleError, Scheduler, Source};

const RECEIPTS: &str = "hook/";
const FOLDER: &str = "webhooks";
const VERSION: u32 = 1;
const MOST_KEPT: usize = 1000;
const MOST_WAITING: usize = 100;
const MOST_PAYLOAD_BYTES: usize = 64 << 10;
/// Without an id, the same words later on are news: an alert may fire again.
const REPEAT_TIME: TimeDelta = TimeDelta::minutes(5);

/// What a sender says of its delivery.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Hook {
    pub source: Source,
    /// The sender's id, or else a digest of the body.
    pub delivery_id: String,
    pub is_digest: bool,
    pub event: String,
    pub repo: String,
    pub alert_name: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    pub id: String,
    #[schemars(with = "String")]
    pub at: Time,
    #[serde(flatten)]
    pub hook: Hook,
    /// The jobs that it started.
    pub jobs: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Payload {
    text: String,
}

impl Receipt {
    fn is_repeated_by(&self, hook: &Hook, now: Time) -> bool {
        (self.hook.source, &self.hook.delivery_id) == (hook.source, &hook.delivery_id)
            && (!hook.is_digest || now - self.at < REPEAT_TIME)
    }
}

impl Scheduler {
    /// Returns once it would survive a power cut, and says whether it had come before.
    pub async fn take_hook(
        self: &Arc<Self>,
        hook: Hook,
        body: &str,
    ) -> Result<(Receipt, bool), ScheduleError> {
        let (mut book, now) = (self.current().await?, Utc::now());
        let earlier = self.receipts().await?;
        if let Some(first) = earlier.iter().find(|receipt| receipt.is_repeated_by(&hook, now)) {
            return Ok((first.clone(), true));
        }
        let (id, mut entered) = (format!("wh-{:x}", now.timestamp_micros()), self.entries());
        let jobs = book.jobs.values().map(|entry| &entry.job).filter(|job| {
            book.settings.enabled && job.enabled && job.trigger.as_ref().is_some_and(|on| on.matches(&hook))
        });
        let jobs: Vec<_> = jobs.map(|job| job.id.clone()).collect();
        for job in &jobs {
            let mut state = book.states.get(job).cloned().unwrap_or_default();
            if state.waiting.len() >= MOST_WAITING {
                return Err(ScheduleError::Backlog { job: job.clone(), most: MOST_WAITING });
            }
            state.waiting.push(id.clone());
            entered.set_state(job, state);
        }
        self.write_payload(&id, body).await?;
        let receipt = Receipt { id, at: now, hook, jobs };
        entered.put(&format!("{RECEIPTS}{}", receipt.id), &receipt);
        entered.commit(&mut book).await?;
        self.look_again();
        self.prune(&book, &earlier).await.unwrap_or_else(|error| tracing::warn!("{error}"));
        Ok((receipt, false))
    }

    /// Newest first.
    pub async fn receipts(&self) -> Result<Vec<Receipt>, ScheduleError> {
        let stored = self.around.store.kept().under(RECEIPTS).await?;
        Ok(stored.into_iter().rev().map(|(_, receipt)| receipt).collect())
    }

    pub async fn payload(&self, id: &str) -> Result<String, ScheduleError> {
        let gone = || ScheduleError::NoHook(odek_core::preview(id, 40));
        self.around.store.kept().get::<Receipt>(&format!("{RECEIPTS}{id}")).await?.ok_or_else(gone)?;
        let path = self.payload_file(id);
        let read = stored::read::<Payload>(&path, VERSION);
        Ok(read.map_err(|source| ScheduleError::File { action: "use", path, source })?.ok_or_else(gone)?.text)
    }

    /// Anybody may have written what a webhook holds, such as the text of a ticket.
    pub(crate) async fn fenced_payload(&self, id: &str) -> Result<Attachment, ScheduleError> {
        let text = fence("webhook", &self.payload(id).await?);
        Ok(Attachment { name: "the webhook that started this job".into(), text })
    }

    /// Gives each idle job the oldest webhook that waits for it.
    pub(crate) async fn claim_hooks(
        self: &Arc<Self>,
        book: &mut Book,
        now: Time,
    ) -> Result<(), ScheduleError> {
        let (mut entered, mut starting) = (self.entries(), Vec::new());
        for (id, state) in book.states.iter().filter(|(_, state)| state.claimed.is_none()) {
            let Some((first, rest)) = state.waiting.split_first() else { continue };
            let Some(entry) = book.jobs.get(id).filter(|_| book.settings.enabled) else { continue };
            let (session, hook) = (Store::new_id(), Some(first.clone()));
            let claimed = Claimed { slot: now, session, started: None, by_hand: false, hook };
            entered.set_state(
                id,
                State { claimed: Some(claimed.clone()), waiting: rest.into(), ..state.clone() },
            );
            starting.push((entry.clone(), claimed));
        }
        entered.commit(book).await?;
        starting.into_iter().for_each(|(entry, claimed)| drop(self.launch(entry, claimed)));
        Ok(())
    }

    fn payload_file(&self, id: &str) -> PathBuf {
        self.around.home.path().join(FOLDER).join(format!("{id}.json"))
    }

    async fn write_payload(&self, id: &str, body: &str) -> Result<(), ScheduleError> {
        let (sources, _) = self.around.sources(None, self.around.home.path())?;
        let (redactor, body, path) =
            (Redactor::of(sources.secrets()), body.to_owned(), self.payload_file(id));
        let file = path.clone();
        let write = move || {
            let mut text = redactor.redact(&body).into_owned();
            if text.len() > MOST_PAYLOAD_BYTES {
                text.truncate(text.floor_char_boundary(MOST_PAYLOAD_BYTES));
                text += &format!("\n[cut at {} KiB]", MOST_PAYLOAD_BYTES >> 10);
            }
            fs::create_dir_all(file.with_file_name(""))?;
            stored::write(&file, VERSION, &Payload { text })
        };
        let written = tokio::task::spawn_blocking(write).await.map_err(io::Error::other).flatten();
        written.map_err(|source| ScheduleError::File { action: "write", path, source })
    }

    async fn prune(&self, book: &Book, earlier: &[Receipt]) -> Result<(), ScheduleError> {
        let is_wanted = |receipt: &Receipt| {
            receipt.jobs.iter().filter_map(|job| book.states.get(job)).any(|state| {
                let claimed = state.claimed.iter().flat_map(|claimed| &claimed.hook);
                claimed.chain(&state.waiting).any(|id| *id == receipt.id)
            })
        };
        let mut change = Change::default();
        for old in earlier.iter().skip(MOST_KEPT - 1).filter(|receipt| !is_wanted(receipt)) {
            let _ = fs::remove_file(self.payload_file(&old.id));
            change.remove(&format!("{RECEIPTS}{}", old.id));
        }
        Ok(self.around.store.kept().apply(change).await?)
    }
}
