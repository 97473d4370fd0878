//! The servers that all runs share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::watch;

use crate::server::{Launch, Server};

const CLOSING: Duration = Duration::from_secs(2);

/// The profile or the project that has set a server up, and its name there.
type Key = (String, String);
type Entry = (Arc<Launch>, Arc<Server>);

#[derive(Default)]
pub struct Pool {
    servers: Mutex<BTreeMap<Key, Entry>>,
    /// Each process holds a receiver until it is gone.
    alive: watch::Sender<()>,
}

impl Pool {
    /// A server whose settings have changed ends with the last run that uses it.
    pub(crate) fn server(&self, key: Key, launch: &Arc<Launch>) -> Arc<Server> {
        let mut servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = servers.remove(&key).filter(|(earlier, _)| earlier.is_like(launch));
        let server = kept.map_or_else(|| Server::new(self.alive.clone()), |(_, server)| server);
        servers.insert(key, (Arc::clone(launch), Arc::clone(&server)));
        server
    }

    /// Returns when the processes have ended.
    pub async fn close(&self) {
        let servers = std::mem::take(&mut *self.servers.lock().unwrap_or_else(PoisonError::into_inner));
        let closed = async {
            join_all(servers.values().map(|(_, server)| server.close())).await;
            self.alive.closed().await;
        };
        let _ = tokio::time::timeout(CLOSING, closed).await;
    }
}
