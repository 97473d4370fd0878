//! What arrives in a chat, in no platform's terms. It is stored until its answer is, so its JSON is a format.

use odek_core::{Choice, Time};
use odek_policy::Redactor;
use serde::{Deserialize, Serialize};

use crate::platform::{MessageId, Place};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Incoming {
    pub place: Place,
    /// The message to answer, where several people talk.
    pub in_group: Option<MessageId>,
    pub kind: Kind,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Message(Said),
    Command(Command),
    /// A tap on a question's button.
    Answer {
        question: String,
        choice: Choice,
    },
    /// What a job has sent here.
    Sent(Quote),
    /// A background job has ended.
    Wake,
    /// The platform has given this chat a new id.
    MovedFrom(Place),
    /// What to tell the user of something that cannot be read.
    Unreadable(String),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Said {
    /// The sender's own words.
    pub text: String,
    /// Set in a group.
    pub speaker: Option<String>,
    pub sender: i64,
    pub files: Vec<Media>,
    pub quotes: Vec<Quote>,
    /// The messages of one album share it.
    pub album: Option<String>,
    /// It is as long as a message can be, so the rest of a paste may follow.
    pub is_cut: bool,
    /// A comment on it comes as the message before.
    pub is_forward: bool,
    /// It is in a group and not for the bot, unless another message of its album is.
    pub is_aside: bool,
    /// The message whose button has said it.
    pub tapped: Option<MessageId>,
    pub held_a_secret: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Command {
    pub name: String,
    pub arguments: String,
    pub is_owner: bool,
    pub may_schedule: bool,
}

/// Words that are not the sender's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Quote {
    pub source: String,
    pub text: String,
    /// Nor the bot's own.
    pub is_foreign: bool,
    /// When the bot sent it, if it is the bot's.
    pub sent: Option<Time>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Media {
    pub id: String,
    pub name: String,
    pub bytes: u64,
    pub is_speech: bool,
    pub is_foreign: bool,
}

impl Incoming {
    pub fn new(place: Place, kind: Kind) -> Self {
        Self { place, in_group: None, kind }
    }

    pub(crate) fn redact(&mut self, redactor: &Redactor) {
        match &mut self.kind {
            Kind::Message(said) => {
                let texts = said.quotes.iter_mut().map(|quote| &mut quote.text).chain([&mut said.text]);
                said.held_a_secret = texts.filter_map(|text| redactor.redact_in_place(text)).count() > 0;
            }
            Kind::Command(command) => drop(redactor.redact_in_place(&mut command.arguments)),
            _ => {}
        }
    }

    pub(crate) fn is_stop(&self) -> bool {
        matches!(&self.kind, Kind::Command(command) if command.name == "stop")
    }
}

impl Said {
    pub(crate) fn goes_on_in(&self, next: &Self) -> bool {
        self.sender == next.sender && (self.is_cut || (next.is_forward && next.album.is_none()))
    }

    /// Takes in another message that belongs to it.
    pub(crate) fn join(&mut self, other: Self) {
        self.text = format!("{}\n{}", self.text, other.text).trim().to_owned();
        self.files.extend(other.files);
        let new: Vec<_> = other.quotes.into_iter().filter(|quote| !self.quotes.contains(quote)).collect();
        self.quotes.extend(new);
        self.is_cut = other.is_cut;
        self.is_aside &= other.is_aside;
        self.held_a_secret |= other.held_a_secret;
    }
}
