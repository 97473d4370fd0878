//! What the owner can do with jobs.

use std::sync::Arc;

use chrono::{TimeDelta, Utc};
use odek_core::Time;
use odek_runtime::{RunError, Zone};
use odek_settings::profile;
use odek_store::{Change, Store};
use serde_json::{Value, json};

use crate::catalog::{JobsFile, profile_file};
use crate::history::{Claimed, run_key, runs_of, state_key};
use crate::scheduler::{Book, Entry};
use crate::{
    Destination, Fault, Job, Letter, Run, ScheduleError, ScheduleSettings, Scheduler, Surroundings, runner,
};

/// How long a one-shot that has run, or the history of a job that is gone, stays to be looked at.
const AFTERLIFE: TimeDelta = TimeDelta::days(30);

pub struct Listed {
    pub job: Arc<Job>,
    pub zone: Zone,
    pub next: Option<Time>,
    /// The slot that it is working on.
    pub running: Option<Time>,
    pub last: Option<Run>,
}

#[derive(Default)]
pub struct Listing {
    pub jobs: Vec<Listed>,
    pub faults: Vec<Fault>,
    pub undelivered: usize,
}

impl Book {
    /// By its id or its name.
    fn find(&self, name: &str) -> Result<&Entry, ScheduleError> {
        let mut named = self.jobs.values().filter(|entry| entry.job.name == name);
        match (self.jobs.get(name), named.next(), named.next()) {
            (Some(entry), ..) | (_, Some(entry), None) => Ok(entry),
            (_, Some(_), Some(_)) => Err(ScheduleError::Ambiguous(name.into())),
            (_, None, _) => Err(ScheduleError::NoJob(name.into())),
        }
    }
}

impl Scheduler {
    pub fn surroundings(&self) -> &Surroundings {
        &self.around
    }

    /// Where its result would go now.
    pub fn destination(&self, job: &Job) -> Destination {
        job.deliver.settled(job.profile.as_deref(), self.around.courier())
    }

    /// Fails if `to` is a chat that is not known.
    pub fn reachable(&self, to: &Destination, profile: Option<&str>) -> Result<Destination, ScheduleError> {
        match to.settled(profile, self.around.courier()) {
            Destination::Telegram { chat_id: None, .. } => Err(ScheduleError::NoChat),
            settled => Ok(settled),
        }
    }

    /// Sends a text that is no job's. Returns once it would survive a power cut.
    pub async fn post(
        self: &Arc<Self>,
        name: &str,
        to: Destination,
        text: String,
        tainted: bool,
    ) -> Result<(), ScheduleError> {
        let (mut book, mut entered) = (self.current().await?, self.entries());
        entered.add_letter(Letter { tainted, ..Letter::new(name, to, text, Utc::now()) });
        Ok(entered.commit(&mut book).await?)
    }

    /// The zone of a profile's jobs that name none.
    pub fn zone(&self, profile: Option<&str>) -> Result<Zone, ScheduleError> {
        Ok(self.around.sources(profile, self.around.home.path())?.0.read::<ScheduleSettings>()?.zone())
    }

    async fn describe(&self, book: &Book, Entry { job, zone }: Entry) -> Result<Listed, ScheduleError> {
        let state = book.states.get(&job.id).cloned().unwrap_or_default();
        let last = if state.runs > 0 {
            self.around.store.kept().get(&run_key(&job.id, state.runs)).await?
        } else {
            None
        };
        let next = state.plan.and_then(|plan| plan.due).filter(|_| job.enabled && book.settings.enabled);
        Ok(Listed { next, running: state.claimed.map(|claimed| claimed.slot), last, job, zone })
    }

    pub async fn list(self: &Arc<Self>) -> Result<Listing, ScheduleError> {
        let (book, mut jobs) = (self.current().await?, Vec::new());
        for entry in book.jobs.values() {
            jobs.push(self.describe(&book, entry.clone()).await?);
        }

        Ok(Listing { jobs, faults: book.faults.clone(), undelivered: self.outbox.waiting() })
    }

    pub async fn get(self: &Arc<Self>, name: &str) -> Result<Listed, ScheduleError> {
        let book = self.current().await?;
        self.describe(&book, book.find(name)?.clone()).await
    }

    /// The job as it would be once added.
    pub fn preview(&self, job: Job) -> Result<Listed, ScheduleError> {
        let now = Utc::now();
        let zone = job.check(&self.zone(job.profile.as_deref())?, now)?;
        self.reachable(&job.deliver, job.profile.as_deref())?;
        let next = job.timing(&zone)?.after(now);
        if next.is_none() && job.trigger.is_none() {
            return Err(ScheduleError::Past(zone.wall_clock(job.at.unwrap_or(now))));
        }
        Ok(Listed { next: next.filter(|_| job.enabled), job: Arc::new(job), zone, running: None, last: None })
    }

    /// Returns once the job would survive a power cut.
    pub async fn add(self: &Arc<Self>, job: Job) -> Result<Listed, ScheduleError> {
        let added = self.preview(job)?;
        self.rewrite(|jobs| jobs.push(json!(*added.job))).await?;
        self.get(&added.job.id).await
    }

    /// Puts it in place of the job with its id, whose history and grants stay.
    pub async fn replace(self: &Arc<Self>, job: Job) -> Result<Listed, ScheduleError> {
        let (id, job) = (self.own_id(&job.id).await?, json!(*self.preview(job)?.job));
        self.rewrite(|jobs| jobs.iter_mut().filter(|old| old["id"] == id).for_each(|old| *old = job.clone()))
            .await?;
        self.get(&id).await
    }

