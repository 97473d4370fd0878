//! The context window: how full it is, and what leaves it when it is too full.

mod compaction;
mod recap;

pub use compaction::{Compaction, reply_room};
pub use recap::Recap;
pub(crate) use recap::{clip, transcript};

use crate::{Content, Epoch, Message, Session, ToolResult, UserMessage};

/// Prose has about four bytes a token and code about three. Where the provider has not counted, the worse is assumed.
const BYTES_PER_TOKEN: usize = 3;
/// A count below this share of the bytes is not a count of this prompt.
const MOST_BYTES_PER_TOKEN: usize = 8;
const IMAGE_BYTES: usize = 1600 * BYTES_PER_TOKEN;
/// Roles, ids and punctuation.
const MESSAGE_BYTES: usize = 40;
const CALL_BYTES: usize = 100;

/// A request's size as the provider counted it, and as [`weight`] did.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Measure {
    tokens: u64,
    bytes: usize,
}

impl Measure {
    pub fn of(tokens: u64, bytes: usize) -> Option<Self> {
        (tokens >= (bytes / MOST_BYTES_PER_TOKEN) as u64).then_some(Self { tokens, bytes })
    }
}

/// The bytes of `text` in a JSON string.
pub(crate) fn text_weight(text: &str) -> usize {
    let escape = |byte| match byte {
        b'"' | b'\\' | b'\n' | b'\t' | b'\r' => 1,
        0..=0x1f => 5,
        _ => 0,
    };
    text.len() + text.bytes().map(escape).sum::<usize>()
}

fn user_weight(message: &UserMessage) -> usize {
    let attachments =
        message.attachments.iter().chain(&message.recalled).map(|file| text_weight(&file.text) + CALL_BYTES);
    MESSAGE_BYTES
        + text_weight(&message.text)
        + attachments.sum::<usize>()
        + message.images.len() * IMAGE_BYTES
}

/// What of a result cannot be shortened.
fn frame_weight(result: &ToolResult) -> usize {
    CALL_BYTES + result.images.len() * IMAGE_BYTES
}

pub(crate) fn weight(message: &Message) -> usize {
    match message {
        Message::User(message) => user_weight(message),
        Message::Assistant(reply) => {
            let blocks = reply.blocks.iter().map(|block| match &block.content {
                Content::Text(text) | Content::Reasoning(text) => text_weight(text),
                Content::Call(call) => CALL_BYTES + text_weight(&call.arguments),
            });
            MESSAGE_BYTES + blocks.sum::<usize>()
        }
        Message::Results(results) => {
            results.iter().map(|result| frame_weight(result) + text_weight(&result.text)).sum()
        }
    }
}

fn tools_weight(epoch: &Epoch) -> usize {
    epoch
        .tools
        .iter()
        .map(|tool| CALL_BYTES + tool.description.len() + tool.parameters.to_string().len())
        .sum()
}

pub(crate) fn epoch_weight(epoch: &Epoch) -> usize {
    CALL_BYTES + text_weight(&epoch.system) + tools_weight(epoch)
}

pub fn estimated_tokens(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

/// A low estimate, for refusing only what cannot fit.
fn least_tokens(bytes: usize) -> u64 {
    (bytes / (BYTES_PER_TOKEN + 1)) as u64
}

impl UserMessage {
    pub fn least_tokens(&self) -> u64 {
        least_tokens(user_weight(self))
    }
}

/// One kind of thing in the window.
#[derive(Debug, PartialEq)]
pub struct Share {
    pub name: &'static str,
    pub count: usize,
    pub tokens: u64,
}

impl Session {
    pub(crate) fn prompt_bytes(&self) -> usize {
        self.epoch_bytes + self.history.bytes
    }

    /// The size of the next request: the provider's last count, and an estimate of what came since.
    pub fn tokens(&self) -> u64 {
        let Measure { tokens, bytes } = self.history.measure.unwrap_or(Measure { tokens: 0, bytes: 0 });
        tokens.saturating_add(estimated_tokens(self.prompt_bytes().saturating_sub(bytes)))
    }

    /// [`Self::tokens`], shared out by bytes.
    pub fn shares(&self) -> Vec<Share> {
        let share = |name, count, bytes: usize| {
            let tokens = self.tokens() as f64 * bytes as f64 / self.prompt_bytes().max(1) as f64;
            Share { name, count, tokens: tokens.round() as u64 }
        };
        let (recap, rest) = self.messages().split_at(usize::from(self.history.recap.is_some()));
        let of_kind = |name, messages: &[Message], is_kind: fn(&Message) -> bool| {
            let found = || messages.iter().filter(|message| is_kind(message));
            share(name, found().map(Message::count).sum(), found().map(weight).sum())
        };
        let tools = tools_weight(&self.epoch);
        vec![
            share("system prompt", 1, self.epoch_bytes.saturating_sub(tools)),
            share("tools", self.epoch.tools.len(), tools),
            of_kind("summary", recap, |_| true),
            of_kind("user messages", rest, |message| matches!(message, Message::User(_))),
            of_kind("replies", rest, |message| matches!(message, Message::Assistant(_))),
            of_kind("tool results", rest, |message| matches!(message, Message::Results(_))),
        ]
    }
}
