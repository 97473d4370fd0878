//! What a chat platform has to offer.

use std::fmt;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::markup::Text;

pub type MessageId = i64;

/// A chat, or one topic of it. Each has a session of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    pub chat: i64,
    pub topic: Option<i64>,
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.chat)?;
        self.topic.map_or(Ok(()), |topic| write!(out, ":{topic}"))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Button {
    pub label: String,
    /// Comes back with a tap. At most 64 bytes.
    pub data: String,
}

/// One message.
#[derive(Clone, Copy)]
pub struct Post<'a> {
    pub place: Place,
    pub text: &'a Text,
    pub buttons: &'a [Button],
    /// The message to edit. If that is gone, a new one is sent.
    pub replaces: Option<MessageId>,
    pub answers: Option<MessageId>,
}

impl<'a> Post<'a> {
    pub fn new(place: Place, text: &'a Text) -> Self {
        Self { place, text, buttons: &[], replaces: None, answers: None }
    }
}

/// Its text holds no secret.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Fault {
    /// The same may work later.
    #[error("{0}")]
    Passing(String),
    #[error("{0}")]
    Lasting(String),
}

/// Each call keeps to the platform's rates, and waits as long as it is told to.
#[async_trait]
pub trait Platform: Send + Sync {
    /// Opens its sessions' origins, and their ids.
    fn names(&self) -> (&'static str, &'static str);

    /// Whether one message can carry this much markup.
    fn carries(&self, text: &Text) -> bool;

    async fn post(&self, post: Post<'_>) -> Result<MessageId, Fault>;

    /// Waits until a message that could as well be left out would hold up no other.
    async fn rested(&self, place: Place);

    async fn delete(&self, place: Place, message: MessageId) -> Result<(), Fault>;

    async fn set_buttons(&self, place: Place, message: MessageId, buttons: &[Button]) -> Result<(), Fault>;

    /// Shows for a few seconds that an answer is on its way.
    async fn show_typing(&self, place: Place);

    async fn upload(&self, place: Place, name: &str, content: Bytes) -> Result<(), Fault>;

    /// `None` if it has more than `limit` bytes.
    async fn download(&self, file_id: &str, limit: u64) -> Result<Option<Bytes>, Fault>;
}
