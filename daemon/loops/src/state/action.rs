//! The rules of a loop's state, without I/O. They judge a new action and each line of a history alike.

use std::path::PathBuf;

use chrono::TimeDelta;
use odek_core::Time;
use serde::{Deserialize, Serialize};

use super::{Actor, Approval, Lease, LoopStatus, Review, State, VERSION};
use crate::{LoopError, Verdict};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "payload", rename_all = "snake_case")]
pub(crate) enum Action {
    Initialized(Terms),
    Migrated {
        terms: Terms,
        progress: Progress,
    },
    Resumed {
        contract_path: PathBuf,
        lease_seconds: u32,
        planned_iterations: Option<u32>,
    },
    #[serde(rename = "action_recorded")]
    Recorded(Progress),
    Released {
        status: Option<LoopStatus>,
        blocking_cause: Option<String>,
    },
    Repaired {
        release_lock: bool,
    },
    ReviewRequested {
        reviewer_session_id: String,
        tree_hash: String,
    },
    ReviewAttested {
        reviewer_session_id: String,
        reviewer_verdict: Verdict,
    },
}

/// What the user has approved.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub slug: String,
    pub root: PathBuf,
    pub contract_path: PathBuf,
    pub contract_hash: String,
    pub git_baseline: String,
    pub planned_iterations: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub iteration: u32,
    pub completed_step: Option<String>,
    pub blocking_cause: Option<String>,
    /// Each stays as it is where it is absent.
    pub status: Option<LoopStatus>,
    pub feedback: Option<String>,
}

impl Action {
    /// The state that it leads to, from none if it is the first.
    pub fn apply(&self, before: Option<&State>, actor: &Actor, now: Time) -> Result<State, LoopError> {
        let mut state = match (self, before) {
            (Self::Initialized(terms), None) => terms.opened_by(actor),
            (Self::Migrated { terms, progress }, None) => {
                let mut state = terms.opened_by(actor);
                state.advance(progress).map(|()| state)?
            }
            (_, None) => return Err(LoopError::invalid("a history starts with `initialized` or `migrated`")),
            (_, Some(before)) => {
                let mut state = before.clone();
                self.change(&mut state, &actor.session_id, now).map(|()| state)?
            }
        };
        state.last_action_id.clone_from(&actor.action_id);
        Ok(state)
    }

    fn change(&self, state: &mut State, session: &str, now: Time) -> Result<(), LoopError> {
        match self {
            Self::Initialized(_) | Self::Migrated { .. } => {
                return Err(LoopError::Exists(state.slug.clone()));
            }
            Self::Released { status, blocking_cause } => {
                state.lease_of(session)?;
                state.release(*status, blocking_cause.as_ref())?;
            }
            Self::Repaired { .. } => state.release(None, None)?,
            _ if state.status == LoopStatus::Completed => return Err(LoopError::Completed),
            Self::Resumed { contract_path, lease_seconds, planned_iterations } => {
                state.take_lease(session, *lease_seconds, now)?;
                state.contract_path.clone_from(contract_path);
                state.planned_iterations = planned_iterations.unwrap_or(state.planned_iterations);
                if state.planned_iterations < state.current_iteration {
                    return Err(LoopError::Regression(state.current_iteration));
                }
            }
            Self::Recorded(progress) => match state.lease_of(session)?.expires_at {
                expiry if expiry <= now => return Err(LoopError::LeaseExpired(expiry)),
                _ => state.advance(progress)?,
            },
            Self::ReviewRequested { reviewer_session_id, tree_hash } => {
                state.review = Some(Review {
                    reviewer_session_id: reviewer_session_id.clone(),
                    contract_hash: state.contract_hash.clone(),
                    tree_hash: tree_hash.clone(),
                    reviewer_verdict: None,
                });
            }
            Self::ReviewAttested { reviewer_session_id, reviewer_verdict } => {
                let review = state.review_by(reviewer_session_id)?.clone();
                state.review = Some(Review { reviewer_verdict: Some(*reviewer_verdict), ..review });
            }
        }
        Ok(())
    }
}

