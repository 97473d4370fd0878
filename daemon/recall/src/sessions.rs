//! Search of all that was said. The journals are indexed when they are first searched, so a run pays nothing.

use std::collections::HashSet;
use std::sync::Arc;

use odek_core::{Entry, Header, Record};
use odek_store::StoreError;

use crate::index::Source;
use crate::passages::{self, Passage};
use crate::{Asker, Circle, Found, Hit, Query, Recall, RecallError, blocking, lock};

const SHELVES: &str = "sessions/";
/// A source with no passages. Where it is missing, the index is new.
const LOOKED_AT_ALL: (&str, &str) = ("marks", "sessions");
const BATCH: usize = 200;

/// Whose sessions a search covers.
pub enum Reach {
    Circle(Circle),
    /// For whoever can read the journals anyway.
    Profile(Option<String>),
}

fn shelf(profile: Option<&str>, chat: Option<&str>) -> String {
    format!("{SHELVES}{}/{}", profile.unwrap_or(""), chat.unwrap_or(""))
}

/// How far a journal has been read.
#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Cursor {
    offset: u64,
    turn: u32,
    is_tainted: bool,
    is_running: bool,
}

impl Cursor {
    fn read(&mut self, Entry { at, record, .. }: Entry, header: &Header) -> Vec<Passage> {
        self.is_tainted |= record.taints();
        self.is_running = !matches!(record, Record::End(_));
        let (who, text, is_foreign) = match record {
            Record::User(message) => {
                self.turn += 1;
                (message.speaker.clone().unwrap_or("user".into()), message.words().to_owned(), header.tainted)
            }
            Record::Reply(reply) => ("assistant".into(), reply.text(), self.is_tainted),
            _ => return Vec::new(),
        };
        let place = format!("turn {}, {who}, {}", self.turn, at.format("%Y-%m-%d %H:%M UTC"));
        passages::cut(&text)
            .into_iter()
            .map(|(_, text)| Passage { place: place.clone(), text: text.into(), is_foreign })
            .collect()
    }
}

impl Asker {
    /// Whether a hit of the search is from the turn that is going on.
    pub fn has_just_said(&self, hit: &Hit) -> bool {
        hit.source == self.session && hit.place.starts_with(&format!("turn {},", self.turn))
    }
}

impl Recall {
    /// Its journal is about to grow.
    pub fn note_session(&self, id: &str) {
        lock(&self.unindexed).iter_mut().for_each(|ids| _ = ids.insert(id.into()));
    }

    pub async fn search_sessions(
        self: &Arc<Self>,
        reach: Reach,
        query: &Query,
    ) -> Result<Found, RecallError> {
        let recall = Arc::clone(self);
        let shelves = blocking(move || recall.catch_up().and_then(|()| recall.shelves_in(reach))).await?;
        let found = self.search(shelves.clone(), query).await?;
        if found.hits.iter().all(|hit| self.store.reader(&hit.source, 0).is_ok()) {
            return Ok(found);
        }
        let recall = Arc::clone(self);
        blocking(move || recall.drop_deleted_sessions()).await?;
        self.search(shelves, query).await
    }

    fn shelves_in(&self, reach: Reach) -> Result<Vec<String>, RecallError> {
        Ok(match reach {
            Reach::Profile(profile) => {
                self.index.with(|tables| tables.shelves_under(&shelf(profile.as_deref(), None)))?
            }
            Reach::Circle(Circle { profile, chat: Some(chat) }) => {
                vec![shelf(profile.as_deref(), Some(&chat))]
            }
            Reach::Circle(Circle { profile, chat: None }) => {
                let chats = [None].into_iter().chain(self.chat_of_owner(profile.as_deref()).map(Some));
                chats.map(|chat| shelf(profile.as_deref(), chat.as_deref())).collect()
            }
        })
    }

