use odek_proto::v1::upkeep_server::Upkeep;
use odek_proto::v1::{Ailment, BackupRequest, Caller, Diagnosis, Empty, SweepRequest, Swept};
use tonic::{Request, Response};

use super::convert::{self, status};
use super::{Answer, Handlers};

#[tonic::async_trait]
impl Upkeep for Handlers {
    async fn sweep(&self, request: Request<SweepRequest>) -> Answer<Swept> {
        let swept = self.service.sweep(request.get_ref().dry_run).await.map_err(status)?;
        Ok(Response::new(Swept {
            sessions: swept.sessions,
            jobs: swept.jobs,
            logs: swept.logs,
            media: swept.media,
            checkpoints: swept.checkpoints,
            audit_files: swept.audit_files,
            index_bytes: swept.index_bytes,
        }))
    }

    async fn backup(&self, request: Request<BackupRequest>) -> Answer<Empty> {
        self.service.back_up(request.into_inner().path.into()).await.map_err(status)?;
        Ok(Response::new(Empty {}))
    }

    async fn diagnose(&self, request: Request<Caller>) -> Answer<Diagnosis> {
        let found = self
            .service
            .diagnose(convert::caller(Some(request.into_inner()), None)?)
            .await
            .map_err(status)?;
        Ok(Response::new(Diagnosis {
            findings: found.into_iter().map(|it| Ailment { what: it.what, fix: it.fix }).collect(),
        }))
    }
}
