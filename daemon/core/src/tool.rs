//! What the turn machine, the gate and the tools all need to know about a tool.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A tool as the model sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// JSON Schema of the arguments. All runs share it, since as a tree it is most of what one holds.
    pub parameters: Arc<serde_json::Value>,
    /// Read-only calls run side by side, and their intent need not be synced first.
    pub read_only: bool,
}

/// What a call is about to do, in the terms that the gate judges.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Command(String),
    /// Paths are as the model wrote them: absolute, or relative to the workspace.
    Read(PathBuf),
    Write(PathBuf),
    /// On what odek keeps for the agent, within the tool's own limits.
    Own {
        subject: String,
        changes: bool,
    },
    Request(WebRequest),
    /// A call to a service that the owner has set up, so the model has no say in where it goes.
    Service(String),
    Mcp(McpCall),
}

#[derive(Debug, Clone, PartialEq)]
pub struct McpCall {
    pub server: String,
    /// Empty if the server is only asked what tools it has.
    pub tool: String,
    /// How a project would have it started, where the user must agree to that.
    pub consent: Option<String>,
    /// The owner lets even a tainted session send to it.
    pub is_trusted: bool,
}

impl McpCall {
    /// How the subject of each call to its server begins.
    pub fn prefix(&self) -> String {
        format!("mcp:{}:", self.server)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct WebRequest {
    pub method: String,
    /// As it is sent, and as the model wrote it. Neither has a fragment.
    pub url: String,
    pub written: String,
    /// It only asks for its address: no header or body of the model's, and no method that changes things.
    pub is_plain: bool,
}

impl Action {
    /// How questions, permits and the audit log name it.
    pub fn subject(&self) -> Cow<'_, str> {
        match self {
            Self::Command(text) | Self::Own { subject: text, .. } | Self::Service(text) => text.into(),
            Self::Read(path) | Self::Write(path) => path.to_string_lossy(),
            Self::Request(request) => format!("{} {}", request.method, request.url).into(),
            Self::Mcp(call) => (call.prefix() + &call.tool).into(),
        }
    }

    /// Whether odek itself would send it out of the sandbox.
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Request(_) | Self::Service(_) | Self::Mcp(_))
    }

    pub fn consent(&self) -> Option<&str> {
        if let Self::Mcp(call) = self { call.consent.as_deref() } else { None }
    }
}

/// A command's first word. `None` if that is an assignment, which may hold a secret and run on for several words.
pub fn program_of(command: &str) -> Option<&str> {
    command.split_whitespace().next().filter(|word| !word.contains('='))
}

/// What a call asks for beyond its sandbox, as the model wrote it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Wants {
    /// `None` leaves it to the gate to tell from the command.
    pub network: Option<bool>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub secrets: Vec<String>,
    /// Why, for whoever is asked.
    pub purpose: String,
}

/// What stands between a run's commands and the machine.
#[derive(Debug, Clone, PartialEq)]
pub enum Confinement {
    Sandboxed,
    /// A sandbox is wanted but this kernel offers none. The text names the cause and the fix.
    Unavailable(String),
    /// The user switched the sandbox off.
    Off,
}
