//! What the user does to a memory: list, promote, pin and forget.

use std::collections::BTreeSet;

use super::entry::Source;
use super::reflection::OUTLOOK_FILE;
use super::telling::attributed;
use super::{Entry, Kind, Memory, Target};
use crate::{RecallError, files, lock, words};

const MOST_NAMED: usize = 10;
const MOST_BANISHED: usize = 500;

fn without(text: &str, is_unwanted: impl Fn(&str) -> bool) -> String {
    words::sentences(text).filter(|sentence| !is_unwanted(sentence)).collect()
}

impl Memory {
    /// The facts, and then the entries, oldest first.
    pub fn list(&self) -> Result<Vec<Entry>, RecallError> {
        Ok([self.all_facts()?, self.entries(None)].concat())
    }

    /// By its id or a part of its text. Of several, the one fact among them is meant.
    pub(super) fn the_one(
        &self,
        text: &str,
        is_wanted: impl Fn(&Entry) -> bool,
    ) -> Result<Entry, RecallError> {
        let part = text.trim().to_lowercase();
        let mut all = self.list()?;
        all.retain(|entry| {
            !part.is_empty()
                && is_wanted(entry)
                && (entry.id == part || entry.text.to_lowercase().contains(&part))
        });
        let narrowings: [&dyn Fn(&Entry) -> bool; 2] =
            [&|entry| entry.id == part || entry.text.to_lowercase() == part, &|entry| {
                entry.kind == Kind::Fact
            }];
        for is_closer in narrowings {
            if all.iter().any(is_closer) {
                all.retain(is_closer);
            }
        }
        if all.len() > 1 {
            let matches = all
                .iter()
                .take(MOST_NAMED)
                .map(|entry| format!("{}: {}", entry.id, odek_core::preview(&entry.text, 100)));
            return Err(RecallError::Ambiguous { text: text.into(), matches: matches.collect() });
        }
        all.pop().ok_or_else(|| RecallError::NoEntry(odek_core::preview(text, 100)))
    }

    /// Also from the entries that have a sentence of the same words.
    pub(super) fn erase(&self, gone: &Entry) -> Result<(), RecallError> {
        if self.entry(&gone.id).is_none()
            && self.facts(Target::of(gone))?.iter().any(|fact| fact.id == gone.id)
        {
            self.edit_facts(Target::of(gone), Some(&gone.text), None)?;
        }
        self.discard(&gone.id)?;
        let said = |text: &str| words::telling(text).into_iter().collect::<BTreeSet<_>>();
        let gone_words = said(&gone.text);
        for mut entry in self
            .entries(None)
            .into_iter()
            .filter(|entry| !gone.waits && entry.fault.is_none() && entry.speaker == gone.speaker)
        {
            match without(&entry.text, |sentence| !gone_words.is_empty() && said(sentence) == gone_words) {
                rest if rest == entry.text => {}
                rest if rest.trim().is_empty() => self.discard(&entry.id)?,
                rest => {
                    entry.text = rest;
                    self.store(&entry)?
                }
            }
        }
        files::remove(&self.folder.join(OUTLOOK_FILE))
    }

    /// The same, and no summary of a session that is still going on brings it back.
    pub(super) fn banish(&self, gone: &Entry) -> Result<(), RecallError> {
        let terms: Vec<_> = words::telling(&gone.text).into_iter().filter(|word| word != "user").collect();
        let mut forgotten = lock(&self.recall.forgotten);
        let excess = forgotten.len().saturating_sub(MOST_BANISHED);
        forgotten.drain(..excess);
        forgotten
            .extend((gone.kind != Kind::Episode && terms.len() > 1).then(|| (self.circle.clone(), terms)));
        drop(forgotten);
        self.erase(gone)
    }

    /// Less each sentence that has two thirds of the words of something forgotten.
    pub(super) fn without_forgotten(&self, summary: &str) -> String {
        let forgotten = lock(&self.recall.forgotten);
        without(summary, |sentence| {
            forgotten.iter().any(|(circle, terms)| {
                *circle == self.circle && words::shared(terms, sentence) * 3 >= terms.len() * 2
            })
        })
    }

    pub fn forget(&self, text: &str, is_wanted: impl Fn(&Entry) -> bool) -> Result<Entry, RecallError> {
        let _alone = lock(&self.recall.editing);
        let entry = self.the_one(text, is_wanted)?;
        self.banish(&entry)?;
        self.reindex().map(|()| entry)
    }

    /// Takes an entry's id, or a session's for all that waits of it.
    pub fn promote(&self, id: &str, is_wanted: impl Fn(&Entry) -> bool) -> Result<Vec<Entry>, RecallError> {
        let _alone = lock(&self.recall.editing);
        let mut chosen = self.entries(None);
        chosen.retain(|entry| {
            entry.waits && is_wanted(entry) && (entry.id == id || entry.session.as_deref() == Some(id))
        });
        if chosen.is_empty() {
            return Err(RecallError::NoEntry(id.into()));
        }
        for entry in &mut chosen {
            (entry.waits, entry.source) = (false, Source::UserApproved);
            if matches!(entry.kind, Kind::Fact | Kind::Trait) {
                self.make_fact(entry)?
            } else {
                self.store(entry)?
            }
        }
        self.reindex().map(|()| chosen)
    }

    fn make_fact(&self, entry: &Entry) -> Result<(), RecallError> {
        let old = entry.replaces.as_ref().and_then(|text| self.the_one(text, |old| !old.waits).ok());
        self.put_fact(
            Target::of(entry),
            old.as_ref(),
            &attributed(entry.speaker.as_deref(), &odek_core::preview(&entry.text, usize::MAX)),
        )?;
        self.discard(&entry.id)
    }

    pub fn pin(&self, id: &str) -> Result<Entry, RecallError> {
        let _alone = lock(&self.recall.editing);
        let entry = Entry { pin: true, ..self.entry(id).ok_or_else(|| RecallError::NoEntry(id.into()))? };
        self.store(&entry).map(|()| entry)
    }
}
