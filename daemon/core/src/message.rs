//! What the user, the model and the tools say to each other, in no vendor's terms.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::AddAssign;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

/// The name of the recalled note that holds the facts. The newest one stays in the window.
pub const FACTS: &str = "memory";
/// The name of one that holds a skill is this and the skill's.
pub const SKILL: &str = "skill ";

#[derive(Debug, Clone, PartialEq)]
pub enum Message {
    User(UserMessage),
    Assistant(Reply),
    /// One result for each call of the reply before it, in the calls' order.
    Results(Vec<ToolResult>),
}

impl Message {
    pub fn has_images(&self) -> bool {
        match self {
            Self::User(message) => !message.images.is_empty(),
            Self::Assistant(_) => false,
            Self::Results(results) => results.iter().any(|result| !result.images.is_empty()),
        }
    }

    /// How many messages this is to a user, for whom each tool result is one.
    pub fn count(&self) -> usize {
        if let Self::Results(results) = self { results.len() } else { 1 }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct UserMessage {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// What odek has brought to mind for it: memories and skills.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recalled: Vec<Attachment>,
    /// In a group, who has written it: a name, `#`, and a number that only they have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub speaker: Option<String>,
    /// Its numbers in a surface's inbox, by which the surface knows after a crash that it has been taken.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub receipts: Vec<u64>,
    /// An attachment is outside content.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tainted: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub name: String,
    /// PNG, JPEG, GIF or WebP.
    pub media_type: String,
    pub base64: String,
}

impl Image {
    /// The four kinds that providers take. They go by the content, and so must this.
    pub fn media_type(bytes: &[u8]) -> Option<&'static str> {
        match bytes {
            [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some("image/png"),
            [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', rest @ ..] if rest.contains(&0) => Some("image/gif"),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
            _ => None,
        }
    }

    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub name: String,
    pub text: String,
}

impl UserMessage {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        [&mut self.text]
            .into_iter()
            .chain(self.attachments.iter_mut().chain(&mut self.recalled).map(|file| &mut file.text))
    }

    pub fn attached_names(&self) -> impl Iterator<Item = &String> {
        self.attachments.iter().map(|file| &file.name).chain(self.images.iter().map(|image| &image.name))
    }

    /// What the user has typed, without the time and the name that were put before it.
    pub fn words(&self) -> &str {
        let after_time = self.text.strip_prefix("[local time: ").and_then(|rest| rest.split_once("] "));
        let text = after_time.map_or(&*self.text, |(_, text)| text);
        text.split_once(": ").filter(|_| self.speaker.is_some()).map_or(text, |(_, words)| words)
    }

    /// The text as the model reads it: what was recalled and attached first, each between two marker lines.
    pub fn rendered(&self) -> Cow<'_, str> {
        self.after(&self.recalled)
    }

    /// The same, as the user sent it.
    pub fn as_sent(&self) -> Cow<'_, str> {
        self.after(&[])
    }

    fn after(&self, notes: &[Attachment]) -> Cow<'_, str> {
        if notes.is_empty() && self.attachments.is_empty() {
            return Cow::Borrowed(&self.text);
        }
        let mut out = String::new();
        for Attachment { name, text } in notes.iter().chain(&self.attachments) {
            let line_end = if text.ends_with('\n') { "" } else { "\n" };
            let _ = write!(out, "--- {name} ---\n{text}{line_end}--- end {name} ---\n\n");
        }
        Cow::Owned(out + &self.text)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub provider: String,
    pub model: String,
    pub blocks: Vec<Block>,
    pub finish: Finish,
    pub usage: Usage,
    /// Absent where no run of odek's has asked for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked: Option<crate::Asked>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Block {
    #[serde(flatten)]
    pub content: Content,
    /// Signatures and the like, which only the model that wrote them gets back, unchanged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub echo: Option<serde_json::Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Text(String),
    Reasoning(String),
    Call(ToolCall),
}

impl Block {
    /// Each wire format has keys of its own, so none mistakes another's signature for its own.
    pub fn echoed(&self, key: &str) -> Option<&serde_json::Value> {
        self.echo.as_ref()?.get(key)
    }
}

