//! The watchdog's way to the owner. It needs no daemon.

use std::path::Path;

use odek_settings::{Environment, Sources, profile};
use serde_json::json;

use super::access::{Access, PairedUsers};
use super::adapter::Telegram;
use super::api::Api;
use super::settings::{TOKEN_VARIABLE, TelegramSettings};
use super::{LONGEST_MESSAGE, html};
use crate::desk::persist;
use crate::markup::Text;
use crate::platform::{Place, Platform, Post};

/// Does nothing where no chat is set up.
pub async fn alert_owner(home: &Path, own: Environment, text: &str) -> Result<(), String> {
    let environment = own.over(&odek_settings::filed_secrets(home).unwrap_or_default());
    let mut profiles = [None].into_iter().chain(profile::names(home).into_iter().map(Some));
    let configured = profiles.find_map(|profile| configured(home, profile.as_deref(), &own));
    let url = configured
        .as_ref()
        .map(|(_, url, _)| url.clone())
        .or_else(|| environment.get("ODEK_TELEGRAM_API_URL")?.parse().ok());
    let url = url.or_else(|| TelegramSettings::default().telegram.api_url());
    let named = environment
        .get("TELEGRAM_TOKEN")
        .zip(environment.get("TELEGRAM_CHAT_ID").and_then(|id| id.trim().parse().ok()));
    // Broken settings may be the very trouble.
    let paired =
        || environment.get(TOKEN_VARIABLE).zip(PairedUsers::read(home).ok()?.of(None).first().copied());
    let found = named.or(configured.as_ref().map(|(token, _, chat)| (token.as_str(), *chat))).or_else(paired);
    let Some(((token, chat), url)) = found.zip(url) else { return Ok(()) };
    let telegram = Telegram::new(Default::default());
    telegram.api.send_replace(Some(Api::new(token, &url, &environment).map_err(|error| error.to_string())?));
    for part in Text::literal(text).parts(LONGEST_MESSAGE, html::fits) {
        persist(|| telegram.post(Post::new(Place { chat, topic: None }, &part)))
            .await
            .map_err(|fault| fault.to_string())?;
    }
    Ok(())
}

fn configured(home: &Path, profile: Option<&str>, own: &Environment) -> Option<(String, reqwest::Url, i64)> {
    let mut sources =
        Sources::load(home, home, own.clone(), json!({"profile": profile.unwrap_or("")})).ok()?;
    let settings: TelegramSettings = sources.read().ok()?;
    let access = Access::new(&settings, PairedUsers::read(home).unwrap_or_default().of(profile));
    Some((settings.telegram.token(&sources)?, settings.telegram.api_url()?, access.owners_chat?))
}
