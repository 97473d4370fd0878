//! What a session keeps between its runs: its background jobs, and the sandbox or container that holds them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use odek_exec::{Executor, JobSettings, Jobs, Lasting};
use tokio_util::sync::CancellationToken;

/// How long an idle container, and the output of jobs that are over, wait for the next run.
const IDLE_TIME: Duration = Duration::from_secs(3600);
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Default)]
pub(crate) struct Berths(Arc<Mutex<HashMap<String, Berth>>>);

#[derive(Clone)]
pub(crate) struct Berth {
    pub jobs: Jobs,
    settings: JobSettings,
    executor: Arc<dyn Executor>,
    pub lasting: Lasting,
    /// Whether anything may outlive this run.
    is_kept: bool,
    workspace: PathBuf,
    /// Cancelled when the next run begins.
    pause: CancellationToken,
    may_wake: bool,
    /// Those of the last hour.
    wakes: Vec<Instant>,
}

impl Berth {
    pub fn new(
        jobs: Jobs,
        settings: JobSettings,
        (executor, lasting): (Arc<dyn Executor>, Lasting),
        (is_kept, workspace): (bool, PathBuf),
    ) -> Self {
        let pause = CancellationToken::new();
        Self {
            jobs,
            settings,
            executor,
            lasting,
            is_kept,
            workspace,
            pause,
            may_wake: false,
            wakes: Vec::new(),
        }
    }

    pub async fn close(&self) {
        self.pause.cancel();
        self.jobs.stop_all().await;
        self.executor.close().await;
    }
}

impl Berths {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Berth>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, session_id: &str) -> Option<Berth> {
        self.lock().get(session_id).cloned()
    }

    /// Each with its session's id.
    pub fn jobs(&self) -> Vec<(String, Jobs)> {
        self.lock().iter().map(|(id, berth)| (id.clone(), berth.jobs.clone())).collect()
    }

    /// Makes a run's berth the session's. Returns what to tell the user, if that has cost it its jobs.
    pub async fn enter(&self, session_id: &str, mut berth: Berth) -> Option<String> {
        let earlier = self.get(session_id);
        berth.wakes.extend(earlier.iter().flat_map(|earlier| &earlier.wakes));
        self.lock().insert(session_id.into(), berth.clone());
        let earlier = earlier.inspect(|earlier| earlier.pause.cancel())?;
        if earlier.lasting.is(&berth.lasting) {
            return None;
        }
        let had_jobs = earlier.jobs.running() > 0;
        earlier.close().await;
        had_jobs.then(|| {
            "stopped the background jobs: the sandbox's settings or attached files have changed".into()
        })
    }

    /// Ends what a run has left, but for what the session keeps. Returns how many jobs go on.
    pub async fn leave(&self, session_id: &str, has_succeeded: bool) -> usize {
        self.lock().get_mut(session_id).into_iter().for_each(|berth| berth.may_wake = has_succeeded);
        let Some(berth) = self.get(session_id) else { return 0 };
        if !berth.is_kept || (berth.jobs.list().is_empty() && !berth.lasting.has_container()) {
            self.close(session_id).await;
            return 0;
        }
        berth.executor.rest().await;
        let running = berth.jobs.running();
        tokio::spawn(self.clone().expire(session_id.to_owned(), berth));
        running
    }

    async fn expire(self, session_id: String, Berth { jobs, executor, pause, .. }: Berth) -> Option<()> {
        pause.run_until_cancelled(jobs.all_ended()).await?;
        executor.rest().await;
        pause.run_until_cancelled(tokio::time::sleep(IDLE_TIME)).await?;
        if !jobs.shed() {
            self.lock().remove(&session_id);
        }
        executor.close().await;
        Some(())
    }

    pub async fn close(&self, session_id: &str) {
        let Some(berth) = self.lock().remove(session_id) else { return };
        berth.close().await;
    }

    /// Their launchers would undo a change to a protected file there, or their processes make one of their own.
    pub async fn stop_jobs_around(&self, workspace: &Path) {
        let is_near = |berth: &&Berth| {
            berth.workspace.starts_with(workspace) || workspace.starts_with(&berth.workspace)
        };
        let near: Vec<_> =
            self.lock().values().filter(is_near).filter(|berth| berth.jobs.running() > 0).cloned().collect();
        for berth in near {
            berth.jobs.stop_all().await;
            berth.executor.rest().await;
        }
    }

    pub async fn close_all(&self) {
        let berths = std::mem::take(&mut *self.lock());
        futures_util::future::join_all(berths.values().map(Berth::close)).await;
    }

    /// Waits until a job's end calls for a run. `false` if none will, or if one has begun meanwhile.
    pub async fn wake_due(&self, session_id: &str) -> bool {
        let Some(berth) = self.get(session_id).filter(|berth| berth.may_wake && berth.settings.wakes())
        else {
            return false;
        };
        let due = async {
            berth.jobs.call_for_a_turn().await.then_some(())?;
            tokio::time::sleep(Duration::from_millis(berth.settings.wake_coalesce_ms.into())).await;
            Some(())
        };
        berth.pause.run_until_cancelled(due).await.flatten().is_some() && self.count_wake(session_id)
    }

    fn count_wake(&self, session_id: &str) -> bool {
        let mut berths = self.lock();
        let Some(Berth { wakes, settings, may_wake, .. }) = berths.get_mut(session_id) else { return false };
        if !std::mem::take(may_wake) {
            return false;
        }
        wakes.retain(|at| at.elapsed() < HOUR);
        let is_allowed = wakes.len() < settings.max_wakes_per_hour.get().into();
        if !is_allowed {
            tracing::warn!(
                session = session_id,
                "a job's end waits for the next turn: max_wakes_per_hour is reached"
            );
        }
        wakes.extend(is_allowed.then(Instant::now));
        is_allowed
    }
}
