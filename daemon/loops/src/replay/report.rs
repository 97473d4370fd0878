//! What a replay has found. The same input gives the same bytes.

use std::collections::BTreeSet;

use serde::Serialize;

use super::assertions;
use super::observation::{Event, Mutation, Observation};
use super::scenario::Scenario;
use crate::hash_of;

/// The worst of several is theirs together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    Pass,
    Inconclusive,
    Fail,
}

#[derive(Serialize)]
pub struct Report {
    pub schema_version: u32,
    pub corpus_digest: String,
    pub status: Outcome,
    pub scenario_results: Vec<ScenarioResult>,
}

#[derive(Serialize)]
pub struct ScenarioResult {
    pub scenario_id: String,
    pub status: Outcome,
    pub assertions: Vec<Assertion>,
    pub observed_agents: Vec<String>,
    pub delegation_count: usize,
    pub writes: Vec<Event>,
    pub review_sequence: Vec<Event>,
    pub observed_stop_condition: Option<String>,
    /// Only for a saved session, whose events no fixture shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events: Option<Vec<Event>>,
}

#[derive(Serialize)]
pub struct Assertion {
    pub id: &'static str,
    pub status: Outcome,
    pub reason_code: &'static str,
    pub evidence_sequences: Vec<u64>,
}

impl Report {
    pub(super) fn of(corpus: &[Scenario], scenario_results: Vec<ScenarioResult>) -> Self {
        Self {
            schema_version: 1,
            corpus_digest: hash_of(serde_json::json!(corpus).to_string()),
            status: scenario_results.iter().map(|result| result.status).max().unwrap_or_default(),
            scenario_results,
        }
    }
}

impl ScenarioResult {
    pub(super) fn of(scenario: &Scenario, seen: Observation) -> Self {
        let assertions = assertions::judge(scenario, &seen);
        let events = |fits: fn(&&Event) -> bool| seen.events.iter().filter(fits).cloned().collect();
        let mut known = BTreeSet::new();
        let agents = seen.starts().map(|(_, agent)| agent).filter(|agent| known.insert(*agent));
        Self {
            scenario_id: scenario.id.clone(),
            status: assertions.iter().map(|assertion| assertion.status).max().unwrap_or_default(),
            assertions,
            observed_agents: agents.cloned().collect(),
            delegation_count: seen.starts().skip(1).count(),
            writes: events(|event| event.mutates(Mutation::Write)),
            review_sequence: events(|event| event.is_review()),
            observed_stop_condition: seen.events.iter().find_map(Event::stop).cloned(),
            events: seen.session_id.is_some().then_some(seen.events),
            session_id: seen.session_id,
        }
    }
}
