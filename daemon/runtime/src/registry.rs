//! Which sessions are in use. It lives in memory only, so a crash leaves no lock behind.

use std::collections::HashMap;
use std::sync::Arc;

use odek_core::{Choice, ToolCall, UserMessage};
use odek_store::{Store, StoreError};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::feed::Feed;
use crate::{RunError, Watcher};

/// A session that is claimed but has no run, as while it is trimmed, maps to `None`.
type Claims = HashMap<String, Option<RunHandle>>;

/// The id of the question that a run waits on, and its answer once there is one.
pub(crate) type Answers = watch::Sender<Option<(String, Option<Choice>)>>;

/// What the user has said since the last step.
pub(crate) type Steering = watch::Sender<Vec<UserMessage>>;

#[derive(Clone, Default)]
pub(crate) struct Registry(watch::Sender<Claims>);

/// The sole right to change a session, until dropped.
pub struct Claim {
    registry: Registry,
    id: String,
}

#[derive(Clone)]
pub struct RunHandle {
    pub(crate) session_id: String,
    pub(crate) cancel: CancellationToken,
    pub(crate) feed: watch::Receiver<Feed>,
    pub(crate) answers: Answers,
    pub(crate) steering: Steering,
    /// Where the run begins in the journal, and the calls that it took over.
    pub(crate) offset: u64,
    pub(crate) open_calls: Arc<[ToolCall]>,
}

impl Registry {
    pub fn claim(&self, id: &str) -> Result<Claim, RunError> {
        let claimed = self
            .0
            .send_if_modified(|claims| !claims.contains_key(id) && claims.insert(id.into(), None).is_none());
        if claimed {
            Ok(Claim { registry: self.clone(), id: id.into() })
        } else {
            Err(RunError::Busy(id.into()))
        }
    }

    pub fn run_of(&self, id: &str) -> Option<RunHandle> {
        self.0.borrow().get(id).cloned().flatten()
    }

    pub fn len(&self) -> usize {
        self.0.borrow().len()
    }

    pub async fn emptied(&self) {
        let _ = self.0.subscribe().wait_for(HashMap::is_empty).await;
    }
}

impl Claim {
    pub(crate) fn run_as(&self, run: RunHandle) {
        self.registry.0.send_modify(|claims| drop(claims.insert(self.id.clone(), Some(run))));
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.registry.0.send_modify(|claims| drop(claims.remove(&self.id)));
    }
}

impl RunHandle {
    pub(crate) fn watch(&self, store: &Store) -> Result<Watcher, StoreError> {
        Ok(Watcher::new(
            store.reader(&self.session_id, self.offset)?,
            self.feed.clone(),
            self.open_calls.to_vec(),
        ))
    }

    /// Stops the run and keeps its finished steps.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// Says whether the run was waiting on that question. The first answer counts.
    pub fn answer(&self, question: &str, choice: Choice) -> bool {
        self.answers.send_if_modified(|asked| match asked {
            Some((id, answer @ None)) if id == question => answer.replace(choice).is_none(),
            _ => false,
        })
    }

    /// The model gets the message after its next tool calls. If the run ends first, no record has it.
    pub fn steer(&self, message: UserMessage) {
        self.steering.send_modify(|messages| messages.push(message));
    }

    /// Waits until it has a question, as a run that has just been resumed soon will.
    pub async fn asking(&self) {
        let _ = self.answers.subscribe().wait_for(Option::is_some).await;
    }

    pub fn is_asking(&self) -> bool {
        self.answers.borrow().is_some()
    }

    pub fn is_parked(&self) -> bool {
        self.feed.borrow().parked
    }

    pub async fn ended(&mut self) {
        let _ = self.feed.wait_for(|feed| feed.closed.is_some()).await;
    }
}
