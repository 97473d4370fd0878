//! The steps of an iteration. Each is stored before the next begins, and each run has its session's id
//! before it starts, so a loop that is killed anywhere goes on from there.

use std::time::Duration;

use odek_core::{Attachment, Limit, UserMessage};

use super::driver::{Driver, Halt};
use super::plan::Plan;
use super::{Role, Task};
use crate::contract::Contract;
use crate::transcript::Transcript;
use crate::{Actor, LoopError, LoopStatus, Progress, Reviewed, State, Verdict, review};

const MAX_FEEDBACK_BYTES: usize = 8 << 10;
const ROLE: &str = "Work in this folder until the contract below is met. Nobody can be asked. A separate reviewer \
    will then judge the files, and will not see what you say. Do not change the contract's file.";
const WENT_STALE: &str =
    "The reviewer approved, but the files changed during the review, so it does not count.";

/// What `last_completed_step` says.
#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
enum Step {
    Started,
    Worked,
    CheckFailed,
    ReviewRequested,
    Reviewed,
}

impl Step {
    /// A step that a user has recorded by hand is none of these, and ends its iteration.
    fn last_of(state: &State) -> Option<Self> {
        state.last_completed_step.as_deref()?.parse().ok()
    }

    fn of(self, iteration: u32, feedback: Option<&str>) -> Progress {
        let completed_step = Some(<&str>::from(self).into());
        Progress { iteration, completed_step, feedback: feedback.map(shortened), ..Progress::default() }
    }
}

/// The session that the loop is in, or was last in.
pub(super) fn current_session(state: &State, plan: Option<&Plan>) -> Option<String> {
    match (Step::last_of(state), plan) {
        (Some(Step::Started | Step::Worked | Step::CheckFailed), Some(plan)) if !plan.watch => {
            Some(plan.worker_session(state.current_iteration))
        }
        _ => state.review.as_ref().map(|review| review.reviewer_session_id.clone()),
    }
}

/// A long text loses its middle: a failure's cause is at one end or the other.
fn shortened(text: &str) -> String {
    if text.len() <= MAX_FEEDBACK_BYTES {
        return text.into();
    }
    let half = MAX_FEEDBACK_BYTES / 2;
    let (head, tail) = (text.floor_char_boundary(half), text.ceil_char_boundary(text.len() - half));
    format!("{}\n[…]\n{}", &text[..head], &text[tail..])
}

/// A worker that has used up its steps or its time has had its turn. One that is out of tokens has not.
fn has_worked(transcript: &Transcript) -> bool {
    let is_spent = matches!(transcript.reached, Some(Limit::Iterations | Limit::ToolCalls | Limit::Runtime));
    transcript.answer().is_some()
        || (transcript.status() == Some(odek_core::Status::BudgetExhausted) && is_spent)
}

impl Driver {
    pub async fn step(&self, state: State) -> Result<State, Halt> {
        let contract = Contract::approved(&state, None)?;
        match Step::last_of(&state) {
            Some(Step::Started) if !self.plan.watch => self.work(state, contract).await,
            Some(Step::Started | Step::Worked) => self.check(state).await,
            Some(Step::ReviewRequested) if state.review.is_some() => self.review(state).await,
            _ => self.next_iteration(state).await,
        }
    }

    async fn record(&self, progress: Progress) -> Result<State, Halt> {
        let actor = Actor::once(&self.plan.id);
        Ok(self.with_book(move |book, store| book.record(store, actor, progress)).await?)
    }

    async fn pause_between_looks(&self) -> Result<(), Halt> {
        self.unless_halted(tokio::time::sleep(Duration::from_secs(self.plan.every_seconds.into()))).await
    }

    /// Files that have changed while the loop was down are checked and reviewed anew, in the same iteration.
    pub async fn drop_stale_review(&self, state: State) -> Result<State, Halt> {
        let pending = state.review.as_ref().filter(|_| Step::last_of(&state) == Some(Step::ReviewRequested));
        match pending {
            Some(review) if review.tree_hash != self.with_book(|book, _| book.place.tree_hash()).await? => {
                self.record(Step::Worked.of(state.current_iteration, None)).await
            }
            _ => Ok(state),
        }
    }

