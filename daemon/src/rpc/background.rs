use odek_proto::v1::background_server::Background;
use odek_proto::v1::{self, BackgroundJobs, Empty, JobOutput, ReadJobRequest, StopJobRequest};
use odek_service::BackgroundJob;
use tonic::{Request, Response};

use super::convert::status;
use super::{Answer, Handlers};

#[tonic::async_trait]
impl Background for Handlers {
    async fn list(&self, _: Request<Empty>) -> Answer<BackgroundJobs> {
        Ok(Response::new(BackgroundJobs {
            jobs: self.service.background_jobs().into_iter().map(job).collect(),
        }))
    }

    async fn read(&self, request: Request<ReadJobRequest>) -> Answer<JobOutput> {
        let ReadJobRequest { id, since } = request.into_inner();
        let (state, page) = self.service.background_output(&id, since).map_err(status)?;
        Ok(Response::new(JobOutput {
            output: page.text,
            next_cursor: page.next,
            dropped: page.dropped,
            has_more: page.has_more,
            status: <&str>::from(state.status).into(),
        }))
    }

    async fn stop(&self, request: Request<StopJobRequest>) -> Answer<v1::BackgroundJob> {
        Ok(Response::new(job(self.service.stop_background(&request.get_ref().id).await.map_err(status)?)))
    }
}

fn job(BackgroundJob { session_id, state }: BackgroundJob) -> v1::BackgroundJob {
    v1::BackgroundJob {
        seconds: state.duration().as_secs(),
        id: state.id,
        session_id,
        command: state.command,
        status: <&str>::from(state.status).into(),
        exit_code: state.exit_code,
        output_bytes: state.output_bytes,
    }
}
