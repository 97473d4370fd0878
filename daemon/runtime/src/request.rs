use std::sync::Arc;

use odek_core::{ExternalRef, Header, UserMessage};
use odek_settings::Sources;
use odek_tools::Tool;

use crate::Lineage;

/// The one way in which any surface starts a run.
pub struct RunRequest {
    /// Opens the session if it is new. An existing one keeps the header that it has.
    pub header: Header,
    pub is_new: bool,
    /// With none, the session's interrupted run is carried on.
    pub message: Option<UserMessage>,
    pub refs: Vec<ExternalRef>,
    pub sources: Sources,
    pub presence: Presence,
    /// A `provider/model` to try first, unless the session names its own.
    pub promoted: Option<String>,
    /// Shown to the user before the run's own warnings.
    pub warnings: Vec<String>,
    /// Those of later crates. Each is made only if the run is to have it.
    pub more_tools: Vec<(&'static str, MakeTool)>,
    pub lineage: Arc<Lineage>,
}

pub type MakeTool = Box<dyn FnOnce() -> Arc<dyn Tool> + Send + Sync>;

/// Who is there while a run goes on.
#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    /// A person, who can answer questions.
    Interactive,
    /// A person who may have put the phone away: the run asks, and waits out an outage.
    Chat,
    /// A program, which cannot answer.
    Waiting,
    /// Nobody: the run waits out an outage and its questions, and spends from the unattended cap.
    Detached,
    /// The same, but it asks nothing: a job has its grants from the start.
    Scheduled,
}

impl Presence {
    pub(crate) fn outwaits_outages(self) -> bool {
        self.is_unattended() || self == Self::Chat
    }

    pub fn is_unattended(self) -> bool {
        matches!(self, Self::Detached | Self::Scheduled)
    }
}
