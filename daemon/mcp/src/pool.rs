//! The servers that all runs share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use odek_settings::Sources;
use tokio::sync::watch;

use crate::McpSettings;
use crate::server::{Launch, Server};

const CLOSING: Duration = Duration::from_secs(2);

/// Who has set a server up.
#[derive(PartialEq, Eq, PartialOrd, Ord, Clone)]
pub(crate) enum Owner {
    Profile(Option<String>),
    Project(PathBuf),
}

impl Owner {
    pub fn profile(sources: &Sources) -> Self {
        Self::Profile(sources.profile().map(|profile| profile.name.clone()))
    }
}

type Key = (Owner, String);
type Entry = (Arc<Launch>, Arc<Server>);

#[derive(Default)]
pub struct Pool {
    servers: Mutex<BTreeMap<Key, Entry>>,
    /// Each process holds a receiver until it is gone.
    alive: watch::Sender<()>,
}

impl Pool {
    fn servers(&self) -> MutexGuard<'_, BTreeMap<Key, Entry>> {
        self.servers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A server whose settings have changed ends with the last run that uses it.
    pub(crate) fn server(&self, key: Key, launch: &Arc<Launch>) -> Arc<Server> {
        let mut servers = self.servers();
        let kept = servers.remove(&key).filter(|(earlier, _)| earlier.is_like(launch));
        let server = kept.map_or_else(|| Server::new(self.alive.clone()), |(_, server)| server);
        servers.insert(key, (Arc::clone(launch), Arc::clone(&server)));
        server
    }

    /// Stops the servers of a run's profile and project that its settings no longer have.
    pub fn stop_unlisted(&self, settings: &McpSettings, sources: &Sources, workspace: &Path) {
        let profile = Owner::profile(sources);
        self.stop_where(|(owner, name)| match owner {
            Owner::Profile(_) => *owner == profile && !settings.own.contains_key(name),
            Owner::Project(folder) => folder == workspace && !settings.project.contains_key(name),
        });
    }

    /// Stops a server of `config.json`, of which each profile has its own instance.
    pub fn stop(&self, removed: &str) {
        self.stop_where(|(owner, name)| matches!(owner, Owner::Profile(_)) && name == removed);
    }

    /// To drop them is not enough, since a run may hold them for hours.
    fn stop_where(&self, is_unwanted: impl Fn(&Key) -> bool) {
        for (_, (_, server)) in self.servers().extract_if(.., |key, _| is_unwanted(key)) {
            tokio::spawn(async move { server.close().await });
        }
    }

    /// Returns when the processes have ended.
    pub async fn close(&self) {
        let servers = std::mem::take(&mut *self.servers());
        let closed = async {
            join_all(servers.values().map(|(_, server)| server.close())).await;
            self.alive.closed().await;
        };
        let _ = tokio::time::timeout(CLOSING, closed).await;
    }
}
