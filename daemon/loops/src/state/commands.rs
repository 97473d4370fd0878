//! `odek state`: a loop that the user or a script takes through its steps.

use std::path::PathBuf;

use chrono::Utc;
use odek_store::Store;
use serde::{Deserialize, Serialize};

use super::import::Imported;
use super::{Action, Book, LoopName, LoopStatus, Place, Progress, State, Terms};
use crate::contract::Contract;
use crate::{LoopError, Loops, review};

pub(crate) const MOST_ITERATIONS: u32 = 6;
const LEASE_SECONDS: u32 = 3600;
const MOST_LEASE_DAYS: u32 = 30;
const MAX_ID_BYTES: usize = 200;
const MAX_TEXT_BYTES: usize = 4096;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Actor {
    /// An action that is sent again under its id is not done again.
    pub action_id: String,
    pub session_id: String,
}

pub struct Opening {
    pub contract: PathBuf,
    /// A migrated loop may bring these.
    pub git_baseline: Option<String>,
    pub planned_iterations: Option<u32>,
}

#[derive(Clone, Copy, Default)]
pub struct Repair {
    pub release_lock: bool,
    pub truncate_tail: bool,
}

impl Actor {
    /// For an action that nobody will send again.
    pub(crate) fn once(session_id: &str) -> Self {
        Self { action_id: Store::new_id(), session_id: session_id.into() }
    }

    fn checked(self) -> Result<Self, LoopError> {
        require_text("--session-id", &self.session_id, MAX_ID_BYTES)?;
        require_text("--action-id", &self.action_id, MAX_ID_BYTES).map(|()| self)
    }
}

fn require_text(flag: &str, text: &str, most: usize) -> Result<(), LoopError> {
    let fits = !text.trim().is_empty() && text.len() <= most;
    fits.then_some(()).ok_or_else(|| LoopError::invalid(format!("{flag} needs 1 to {most} bytes of text")))
}

pub(crate) fn require_iterations(flag: &str, planned: Option<u32>, most: u32) -> Result<u32, LoopError> {
    let planned = planned.filter(|planned| (1..=most).contains(planned));
    planned.ok_or_else(|| LoopError::invalid(format!("{flag} must be from 1 to {most}")))
}

impl Opening {
    fn terms(self, place: &Place) -> Result<Terms, LoopError> {
        let git_baseline = self.git_baseline.unwrap_or_default();
        require_text("--git-baseline", &git_baseline, MAX_ID_BYTES)?;
        let planned = require_iterations("--planned-iterations", self.planned_iterations, MOST_ITERATIONS)?;
        Ok(Terms::new(place, Contract::read(&place.name.root, &self.contract)?, git_baseline, planned))
    }
}

impl Terms {
    pub fn new(place: &Place, contract: Contract, git_baseline: String, planned_iterations: u32) -> Self {
        let LoopName { root, slug } = place.name.clone();
        let (contract_path, contract_hash) = (contract.path, contract.hash);
        Self { slug, root, contract_path, contract_hash, git_baseline, planned_iterations }
    }
}

impl Action {
    pub fn resuming(contract: Contract, lease_seconds: u32, planned: Option<u32>) -> Result<Self, LoopError> {
        if !(1..=MOST_LEASE_DAYS * 86_400).contains(&lease_seconds) {
            return Err(LoopError::invalid(format!("--lease must be from 1s to {MOST_LEASE_DAYS}d")));
        }
        Ok(Self::Resumed { contract_path: contract.path, lease_seconds, planned_iterations: planned })
    }
}

impl Book {
    pub fn begin(place: Place, actor: Actor, action: Action) -> Result<State, LoopError> {
        place.create_folders()?;
        Self::open(place)?.commit_if(actor, action, |book| book.place.pin_ignored())
    }

    /// The one way to `completed`: the evidence is weighed again at that moment.
    pub fn record(&mut self, store: &Store, actor: Actor, progress: Progress) -> Result<State, LoopError> {
        let completes = progress.status == Some(LoopStatus::Completed);
        self.commit_if(actor, Action::Recorded(progress), |book| match completes {
            true => review::require_approval(book, store),
            false => Ok(()),
        })
    }
}

impl Loops {
    pub(crate) fn place(&self, name: LoopName) -> Result<Place, LoopError> {
        Place::new(self.service.home().path(), name)
    }

