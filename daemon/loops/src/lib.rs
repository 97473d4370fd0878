//! Loops, which work toward a contract until a separate reviewer approves, and replay, which holds
//! recorded runs against scenarios. Both judge a run by its journal, and never build an agent.

mod contract;
mod drive;
mod error;
mod json;
pub mod replay;
mod review;
mod state;
mod transcript;
mod tree;
mod verdict;

use std::sync::Arc;

use odek_service::Service;
use odek_store::Store;
use sha2::{Digest, Sha256};
use tokio_util::task::TaskTracker;

pub use drive::{Budget, Listed, NewLoop, Spent};
pub use error::LoopError;
pub use json::Fault;
pub use review::{Attestation, Reviewed};
pub use state::{Actor, Approval, Lease, LoopName, LoopStatus, Opening, Progress, Repair, Review, State};
pub use verdict::Verdict;

pub struct Loops {
    service: Arc<Service>,
    driven: drive::Driven,
    drivers: TaskTracker,
}

impl Loops {
    /// Takes up the loops that the last daemon left running.
    pub fn start(service: Arc<Service>) -> Arc<Self> {
        let loops = Arc::new(Self { service, driven: drive::Driven::default(), drivers: TaskTracker::new() });
        loops.take_up_marked();
        loops
    }

    /// Returns once no loop is in the middle of a write. The service must have begun to stop.
    pub async fn wind_down(&self) {
        self.drivers.close();
        self.drivers.wait().await;
    }

    /// For work that locks, syncs or hashes files.
    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> Result<T, LoopError> + Send + 'static,
    ) -> Result<T, LoopError> {
        let store = self.service.store().clone();
        tokio::task::spawn_blocking(move || work(&store)).await?
    }
}

fn hash_of(bytes: impl AsRef<[u8]>) -> String {
    named_hash(Sha256::new_with_prefix(bytes))
}

fn named_hash(hasher: Sha256) -> String {
    format!("sha256:{}", hex::encode(hasher.finalize()))
}

/// Short enough for a folder's name, and still too long to collide.
fn key_of(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..16])
}
