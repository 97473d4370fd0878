//! A loop's durable state: an append-only history, and a snapshot of where it has led.

mod action;
mod book;
mod commands;
mod import;
mod place;

use std::path::PathBuf;

use odek_core::Time;
use serde::{Deserialize, Serialize};

pub use action::Progress;
pub(crate) use action::{Action, Terms};
pub(crate) use book::Book;
pub use commands::{Actor, Opening, Repair};
pub(crate) use commands::{MOST_ITERATIONS, require_iterations};
pub use place::LoopName;
pub(crate) use place::{Place, replace_file};

use crate::Verdict;

/// Those before it are another program's, which `migrate` imports.
const VERSION: u64 = 3;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct State {
    pub schema_version: u64,
    pub slug: String,
    pub root: PathBuf,
    pub contract_path: PathBuf,
    pub contract_hash: String,
    pub git_baseline: String,
    /// Who opened or last resumed it.
    pub session_id: String,
    pub approval: Approval,
    pub lease: Option<Lease>,
    pub status: LoopStatus,
    pub current_iteration: u32,
    pub planned_iterations: u32,
    pub last_completed_step: Option<String>,
    pub blocking_cause: Option<String>,
    /// What the check or the reviewer last said, for the next run to read.
    pub feedback: Option<String>,
    /// Only the latest counts.
    pub review: Option<Review>,
    pub last_action_id: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    pub status: LoopStatus,
    pub contract_hash: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lease {
    pub session_id: String,
    pub acquired_at: Time,
    pub expires_at: Time,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Review {
    pub reviewer_session_id: String,
    pub contract_hash: String,
    pub tree_hash: String,
    /// Absent until it is attested.
    pub reviewer_verdict: Option<Verdict>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LoopStatus {
    Approved,
    Running,
    Paused,
    Blocked,
    Completed,
}

impl State {
    pub(crate) fn is_held_by(&self, session_id: &str) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.session_id == session_id)
    }
}
