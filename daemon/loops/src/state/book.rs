//! One loop's files, locked and checked. The history is synced before the snapshot is replaced.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use chrono::Utc;
use odek_core::Time;
use odek_settings::text;
use serde::{Deserialize, Serialize};

use super::{Action, Actor, Place, State, VERSION, replace_file};
use crate::json::{self, At};
use crate::{Fault, LoopError};

const MAX_BYTES: usize = 16 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct Event {
    schema_version: u64,
    sequence: usize,
    #[serde(flatten)]
    pub actor: Actor,
    #[serde(flatten)]
    pub action: Action,
    recorded_at: Time,
    state_after: State,
}

pub(crate) struct Book {
    pub place: Place,
    pub events: Vec<Event>,
    /// The history's length up to its last whole line.
    len: usize,
    /// A last line that a crash has cut short, and that was therefore never acknowledged.
    torn: Option<Fault>,
    _lock: File,
}

impl Book {
    /// Refuses files that are damaged or that disagree.
    pub fn open(place: Place) -> Result<Self, LoopError> {
        let mut book = Self::open_history(place)?;
        book.require_whole()?;
        book.check_snapshot().map(|()| book)
    }

    /// Mends what a crash can leave, and refuses all other damage.
    pub fn recover(place: Place) -> Result<Self, LoopError> {
        let mut book = Self::open_history(place)?;
        match book.check_snapshot() {
            Err(LoopError::StaleSnapshot(_)) => book.write_snapshot()?,
            checked => checked?,
        }
        book.drop_torn_line().map(|()| book)
    }

    /// Without a look at the snapshot. It has no events if there is no such loop.
    pub fn open_history(place: Place) -> Result<Self, LoopError> {
        let (folder, path) = (place.folder(), place.history());
        let lock = match File::open(&folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(place.missing()),
            opened => {
                opened.and_then(|lock| lock.lock().map(|()| lock)).map_err(LoopError::io("lock", &folder))?
            }
        };
        let mut book = Self { place, events: Vec::new(), len: 0, torn: None, _lock: lock };
        if let Some(bytes) = read(&path)? {
            book.take_history(&path.display().to_string(), &bytes).map_err(LoopError::DamagedHistory)?;
        }
        Ok(book)
    }

    fn take_history(&mut self, file: &str, bytes: &[u8]) -> Result<(), Fault> {
        for (line, number) in bytes.split_inclusive(|byte| *byte == b'\n').zip(1..) {
            let at = At { file, line: number };
            let Some(whole) = line.strip_suffix(b"\n") else {
                self.torn = Some(at.fault("it is cut short"));
                break;
            };
            let text = str::from_utf8(whole).map_err(|_| at.fault("it is not UTF-8 text"))?;
            let event = at.parse(text, VERSION..=VERSION)?;
            self.require_next(&event).map_err(|what| at.fault(what))?;
            self.events.push(event);
            self.len += line.len();
        }
        if self.events.is_empty() { Err(At::start_of(file).fault("it has no whole line")) } else { Ok(()) }
    }

    fn require_next(&self, event: &Event) -> Result<(), String> {
        let Event { sequence, actor, action, recorded_at, state_after, .. } = event;
        if *sequence != self.events.len() + 1 {
            return Err(format!("it has the sequence number {sequence}"));
        } else if !self.place.is_of(&state_after.root, &state_after.slug) {
            return Err(format!("it belongs to `{}` in {}", state_after.slug, state_after.root.display()));
        }
        match action.apply(self.latest(), actor, *recorded_at) {
            Ok(state) if state == *state_after => Ok(()),
            Ok(_) => Err("its state does not follow from its action".into()),
            Err(error) => Err(format!("its action is not allowed ({error})")),
        }
    }

    fn check_snapshot(&self) -> Result<(), LoopError> {
        let path = self.place.snapshot();
        let bytes = match (read(&path)?, self.latest()) {
            (None, None) => return Ok(()),
            (None, Some(_)) => return Err(LoopError::StaleSnapshot(path)),
            (Some(_), None) => {
                let history = self.place.history().display().to_string();
                return Err(LoopError::DamagedHistory(At::start_of(&history).fault("the file is gone")));
            }
            (Some(bytes), Some(_)) => bytes,
        };
        let file = path.display().to_string();
        let text = json::decode(&file, &bytes).map_err(LoopError::DamagedSnapshot)?;
        let found: State =
            At::start_of(&file).parse(&text, VERSION..=VERSION).map_err(LoopError::DamagedSnapshot)?;
        match self.events.iter().rev().position(|event| event.state_after == found) {
            Some(0) => Ok(()),
            Some(_) => Err(LoopError::StaleSnapshot(path)),
            None => {
                let expected = self.snapshot_text()?;
                let same = text.lines().zip(expected.lines()).take_while(|(one, other)| one == other).count();
                let at = At { file: &file, line: same + 1 };
                Err(LoopError::DamagedSnapshot(at.fault("it does not agree with the history")))
            }
        }
    }