    async fn next_iteration(&self, state: State) -> Result<State, Halt> {
        if state.current_iteration >= state.planned_iterations {
            return Err(LoopError::PastThePlan(state.planned_iterations).into());
        } else if self.plan.watch && state.current_iteration > 0 {
            self.pause_between_looks().await?;
        }
        self.record(Step::Started.of(state.current_iteration + 1, None)).await
    }

    async fn work(&self, state: State, contract: Contract) -> Result<State, Halt> {
        let State { slug, current_iteration: iteration, planned_iterations: planned, .. } = &state;
        let check =
            self.plan.check.as_ref().map(|check| format!(" First, this command must succeed: {check}"));
        let text = format!(
            "Loop `{slug}`, iteration {iteration} of {planned}. {ROLE}{}\n\n# The contract\n\n{}",
            check.unwrap_or_default(),
            contract.text
        );
        let name = "why the last iteration fell short".into();
        let attachments = Vec::from_iter(state.feedback.clone().map(|text| Attachment { name, text }));
        let task = Task {
            role: Role::Worker,
            session_id: self.plan.worker_session(*iteration),
            origin: Role::worker_origin(&state),
            message: UserMessage { attachments, ..UserMessage::new(text) },
        };
        self.perform(task, has_worked).await?;
        self.record(Step::Worked.of(*iteration, None)).await
    }

    /// Whether the check has passed, and what it has said. A watch waits until it passes.
    async fn run_check(&self, script: &str) -> Result<(bool, String), Halt> {
        loop {
            let wants = self.plan.wants();
            let executed = self.unless_halted(self.loops().execute(&self.caller, script, &wants)).await??;
            let failure = executed.ending.failure();
            if failure.is_none() || !self.plan.watch {
                let outcome = failure.as_deref().unwrap_or("succeeded");
                return Ok((
                    failure.is_none(),
                    format!("$ {script}\n{}\n[{outcome}]", executed.output.trim_end()),
                ));
            }
            self.pause_between_looks().await?;
        }
    }

    async fn check(&self, state: State) -> Result<State, Halt> {
        let checked = match &self.plan.check {
            Some(script) => Some(self.run_check(script).await?),
            None => None,
        };
        let (has_passed, said) = checked.unzip();
        if has_passed == Some(false) {
            return self.record(Step::CheckFailed.of(state.current_iteration, said.as_deref())).await;
        }
        self.with_book(|book, _| review::request(book)).await?;
        self.record(Step::ReviewRequested.of(state.current_iteration, said.as_deref())).await
    }

    async fn review(&self, state: State) -> Result<State, Halt> {
        let task = review::task(&state, self.plan.check.as_ref().and(state.feedback.as_deref()))?;
        let (session, iteration) = (task.session_id.clone(), state.current_iteration);
        let transcript = self.perform(task, |transcript| transcript.answer().is_some()).await?;
        match self.conclude(iteration, &session, &transcript).await {
            Err(LoopError::StaleReview) => self.record(Step::Reviewed.of(iteration, Some(WENT_STALE))).await,
            // This review can never count, so the next start has another.
            Err(error @ (LoopError::NoVerdict { .. } | LoopError::ForgedReview { .. })) => {
                self.record(Step::Worked.of(iteration, None)).await.and(Err(error.into()))
            }
            concluded => Ok(concluded?),
        }
    }

    async fn conclude(
        &self,
        iteration: u32,
        session: &str,
        transcript: &Transcript,
    ) -> Result<State, LoopError> {
        let Reviewed { reviewer_session_id: session, reviewer_verdict: verdict, text } =
            Reviewed::of(session, transcript)?;
        let (status, blocking_cause) = match verdict {
            Verdict::Approve => (Some(LoopStatus::Completed), None),
            Verdict::RequestChanges => (None, None),
            Verdict::Blocked => {
                (Some(LoopStatus::Blocked), Some(format!("the reviewer needs you; see session {session}")))
            }
        };
        let progress = Progress { status, blocking_cause, ..Step::Reviewed.of(iteration, Some(&text)) };
        let actor = Actor::once(&self.plan.id);
        self.with_book(move |book, store| {
            if verdict == Verdict::Approve {
                review::attest(book, store, &session, verdict)?;
            }
            book.record(store, actor, progress)
        })
        .await
    }
}
