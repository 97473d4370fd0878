//! The runs and commands of a loop, all through the service.

use std::time::Duration;

use odek_core::{Origin, UserMessage, Wants};
use odek_runtime::{Executed, OwnCommand, Presence, RunHandle};
use odek_service::{Caller, Start, Turn};
use odek_settings::{EnvKey, EnvKind, Section, Sources, tree};
use odek_store::Store;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Budget;
use super::budget::RunLimits;
use crate::transcript::Transcript;
use crate::{LoopError, Loops, State, review};

const COMMAND_TIME: Duration = Duration::from_mins(30);
/// Each with its toolset.
const REVIEWER_TOOLS: [(&str, &str); 4] =
    [("read_file", "file"), ("search_files", "file"), ("glob", "file"), ("shell", "shell")];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Worker,
    Reviewer,
}

pub(crate) struct Task {
    pub role: Role,
    pub session_id: String,
    pub origin: Origin,
    pub message: UserMessage,
}

/// The tools that the owner allows. A reviewer gets no more than these.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Allowed {
    toolsets: Option<Vec<String>>,
    tools: Enabled,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Enabled {
    enabled: Option<Vec<String>>,
}

impl Section for Allowed {
    const ENV: &'static [EnvKey] = &[EnvKey("ODEK_TOOLS_ENABLED", "tools.enabled", EnvKind::List)];
}

impl Role {
    pub fn worker_origin(state: &State) -> Origin {
        Origin(format!("loop:{}", state.slug))
    }

    fn options(self, sources: &mut Sources) -> Result<Value, LoopError> {
        if self == Self::Worker {
            // A job would outlast the loop's budget and lease, and its messages are not the user's words.
            return Ok(
                json!({"tools": {"disabled": [odek_tools::SCHEDULE]}, "memory": {"extract_on_end": false, "extended": {"enabled": false}}}),
            );
        }
        let Allowed { toolsets, tools } = sources.read()?;
        let allows = |list: &Option<Vec<String>>, name: &str| {
            list.as_ref()
                .is_none_or(|list| list.iter().any(|listed| listed.trim().eq_ignore_ascii_case(name)))
        };
        let enabled = REVIEWER_TOOLS
            .iter()
            .filter(|(tool, set)| allows(&tools.enabled, tool) && allows(&toolsets, set));
        let (enabled, sets): (Vec<&str>, Vec<&str>) = enabled.copied().unzip();
        // The worker can write AGENTS.md, memory and skills, so none of those may reach the reviewer's prompt.
        Ok(
            json!({"system": review::PROMPT, "no_agents": true, "sandbox_readonly": true, "toolsets": sets, "tools": {"enabled": enabled}}),
        )
    }
}

impl Loops {
    pub(crate) async fn transcript(&self, session_id: &str) -> Result<Option<Transcript>, LoopError> {
        let id = session_id.to_owned();
        self.off_thread(move |store| Ok(Transcript::read(store, &id)?)).await
    }

    /// Starts the task's run, or carries on the one that was interrupted.
    pub(crate) async fn start_task(
        &self,
        mut caller: Caller,
        Task { role, session_id: id, origin, message }: Task,
        budget: Option<Budget>,
    ) -> Result<RunHandle, LoopError> {
        if let Some(run) = self.service.runtime().run_of(&id) {
            return Ok(run);
        }
        let turn = match self.transcript(&id).await? {
            Some(begun) if begun.messages > 0 => Turn::Resume { id: Some(id) },
            // A power cut has taken the start of its journal.
            Some(_) => self.service.delete(&id).await.map(|()| Turn::Say { id, message })?,
            None => Turn::Say { id, message },
        };
        let mut sources = self.service.sources(caller.clone(), &caller.directory)?;
        let limits = budget.unwrap_or_default().within(sources.read::<RunLimits>()?.limits);
        tree::merge(&mut caller.options, &role.options(&mut sources)?);
        tree::merge(&mut caller.options, &json!({"limits": limits}));
        let starting = self.service.start(Caller { origin, ..caller }, Start::new(turn, Presence::Scheduled));
        Ok(Box::pin(starting).await?.0)
    }

    /// Runs one of the owner's commands in the sandbox, with no model.
    pub(super) async fn execute(
        &self,
        caller: &Caller,
        script: &str,
        wants: &Wants,
    ) -> Result<Executed, LoopError> {
        let id = Store::new_id();
        let command = self.command(caller, &id, script, wants)?;
        Ok(Box::pin(self.service.runtime().execute(command, COMMAND_TIME)).await?)
    }

    pub(super) fn command<'a>(
        &self,
        caller: &'a Caller,
        id: &'a str,
        script: &'a str,
        wants: &'a Wants,
    ) -> Result<OwnCommand<'a>, LoopError> {
        let workspace = &caller.directory;
        Ok(OwnCommand {
            id,
            workspace,
            script,
            wants,
            sources: self.service.sources(caller.clone(), workspace)?,
        })
    }
}
