//! The life of one loop in the daemon: it takes the step that the stored state calls for, until one halts it.

use std::pin::pin;

use chrono::Utc;
use odek_core::{Status, Time, preview};
use odek_policy::Redactor;
use odek_service::Caller;
use odek_settings::tree;
use odek_store::Store;

use super::control::Seat;
use super::plan::Plan;
use super::{Role, Spent, Task};
use crate::state::{Action, Book, Place};
use crate::transcript::Transcript;
use crate::{Actor, LoopError, LoopStatus, Loops, State};

const CAUSE_CHARACTERS: usize = 1000;
const STOPPED: &str = "it was stopped";
const EXPIRED: &str = "its lease has run out";

pub(super) struct Driver {
    seat: Seat,
    place: Place,
    pub plan: Plan,
    pub caller: Caller,
    /// When the lease runs out.
    until: Time,
}

pub(super) enum Halt {
    /// A step has stored how the loop ends.
    Concluded,
    /// The daemon is stopping. The lease and the mark stand for its next start.
    Shutdown,
    Paused(String),
    Blocked(String),
}

impl From<LoopError> for Halt {
    fn from(error: LoopError) -> Self {
        match error {
            LoopError::LeaseExpired(_) => Self::Paused(EXPIRED.into()),
            error => Self::Blocked(error.to_string()),
        }
    }
}

impl Driver {
    pub fn new(seat: Seat, place: Place, plan: Plan, caller: Caller) -> Self {
        Self { seat, place, plan, caller, until: Time::MIN_UTC }
    }

    pub fn loops(&self) -> &Loops {
        &self.seat.loops
    }

    pub async fn run(mut self) {
        let halt = match self.drive().await {
            // Whatever fails now may fail only because the daemon is stopping.
            Err(Halt::Blocked(_)) if self.loops().service.runtime().stopping().is_cancelled() => {
                Halt::Shutdown
            }
            ended => ended.err().unwrap_or(Halt::Concluded),
        };
        self.finish(halt).await;
    }

    async fn drive(&mut self) -> Result<(), Halt> {
        let mut state = self.with_book(|book, _| book.state().cloned()).await?;
        self.until = state.lease.as_ref().map_or(Time::MIN_UTC, |lease| lease.expires_at);
        state = self.drop_stale_review(state).await?;
        while state.status == LoopStatus::Running {
            self.unless_halted(async {}).await?;
            state = Box::pin(self.step(state)).await?;
        }
        Ok(())
    }

    pub async fn with_book<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Book, &Store) -> Result<T, LoopError> + Send + 'static,
    ) -> Result<T, LoopError> {
        let place = self.place.clone();
        self.loops().off_thread(move |store| work(&mut Book::open(place)?, store)).await
    }

    pub async fn unless_halted<T>(&self, work: impl Future<Output = T>) -> Result<T, Halt> {
        let mut work = pin!(work);
        // By the calendar's clock, which unlike a timer goes on while the machine sleeps.
        let left = (self.until - Utc::now()).to_std().map_err(|_| Halt::Paused(EXPIRED.into()));
        tokio::select! {
            biased;
            () = self.seat.stopped() => Err(Halt::Paused(STOPPED.into())),
            () = self.loops().service.runtime().stop_begun() => Err(Halt::Shutdown),
            done = async { tokio::time::timeout(left?, &mut work).await.map_err(|_| Halt::Paused(EXPIRED.into())) } => done,
        }
    }

    /// The task's transcript once its run has ended. One that `is_done` already is not run again.
    pub async fn perform(
        &self,
        mut task: Task,
        is_done: fn(&Transcript) -> bool,
    ) -> Result<Transcript, Halt> {
        let (loops, id) = (self.loops(), task.session_id.clone());
        if let Some(done) = loops.transcript(&id).await?.filter(is_done) {
            return Ok(done);
        }
        let plan = self.plan.clone();
        let left =
            self.with_book(move |book, store| plan.budget.less(Spent::by(book, Some(&plan), store)?)).await?;
        let mut caller = self.caller.clone();
        if task.role == Role::Reviewer {
            tree::merge(&mut caller.options, &self.plan.reviewer_options);
        }
        // What a check with the network has printed is outside content.
        task.message.tainted = self.plan.network && !task.message.attachments.is_empty();
        let mut run = loops.start_task(caller, task, Some(left)).await?;
        if let Err(halt) = self.unless_halted(run.ended()).await {
            // A stopping daemon gives the step in flight its own grace.
            if !matches!(halt, Halt::Shutdown) {
                run.cancel();
                run.ended().await;
            }
            return Err(halt);
        }
        // Nothing that the run has left behind may touch the files after they are hashed.
        loops.service.runtime().retire(&id).await;
        match loops.transcript(&id).await?.unwrap_or_default() {
            ended if is_done(&ended) => Ok(ended),
            ended if ended.status() == Some(Status::Cancelled) => {
                self.unless_halted(async {}).await?;
                Err(Halt::Paused(format!("session {id} was cancelled")))
            }
            ended => Err(Halt::Blocked(format!("session {id} failed: {}", ended.failure()))),
        }
    }

    /// Gives up the lease, and says why in the same step.
    pub async fn finish(self, halt: Halt) {
        let (status, cause) = match halt {
            Halt::Shutdown => return,
            Halt::Concluded => (None, None),
            Halt::Paused(cause) => (Some(LoopStatus::Paused), Some(cause)),
            Halt::Blocked(cause) => (Some(LoopStatus::Blocked), Some(cause)),
        };
        let is_news = cause.as_deref() != Some(STOPPED);
        let blocking_cause =
            cause.map(|cause| preview(&Redactor::default().redact(&cause), CAUSE_CHARACTERS));
        let (actor, action) = (Actor::once(&self.plan.id), Action::Released { status, blocking_cause });
        let finished = async {
            let state = self.with_book(move |book, _| book.commit(actor, action)).await?;
            let _ = std::fs::remove_file(self.place.mark());
            tracing::info!(slug = state.slug, status = <&str>::from(state.status), "loop ended");
            if self.plan.deliver && is_news { self.deliver(state).await } else { Ok(()) }
        };
        finished.await.unwrap_or_else(|error| tracing::error!(slug = self.place.name.slug, "{error}"));
    }

    async fn deliver(&self, state: State) -> Result<(), LoopError> {
        let (name, status): (_, &str) = (format!("Loop {}", state.slug), state.status.into());
        let text =
            format!("{name} is {status}: {}", state.blocking_cause.or(state.feedback).unwrap_or_default());
        let to = self.loops().owners_chat(&self.plan)?;
        Ok(self.loops().service.scheduler().post(&name, to, text, self.plan.network).await?)
    }
}
