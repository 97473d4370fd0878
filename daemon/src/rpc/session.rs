use std::sync::Arc;

use futures_util::{StreamExt, stream};
use odek_core::{Message, Session};
use odek_proto::v1::sessions_server::Sessions;
use odek_proto::v1::transcript_part::Part;
use odek_proto::v1::{
    self, CleanupRequest, CleanupResponse, Empty, ListRequest, SessionSelector, TrimRequest, TrimResponse,
};
use odek_service::{Cleaned, Listed};
use odek_store::{Loaded, Summary};
use tonic::{Request, Response};

use super::convert::time;
use super::{Answer, Handlers, Streamed, convert};

#[tonic::async_trait]
impl Sessions for Handlers {
    type ListStream = Streamed<v1::SessionSummary>;
    type ShowStream = Streamed<v1::TranscriptPart>;

    async fn list(&self, request: Request<ListRequest>) -> Answer<Self::ListStream> {
        let limit = Some(request.get_ref().limit as usize).filter(|limit| *limit > 0).unwrap_or(usize::MAX);
        let found = self.service.sessions(limit).await.map_err(convert::status)?;
        let service = Arc::clone(&self.service);
        let listed = found.into_iter().filter_map(move |found| service.describe(found));
        Ok(Response::new(stream::iter(listed.map(summary).map(Ok)).boxed()))
    }

    async fn show(&self, request: Request<SessionSelector>) -> Answer<Self::ShowStream> {
        let id = convert::optional(request.into_inner().id);
        let Loaded { session, damaged, .. } = self.service.show(id).await.map_err(convert::status)?;
        let details = v1::SessionDetails {
            summary: self.service.describe(Summary::from(&session)).map(summary),
            usage: convert::usage(session.usage),
            external_refs: external_refs(&session),
            damaged_records: damaged as u32,
        };
        let system = plain("system", session.epoch.system.clone());
        let rest = session.into_transcript().into_iter().flat_map(|message| transcript(&message));
        let parts =
            [Part::Details(details), Part::Message(system)].into_iter().chain(rest.map(Part::Message));
        Ok(Response::new(stream::iter(parts.map(|part| Ok(v1::TranscriptPart { part: Some(part) }))).boxed()))
    }

    async fn context(&self, request: Request<SessionSelector>) -> Answer<v1::ContextReport> {
        let id = convert::optional(request.into_inner().id);
        let Loaded { session, .. } = self.service.show(id).await.map_err(convert::status)?;
        let parts = session.shares().into_iter().map(|share| v1::ContextPart {
            name: share.name.into(),
            count: share.count as u32,
            tokens: share.tokens,
        });
        Ok(Response::new(v1::ContextReport {
            model: format!("{}/{}", session.epoch.provider, session.epoch.model),
            tokens: session.tokens(),
            window: session.window,
            compacts_at: session.compacts_at(),
            compactions: session.compactions,
            parts: parts.collect(),
            id: session.header.id,
        }))
    }

    async fn search(&self, request: Request<v1::Query>) -> Answer<v1::Hits> {
        let v1::Query { caller, query, limit, .. } = request.into_inner();
        convert::hits(
            self.service.search_sessions(convert::caller(caller, None)?, query, limit as usize).await,
        )
    }

    async fn delete(&self, request: Request<SessionSelector>) -> Answer<Empty> {
        self.service.delete(&request.get_ref().id).await.map_err(convert::status)?;
        Ok(Response::new(Empty {}))
    }

    async fn trim(&self, request: Request<TrimRequest>) -> Answer<TrimResponse> {
        let TrimRequest { id, keep } = request.into_inner();
        let removed = self.service.trim(&id, keep as usize).await.map_err(convert::status)?;
        Ok(Response::new(TrimResponse { removed: removed as u32 }))
    }

    async fn cleanup(&self, request: Request<CleanupRequest>) -> Answer<CleanupResponse> {
        let Cleaned { deleted, running } =
            self.service.cleanup(request.get_ref().days).await.map_err(convert::status)?;
        Ok(Response::new(CleanupResponse { deleted, running }))
    }
}

fn summary(Listed { summary, task, status }: Listed) -> v1::SessionSummary {
    v1::SessionSummary {
        id: summary.id,
        created_at: time(summary.created),
        updated_at: time(summary.updated),
        provider: summary.provider,
        model: summary.model,
        turns: summary.turns,
        task,
        workspace: summary.workspace.display().to_string(),
        status: status.into(),
    }
}

fn external_refs(session: &Session) -> Vec<v1::ExternalRef> {
    let refs = session.refs.iter().cloned().map(|(reference, created)| v1::ExternalRef {
        kind: reference.kind,
        uri: reference.uri,
        created_by: reference.created_by,
        read_only: reference.read_only,
        created_at: time(created),
    });
    refs.collect()
}

fn plain(role: &str, content: String) -> v1::TranscriptMessage {
    v1::TranscriptMessage { role: role.into(), content, ..Default::default() }
}

fn transcript(message: &Message) -> Vec<v1::TranscriptMessage> {
    match message {
        Message::User(message) => vec![plain("user", message.as_sent().into_owned())],
        Message::Assistant(reply) => {
            let calls = reply.calls().cloned();
            let calls =
                calls.map(|call| v1::ToolCall { id: call.id, name: call.name, arguments: call.arguments });
            vec![v1::TranscriptMessage { tool_calls: calls.collect(), ..plain("assistant", reply.text()) }]
        }
        Message::Results(results) => {
            let results = results.iter().cloned().map(|result| v1::TranscriptMessage {
                tool_call_id: Some(result.call_id),
                name: Some(result.tool),
                outcome: Some(<&str>::from(result.outcome).into()),
                ..plain("tool", result.text)
            });
            results.collect()
        }
    }
}