impl Terms {
    fn opened_by(&self, actor: &Actor) -> State {
        let Self { slug, root, contract_path, contract_hash, git_baseline, planned_iterations } =
            self.clone();
        State {
            schema_version: VERSION,
            slug,
            root,
            contract_path,
            approval: Approval { status: LoopStatus::Approved, contract_hash: contract_hash.clone() },
            contract_hash,
            git_baseline,
            session_id: actor.session_id.clone(),
            lease: None,
            status: LoopStatus::Approved,
            current_iteration: 0,
            planned_iterations,
            last_completed_step: None,
            blocking_cause: None,
            feedback: None,
            review: None,
            last_action_id: String::new(),
        }
    }
}

impl State {
    pub(crate) fn review_by(&self, session: &str) -> Result<&Review, LoopError> {
        let why = "is not this loop's latest review";
        let latest = self.review.as_ref().filter(|review| review.reviewer_session_id == session);
        latest.ok_or_else(|| LoopError::ForgedReview { session: session.into(), why })
    }

    pub(crate) fn approving_review(&self) -> Result<&Review, LoopError> {
        let approving =
            self.review.as_ref().filter(|review| review.reviewer_verdict == Some(Verdict::Approve));
        approving.ok_or(LoopError::Unreviewed)
    }

    /// Refuses while anyone but `session` has a lease that has not run out.
    pub(crate) fn require_free(&self, session: Option<&str>, now: Time) -> Result<(), LoopError> {
        match &self.lease {
            Some(lease) if Some(lease.session_id.as_str()) != session && now < lease.expires_at => {
                Err(LoopError::Locked { holder: lease.session_id.clone(), until: lease.expires_at })
            }
            _ => Ok(()),
        }
    }

    fn lease_of(&self, session: &str) -> Result<&Lease, LoopError> {
        let own = self.lease.as_ref().filter(|lease| lease.session_id == session);
        own.ok_or_else(|| LoopError::NotHolder(session.into()))
    }

    fn take_lease(&mut self, session: &str, seconds: u32, now: Time) -> Result<(), LoopError> {
        self.require_free(Some(session), now)?;
        let expires_at = now.checked_add_signed(TimeDelta::seconds(seconds.into())).unwrap_or(now);
        self.lease = Some(Lease { session_id: session.into(), acquired_at: now, expires_at });
        (self.session_id, self.status, self.blocking_cause) = (session.into(), LoopStatus::Running, None);
        Ok(())
    }

    /// A loop that nobody holds is not running.
    fn release(&mut self, status: Option<LoopStatus>, cause: Option<&String>) -> Result<(), LoopError> {
        if status == Some(LoopStatus::Completed) {
            return Err(LoopError::Unreviewed);
        }
        if self.status == LoopStatus::Running {
            self.status = status.unwrap_or(LoopStatus::Paused);
            self.blocking_cause = cause.cloned().or(self.blocking_cause.take());
        }
        self.lease = None;
        Ok(())
    }

    fn advance(&mut self, progress: &Progress) -> Result<(), LoopError> {
        if progress.iteration < self.current_iteration {
            return Err(LoopError::Regression(self.current_iteration));
        } else if progress.iteration > self.planned_iterations {
            return Err(LoopError::PastThePlan(self.planned_iterations));
        } else if progress.status == Some(LoopStatus::Completed) {
            self.approving_review()?;
        }
        let Progress { iteration, completed_step, blocking_cause, status, feedback } = progress.clone();
        (self.current_iteration, self.last_completed_step) = (iteration, completed_step);
        (self.status, self.blocking_cause) = (status.unwrap_or(self.status), blocking_cause);
        self.feedback = feedback.or(self.feedback.take());
        Ok(())
    }
}
