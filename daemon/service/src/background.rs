//! `odek jobs`, and the runs that the end of a background job starts.

use std::sync::Arc;

use odek_exec::{JobState, Jobs, Page};
use odek_policy::Redactor;
use odek_runtime::RunHandle;
use odek_settings::Sources;

use crate::{Attached, Caller, Service, ServiceError, Start};

const PAGE_BYTES: usize = 1 << 20;

pub struct BackgroundJob {
    pub session_id: String,
    pub state: JobState,
}

impl Service {
    /// Oldest first.
    pub fn background_jobs(&self) -> Vec<BackgroundJob> {
        let all = self.runtime.jobs().into_iter().flat_map(|(id, jobs)| {
            jobs.list().into_iter().map(move |state| BackgroundJob { session_id: id.clone(), state })
        });
        let mut all: Vec<_> = all.collect();
        all.sort_by_key(|job| job.state.began);
        all
    }

    pub fn running_jobs(&self) -> usize {
        self.runtime.jobs().iter().map(|(_, jobs)| jobs.running()).sum()
    }

    /// What the user should know of their jobs' sessions.
    pub fn undone(&self) -> Vec<String> {
        self.runtime.jobs().iter().flat_map(|(id, _)| self.runtime.undone(id)).collect()
    }

    fn board_of(&self, id: &str) -> Option<(String, Jobs)> {
        self.runtime.jobs().into_iter().find(|(_, jobs)| jobs.state(id).is_some())
    }

    pub fn background_output(&self, id: &str, since: u64) -> Result<(JobState, Page), ServiceError> {
        let found = self.board_of(id).and_then(|(_, jobs)| jobs.output(id, since, PAGE_BYTES));
        let (state, mut page) = found.ok_or_else(|| ServiceError::NoBackgroundJob(id.into()))?;
        // The job was started with the secrets of its own time.
        let sources = self.sources(self.own_caller(self.home.path(), None), self.home.path());
        let redactor = Redactor::of(sources.iter().flat_map(Sources::secrets).collect());
        redactor.redact_key_lines(&mut page.text);
        redactor.redact_in_place(&mut page.text);
        Ok((state, page))
    }

    /// Returns once it has ended.
    pub async fn stop_background(&self, id: &str) -> Result<BackgroundJob, ServiceError> {
        let missing = || ServiceError::NoBackgroundJob(id.into());
        let (session_id, jobs) = self.board_of(id).ok_or_else(missing)?;
        Ok(BackgroundJob { session_id, state: jobs.stop(id).await.ok_or_else(missing)? })
    }

    /// For a surface that does not stay: the daemon itself resumes the session when one of its jobs ends.
    pub async fn start_and_wake(
        self: &Arc<Self>,
        caller: Caller,
        start: Start,
    ) -> Result<(RunHandle, Attached), ServiceError> {
        let (run, attached) = self.start(caller.clone(), start).await?;
        if !attached.header.temporary {
            // The run has recorded its options, and a resumed one takes them over.
            let caller = Caller {
                options: serde_json::json!({}),
                directory: attached.header.workspace.clone(),
                ..caller
            };
            tokio::spawn(Arc::clone(self).wake(caller, attached.header.id.clone(), run.clone()));
        }
        Ok((run, attached))
    }

    async fn wake(self: Arc<Self>, caller: Caller, id: String, mut run: RunHandle) {
        run.ended().await;
        while self.runtime.wake_due(&id).await {
            match self.start(caller.clone(), Start::detached_resume(&id)).await {
                Ok((mut run, _)) => run.ended().await,
                Err(error) => {
                    return tracing::warn!(session = id, "cannot wake for a background job: {error}");
                }
            }
        }
    }
}
