//! What rides on a new message. It asks no model, and never changes the user's words.

use chrono::{TimeDelta, Utc};
use odek_core::{Attachment, FACTS, Message, Session, Time, UserMessage, preview};

use super::reflection::{OUTLOOK_FILE, Outlook, episode_id};
use super::{Entry, Kind, Memory};
use crate::{RecallError, files, words};

const RECALLED: &str = "recalled";
const FACTS_INTRODUCTION: &str =
    "What you remember. It replaces any earlier such list. What a named person said holds only for them.\n";
const RECALLED_INTRODUCTION: &str = "Notes from earlier that may bear on this message. Where they differ, the newer holds, and the user's own words most.\n";
const PRONOUNS: &[&str] =
    &["it", "that", "this", "they", "them", "those", "he", "him", "she", "her", "there"];
/// An episode has many words, so that one in common says little.
const LEAST_SHARED_BY_EPISODE: usize = 2;
const GUESSED_HITS: usize = 2;

/// What recalling needs of a session, so that it can be done on another thread.
pub struct Cue {
    session: String,
    last_active: Option<Time>,
    words: String,
    earlier_words: String,
    /// What the window holds already: the newest facts, and all else that was recalled.
    facts: String,
    recalled: String,
}

impl Cue {
    pub fn new(session: &Session, message: &UserMessage) -> Self {
        let earlier =
            session.spoken().iter().rev().find_map(|message| {
                if let Message::User(said) = message { Some(said.words()) } else { None }
            });
        let named =
            |name| session.recalled().filter(move |note| note.name == name).map(|note| note.text.as_str());
        Self {
            session: session.header.id.clone(),
            last_active: (session.turns > 0).then_some(session.addressed),
            words: message.words().into(),
            earlier_words: earlier.unwrap_or("").into(),
            facts: named(FACTS).next().unwrap_or("").into(),
            recalled: named(RECALLED).collect(),
        }
    }
}

impl Memory {
    /// A fault is a warning: no reply waits for memory to be mended.
    pub fn recall_for(&self, cue: &Cue, warnings: &mut Vec<String>) -> Vec<Attachment> {
        let outlook = match self.settings.extended.enabled {
            true => files::read_json(&self.folder.join(OUTLOOK_FILE)).unwrap_or_default(),
            false => Outlook::default(),
        };
        let style = outlook.style().filter(|_| self.settings.extended.style_mirroring_enabled);
        let facts = self.facts_shown(warnings) + &style.unwrap_or_default();
        let is_news = !(facts.is_empty() && cue.facts.is_empty());
        let facts = FACTS_INTRODUCTION.to_owned() + if facts.is_empty() { "Nothing.\n" } else { &facts };
        let lines = self
            .candidates(cue, &outlook)
            .inspect_err(|error| warnings.push(format!("recalled only the facts: {error}")));
        let notes = self.within_budget(lines.unwrap_or_default(), &[&facts, &cue.recalled]);
        let all = [
            (is_news && facts != cue.facts).then_some((FACTS, facts)),
            (!notes.is_empty()).then(|| (RECALLED, RECALLED_INTRODUCTION.to_owned() + &notes)),
        ];
        all.into_iter().flatten().map(|(name, text)| Attachment { name: name.into(), text }).collect()
    }

    fn within_budget(&self, candidates: Vec<(&str, Entry)>, known: &[&str]) -> String {
        let (mut notes, mut room) = (String::new(), self.settings.extended.memory_budget_chars);
        for (why, entry) in candidates.into_iter().filter(|(_, entry)| !entry.waits) {
            let text = preview(&self.redactor.redact(&entry.text), usize::MAX);
            let line = format!("- {why}({}) {text}\n", entry.label());
            let is_known =
                notes.contains(&text) || (why.is_empty() && known.iter().any(|known| known.contains(&text)));
            if let Some(left) = room.checked_sub(line.chars().count()).filter(|_| !is_known) {
                (notes, room) = (notes + &line, left);
            }
        }
        notes
    }

    /// The most wanted first, each with why it is there if that is not plain.
    fn candidates(&self, cue: &Cue, outlook: &Outlook) -> Result<Vec<(&'static str, Entry)>, RecallError> {
        let (extended, mut all) = (&self.settings.extended, Vec::new());
        let is_on = |switch: bool| switch && extended.enabled;
        self.reindex_if_changed()?;
        let has_rested = cue
            .last_active
            .is_some_and(|at| Utc::now() - at >= TimeDelta::minutes(extended.break_minutes.into()));
        if is_on(extended.proactive_return_after_break) && has_rested {
            let open = self.entry(&episode_id(&cue.session)).into_iter().chain(self.nudges());
            all.extend(open.map(|entry| ("The user is back after a break; recap this in a line: ", entry)));
        }
        let has_pronoun = words::words(&cue.words).iter().any(|word| PRONOUNS.contains(&word.as_str()));
        if is_on(extended.anaphora_resolution_enabled) && has_pronoun {
            let best = self.matching(&format!("{} {}", cue.words, cue.earlier_words), cue, 1)?;
            all.extend(best.into_iter().map(|entry| ("A pronoun in the message may mean this: ", entry)));
        }
        let mut found = self.matching(&cue.words, cue, extended.semantic_search_top_k)?;
        if is_on(extended.associations_enabled) {
            let related: Vec<_> =
                found.iter().flat_map(|entry| &entry.related).filter_map(|id| self.entry(id)).collect();
            found.extend(related);
        }
        for guess in outlook.next.iter().filter(|_| is_on(extended.follow_up_anticipation_enabled)) {
            found.extend(self.matching(guess, cue, GUESSED_HITS)?);
        }
        all.extend(found.into_iter().map(|entry| ("", entry)));
        Ok(all)
    }

    fn matching(&self, query: &str, cue: &Cue, limit: usize) -> Result<Vec<Entry>, RecallError> {
        let terms = words::telling(query);
        let hits = self
            .recall
            .index
            .with(|tables| tables.search(&[self.shelf()], &terms.join(" "), None, limit + GUESSED_HITS))?;
        let entries = hits.into_iter().filter_map(|hit| match self.entry(&hit.source) {
            None => Some(Entry { kind: Kind::Fact, text: hit.text, ..Entry::default() }),
            Some(episode) if episode.kind == Kind::Episode => {
                let is_near = words::shared(&terms, &hit.text) >= LEAST_SHARED_BY_EPISODE.min(terms.len());
                // Its file may have been edited since it was indexed.
                let is_wanted =
                    is_near && episode.text.contains(&hit.text) && episode.id != episode_id(&cue.session);
                is_wanted.then_some(Entry { text: hit.text, ..episode })
            }
            Some(atom) => self.settings.extended.enabled.then_some(atom),
        });
        Ok(entries.take(limit).collect())
    }
}
