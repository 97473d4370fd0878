//! What a call needs beyond the everyday, the question that this raises, and what answers permit.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Time;

/// What one call gets that its sandbox would withhold.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Leave {
    pub network: bool,
    /// The client's SSH agent, and what its credential helper has for the repository's remotes.
    pub identity: bool,
    /// The files that git and odek act on outside the sandbox.
    pub protected: bool,
    /// Git's config, for the changes that pass the check after the command. Nobody is asked for this.
    pub git_settings: bool,
    /// Absolute, and free of symbolic links.
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// The names of variables.
    pub secrets: Vec<String>,
}

impl Leave {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn covers(&self, other: &Self) -> bool {
        let is_under =
            |path: &PathBuf, folders: &[PathBuf]| folders.iter().any(|folder| path.starts_with(folder));
        self.network >= other.network
            && self.identity >= other.identity
            && self.protected >= other.protected
            && other.read.iter().all(|path| is_under(path, &self.read) || is_under(path, &self.write))
            && other.write.iter().all(|path| is_under(path, &self.write))
            && other.secrets.iter().all(|name| self.secrets.contains(name))
    }

    /// Each completes "It may ...".
    pub fn rights(&self) -> Vec<String> {
        let switches = [
            (self.network, "use the network and fill your package caches"),
            (self.identity, "use your SSH agent and git credentials"),
            (
                self.protected,
                "change git's hooks and config and odek.json (background processes are ended first)",
            ),
        ];
        let switches = switches.into_iter().filter(|(is_on, _)| *is_on).map(|(_, right)| right.to_owned());
        let read = self.read.iter().map(|path| format!("read {path:?}"));
        let write = self.write.iter().map(|path| format!("write {path:?}"));
        let secrets = self.secrets.iter().map(|name| format!("use the secret {name:?}"));
        switches.chain(read).chain(write).chain(secrets).collect()
    }
}

/// Calls that need no further asking. What one call needs is a permit too.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Permit {
    pub calls: Calls,
    /// The classes that would otherwise ask.
    pub classes: Vec<String>,
    pub leave: Leave,
    /// What was allowed in the sandbox is not thereby allowed without it.
    pub sandboxed: bool,
    /// Whether the calls may discard work.
    pub loses_work: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Calls {
    #[default]
    Any,
    /// Plain commands with these first words.
    Starting(Vec<String>),
    Exactly(String),
}

impl fmt::Display for Permit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let classes = self.classes.join(" and ");
        match &self.calls {
            Calls::Any if self.loses_work => {
                write!(out, "every {classes} call, even one that discards work")?
            }
            Calls::Any => write!(out, "every {classes} call")?,
            Calls::Starting(words) => write!(out, "`{} *` as {classes}", words.join(" "))?,
            Calls::Exactly(command) => write!(out, "exactly `{command}`")?,
        }
        let rights = self.leave.rights();
        let may =
            if rights.is_empty() { String::new() } else { format!(", which may {}", rights.join("; ")) };
        write!(out, "{}{may}", if self.sandboxed { "" } else { " without the sandbox" })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub id: String,
    pub call_id: String,
    pub tool: String,
    /// The whole command, or the whole of a file tool's arguments.
    pub shown: String,
    /// What the model says that it is for.
    pub purpose: String,
    pub class: String,
    pub reason: String,
    pub needs: Permit,
    /// What trusting it for the session, and allowing it always, would cover, where those are offered.
    pub trust: Option<Permit>,
    pub always: Option<Permit>,
    pub expires: Time,
    /// The answers that the model offers, where it asks a question of its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
}

impl Question {
    /// Short enough to type.
    pub fn new_id(random: u32) -> String {
        format!("{:06x}", random >> 8)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Choice {
    Once,
    Trust,
    Always,
    Deny,
    Expired,
}

impl Choice {
    pub fn allows(self) -> bool {
        matches!(self, Self::Once | Self::Trust | Self::Always)
    }
}
