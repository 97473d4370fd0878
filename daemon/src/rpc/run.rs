use futures_util::{StreamExt, stream};
use odek_core::{Header, Record};
use odek_proto::v1::event::Kind;
use odek_proto::v1::runs_server::Runs;
use odek_proto::v1::{self, CancelResponse, RunSelector, StartRequest, start_request};
use odek_runtime::{Event, EventKind, Presence, Progress, RunHandle};
use odek_service::{Attached, Consent, Draft, EventTarget, ServiceError, Start, Turn};
use tonic::{Request, Response, Status};

use super::{Answer, Handlers, Streamed, convert};

#[tonic::async_trait]
impl Runs for Handlers {
    type StartStream = Streamed<v1::Event>;
    type AttachStream = Streamed<v1::Event>;

    async fn start(&self, request: Request<StartRequest>) -> Answer<Self::StartStream> {
        let mut request = request.into_inner();
        let caller = convert::caller(request.caller.take(), request.options.take())?;
        let (detach, stays, start) = (request.detach, request.stays, start(request)?);
        let started = if stays {
            self.service.start(caller, start).await
        } else {
            self.service.start_and_wake(caller, start).await
        };
        let (run, attached) = match started {
            Err(ServiceError::NeedsConsent { workspace, settings }) => {
                let asked = Kind::ProjectSettings(v1::ProjectSettings {
                    workspace: workspace.display().to_string(),
                    settings,
                });
                return Ok(Response::new(
                    stream::iter([Ok(v1::Event { seq: 0, kind: Some(asked) })]).boxed(),
                ));
            }
            started => started.map_err(convert::status)?,
        };
        Ok(Response::new(if detach {
            events(attached, None).take(1).boxed()
        } else {
            events(attached, Some(CancelOnDrop(run)))
        }))
    }

    async fn attach(&self, request: Request<RunSelector>) -> Answer<Self::AttachStream> {
        let RunSelector { caller, session_id, options } = request.into_inner();
        let attached =
            self.service.attach(convert::caller(caller, options)?, convert::optional(session_id)).await;
        Ok(Response::new(events(attached.map_err(convert::status)?, None)))
    }

    async fn cancel(&self, request: Request<RunSelector>) -> Answer<CancelResponse> {
        let RunSelector { caller, session_id, options } = request.into_inner();
        let cancelled =
            self.service.cancel(convert::caller(caller, options)?, convert::optional(session_id)).await;
        Ok(Response::new(CancelResponse { session_id: cancelled.map_err(convert::status)? }))
    }
}

fn start(request: StartRequest) -> Result<Start, Status> {
    let kind = start_request::Kind::try_from(request.kind)
        .map_err(|error| Status::invalid_argument(error.to_string()))?;
    let attachments = request.attachments.into_iter().map(|file| (file.name, file.content)).collect();
    let draft = Draft { task: request.task, attachments, piped: request.piped };
    let id = convert::optional(request.session_id);
    let turn = match kind {
        start_request::Kind::New => Turn::New { draft, save: request.save || request.detach },
        start_request::Kind::Continue => Turn::Continue { draft, id },
        start_request::Kind::Resume => Turn::Resume { id },
    };
    let events = convert::optional(request.events_jsonl)
        .map(|path| EventTarget { path: path.into(), include_arguments: request.events_include_args });
    let presence = match (request.detach, request.interactive) {
        (true, _) => Presence::Detached,
        (false, true) => Presence::Interactive,
        (false, false) => Presence::Waiting,
    };
    let consent = match request.consent {
        Some(settings) => {
            Some(if settings.is_empty() { Consent::Declined } else { Consent::Given(settings) })
        }
        None => request.interactive.then_some(Consent::Unasked),
    };
    Ok(Start {
        refs: request.external_refs,
        consent,
        events,
        deliver: request.deliver,
        ..Start::new(turn, presence)
    })
}

/// A run whose client has gone must not go on spending.
struct CancelOnDrop(RunHandle);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

fn events(attached: Attached, guard: Option<CancelOnDrop>) -> Streamed<v1::Event> {
    let Attached { header, display, .. } = &attached;
    let started = Kind::Started(v1::Started {
        session_id: header.id.clone(),
        saved: !header.temporary,
        interaction_mode: <&str>::from(display.interaction_mode).into(),
        no_color: display.no_color,
    });
    let rest = stream::try_unfold((attached, guard), async |(mut attached, guard)| {
        while let Some(next) = attached.next().await.map_err(convert::status)? {
            if let Some(event) = event(next, &attached.header) {
                return Ok(Some((event, (attached, guard))));
            }
        }
        Ok(None)
    });
    stream::iter([Ok(v1::Event { seq: 0, kind: Some(started) })]).chain(rest).boxed()
}

fn event(Event { seq, kind, .. }: Event, header: &Header) -> Option<v1::Event> {
    let kind = match kind {
        EventKind::Text(text) => Kind::Text(text),
        EventKind::Reasoning(text) => Kind::Reasoning(text),
        EventKind::Notice(text) | EventKind::Delay(text) | EventKind::Alert(text) => Kind::Notice(text),
        EventKind::Progress(Progress { label, done, total }) => {
            Kind::Progress(v1::Progress { label, done, total })
        }
        EventKind::Replied(reply) => Kind::Replied(v1::Replied {
            tool_calls: reply.calls().count() as u32,
            usage: convert::usage(reply.usage),
            provider: reply.provider,
            model: reply.model,
        }),
        EventKind::Asked(question) => Kind::Asked(super::approval::question(*question, header)),
        EventKind::ToolStarted(call, intent) => Kind::ToolStarted(v1::ToolStarted {
            call_id: call.id,
            tool: call.name,
            arguments: call.arguments,
            subject: intent.subject,
        }),
        EventKind::ToolFinished(result) => Kind::ToolFinished(v1::ToolFinished {
            call_id: result.call_id,
            tool: result.tool,
            outcome: <&str>::from(result.outcome).into(),
            text: result.text,
        }),
        EventKind::Ended { end, kept } => Kind::Ended(v1::Ended {
            status: <&str>::from(end.status).into(),
            text: end.text,
            session_id: kept.then(|| header.id.clone()),
            steps: end.steps,
            usage: convert::usage(end.usage),
            error: end.error,
            model: end.model,
        }),
        EventKind::Recorded(Record::Compaction(compaction)) => Kind::Compacted(compaction.dropped as u32),
        EventKind::Recorded(Record::Child(news)) => Kind::Remark(news.to_string()),
        EventKind::Recorded(Record::User(message)) => Kind::Taken(*message.receipts.first()?),
        EventKind::Recorded(_) => return None,
    };
    Some(v1::Event { seq, kind: Some(kind) })
}
