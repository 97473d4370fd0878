use odek_proto::v1::audit_server::Audit;
use odek_proto::v1::{
    ChainVerdict, Document, Documents, Empty, ReviewRequest, ReviewSummaries, ReviewSummary, SearchRequest,
    VerifyRequest,
};
use odek_service::Search;
use odek_store::Verified;
use tonic::{Request, Response};

use super::{Answer, Handlers, convert};

#[tonic::async_trait]
impl Audit for Handlers {
    async fn show(&self, request: Request<ReviewRequest>) -> Answer<Document> {
        let review = self.service.review(request.into_inner().session_id).await.map_err(convert::status)?;
        Ok(Response::new(Document { json: serde_json::json!(review).to_string() }))
    }

    async fn list(&self, _: Request<Empty>) -> Answer<ReviewSummaries> {
        let sessions =
            self.service.reviews().await.map_err(convert::status)?.into_iter().map(|review| ReviewSummary {
                ingests: review.ingests.len() as u32,
                turns: review.turns.len() as u32,
                suspicious: review.turns.iter().filter(|turn| turn.suspicious_divergence).count() as u32,
                first_source: review
                    .ingests
                    .into_iter()
                    .next()
                    .map(|ingest| ingest.source)
                    .unwrap_or_default(),
                session_id: review.session_id,
            });
        Ok(Response::new(ReviewSummaries { sessions: sessions.collect() }))
    }

    async fn verify(&self, request: Request<VerifyRequest>) -> Answer<ChainVerdict> {
        let verified = self.service.verify_audit(convert::optional(request.into_inner().head)).await;
        let Verified { records, expired, head, fault } = verified.map_err(convert::status)?;
        let (first_bad, error) = fault.unzip();
        Ok(Response::new(ChainVerdict {
            valid: error.is_none(),
            verified: records,
            expired,
            head,
            first_bad,
            error,
        }))
    }

    async fn search(&self, request: Request<SearchRequest>) -> Answer<Documents> {
        let SearchRequest { words, fields, limit } = request.into_inner();
        let found = self.service.search_audit(Search { words, fields, limit: limit as usize }).await;
        Ok(Response::new(Documents {
            documents: found.map_err(convert::status)?.into_iter().map(|json| Document { json }).collect(),
        }))
    }
}
