//! The loop that claims each slot when it is due.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use odek_core::Time;
use odek_runtime::Zone;
use odek_store::Store;
use tokio::sync::{Mutex, MutexGuard, Notify, watch};
use tokio_util::task::TaskTracker;

use crate::alarm::Alarm;
use crate::history::{Claimed, State};
use crate::outbox::Outbox;
use crate::plan::Verdict;
use crate::reload::Stamp;
use crate::report::Report;
use crate::settings::Configured;
use crate::watchdog::Health;
use crate::{Courier, Fault, Job, ScheduleError, Surroundings};

/// How soon an edited file is noticed, and a failed write tried again.
pub(crate) const ROUND: Duration = Duration::from_secs(20);

pub struct Scheduler {
    pub(crate) around: Arc<Surroundings>,
    pub(crate) outbox: Arc<Outbox>,
    pub(crate) wake: Arc<Notify>,
    pub(crate) removed: Notify,
    pub(crate) runners: TaskTracker,
    /// How many jobs of each kind are running: a model's, and a command's.
    pub(crate) busy: watch::Sender<[u16; 2]>,
    pub(crate) lines: [Mutex<()>; 2],
    book: Mutex<Book>,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub job: Arc<Job>,
    pub zone: Zone,
}

#[derive(Default)]
pub(crate) struct Book {
    pub jobs: BTreeMap<String, Entry>,
    /// Also of jobs that are gone, since a file may be broken only for a moment.
    pub states: HashMap<String, State>,
    pub queue: BTreeSet<(Time, String)>,
    pub faults: Vec<Fault>,
    pub settings: Configured,
    /// What the files looked like when they were last read.
    pub stamps: Option<Vec<Stamp>>,
    pub is_recovered: bool,
    /// Claims from before the start, which have not been taken up yet.
    pub interrupted: Vec<(String, Claimed)>,
    /// As the watchdog has it.
    health: Option<Health>,
}

impl Scheduler {
    pub fn new(around: Surroundings) -> Arc<Self> {
        let around = Arc::new(around);
        Arc::new(Self {
            outbox: Outbox::new(Arc::clone(&around)),
            around,
            wake: Arc::default(),
            removed: Notify::new(),
            runners: TaskTracker::new(),
            busy: watch::Sender::default(),
            lines: Default::default(),
            book: Mutex::default(),
        })
    }

    /// Returns when the daemon begins to stop.
    pub async fn serve(self: Arc<Self>) {
        let mut alarm = Alarm::new(Arc::clone(&self.wake));
        loop {
            let due = self.round().await.inspect_err(|error| tracing::error!("cannot run jobs: {error}"));
            alarm
                .set(due.unwrap_or(None))
                .await
                .unwrap_or_else(|error| tracing::error!("cannot set the alarm: {error}"));
            tokio::select! {
                _ = tokio::time::timeout(ROUND, self.wake.notified()) => {}
                () = self.around.runtime.stop_begun() => return,
            }
        }
    }

    /// At the files, now and not within the round.
    pub fn look_again(&self) {
        self.wake.notify_one();
    }

    /// Waits until what has ended is recorded. The runtime must have stopped.
    pub async fn stop(&self) {
        self.runners.close();
        self.runners.wait().await;
        self.outbox.stop().await;
    }

    /// Returns when the next slot is due.
    async fn round(self: &Arc<Self>) -> Result<Option<Time>, ScheduleError> {
        let (mut book, now) = (self.current().await?, Utc::now());
        let due: Vec<_> =
            book.queue.iter().take_while(|(at, _)| *at <= now).map(|(_, id)| id.clone()).collect();
        self.claim(&mut book, &due, now).await?;
        self.claim_hooks(&mut book, now).await?;
        let next = book.queue.first().map(|(at, _)| *at);
        let health =
            Health::of(&book, self.outbox.stuck(), self.around.courier().and_then(Courier::troubles));
        if book.is_recovered && book.health.as_ref() != Some(&health) {
            let written = health
                .write(&self.around.home)
                .inspect_err(|error| tracing::warn!("cannot write for the watchdog: {error}"));
            book.health = written.ok().map(|()| health);
        }
        drop(book);
        self.outbox.expire(now).await;
        Ok(next)
    }

    pub(crate) async fn book(&self) -> MutexGuard<'_, Book> {
        self.book.lock().await
    }

    /// Nothing starts until it is on disk that its slot is used up.
    async fn claim(
        self: &Arc<Self>,
        book: &mut Book,
        due: &[String],
        now: Time,
    ) -> Result<(), ScheduleError> {
        let mut entered = self.entries();
        let mut starting = Vec::new();
        for entry in due.iter().filter_map(|id| book.jobs.get(id)) {
            let (job, mut state) = (&entry.job, book.states.get(&entry.job.id).cloned().unwrap_or_default());
            let (timing, catches_up) =
                (job.timing(&entry.zone)?, job.catchup.unwrap_or(book.settings.catchup));
            let Verdict { missed, run } =
                state.plan.as_mut().map(|plan| plan.advance(&timing, catches_up, now)).unwrap_or_default();
            let overlapping = run.filter(|_| state.claimed.is_some());
            for (slot, why) in
                [(missed, "odek was not running at that time"), (overlapping, "its last run had not ended")]
            {
                slot.into_iter()
                    .for_each(|slot| entered.add_run(entry, &mut state, Report::skipped(slot, why), now));
            }
            if let Some(slot) = run.filter(|_| overlapping.is_none()) {
                let claimed = state.claimed.insert(Claimed {
                    slot,
                    session: Store::new_id(),
                    started: None,
                    by_hand: false,
                    hook: None,
                });
                starting.push((entry.clone(), claimed.clone()));
            }
            entered.set_state(&job.id, state);
        }
        entered.commit(book).await?;
        while book.queue.first().is_some_and(|(at, _)| *at <= now) {
            book.queue.pop_first();
        }
        let next = due.iter().filter_map(|id| Some((book.states.get(id)?.plan.as_ref()?.due?, id.clone())));
        book.queue.extend(next.collect::<Vec<_>>());
        starting.into_iter().for_each(|(entry, claimed)| drop(self.launch(entry, claimed)));
        Ok(())
    }
}
