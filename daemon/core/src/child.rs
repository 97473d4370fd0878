//! What a session's journal says of the runs that it has delegated to.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ChildNews {
    /// Counts a run's children from 0.
    pub task_index: usize,
    #[serde(flatten)]
    pub what: ChildEvent,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ChildEvent {
    ConcurrencyWait,
    Spawned {
        child_session: String,
    },
    Denied {
        class: String,
        reason: String,
    },
    Completed {
        status: String,
        /// It has read outside content, and so its parent is tainted too.
        tainted: bool,
        /// For the model, should the call that waits for it be interrupted.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        report: String,
    },
}

impl ChildNews {
    pub fn taints(&self) -> bool {
        matches!(self.what, ChildEvent::Completed { tainted: true, .. })
    }
}

impl std::fmt::Display for ChildNews {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "Sub-agent {}", self.task_index)?;
        match &self.what {
            ChildEvent::ConcurrencyWait => write!(out, " waits for its turn"),
            ChildEvent::Spawned { .. } => write!(out, " has started"),
            ChildEvent::Denied { class, .. } => write!(out, " was denied a call ({class})"),
            ChildEvent::Completed { status, .. } => write!(out, " has ended: {status}"),
        }
    }
}
