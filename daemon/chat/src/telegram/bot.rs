//! One profile's bot: its settings as they are now, and its desk.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use odek_policy::Redactor;
use odek_service::{Caller, Service};
use odek_settings::Sources;
use reqwest::Url;
use serde_json::json;
use tokio::sync::{Notify, broadcast, watch};

use super::TelegramError;
use super::access::{Access, PairedUsers};
use super::adapter::Telegram;
use super::api::Api;
use super::pairing::Invitation;
use super::settings::TelegramSettings;
use super::updates::Me;
use crate::desk::{Desk, Rules};

/// What Telegram lets a bot download.
const MOST_DOWNLOAD_BYTES: u64 = 20 << 20;
const MEDIA_QUOTA_BYTES: u64 = 256 << 20;

pub(super) struct Bot {
    pub desk: Arc<Desk>,
    pub telegram: Arc<Telegram>,
    /// Absent until Telegram has said who the bot is.
    pub me: watch::Sender<Option<Me>>,
    /// Tells the poller that there may be somebody to listen to.
    pub has_changed: Notify,
    live: Mutex<Live>,
}

#[derive(Default)]
pub(super) struct Live {
    pub access: Arc<Access>,
    pub invitation: Option<Invitation>,
    pub poll_timeout: Duration,
    pub poll_interval: Duration,
    /// Why the settings could not be read again.
    pub fault: Option<String>,
    pub address: Option<(String, Url)>,
}

/// A profile's settings, read once.
pub(super) struct Reading {
    caller: Caller,
    pub sources: Sources,
    pub settings: TelegramSettings,
}

impl Reading {
    pub fn new(service: &Service, caller: Caller) -> Result<Self, TelegramError> {
        let mut sources = service.sources(caller.clone(), service.home().path())?;
        Ok(Self { settings: sources.read()?, sources, caller })
    }

    pub fn address(&self) -> Option<(String, Url)> {
        self.settings.telegram.token(&self.sources).zip(self.settings.telegram.api_url())
    }

    fn rules(&self, last_good: Option<Arc<Sources>>) -> Rules {
        let TelegramSettings { telegram, tool_progress, tool_progress_cleanup, .. } = &self.settings;
        let daily = Some(telegram.daily_token_budget).filter(|tokens| *tokens > 0);
        Rules {
            caller: self.caller.clone(),
            last_good,
            settings: json!({"limits": {"max_runtime_seconds": telegram.agent_timeout_seconds, "daily": {"tokens": daily}}}),
            redactor: Redactor::of(self.sources.secrets()),
            longest: telegram.longest(),
            progress: *tool_progress,
            keeps_progress: *tool_progress_cleanup == Some(false),
            download_limit: u64::try_from(telegram.max_download_size)
                .ok()
                .filter(|bytes| *bytes > 0)
                .map_or(MOST_DOWNLOAD_BYTES, |bytes| bytes.min(MOST_DOWNLOAD_BYTES)),
            media_quota: Some(telegram.media_quota_per_chat)
                .filter(|bytes| *bytes > 0)
                .unwrap_or(MEDIA_QUOTA_BYTES),
        }
    }
}

impl Bot {
    pub fn new(
        service: Arc<Service>,
        profile: Option<String>,
        reading: &Reading,
        log: broadcast::Sender<String>,
    ) -> Arc<Self> {
        let telegram = Arc::new(Telegram::new(service.runtime().stopping().clone()));
        let desk = Desk::new(service, Arc::clone(&telegram) as _, profile, reading.rules(None), log);
        Arc::new(Self {
            desk,
            telegram,
            me: watch::Sender::default(),
            has_changed: Notify::new(),
            live: Mutex::default(),
        })
    }

    pub fn live(&self) -> MutexGuard<'_, Live> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads the settings again, so that an edit of the allowlist holds for the very next message.
    pub fn reload(&self) {
        self.take(Reading::new(&self.desk.service, self.desk.rules().caller.clone()), None);
    }

    /// After a bad edit the last good settings stay. `sound` are settings that a run could use.
    pub fn take(&self, reading: Result<Reading, TelegramError>, sound: Option<Sources>) {
        let fault =
            reading.and_then(|reading| self.apply(&reading, sound)).err().map(|error| error.to_string());
        if std::mem::replace(&mut self.live().fault, fault.clone()) != fault {
            self.desk.log(&fault.map_or("the settings can be read again".into(), |fault| {
                format!("keeping the last good settings: {fault}")
            }));
        }
        self.has_changed.notify_one();
    }

    fn apply(&self, reading: &Reading, sound: Option<Sources>) -> Result<(), TelegramError> {
        let paired = PairedUsers::read(self.desk.service.home().path())?.of(self.desk.profile.as_deref());
        let (address, telegram) = (reading.address(), &reading.settings.telegram);
        let mut live = self.live();
        if live.address != address {
            let api = address
                .as_ref()
                .map(|(token, url)| Api::new(token, url, reading.sources.environment()))
                .transpose()?;
            self.me.send_replace(None);
            self.telegram.api.send_replace(api);
            live.address = address;
        }
        live.access = Arc::new(Access::new(&reading.settings, paired));
        [live.poll_timeout, live.poll_interval] = [telegram.poll_timeout, telegram.poll_interval]
            .map(|seconds| Duration::from_secs(seconds.get().into()));
        self.desk
            .set_rules(reading.rules(sound.map(Arc::new).or_else(|| self.desk.rules().last_good.clone())));
        Ok(())
    }
}
