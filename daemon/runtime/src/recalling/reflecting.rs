//! Memory's one request of a model, which comes after the turn's answer has gone out.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use odek_core::{Session, Status};
use odek_models::Chain;
use odek_recall::{Memory, Query, Reflection, blocking};
use odek_store::Store;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Mind, lock};
use crate::budget::Purse;
use crate::{RunError, Scope};

/// By session.
#[derive(Clone, Default)]
pub(crate) struct Reflections {
    pending: Arc<Mutex<HashMap<String, Pending>>>,
    /// What goes on after a run, and is given a moment when the daemon stops.
    pub tasks: TaskTracker,
}

struct Pending {
    /// These end the wait for the session's end: the first for nothing, the second for its summary.
    went_on: CancellationToken,
    ended: CancellationToken,
    task: JoinHandle<Option<()>>,
}

struct Reflector {
    mind: Arc<Mind>,
    memory: Memory,
    chain: Chain,
    purse: Purse,
}

impl Reflections {
    /// Extended memory thinks after each turn. Otherwise a session is summarised once it has ended.
    pub fn after_turn(
        &self,
        mind: Arc<Mind>,
        session: &Session,
        store: Store,
        mut chain: Chain,
        purse: Purse,
    ) {
        let is_users = session.status() == Some(Status::Ok)
            && session.header.origin.job().is_none()
            && !session.header.tainted;
        let Some(memory) = mind
            .memory
            .clone()
            .filter(|memory| is_users && (memory.settings().extended.enabled || memory.summarises(session)))
        else {
            return;
        };
        let at_once = memory.settings().extended.enabled.then(|| memory.reflection(session)).flatten();
        let (id, mut pending) = (session.header.id.clone(), lock(&self.pending));
        pending.retain(|_, pending| !pending.task.is_finished());
        let (earlier, went_on, ended) =
            (pending.remove(&id), CancellationToken::new(), CancellationToken::new());
        let (waits, key) = ((went_on.clone(), ended.clone()), id.clone());
        chain.forget_history();
        let reflector = Box::new(Reflector { mind, memory, chain, purse });
        let task = self.tasks.spawn(async move {
            // A correction must not be stored before what it corrects.
            if let Some(earlier) = earlier {
                let _ = earlier.task.await;
            }
            let reflection = match at_once {
                Some(reflection) => reflection,
                None => reflector.at_the_end(&id, &store, waits).await?,
            };
            Box::pin(reflector.reflect(reflection))
                .await
                .map_err(|error| tracing::warn!(session = id, "memory took nothing from this turn: {error}"))
                .ok()
        });
        pending.insert(key, Pending { went_on, ended, task });
    }

    /// The session has a new turn, or is being deleted.
    pub fn call_off(&self, session_id: &str) {
        lock(&self.pending).get(session_id).into_iter().for_each(|pending| pending.went_on.cancel());
    }

    pub fn hasten(&self, session_id: &str) {
        lock(&self.pending).get(session_id).into_iter().for_each(|pending| pending.ended.cancel());
    }

    /// Waits for those that are under way. A session that has not ended is summarised after its next turn.
    pub async fn finish(&self) {
        lock(&self.pending).values().for_each(|pending| pending.went_on.cancel());
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Reflector {
    async fn at_the_end(
        &self,
        id: &str,
        store: &Store,
        (went_on, ended): (CancellationToken, CancellationToken),
    ) -> Option<Reflection> {
        let idle = tokio::time::sleep(Duration::from_mins(self.memory.settings().idle_minutes.into()));
        tokio::select! {
            biased;
            () = ended.cancelled() => {}
            () = went_on.cancelled() => return None,
            () = idle => {}
        }
        self.memory.reflection(&Box::pin(store.load(id)).await.ok()?.session)
    }

    async fn reflect(self: Box<Self>, reflection: Reflection) -> Result<(), RunError> {
        let (Self { mind, memory, mut chain, purse }, reflection) = (*self, Arc::new(reflection));
        let (own, asked) = (memory.clone(), Arc::clone(&reflection));
        let (system, text) = blocking(move || own.question(&asked)).await?;
        let reply = purse.ask_aside(&mut chain, &system, text).await?;
        let (own, is_suspect) = (memory.clone(), mind.objection(Scope::Memory, &reply).await.is_some());
        let atoms = blocking(move || own.absorb(&reflection, &reply, is_suspect)).await?;
        Ok(memory
            .associate(
                atoms,
                Query { text: String::new(), limit: 0, embedder: mind.embedders.memory.clone() },
            )
            .await?)
    }
}
