//! What a journal is good for beyond running: tracing, verifying, exporting, importing and forking.

mod export;
mod fixture;
mod forks;
mod import;
mod trace;
mod verify;

use odek_store::{Records, Store, StoreError};

pub use self::export::Format;
pub use self::forks::{Branch, Forked};
pub use self::verify::Verified;
use crate::{Service, ServiceError};

/// The two texts as a unified diff.
pub(crate) fn diff((old_name, old): (&str, &str), (new_name, new): (&str, &str)) -> String {
    let diff = similar::TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(old, new);
    diff.unified_diff().context_radius(6).missing_newline_hint(false).header(old_name, new_name).to_string()
}

fn entries(mut records: Records) -> impl Iterator<Item = Result<odek_core::Entry, StoreError>> {
    std::iter::from_fn(move || records.read().transpose())
}

impl Service {
    /// With no id, the newest saved session's.
    pub(crate) async fn named_or_newest(&self, id: Option<String>) -> Result<String, ServiceError> {
        match id {
            Some(id) => Ok(id),
            None => Ok(self.store.newest_saved(1).await?.pop().ok_or(ServiceError::NoSessions)?.id),
        }
    }

    async fn read_off_thread<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Store) -> Result<T, ServiceError> + Send + 'static,
    ) -> Result<T, ServiceError> {
        let store = self.store.clone();
        tokio::task::spawn_blocking(move || read(&store)).await?
    }
}