    pub fn latest(&self) -> Option<&State> {
        self.events.last().map(|event| &event.state_after)
    }

    pub fn state(&self) -> Result<&State, LoopError> {
        self.latest().ok_or_else(|| self.place.missing())
    }

    /// Whether this very action is in the history already.
    pub fn has_done(&self, actor: &Actor, action: &Action) -> Result<bool, LoopError> {
        match self.events.iter().find(|event| event.actor.action_id == actor.action_id) {
            Some(event) if event.actor == *actor && event.action == *action => Ok(true),
            Some(_) => Err(LoopError::ActionConflict(actor.action_id.clone())),
            None => Ok(false),
        }
    }

    pub fn commit(&mut self, actor: Actor, action: Action) -> Result<State, LoopError> {
        self.commit_if(actor, action, |_| Ok(()))
    }

    /// `condition` is asked only of an action that is new and within the rules.
    pub fn commit_if(
        &mut self,
        actor: Actor,
        action: Action,
        condition: impl FnOnce(&Self) -> Result<(), LoopError>,
    ) -> Result<State, LoopError> {
        if !matches!(action, Action::Initialized(_) | Action::Migrated { .. }) {
            self.state()?;
        }
        if !self.has_done(&actor, &action)? {
            let (sequence, recorded_at) = (self.events.len() + 1, Utc::now());
            let state_after = action.apply(self.latest(), &actor, recorded_at)?;
            condition(self)?;
            self.append(Event {
                schema_version: VERSION,
                sequence,
                actor,
                action,
                recorded_at,
                state_after,
            })?;
            self.write_snapshot()?;
        }
        self.state().cloned()
    }

    fn append(&mut self, event: Event) -> Result<(), LoopError> {
        let path = self.place.history();
        let line = serde_json::to_string(&event)
            .map_err(|error| LoopError::io("write", &path)(error.into()))?
            + "\n";
        if self.len + line.len() > MAX_BYTES {
            return Err(LoopError::HistoryFull(MAX_BYTES));
        } else if self.events.is_empty() {
            replace_file(&path, &line)?;
        } else {
            self.write_after_last_line(&line)?;
        }
        self.len += line.len();
        self.events.push(event);
        Ok(())
    }

    fn write_after_last_line(&self, text: &str) -> Result<(), LoopError> {
        let (path, len) = (self.place.history(), self.len as u64);
        let write = || {
            let mut file = OpenOptions::new().append(true).open(&path)?;
            file.set_len(len)?;
            file.write_all(text.as_bytes())
                .and_then(|()| file.sync_data())
                .inspect_err(|_| drop(file.set_len(len)))
        };
        write().map_err(LoopError::io("write", &path))
    }

    pub fn require_whole(&mut self) -> Result<(), LoopError> {
        self.torn.take().map_or(Ok(()), |fault| Err(LoopError::TornHistory(fault)))
    }

    pub fn drop_torn_line(&mut self) -> Result<(), LoopError> {
        self.torn.take().map_or(Ok(()), |_| self.write_after_last_line(""))
    }

    fn snapshot_text(&self) -> Result<String, LoopError> {
        let text = serde_json::to_string_pretty(self.state()?);
        Ok(text.map_err(|error| LoopError::io("write", &self.place.snapshot())(error.into()))? + "\n")
    }

    pub fn write_snapshot(&self) -> Result<(), LoopError> {
        replace_file(&self.place.snapshot(), &self.snapshot_text()?)
    }

    /// The sessions of all reviews so far.
    pub fn reviewers(&self) -> impl Iterator<Item = &String> {
        self.events.iter().filter_map(|event| match &event.action {
            Action::ReviewRequested { reviewer_session_id, .. } => Some(reviewer_session_id),
            _ => None,
        })
    }
}

pub(super) fn read(path: &Path) -> Result<Option<Vec<u8>>, LoopError> {
    text::read_bytes(path, MAX_BYTES).map_err(|error| LoopError::io("read", path)(io::Error::other(error)))
}
