use odek_loops::replay::{Input, Replay};
use odek_proto::v1::replays_server::Replays;
use odek_proto::v1::{ReplayInput, ReplayReport, ReplayRequest};
use tonic::{Code, Request, Response};

use super::loops::{document, refusal};
use super::{Answer, Handlers};

#[tonic::async_trait]
impl Replays for Handlers {
    async fn replay(&self, request: Request<ReplayRequest>) -> Answer<ReplayReport> {
        let ReplayRequest { corpus, fixtures, session_id, scenario_ids } = request.into_inner();
        let input = |ReplayInput { name, content }| Input { name, content };
        let replay =
            Replay { corpus: corpus.map(input), fixtures: fixtures.map(input), session_id, scenario_ids };
        let report =
            self.loops.replay(replay).await.map_err(|error| refusal(Code::InvalidArgument, &error))?;
        Ok(Response::new(ReplayReport { json: document(serde_json::to_string(&report))? }))
    }
}
