use std::sync::Arc;

use futures_util::{StreamExt, stream};
use odek_proto::v1::journals_server::Journals;
use odek_proto::v1::{
    self, BranchRequest, Empty, ExportRequest, ForkRequest, ImportSessionRequest, JournalCheckRequest,
    Titled, TraceRequest, UndoRequest,
};
use odek_runtime::Span;
use odek_service::{Branch, Forked, Undo, Undone, UndoneFile, Verified};
use tonic::{Request, Response, Status};

use super::{Answer, Handlers, Streamed, convert};

const PIECE_BYTES: usize = 1 << 20;

#[tonic::async_trait]
impl Journals for Handlers {
    type TraceStream = Streamed<v1::Span>;
    type VerifyStream = Streamed<v1::JournalCheck>;
    type ExportStream = Streamed<v1::Exported>;
    type BranchesStream = Streamed<v1::Branch>;

    async fn trace(&self, request: Request<TraceRequest>) -> Answer<Self::TraceStream> {
        let TraceRequest { id, follow } = request.into_inner();
        if !follow {
            let spans = self.service.trace(convert::optional(id)).await.map_err(convert::status)?;
            return Ok(Response::new(stream::iter(spans).map(span).map(Ok).boxed()));
        }
        let (sender, mut spans) = tokio::sync::mpsc::channel(64);
        let following = tokio::spawn(Arc::clone(&self.service).follow_trace(convert::optional(id), sender));
        let failure = stream::once(following)
            .filter_map(async |done| done.ok()?.err().map(|error| Err(convert::status(error))));
        Ok(Response::new(
            stream::poll_fn(move |context| spans.poll_recv(context)).map(span).map(Ok).chain(failure).boxed(),
        ))
    }

    async fn describe(&self, request: Request<TraceRequest>) -> Answer<v1::Snapshot> {
        let found = self
            .service
            .snapshot(convert::optional(request.into_inner().id))
            .await
            .map_err(convert::status)?;
        Ok(Response::new(v1::Snapshot { json: format!("{found:#}") }))
    }

    async fn verify(&self, request: Request<JournalCheckRequest>) -> Answer<Self::VerifyStream> {
        let JournalCheckRequest { caller, subjects, current } = request.into_inner();
        let (caller, service) = (convert::caller(caller, None)?, Arc::clone(&self.service));
        let each =
            stream::iter(service.verifiable(subjects).map_err(convert::status)?).then(move |subject| {
                let (caller, service) = (caller.clone(), Arc::clone(&service));
                async move {
                    let unread = |error| Verified {
                        subject: subject.clone(),
                        divergence: Some(convert::status(error).message().into()),
                        ..Verified::default()
                    };
                    let Verified { subject, records, requests, divergence, diff } =
                        service.verify(caller, subject.clone(), current).await.unwrap_or_else(unread);
                    Ok(v1::JournalCheck { subject, records, requests, divergence, diff })
                }
            });
        Ok(Response::new(each.boxed()))
    }

    async fn export(&self, request: Request<ExportRequest>) -> Answer<Self::ExportStream> {
        let ExportRequest { caller, id, format } = request.into_inner();
        let format = format
            .parse()
            .map_err(|_| Status::invalid_argument("the format is markdown, json or fixture"))?;
        let text = self
            .service
            .export(convert::caller(caller, None)?, convert::optional(id), format)
            .await
            .map_err(convert::status)?;
        let pieces = (0..text.len())
            .step_by(PIECE_BYTES)
            .map(move |start| text.as_bytes()[start..text.len().min(start + PIECE_BYTES)].to_vec());
        Ok(Response::new(stream::iter(pieces).map(|piece| Ok(v1::Exported { piece })).boxed()))
    }

    async fn import(&self, request: Request<ImportSessionRequest>) -> Answer<Titled> {
        let ImportSessionRequest { caller, path } = request.into_inner();
        let (id, _) = self
            .service
            .import_session(convert::caller(caller, None)?, path.as_ref(), None, false)
            .await
            .map_err(convert::status)?;
        Ok(Response::new(Titled {
            title: self.service.store().header(&id).map_err(convert::status)?.task,
            id,
        }))
    }

    async fn rename(&self, request: Request<Titled>) -> Answer<Empty> {
        self.service.rename(&request.get_ref().id, &request.get_ref().title).map_err(convert::status)?;
        Ok(Response::new(Empty {}))
    }

    async fn fork(&self, request: Request<ForkRequest>) -> Answer<v1::Forked> {
        let ForkRequest { caller, id, step, takes_message, again, asks } = request.into_inner();
        let caller = convert::caller(caller, None)?;
        let forked = if again {
            self.service.fork_again(&caller, &id).await
        } else if asks {
            self.service.fork_to_ask(&caller, &id, step).await
        } else {
            self.service.fork(&caller, &id, step, takes_message).await
        };
        let Forked { id, parent, step, message } = forked.map_err(convert::status)?;
        Ok(Response::new(v1::Forked { id, parent, step, message }))
    }

    async fn branches(&self, request: Request<BranchRequest>) -> Answer<Self::BranchesStream> {
        let BranchRequest { of, itself } = request.into_inner();
        let found = if itself {
            self.service.branch(&of).await.map(|one| vec![one])
        } else {
            self.service.branches(convert::optional(of).as_deref()).await
        };
        let branch = |Branch { id, parent, step, status, model, output, question }| {
            let question = question
                .zip(self.service.store().header(&id).ok())
                .map(|(question, header)| super::approval::question(question, &header));
            Ok(v1::Branch { id, parent, step, status: status.into(), model, output, question })
        };
        Ok(Response::new(
            stream::iter(found.map_err(convert::status)?.into_iter().map(branch).collect::<Vec<_>>()).boxed(),
        ))
    }

    async fn undo(&self, request: Request<UndoRequest>) -> Answer<v1::Undone> {
        let UndoRequest { caller, session_id, redo, apply, turn, skip_edited } = request.into_inner();
        let undo =
            Undo { session: session_id, redoes: redo, applies: apply, turn, skips_edited: skip_edited };
        let Undone { turn, session_id, workspace, files, caveats } =
            self.service.undo(convert::caller(caller, None)?, undo).await.map_err(convert::status)?;
        let files = files.into_iter().map(|UndoneFile { path, effect, why, diff }| v1::UndoneFile {
            path,
            effect: effect.into(),
            why,
            diff,
        });
        Ok(Response::new(v1::Undone { turn, session_id, workspace, files: files.collect(), caveats }))
    }
}

fn span(span: Span) -> v1::Span {
    v1::Span {
        id: span.id as u64,
        parent: span.parent.map(|id| id as u64),
        depth: span.depth as u32,
        kind: <&str>::from(span.kind).into(),
        name: span.name,
        detail: span.detail,
        step: span.step,
        at: convert::time(span.at),
        millis: span.millis,
        status: span.status,
        usage: span.usage.and_then(convert::usage),
        cost_usd: span.cost_usd,
    }
}
