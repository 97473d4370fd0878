use futures_util::{StreamExt, stream};
use odek_proto::v1::memory_change::Action;
use odek_proto::v1::memory_server::Memory;
use odek_proto::v1::{self, MemoryChange, MemoryListRequest, MemorySelector, Query, memory_list_request};
use odek_recall::{Entry, Statistics};
use odek_service::{Caller, MemoryAction, Queue, ServiceError};
use tonic::{Request, Response, Status};

use super::{Answer, Handlers, Streamed, convert};

#[tonic::async_trait]
impl Memory for Handlers {
    type ListStream = Streamed<v1::MemoryEntry>;
    type ChangeStream = Streamed<v1::MemoryEntry>;
    type ConsolidateStream = Streamed<v1::MemoryEntry>;

    async fn list(&self, request: Request<MemoryListRequest>) -> Answer<Self::ListStream> {
        let queue = match request.get_ref().queue() {
            memory_list_request::Queue::Waiting => Queue::Waiting,
            memory_list_request::Queue::All => Queue::All,
            memory_list_request::Queue::Quarantine => Queue::Quarantine,
            memory_list_request::Queue::Traits => Queue::Traits,
            memory_list_request::Queue::Nudges => Queue::Nudges,
        };
        let (caller, chat) = selected(request.into_inner().memory.unwrap_or_default())?;
        entries(self.service.remembered(caller, chat, queue).await)
    }

    async fn change(&self, request: Request<MemoryChange>) -> Answer<Self::ChangeStream> {
        let action = match request.get_ref().action() {
            Action::Unspecified => return Err(Status::invalid_argument("name an action")),
            Action::Promote => MemoryAction::Promote,
            Action::Forget => MemoryAction::Forget,
            Action::Pin => MemoryAction::Pin,
            Action::Confirm => MemoryAction::Confirm,
            Action::Reject => MemoryAction::Reject,
        };
        let MemoryChange { memory, id, .. } = request.into_inner();
        let (caller, chat) = selected(memory.unwrap_or_default())?;
        entries(self.service.change_memory(caller, chat, action, id).await)
    }

    async fn search(&self, request: Request<Query>) -> Answer<v1::Hits> {
        let Query { caller, query, limit, chat } = request.into_inner();
        convert::hits(
            self.service.search_memory(convert::caller(caller, None)?, chat, query, limit as usize).await,
        )
    }

    async fn count(&self, request: Request<MemorySelector>) -> Answer<v1::MemoryStatistics> {
        let (caller, chat) = selected(request.into_inner())?;
        statistics(self.service.memory_statistics(caller, chat, false).await)
    }

    async fn compact(&self, request: Request<MemorySelector>) -> Answer<v1::MemoryStatistics> {
        let (caller, chat) = selected(request.into_inner())?;
        statistics(self.service.memory_statistics(caller, chat, true).await)
    }

    async fn consolidate(&self, request: Request<MemorySelector>) -> Answer<Self::ConsolidateStream> {
        let (caller, chat) = selected(request.into_inner())?;
        entries(self.service.consolidate_memory(caller, chat).await)
    }
}

fn selected(MemorySelector { caller, chat }: MemorySelector) -> Result<(Caller, Option<String>), Status> {
    Ok((convert::caller(caller, None)?, chat))
}

fn entries(found: Result<Vec<Entry>, ServiceError>) -> Answer<Streamed<v1::MemoryEntry>> {
    let entry = |entry: Entry| v1::MemoryEntry {
        id: entry.id,
        kind: <&str>::from(entry.kind).into(),
        r#type: entry.class,
        text: entry.text,
        source: <&str>::from(entry.source).into(),
        waits: entry.waits,
        pinned: entry.pin,
        session_id: entry.session,
        chat: entry.chat,
        speaker: entry.speaker,
        created_at: entry.created.map(convert::time),
        replaces: entry.replaces,
        related: entry.related,
        fault: entry.fault,
    };
    Ok(Response::new(stream::iter(found.map_err(convert::status)?.into_iter().map(entry).map(Ok)).boxed()))
}

fn statistics(found: Result<Statistics, ServiceError>) -> Answer<v1::MemoryStatistics> {
    let Statistics { recalled, waiting, pinned, bytes, most_bytes } = found.map_err(convert::status)?;
    let recalled = recalled.into_iter().map(|(kind, count)| (kind.into(), count as u64)).collect();
    Ok(Response::new(v1::MemoryStatistics {
        recalled,
        waiting: waiting as u64,
        pinned: pinned as u64,
        bytes,
        most_bytes,
    }))
}
