//! Sub-agents: runs of their own that ask nobody, and have no more than whoever starts them.

mod child;
mod report;
mod settings;
mod tool;

use std::path::PathBuf;
use std::sync::Arc;

use odek_core::Header;
use odek_policy::{Class, Mandate};
use odek_runtime::Presence;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;

use self::child::Child;
pub(crate) use self::child::{Parent, Reading};
pub use self::report::Report;
pub(crate) use self::settings::DelegationSettings;
pub(crate) use self::tool::delegate_tool;
use crate::{Caller, Service, ServiceError};

const BUDGETS: [&str; 5] =
    ["max_runtime_seconds", "max_tool_calls", "max_input_tokens", "max_output_tokens", "max_cost_usd"];

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Task {
    goal: String,
    context: String,
    guidance: String,
    trust_level: Trust,
    max_risk: Option<Class>,
    profile: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Trust {
    Trusted,
    #[default]
    Untrusted,
}

/// A task as `odek subagent --task` reads it. Only a user can write one.
#[derive(Default, Deserialize)]
#[serde(default)]
struct TaskFile {
    #[serde(flatten)]
    task: Task,
    parent_trust: Option<Trust>,
    provider: Option<String>,
    model: Option<String>,
    base_url: Option<String>,
    artifact_root: Option<PathBuf>,
    budget: Map<String, Value>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

/// What `odek subagent` was given.
pub struct Assignment {
    /// The content of a task file, or else a goal.
    pub task: Result<Vec<u8>, String>,
    pub context: Option<String>,
    pub timeout_seconds: Option<u64>,
    pub max_iterations: Option<u32>,
    pub parent_session: Option<String>,
}

impl TaskFile {
    fn read(content: &[u8]) -> Result<Self, ServiceError> {
        let text = crate::compose::decode("the task file", content)?;
        let file: Self = serde_json::from_str(&text)
            .map_err(|error| ServiceError::Subagent(format!("the file is not a task in JSON: {error}")))?;
        let unknown = file
            .unknown
            .keys()
            .chain(file.budget.keys().filter(|key| !BUDGETS.contains(&key.as_str())))
            .next()
            .cloned();
        unknown.map_or(Ok(file), |key| {
            Err(ServiceError::Subagent(format!("the file has the unknown key `{key}`")))
        })
    }
}

impl Service {
    /// It is cancelled once nobody takes its `steps`, which are JSON.
    pub async fn subagent(
        self: &Arc<Self>,
        caller: Caller,
        given: Assignment,
        steps: mpsc::UnboundedSender<Value>,
    ) -> Report {
        let parent_session = given.parent_session.clone();
        let report = match self.child_for(caller, given) {
            Ok(child) => child.run(|_| {}, mpsc::unbounded_channel().1, Some(steps)).await,
            Err(error) => Report::unstarted(&error),
        };
        Report { parent_session, ..report }
    }

    fn child_for(self: &Arc<Self>, mut caller: Caller, given: Assignment) -> Result<Child, ServiceError> {
        let mut file = match given.task {
            Ok(content) => TaskFile::read(&content)?,
            Err(goal) => TaskFile { task: Task { goal, ..Task::default() }, ..TaskFile::default() },
        };
        file.task.context = given.context.unwrap_or(file.task.context);
        given.timeout_seconds.and_then(|_| file.budget.remove(BUDGETS[0]));
        let own = json!({"timeout_seconds": given.timeout_seconds, "max_iterations": given.max_iterations});
        let options = json!({"provider": file.provider, "model": file.model, "base_url": file.base_url, "limits": file.budget, "subagent": own});
        odek_settings::tree::merge(&mut caller.options, &options);
        let (origin, workspace) = (caller.origin.clone(), caller.directory.clone());
        let sources = self.sources(caller, &workspace)?;
        let profile = sources.profile().map(|profile| profile.name.clone());

        file.task.profile = profile
            .clone()
            .filter(|name| sources.profile_entries().get(name).is_some())
            .or(file.task.profile);
        let parent = Parent {
            service: Arc::clone(self),
            header: Header { origin, workspace: workspace.clone(), profile, ..Header::default() },
            mandate: Mandate { is_trusted: file.parent_trust != Some(Trust::Untrusted), ..Mandate::WHOLE },
            presence: Presence::Waiting,
            lineage: None,
            sources: Arc::new(move || Ok(sources.clone())),
        };
        Ok(Child {
            artifact_root: file.artifact_root.map(|root| workspace.join(root)),
            ..parent.child(&file.task, None)?
        })
    }
}
