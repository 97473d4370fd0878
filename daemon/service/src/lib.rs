//! Each user operation, written once for every surface. It knows no transport.

mod approvals;
mod attached;
mod audit;
mod background;
mod backup;
mod compose;
mod config;
mod configuring;
mod consent;
mod conversation;
mod delegation;
mod delivery;
mod display;
mod doctor;
mod error;
mod events;
mod history;
mod import;
mod inspection;
mod job_edits;
mod jobs;
mod journal;
mod locating;
mod maintenance;
mod media;
mod mentions;
mod models;
mod owned;
mod policy;
mod profiles;
mod recall;
pub mod release;
mod runs;
mod saying;
mod servers;
mod sessions;
mod settings;
pub mod slash;
mod spending;
mod switch;
mod tool_switches;
mod transcript;
mod undo;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use odek_core::Origin;
use odek_proto::Home;
use odek_runtime::Runtime;
use odek_schedule::{Destination, Scheduler, Surroundings};
use odek_settings::{Environment, Sources};
use odek_store::{Store, StoreError};

pub use approvals::{Answered, Pending, scope};
pub use attached::Attached;
pub use audit::Search;
pub use background::BackgroundJob;
pub use backup::restore;
pub use compose::{Draft, image};
pub use configuring::{ConfigError, Saved, Setting};
pub use consent::Consent;
pub use conversation::Standing;
pub use delegation::{Assignment, Report};
pub use display::{DisplaySettings, InteractionMode};
pub use error::ServiceError;
pub use events::EventTarget;
pub use import::{Import, ImportError, Imported, Item, Outcome, protect_shared_home};
pub use jobs::{AddedJob, NewJob};
pub use journal::{Branch, Forked, Format, Verified};
pub use models::ModelChain;
pub use odek_models::{AccountQuota, Catalog};
pub use policy::Checked;
pub use profiles::Inspected;
pub use recall::{MemoryAction, Queue, Review, Risk, SkillAction};
pub use runs::{Hosted, Start, Turn};
pub use saying::{Accepted, Said};
pub use servers::ListedServer;
pub use sessions::{Cleaned, Listed};
pub use settings::SurfaceCheck;
pub use spending::{Spending, Stats};
pub use tool_switches::ToolSwitch;
pub use transcript::{Excerpt, RunState};
pub use undo::{Undo, Undone, UndoneFile};

pub struct Service {
    home: Home,
    store: Store,
    runtime: Arc<Runtime>,
    scheduler: Arc<Scheduler>,
    /// The daemon's own, which is all that jobs have.
    environment: Environment,
    switch: switch::Switch,
    surfaces: SurfaceCheck,
    is_restarting: AtomicBool,
}

/// Who asks, and from where.
#[derive(Clone)]
pub struct Caller {
    pub origin: Origin,
    pub directory: PathBuf,
    pub environment: Environment,
    /// The highest layer of settings.
    pub options: serde_json::Value,
}

impl Caller {
    /// As a surface of the daemon's own names it.
    fn profile(&self) -> Option<&str> {
        self.options["profile"].as_str().filter(|name| !name.is_empty())
    }
}

impl Service {
    pub fn open(home: Home, surfaces: SurfaceCheck) -> Result<Self, ServiceError> {
        let store = Store::open(home.path())?;
        let runtime = Arc::new(Runtime::new(home.clone(), store.clone()));
        let is_systemds = |name: &str| {
            ["NOTIFY_SOCKET", "WATCHDOG_", "LISTEN_"].iter().any(|start| name.starts_with(start))
        };
        let environment: Environment =
            Environment::of_process().iter().filter(|(name, _)| !is_systemds(name)).collect();
        let around = Surroundings::new(
            home.clone(),
            store.clone(),
            Arc::clone(&runtime),
            environment.clone(),
            Arc::new(move |sources| settings::check(sources, surfaces)),
        );
        let scheduler = Scheduler::new(around);
        let asked = Arc::downgrade(&scheduler);
        let _ = runtime
            .recall()
            .owners_chat
            .set(Box::new(move |profile| owners_private_chat(&*asked.upgrade()?, profile)));
        Ok(Self {
            scheduler,
            runtime,
            environment,
            switch: switch::Switch::new(&home),
            surfaces,
            is_restarting: AtomicBool::new(false),
            home,
            store,
        })
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    pub fn scheduler(&self) -> &Arc<Scheduler> {
        &self.scheduler
    }

    /// The daemon, acting for itself.
    pub fn own_caller(&self, directory: &Path, profile: Option<&str>) -> Caller {
        let (origin, environment) = (Origin("daemon".into()), self.environment.clone());
        Caller {
            origin,
            directory: directory.into(),
            environment,
            options: serde_json::json!({"profile": profile.unwrap_or("")}),
        }
    }

    /// Has the daemon stop and come back.
    pub fn restart(&self) {
        self.is_restarting.store(true, Ordering::Relaxed);
        self.runtime.begin_stop();
    }

    pub fn is_restarting(&self) -> bool {
        self.is_restarting.load(Ordering::Relaxed)
    }

    /// Ends every run and leaves the store with nothing to recover.
    pub async fn stop(&self) -> Result<(), ServiceError> {
        self.runtime.stop().await;
        self.scheduler.stop().await;
        Ok(self.store.commit().await?)
    }

    /// For reading that may take long enough to hold up the runs.
    async fn off_thread<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Store) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, ServiceError> {
        let store = self.store.clone();
        Ok(tokio::task::spawn_blocking(move || read(&store)).await??)
    }

    pub fn sources(&self, caller: Caller, workspace: &Path) -> Result<Sources, ServiceError> {
        Ok(Sources::load(self.home.path(), workspace, caller.environment, caller.options)?)
    }
}

/// A group that is named as the owner's chat still has other members.
fn owners_private_chat(scheduler: &Scheduler, profile: Option<&str>) -> Option<String> {
    let chat = scheduler.reachable(&Destination::Owner, profile).ok()?;
    chat.audience().filter(|_| matches!(chat, Destination::Telegram { chat_id: Some(1..), .. }))
}
