//! Request bodies. History only grows, so each message is encoded once and copied from then on.

use odek_core::{Message, Prompt};
use serde::Serialize;

use crate::concessions::Concessions;
use crate::refusal::{Refusal, SIGNATURE_WORDS};
use crate::wire::{Omissions, Request, Wire};

const IMAGE_WORDS: &[&str] = &["image", "vision", "multimodal", "content must be a string"];

/// The items of a JSON array, without its brackets.
#[derive(Default)]
pub(crate) struct Items(Vec<u8>);

impl Items {
    pub fn push(&mut self, item: &impl Serialize) {
        self.separate();
        // Writing to memory cannot fail, and neither can serialising a map with string keys.
        let _ = serde_json::to_writer(&mut self.0, item);
    }

    fn append(&mut self, other: &Self) {
        if !other.0.is_empty() {
            self.separate();
            self.0.extend_from_slice(&other.0);
        }
    }

    fn separate(&mut self) {
        if !matches!(self.0.last(), None | Some(b'[')) {
            self.0.push(b',');
        }
    }
}

#[derive(Default)]
pub(crate) struct Encoder {
    settled: Items,
    /// How many messages `settled` holds, and all that their encoding depended on.
    count: usize,
    terms: Option<(u64, Concessions, Omissions)>,
    omissions: Omissions,
}

impl Encoder {
    /// What this conversation must go without. Positions mean nothing in another revision.
    pub fn omissions(&self, prompt: Prompt<'_>) -> Omissions {
        let is_current = self.terms.is_some_and(|(revision, ..)| revision == prompt.revision);
        Omissions {
            unsigned_before: if is_current { self.omissions.unsigned_before } else { 0 },
            ..self.omissions
        }
    }

    /// Leaves out what `refusal` blames in the conversation itself, and says what that was.
    pub fn omit(&mut self, refusal: &Refusal, request: &Request<'_>) -> Option<&'static str> {
        let messages = request.prompt.messages;
        let is_signed = |(index, message): (usize, &Message)| {
            matches!(message, Message::Assistant(reply)
                if request.honours(index, reply) && reply.blocks.iter().any(|block| block.echo.is_some()))
        };
        if refusal.mentions(SIGNATURE_WORDS) && messages.iter().enumerate().any(is_signed) {
            self.omissions.unsigned_before = messages.len();
            Some("leaving out its earlier reasoning")
        } else if refusal.mentions(IMAGE_WORDS)
            && !self.omissions.images
            && messages.iter().any(Message::has_images)
        {
            self.omissions.images = true;
            Some("leaving out the images")
        } else {
            None
        }
    }

    pub fn body(&mut self, wire: &dyn Wire, request: &Request<'_>) -> Vec<u8> {
        let Prompt { messages, revision, .. } = request.prompt;
        let terms = Some((revision, request.concessions, request.omissions));
        if self.terms != terms {
            *self = Self { terms, omissions: request.omissions, ..Self::default() };
            wire.preamble(request, &mut self.settled);
        }
        // The last message may still gain a hint.
        while self.count + 1 < messages.len() {
            wire.message(request, self.count, &mut self.settled);
            self.count += 1;
        }
        let mut last = Items::default();
        if self.count < messages.len() {
            wire.message(request, self.count, &mut last);
        }

        let envelope = wire.envelope(request).to_string();
        let opening =
            format!("{},\"{}\":[", envelope.strip_suffix('}').unwrap_or(&envelope), wire.history_key());
        let mut body = Items(Vec::with_capacity(opening.len() + self.settled.0.len() + last.0.len() + 4));
        body.0.extend_from_slice(opening.as_bytes());
        body.append(&self.settled);
        body.append(&last);
        body.0.extend_from_slice(b"]}");
        body.0
    }
}
