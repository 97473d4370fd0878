use std::io;
use std::path::{Path, PathBuf};

use odek_core::Time;
use odek_runtime::RunError;
use odek_service::ServiceError;
use odek_settings::SettingsError;
use odek_store::StoreError;

use crate::Fault;

/// A refusal starts with a code that scripts can match.
#[derive(Debug, thiserror::Error)]
pub enum LoopError {
    #[error("invalid_argument: {0}")]
    Invalid(String),
    #[error("state_missing: {} has no loop `{slug}`; `odek loop list` shows those that exist", root.display())]
    Missing { root: PathBuf, slug: String },
    #[error("state_exists: the loop `{0}` exists already; choose another name, or `odek loop remove {0}`")]
    Exists(String),
    #[error("state_corrupt: {0}; `odek state repair` rebuilds it from the history")]
    DamagedSnapshot(Fault),
    #[error("state_corrupt: {0}")]
    DamagedImport(Fault),
    #[error("history_corrupt: {0}; restore it from a backup, or start anew after `odek loop remove`")]
    DamagedHistory(Fault),
    #[error("history_corrupt: {0}; `odek state repair --truncate-tail` drops that line")]
    TornHistory(Fault),
    #[error("history_full: the history has reached {} MiB; go on in a new loop", .0 >> 20)]
    HistoryFull(usize),
    #[error("snapshot_stale: {} is behind the history; run `odek state repair`", .0.display())]
    StaleSnapshot(PathBuf),
    #[error("action_conflict: the action id `{0}` was used for something else; give each action its own")]
    ActionConflict(String),
    #[error("approval_required: read the contract, then pass --approval-status approved")]
    ApprovalRequired,
    #[error("contract_missing: cannot use {} as the contract: {why}", path.display())]
    NoContract { path: PathBuf, why: String },
    #[error("contract_mismatch: {} is not the contract that was approved; put that back, or start a new loop", .0.display())]
    ContractChanged(PathBuf),
    #[error("loop_locked: `{holder}` has the lease until {}; wait, or run `odek state repair --release-lock`", until.format("%F %T UTC"))]
    Locked { holder: String, until: Time },
    #[error("loop_locked: the daemon is running the loop `{0}` there; `odek loop stop {0}` pauses it")]
    Driven(String),
    #[error("loop_limit: {0} loops are running, which is the most; stop one first")]
    TooMany(usize),
    #[error("loop_not_running: the daemon is not running the loop `{0}`")]
    NotDriven(String),
    #[error("loop_completed: the loop is completed, and cannot change any more")]
    Completed,
    #[error("lease_mismatch: `{0}` does not have the lease; take it with `odek state resume`")]
    NotHolder(String),
    #[error("lease_expired: the lease ran out at {}; resume the loop to take a new one", .0.format("%F %T UTC"))]
    LeaseExpired(Time),
    #[error("iteration_regression: the loop is at iteration {0}, and cannot go back")]
    Regression(u32),
    #[error(
        "iteration_budget_exceeded: the plan ends with iteration {0}; `odek loop start --iterations` changes it"
    )]
    PastThePlan(u32),
    #[error("budget_exhausted: the loop has used up its {0}; start it again with a higher one")]
    Exhausted(&'static str),
    #[error(
        "review_evidence_required: no APPROVE is attested; run `odek state review`, then `attest-review`"
    )]
    Unreviewed,
    #[error("review_not_independent: `{0}` has worked on this loop; `odek state review` starts a reviewer")]
    OwnReview(String),
    #[error("review_not_genuine: `{session}` {why}; `odek state review` starts a reviewer")]
    ForgedReview { session: String, why: &'static str },
    #[error(
        "review_stale: the files have changed since they were given to the reviewer; have them reviewed again"
    )]
    StaleReview,
    #[error("review_unfinished: the reviewer in session {session} gave no verdict: {why}")]
    NoVerdict { session: String, why: String },
    #[error("tree_too_large: {} has over {limit} to hash; name large folders in .gitignore, and start a new loop", root.display())]
    TreeTooLarge { root: PathBuf, limit: String },
    #[error("io_error: cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error(transparent)]
    Service(Box<ServiceError>),
}

impl LoopError {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }

    pub(crate) fn invalid(what: impl Into<String>) -> Self {
        Self::Invalid(what.into())
    }
}

macro_rules! from_service {
    ($($source:ty),*) => {$(
        impl From<$source> for LoopError {
            fn from(error: $source) -> Self {
                Self::Service(Box::new(error.into()))
            }
        }
    )*};
}

from_service!(
    ServiceError,
    RunError,
    StoreError,
    SettingsError,
    odek_schedule::ScheduleError,
    tokio::task::JoinError
);
