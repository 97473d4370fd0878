use std::io;
use std::path::PathBuf;

use odek_runtime::RunError;
use odek_settings::SettingsError;
use odek_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum ScheduleError {
    #[error(transparent)]
    Run(#[from] RunError),
    #[error(
        "cannot use the schedule `{text}`: {fault}; write minute, hour, day, month and weekday, such as `0 7 * * 1-5`"
    )]
    Cron { text: String, fault: String },
    #[error(
        "cannot use the time `{0}`; write it like 18:00, \"2030-01-31 18:00\" or 2030-01-31T18:00:00+01:00"
    )]
    Time(String),
    #[error(
        "cannot use the trigger `{0}`; write github, gitea, gitlab, grafana or generic, such as github:push,repo=NAME"
    )]
    Trigger(String),
    #[error("{most} webhooks already wait for job {job}; send this one again later")]
    Backlog { job: String, most: usize },
    #[error("the webhook `{0}` is not among those that are kept")]
    NoHook(String),
    #[error("{0} is in the past")]
    Past(String),
    #[error("cannot deliver to `{0}`; write telegram, telegram:CHAT, log, stdout or webhook:https://…")]
    Destination(String),
    #[error("no Telegram chat is paired; run `odek telegram pair`, or set telegram.default_chat_id")]
    NoChat,
    #[error("{0}")]
    Invalid(String),
    #[error("there is no job `{0}`; `odek schedule list` shows them")]
    NoJob(String),
    #[error("several jobs are called `{0}`; give the id from `odek schedule list`")]
    Ambiguous(String),
    #[error("job {0} is running already")]
    Running(String),
    #[error("job {id} is defined in {}; change it there", path.display())]
    InProfile { id: String, path: PathBuf },
    #[error("cannot {action} {}: {source}", path.display())]
    File { action: &'static str, path: PathBuf, source: io::Error },
}

impl From<StoreError> for ScheduleError {
    fn from(error: StoreError) -> Self {
        Self::Run(error.into())
    }
}

impl From<SettingsError> for ScheduleError {
    fn from(error: SettingsError) -> Self {
        Self::Run(error.into())
    }
}
