//! From a bot's token to a working chat: whoever sends the bot a one-time code is let in.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use odek_service::Caller;
use odek_settings::SECRETS_FILE;
use tokio::sync::oneshot;

use super::access::PairedUsers;
use super::api::{Api, CallError};
use super::bot::{Bot, Reading};
use super::gateway::SHARED_TOKEN;
use super::updates::{Me, Update};
use super::{Gateway, TelegramError};
use crate::inbox::{Command, Incoming, Kind};
use crate::platform::Fault;

const CODE_TIME: Duration = Duration::from_secs(600);

pub(super) struct Invitation {
    code: String,
    accepted: oneshot::Sender<io::Result<Paired>>,
}

/// The code holds until this is dropped.
pub struct Pairing {
    pub username: String,
    pub code: String,
    pub warnings: Vec<String>,
    accepted: oneshot::Receiver<io::Result<Paired>>,
}

pub struct Paired {
    pub user_id: i64,
    pub name: String,
}

impl Pairing {
    pub async fn wait(self) -> Result<Paired, TelegramError> {
        let accepted = tokio::time::timeout(CODE_TIME, self.accepted).await;
        Ok(accepted.ok().and_then(Result::ok).ok_or(TelegramError::NotPaired)??)
    }
}

impl Gateway {
    /// Without a `token`, the configured one is used. One that works is saved where the daemon finds it.
    pub async fn pair(&self, caller: Caller, token: Option<String>) -> Result<Pairing, TelegramError> {
        let (profile, home) = (self.profile_of(&caller)?, self.service.home().path());
        let own = self.service.own_caller(home, profile.as_deref());
        let reading = Reading::new(&self.service, Caller { environment: caller.environment, ..own.clone() })?;
        let telegram = &reading.settings.telegram;
        let token = token.map(|token| token.trim().to_owned()).or_else(|| telegram.token(&reading.sources));
        let (token, url) = token.zip(telegram.api_url()).ok_or(TelegramError::NoToken)?;
        if !token.split_once(':').is_some_and(|(id, key)| {
            id.parse::<u64>().is_ok()
                && key.len() > 1
                && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        }) {
            return Err(TelegramError::NotAToken);
        }
        let me = Me::ask(&Api::new(&token, &url, reading.sources.environment())?).await.map_err(|error| {
            match error {
                CallError::Token => TelegramError::TokenRefused,
                other => TelegramError::Unreachable(Fault::from(other).to_string()),
            }
        })?;
        if self.has_elsewhere(profile.as_deref(), &token) {
            return Err(TelegramError::Unstarted(SHARED_TOKEN.into()));
        }
        let filed =
            || Reading::new(&self.service, own.clone()).map(|filed| filed.address().map(|(token, _)| token));
        if filed()?.as_ref() != Some(&token) {
            save(home, &telegram.token_variable(&reading.sources), &token)?;
        }
        if filed()?.as_ref() != Some(&token) {
            return Err(TelegramError::Overridden(telegram.token_variable(&reading.sources)));
        }
        self.refresh();
        let bot = self.bot_of(profile.as_deref())?;
        let (code, (sender, accepted)) = (new_code()?, oneshot::channel());
        bot.live().invitation = Some(Invitation { code: code.clone(), accepted: sender });
        bot.has_changed.notify_one();
        let warnings = Vec::from_iter(self.service.lack_of_key(bot.desk.rules().caller.clone()).await);
        Ok(Pairing { username: me.username, code, warnings, accepted })
    }

    pub fn unpair(&self, caller: &Caller, user: i64) -> Result<(), TelegramError> {
        let was_paired =
            PairedUsers::set(self.service.home().path(), self.profile_of(caller)?.as_deref(), user, false)?;
        self.refresh();
        if was_paired { Ok(()) } else { Err(TelegramError::NoSuchUser(user)) }
    }
}

impl Bot {
    /// Lets in the sender of the code, and returns what greets them.
    pub(super) fn redeem(&self, update: &Update<'_>) -> Option<Incoming> {
        let typed = update.text().trim().trim_start_matches("/start").trim();
        self.live().invitation.take_if(|invitation| invitation.accepted.is_closed());
        let invitation = self
            .live()
            .invitation
            .take_if(|invitation| update.is_private() && typed.eq_ignore_ascii_case(&invitation.code))?;
        let saved = PairedUsers::set(
            self.desk.service.home().path(),
            self.desk.profile.as_deref(),
            update.user,
            true,
        );
        let is_saved = saved.is_ok();
        self.reload();
        let _ = invitation
            .accepted
            .send(saved.map(|_| Paired { user_id: update.user, name: update.user_name.clone() }));
        self.desk.log(&format!("user {} has sent the code", update.user));
        let start =
            Command { name: "start".into(), arguments: String::new(), is_owner: false, may_schedule: false };
        is_saved.then(|| Incoming::new(update.place, Kind::Command(start)))
    }
}

/// Too long to guess at the rate at which a bot can be written to.
fn new_code() -> io::Result<String> {
    let mut random = [0; 6];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(hex::encode_upper(random))
}

/// The last line for a name counts.
fn save(home: &Path, variable: &str, token: &str) -> io::Result<()> {
    let mut file = OpenOptions::new().create(true).append(true).mode(0o600).open(home.join(SECRETS_FILE))?;
    let line_end = if file.metadata()?.len() > 0 { "\n" } else { "" };
    file.write_all(format!("{line_end}{variable}={token}\n").as_bytes()).and_then(|()| file.sync_all())
}
