//! Where a job's result goes.

use std::fmt;
use std::str::FromStr;

use async_trait::async_trait;
use odek_core::{Origin, preview};
use reqwest::Url;
use serde::{Deserialize, Serialize};

use crate::{Letter, ScheduleError};

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Destination {
    /// The paired chat if there is one by then, and otherwise the log.
    #[default]
    Owner,
    Log,
    Stdout,
    Webhook {
        url: String,
    },
    Telegram {
        /// The paired chat, if absent.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        chat_id: Option<i64>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        topic: Option<i64>,
        /// Whose bot is to send it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        profile: Option<String>,
    },
}

/// A chat surface, as the outbox sees it.
#[async_trait]
pub trait Courier: Send + Sync {
    /// The chat in which a profile's owner is reached.
    fn owners_chat(&self, profile: Option<&str>) -> Option<i64>;

    /// Whether it is a chat in which nobody is let in.
    fn has_shut_out(&self, to: &Destination) -> bool;

    /// Sends the first part that has not been sent, and says whether that was the last.
    async fn send_part(&self, letter: &Letter) -> Result<bool, String>;

    /// What has been wrong for a while, or `None` if no chat is set up.
    fn troubles(&self) -> Option<Vec<String>>;
}

impl Destination {
    /// Where a session's user is. A chat's origin is its destination.
    pub fn of(origin: &Origin) -> Self {
        origin.0.parse().unwrap_or_default()
    }

    /// Who reads what is sent there, unless that is only the owner of this machine. Topics are of one chat.
    pub fn audience(&self) -> Option<String> {
        match self {
            Self::Telegram { chat_id, .. } => Some(format!("telegram:{}", chat_id.unwrap_or(0))),
            Self::Webhook { .. } => Some("webhook".into()),
            Self::Owner | Self::Log | Self::Stdout => None,
        }
    }

    pub(crate) fn is_owner(&self) -> bool {
        *self == Self::Owner
    }

    /// With all that was left open filled in, as far as it can be.
    pub(crate) fn settled(&self, profile: Option<&str>, courier: Option<&dyn Courier>) -> Self {
        let (owners, profile) =
            (courier.and_then(|courier| courier.owners_chat(profile)), profile.map(str::to_owned));
        match *self {
            Self::Owner if owners.is_none() => Self::Log,
            Self::Owner => Self::Telegram { chat_id: owners, topic: None, profile },
            Self::Telegram { chat_id, topic, profile: None } => {
                Self::Telegram { chat_id: chat_id.or(owners), topic, profile }
            }
            _ => self.clone(),
        }
    }
}

impl FromStr for Destination {
    type Err = ScheduleError;

    fn from_str(text: &str) -> Result<Self, ScheduleError> {
        let refuse = || ScheduleError::Destination(preview(text.split('/').next().unwrap_or(text), 40));
        let is_web = |url: &&str| Url::parse(url).is_ok_and(|url| ["http", "https"].contains(&url.scheme()));
        match text.split(':').collect::<Vec<_>>()[..] {
            ["log"] => Ok(Self::Log),
            ["stdout"] => Ok(Self::Stdout),
            ["telegram", ref numbers @ ..] if numbers.len() <= 2 => {
                let number = |at: usize| {
                    numbers.get(at).map(|number| number.parse().map_err(|_| refuse())).transpose()
                };
                Ok(Self::Telegram { chat_id: number(0)?, topic: number(1)?, profile: None })
            }
            _ => Some(text.strip_prefix("webhook:").unwrap_or(text))
                .filter(is_web)
                .map(|url| Self::Webhook { url: url.into() })
                .ok_or_else(refuse),
        }
    }
}

/// A webhook's path is often its password, so only the host is shown.
impl fmt::Display for Destination {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Owner => out.write_str("owner"),
            Self::Log => out.write_str("log"),
            Self::Stdout => out.write_str("stdout"),
            Self::Webhook { url } => write!(
                out,
                "webhook at {}",
                Url::parse(url).ok().as_ref().and_then(Url::host_str).unwrap_or("?")
            ),
            Self::Telegram { chat_id, topic, .. } => {
                out.write_str("telegram")?;
                chat_id.iter().chain(topic).try_for_each(|number| write!(out, ":{number}"))
            }
        }
    }
}
