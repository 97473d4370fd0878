use std::io;
use std::path::PathBuf;

use odek_core::RefError;
use odek_models::{LoginError, SetupError};
use odek_runtime::RunError;
use odek_settings::SettingsError;
use odek_settings::text::TextError;
use odek_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    #[error("the MCP server {0}")]
    Server(String),
    #[error("cannot start the sub-agent: {0}")]
    Subagent(String),
    #[error("there is no {}; /plans lists them", if .0.is_empty() { "unfinished plan".into() } else { format!("plan `{}`", .0) })]
    NoPlan(String),
    #[error(transparent)]
    Run(#[from] RunError),
    #[error(transparent)]
    Schedule(#[from] odek_schedule::ScheduleError),
    #[error(transparent)]
    Database(#[from] odek_runtime::DatabaseError),
    #[error("cannot call a profile `{0}`; use up to 64 letters, digits, - and _")]
    ProfileName(String),
    #[error("the profile {0} exists already; `odek profile timezone` changes its zone")]
    ProfileExists(String),
    #[error("this session belongs to {0}; leave out --profile")]
    OtherProfile(String),
    #[error("{} exists already; name a new file", .0.display())]
    NotReplaced(PathBuf),
    #[error("cannot restore {}: {source}", path.display())]
    Restore { path: PathBuf, source: io::Error },
    #[error("it was given a budget, which going on would renew")]
    HasBudget,
    #[error("{0}")]
    Zone(String),
    #[error("there is no backup in {}; name a file with --from", .0.display())]
    NoBackup(PathBuf),
    #[error(transparent)]
    Ref(#[from] RefError),
    #[error(transparent)]
    Model(#[from] SetupError),
    #[error(transparent)]
    Login(#[from] LoginError),
    #[error("{0}; `odek model reset` removes it")]
    Switch(io::Error),
    #[error("{flag} must be from 1 to {most}")]
    OutOfRange { flag: &'static str, most: usize },
    #[error("no call `{0}` is waiting: it may have been answered or have expired; see `odek approvals list`")]
    NoQuestion(String),
    #[error("the secret {0} came from the environment that the run was started in")]
    SecretGone(String),
    #[error("this call can be approved only once")]
    OnlyOnce,
    #[error("there is no grant `{0}`; see `odek approvals grants`")]
    NoGrant(String),
    /// Not a fault: the surface asks its user, and starts again with the answer.
    #[error("the sandbox settings in {}/odek.json need approval", workspace.display())]
    NeedsConsent { workspace: PathBuf, settings: String },
    #[error("a task of the daemon failed: {0}")]
    Task(#[from] tokio::task::JoinError),
    #[error("there is no task; give one as an argument or on standard input")]
    NoTask,
    #[error("the task is {} KiB, over the limit of {} KiB; attach long text with --ctx, or name the file for the agent to read", .size / 1024, .limit / 1024)]
    TaskTooLarge { size: usize, limit: usize },
    #[error("cannot attach {name}: {source}")]
    Attachment { name: String, source: TextError },
    #[error("cannot attach {0}: the image is cut short; save or download it again")]
    CutImage(String),
    #[error("the attachments are over the limit of {} MiB together; name the files for the agent to read instead", .0 >> 20)]
    AttachmentsTooLarge(usize),
    #[error("{} has no {wanted}; {fix}", directory.display())]
    NoneHere { directory: PathBuf, wanted: &'static str, fix: &'static str },
    #[error("there is no background job `{0}`; `odek jobs` lists them")]
    NoBackgroundJob(String),
    #[error("only the owner may do that")]
    NotOwner,
    #[error("write {0}")]
    Usage(String),
    #[error("there is no command /{0}; /help lists them")]
    NoCommand(String),
    #[error("there is no `{0}` here; /sessions and /schedules list the ids")]
    NotHere(String),
    #[error("cannot work in {}: it is no folder, or one of odek's own", .0.display())]
    NoFolder(PathBuf),
    #[error("transcription.auto_transcribe is off")]
    NoTranscription,
    #[error(transparent)]
    Speech(#[from] odek_models::SpeechError),
    #[error("cannot read {}, line {line}: {why}", path.display())]
    Fixture { path: PathBuf, line: usize, why: String },
    #[error("there is no file {}", .0.display())]
    NoFixture(PathBuf),
    #[error("there is no step {step}: the session has {steps}; `odek trace` numbers them")]
    NoStep { step: u32, steps: u32 },
    #[error("session {0} is no branch; `odek session fork` makes one")]
    NoBranch(String),
    #[error(transparent)]
    Undo(#[from] odek_undo::UndoError),
    #[error("there is no saved session yet; `odek run --session` saves one")]
    NoSessions,
    #[error("session {0} is not running")]
    NotRunning(String),
    #[error("cannot keep fewer than 2 messages: the system prompt counts as one")]
    TrimTooShort,
    #[error("{} already exists; pass --force to replace it", .0.display())]
    Exists(PathBuf),
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
}

impl From<StoreError> for ServiceError {
    fn from(error: StoreError) -> Self {
        Self::Run(error.into())
    }
}

impl From<SettingsError> for ServiceError {
    fn from(error: SettingsError) -> Self {
        Self::Run(error.into())
    }
}

impl From<odek_recall::RecallError> for ServiceError {
    fn from(error: odek_recall::RecallError) -> Self {
        Self::Run(error.into())
    }
}
