//! One session's background jobs.

mod process;
mod ring;
mod settings;

use std::sync::Arc;
use std::time::{Duration, Instant};

use odek_core::{JobExit, JobNews, JobStatus, preview};
pub use process::Process;
pub use ring::Page;
use ring::Ring;
pub use settings::{BackgroundSettings, JobSettings};
use sha2::{Digest, Sha256};
use tokio::sync::{Notify, watch};

use crate::{Ending, ExecError, Executor};

/// How many jobs that are over keep their output.
const MOST_ENDED: usize = 16;
const COMMAND_CHARACTERS: usize = 200;

#[derive(Clone, Default)]
pub struct Jobs(watch::Sender<Board>);

#[derive(Default)]
struct Board {
    jobs: Vec<Job>,
    /// What the journal lacks, each with whether the model has yet to learn of it.
    news: Vec<(JobNews, bool)>,
}

struct Job {
    state: JobState,
    output: Ring,
    stop: Arc<Notify>,
}

#[derive(Clone)]
pub struct JobState {
    pub id: String,
    /// Its start, redacted.
    pub command: String,
    pub status: JobStatus,
    pub exit_code: Option<i32>,
    pub output_bytes: u64,
    pub began: Instant,
    ended: Option<Instant>,
}

impl JobState {
    pub fn duration(&self) -> Duration {
        self.ended.unwrap_or_else(Instant::now) - self.began
    }
}

impl Board {
    fn job(&mut self, id: &str) -> Option<&mut Job> {
        self.jobs.iter_mut().find(|job| job.state.id == id)
    }

    fn running(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter().filter(|job| job.state.status == JobStatus::Running)
    }

    /// A job that was stopped is no reason to wake anybody.
    fn calls_for_a_turn(&self) -> bool {
        let is_call =
            |news: &JobNews| matches!(news, JobNews::Exited(exit) if exit.status != JobStatus::Killed);
        self.news.iter().any(|(news, is_unseen)| *is_unseen && is_call(news))
    }

    fn end(&mut self, id: &str, status: JobStatus, exit_code: Option<i32>) {
        let Some(Job { state, .. }) = self.job(id) else { return };
        (state.status, state.exit_code, state.ended) = (status, exit_code, Some(Instant::now()));
        let (duration_ms, output_bytes) = (state.duration().as_millis() as u64, state.output_bytes);
        let exit = JobExit { job_id: id.into(), status, exit_code, duration_ms, output_bytes };
        self.news.push((JobNews::Exited(exit), true));
        let ended = self.jobs.iter().filter_map(|job| job.state.ended);
        let oldest = ended.clone().min().filter(|_| ended.count() > MOST_ENDED);
        self.jobs.retain(|job| oldest.is_none() || job.state.ended != oldest);
    }
}

impl Jobs {
    /// Returns the job's id. A `timeout` of 0 seconds asks for none.
    pub async fn start(
        &self,
        executor: Arc<dyn Executor>,
        script: &str,
        timeout: u64,
        settings: &JobSettings,
    ) -> Result<String, ExecError> {
        if self.running() >= settings.max_jobs.get().into() {
            return Err(ExecError::TooManyJobs(settings.max_jobs.get()));
        }
        let process = executor.start(script).await?;
        let limits = [timeout, settings.max_timeout_seconds.into()];
        let timeout_s = limits.into_iter().filter(|limit| *limit > 0).min().unwrap_or(0);
        let (id, stop) = (format!("bg-{:06x}", fastrand::u32(..1 << 24)), Arc::new(Notify::new()));
        let state = JobState {
            id: id.clone(),
            command: preview(&process.redactor.redact(script), COMMAND_CHARACTERS),
            status: JobStatus::Running,
            exit_code: None,
            output_bytes: 0,
            began: Instant::now(),
            ended: None,
        };
        let (output, command_sha256) =
            (Ring::new(settings.max_output_bytes.get() as usize), hex::encode(Sha256::digest(script)));
        self.0.send_modify(|board| {
            board.jobs.push(Job { state, output, stop: Arc::clone(&stop) });
            board.news.push((JobNews::Started { job_id: id.clone(), command_sha256, timeout_s }, false));
        });
        let limit = if timeout_s == 0 { Duration::MAX } else { Duration::from_secs(timeout_s) };
        tokio::spawn(self.clone().follow(id.clone(), process, executor, stop, limit));
        Ok(id)
    }