impl Content {
    /// For a call, its arguments.
    pub fn text(&self) -> &str {
        match self {
            Self::Text(text) | Self::Reasoning(text) => text,
            Self::Call(call) => &call.arguments,
        }
    }
}

impl From<Content> for Block {
    fn from(content: Content) -> Self {
        Self { content, echo: None }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    #[default]
    Complete,
    /// The output limit cut the reply short.
    Length,
    /// The provider's filter stopped the reply.
    Refused,
}

impl Reply {
    pub fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match &block.content {
            Content::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    pub fn reasoning(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match &block.content {
            Content::Reasoning(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match &block.content {
            Content::Call(call) => Some(call),
            _ => None,
        })
    }

    /// Providers refuse a history that holds such a reply.
    pub fn is_empty(&self) -> bool {
        self.calls().next().is_none() && self.text().trim().is_empty()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Unique within its reply.
    pub id: String,
    pub name: String,
    /// Always a JSON object, since providers refuse a history that holds anything else.
    pub arguments: String,
    /// Why the arguments that the model sent were unusable. Such a call never runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub defect: Option<String>,
}

impl ToolCall {
    /// Takes the arguments as they arrived. `cut` says that the output limit fell on this call.
    pub fn received(id: String, name: String, raw: String, cut: bool) -> Self {
        let defect = match (raw.trim(), serde_json::from_str::<IgnoredAny>(&raw)) {
            (text, Ok(_)) if text.starts_with('{') => return Self { id, name, arguments: raw, defect: None },
            _ if cut => Some(
                "the reply reached the output limit before this call's arguments were complete. \
                 Send less in one call"
                    .to_owned(),
            ),
            ("" | "null", _) => None,
            (_, Ok(_)) => Some("the arguments must be a JSON object".to_owned()),
            (_, Err(error)) => Some(format!("the arguments are not valid JSON: {error}")),
        };
        Self { id, name, arguments: "{}".to_owned(), defect }
    }

    pub fn result(&self, outcome: Outcome, text: impl Into<String>) -> ToolResult {
        ToolResult {
            call_id: self.id.clone(),
            tool: self.name.clone(),
            outcome,
            text: text.into(),
            images: Vec::new(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: String,
    pub tool: String,
    pub outcome: Outcome,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Ok,
    Failed,
    Denied,
    /// The call was never started.
    Skipped,
    /// The call was started, and the run was interrupted before its result was recorded.
    Unknown,
}

/// `input` counts every prompt token, cached or not, and `output` includes reasoning.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
    }
}

/// The start of `text` on one line, at most `limit` characters plus an ellipsis.
pub fn preview(text: &str, limit: usize) -> String {
    let mut characters = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let mut line: String = characters.by_ref().take(limit).collect();
    if characters.next().is_some() {
        line.push('…');
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    fn received(raw: &str, cut: bool) -> ToolCall {
        ToolCall::received("a".into(), "shell".into(), raw.into(), cut)
    }

    #[test]
    fn absent_arguments_mean_none() {
        for raw in ["", " ", "null"] {
            let call = received(raw, false);
            assert_eq!((call.arguments.as_str(), call.defect), ("{}", None));
        }
    }

    #[test]
    fn unusable_arguments_are_replaced_and_explained() {
        for (raw, cut, cause) in
            [("{\"a\":", false, "not valid JSON"), ("[1]", false, "JSON object"), ("", true, "output limit")]
        {
            let call = received(raw, cut);
            assert_eq!(call.arguments, "{}");
            assert!(call.defect.unwrap().contains(cause));
        }
    }

    #[test]
    fn a_whole_call_survives_the_output_limit() {
        assert_eq!(received("{\"a\":1}", true).defect, None);
    }

    #[test]
    fn a_preview_is_one_line_cut_between_characters() {
        assert_eq!(preview("  a\n\tb  ", 10), "a b");
        assert_eq!(preview("的的的的", 3), "的的的…");
        assert_eq!(preview("的的的", 3), "的的的");
    }
}
