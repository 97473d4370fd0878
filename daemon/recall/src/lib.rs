//! What odek remembers: skills, memory, past sessions and documents.
//!
//! Each is kept in plain files, with where it came from. One index searches them all, and is rebuilt from them.

mod error;
mod files;
mod front_matter;
mod index;
mod knowledge;
mod memory;
mod passages;
mod search;
mod sessions;
mod settings;
mod skills;
mod words;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use odek_core::Header;
use odek_store::Store;

pub use error::RecallError;
pub use index::{FOLDER as INDEX_FOLDER, Hit};
pub use knowledge::{Document, Indexed, Knowledge};
pub use memory::{Asker, Change, Cue, Entry, Kind, Memory, Reflection, Statistics, Target, json_in};
pub use search::{Found, MOST_HITS, Progress, Query};
pub use sessions::Reach;
pub use settings::RecallSettings;
pub use skills::{Arrival, Listed, Match, Skills, State};

/// Gives the private chat of a profile's owner, as a session's header names it.
pub type OwnersChat = Box<dyn Fn(Option<&str>) -> Option<String> + Send + Sync>;

/// It opens and reads nothing until it is asked to.
pub struct Recall {
    home: PathBuf,
    store: Store,
    index: index::Index,
    shelves: skills::Shelves,
    /// The sessions whose journals may be ahead of the index. `None` until all have been looked at.
    unindexed: Mutex<Option<HashSet<String>>>,
    /// Held while journals are indexed, so that none is added twice.
    indexing: Mutex<()>,
    /// Held while one of the files is read, changed and written back.
    editing: Mutex<()>,
    /// The words of what has been forgotten. They are never written down.
    forgotten: Mutex<Vec<(Circle, Vec<String>)>>,
    pub owners_chat: OnceLock<OwnersChat>,
}

/// Those who share a memory: a profile's owner, or one chat with others.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Circle {
    pub profile: Option<String>,
    /// Absent for the owner, at a terminal and in private chat alike.
    pub chat: Option<String>,
}

impl Recall {
    pub fn new(home: PathBuf, store: Store) -> Arc<Self> {
        let index = index::Index::new(&home);
        let (shelves, unindexed, indexing, editing, forgotten, owners_chat) = Default::default();
        Arc::new(Self { home, store, index, shelves, unindexed, indexing, editing, forgotten, owners_chat })
    }

    pub fn circle(&self, header: &Header) -> Circle {
        let chat = header
            .audience
            .clone()
            .filter(|chat| self.chat_of_owner(header.profile.as_deref()).as_ref() != Some(chat));
        Circle { profile: header.profile.clone(), chat }
    }

    fn chat_of_owner(&self, profile: Option<&str>) -> Option<String> {
        self.owners_chat.get()?(profile)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// All that is not `async` in this crate blocks, and belongs in here.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, RecallError> + Send + 'static,
) -> Result<T, RecallError> {
    tokio::task::spawn_blocking(work).await?
}