    async fn rewrite(&self, edit: impl FnOnce(&mut Vec<Value>)) -> Result<(), ScheduleError> {
        let (_alone, home) = (self.book().await, self.around.home.path());
        let mut file = JobsFile::read(home)?;
        edit(&mut file.jobs);
        file.write(home)
    }

    /// The id of a job in `schedules.json`, even one that cannot be used.
    async fn own_id(self: &Arc<Self>, name: &str) -> Result<String, ScheduleError> {
        let (book, home) = (self.current().await?, self.around.home.path());
        match book.find(name).map(|entry| (&entry.job.id, entry.job.defined_by())) {
            Ok((id, None)) => Ok(id.clone()),
            Ok((id, Some(name))) => Err(ScheduleError::InProfile {
                id: id.clone(),
                path: profile_file(&home.join(profile::FOLDER).join(name)),
            }),
            Err(_) if JobsFile::read(home)?.jobs.iter().any(|job| job["id"] == name) => Ok(name.into()),
            Err(error) => Err(error),
        }
    }

    pub async fn enable(self: &Arc<Self>, name: &str, is_on: bool) -> Result<Listed, ScheduleError> {
        let id = self.own_id(name).await?;
        self.rewrite(|jobs| {
            jobs.iter_mut().filter(|job| job["id"] == id).for_each(|job| job["enabled"] = is_on.into())
        })
        .await?;
        self.get(&id).await
    }

    /// Its history goes with it, and its run is cancelled. Returns its id.
    pub async fn remove(self: &Arc<Self>, name: &str) -> Result<String, ScheduleError> {
        let id = self.own_id(name).await?;
        self.rewrite(|jobs| jobs.retain(|job| job["id"] != id)).await?;
        self.erase(&mut *self.current().await?, &id).await.map(|()| id)
    }

    async fn erase(&self, book: &mut Book, id: &str) -> Result<(), ScheduleError> {
        let (kept, mut change) = (self.around.store.kept(), Change::default());
        let claimed = book.states.remove(id).and_then(|state| state.claimed);
        claimed
            .and_then(|claimed| self.around.runtime.run_of(&claimed.session))
            .iter()
            .for_each(|run| run.cancel());
        self.removed.notify_waiters();
        let runs = kept.under::<Run>(&runs_of(id)).await?.into_iter().map(|(rest, _)| runs_of(id) + &rest);
        self.forget(&runs.collect::<Vec<_>>()).await?;
        self.around.store.grants().revoke_all_of(&odek_core::Origin::of_job(id))?;
        change.remove(&state_key(id));
        Ok(kept.apply(change).await?)
    }

    /// Removes the one-shots and the histories that have had their time, and returns their ids.
    pub async fn sweep(self: &Arc<Self>, is_trial: bool) -> Result<Vec<String>, ScheduleError> {
        let (mut book, cutoff) = (self.current().await?, Utc::now() - AFTERLIFE);
        let over = book.states.iter().filter(|(id, state)| {
            let is_gone = !book.jobs.contains_key(*id) && book.faults.is_empty();
            let is_idle = state.claimed.is_none() || is_gone;
            let awaits_hooks = book.jobs.get(*id).is_some_and(|entry| entry.job.trigger.is_some());
            is_idle
                && !awaits_hooks
                && state
                    .plan
                    .as_ref()
                    .is_some_and(|plan| plan.made < cutoff && (plan.due.is_none() || is_gone))
        });
        let over: Vec<_> = over.map(|(id, _)| id.clone()).collect();
        if !is_trial && !over.is_empty() {
            let mut file = JobsFile::read(self.around.home.path())?;
            file.jobs.retain(|job| over.iter().all(|id| job["id"] != *id));
            file.write(self.around.home.path())?;
            for id in &over {
                self.erase(&mut book, id).await?;
            }
        }
        Ok(over)
    }

    /// Newest first.
    pub async fn history(self: &Arc<Self>, name: &str) -> Result<Vec<Run>, ScheduleError> {
        let id = self.current().await?.find(name)?.job.id.clone();
        Ok(self
            .around
            .store
            .kept()
            .under(&runs_of(&id))
            .await?
            .into_iter()
            .rev()
            .map(|(_, run)| run)
            .collect())
    }

    /// What a run of it would be given.
    pub fn input_of(job: &Job) -> String {
        if job.asks_a_model() { runner::message(job) } else { job.task.clone() }
    }

    /// Runs it outside its schedule, which stays as it is. Returns what it said and why it failed.
    pub async fn run_now(self: &Arc<Self>, name: &str) -> Result<(String, Option<String>), ScheduleError> {
        let (mut book, mut entered) = (self.current().await?, self.entries());
        let entry = book.find(name)?.clone();
        let mut state = book.states.get(&entry.job.id).cloned().unwrap_or_default();
        let claimed =
            Claimed { slot: Utc::now(), session: Store::new_id(), started: None, by_hand: true, hook: None };
        if state.claimed.replace(claimed.clone()).is_some() {
            return Err(ScheduleError::Running(entry.job.id.clone()));
        }
        entered.set_state(&entry.job.id, state);
        entered.commit(&mut book).await?;
        drop(book);
        let (report, letter) = self.launch(entry, claimed).await.ok().flatten().ok_or(RunError::Stopping)?;
        if let Some(letter) = letter.filter(|letter| letter.to == Destination::Stdout) {
            self.outbox.printed(&letter.id).await;
        }
        Ok((report.text.trim().into(), report.error))
    }

    /// Takes the word that one letter has been printed, and waits for the next.
    pub async fn next_to_print(self: &Arc<Self>, printed: &str) -> Result<Letter, ScheduleError> {
        drop(self.current().await?);
        self.outbox.printed(printed).await;
        let next = self.around.runtime.stopping().run_until_cancelled(self.outbox.next_to_print()).await;
        Ok(next.ok_or(RunError::Stopping)?)
    }
}
