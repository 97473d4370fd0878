//! What a model asks to have remembered, and how far its word counts.

use odek_core::{Message, Session, preview};

use super::entry::Source;
use super::{Entry, Kind, Memory, Target};
use crate::{RecallError, lock, words};

const MOST_FACT_CHARACTERS: usize = 1000;
/// A shorter piece could be found in any message.
const SHORTEST_QUOTE: usize = 8;
const WAITS: &str = "Not remembered yet: it could come from outside content or from someone else, so it waits for the user's \
    `/memory promote ID`. A sentence of the user's last message, word for word, can be added at once.";

/// Who is speaking in a turn, and what may have steered the model.
#[derive(Clone, Default)]
pub struct Asker {
    pub session: String,
    pub turn: u32,
    pub is_tainted: bool,
    /// The turn's messages, each with its speaker if they are in a group.
    pub(super) said: Vec<(Option<String>, String)>,
}

pub enum Change {
    Add(Target, String),
    Replace { old: String, new: String },
    Remove(String),
}

fn is_answer(message: &Message) -> bool {
    matches!(message, Message::Assistant(reply) if reply.calls().next().is_none())
}

impl Asker {
    pub fn of(session: &Session) -> Self {
        let turn = session
            .spoken()
            .iter()
            .rev()
            .skip_while(|message| is_answer(message))
            .take_while(|message| !is_answer(message));
        let said = turn.filter_map(|message| match message {
            Message::User(message) if !session.header.tainted => {
                Some((message.speaker.clone(), message.words().to_owned()))
            }
            _ => None,
        });
        Self {
            session: session.header.id.clone(),
            turn: session.turns,
            is_tainted: session.is_tainted,
            said: said.collect(),
        }
    }

    /// The whole sentences that hold `quote`, since half of one can say the opposite, and who said them.
    pub(super) fn quoted(&self, quote: &str) -> Option<(Option<String>, String)> {
        let quote =
            Some(quote.trim().trim_end_matches(['.', '。'])).filter(|quote| quote.len() >= SHORTEST_QUOTE)?;
        self.said.iter().find_map(|(speaker, text)| {
            let (start, mut at) = (text.find(quote)?, 0);
            let touched = words::sentences(text).filter(|sentence| {
                at += sentence.len();
                at > start && at - sentence.len() < start + quote.len()
            });
            Some((speaker.clone(), preview(&touched.collect::<String>(), usize::MAX)))
        })
    }

    /// The outer `None` says that more than one person has spoken.
    pub(super) fn only_speaker(&self) -> Option<Option<String>> {
        let first = self.said.first().and_then(|(speaker, _)| speaker.clone());
        self.said.iter().all(|(speaker, _)| *speaker == first).then_some(first)
    }

    pub(super) fn entry(&self, kind: Kind, text: String) -> Entry {
        let source = if self.is_tainted { Source::Outside } else { Source::Inferred };
        Entry { source, session: Some(self.session.clone()), turn: Some(self.turn), ..Entry::new(kind, text) }
    }
}

pub(super) fn attributed(speaker: Option<&str>, text: &str) -> String {
    speaker.map_or_else(|| text.into(), |speaker| format!("{speaker} said: {text}"))
}

impl Memory {
    /// `is_suspect` says that the guard objects to the text. Returns what to tell the model.
    pub fn change(&self, change: Change, asker: &Asker, is_suspect: bool) -> Result<String, RecallError> {
        let _alone = lock(&self.recall.editing);
        let told = match change {
            Change::Add(target, text) => self.tell(target, None, &text, asker, is_suspect)?,
            Change::Replace { old, new } => {
                let old = self.own_fact(&old, asker)?;
                self.tell(Target::of(&old), Some(old), &new, asker, is_suspect)?
            }
            Change::Remove(_) if asker.is_tainted => {
                return Err(RecallError::Refused("Not removed: this session has read outside content. The user can, with `/memory forget TEXT`.".into()));
            }
            Change::Remove(text) => {
                let entry = self.own_fact(&text, asker)?;
                self.banish(&entry).map(|()| format!("Forgot: {}", entry.text))?
            }
        };
        self.reindex().map(|()| told)
    }

    /// In a group, each can change only what they have said themselves.
    fn own_fact(&self, text: &str, asker: &Asker) -> Result<Entry, RecallError> {
        let speaker = asker.only_speaker();
        self.the_one(text, |entry| {
            !entry.waits && speaker.as_ref().is_some_and(|speaker| entry.is_of(speaker.as_deref()))
        })
    }

    fn tell(
        &self,
        target: Target,
        old: Option<Entry>,
        text: &str,
        asker: &Asker,
        is_suspect: bool,
    ) -> Result<String, RecallError> {
        let text = preview(text, usize::MAX);
        if !(1..=MOST_FACT_CHARACTERS).contains(&text.chars().count()) {
            return Err(RecallError::Refused(format!(
                "Give the fact as `content`, in at most {MOST_FACT_CHARACTERS} characters."
            )));
        }
        let vouched = match asker.only_speaker() {
            Some(speaker) if !asker.is_tainted => Some((speaker, text.clone())),
            _ => asker.quoted(&text),
        };
        // Outside content could also choose which fact is to go.
        let is_steered = asker.is_tainted && old.is_some();
        let Some((speaker, text)) = vouched.filter(|_| !is_suspect && !is_steered) else {
            let (class, speaker) = (Some(<&str>::from(target).into()), asker.only_speaker().flatten());
            let entry = Entry {
                waits: true,
                class,
                speaker,
                replaces: old.map(|old| old.text),
                ..asker.entry(Kind::Fact, text)
            };
            return self.store(&entry).map(|()| WAITS.replace("ID", &entry.id));
        };
        let (line, terms) = (attributed(speaker.as_deref(), &text), words::telling(&text));
        self.put_fact(target, old.as_ref(), &line)?;
        let alike = self.facts(target)?.into_iter().filter(|fact| {
            old.is_none() && fact.text != line && words::shared(&terms, &fact.text) * 2 >= terms.len().max(3)
        });
        let alike: String = alike
            .take(3)
            .map(|fact| format!("\nIf it corrects this one, remove that: {}", fact.text))
            .collect();
        Ok(format!("Remembered: {line}{alike}"))
    }

    pub(super) fn put_fact(
        &self,
        target: Target,
        old: Option<&Entry>,
        line: &str,
    ) -> Result<(), RecallError> {
        self.edit_facts(
            target,
            old.filter(|old| old.created.is_none()).map(|old| old.text.as_str()),
            Some(line),
        )?;
        old.filter(|old| old.text != line).map_or(Ok(()), |old| self.erase(old))
    }
}