    /// It holds the executor, since one that a call was given for itself ends with its last holder.
    async fn follow(
        self,
        id: String,
        process: Process,
        _executor: Arc<dyn Executor>,
        stop: Arc<Notify>,
        limit: Duration,
    ) {
        let mut forced = None;
        let stopping = async {
            let asked = tokio::time::timeout(limit, stop.notified()).await;
            forced = Some(if asked.is_ok() { JobStatus::Killed } else { JobStatus::Timeout });
        };
        let keep = |bytes: &[u8]| {
            self.quietly(&id, |job| {
                job.output.push(bytes);
                job.state.output_bytes = job.output.total;
            })
        };
        let (status, exit_code) = match (process.follow(stopping, keep).await, forced) {
            (_, Some(status)) => (status, None),
            (Some(Ending::Exited(0)), _) => (JobStatus::Exited, Some(0)),
            (Some(Ending::Exited(code)), _) => (JobStatus::Failed, Some(code)),
            (Some(_), _) => (JobStatus::Failed, None),
            (None, _) => (JobStatus::Unknown, None),
        };
        self.0.send_modify(|board| board.end(&id, status, exit_code));
    }

    /// Changes a job without waking those who wait for an exit.
    fn quietly(&self, id: &str, change: impl FnOnce(&mut Job)) {
        self.0.send_if_modified(|board| {
            board.job(id).map(change);
            false
        });
    }

    /// Oldest first.
    pub fn list(&self) -> Vec<JobState> {
        self.0.borrow().jobs.iter().map(|job| job.state.clone()).collect()
    }

    pub fn state(&self, id: &str) -> Option<JobState> {
        self.list().into_iter().find(|state| state.id == id)
    }

    pub fn running(&self) -> usize {
        self.0.borrow().running().count()
    }

    pub fn output(&self, id: &str, since: u64, most: usize) -> Option<(JobState, Page)> {
        let board = self.0.borrow();
        let job = board.jobs.iter().find(|job| job.state.id == id)?;
        Some((job.state.clone(), job.output.page(since, most)))
    }

    /// Returns once it has ended.
    pub async fn stop(&self, id: &str) -> Option<JobState> {
        self.quietly(id, |job| job.stop.notify_one());
        self.until(|board| board.running().all(|job| job.state.id != id)).await;
        self.state(id)
    }

    pub async fn stop_all(&self) {
        self.0.borrow().running().for_each(|job| job.stop.notify_one());
        self.all_ended().await;
    }

    pub async fn all_ended(&self) {
        self.until(|board| board.running().next().is_none()).await;
    }

    /// Waits for an exit that the model should look at. `false` once none can come.
    pub async fn call_for_a_turn(&self) -> bool {
        self.until(|board| board.calls_for_a_turn() || board.running().next().is_none()).await;
        self.0.borrow().calls_for_a_turn()
    }

    async fn until(&self, is_so: impl FnMut(&Board) -> bool) {
        let _ = self.0.subscribe().wait_for(is_so).await;
    }

    /// The model has been shown this state, so it need not be told of it again.
    pub fn mark_seen(&self, state: &JobState) {
        self.0.send_modify(|board| {
            for (news, is_unseen) in board.news.iter_mut().filter(|_| state.ended.is_some()) {
                *is_unseen &= !matches!(news, JobNews::Exited(exit) if exit.job_id == state.id);
            }
        });
    }

    /// What the journal lacks, each with whether the model has yet to learn of it. Where it cannot be
    /// told now, those stay.
    pub fn take_news(&self, can_tell: bool) -> Vec<(JobNews, bool)> {
        let mut taken = Vec::new();
        self.0.send_if_modified(|board| {
            taken.extend(board.news.extract_if(.., |(_, is_unseen)| can_tell || !*is_unseen));
            !taken.is_empty()
        });
        taken
    }

    /// Frees the output, and says whether there is still news for the model.
    pub fn shed(&self) -> bool {
        self.0.send_modify(|board| board.jobs.iter_mut().for_each(|job| job.output.clear()));
        !self.0.borrow().news.is_empty()
    }
}