    /// While the daemon runs a loop, nobody else changes it.
    pub(crate) fn idle_place(&self, name: LoopName) -> Result<Place, LoopError> {
        let place = self.place(name)?;
        if self.driven.has(&place.name) { Err(LoopError::Driven(place.name.slug)) } else { Ok(place) }
    }

    pub async fn init(&self, name: LoopName, actor: Actor, opening: Opening) -> Result<State, LoopError> {
        let (place, actor) = (self.idle_place(name)?, actor.checked()?);
        self.off_thread(move |_| {
            Book::begin(place.clone(), actor, Action::Initialized(opening.terms(&place)?))
        })
        .await
    }

    /// Takes the lease, or renews one's own.
    pub async fn resume(
        &self,
        name: LoopName,
        actor: Actor,
        contract: Option<PathBuf>,
        lease_seconds: Option<u32>,
    ) -> Result<State, LoopError> {
        let (place, actor) = (self.idle_place(name)?, actor.checked()?);
        self.off_thread(move |_| {
            let mut book = Book::open(place)?;
            let contract = Contract::approved(book.state()?, contract.as_deref())?;
            book.commit(actor, Action::resuming(contract, lease_seconds.unwrap_or(LEASE_SECONDS), None)?)
        })
        .await
    }

    pub async fn record(&self, name: LoopName, actor: Actor, progress: Progress) -> Result<State, LoopError> {
        let (place, actor) = (self.idle_place(name)?, actor.checked()?);
        let Progress { completed_step, blocking_cause, feedback, .. } = &progress;
        for (flag, text) in [
            ("--completed-step", completed_step),
            ("--blocking-cause", blocking_cause),
            ("feedback", feedback),
        ] {
            text.iter().try_for_each(|text| require_text(flag, text, MAX_TEXT_BYTES))?;
        }
        self.off_thread(move |store| Book::open(place)?.record(store, actor, progress)).await
    }

    pub async fn release(&self, name: LoopName, actor: Actor) -> Result<State, LoopError> {
        let (place, actor) = (self.idle_place(name)?, actor.checked()?);
        let action = Action::Released { status: None, blocking_cause: None };
        self.off_thread(move |_| Book::open(place)?.commit(actor, action)).await
    }

    pub async fn inspect(&self, name: LoopName) -> Result<State, LoopError> {
        let place = self.place(name)?;
        self.off_thread(move |_| Book::open(place)?.state().cloned()).await
    }

    /// Rebuilds the snapshot from the history.
    pub async fn repair(&self, name: LoopName, repair: Repair) -> Result<State, LoopError> {
        let place = self.idle_place(name)?;
        self.off_thread(move |_| {
            let mut book = Book::open_history(place)?;
            if !repair.release_lock {
                book.state()?.require_free(None, Utc::now())?;
            }
            if repair.truncate_tail {
                book.drop_torn_line()?
            } else {
                book.require_whole()?
            }
            if repair.release_lock && book.state()?.lease.is_some() {
                return book.commit(Actor::once("repair"), Action::Repaired { release_lock: true });
            }
            book.write_snapshot().and_then(|()| book.state().cloned())
        })
        .await
    }

    /// Opens a loop where an older snapshot has left off, and leaves that file as it is.
    pub async fn migrate(
        &self,
        name: LoopName,
        actor: Actor,
        opening: Opening,
        from: Option<PathBuf>,
        is_approved: bool,
    ) -> Result<State, LoopError> {
        let (place, actor) = (self.idle_place(name)?, actor.checked()?);
        if !is_approved {
            return Err(LoopError::ApprovalRequired);
        }
        self.off_thread(move |_| {
            let old = Imported::read(&place.name, from.as_deref())?;
            let git_baseline = old.git_baseline.clone().or(opening.git_baseline);
            let planned_iterations = opening.planned_iterations.or(old.planned_iterations);
            let terms = Opening { git_baseline, planned_iterations, ..opening }.terms(&place)?;
            if old.contract_hash.as_ref().is_some_and(|hash| *hash != terms.contract_hash) {
                return Err(LoopError::ContractChanged(terms.contract_path));
            }
            Book::begin(place, actor, Action::Migrated { terms, progress: old.progress() })
        })
        .await
    }
}
