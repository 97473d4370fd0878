//! What is stored of a chat beside its sessions. Its JSON is a format.

use std::collections::VecDeque;
use std::path::PathBuf;

use odek_core::Time;
use serde::{Deserialize, Serialize};

use crate::inbox::Quote;
use crate::platform::{Button, MessageId, Place};

/// Of what jobs have sent since the user last spoke, the newest this much reaches the model.
const MOST_SENT_BYTES: usize = 32 << 10;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct State {
    pub(super) place: Option<Place>,
    /// Absent while it is the chat's first, and the profile's folder.
    pub(super) session: Option<String>,
    pub(super) folder: Option<PathBuf>,
    pub(super) progress: Option<Progress>,
    pub(super) sent_by_jobs: VecDeque<Quote>,
    pub(super) outgoing: VecDeque<Outgoing>,
    /// The question that is shown, and the message with its buttons.
    pub(super) asked: Option<(String, MessageId)>,
    pub(super) restarted: Option<Time>,
    /// When the chat last changed its session.
    pub(super) moved: Option<Time>,
}

/// Which tool calls a draft shows.
#[derive(
    Clone, Copy, Default, PartialEq, Serialize, Deserialize, strum::EnumString, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Progress {
    #[default]
    All,
    /// Only a call of another tool than the last.
    New,
    Verbose,
    Off,
}

/// An answer that has not arrived in full.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Outgoing {
    /// Markdown. If it is empty, the message that it replaces is deleted.
    pub text: String,
    pub buttons: Vec<Button>,
    pub replaces: Option<MessageId>,
    pub answers: Option<MessageId>,
    pub question: Option<String>,
    pub parts_sent: usize,
}

impl Outgoing {
    pub fn new(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl State {
    /// The chat, if something is still to be sent to it.
    pub fn owed_to(&self) -> Option<Place> {
        self.place.filter(|_| !self.outgoing.is_empty())
    }

    pub(super) fn remember(&mut self, mut sent: Quote) {
        if sent.text.len() > MOST_SENT_BYTES {
            sent.text.replace_range(sent.text.floor_char_boundary(MOST_SENT_BYTES).., "\n[cut]");
        }
        self.sent_by_jobs.push_back(sent);
        let size = |sent: &VecDeque<Quote>| {
            sent.iter().map(|quote| quote.source.len() + quote.text.len()).sum::<usize>()
        };
        while self.sent_by_jobs.len() > 1 && size(&self.sent_by_jobs) > MOST_SENT_BYTES {
            self.sent_by_jobs.pop_front();
        }
    }
}
