//! All the bots: one for each profile that has a token, up whenever it has.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use chrono::{TimeDelta, Utc};
use odek_schedule::{Courier, Destination, Letter, ScheduleError};
use odek_service::{Caller, Service};
use odek_settings::{Environment, profile};
use tokio::sync::broadcast;

use super::TelegramError;
use super::bot::{Bot, Reading};
use crate::Health;
use crate::platform::Place;

/// How soon an edited file is noticed where no message comes.
const ROUND: Duration = Duration::from_secs(20);
/// How long a stopping daemon waits for the sends that are under way.
const FAREWELL: Duration = Duration::from_secs(3);
/// A shorter fault is no reason for an alert.
const LASTING: TimeDelta = TimeDelta::minutes(5);
pub(super) const SHARED_TOKEN: &str = "another profile has the same token; each needs a bot of its own";
const LOG_LINES: usize = 64;

pub struct Gateway {
    pub(super) service: Arc<Service>,
    log: broadcast::Sender<String>,
    inner: Mutex<Inner>,
}

/// Each by its profile.
#[derive(Default)]
struct Inner {
    bots: BTreeMap<Option<String>, Arc<Bot>>,
    /// The environment of the `odek telegram` that started it. It is never stored.
    lent: BTreeMap<Option<String>, Environment>,
    /// Why a bot that seems to be wanted has not been started.
    unstarted: BTreeMap<Option<String>, String>,
}

#[derive(Default)]
pub struct BotStatus {
    pub profile: Option<String>,
    pub username: Option<String>,
    pub users: Vec<i64>,
    /// What keeps it from listening, or is wrong with its settings.
    pub trouble: Option<String>,
    pub health: Health,
}

impl Gateway {
    /// The bots are known when this returns, so that the first job already finds its chat.
    pub fn start(service: Arc<Service>) -> Arc<Self> {
        let gateway =
            Arc::new(Self { service, log: broadcast::Sender::new(LOG_LINES), inner: Mutex::default() });
        let _ = gateway.service.scheduler().surroundings().courier.set(Arc::clone(&gateway) as _);
        gateway.refresh();
        let this = Arc::clone(&gateway);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(ROUND).await;
                this.refresh();
            }
        });
        gateway
    }

    fn inner(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads every profile's settings again.
    pub fn refresh(&self) {
        let (mut inner, home) = (self.inner(), self.service.home().path());
        let mut profiles: Vec<_> = [None]
            .into_iter()
            .chain(profile::names(home).into_iter().map(Some))
            .chain(inner.bots.keys().cloned())
            .collect();
        profiles.sort();
        profiles.dedup();
        inner.unstarted.clear();
        for profile in profiles {
            let mut caller = self.service.own_caller(home, profile.as_deref());
            inner.lent.get(&profile).into_iter().for_each(|lent| caller.environment = lent.clone());
            let reading = Reading::new(&self.service, caller.clone());
            if !inner.bots.contains_key(&profile) {
                self.open(&mut inner, &profile, &reading);
            }
            inner.bots.get(&profile).into_iter().zip([reading]).for_each(|(bot, reading)| {
                bot.take(reading, self.service.sound_sources(caller.clone()).ok())
            });
        }
    }

    fn open(&self, inner: &mut Inner, profile: &Option<String>, reading: &Result<Reading, TelegramError>) {
        let is_taken =
            |reading: &Reading| inner.bots.values().any(|bot| bot.live().address == reading.address());
        let fault = match reading {
            Ok(reading) if reading.address().is_none() => {
                reading.settings.telegram.is_wanted(&reading.sources).then(|| {
                    format!(
                        "it has no token; put {} in secrets.env",
                        reading.settings.telegram.token_variable(&reading.sources)
                    )
                })
            }
            Ok(reading) if is_taken(reading) => Some(SHARED_TOKEN.into()),
            Ok(reading) => {
                let bot = Bot::new(Arc::clone(&self.service), profile.clone(), reading, self.log.clone());
                tokio::spawn(Arc::clone(&bot).serve());
                inner.bots.insert(profile.clone(), bot);
                self.service.scheduler().look_again();
                None
            }
            Err(TelegramError::Settings(error)) => Some(error.to_string()),
            // The files are broken as a whole, which `odek doctor` and every run report.
            Err(_) => None,
        };
        inner.unstarted.extend(fault.map(|fault| (profile.clone(), fault)));
    }

    pub(super) fn has_elsewhere(&self, profile: Option<&str>, token: &str) -> bool {
        let has_it = |bot: &Bot| bot.live().address.as_ref().is_some_and(|(own, _)| own == token);
        self.inner().bots.iter().any(|(other, bot)| other.as_deref() != profile && has_it(bot))
    }

    pub(super) fn profile_of(&self, caller: &Caller) -> Result<Option<String>, TelegramError> {
        Ok(self
            .service
            .sources(caller.clone(), self.service.home().path())?
            .profile()
            .map(|profile| profile.name.clone()))
    }

    pub(super) fn bot_of(&self, profile: Option<&str>) -> Result<Arc<Bot>, TelegramError> {
        let (inner, profile) = (self.inner(), profile.map(str::to_owned));
        let bot = inner.bots.get(&profile).filter(|bot| bot.live().address.is_some()).cloned();
        bot.ok_or_else(|| {
            inner.unstarted.get(&profile).cloned().map_or(TelegramError::NoToken, TelegramError::Unstarted)
        })
    }

    /// A profile with no bot of its own speaks through the default one.
    fn bot_for(&self, profile: Option<&str>) -> Result<Arc<Bot>, TelegramError> {
        self.bot_of(profile).or_else(|_| self.bot_of(None))
    }

    /// Starts the caller's bot, with the caller's variables if the daemon's own lack its token, its
    /// allowlist or a model. Returns what to tell the user, and the log from here on.
    pub async fn bring_up(
        &self,
        caller: Caller,
    ) -> Result<(Vec<String>, broadcast::Receiver<String>), TelegramError> {
        let (profile, log, mut notes) = (self.profile_of(&caller)?, self.log.subscribe(), Vec::new());
        let own = self.service.own_caller(self.service.home().path(), profile.as_deref());
        let is_set_here = |(name, value): (&str, &str)| {
            name.starts_with("ODEK_TELEGRAM_") && own.environment.get(name) != Some(value)
        };
        let is_lacking = Reading::new(&self.service, own.clone())?.address().is_none()
            || self.service.lack_of_key(own.clone()).await.is_some();
        if is_lacking || caller.environment.iter().any(is_set_here) {
            self.inner().lent.insert(profile.clone(), caller.environment);
            notes.push("using this shell's variables until the daemon restarts; to keep them, put them in secrets.env".to_owned());
        }
        self.refresh();
        let bot =
            self.bot_of(profile.as_deref()).inspect_err(|_| drop(self.inner().lent.remove(&profile)))?;
        if bot.live().access.is_empty() {
            return Err(TelegramError::Nobody);
        }
        notes.extend(self.service.lack_of_key(bot.desk.rules().caller.clone()).await);
        notes.extend(bot.me.borrow().iter().map(|me| format!("@{} is up", me.username)));
        notes.extend(
            bot.desk
                .health(|health| health.inbound.fault.clone())
                .map(|(_, fault)| format!("cannot receive: {fault}")),
        );
        Ok((notes, log))
    }

    pub fn status(&self) -> Vec<BotStatus> {
        let inner = self.inner();
        let running = inner.bots.iter().filter_map(|(profile, bot)| {
            let live = bot.live();
            let trouble =
                live.fault.clone().or(live.access.is_empty().then(|| TelegramError::Nobody.to_string()));
            let (username, health) = (
                bot.me.borrow().as_ref().map(|me| me.username.clone()),
                bot.desk.health(|health| health.clone()),
            );
            live.address.is_some().then(|| BotStatus {
                profile: profile.clone(),
                username,
                users: live.access.users.clone(),
                trouble,
                health,
            })
        });
        let unstarted = inner.unstarted.iter().map(|(profile, fault)| BotStatus {
            profile: profile.clone(),
            trouble: Some(fault.clone()),
            ..BotStatus::default()
        });
        running.chain(unstarted).collect()
    }

    /// Lets a send that is under way be noted, so that the next daemon does not repeat it.
    pub async fn stop(&self) {
        let bots: Vec<_> = self.inner().bots.values().cloned().collect();
        let each = bots.iter().map(|bot| {
            bot.desk.tasks.close();
            bot.desk.tasks.wait()
        });
        let _ = tokio::time::timeout(FAREWELL, futures_util::future::join_all(each)).await;
    }
}

