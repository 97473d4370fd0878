//! One claimed slot, from waiting for its turn to the record of how it ended.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use odek_core::{End, Header, Outcome as CallOutcome, Status, UserMessage};
use odek_exec::Ending;
use odek_runtime::{EventKind, Executed, OwnCommand, Presence, RunError, RunRequest, Watcher};
use odek_store::StoreError;
use serde_json::json;
use tokio::task::JoinHandle;

use crate::history::Claimed;
use crate::report::Report;
use crate::scheduler::{Entry, ROUND};
use crate::{Destination, Job, Letter, Outcome, Rights, ScheduleError, ScheduleSettings, Scheduler};

/// Commands have turns of their own, so that none waits behind a model.
const MOST_COMMANDS: u16 = 16;
const SHUT_OUT: &str = "it was switched off, since the chat that asked for it is no longer let in";
const SILENT: &str = "[SILENT]";
const UNKNOWN_OUTCOME: &str =
    "the daemon stopped while the command ran, so its outcome is unknown; it was not run again";

/// What a job has to say, and why it failed if it did.
type Said = (String, Option<String>);

/// The message that a job's model gets.
pub(crate) fn message(job: &Job) -> String {
    format!(
        "{}\n\n(This is a scheduled job. Your answer is delivered to the user, who cannot reply. If there is nothing \
         worth saying, answer only {SILENT})",
        job.task
    )
}

struct Turn<'a>(&'a Scheduler, usize);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.busy.send_modify(|busy| busy[self.1] -= 1);
    }
}

impl Scheduler {
    /// The task gives nothing if the daemon stops first. The claim then stands for its next start.
    pub(crate) fn launch(
        self: &Arc<Self>,
        mut entry: Entry,
        claimed: Claimed,
    ) -> JoinHandle<Option<(Report, Option<Letter>)>> {
        let this = Arc::clone(self);
        self.runners.spawn(async move {
            let _turn = this.around.runtime.stopping().run_until_cancelled(this.turn(&entry.job)).await?;
            let started = claimed.started.or(Some(Utc::now()));
            // Boxed, so that the many jobs that wait for a turn stay small.
            let said = if this.has_lost_its_user(&entry.job) {
                Arc::make_mut(&mut entry.job).deliver = Destination::Owner;
                Box::pin(this.enable(&entry.job.id, false))
                    .await
                    .map(|_| (String::new(), Some(SHUT_OUT.into())))
            } else {
                Box::pin(this.perform(&entry.job, &claimed)).await
            };
            let (text, error) = match said {
                Err(ScheduleError::Run(RunError::Stopping)) => return None,
                said => said.unwrap_or_else(|error| (String::new(), Some(error.to_string()))),
            };
            let outcome = if error.is_some() { Outcome::Error } else { Outcome::Ok };
            let session = Some(claimed.session).filter(|id| this.around.store.header(id).is_ok());
            let tainted = Box::pin(this.is_tainted(&entry.job, session.as_deref())).await;
            Box::pin(this.record(
                &entry,
                Report { slot: claimed.slot, started, outcome, error, session, text, tainted },
            ))
            .await
        })
    }

    fn has_lost_its_user(&self, job: &Job) -> bool {
        job.by_model
            && self.around.courier().is_some_and(|courier| courier.has_shut_out(&self.destination(job)))
    }

    async fn is_tainted(&self, job: &Job, session: Option<&str>) -> bool {
        match session {
            Some(id) => self.around.store.load(id).await.map_or(true, |loaded| loaded.session.is_tainted),
            None => job.by_model || job.exec.as_ref().is_some_and(|rights| rights.network),
        }
    }

