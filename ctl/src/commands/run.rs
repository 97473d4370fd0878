//! `run`, `continue`, `resume`, `attach` and `cancel`.

use std::process::ExitCode;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use odek_proto::MAX_MESSAGE_BYTES;
use odek_proto::v1::runs_client::RunsClient;
use odek_proto::v1::{Options, RunSelector, StartRequest, event, start_request};

use super::following::{Following, Role, next, show};
use super::input::Input;
use super::keyboard;
use super::options::{Sandbox, Settings, View};
use crate::CtlError;
use crate::connection::{Connection, Transport, caller};
use crate::render::{self, Report};

#[derive(Args)]
pub(super) struct Run {
    #[command(flatten)]
    input: Input,
    /// Save the conversation, so that `odek continue` can add to it
    #[arg(long)]
    session: bool,
    #[command(flatten)]
    launch: Launch,
    #[command(flatten)]
    sandbox: Sandbox,
}

#[derive(Args)]
pub(super) struct Continue {
    #[command(flatten)]
    input: Input,
    /// The session to continue
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    id: Option<String>,
    #[command(flatten)]
    launch: Launch,
}

#[derive(Args)]
pub(super) struct Resume {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    launch: Launch,
}

#[derive(Args)]
pub(super) struct Attach {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    view: View,
}

#[derive(Args)]
pub(super) struct Cancel {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    report: Report,
}

#[derive(Args)]
struct Which {
    /// The session's id [default: this directory's latest]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    session: Option<String>,
}

#[derive(Args)]
pub(super) struct Launch {
    /// Print the session's id and leave the run to the daemon; `odek attach` follows it
    #[arg(long)]
    pub detach: bool,
    /// Send the answer to your Telegram chat too
    #[arg(long)]
    deliver: bool,
    /// Append the run's events to this file, one JSON object a line
    #[arg(long, value_name = "PATH", value_parser = NonEmptyStringValueParser::new())]
    events_jsonl: Option<String>,
    /// Put each tool call's arguments in its event
    #[arg(long, requires = "events_jsonl")]
    events_include_args: bool,
    #[command(flatten)]
    pub settings: Settings,
}

impl Run {
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        let request = self.input.request().map(|request| StartRequest { save: self.session, ..request });
        self.launch.start(request, self.sandbox.over(self.launch.settings.options())).await
    }
}

impl Continue {
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        let (kind, session_id) = (start_request::Kind::Continue.into(), self.id.unwrap_or_default());
        self.launch
            .start(
                self.input.request().map(|request| StartRequest { kind, session_id, ..request }),
                self.launch.settings.options(),
            )
            .await
    }
}

impl Resume {
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        let (kind, session_id) = (start_request::Kind::Resume.into(), self.which.session.unwrap_or_default());
        self.launch
            .start(
                Ok(StartRequest { kind, session_id, ..Default::default() }),
                self.launch.settings.options(),
            )
            .await
    }
}

impl Attach {
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        attach(self.which.session.unwrap_or_default(), &self.view).await
    }
}

pub(super) async fn attach(session_id: String, view: &View) -> Result<ExitCode, CtlError> {
    let opened = async {
        let selector = RunSelector { caller: Some(caller()?), session_id, options: Some(view.options()) };
        let mut connection = Connection::open().await?;
        let events =
            connection.call(async |transport| runs(transport).attach(selector.clone()).await).await?;
        Ok(Following { first: None, events, transport: connection.transport(), role: Role::Viewer })
    };
    show(opened.await, view).await
}

impl Cancel {
    pub async fn execute(self) -> Result<(), CtlError> {
        let selector = self.which.selector()?;
        let cancelled = Connection::open()
            .await?
            .call(async |transport| runs(transport).cancel(selector.clone()).await)
            .await?;
        self.report.print(&cancelled, format!("Cancelled the run of session {}", cancelled.session_id))
    }
}

impl Which {
    fn selector(&self) -> Result<RunSelector, CtlError> {
        Ok(RunSelector {
            caller: Some(caller()?),
            session_id: self.session.clone().unwrap_or_default(),
            options: None,
        })
    }
}

impl Launch {
    /// Whether no flag of a run was given.
    pub fn is_plain(&self) -> bool {
        #[derive(clap::Parser)]
        struct Bare {
            #[command(flatten)]
            settings: Settings,
        }
        let unset = <Bare as clap::Parser>::parse_from(["odek"]).settings.options();
        !self.detach && !self.deliver && self.events_jsonl.is_none() && self.settings.options() == unset
    }

    pub async fn start(
        &self,
        request: Result<StartRequest, CtlError>,
        options: Options,
    ) -> Result<ExitCode, CtlError> {
        show(
            async { self.open(StartRequest { options: Some(options), ..request? }).await }.await,
            &self.settings.view,
        )
        .await
    }

    pub async fn open(&self, request: StartRequest) -> Result<Following, CtlError> {
        let mut request = StartRequest {
            caller: Some(caller()?),
            detach: self.detach,
            deliver: self.deliver,
            events_jsonl: self.events_jsonl.clone().unwrap_or_default(),
            events_include_args: self.events_include_args,
            interactive: keyboard::is_present(),
            ..request
        };
        let mut connection = Connection::open().await?;
        loop {
            let mut events =
                connection.call(async |transport| runs(transport).start(request.clone()).await).await?;
            let first = next(&mut events).await?;
            let event::Kind::ProjectSettings(asked) = first else {
                let role = if self.detach { Role::Leaving } else { Role::Owner };
                return Ok(Following { first: Some(first), events, transport: connection.transport(), role });
            };
            let agrees = keyboard::agrees(&render::project_settings(&asked)).await;
            request.consent = Some(if agrees { asked.settings } else { String::new() });
        }
    }
}

pub(super) fn runs(transport: Transport) -> RunsClient<Transport> {
    RunsClient::new(transport).max_decoding_message_size(MAX_MESSAGE_BYTES)
}
