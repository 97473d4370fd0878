//! What a request was made of, in a few bytes, so that a replay can tell whether it makes the same one.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Content, Epoch, Image, Message, Prompt};

/// Stored with the reply that it brought.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Asked {
    /// Of the system prompt and the tools.
    pub epoch: String,
    pub messages: String,
    pub millis: u64,
}

/// Within a revision only the last message changes, so each of the others is hashed once.
#[derive(Default)]
pub struct Fingerprinter {
    revision: Option<u64>,
    epoch: String,
    settled: Sha256,
    count: usize,
}

fn add<'a>(hasher: &mut Sha256, texts: impl IntoIterator<Item = &'a str>) {
    for text in texts {
        hasher.update((text.len() as u64).to_le_bytes());
        hasher.update(text);
    }
}

fn pictures(images: &[Image]) -> impl Iterator<Item = &str> {
    images.iter().map(|image| image.base64.as_str())
}

fn add_message(hasher: &mut Sha256, message: &Message) {
    match message {
        Message::User(said) => {
            add(hasher, ["user", &said.rendered()].into_iter().chain(pictures(&said.images)))
        }
        Message::Assistant(reply) => reply.blocks.iter().for_each(|block| match &block.content {
            Content::Call(call) => add(hasher, ["call", &call.id, &call.name, &call.arguments]),
            Content::Text(text) => add(hasher, ["text", text]),
            Content::Reasoning(text) => add(hasher, ["reasoning", text]),
        }),
        Message::Results(results) => results.iter().for_each(|result| {
            add(
                hasher,
                [result.outcome.into(), &*result.call_id, &result.text]
                    .into_iter()
                    .chain(pictures(&result.images)),
            )
        }),
    }
}

fn short(hasher: Sha256) -> String {
    hasher.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Epoch {
    pub fn fingerprint(&self) -> String {
        let mut hasher = Sha256::new();
        add(&mut hasher, [&*self.provider, &self.model, &self.system]);
        self.tools.iter().for_each(|tool| {
            add(&mut hasher, [&*tool.name, &tool.description, &tool.parameters.to_string()])
        });
        short(hasher)
    }
}

impl Fingerprinter {
    pub fn of(&mut self, prompt: Prompt<'_>, millis: u64) -> Asked {
        if self.revision != Some(prompt.revision) {
            *self = Self {
                revision: Some(prompt.revision),
                epoch: prompt.epoch.fingerprint(),
                ..Self::default()
            };
        }
        let (settled, last) = prompt.messages.split_at(prompt.messages.len().saturating_sub(1));
        settled.iter().skip(self.count).for_each(|message| add_message(&mut self.settled, message));
        self.count = settled.len();
        let mut whole = self.settled.clone();
        last.iter().for_each(|message| add_message(&mut whole, message));
        whole.update([u8::from(prompt.allow_calls)]);
        Asked { epoch: self.epoch.clone(), messages: short(whole), millis }
    }
}
