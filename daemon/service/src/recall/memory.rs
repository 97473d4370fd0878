//! The user's hand on memory. The owner's reaches into that of each chat too.

use odek_core::Header;
use odek_recall::{Circle, Entry, Found, Kind, Memory, RecallError, Statistics, blocking};

use super::View;
use crate::slash::{Seat, literal};
use crate::{Caller, Service, ServiceError};

const MOST_IN_CHAT: usize = 40;

#[derive(Clone, Copy)]
pub enum Queue {
    All,
    /// All that waits for review.
    Waiting,
    /// The atoms among that, and the traits.
    Quarantine,
    Traits,
    Nudges,
}

#[derive(Clone, Copy)]
pub enum MemoryAction {
    /// An entry that waits, or all those of a session.
    Promote,
    /// By its id, or a part of its text.
    Forget,
    Pin,
    /// These take only a trait.
    Confirm,
    Reject,
}

impl Queue {
    fn of(self, memory: &Memory) -> Result<Vec<Entry>, RecallError> {
        let is_wanted = |entry: &Entry| match self {
            Self::All | Self::Nudges => true,
            Self::Waiting => entry.waits,
            Self::Quarantine => entry.waits && entry.kind == Kind::Atom,
            Self::Traits => entry.kind == Kind::Trait,
        };
        Ok(if matches!(self, Self::Nudges) {
            memory.nudges()
        } else {
            memory.list()?.into_iter().filter(is_wanted).collect()
        })
    }
}

impl MemoryAction {
    fn on(self, memory: &Memory, id: &str) -> Result<Vec<Entry>, RecallError> {
        let is_wanted =
            |entry: &Entry| !matches!(self, Self::Confirm | Self::Reject) || entry.kind == Kind::Trait;
        match self {
            Self::Promote | Self::Confirm => memory.promote(id, is_wanted),
            Self::Forget | Self::Reject => memory.forget(id, is_wanted).map(|entry| vec![entry]),
            Self::Pin => memory.pin(id).map(|entry| vec![entry]),
        }
    }
}

impl Service {
    fn memory(&self, view: &View, chat: Option<String>) -> Memory {
        let header =
            Header { profile: view.profile().map(str::to_owned), audience: chat, ..Header::default() };
        let circle: Circle = self.runtime.recall().circle(&header);
        self.runtime.recall().memory(circle, view.settings.memory.clone(), view.redactor.clone())
    }

    /// That chat's, or with none the owner's and then each chat's.
    fn memories(&self, caller: &Caller, chat: Option<String>) -> Result<Vec<Memory>, ServiceError> {
        let (is_one, memory) = (chat.is_some(), self.memory(&self.view(caller)?, chat));
        Ok(if is_one { vec![memory] } else { memory.with_chats() })
    }

    pub async fn remembered(
        &self,
        caller: Caller,
        chat: Option<String>,
        queue: Queue,
    ) -> Result<Vec<Entry>, ServiceError> {
        let all = self.memories(&caller, chat)?;
        Ok(blocking(move || all.iter().map(|memory| queue.of(memory)).collect::<Result<Vec<_>, _>>())
            .await?
            .concat())
    }

    /// It acts on the first memory that has such an entry, and returns what it has changed.
    pub async fn change_memory(
        &self,
        caller: Caller,
        chat: Option<String>,
        action: MemoryAction,
        id: String,
    ) -> Result<Vec<Entry>, ServiceError> {
        let all = self.memories(&caller, chat)?;
        let change = move || {
            all.iter()
                .map(|memory| action.on(memory, &id))
                .find(|done| !matches!(done, Err(RecallError::NoEntry(_))))
                .unwrap_or(Err(RecallError::NoEntry(id)))
        };
        Ok(blocking(change).await?)
    }

    pub async fn search_memory(
        &self,
        caller: Caller,
        chat: Option<String>,
        text: String,
        limit: usize,
    ) -> Result<Found, ServiceError> {
        let view = self.view(&caller)?;
        Ok(self
            .memory(&view, chat)
            .search(&self.query(&view, view.settings.memory.embedding.as_ref(), text, limit)?)
            .await?)
    }

    /// With `compacts`, it first drops what is past its limits and indexes the rest anew.
    pub async fn memory_statistics(
        &self,
        caller: Caller,
        chat: Option<String>,
        compacts: bool,
    ) -> Result<Statistics, ServiceError> {
        let memory = self.memory(&self.view(&caller)?, chat);
        Ok(blocking(move || if compacts { memory.compact() } else { memory.statistics() }).await?)
    }

    /// Returns the atoms that now stand for several.
    pub async fn consolidate_memory(
        &self,
        caller: Caller,
        chat: Option<String>,
    ) -> Result<Vec<Entry>, ServiceError> {
        let memory = self.memory(&self.view(&caller)?, chat);
        let own = memory.clone();
        let Some((system, text)) = blocking(move || Ok(own.consolidation())).await? else {
            return Ok(Vec::new());
        };
        let reply = self.ask_once(caller, system, text).await?;
        Ok(blocking(move || memory.consolidate(&reply)).await?)
    }

    /// `/memory`. In a group only the owner changes it.
    pub(crate) async fn manage_memory(
        &self,
        seat: &Seat,
        verb: &str,
        rest: &str,
    ) -> Result<String, ServiceError> {
        let chat = odek_schedule::Destination::of(&seat.caller.origin).audience();
        let memory = self.memory(&self.view(&seat.caller)?, chat);
        let (action, done) = match (verb, rest) {
            ("" | "list", "") => (None, ""),
            ("promote" | "forget", _) if seat.is_shared && !seat.is_owner => {
                return Err(ServiceError::NotOwner);
            }
            ("promote", id) if !id.is_empty() => (Some(MemoryAction::Promote), "Remembered:\n"),
            ("forget", text) if !text.is_empty() => (Some(MemoryAction::Forget), "Forgot:\n"),
            _ => return Err(crate::slash::usage("memory")),
        };
        let rest = rest.to_owned();
        let mut entries =
            blocking(move || action.map_or_else(|| memory.list(), |action| action.on(&memory, &rest)))
                .await?;
        entries
            .sort_by_key(|entry| (!entry.waits, entry.kind != Kind::Fact, std::cmp::Reverse(entry.created)));
        let line = |entry: &Entry| {
            format!(
                "`{}`{}: {}\n",
                entry.id,
                if entry.waits { " (waits)" } else { "" },
                literal(&odek_core::preview(&entry.text, 1000))
            )
        };
        let more =
            (entries.len() > MOST_IN_CHAT).then(|| format!("and {} more", entries.len() - MOST_IN_CHAT));
        let lines: String = entries.iter().take(MOST_IN_CHAT).map(line).chain(more).collect();
        Ok(if lines.is_empty() { "I remember nothing here yet.".into() } else { format!("{done}{lines}") })
    }
}
