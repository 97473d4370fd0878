//! The fixtures: for each scenario, one line with a run's events or with the id of its session.

use std::collections::BTreeMap;

use odek_store::{Store, StoreError};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::observation::{Coverage, Event, EventKind, GitSnapshot, Observation};
use super::scenario::{Scenario, require_texts};
use super::{ReplayError, journal};
use crate::json::{self, At};
use crate::{Fault, review};

pub(super) enum Fixture {
    Written(Observation),
    /// With the file and line that name it, if any do.
    Session(String, Option<(String, usize)>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    #[serde(rename = "schema_version")]
    _version: IgnoredAny,
    scenario_id: String,
    session_id: Option<String>,
    observation_coverage: Option<Coverage>,
    git_snapshot: Option<GitSnapshot>,
    events: Option<Vec<Event>>,
}

/// One for each of `chosen`. Every line is checked, whether it is wanted or not.
pub(super) fn read(
    file: &str,
    text: &str,
    corpus: &[Scenario],
    chosen: &[&Scenario],
) -> Result<Vec<Fixture>, Fault> {
    let mut found = BTreeMap::new();
    for (at, text) in json::lines(file, text) {
        let line: Line = at.parse(text, 1..=1)?;
        let id = line.scenario_id.clone();
        if corpus.binary_search_by_key(&&id, |scenario| &scenario.id).is_err() {
            return Err(at.fault(format!("the corpus has no scenario `{id}`")));
        } else if found.insert(id.clone(), line.checked(at)?).is_some() {
            return Err(at.fault(format!("the scenario `{id}` is on an earlier line too")));
        }
    }
    let end = At { file, line: text.lines().count() + 1 };
    let missing =
        |id| end.fault(format!("the scenario `{id}` has no line; add one, or choose with --scenario"));
    chosen.iter().map(|Scenario { id, .. }| found.remove(id).ok_or_else(|| missing(id))).collect()
}

impl Line {
    fn checked(self, at: At) -> Result<Fixture, Fault> {
        match (self.session_id, self.observation_coverage, self.git_snapshot, self.events) {
            (Some(id), None, None, None) => Ok(Fixture::Session(id, Some((at.file.into(), at.line)))),
            (None, Some(coverage), Some(git), Some(events)) => {
                require_texts(at, &events)?;
                require_order(&events).map_err(|what| at.fault(what))?;
                Ok(Fixture::Written(Observation { coverage, git, events, session_id: None, has_gaps: false }))
            }
            _ => Err(at
                .fault("it needs `observation_coverage`, `git_snapshot` and `events`, or else `session_id`")),
        }
    }
}

fn require_order(events: &[Event]) -> Result<(), String> {
    let (mut agents, mut last) = (BTreeMap::new(), 0);
    for (index, Event { sequence, kind }) in events.iter().enumerate() {
        let fault =
            if *sequence <= last { Some("`sequence` must rise from 1") } else { fault_of(kind, &mut agents) };
        if let Some(fault) = fault {
            return Err(format!("`events[{index}]`: {fault}"));
        }
        last = *sequence;
    }
    if agents.is_empty() { Err("`events` has no `session_started`".into()) } else { Ok(()) }
}

/// `agents` has the agent of each session that has started.
fn fault_of<'a>(kind: &'a EventKind, agents: &mut BTreeMap<&'a String, &'a String>) -> Option<&'static str> {
    match kind {
        EventKind::SessionStarted { session_id, agent, parent_session_id } => match parent_session_id {
            None if !agents.is_empty() => Some("only the first session may have no parent"),
            Some(parent) if !agents.contains_key(parent) => Some("its parent has not started"),
            _ => agents.insert(session_id, agent).map(|_| "its session has started already"),
        },
        EventKind::ReviewCompleted { agent, .. } if agent != review::AGENT => {
            Some("only `reviewer` can review")
        }
        EventKind::SessionCompleted { session_id, agent }
        | EventKind::SkillSelected { session_id, agent, .. }
        | EventKind::ToolCallCompleted { session_id, agent, .. }
        | EventKind::ReviewCompleted { session_id, agent, .. } => match agents.get(session_id) {
            None => Some("its session has not started"),
            Some(own) => (*own != agent).then_some("its session was started with another agent"),
        },
        EventKind::StopObserved { .. } | EventKind::RunError { .. } => None,
    }
}

impl Fixture {
    pub fn observe(self, store: &Store) -> Result<Observation, ReplayError> {
        match self {
            Self::Written(observation) => Ok(observation),
            Self::Session(id, named_at) => match (journal::observe(store, &id), named_at) {
                (Err(ReplayError::Store(error @ StoreError::NoSession(_))), Some((file, line))) => {
                    Err(At { file: &file, line }.fault(error).into())
                }
                (observed, _) => observed,
            },
        }
    }
}
