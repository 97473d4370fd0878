//! What the classifier finds in an action, and the words for it.

use std::borrow::Cow;

use crate::Class;

/// A danger that the sandbox does not contain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Hazard {
    /// It seems to need the network, and has not said.
    MayLeave,
    /// It asks for the network.
    Leaves,
    /// It asks for paths or secrets, which no setting of the policy gives.
    Borrows,
    /// A tool reads an address, or calls a service of the owner's.
    Fetches,
    /// A tool sends more than an address.
    Sends,
    /// It starts a project's MCP server, which no setting of the policy allows.
    Starts,
    LosesWork,
    RunsLater,
    Unparsed,
    OverLimit,
    Denylisted,
}

/// One reason for care.
#[derive(Debug, Clone)]
pub(crate) struct Concern {
    pub class: Class,
    pub hazard: Option<Hazard>,
    /// Completes a sentence whose subject is the command.
    pub why: Cow<'static, str>,
    /// What the model could do instead, where the general advice does not fit.
    pub instead: Option<&'static str>,
}

/// A concern and the part of the action that raised it.
#[derive(Debug, Clone)]
pub(crate) struct Finding {
    pub subject: String,
    pub concern: Concern,
}

impl Concern {
    pub fn new(class: Class, why: impl Into<Cow<'static, str>>) -> Self {
        Self { class, hazard: None, why: why.into(), instead: None }
    }

    /// A concern that says no more than its class does.
    pub fn of(class: Class) -> Self {
        let why = match class {
            Class::Safe => "only reads",
            Class::LocalWrite => "changes files or processes of its own",
            Class::Install => "installs packages",
            Class::NetworkEgress => "uses the network",
            Class::CodeExecution => "runs other code",
            Class::SystemWrite => "changes the system",
            Class::UnreadExec => "runs a file that has not been read in this run",
            Class::Persistence => "sets up something that runs later",
            Class::Unknown => "is not a command that odek knows",
            Class::Destructive => "destroys data beyond recovery",
            Class::Blocked => "can wreck the machine",
        };
        Self::new(class, why)
    }

    pub fn with(self, hazard: Hazard) -> Self {
        Self { hazard: Some(hazard), ..self }
    }

    pub fn instead(self, advice: &'static str) -> Self {
        Self { instead: Some(advice), ..self }
    }

    /// Completes "Instead, ...".
    pub fn advice(&self) -> &'static str {
        self.instead.unwrap_or(match (self.hazard, self.class) {
            (Some(Hazard::LosesWork), _) => {
                "keep a way back (`git stash -u`, or rename the files within the workspace), or name the single files to change"
            }
            (Some(Hazard::RunsLater), _) | (None, Class::Persistence) => {
                "write the content to an ordinary file in the workspace and tell the user how to install it"
            }
            (Some(Hazard::MayLeave | Hazard::Leaves | Hazard::Borrows), _) => {
                "work with what the sandbox has, or give the user the command to run"
            }
            (Some(Hazard::Fetches | Hazard::Sends | Hazard::Starts), _) => "go on without it, and tell the user what you needed",
            (Some(Hazard::Unparsed), _) => "correct the syntax, or split it into simpler commands",
            (Some(Hazard::OverLimit), _) => "split it up, and write long content with the file tools",
            (Some(Hazard::Denylisted), _) | (None, Class::Blocked | Class::Destructive) => {
                "leave this step out and tell the user"
            }
            (None, Class::Safe | Class::LocalWrite) => "use the file tools",
            (None, Class::Install) => "use what is already installed, or tell the user what to install",
            (None, Class::NetworkEgress) => "work with local files, or give the user the command to run",
            (None, Class::CodeExecution | Class::Unknown) => {
                "use the file tools or standard commands with literal arguments"
            }
            (None, Class::SystemWrite) => "stay inside the workspace, or give the user the command to run",
            (None, Class::UnreadExec) => "read the file first",
        })
    }
}

impl Finding {
    /// The subject is cut short and its control characters are made visible, as it reaches a terminal.
    pub fn new(subject: &str, concern: Concern) -> Self {
        const SHOWN: usize = 120;
        let mut shown = String::new();
        for (index, c) in subject.chars().enumerate() {
            match c {
                _ if index == SHOWN => {
                    shown.push('…');
                    break;
                }
                '\'' | '"' | '\\' => shown.push(c),
                _ if crate::names::UNKNOWN.contains(&c) => shown.push_str("$…"),
                _ => shown.extend(c.escape_debug()),
            }
        }
        Self { subject: shown, concern }
    }
}
