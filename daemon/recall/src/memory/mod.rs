//! One circle's memory: facts that every conversation gets, and entries that a search brings back.

mod entry;
mod facts;
mod recalling;
mod reflection;
mod review;
mod telling;
mod upkeep;

use std::path::PathBuf;
use std::sync::Arc;

use odek_policy::Redactor;

pub use self::entry::{Entry, Kind};
pub use self::facts::Target;
pub use self::recalling::Cue;
pub use self::reflection::{Reflection, json_in};
pub use self::telling::{Asker, Change};
pub use self::upkeep::Statistics;
use crate::passages::{self, Passage};
use crate::settings::MemorySettings;
use crate::{Circle, Found, Query, Recall, RecallError, blocking, files};

const FOLDER: &str = "memory";
const CHATS: &str = "chats";
const ENTRIES: &str = "entries";

#[derive(Clone)]
pub struct Memory {
    recall: Arc<Recall>,
    circle: Circle,
    folder: PathBuf,
    settings: Arc<MemorySettings>,
    redactor: Redactor,
}

impl Recall {
    pub fn memory(self: &Arc<Self>, circle: Circle, settings: MemorySettings, redactor: Redactor) -> Memory {
        Memory {
            recall: Arc::clone(self),
            folder: self.folder_of(&circle),
            circle,
            settings: settings.into(),
            redactor,
        }
    }

    fn folder_of(&self, Circle { profile, chat }: &Circle) -> PathBuf {
        let mut folder = self.home.join(FOLDER);
        folder.extend(profile.iter().flat_map(|name| ["profiles", name]));
        let harmless = |chat: &String| chat.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        folder.extend(chat.iter().flat_map(|chat| [CHATS.into(), harmless(chat)]));
        folder
    }
}

impl Memory {
    /// This one, and if it is the owner's, those of the profile's chats.
    pub fn with_chats(self) -> Vec<Self> {
        let chats = files::children(&self.folder.join(CHATS)).into_iter().map(|folder| {
            let chat = Some(files::stem(&folder).replacen('_', ":", 1));
            Self { circle: Circle { chat, ..self.circle.clone() }, folder, ..self.clone() }
        });
        [self.clone()].into_iter().chain(chats).collect()
    }

    pub fn exists(&self) -> bool {
        self.folder.exists()
    }

    pub fn settings(&self) -> &MemorySettings {
        &self.settings
    }

    fn shelf(&self) -> String {
        format!(
            "memory/{}/{}",
            self.circle.profile.as_deref().unwrap_or(""),
            self.circle.chat.as_deref().unwrap_or("")
        )
    }

    /// Changes when a file is added, removed or replaced, or the facts are edited.
    fn stamp(&self) -> String {
        let paths =
            Target::ALL.map(|target| self.facts_path(target)).into_iter().chain([self.folder.join(ENTRIES)]);
        paths.filter_map(|path| files::stamp(&path)).collect()
    }

    /// Makes the index agree with the files. What waits for review is not in it.
    fn reindex(&self) -> Result<(), RecallError> {
        let mut present = vec![(String::new(), self.stamp())];
        let facts: Vec<_> =
            Target::ALL.into_iter().flat_map(|target| self.facts(target).unwrap_or_default()).collect();
        present.extend(facts.iter().map(|fact| (fact.id.clone(), String::new())));
        present.extend(
            self.entry_paths(None).filter_map(|path| Some((files::stem(&path), files::stamp(&path)?))),
        );
        self.recall.index.mirror(&self.shelf(), present, |id| {
            let entry = facts
                .iter()
                .find(|fact| fact.id == id)
                .cloned()
                .or_else(|| self.entry(id))
                .filter(|entry| !entry.waits);
            let passage = |entry: &Entry, text: &str| Passage {
                place: entry.label(),
                text: self.redactor.redact(text).into(),
                is_foreign: false,
            };
            entry
                .iter()
                .flat_map(|entry| {
                    passages::cut(&entry.text).into_iter().map(move |(_, text)| passage(entry, text))
                })
                .collect()
        })
    }

    /// It looks at no entry unless the folder has changed.
    fn reindex_if_changed(&self) -> Result<(), RecallError> {
        let indexed = self.recall.index.with(|tables| tables.stamp(&self.shelf(), ""))?;
        if indexed == Some(self.stamp()) { Ok(()) } else { self.reindex() }
    }

    pub async fn search(&self, query: &Query) -> Result<Found, RecallError> {
        let this = self.clone();
        blocking(move || this.reindex()).await?;
        self.recall.search(vec![self.shelf()], query).await
    }
}
