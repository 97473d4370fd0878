use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, stream};
use odek_proto::v1::indexing::Stage;
use odek_proto::v1::knowledge_server::Knowledge;
use odek_proto::v1::{self, KnowledgePaths, Query};
use odek_recall::{Document, Indexed};
use tokio::sync::watch;
use tonic::{Request, Response};

use super::{Answer, Handlers, Streamed, convert};

#[tonic::async_trait]
impl Knowledge for Handlers {
    type AddStream = Streamed<v1::Indexing>;

    async fn add(&self, request: Request<KnowledgePaths>) -> Answer<Self::AddStream> {
        let KnowledgePaths { caller, paths } = request.into_inner();
        let (caller, service) = (convert::caller(caller, None)?, Arc::clone(&self.service));
        let (latest, seen) = watch::channel(v1::Progress::default());
        let progress = Arc::new(move |label: &str, done, total| {
            drop(latest.send(v1::Progress { label: label.into(), done: done as u64, total: total as u64 }))
        });
        let work = async move {
            service.add_knowledge(caller, paths.into_iter().map(Into::into).collect(), progress).await
        };
        let end = work.map(|done| Ok(Stage::Done(indexed(done.map_err(convert::status)?)))).into_stream();
        let reports = stream::unfold(seen, async |mut seen| {
            seen.changed().await.ok()?;
            let latest = seen.borrow_and_update().clone();
            Some((Ok(Stage::Progress(latest)), seen))
        });
        Ok(Response::new(
            stream::select(reports, end)
                .map(|stage| stage.map(|stage| v1::Indexing { stage: Some(stage) }))
                .boxed(),
        ))
    }

    async fn remove(&self, request: Request<KnowledgePaths>) -> Answer<v1::Indexed> {
        let KnowledgePaths { caller, paths } = request.into_inner();
        let [path] = &paths[..] else { return Err(tonic::Status::invalid_argument("give one path")) };
        let removed = self.service.remove_knowledge(convert::caller(caller, None)?, path.as_ref()).await;
        Ok(Response::new(indexed(removed.map_err(convert::status)?)))
    }

    async fn list(&self, request: Request<v1::Caller>) -> Answer<v1::KnowledgeBase> {
        let (paths, documents) = self
            .service
            .documents(convert::caller(Some(request.into_inner()), None)?)
            .await
            .map_err(convert::status)?;
        Ok(Response::new(v1::KnowledgeBase {
            paths: convert::paths(paths),
            documents: documents.into_iter().map(document).collect(),
        }))
    }

    async fn search(&self, request: Request<Query>) -> Answer<v1::Hits> {
        let Query { caller, query, limit, .. } = request.into_inner();
        convert::hits(
            self.service.search_knowledge(convert::caller(caller, None)?, query, limit as usize).await,
        )
    }
}

fn document(Document { source, fault }: Document) -> v1::KnownFile {
    v1::KnownFile { source, fault }
}

fn indexed(Indexed { read, unchanged, removed, skipped, failed }: Indexed) -> v1::Indexed {
    let [read, unchanged, removed, skipped] = [read, unchanged, removed, skipped].map(|count| count as u64);
    v1::Indexed { read, unchanged, removed, skipped, failed: failed.into_iter().map(document).collect() }
}