    fn catch_up(&self) -> Result<(), RecallError> {
        let _alone = lock(&self.indexing);
        let is_new = self.index.with(|tables| tables.stamp(LOOKED_AT_ALL.0, LOOKED_AT_ALL.1))?.is_none();
        let noted = lock(&self.unindexed).replace(HashSet::new()).filter(|_| !is_new);
        let ids = noted.map_or_else(|| self.store.ids(), |ids| Ok(ids.into_iter().collect()));
        let indexed = ids.map_err(RecallError::from).and_then(|mut ids| {
            // Ids begin with the date, and among equal hits the last indexed comes first.
            ids.sort();
            ids.chunks(BATCH).try_for_each(|ids| self.index_sessions(ids))
        });
        indexed.inspect_err(|_| *lock(&self.unindexed) = None)?;
        let mark = Source { name: LOOKED_AT_ALL.1.into(), ..Source::default() };
        if is_new { self.index.with(|tables| tables.put(LOOKED_AT_ALL.0, &mark)) } else { Ok(()) }
    }

    fn index_sessions(&self, ids: &[String]) -> Result<(), RecallError> {
        let mut sources = Vec::new();
        for id in ids {
            match self.read_on(id) {
                Ok(source) => sources.extend(source),
                Err(RecallError::Store(StoreError::NoSession(_))) => {}
                // One unreadable journal must not hide the others.
                Err(RecallError::Store(error)) => tracing::warn!("{error}"),
                Err(error) => return Err(error),
            }
        }
        self.index.with(|tables| sources.iter().try_for_each(|(shelf, source)| tables.put(shelf, source)))
    }

    /// What the journal has gained, and its shelf.
    fn read_on(&self, id: &str) -> Result<Option<(String, Source)>, RecallError> {
        let header = self.store.header(id)?;
        if header.workspace.as_os_str().is_empty() {
            self.note_session(id);
            return Ok(None);
        } else if header.temporary || header.origin.parent().is_some() {
            return Ok(None);
        }
        let shelf = shelf(header.profile.as_deref(), header.audience.as_deref());
        let stamp = self.index.with(|tables| tables.stamp(&shelf, id))?;
        let mut cursor: Cursor =
            stamp.and_then(|stamp| serde_json::from_str(&stamp).ok()).unwrap_or_default();
        let (start, mut passages) = (cursor.offset, Vec::new());
        if let Some(fork) = header.fork.as_ref().filter(|_| start == 0) {
            // What it shares is found under its parent, while there is one.
            let (mut records, is_orphan) =
                (self.store.records(id)?, self.store.reader(&fork.parent, 0).is_err());
            while let Some(entry) = records.read()?.filter(|_| records.is_inherited()) {
                passages.extend(cursor.read(entry, &header).into_iter().filter(|_| is_orphan));
            }
        }
        let mut reader = self.store.reader(id, start)?;
        while let Some(entry) = reader.next_before(u64::MAX)? {
            passages.extend(cursor.read(entry, &header));
        }
        cursor.offset = reader.offset();
        if cursor.is_running {
            self.note_session(id);
        }
        let stamp = serde_json::json!(cursor).to_string();
        Ok((cursor.offset > start).then(|| {
            (shelf, Source { name: id.into(), stamp, passages, is_addition: start > 0, fault: None })
        }))
    }

    /// Takes the words of sessions that are gone out of the index.
    pub fn drop_deleted_sessions(&self) -> Result<(), RecallError> {
        if !self.index.exists() {
            return Ok(());
        }
        let _alone = lock(&self.indexing);
        let present: HashSet<_> = self.store.ids()?.into_iter().collect();
        self.index.with(|tables| {
            for shelf in tables.shelves_under(SHELVES)? {
                tables
                    .sources(&shelf)?
                    .keys()
                    .filter(|id| !present.contains(*id))
                    .try_for_each(|id| tables.remove(&shelf, id))?;
            }
            Ok(())
        })?;
        self.index.scrub()
    }

    /// The same for one session, which has just been deleted.
    pub fn drop_session(&self, id: &str) -> Result<(), RecallError> {
        if !self.index.exists() {
            return Ok(());
        }
        let _alone = lock(&self.indexing);
        let is_orphan = |fork: &String| {
            self.store.header(fork).is_ok_and(|header| header.fork.is_some_and(|fork| fork.parent == id))
        };
        let ids: Vec<_> = self
            .store
            .forks()?
            .into_iter()
            .filter(is_orphan)
            .inspect(|fork| self.note_session(fork))
            .chain([id.into()])
            .collect();
        self.index.with(|tables| {
            tables
                .shelves_under(SHELVES)?
                .iter()
                .try_for_each(|shelf| ids.iter().try_for_each(|id| tables.remove(shelf, id)))
        })?;
        self.index.scrub()
    }
}