impl BotStatus {
    /// What is wrong with it, leaving out the faults that have lasted less than `least`.
    pub fn troubles(&self, least: TimeDelta) -> Vec<String> {
        let lasting = |fault: &Option<(odek_core::Time, String)>| {
            fault.clone().filter(|(since, _)| Utc::now() - *since >= least).map(|(_, why)| why)
        };
        let all = [
            self.trouble.clone(),
            lasting(&self.health.inbound.fault).map(|why| format!("cannot receive: {why}")),
            lasting(&self.health.outbound.fault),
        ];
        let name = self.profile.as_ref().map_or("Telegram".into(), |name| format!("Telegram for {name}"));
        all.into_iter().flatten().map(|what| format!("{name}: {what}")).collect()
    }
}

#[async_trait]
impl Courier for Gateway {
    fn owners_chat(&self, profile: Option<&str>) -> Option<i64> {
        self.bot_for(profile).ok()?.live().access.owners_chat
    }

    fn has_shut_out(&self, to: &Destination) -> bool {
        let Destination::Telegram { chat_id: Some(chat), profile, .. } = to else { return false };
        self.bot_for(profile.as_deref()).is_ok_and(|bot| {
            bot.reload();
            !bot.live().access.admits_chat(*chat)
        })
    }

    async fn send_part(&self, letter: &Letter) -> Result<bool, String> {
        let Destination::Telegram { chat_id, topic, profile } = &letter.to else { return Ok(true) };
        let bot = self.bot_for(profile.as_deref()).map_err(|error| error.to_string())?;
        let chat =
            chat_id.or(bot.live().access.owners_chat).ok_or_else(|| ScheduleError::NoChat.to_string())?;
        bot.desk.carry(Place { chat, topic: *topic }, letter).await.map_err(|fault| fault.to_string())
    }

    fn troubles(&self) -> Option<Vec<String>> {
        Some(self.status())
            .filter(|bots| !bots.is_empty())
            .map(|bots| bots.iter().flat_map(|bot| bot.troubles(LASTING)).collect())
    }
}
