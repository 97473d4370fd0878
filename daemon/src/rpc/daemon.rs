use std::path::PathBuf;

use odek_proto::VERSION;
use odek_proto::v1::daemon_server::Daemon;
use odek_proto::v1::{DaemonStatus, Empty, StopRequest};
use tonic::{Request, Response, Status};

use super::{Answer, Handlers};

#[tonic::async_trait]
impl Daemon for Handlers {
    async fn status(&self, _: Request<Empty>) -> Answer<DaemonStatus> {
        Ok(Response::new(DaemonStatus {
            pid: std::process::id(),
            version: VERSION.into(),
            uptime_seconds: self.started.elapsed().as_secs(),
            active_runs: self.service.runtime().active_runs() as u32,
            background_jobs: self.service.running_jobs() as u32,
            program: program().display().to_string(),
            undone: self.service.undone(),
            stranded: self.service.stranded(),
            home: self.service.home().path().display().to_string(),
        }))
    }

    async fn stop(&self, request: Request<StopRequest>) -> Answer<Empty> {
        let runtime = self.service.runtime();
        if request.get_ref().only_if_idle && runtime.active_runs() + self.service.running_jobs() > 0 {
            return Err(Status::failed_precondition("runs are active"));
        }
        crate::serve::be_patient(request.get_ref().patience_seconds);
        if request.get_ref().restart {
            self.service.restart()
        } else {
            runtime.begin_stop()
        }
        Ok(Response::new(Empty {}))
    }
}

/// The kernel's own name for it changes when an upgrade moves the file.
fn program() -> PathBuf {
    let called = std::env::args_os().next().map(PathBuf::from).filter(|path| path.is_absolute());
    let path = called.or_else(|| std::env::current_exe().ok()).unwrap_or_default();
    path.with_file_name("").canonicalize().map_or(path, |folder| folder.join("odekd"))
}
