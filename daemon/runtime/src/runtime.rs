//! Starts, finds and stops runs.

use std::sync::Arc;
use std::time::Duration;

use odek_core::{Attachment, Choice, Epoch, Record, Session, Spend, Usage, UserMessage};
use odek_exec::{Jobs, UNDONE_FILE};
use odek_models::{Chain, Models};
use odek_proto::Home;
use odek_recall::Recall;
use odek_store::{Loaded, Store};
use odek_undo::Checkpoints;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::berth::Berths;
use crate::budget::{Daily, Purse};
use crate::driver::Driver;
use crate::feed::Feed;
use crate::recalling::Reflections;
use crate::recorder::Recorder;
use crate::registry::{Answers, Registry, Steering};
use crate::setup::{self, Setup, Shared};
use crate::{BudgetSettings, Claim, Presence, RunError, RunHandle, RunRequest, Trail, Watcher};

/// How long a stopping daemon waits for the steps in flight.
const GRACE: Duration = Duration::from_secs(5);

pub struct Runtime {
    pub(crate) home: Home,
    pub(crate) store: Store,
    models: Models,
    daily: Arc<Daily>,
    trail: Trail,
    registry: Registry,
    pub(crate) berths: Berths,
    servers: odek_mcp::Pool,
    recall: Arc<Recall>,
    checkpoints: Arc<Checkpoints>,
    reflections: Reflections,
    stopping: CancellationToken,
    /// The parent of every run's token.
    pub(crate) cancel_all: CancellationToken,
}

impl Runtime {
    pub fn new(home: Home, store: Store) -> Self {
        let (stopping, cancel_all) = (CancellationToken::new(), CancellationToken::new());
        Self {
            models: Models::new(home.clone()),
            daily: Arc::new(Daily::new(store.clone())),
            trail: Trail::new(store.clone()),
            recall: Recall::new(home.path().into(), store.clone()),
            reflections: Reflections::default(),
            checkpoints: Arc::new(Checkpoints::new(home.path().into())),
            home,
            store,
            registry: Registry::default(),
            berths: Berths::default(),
            servers: odek_mcp::Pool::default(),
            stopping,
            cancel_all,
        }
    }

    /// A request that is refused changes nothing. The watcher sees the run from its first event.
    pub async fn start(&self, request: RunRequest) -> Result<(RunHandle, Watcher), RunError> {
        let session_id = request.header.id.clone();
        let claim = self.claim(&session_id)?;
        let Loaded { mut session, len, damaged, .. } = if request.is_new {
            Loaded {
                session: Session::new(&session_id, chrono::Utc::now()),
                damaged: 0,
                last_run_at: 0,
                len: 0,
            }
        } else {
            self.store.load(&session_id).await?
        };

        let is_new = request.is_new;
        let prepared = Box::pin(setup::prepare(request, &session, self.shared())).await;
        // A sandbox that was tried has made the session's folder, which nothing would ever name again.
        let forget =
            |_: &RunError| drop(is_new.then(|| std::fs::remove_dir_all(self.store.files_of(&session_id))));
        let Setup { chain, purse, toolbox, berth, redactor, mut opening, exporter } =
            prepared.inspect_err(forget)?;
        if damaged > 0 {
            opening.push(Record::Notice(format!(
                "{damaged} of this session's records are damaged and were left out"
            )));
        }

        if !is_new {
            opening.extend(self.undone(&session_id).into_iter().map(Record::Notice));
            let _ = std::fs::remove_file(self.store.files_of(&session_id).join(UNDONE_FILE));
        }
        // The same schemas, but those that all runs share.
        if session.epoch.tools == toolbox.specs() {
            session.epoch.tools = toolbox.specs();
        }
        let open_calls = session.open_calls().cloned().collect();
        let journal = Recorder::new(self.store.extend(session, len)?, redactor, self.trail.clone());
        let mut journal = begin(journal, opening, is_new).await?;
        self.reflections.call_off(&session_id);
        if !journal.session().header.temporary {
            self.recall.note_session(&session_id);
        }
        if let Some(notice) = self.berths.enter(&session_id, berth).await {
            journal.append([Record::Notice(notice)]).unwrap_or_else(|error| tracing::warn!("{error}"));
        }
        tracing::info!(
            session = session_id,
            provider = chain.primary().0,
            model = chain.primary().1,
            "run started"
        );
        let (cancel, answers, steering) =
            (self.cancel_all.child_token(), Answers::default(), Steering::default());
        let feed = journal.feed.subscribe();
        let handle = RunHandle {
            session_id,
            cancel: cancel.clone(),
            feed,
            answers: answers.clone(),
            steering: steering.clone(),
            offset: len,
            open_calls,
        };
        let watcher = handle.watch(&self.store)?;
        if let Some(exporter) = exporter {
            self.reflections
                .tasks
                .spawn(exporter.follow(handle.clone(), self.store.reader(&handle.session_id, len)?));
        }
        claim.run_as(handle.clone());
        let (store, stopping) = (self.store.clone(), self.stopping.clone());
        tokio::spawn(
            Driver {
                journal,
                chain,
                purse,
                parked_since: None,
                fingerprinter: Default::default(),
                toolbox,
                berths: self.berths.clone(),
                reflections: self.reflections.clone(),
                store,
                answers,
                steering,
                cancel,
                stopping,
                claim,
            }
            .run(),
        );
        Ok((handle, watcher))
    }

