//! Taking in memory and skills. All of it passes the guard, as it would have if it had been written here.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use odek_core::preview;
use odek_policy::Redactor;
use odek_recall::{
    Arrival, Asker, Change, Circle, Kind, Memory, RecallError, RecallSettings, Skills, Target, blocking,
};
use odek_runtime::Scope;

use super::adding::{Added, Adding, PRESENT, YOURS_STAYS, item, new};
use super::found::{Found, Item, digest, name_of};
use crate::ServiceError;

const NAME_CHARACTERS: usize = 48;
const MOST_SKILL_BYTES: usize = 1 << 20;
const WAITS: &str = "it waits for `odek memory promote`";

struct Piece {
    /// Absent for a note, which is recalled only where it fits a message.
    target: Option<Target>,
    id: String,
    name: String,
    text: String,
    waits: bool,
}

struct Keeper {
    memory: Memory,
    /// The texts and the origins of what is here.
    known: HashSet<String>,
    /// One more episode than this would evict the oldest.
    room: usize,
    is_trial: bool,
}

impl Keeper {
    fn new(memory: Memory, is_trial: bool) -> Result<Self, RecallError> {
        let entries = memory.list()?;
        let episodes = entries.iter().filter(|entry| entry.kind == Kind::Episode).count();
        let most = Some(memory.settings().max_episodes).filter(|most| *most > 0).unwrap_or(usize::MAX);
        let known =
            entries.into_iter().flat_map(|entry| [Some(entry.text), entry.session]).flatten().collect();
        Ok(Self { room: most.saturating_sub(episodes), memory, known, is_trial })
    }

    fn keep(&mut self, piece: &Piece) -> Added {
        if self.known.contains(&piece.id) || !self.known.insert(piece.text.clone()) {
            return PRESENT;
        }
        let (mut asker, remark) = (Asker::default(), if piece.waits { WAITS } else { "" });
        asker.session = piece.id.clone();
        let Some(target) = piece.target else { return self.note(piece, &asker).and(new(remark)) };
        match (!self.is_trial)
            .then(|| self.memory.change(Change::Add(target, piece.text.clone()), &asker, piece.waits))
        {
            Some(Err(RecallError::Full { .. } | RecallError::Refused(_))) => {
                self.note(piece, &asker).and(new("it does not fit among the facts, so it is a note"))
            }
            told => told.transpose().map_err(Into::into).and(new(remark)),
        }
    }

    fn note(&mut self, piece: &Piece, asker: &Asker) -> Added {
        self.room =
            self.room.checked_sub(1).ok_or("memory.max_episodes is reached; raise it and import again")?;
        if !self.is_trial {
            self.memory.keep_digest(&piece.text, asker, piece.waits)?;
        }
        new("")
    }
}

impl Adding<'_> {
    pub(super) async fn memory(&self, found: &Found, redactor: &Redactor) -> Result<Vec<Item>, ServiceError> {
        let clean = |text: &str| redactor.redact(text.trim()).into_owned();
        let facts = found.facts.iter().map(|(target, text)| Piece {
            target: Some(*target),
            id: format!("{}-{}", found.program, digest(text)),
            name: preview(&clean(text), NAME_CHARACTERS),
            text: clean(text),
            waits: false,
        });
        let notes = found.notes.iter().map(|it| Piece {
            target: None,
            id: it.id.clone(),
            name: it.name.clone(),
            text: clean(&it.text),
            waits: it.is_doubted,
        });
        let mut pieces: Vec<_> = facts.chain(notes).collect();
        let texts: Vec<_> =
            pieces.iter().map(|piece| (piece.name.clone(), piece.text.clone().into_bytes())).collect();
        let (findings, _) = self.service.scan(self.caller.clone(), Scope::Memory, &texts).await?;
        pieces.iter_mut().zip(findings).for_each(|(piece, finding)| piece.waits |= finding.is_some());
        let settings: RecallSettings = self.service.sound_sources(self.caller.clone())?.read()?;
        let memory =
            self.service.runtime.recall().memory(Circle::default(), settings.memory, redactor.clone());
        let is_trial = self.import.is_trial;
        let keep_all = move || {
            let mut keeper = Keeper::new(memory, is_trial)?;
            let kind = |piece: &Piece| if piece.target.is_some() { "fact" } else { "note" };
            Ok(pieces.iter().map(|piece| item(kind(piece), &piece.name, keeper.keep(piece))).collect())
        };
        Ok(blocking(keep_all).await?)
    }

    pub(super) async fn skills(&self, folders: Vec<PathBuf>) -> Result<Vec<Item>, ServiceError> {
        let mut sources = self.service.sound_sources(self.caller.clone())?;
        let settings: RecallSettings = sources.read()?;
        let skills = self.service.runtime.recall().skills(settings.skills, &sources, &self.caller.directory);
        let is_trial = self.import.is_trial;
        let add_all = move || {
            let (skills, mut seen) = (skills.read()?, HashSet::new());
            Ok(folders
                .iter()
                .map(|folder| item("skill", name_of(folder), skill(&skills, folder, &mut seen, is_trial)))
                .collect())
        };
        Ok(blocking(add_all).await?)
    }
}

fn skill(skills: &Skills, folder: &Path, seen: &mut HashSet<String>, is_trial: bool) -> Added {
    let arrival = Arrival::at(folder, MOST_SKILL_BYTES)?;
    if !seen.insert(arrival.name().into()) {
        return Err("an earlier one has its name".into());
    } else if let Ok((here, ..)) = skills.view(arrival.name()) {
        return if here.description == arrival.description() { PRESENT } else { Err(YOURS_STAYS.into()) };
    } else if !is_trial {
        skills.import(&arrival)?;
    }
    new("it waits for `odek skill promote`")
}
