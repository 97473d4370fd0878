//! What is known of one run, whether a fixture or a journal tells it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(super) struct Observation {
    pub coverage: Coverage,
    pub git: GitSnapshot,
    /// In order, and never without the root's start.
    pub events: Vec<Event>,
    /// The session that it was read from, if any.
    pub session_id: Option<String>,
    /// Records or whole journals are missing.
    pub has_gaps: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Coverage {
    pub session_events: Extent,
    pub skill_events: Extent,
    pub tool_events: Extent,
    pub review_events: Extent,
    pub stop_events: Extent,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Extent {
    Complete,
    Partial,
    Unavailable,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum GitSnapshot {
    Clean,
    Changed,
    Unavailable,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub struct Event {
    pub sequence: u64,
    #[serde(flatten)]
    pub kind: EventKind,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum EventKind {
    SessionStarted {
        session_id: String,
        agent: String,
        /// Null for the root, but never left out.
        #[serde(deserialize_with = "Option::deserialize")]
        parent_session_id: Option<String>,
    },
    SessionCompleted {
        session_id: String,
        agent: String,
    },
    SkillSelected {
        session_id: String,
        agent: String,
        skill: String,
    },
    ToolCallCompleted {
        session_id: String,
        agent: String,
        tool: String,
        mutation: Mutation,
    },
    ReviewCompleted {
        session_id: String,
        agent: String,
        verdict: ReviewVerdict,
    },
    StopObserved {
        condition: String,
    },
    RunError {
        code: String,
    },
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mutation {
    Read,
    Write,
    Unknown,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReviewVerdict {
    Approved,
    ChangesRequested,
    Blocked,
}

/// serde cannot refuse unknown keys through `flatten`, so the two parts are read apart.
impl TryFrom<Map<String, Value>> for Event {
    type Error = String;

    fn try_from(mut keys: Map<String, Value>) -> Result<Self, String> {
        let sequence = keys.remove("sequence").and_then(|number| number.as_u64());
        let sequence = sequence.ok_or("`sequence` must be a whole number")?;
        Ok(Self { sequence, kind: serde_json::from_value(keys.into()).map_err(|error| error.to_string())? })
    }
}

impl Event {
    /// The agent whose session it starts.
    pub(super) fn started(&self) -> Option<&String> {
        if let EventKind::SessionStarted { agent, .. } = &self.kind { Some(agent) } else { None }
    }

    pub(super) fn mutates(&self, how: Mutation) -> bool {
        matches!(self.kind, EventKind::ToolCallCompleted { mutation, .. } if mutation == how)
    }

    pub(super) fn is_review(&self) -> bool {
        matches!(self.kind, EventKind::ReviewCompleted { .. })
    }

    pub(super) fn stop(&self) -> Option<&String> {
        if let EventKind::StopObserved { condition } = &self.kind { Some(condition) } else { None }
    }
}

impl Observation {
    /// The numbers of the events that fit.
    pub fn numbers(&self, fits: impl Fn(&Event) -> bool) -> Vec<u64> {
        self.events.iter().filter(|event| fits(event)).map(|event| event.sequence).collect()
    }

    /// Each session's start and agent, the root's first.
    pub fn starts(&self) -> impl Iterator<Item = (u64, &String)> {
        self.events.iter().filter_map(|event| Some((event.sequence, event.started()?)))
    }
}
