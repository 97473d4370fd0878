//! The message that stands for everything that has left the window.

use std::borrow::Cow;
use std::fmt::Write;

use serde::{Deserialize, Serialize};

use super::text_weight;
use crate::{Attachment, FACTS, Message, Outcome, UserMessage, preview};

const SKETCH_CHARACTERS: usize = 160;
/// How much of one call or result the model reads when it writes a digest.
const TRANSCRIPT_BYTES: usize = 2000;
const OMISSION_BYTES: usize = 100;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Recap {
    /// The user's first request and latest ones, in their own words.
    pub tasks: Vec<String>,
    /// The model's account of the work.
    pub digest: String,
    /// A line for each message that the digest does not cover yet.
    pub sketch: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub plan: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub facts: String,
}

impl Recap {
    pub(crate) fn message(&self) -> Message {
        let mut text =
            "[Earlier messages were removed to fit the context window. This stands for them.]".to_owned();
        for task in &self.tasks {
            let _ = write!(text, "\n\nThe user asked:\n{task}");
        }
        for (title, body) in
            [("Summary of the work so far", &self.digest), ("Latest of the removed steps", &self.sketch)]
        {
            if !body.is_empty() {
                let _ = write!(text, "\n\n{title}:\n{}", body.trim_end());
            }
        }
        if !self.plan.is_empty() {
            let _ = write!(text, "\n\n{}", self.plan);
        }
        let facts =
            (!self.facts.is_empty()).then(|| Attachment { name: FACTS.into(), text: self.facts.clone() });
        Message::User(UserMessage { recalled: facts.into_iter().collect(), ..UserMessage::new(text) })
    }
}

/// Each part of each message on a line of its own, shortened by `shorten`.
fn lines(messages: &[Message], shorten: impl Fn(&str) -> String) -> String {
    let mut out = String::new();
    let mut line = |who: &str, text: &str| {
        if !text.trim().is_empty() {
            let _ = writeln!(out, "- {who}: {}", shorten(text));
        }
    };
    for message in messages {
        match message {
            Message::User(message) => line("user", &message.as_sent()),
            Message::Assistant(reply) => {
                line("assistant", &reply.text());
                reply.calls().for_each(|call| line(&format!("call {}", call.name), &call.arguments));
            }
            Message::Results(results) => {
                for result in results {
                    line(if result.outcome == Outcome::Ok { "result" } else { "failure" }, &result.text);
                }
            }
        }
    }
    out
}

/// The newest lines of `earlier` and `messages` that fit in `limit`.
pub(super) fn sketch(earlier: &str, messages: &[Message], limit: usize) -> String {
    let all = earlier.to_owned() + &lines(messages, |text| preview(text, SKETCH_CHARACTERS));
    let mut used = 0;
    let kept = all.split_inclusive('\n').rev().take_while(|line| {
        used += text_weight(line);
        used <= limit
    });
    all[all.len() - kept.map(str::len).sum::<usize>()..].to_owned()
}

pub(crate) fn transcript(messages: &[Message]) -> String {
    lines(messages, |text| clip(text, TRANSCRIPT_BYTES).into_owned())
}

/// The start and end of `text`, weighing about `limit`, around a note of what is missing.
pub(crate) fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text_weight(text) <= limit.max(OMISSION_BYTES) {
        return Cow::Borrowed(text);
    }
    let half = |characters: &mut dyn Iterator<Item = char>| {
        let mut used = 0;
        let fitting = characters.take_while(|character| {
            used += text_weight(character.encode_utf8(&mut [0; 4]));
            used <= limit.saturating_sub(OMISSION_BYTES) / 2
        });
        fitting.map(char::len_utf8).sum::<usize>()
    };
    let (head, tail) = (half(&mut text.chars()), text.len() - half(&mut text.chars().rev()));
    Cow::Owned(format!(
        "{}\n[{} bytes left out here to fit the context window]\n{}",
        &text[..head],
        tail - head,
        &text[tail..]
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clipped_text_keeps_both_ends_within_its_limit() {
        let text = format!("start{}end", "的\u{1}\"".repeat(500));
        for limit in 120..400 {
            let clipped = clip(&text, limit);
            assert!(
                text_weight(&clipped) <= limit && clipped.starts_with("start") && clipped.ends_with("end")
            );
        }
        assert_eq!(clip("short", 0), "short");
    }
}
