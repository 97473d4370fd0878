//! Keeps the book in step with the files that define jobs, and takes up where the last daemon left off.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::Utc;
use odek_core::Time;
use odek_runtime::Zone;
use odek_settings::{CONFIG_FILE, SECRETS_FILE, profile, travel};
use odek_store::Change;
use tokio::sync::MutexGuard;

use crate::history::{STATES, State, state_key};
use crate::plan::Plan;
use crate::report::Report;
use crate::scheduler::{Book, Entry};
use crate::{Fault, JOBS_FILE, Job, ScheduleError, Scheduler};

/// While this file is in the home, the jobs' state is a backup's.
pub const RESTORED_MARK: &str = "restored.json";

pub(crate) type Stamp = Option<(u64, u64, i64, i64)>;

impl Scheduler {
    /// The book, as the files now have it. A home with no jobs never opens the store for them.
    pub(crate) async fn current(self: &Arc<Self>) -> Result<MutexGuard<'_, Book>, ScheduleError> {
        let (mut book, home) = (self.book().await, self.around.home.path());

        let is_in_use = home.join(RESTORED_MARK).exists()
            || book.is_recovered
            || self.around.courier().is_some_and(|chat| chat.troubles().is_some())
            || home.join(JOBS_FILE).exists()
            || profile::folders(home).next().is_some();
        let stamps = is_in_use.then(|| stamps(home));
        if stamps.is_none() || book.stamps == stamps {
            return Ok(book);
        }
        if !book.is_recovered {
            book.states = self.around.store.kept().under(STATES).await?.into_iter().collect();
        }
        let now = Utc::now();
        let (before, faults) = book.read_files(&self.around, now);
        self.plan(&mut book, now).await?;
        if !book.is_recovered {
            let waiting = self.outbox.stored().await?;
            if home.join(RESTORED_MARK).exists() {
                self.pass_over_the_past(&mut book, now).await?;
                let _ = std::fs::remove_file(home.join(RESTORED_MARK));
            }
            waiting.into_iter().for_each(|letter| self.outbox.post(letter));
            book.interrupted = book
                .states
                .iter()
                .filter_map(|(id, state)| Some((id.clone(), state.claimed.clone()?)))
                .collect();
            book.is_recovered = true;
        }
        // A job whose file was unusable at the start takes up its run when it is back.
        let Book { interrupted, jobs, .. } = &mut *book;
        interrupted.retain(|(id, claimed)| {
            jobs.get(id).map(|entry| self.launch(entry.clone(), claimed.clone())).is_none()
        });
        self.tell_of_broken(&mut book, before, faults, now).await?;
        book.stamps = stamps;
        self.wake.notify_one();
        Ok(book)
    }

    /// What was due between a backup and its restoring has probably run.
    async fn pass_over_the_past(&self, book: &mut Book, now: Time) -> Result<(), ScheduleError> {
        let mut entered = self.entries();
        for (id, entry) in &book.jobs {
            let (mut state, timing) =
                (book.states.get(id).cloned().unwrap_or_default(), entry.job.timing(&entry.zone)?);
            let due = state
                .plan
                .as_mut()
                .filter(|_| entry.job.enabled)
                .and_then(|plan| plan.advance(&timing, true, now).run);
            if let Some(slot) = state.claimed.take().map(|claimed| claimed.slot).or(due) {
                entered.add_run(
                    entry,
                    &mut state,
                    Report::skipped(slot, "it may have run before the backup was restored"),
                    now,
                );
                entered.set_state(id, state);
            }
        }
        entered.commit(book).await?;
        self.plan(book, now).await
    }

    /// A job that an edit has broken would otherwise just stop.
    async fn tell_of_broken(
        &self,
        book: &mut Book,
        mut before: BTreeMap<String, Entry>,
        faults: Vec<Fault>,
        now: Time,
    ) -> Result<(), ScheduleError> {
        let mut entered = self.entries();
        for Fault { place, what, job } in faults {
            tracing::error!("{place}: {what}");
            let Some((id, state)) = job.and_then(|id| book.states.get_key_value(&id)) else { continue };
            // Of one that was broken while the daemon was down, only the id is known.
            let unknown =
                || Entry { job: Arc::new(Job { id: id.clone(), ..Job::new() }), zone: Zone::default() };
            let (entry, mut state) = (before.remove(id).unwrap_or_else(unknown), state.clone());
            if entry.job.enabled && !book.jobs.contains_key(id) {
                entered.add_run(
                    &entry,
                    &mut state,
                    Report::skipped(now, &format!("it is off until {place} is mended: {what}")),
                    now,
                );
                entered.set_state(id, state);
            }
        }
        Ok(entered.commit(book).await?)
    }

    async fn plan(&self, book: &mut Book, now: Time) -> Result<(), ScheduleError> {
        let (mut change, mut changed, mut queue) = (Change::default(), Vec::new(), BTreeSet::new());
        for (id, Entry { job, zone }) in &book.jobs {
            let old = book.states.get(id).cloned().unwrap_or_default();
            let plan = Plan::settle(old.plan.as_ref(), job.basis(), &job.timing(zone)?, now);
            queue.extend(
                plan.due.filter(|_| job.enabled && book.settings.enabled).map(|due| (due, id.clone())),
            );
            if old.plan.as_ref() != Some(&plan) {
                let state = State { plan: Some(plan), ..old };
                change.put(&state_key(id), &state);
                changed.push((id.clone(), state));
            }
        }
        book.queue.clear();
        self.around.store.kept().apply(change).await?;
        book.states.extend(changed);
        book.queue = queue;
        Ok(())
    }
}

/// Of every file that jobs or their zones come from.
fn stamps(home: &Path) -> Vec<Stamp> {
    let mut paths: Vec<PathBuf> = vec![
        home.join(JOBS_FILE),
        home.join(CONFIG_FILE),
        home.join(SECRETS_FILE),
        home.join(travel::FILE),
        "/etc/localtime".into(),
    ];
    for (_, folder) in profile::folders(home) {
        paths.extend([folder.join(profile::CONFIG), folder.join(profile::OVERRIDES)]);
        let listed = ["", "context", "jobs", "skills"]
            .into_iter()
            .flat_map(|name| std::fs::read_dir(folder.join(name)));
        let files = listed.flatten().flatten().map(|entry| entry.path());
        paths.extend(
            files.filter(|path| path.extension().is_some_and(|ending| ending == "md" || ending == "toml")),
        );
    }
    let stamp = |path: PathBuf| {
        path.metadata().ok().map(|file| (file.ino(), file.len(), file.mtime(), file.mtime_nsec()))
    };
    paths.into_iter().map(stamp).collect()
}
