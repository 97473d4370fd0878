//! `odek session fork` and `odek branch`.

use std::process::ExitCode;

use clap::{Args, Subcommand};
use futures_util::TryStreamExt;
use odek_proto::v1::answer_request::Choice;
use odek_proto::v1::{
    self, AnswerRequest, BranchRequest, ForkRequest, Forked, Options, Question, StartRequest, start_request,
};

use super::approvals::approvals;
use super::following::CLARIFY;
use super::journal::journals;
use super::repl;
use super::run::{Launch, attach};
use crate::CtlError;
use crate::connection::{Connection, caller};
use crate::render::{self, Report};

#[derive(Args)]
pub(super) struct Fork {
    id: String,
    /// Go on with this message, in place of the one that came next
    message: Vec<String>,
    /// Keep this many of the model's replies, as `odek trace` numbers them [default: all]
    #[arg(long, value_name = "STEP")]
    at: Option<u32>,
    #[command(flatten)]
    launch: Launch,
}

#[derive(Args)]
pub(super) struct Branch {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// List a session's forks and theirs, or all
    #[command(visible_alias = "ls")]
    List {
        session: Option<String>,
        #[command(flatten)]
        report: Report,
    },
    /// Go on in a branch
    Resume {
        id: String,
        /// The answer to its question: yes or no for an approval. With no question, its next message
        #[arg(long, allow_hyphen_values = true)]
        value: Option<String>,
        #[command(flatten)]
        launch: Launch,
    },
    /// Run a branch anew from where it began, as a new branch
    Rerun {
        id: String,
        #[command(flatten)]
        launch: Launch,
    },
}

async fn fork(request: ForkRequest) -> Result<Forked, CtlError> {
    let request = ForkRequest { caller: Some(caller()?), ..request };
    Connection::open().await?.call(async |to| journals(to).fork(request.clone()).await).await
}

async fn go_on(
    launch: &Launch,
    session_id: String,
    message: Option<String>,
    options: Options,
) -> Result<ExitCode, CtlError> {
    let kind = if message.is_some() { start_request::Kind::Continue } else { start_request::Kind::Resume };
    launch
        .start(
            Ok(StartRequest {
                kind: kind.into(),
                session_id,
                task: message.unwrap_or_default(),
                ..Default::default()
            }),
            options,
        )
        .await
}

async fn run_fork(launch: &Launch, forked: Forked, options: Options) -> Result<ExitCode, CtlError> {
    render::complain(&format!("forked at step {} into {}", forked.step, forked.id));
    go_on(launch, forked.id, forked.message, options).await
}

impl Fork {
    /// With no message and no flag of a run, it only makes the fork.
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        let message = Some(self.message.join(" ")).filter(|text| !text.trim().is_empty());
        let forked = fork(ForkRequest {
            id: self.id,
            step: self.at,
            takes_message: message.is_some(),
            asks: message.is_none() && !self.launch.is_plain(),
            ..Default::default()
        })
        .await?;
        if message.is_none() && self.launch.is_plain() {
            return Report { json: self.launch.settings.view.json }
                .print(&forked, &forked.id)
                .map(|()| ExitCode::SUCCESS);
        }
        run_fork(&self.launch, Forked { message, ..forked }, self.launch.settings.options()).await
    }
}

impl Branch {
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        match self.verb {
            Verb::List { session, report } => {
                let all = branches(BranchRequest { of: session.unwrap_or_default(), itself: false }).await?;
                report.print(&all, render::journal::branches(&all)).map(|()| ExitCode::SUCCESS)
            }
            Verb::Resume { id, value, launch } => match (
                branches(BranchRequest { of: id.clone(), itself: true })
                    .await?
                    .pop()
                    .and_then(|it| it.question),
                value,
            ) {
                (Some(question), Some(value)) => answer(question, value, &launch).await,
                (_, value) => go_on(&launch, id, value, launch.settings.options()).await,
            },
            Verb::Rerun { id, launch } => {
                let forked = fork(ForkRequest { id, again: true, ..Default::default() }).await?;
                run_fork(&launch, forked, launch.settings.options()).await
            }
        }
    }
}

async fn branches(request: BranchRequest) -> Result<Vec<v1::Branch>, CtlError> {
    Ok(Connection::open()
        .await?
        .call(async |to| journals(to).branches(request.clone()).await)
        .await?
        .try_collect()
        .await?)
}

async fn answer(question: Question, value: String, launch: &Launch) -> Result<ExitCode, CtlError> {
    if !launch.is_plain() {
        return Err(CtlError::Usage("a paused branch goes on with the flags that it has; leave yours out"));
    } else if question.tool == CLARIFY {
        let text = repl::answer_to(&question, value);
        // Its run may not have outlived its daemon.
        if repl::steer(&question.session_id, &text).await.1.is_err() {
            return go_on(launch, question.session_id, Some(text), launch.settings.options()).await;
        }
    } else {
        let choice = match value.trim().to_lowercase().as_str() {
            "y" | "yes" | "approve" => Choice::Once,
            "n" | "no" | "deny" => Choice::Deny,
            _ => {
                return Err(CtlError::Usage(
                    "the branch waits for an approval; answer with --value yes or --value no",
                ));
            }
        };
        let request =
            AnswerRequest { caller: Some(caller()?), id: question.id, choice: choice.into(), seconds: 0 };
        let answered =
            Connection::open().await?.call(async |to| approvals(to).answer(request.clone()).await).await?;
        answered.warning.iter().for_each(|warning| render::complain(warning));
    }
    attach(question.session_id, &launch.settings.view).await
}
