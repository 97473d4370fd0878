//! Chat surfaces over the service. It builds no agent.
//!
//! A platform is an adapter: it implements `Platform`, and hands what arrives to a `Desk`. The desk stores
//! it, and each `Chat` then works through its own queue. `telegram` is the one adapter.

mod chat;
mod desk;
mod health;
mod inbox;
mod markup;
mod platform;
mod send_message;
mod telegram;

pub use health::{Direction, Health};
pub use telegram::{BotStatus, Gateway, Paired, Pairing, TelegramError, alert_owner, check_settings};