    async fn turn(&self, job: &Job) -> Turn<'_> {
        let (kind, mut changes) = (usize::from(!job.asks_a_model()), self.busy.subscribe());
        let most = [self.book().await.settings.max_concurrent.get(), MOST_COMMANDS][kind];
        // Those who wait stand in line, or each turn that ends would wake them all.
        let _first = self.lines[kind].lock().await;
        let _ = changes.wait_for(|busy| busy[kind] < most).await;
        self.busy.send_modify(|busy| busy[kind] += 1);
        Turn(self, kind)
    }

    /// A full disk must not lose the result, so this tries until it is stored.
    async fn record(&self, entry: &Entry, report: Report) -> Option<(Report, Option<Letter>)> {
        loop {
            let (mut book, mut entered) = (self.book().await, self.entries());
            let mut state = book.states.get(&entry.job.id)?.clone();
            state.claimed = None;
            entered.add_run(entry, &mut state, report.clone(), Utc::now());
            if report.error.is_some() || !state.waiting.is_empty() {
                self.look_again();
            }
            entered.set_state(&entry.job.id, state);
            let letter = entered.letters.first().cloned();
            let Err(error) = entered.commit(&mut book).await else { return Some((report, letter)) };
            drop(book);
            tracing::error!(job = entry.job.id, "cannot record a run: {error}");
            self.around.runtime.stopping().run_until_cancelled(tokio::time::sleep(ROUND)).await?;
        }
    }

    async fn perform(&self, job: &Job, claimed: &Claimed) -> Result<Said, ScheduleError> {
        let is_wanted =
            self.book().await.jobs.get(&job.id).is_some_and(|entry| entry.job.enabled || claimed.by_hand);
        if !is_wanted {
            return Ok((String::new(), Some("it was switched off before its turn came".into())));
        } else if job.verbatim {
            return Ok((job.task.clone(), None));
        } else if job.exec.is_some() && claimed.started.is_some() {
            return Ok((String::new(), Some(UNKNOWN_OUTCOME.into())));
        }
        let (mut book, mut entered) = (self.book().await, self.entries());
        let mut state =
            book.states.get(&job.id).cloned().ok_or_else(|| ScheduleError::NoJob(job.id.clone()))?;
        state.claimed = Some(Claimed { started: claimed.started.or(Some(Utc::now())), ..claimed.clone() });
        entered.set_state(&job.id, state);
        entered.commit(&mut book).await?;
        let limit = Duration::from_secs(book.settings.timeout_seconds.get().into());
        drop(book);
        match &job.exec {
            Some(rights) => self.execute(job, rights, &claimed.session, limit).await,
            None => self.converse(job, claimed, limit).await,
        }
    }

    async fn execute(
        &self,
        job: &Job,
        rights: &Rights,
        id: &str,
        limit: Duration,
    ) -> Result<Said, ScheduleError> {
        let workspace = self.around.workspace(job.profile.as_deref(), job.dir.as_deref())?;
        let (sources, _) = self.around.sources(job.profile.as_deref(), &workspace)?;
        let command =
            OwnCommand { id, workspace: &workspace, script: &job.task, wants: &rights.wants(), sources };
        let Executed { ending, output } = tokio::select! {
            executed = self.around.runtime.execute(command, limit) => executed?,
            () = self.removal_of(&job.id) => return Err(ScheduleError::NoJob(job.id.clone())),
        };
        let error = match ending {
            Ending::Cancelled => Some(UNKNOWN_OUTCOME.into()),
            ending => ending.failure(),
        };
        Ok((output, error))
    }

    async fn removal_of(&self, id: &str) {
        loop {
            let removed = self.removed.notified();
            if !self.book().await.states.contains_key(id) {
                return;
            }
            removed.await;
        }
    }

    async fn converse(&self, job: &Job, claimed: &Claimed, limit: Duration) -> Result<Said, ScheduleError> {
        let (runtime, id) = (&self.around.runtime, claimed.session.as_str());
        let is_new = match self.around.store.load(id).await {
            Err(StoreError::NoSession(_)) => true,
            // A power cut has taken the start of its journal.
            Ok(loaded) if loaded.session.turns == 0 => self.around.store.delete(id).await.map(|()| true)?,
            loaded => match loaded?.session.status() {
                None | Some(Status::Cancelled) => false,
                Some(_) => return Ok(said(follow(&mut runtime.watch(id).await?).await?, id)),
            },
        };
        let mut request = self.request(job, id, is_new)?;
        if let Some((message, hook)) = request.message.as_mut().zip(claimed.hook.as_deref()) {
            message.attachments.push(self.fenced_payload(hook).await?);
            message.tainted = true;
        }
        let (run, mut watcher) = runtime.start(request).await?;
        let mut following = std::pin::pin!(follow(&mut watcher));
        let Ok(followed) = tokio::time::timeout(limit, &mut following).await else {
            run.cancel();
            let why = format!("it had not ended after {} s (schedules.timeout_seconds)", limit.as_secs());
            let last = following.await?.last_notice.map(|notice| format!("; {notice}")).unwrap_or_default();
            return Ok((String::new(), Some(why + &last)));
        };
        match followed? {
            Followed { end, .. } if end.status == Status::Cancelled && runtime.stopping().is_cancelled() => {
                Err(RunError::Stopping.into())
            }
            followed => Ok(said(followed, id)),
        }
    }

    fn request(&self, job: &Job, id: &str, is_new: bool) -> Result<RunRequest, ScheduleError> {
        let workspace = self.around.workspace(job.profile.as_deref(), job.dir.as_deref())?;
        let (mut sources, broken) = self.around.sources(job.profile.as_deref(), &workspace)?;
        let ScheduleSettings { schedules, .. } = sources.read()?;
        sources.overrule(&json!({"dangerous": schedules.dangerous, "timezone": job.timezone}));
        let (id, origin, profile) = (id.into(), job.origin(), job.profile.clone());
        Ok(RunRequest {
            header: Header {
                id,
                origin,
                workspace,
                profile,
                audience: self.destination(job).audience(),
                tainted: job.by_model,
                ..Header::default()
            },
            is_new,
            message: is_new.then(|| UserMessage::new(message(job))),
            refs: Vec::new(),
            sources,
            presence: Presence::Scheduled,
            promoted: None,
            warnings: Vec::from_iter(broken),
            more_tools: Vec::new(),
            lineage: Arc::default(),
        })
    }
}

#[derive(Default)]
struct Followed {
    end: End,
    denied: usize,
    alerts: Vec<String>,
    last_notice: Option<String>,
}

async fn follow(watcher: &mut Watcher) -> Result<Followed, StoreError> {
    let mut followed = Followed::default();
    while let Some(event) = watcher.next().await? {
        match event.kind {
            EventKind::ToolFinished(result) => {
                followed.denied += usize::from(result.outcome == CallOutcome::Denied)
            }
            EventKind::Notice(notice) | EventKind::Delay(notice) => followed.last_notice = Some(notice),
            EventKind::Alert(alert) => followed.alerts.push(alert),
            EventKind::Ended { end, .. } => followed.end = end,
            _ => {}
        }
    }
    Ok(followed)
}

fn said(Followed { end, denied, alerts, .. }: Followed, session: &str) -> Said {
    let mut text =
        if end.text.trim().trim_matches(['`', '*', '.']) == SILENT { String::new() } else { end.text };
    if denied > 0 {
        text += &format!(
            "\n\n[Calls that were denied: {denied}. `odek session show {session}` says why; `odek schedule add --allow` grants one.]"
        );
    }
    text.extend(alerts.iter().map(|alert| format!("\n\n[{alert}]")));
    let status: &str = end.status.into();
    (text, (end.status != Status::Ok).then(|| end.error.unwrap_or(status.into())))
}
