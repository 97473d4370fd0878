use std::path::PathBuf;

use odek_models::SetupError;
use odek_settings::SettingsError;
use odek_settings::text::TextError;
use odek_store::StoreError;

/// Why a run could not start or be found. What goes wrong later is in its `End`.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// A setting that was ignored may well be the reason.
    #[error("{source}{}", ignored.iter().map(|warning| format!("\n{warning}")).collect::<String>())]
    Model { source: SetupError, ignored: Vec<String> },
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("session {0} is running; follow it with `odek attach {0}`, or stop it with `odek cancel {0}`")]
    Busy(String),
    #[error("the daemon is stopping; try again in a moment")]
    Stopping,
    #[error("cannot work in {}: it is not a directory any more", .0.display())]
    NoWorkspace(PathBuf),
    #[error("there is no tool `{name}`; the tools are {known}")]
    UnknownTool { name: String, known: String },
    #[error("cannot read {}: {source}", path.display())]
    Unreadable { path: PathBuf, source: TextError },
    #[error("cannot read {}: it is a link to {}, outside the project; copy the file in", path.display(), target.display())]
    LinksOutside { path: PathBuf, target: PathBuf },
    #[error(
        "a cost limit cannot be kept, since model `{0}` has no price; set `limits.input_cost_per_million_usd` \
         and `limits.output_cost_per_million_usd`, or the same under `limits.model_prices`"
    )]
    NoPrice(String),
    #[error(
        "the message is at least {tokens} tokens and the model's window is {window}; attach less, or name \
         the files for the agent to read"
    )]
    MessageTooLong { tokens: u64, window: u64 },
    #[error(
        "the system prompt and the tools take at least {tokens} tokens and the model's window is {window}, which \
         leaves no room to work; shorten AGENTS.md, pass --no-agents, or choose a larger model"
    )]
    PromptTooLong { tokens: u64, window: u64 },
    #[error(
        "this session's address holds a password or a query, so it was not stored; pass --base-url again"
    )]
    AddressWithheld,
    #[error("{0}")]
    Exhausted(String),
    #[error("{0}")]
    Denied(String),
    #[error(transparent)]
    Database(#[from] odek_tools::DatabaseError),
    #[error(transparent)]
    Recall(#[from] odek_recall::RecallError),
    #[error(transparent)]
    Unanswered(#[from] odek_models::ModelError),
    #[error("the guard cannot be used: {0}")]
    Guard(String),
    #[error(transparent)]
    Exec(#[from] odek_exec::ExecError),
    #[error("the sandbox is required, but {0}")]
    SandboxRequired(String),
}
