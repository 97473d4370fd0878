//! Starting and stopping the daemon's loops, and taking them up again after a restart.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use odek_service::Caller;
use odek_settings::stored;
use tokio_util::sync::CancellationToken;

use super::driver::{Driver, Halt};
use super::plan::Plan;
use super::{Listed, NewLoop};
use crate::state::{Book, Place};
use crate::{LoopError, LoopName, Loops};

const MOST_AT_ONCE: usize = 16;
const MARK_VERSION: u32 = 1;
const NEEDS_CLIENT: &str = "the daemon was restarted, and the ODEK_* variables that set the loop up are gone";

/// The loops that have a driver.
#[derive(Default)]
pub(crate) struct Driven(Mutex<Vec<Handle>>);

#[derive(Clone)]
struct Handle {
    name: LoopName,
    changes_files: bool,
    stop: CancellationToken,
    ended: CancellationToken,
}

/// The sole right to drive a loop, until dropped.
pub(super) struct Seat {
    pub loops: Arc<Loops>,
    handle: Handle,
}

impl Driven {
    fn handles(&self) -> MutexGuard<'_, Vec<Handle>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn of(&self, name: &LoopName) -> Option<Handle> {
        self.handles().iter().find(|handle| handle.name == *name).cloned()
    }

    pub fn has(&self, name: &LoopName) -> bool {
        self.of(name).is_some()
    }
}

impl Seat {
    fn take(loops: &Arc<Loops>, name: &LoopName, plan: &Plan) -> Result<Self, LoopError> {
        let (mut handles, changes_files) = (loops.driven.handles(), !plan.watch);
        // Two workers in one folder would spoil each other's reviews.
        let is_rival = |other: &&Handle| {
            other.name == *name || (changes_files && other.changes_files && other.name.root == name.root)
        };
        if let Some(rival) = handles.iter().find(is_rival) {
            return Err(LoopError::Driven(rival.name.slug.clone()));
        } else if handles.len() >= MOST_AT_ONCE {
            return Err(LoopError::TooMany(MOST_AT_ONCE));
        }
        let (stop, ended) = (CancellationToken::new(), CancellationToken::new());
        let handle = Handle { name: name.clone(), changes_files, stop, ended };
        handles.push(handle.clone());
        Ok(Self { loops: Arc::clone(loops), handle })
    }

    pub async fn stopped(&self) {
        self.handle.stop.cancelled().await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.loops.driven.handles().retain(|other| other.name != self.handle.name);
        self.handle.ended.cancel();
    }
}

pub(super) fn mark(place: &Place) -> Result<(), LoopError> {
    stored::write(&place.mark(), MARK_VERSION, &place.name).map_err(LoopError::io("write", &place.mark()))
}

impl Loops {
    /// Starts a new loop, or goes on with one that is paused or blocked.
    pub async fn launch(
        self: &Arc<Self>,
        caller: Caller,
        name: LoopName,
        new: NewLoop,
    ) -> Result<Listed, LoopError> {
        let (loops, place) = (Arc::clone(self), self.idle_place(name)?);
        let request = Box::pin(self.consider(place.clone(), caller, new)).await?;
        let seat = Seat::take(self, &place.name, &request.plan)?;
        // In a task of its own, so that a client which goes away leaves no lease without a driver.
        let holding = self.drivers.spawn(async move {
            let driver =
                Driver::new(seat, request.place.clone(), request.plan.clone(), request.caller.clone());
            loops.hold(request).await.map(|()| drop(loops.drivers.spawn(driver.run())))
        });
        holding.await??;
        self.show(place.name).await
    }

    /// Pauses a loop, keeping its run's finished steps. Returns once it has stopped.
    pub async fn stop(&self, name: LoopName) -> Result<Listed, LoopError> {
        let name = self.place(name)?.name;
        match self.driven.of(&name) {
            Some(handle) => handle.stop.cancel(),
            None => return Err(LoopError::NotDriven(self.show(name).await?.slug)),
        }
        self.wait(name).await
    }

    /// Returns once the daemon no longer runs the loop.
    pub async fn wait(&self, name: LoopName) -> Result<Listed, LoopError> {
        let name = self.place(name)?.name;
        if let Some(handle) = self.driven.of(&name) {
            handle.ended.cancelled().await;
        }
        self.show(name).await
    }

    /// Forgets a loop, however damaged. Its sessions stay.
    pub async fn remove(&self, name: LoopName) -> Result<(), LoopError> {
        let place = self.idle_place(name)?;
        let exists = place.history().exists() || place.snapshot().exists();
        self.off_thread(move |_| if exists { place.remove() } else { Err(place.missing()) }).await
    }

    /// With no loops, this is one look at a folder. Each seat is taken before any client is served.
    pub(crate) fn take_up_marked(self: &Arc<Self>) {
        for mark in fs::read_dir(Place::marks(self.service.home().path())).into_iter().flatten().flatten() {
            self.take_up(&mark.path())
                .unwrap_or_else(|error| tracing::error!("cannot go on with a loop: {error}"));
        }
    }

    fn take_up(self: &Arc<Self>, mark: &Path) -> Result<(), LoopError> {
        let Some(name) = stored::read(mark, MARK_VERSION).map_err(LoopError::io("use", mark))? else {
            return Ok(());
        };
        let place = self.place(name)?;
        let plan = Plan::read(&place)?.ok_or_else(|| place.missing())?;
        let caller =
            Caller { options: plan.options.clone(), ..self.service.own_caller(&place.name.root, None) };
        let (loops, seat) = (Arc::clone(self), Seat::take(self, &place.name, &plan)?);
        let (id, needs_client) = (plan.id.clone(), plan.needs_client);
        let (driver, mark) = (Driver::new(seat, place.clone(), plan, caller), place.mark());
        self.drivers.spawn(async move {
            match loops.off_thread(move |_| Ok(Book::recover(place)?.state()?.is_held_by(&id))).await {
                Ok(true) if needs_client => driver.finish(Halt::Paused(NEEDS_CLIENT.into())).await,
                Ok(true) => Box::pin(driver.run()).await,
                Ok(false) => drop(fs::remove_file(mark)),
                Err(error) => tracing::error!("cannot go on with a loop: {error}"),
            }
        });
        Ok(())
    }
}
