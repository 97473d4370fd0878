//! One request in no format's terms: the prompt, and what this model may be sent of it.

use std::borrow::Cow;

use odek_core::{Image, Message, Prompt, Reply, ToolCall, ToolResult, UserMessage};

use super::{Format, Wire};
use crate::concessions::{Concession, Concessions};
use crate::target::Target;
use crate::tuning::Thinking;

/// A run's budget above this is not sent as a cap: it could be more than the model allows.
const LARGEST_BUDGET_CAP: u64 = 8192;

pub(crate) struct Request<'a> {
    pub target: &'a Target,
    pub prompt: Prompt<'a>,
    pub stream: bool,
    pub concessions: Concessions,
    pub omissions: Omissions,
}

/// What a model has refused of one conversation. Unlike a concession, it says nothing of others.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub(crate) struct Omissions {
    /// Replies before this index go without their signatures.
    pub unsigned_before: usize,
    pub images: bool,
}

impl<'a> Request<'a> {
    pub fn concedes(&self, concession: Concession) -> bool {
        self.concessions.has(concession)
    }

    pub fn wire(&self) -> &'static dyn Wire {
        if self.concedes(Concession::UseResponses) { Format::Responses } else { self.target.format }.wire()
    }

    pub fn system(&self) -> Option<&'a str> {
        Some(self.prompt.epoch.system.as_str()).filter(|system| !system.trim().is_empty())
    }

    pub fn thinking(&self) -> Option<Thinking> {
        self.target.tuning.thinking.filter(|_| !self.concedes(Concession::NoThinking))
    }

    pub fn temperature(&self) -> Option<f64> {
        let is_refused = self.target.family.refuses_temperature || self.concedes(Concession::NoTemperature);
        self.target.tuning.temperature.filter(|_| !is_refused)
    }

    /// The most tokens that the reply may have, where the user has limited that.
    pub fn cap(&self) -> Option<u64> {
        let configured = self.target.tuning.max_tokens;
        let budget = self.prompt.max_output.filter(|left| *left <= configured.unwrap_or(LARGEST_BUDGET_CAP));
        budget.or(configured).filter(|_| !self.concedes(Concession::NoCap))
    }

    /// Reasoning and ids mean something only to the model that wrote them.
    pub fn wrote(&self, reply: &Reply) -> bool {
        reply.provider == self.target.provider && reply.model == self.target.model
    }

    /// Whether the model would still accept the signatures in the reply at `index`.
    pub fn honours(&self, index: usize, reply: &Reply) -> bool {
        let is_unbound = self.target.family.binds_prefix && index < self.prompt.rewritten_before;
        self.wrote(reply) && index >= self.omissions.unsigned_before && !is_unbound
    }

    /// The calls of the reply at `index`, each with the id to send. Another model's id may be too
    /// long, repeated or misspelt for this one, so it is replaced by one that every provider takes.
    pub fn calls(
        &self,
        index: usize,
        is_legal: fn(&str) -> bool,
    ) -> impl Iterator<Item = (Cow<'a, str>, &'a ToolCall)> + use<'a> {
        let reply = match self.prompt.messages.get(index) {
            Some(Message::Assistant(reply)) => Some(reply),
            _ => None,
        };
        let is_own = reply.is_some_and(|reply| self.wrote(reply));
        reply.into_iter().flat_map(Reply::calls).enumerate().map(move |(position, call)| {
            let keeps = is_own && is_legal(&call.id);
            (if keeps { call.id.as_str().into() } else { format!("c{index:05x}{position:03x}").into() }, call)
        })
    }

    /// The results at `index`, each with the id that its call was sent with.
    pub fn answers(
        &self,
        index: usize,
        results: &'a [ToolResult],
        is_legal: fn(&str) -> bool,
    ) -> impl Iterator<Item = (Cow<'a, str>, &'a ToolResult)> + use<'a> {
        self.calls(index.wrapping_sub(1), is_legal).map(|(id, _)| id).zip(results)
    }

    /// A user's text, and the images to send with it.
    pub fn said<'r>(&self, message: &'r UserMessage) -> (Cow<'r, str>, &'r [Image]) {
        self.visible(message.rendered(), &message.images)
    }

    /// The same for a tool's result.
    pub fn returned<'r>(&self, result: &'r ToolResult) -> (Cow<'r, str>, &'r [Image]) {
        self.visible(result.text.as_str().into(), &result.images)
    }

    /// For the formats whose tool results hold only text: a message to follow them with their images.
    pub fn images_of(&self, results: &[ToolResult]) -> Option<UserMessage> {
        let images: Vec<_> = results.iter().flat_map(|result| self.returned(result).1).cloned().collect();
        let text = "[The images that those calls returned, in order.]";
        (!images.is_empty()).then(|| UserMessage { images, ..UserMessage::new(text) })
    }

    fn visible<'r>(&self, text: Cow<'r, str>, images: &'r [Image]) -> (Cow<'r, str>, &'r [Image]) {
        if !self.omissions.images {
            return (text, images);
        }
        let notes = images.iter().map(|image| format!("[You cannot see the image {}.]\n", image.name));
        (notes.chain([text.into_owned()]).collect(), &[])
    }
}
