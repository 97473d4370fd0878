//! The commands that a user types into a conversation, such as `/new`. Their answers are Markdown.

mod models;
mod plans;
mod schedules;
mod sessions;

use std::path::PathBuf;
use std::sync::Arc;

use odek_core::preview;

use crate::{Caller, Service, ServiceError};

/// Each name, its arguments and what it does.
pub const COMMANDS: &[(&str, &str, &str)] = &[
    ("new", "", "Start a new conversation; this one is kept"),
    ("status", "", "What is running, and where"),
    ("stats", "", "Tokens and cost"),
    ("context", "", "What fills the model's window"),
    ("model", "[NAME | list | once NAME | verify [NAME] | reset]", "Show or switch the model"),
    ("timezone", "[ZONE | reset]", "Show or change your time zone"),
    ("cd", "[FOLDER]", "Start a conversation in another folder"),
    ("jobs", "[logs ID | stop ID]", "Background jobs"),
    ("sessions", "", "Earlier conversations"),
    ("resume", "ID", "Go back to one of them"),
    ("prune", "[DAYS]", "Delete those unused for 30 days"),
    ("plan", "[TASK]", "Show the plan, or have one made"),
    ("plans", "", "The plans of all conversations"),
    ("plan_view", "NAME", "Show one"),
    ("plan_resume", "[NAME]", "Go on with one"),
    ("plan_delete", "NAME", "Delete one"),
    ("undo", "[redo] [yes]", "Take back the last turn's changes to files"),
    ("memory", "[promote ID | forget ID or TEXT]", "What I remember"),
    ("schedules", "", "Scheduled jobs"),
    ("schedule", "add CRON TASK | view, next, run, enable, disable or rm ID", "Add or change one"),
    ("restart", "", "Restart odek"),
];

/// Where a command is typed, and by whom.
pub struct Seat {
    pub caller: Caller,
    /// It may have no journal yet.
    pub session_id: String,
    /// Whether they may change what others use too.
    pub is_owner: bool,
    pub may_schedule: bool,
    /// Whether others are in the conversation too.
    pub is_shared: bool,
    /// Is the same if a crash has the command carried out again.
    pub receipt: u64,
}

pub struct Response {
    pub text: String,
    /// What is left to the surface.
    pub then: Option<Then>,
}

pub enum Then {
    /// In the same folder, unless one is given.
    Begin(Option<PathBuf>),
    GoBack {
        session_id: String,
        folder: PathBuf,
    },
    /// This `provider/model`, which has been switched to.
    Use(String),
    /// This, as the user's next message.
    Say(String),
    Restart,
}

impl From<String> for Response {
    fn from(text: String) -> Self {
        Self { text, then: None }
    }
}

impl Seat {
    fn require_owner(&self) -> Result<(), ServiceError> {
        if self.is_owner { Ok(()) } else { Err(ServiceError::NotOwner) }
    }
}

/// Whether the command may replace the session, which must then have no run.
pub fn leaves_session(name: &str, arguments: &str) -> bool {
    ["new", "plan_resume"].contains(&name)
        || (["cd", "resume"].contains(&name) && !arguments.trim().is_empty())
}

/// Text that Markdown will show as it is.
pub fn literal(text: &str) -> String {
    let escaped = |c: char| c.is_ascii_punctuation().then_some('\\').into_iter().chain([c]);
    text.chars().flat_map(escaped).collect()
}

/// The same as a block of code.
pub fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{text}\n{fence}")
}

pub(crate) fn usage(name: &str) -> ServiceError {
    let arguments = COMMANDS.iter().find(|command| command.0 == name).map_or("", |command| command.1);
    ServiceError::Usage(format!("/{name} {arguments}"))
}

/// The first word, and the rest.
fn split(text: &str) -> (&str, &str) {
    text.trim().split_once(char::is_whitespace).map_or((text.trim(), ""), |(word, rest)| (word, rest.trim()))
}

fn lines(lines: impl IntoIterator<Item = String>, if_none: &str) -> String {
    Some(lines.into_iter().collect::<Vec<_>>().join("\n"))
        .filter(|all| !all.is_empty())
        .unwrap_or(if_none.into())
}

impl Service {
    pub async fn slash(
        self: &Arc<Self>,
        seat: &Seat,
        name: &str,
        arguments: &str,
    ) -> Result<Response, ServiceError> {
        let arguments = arguments.trim();
        let text = match name {
            "new" => return Ok(sessions::begin(None)),
            "cd" => return self.change_folder(seat, arguments),
            "resume" => return self.go_back(seat, arguments).await,
            "model" => return self.manage_model(seat, arguments).await,
            "plan" | "plans" | "plan_view" | "plan_resume" | "plan_delete" => {
                return self.manage_plans(seat, name, arguments).await;
            }
            "restart" => {
                return seat
                    .require_owner()
                    .map(|()| Response { text: "Restarting…".into(), then: Some(Then::Restart) });
            }
            "status" => self.show_status(seat).await,
            "stats" => self.show_stats(seat).await,
            "context" => self.show_context(seat).await,
            "jobs" => self.manage_background(seat, arguments).await,
            "sessions" => self.show_sessions(seat).await,
            "prune" => self.prune(seat, arguments).await,

            "undo" => self.undo_here(seat, arguments).await,
            "memory" => self.manage_memory(seat, split(arguments).0, split(arguments).1).await,
            "timezone" => self.manage_zone(seat, arguments).await,
            "schedules" => self.show_schedules(seat).await,
            "schedule" => self.manage_schedule(seat, arguments).await,
            _ => Err(ServiceError::NoCommand(preview(name, 40))),
        };
        text.map(Response::from)
    }
}
