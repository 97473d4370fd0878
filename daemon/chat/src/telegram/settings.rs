//! The `telegram` settings, and where a bot's token comes from.

use std::num::NonZeroU8;

use odek_settings::{EnvKey, EnvKind, Section, SettingsError, Sources};
use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;

use super::LONGEST_MESSAGE;
use crate::chat::Progress;

pub(super) const TOKEN_VARIABLE: &str = "ODEK_TELEGRAM_BOT_TOKEN";
const API_URL: &str = "https://api.telegram.org";
const SHORTEST_MESSAGE: usize = 100;
const POLL_TIMEOUT: NonZeroU8 = NonZeroU8::new(30).unwrap();

/// Not `Debug`, since it holds the token.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct TelegramSettings {
    pub telegram: Configured,
    pub tool_progress: Progress,
    pub tool_progress_cleanup: Option<bool>,
    pub schedules: Management,
}

#[derive(Deserialize)]
#[serde(default)]
pub(super) struct Configured {
    bot_token: String,
    token_env: String,
    api_url: Option<Address>,
    pub allowed_users: Vec<Id>,
    pub allowed_chats: Vec<Id>,
    pub allow_all_users: bool,
    pub default_chat_id: Option<Id>,
    pub poll_interval: NonZeroU8,
    pub poll_timeout: NonZeroU8,
    max_msg_length: usize,
    pub agent_timeout_seconds: Option<u64>,
    pub daily_token_budget: u64,
    /// Negative for as much as Telegram gives.
    pub max_download_size: i64,
    pub media_quota_per_chat: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Management {
    pub allow_telegram_management: Option<bool>,
    pub telegram_admin_users: Vec<Id>,
    pub telegram_admin_chats: Vec<Id>,
}

/// A number, or its text as a variable has it.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Id(pub i64);

impl TryFrom<Value> for Id {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let number = value.as_i64().or_else(|| value.as_str()?.trim().parse().ok());
        number.map(Self).ok_or("it must be a numeric id, not a name; `odek telegram pair` finds yours")
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Address(Url);

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(text.trim().trim_end_matches('/'))
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()));
        url.map(Self).ok_or("it must be an address such as http://localhost:8081")
    }
}

impl Default for Configured {
    fn default() -> Self {
        Self {
            bot_token: String::new(),
            token_env: String::new(),
            api_url: None,
            allowed_users: Vec::new(),
            allowed_chats: Vec::new(),
            allow_all_users: false,
            default_chat_id: None,
            poll_interval: NonZeroU8::MIN,
            poll_timeout: POLL_TIMEOUT,
            max_msg_length: LONGEST_MESSAGE,
            agent_timeout_seconds: None,
            daily_token_budget: 0,
            max_download_size: 5 << 20,
            media_quota_per_chat: 0,
        }
    }
}

impl Configured {
    pub fn api_url(&self) -> Option<Url> {
        self.api_url.as_ref().map(|address| address.0.clone()).or_else(|| Url::parse(API_URL).ok())
    }

    pub fn longest(&self) -> usize {
        Some(self.max_msg_length)
            .filter(|length| *length > 0)
            .map_or(LONGEST_MESSAGE, |length| length.clamp(SHORTEST_MESSAGE, LONGEST_MESSAGE))
    }

    /// A profile never takes the token of the layers below it: one bot cannot be polled twice.
    pub fn token_variable(&self, sources: &Sources) -> String {
        match sources.profile() {
            Some(profile) if profile.own("telegram.token_env").is_none() => {
                format!("{TOKEN_VARIABLE}_{}", profile.name.to_uppercase().replace('-', "_"))
            }
            _ if self.token_env.is_empty() => TOKEN_VARIABLE.into(),
            _ => self.token_env.clone(),
        }
    }

    /// Whether the settings are only of use with a token.
    pub fn is_wanted(&self, sources: &Sources) -> bool {
        let has_own =
            !self.token_env.is_empty() || !self.allowed_users.is_empty() || !self.allowed_chats.is_empty();
        sources.profile().map_or(has_own, |profile| profile.own("telegram.token_env").is_some())
    }

    pub fn token(&self, sources: &Sources) -> Option<String> {
        let written = sources
            .profile()
            .map_or(Some(self.bot_token.as_str()), |profile| profile.own("telegram.bot_token")?.as_str());
        let token = sources.environment().get(&self.token_variable(sources)).or(written);
        token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())
    }
}

impl Section for TelegramSettings {
    const ENV: &'static [EnvKey] = &[
        EnvKey("ODEK_TELEGRAM_API_URL", "telegram.api_url", EnvKind::Text),
        EnvKey("ODEK_TELEGRAM_ALLOWED_USERS", "telegram.allowed_users", EnvKind::List),
        EnvKey("ODEK_TELEGRAM_ALLOWED_CHATS", "telegram.allowed_chats", EnvKind::List),
        EnvKey("ODEK_TELEGRAM_ALLOW_ALL", "telegram.allow_all_users", EnvKind::Bool),
        EnvKey("ODEK_TELEGRAM_DEFAULT_CHAT_ID", "telegram.default_chat_id", EnvKind::Text),
        EnvKey("ODEK_TELEGRAM_POLL_INTERVAL", "telegram.poll_interval", EnvKind::Number),
        EnvKey("ODEK_TELEGRAM_POLL_TIMEOUT", "telegram.poll_timeout", EnvKind::Number),
        EnvKey("ODEK_TELEGRAM_MAX_MSG_LENGTH", "telegram.max_msg_length", EnvKind::Number),
        EnvKey("ODEK_TELEGRAM_AGENT_TIMEOUT", "telegram.agent_timeout_seconds", EnvKind::Number),
        EnvKey("ODEK_TELEGRAM_DAILY_TOKEN_BUDGET", "telegram.daily_token_budget", EnvKind::Number),
        EnvKey("ODEK_TELEGRAM_MAX_DOWNLOAD_SIZE", "telegram.max_download_size", EnvKind::Number),
        EnvKey("ODEK_TELEGRAM_MEDIA_QUOTA_PER_CHAT", "telegram.media_quota_per_chat", EnvKind::Number),
    ];
}

pub fn check_settings(sources: &mut Sources) -> Result<(), SettingsError> {
    sources.read::<TelegramSettings>().map(drop)
}
