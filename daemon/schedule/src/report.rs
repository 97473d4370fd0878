//! How a slot ended, entered in one step with what the owner is to hear of it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use chrono::TimeDelta;
use odek_core::Time;
use odek_store::{Change, StoreError};

use crate::history::{RUNS_KEPT, State, run_key, state_key};
use crate::scheduler::{Book, Entry};
use crate::{Delivery, Letter, Outcome, Run, Scheduler};

/// The same complaint is not sent again sooner.
const QUIET: TimeDelta = TimeDelta::hours(6);
const MOST_TEXT_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(crate) struct Report {
    pub slot: Time,
    pub started: Option<Time>,
    pub outcome: Outcome,
    pub error: Option<String>,
    pub session: Option<String>,
    /// Empty if there is nothing to say.
    pub text: String,
    pub tainted: bool,
}

impl Report {
    pub fn skipped(slot: Time, why: &str) -> Self {
        let (outcome, error) = (Outcome::Skipped, Some(why.into()));
        Self { slot, started: None, outcome, error, session: None, text: String::new(), tainted: false }
    }

    fn for_owner(&self, Entry { job, zone }: &Entry) -> String {
        let text = &self.text[..self.text.floor_char_boundary(MOST_TEXT_BYTES)];
        let cut = if text.len() < self.text.len() { "\n[cut at 256 KiB]" } else { "" };
        let how = if self.outcome == Outcome::Skipped { "did not run" } else { "failed" };
        let complaint = self
            .error
            .iter()
            .map(|why| format!("{} {how} on {}: {why}\n", job.label(), zone.wall_clock(self.slot)));
        format!("{}{text}{cut}", complaint.collect::<String>()).trim().to_owned()
    }
}

/// Changes that reach memory only once they are on disk.
pub(crate) struct Entries<'a> {
    scheduler: &'a Scheduler,
    change: Change,
    states: Vec<(String, State)>,
    pub letters: Vec<Letter>,
    /// The keys of the runs that are no longer kept.
    outdated: Vec<String>,
}

impl Scheduler {
    pub(crate) fn entries(&self) -> Entries<'_> {
        Entries {
            scheduler: self,
            change: Change::default(),
            states: Vec::new(),
            letters: Vec::new(),
            outdated: Vec::new(),
        }
    }

    /// Removes runs from the history, and their sessions.
    pub(crate) async fn forget(&self, keys: &[String]) -> Result<(), StoreError> {
        let (store, mut change) = (&self.around.store, Change::default());
        for key in keys {
            let session = store.kept().get::<Run>(key).await?.and_then(|run| run.session);
            // One that the owner has gone on with is a conversation now.
            if let Some((id, _claim)) =
                session.and_then(|id| self.around.runtime.claim(&id).ok().map(|claim| (id, claim)))
                && store.load(&id).await.is_ok_and(|loaded| loaded.session.turns <= 1)
            {
                store.delete(&id).await?;
            }
            change.remove(key);
        }
        store.kept().apply(change).await
    }
}

impl Entries<'_> {
    pub fn put(&mut self, key: &str, value: &impl serde::Serialize) {
        self.change.put(key, value);
    }

    pub fn set_state(&mut self, job: &str, state: State) {
        self.change.put(&state_key(job), &state);
        self.states.push((job.into(), state));
    }

    /// The caller sets `state` afterwards.
    pub fn add_run(&mut self, entry: &Entry, state: &mut State, report: Report, now: Time) {
        let (job, text) = (&entry.job, report.for_owner(entry));
        let output = BuildHasherDefault::<DefaultHasher>::default().hash_one(&report.text);
        let Report { slot, started, outcome, error, session, tainted, .. } = report;
        let is_old_news = state.told.as_ref().is_some_and(|(told, hash, at)| {
            Some(told) == error.as_ref() && *hash == output && now - *at < QUIET
        });
        let is_sent = !text.is_empty() && !is_old_news;
        if !is_old_news {
            state.told = error.clone().map(|error| (error, output, now));
        }
        error.iter().for_each(|error| tracing::warn!(job = job.id, "{error}"));
        state.runs += 1;
        let run_key = run_key(&job.id, state.runs);
        let delivery = if is_sent { Delivery::Pending } else { Delivery::Silent };
        self.change.put(
            &run_key,
            &Run { slot, started, ended: now, outcome, error, session, delivery, delivery_error: None },
        );
        self.outdated.extend(
            (state.runs > RUNS_KEPT).then(|| crate::history::run_key(&job.id, state.runs - RUNS_KEPT)),
        );
        if is_sent {
            let letter = Letter::new(job.label(), self.scheduler.destination(job), text, now);
            let letter = Letter {
                job: job.id.clone(),
                outcome,
                slot,
                run_key,
                tainted,
                is_output: job.exec.is_some(),
                ..letter
            };
            self.add_letter(letter);
        }
    }

    pub fn add_letter(&mut self, letter: Letter) {
        self.change.put(&letter.key(), &letter);
        self.letters.push(letter);
    }

    pub async fn commit(self, book: &mut Book) -> Result<(), StoreError> {
        let Self { scheduler, change, states, letters, outdated } = self;
        scheduler.around.store.kept().apply(change).await?;
        book.states.extend(states);
        letters.into_iter().for_each(|letter| scheduler.outbox.post(letter));
        scheduler.forget(&outdated).await.unwrap_or_else(|error| tracing::warn!("{error}"));
        Ok(())
    }
}