    /// The system prompt and tools that the request would get, and the skills that each message would bring. It asks no model.
    pub async fn rehearse(
        &self,
        request: RunRequest,
        is_small: bool,
        messages: &[UserMessage],
    ) -> Result<(Epoch, Vec<Vec<Attachment>>), RunError> {
        let files = self.store.files_of(&request.header.id);
        let rehearsed = Box::pin(setup::rehearse(request, is_small, messages, self.shared())).await;
        let _ = std::fs::remove_dir_all(files);
        rehearsed
    }

    pub(crate) fn shared(&self) -> Shared<'_> {
        Shared {
            home: self.home.path(),
            models: &self.models,
            daily: &self.daily,
            store: &self.store,
            berths: &self.berths,
            servers: &self.servers,
            recall: &self.recall,
            checkpoints: &self.checkpoints,
        }
    }

    /// Watches a session's latest run, whether or not it has ended.
    pub async fn watch(&self, session_id: &str) -> Result<Watcher, RunError> {
        if let Some(run) = self.run_of(session_id) {
            return self.watch_run(&run);
        }
        let Loaded { last_run_at, len, .. } = self.store.load(session_id).await?;
        Ok(Watcher::new(
            self.store.reader(session_id, last_run_at)?,
            watch::channel(Feed::at(len)).1,
            Vec::new(),
        ))
    }

    /// The background jobs of each session that has any, with its id.
    pub fn jobs(&self) -> Vec<(String, Jobs)> {
        self.berths.jobs()
    }

    /// The changes to protected files that were undone while only the session's background jobs ran.
    pub fn undone(&self, session_id: &str) -> Vec<String> {
        let notes = std::fs::read_to_string(self.store.files_of(session_id).join(UNDONE_FILE));
        notes.unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// Waits until a background job's end calls for resuming the session. `false` if none will.
    pub async fn wake_due(&self, session_id: &str) -> bool {
        self.berths.wake_due(session_id).await
    }

    /// Its user has left it: its background jobs and its container end, and memory sums it up.
    pub async fn retire(&self, session_id: &str) {
        self.reflections.hasten(session_id);
        self.berths.close(session_id).await;
    }

    /// The same for one of which nothing is to stay.
    pub async fn abandon(&self, session_id: &str) {
        self.reflections.call_off(session_id);
        self.berths.close(session_id).await;
    }

    pub fn checkpoints(&self) -> &Arc<Checkpoints> {
        &self.checkpoints
    }

    pub fn recall(&self) -> &Arc<Recall> {
        &self.recall
    }

    pub fn models(&self) -> &Models {
        &self.models
    }

    pub fn trail(&self) -> &Trail {
        &self.trail
    }

    /// Records the answer to a question whose run has not outlived its daemon. Says whether it was still open.
    pub async fn answer_later(
        &self,
        session_id: &str,
        question: &str,
        choice: Choice,
    ) -> Result<bool, RunError> {
        let _claim = self.claim(session_id)?;
        let Loaded { session, len, .. } = self.store.load(session_id).await?;
        let Some(open) = session.open_question(chrono::Utc::now()).filter(|open| open.id == question) else {
            return Ok(false);
        };
        let answer = Record::Answer { call_id: open.call_id.clone(), choice };
        self.append(session, len, answer).await?;
        Ok(self.store.set_waiting(session_id, false).map(|()| true)?)
    }

    /// For a session that has no run.
    pub async fn append_to(&self, session_id: &str, record: Record) -> Result<(), RunError> {
        let _claim = self.claim(session_id)?;
        let Loaded { session, len, .. } = self.store.load(session_id).await?;
        self.append(session, len, record).await
    }

    async fn append(&self, session: Session, len: u64, record: Record) -> Result<(), RunError> {
        let mut journal =
            Recorder::new(self.store.extend(session, len)?, Default::default(), self.trail.clone());
        journal.append([record])?;
        journal.open.sync().await?;
        journal.open.close();
        Ok(())
    }

    /// Fails if today's cap allows nothing more to be spent outside a run.
    pub fn require_allowance(&self, settings: &BudgetSettings) -> Result<(), RunError> {
        let reached = self.daily.gauges(settings, false)?.into_iter().find(|gauge| gauge.is_reached());
        reached.map_or(Ok(()), |gauge| Err(RunError::Exhausted(gauge.complaint())))
    }

    /// Enters in the ledger what was spent outside any run.
    pub fn charge(&self, settings: BudgetSettings, spent: &[Spend]) -> Result<(), RunError> {
        let purse = self.purse(settings);
        let mut paid = spent.iter().filter(|spend| spend.usage != Usage::default());
        Ok(paid.try_for_each(|spend| purse.pay(spend.clone()).map(drop))?)
    }

    /// One request outside any run.
    pub async fn ask_once(
        &self,
        settings: BudgetSettings,
        chain: &mut Chain,
        system: &str,
        text: String,
    ) -> Result<String, RunError> {
        self.purse(settings).ask_aside(chain, system, text).await
    }

    fn purse(&self, settings: BudgetSettings) -> Purse {
        Purse {
            settings,
            daily: Arc::clone(&self.daily),
            presence: Presence::Waiting,
            lineage: Arc::default(),
            job: None,
        }
    }

    /// Another view of a run from its first event.
    pub fn watch_run(&self, run: &RunHandle) -> Result<Watcher, RunError> {
        Ok(run.watch(&self.store)?)
    }

    pub fn run_of(&self, session_id: &str) -> Option<RunHandle> {
        self.registry.run_of(session_id)
    }

    pub fn claim(&self, session_id: &str) -> Result<Claim, RunError> {
        if self.stopping.is_cancelled() { Err(RunError::Stopping) } else { self.registry.claim(session_id) }
    }

    pub fn active_runs(&self) -> usize {
        self.registry.len()
    }

    /// Refuses new runs, and tells the others to stop before their next effect.
    pub fn begin_stop(&self) {
        self.stopping.cancel();
    }

    pub fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    pub async fn stop_begun(&self) {
        self.stopping.cancelled().await;
    }

    /// Returns when every run has ended, by itself or after the grace period.
    pub async fn stop(&self) {
        self.begin_stop();
        let _ = tokio::time::timeout(GRACE, self.registry.emptied()).await;
        self.cancel_all.cancel();
        self.registry.emptied().await;
        let _ = tokio::join!(
            self.berths.close_all(),
            self.servers.close(),
            tokio::time::timeout(GRACE, self.reflections.finish())
        );
    }
}

/// A new session that cannot take its first records is not kept.
async fn begin(mut journal: Recorder, opening: Vec<Record>, is_new: bool) -> Result<Recorder, RunError> {
    if let Err(error) = journal.append(opening) {
        if is_new {
            journal.open.discard().await?
        } else {
            journal.open.close()
        }
        return Err(error.into());
    }
    if !journal.session().header.temporary {
        journal.open.publish();
    }
    Ok(journal)
}
