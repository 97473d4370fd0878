//! The Telegram gateway.

mod access;
mod adapter;
mod alert;
mod api;
mod bot;
mod gateway;
mod html;
mod pacing;
mod pairing;
mod polling;
mod settings;
mod updates;

pub use alert::alert_owner;
pub use gateway::{BotStatus, Gateway};
use odek_models::SetupError;
use odek_service::ServiceError;
use odek_settings::SettingsError;
pub use pairing::{Paired, Pairing};
pub use settings::check_settings;

/// In UTF-16 units.
const LONGEST_MESSAGE: usize = 4096;
/// A forum's first topic, which Telegram refuses to have named.
const GENERAL_TOPIC: i64 = 1;

#[derive(Debug, thiserror::Error)]
pub enum TelegramError {
    #[error("no bot is set up; get a token from @BotFather, and run `odek telegram pair`")]
    NoToken,
    #[error("that is no bot token; @BotFather gives one like 123456:ABC-DEF…")]
    NotAToken,
    #[error("Telegram refuses the bot's token; get a new one from @BotFather")]
    TokenRefused,
    #[error("cannot check the token: {0}")]
    Unreachable(String),
    #[error(
        "the token was saved, but the daemon does not take it; unset {0} in its environment, or `chmod 600` secrets.env"
    )]
    Overridden(String),
    #[error(
        "nobody may use the bot, so it is not listening; run `odek telegram pair`, or set telegram.allowed_users"
    )]
    Nobody,
    #[error("the bot cannot start: {0}")]
    Unstarted(String),
    #[error(
        "nobody has sent the code in ten minutes, or a newer one has replaced it; run `odek telegram pair` again"
    )]
    NotPaired,
    #[error("user {0} is not paired; one in telegram.allowed_users is removed there")]
    NoSuchUser(i64),
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    Service(#[from] ServiceError),
    #[error(transparent)]
    Network(#[from] SetupError),
    #[error("cannot keep the pairing: {0}")]
    Io(#[from] std::io::Error),
}
