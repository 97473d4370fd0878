//! What is stored of a job: where it stands, and its latest runs.

use odek_core::Time;
use serde::{Deserialize, Serialize};

use crate::plan::Plan;

pub(crate) const STATES: &str = "job/";
/// Older runs go, and their sessions with them.
pub(crate) const RUNS_KEPT: u64 = 20;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    pub plan: Option<Plan>,
    /// Stored before the run starts, so that no restart starts it again.
    pub claimed: Option<Claimed>,
    /// The webhooks that it has yet to run for, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<String>,
    pub runs: u64,
    /// The last complaint that the owner was sent, a hash of the output with it, and when.
    pub told: Option<(String, u64, Time)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claimed {
    pub slot: Time,
    pub session: String,
    /// When it got its turn.
    pub started: Option<Time>,
    /// The owner asked for this very run.
    pub by_hand: bool,
    /// The webhook that it runs for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hook: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub slot: Time,
    pub started: Option<Time>,
    pub ended: Time,
    pub outcome: Outcome,
    pub error: Option<String>,
    pub session: Option<String>,
    pub delivery: Delivery,
    pub delivery_error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Ok,
    Error,
    Skipped,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Delivery {
    /// There was nothing to say, or nothing new.
    Silent,
    Pending,
    Sent,
    Dropped,
}

pub(crate) fn state_key(job: &str) -> String {
    format!("{STATES}{job}")
}

pub(crate) fn runs_of(job: &str) -> String {
    format!("run/{job}\n")
}

pub(crate) fn run_key(job: &str, number: u64) -> String {
    format!("{}{number:012}", runs_of(job))
}
