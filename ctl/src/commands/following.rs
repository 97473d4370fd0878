//! Following a run to its end: its events, its questions, and Ctrl-C.

use std::process::ExitCode;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, pending};
use odek_proto::v1::{AnswerRequest, Ended, Event, Question, RunSelector, Usage, event};
use tokio::signal::unix::{SignalKind, signal};
use tonic::Streaming;

use super::approvals::approvals;
use super::options::{View, switch};
use super::run::runs;
use super::{keyboard, repl};
use crate::CtlError;
use crate::connection::{Transport, caller};
use crate::render::{self, Answer, RunView};

pub(super) const CLARIFY: &str = "clarify";
const NO_ANSWER: &str = "(no answer)";
const BUDGET_EXHAUSTED: u8 = 4;
/// Plus the signal's number, as a shell reports it.
const SIGNALLED: u8 = 128;

pub(super) struct Following {
    /// The event that has been read already, if any, and the rest.
    pub first: Option<event::Kind>,
    pub events: Streaming<Event>,
    pub transport: Transport,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// This client started the run, and so Ctrl-C cancels it.
    Owner,
    Viewer,
    Leaving,
}

pub(super) fn failure(error: String, session_id: Option<String>) -> Ended {
    Ended {
        status: "error".into(),
        error: Some(error),
        session_id,
        usage: Some(Usage::default()),
        ..Default::default()
    }
}

/// Every way that a run can end, its refusal included, is reported here in one form.
pub(super) async fn show(following: Result<Following, CtlError>, flags: &View) -> Result<ExitCode, CtlError> {
    let answer =
        if flags.json { Answer::Json } else { Answer::for_stdout(switch(flags.stream, flags.no_stream)) };
    let mut view = RunView::new(answer);
    let mut signal = None;
    let ended = match async { following?.follow(&mut view, &mut signal).await }.await {
        Ok(Some(ended)) => ended,
        Ok(None) => return Ok(signal.map_or(ExitCode::SUCCESS, |number| (SIGNALLED + number).into())),
        Err(error @ CtlError::Output(_)) => return Err(error),
        Err(error) => failure(error.to_string(), view.session_id().map(str::to_owned)),
    };
    view.end(&ended)?;
    Ok(match (ended.status.as_str(), signal) {
        ("ok", _) => ExitCode::SUCCESS,
        ("budget_exhausted", _) => BUDGET_EXHAUSTED.into(),
        ("cancelled", Some(number)) => (SIGNALLED + number).into(),
        _ => ExitCode::FAILURE,
    })
}

pub(super) async fn next(events: &mut Streaming<Event>) -> Result<event::Kind, CtlError> {
    events.message().await?.and_then(|event| event.kind).ok_or(CtlError::Disconnected)
}

impl Following {
    /// The run's end, or `None` if this client leaves before it.
    async fn follow(
        mut self,
        view: &mut RunView,
        signalled: &mut Option<u8>,
    ) -> Result<Option<Ended>, CtlError> {
        let listen = |kind| signal(kind).map_err(CtlError::System);
        let (mut interrupt, mut terminate) =
            (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
        let first = match self.first.take() {
            Some(first) => first,
            None => next(&mut self.events).await?,
        };
        let event::Kind::Started(started) = first else { return Err(CtlError::Disconnected) };
        if self.role == Role::Leaving {
            return view.detached(&started.session_id).map(|()| None);
        }
        view.start(&started);
        let mut asking: LocalBoxFuture<'_, Option<AnswerRequest>> = pending().boxed_local();
        loop {
            tokio::select! {
                event = next(&mut self.events) => {
                    // Any event means that the question is settled, if only from elsewhere.
                    asking = pending().boxed_local();
                    match event? {
                        event::Kind::Ended(ended) => return Ok(Some(ended)),
                        event::Kind::Asked(question) => {
                            view.leave();
                            asking = put(question).boxed_local();
                        }
                        event => view.show(event)?,
                    }
                    continue;
                }
                request = &mut asking => {
                    asking = pending().boxed_local();
                    if let Some(request) = request {
                        self.send(request).await?;
                    }
                    continue;
                }
                _ = interrupt.recv() => self.on_signal(SignalKind::interrupt(), signalled, &started.session_id)?,
                _ = terminate.recv() => self.on_signal(SignalKind::terminate(), signalled, &started.session_id)?,
            }
            if self.role != Role::Owner {
                view.leave();
                return Ok(None);
            }
        }
    }

    /// The first signal cancels a run of this client's own; any other makes it leave.
    fn on_signal(
        &mut self,
        kind: SignalKind,
        signalled: &mut Option<u8>,
        session_id: &str,
    ) -> Result<(), CtlError> {
        match (self.role, signalled.replace(kind.as_raw_value() as u8)) {
            (Role::Owner, None) => self.cancel(session_id)?,
            (Role::Owner, Some(_)) => self.role = Role::Leaving,
            _ => render::complain(&format!("the run goes on; `odek cancel {session_id}` stops it")),
        }
        Ok(())
    }

    pub fn cancel(&self, session_id: &str) -> Result<(), CtlError> {
        let selector = RunSelector { caller: Some(caller()?), session_id: session_id.into(), options: None };
        let mut client = runs(self.transport.clone());
        tokio::spawn(async move { client.cancel(selector).await });
        Ok(())
    }

    pub async fn send(&self, request: AnswerRequest) -> Result<(), CtlError> {
        match approvals(self.transport.clone())
            .answer(AnswerRequest { caller: Some(caller()?), ..request })
            .await
        {
            Ok(answered) => {
                answered.get_ref().grant.iter().for_each(|grant| render::complain(&render::granted(grant)))
            }
            Err(status) => render::complain(status.message()),
        }
        Ok(())
    }
}

/// With nobody at the terminal it says how to answer, and never ends. The model's own question is answered here.
pub(super) async fn put(question: Question) -> Option<AnswerRequest> {
    if question.tool == CLARIFY {
        if keyboard::is_present() {
            let typed =
                keyboard::line(&render::clarification(&question)).await.filter(|line| !line.is_empty());
            let text = repl::answer_to(&question, typed.unwrap_or(NO_ANSWER.into()));
            repl::steer(&question.session_id, &text)
                .await
                .1
                .unwrap_or_else(|error| render::complain(&error.to_string()));
        }
        return None;
    }
    if !keyboard::is_present() {
        render::prompt(&format!(
            "{}Waiting for `odek approvals approve {}`, or `deny`.\n",
            render::question(&question),
            question.id
        ));
        return pending().await;
    }
    let (choice, seconds) = keyboard::choose(&question).await;
    Some(AnswerRequest { caller: None, id: question.id, choice: choice.into(), seconds })
}
