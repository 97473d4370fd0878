//! Fetches a bot's updates. Asking for later ones confirms the earlier for good, so they are stored first.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use odek_store::Change;
use serde_json::Value;
use teloxide::payloads::{AnswerCallbackQuery, DeleteWebhook, GetMe, GetUpdates, SetMyCommands};
use teloxide::types::{AllowedUpdate, BotCommand, CallbackQueryId};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::api::{Api, CallError};
use super::bot::Bot;
use super::updates::{Me, Update};
use crate::chat::Chat;
use crate::desk::{pause, persist};
use crate::inbox::Incoming;
use crate::platform::Fault;

/// More than one answer can hold.
const MOST_SEEN: usize = 128;
const LONGEST_POLL: Duration = Duration::from_secs(50);
/// How long after its time a poll counts as lost.
const MOST_GRACE: Duration = Duration::from_secs(10);
const SECOND_POLLER: &str =
    "a second poller is using this bot's token (409); stop that program, or give it a bot of its own";

struct Poller<'a> {
    bot: &'a Bot,
    api: Api,
    /// Held from storing updates until their chats have them, which a new token must not cut short.
    storing: &'a Mutex<()>,
    /// Since when no second poller has ended one of our polls, if one has.
    rival: Option<Instant>,
    /// Sent only until it has been confirmed: after a quiet week, Telegram's numbers start anywhere.
    offset: Option<i32>,
    /// The latest updates that are stored, and where this list is.
    seen: Option<(String, VecDeque<i64>)>,
}

impl Bot {
    /// Returns when the daemon begins to stop.
    pub async fn serve(self: Arc<Self>) {
        let serving = async {
            while let Err(error) = self.desk.recover().await {
                self.note_inbound(Some(error.to_string()));
                tokio::time::sleep(pause(u32::MAX)).await;
            }
            let mut apis = self.telegram.api.subscribe();
            loop {
                let (api, storing) = (apis.borrow_and_update().clone(), &Mutex::new(()));
                let polling = async {
                    match api {
                        Some(api) => {
                            Poller { bot: &self, api, storing, offset: None, seen: None, rival: None }
                                .keep_polling()
                                .await
                        }
                        None => std::future::pending().await,
                    }
                };
                let changed = async {
                    let _ = apis.changed().await;
                    storing.lock().await
                };
                tokio::select! {
                biased;
                _ = changed => {}
                () = polling => {}
                }
            }
        };
        self.desk.service.runtime().stopping().run_until_cancelled(serving).await;
    }

    fn note_inbound(&self, fault: Option<String>) {
        if self.desk.health(|health| health.inbound.note(fault.clone())) {
            self.desk.log(
                &fault.map_or("receiving works again".into(), |fault| format!("cannot receive: {fault}")),
            );
        }
    }
}

impl Poller<'_> {
    /// Never returns.
    async fn keep_polling(mut self) {
        let mut failures = 0;
        loop {
            let (wait, fault) = match self.poll().await {
                Ok(wait) => (wait, self.rival.map(|_| SECOND_POLLER.to_owned())),
                Err(CallError::Wait(time)) => (time, Some(Fault::from(CallError::Wait(time)).to_string())),
                Err(error) if error.says("terminated by other") => {
                    self.rival = Some(Instant::now() + pause(failures + 3));
                    (pause(failures + 3), Some(SECOND_POLLER.to_owned()))
                }
                Err(error) => (pause(failures + 1), Some(Fault::from(error).to_string())),
            };
            failures = if fault.is_some() { failures.saturating_add(1).min(64) } else { 0 };
            self.bot.note_inbound(fault);
            if !wait.is_zero() {
                tokio::time::sleep(wait).await;
            }
        }
    }

    /// Returns how long to wait before the next.
    async fn poll(&mut self) -> Result<Duration, CallError> {
        let me = self.identify().await?;
        while {
            let live = self.bot.live();
            live.access.is_empty() && live.invitation.is_none()
        } {
            self.bot.has_changed.notified().await;
        }
        let (timeout, interval) = {
            let live = self.bot.live();
            (live.poll_timeout.min(LONGEST_POLL), live.poll_interval)
        };
        // After a fault, a poll that returns at once shows sooner that it is over.
        // Not so with a second poller, which only shows in one that is held open.
        let is_proven = self.rival.is_some()
            || self
                .bot
                .desk
                .health(|health| health.inbound.last_success.is_some() && health.inbound.fault.is_none());
        let (asked, began) = (if is_proven { timeout } else { Duration::ZERO }, Instant::now());
        let request = GetUpdates {
            offset: self.offset,
            timeout: Some(asked.as_secs() as u32),
            allowed_updates: Some(vec![AllowedUpdate::Message, AllowedUpdate::CallbackQuery]),
            ..GetUpdates::new()
        };
        let updates = match self.api.call_within(asked + MOST_GRACE.min(2 * timeout), request).await {
            Err(error) if error.says("webhook is active") => {
                return self.api.call(DeleteWebhook::new()).await.and(Err(error));
            }
            answer => answer?,
        };
        self.rival.take_if(|since| since.elapsed() >= timeout);
        let updates = updates.as_array().map_or(&[][..], Vec::as_slice);
        let has_news = self
            .accept(updates, &me)
            .await
            .map_err(|error| CallError::Unreachable(format!("cannot store a message: {error}")))?;
        self.offset =
            updates.iter().filter_map(|update| i32::try_from(update["update_id"].as_i64()? + 1).ok()).max();
        // A server that does not hold a poll open must not be asked without a pause.
        Ok(if has_news || !is_proven { Duration::ZERO } else { interval.saturating_sub(began.elapsed()) })
    }

    async fn identify(&self) -> Result<Me, CallError> {
        if let Some(me) = self.bot.me.borrow().clone() {
            return Ok(me);
        }
        let me = Me::ask(&self.api).await?;
        self.bot.desk.log(&format!("connected as @{}", me.username));
        let (api, menu) =
            (self.api.clone(), Chat::commands().map(|(name, _, meaning)| BotCommand::new(*name, *meaning)));
        let menu = SetMyCommands::new(menu);
        tokio::spawn(async move { persist(|| async { Ok(api.call(menu.clone()).await?) }).await });
        self.bot.me.send_replace(Some(me.clone()));
        Ok(me)
    }

    /// Stores the updates that are new, and says whether there were any.
    async fn accept(&mut self, updates: &[Value], me: &Me) -> Result<bool, odek_store::StoreError> {
        let (desk, _storing) = (&self.bot.desk, self.storing.lock().await);
        let (key, mut seen) = match self.seen.clone() {
            Some(known) => known,
            None => {
                let key = desk.key(format_args!("seen/{}", me.id));
                self.seen
                    .insert((key.clone(), desk.service.store().kept().get(&key).await?.unwrap_or_default()))
                    .clone()
            }
        };
        let mut is_new = |update: &&Value| {
            update["update_id"]
                .as_i64()
                .filter(|id| !seen.contains(id))
                .map(|id| seen.push_back(id))
                .is_some()
        };
        let new: Vec<_> = updates.iter().filter(&mut is_new).collect();
        if new.is_empty() {
            return Ok(false);
        }
        self.bot.reload();
        let arrived =
            new.into_iter().filter_map(Update::read).filter_map(|update| self.admit(&update, me)).collect();
        seen.drain(..seen.len().saturating_sub(MOST_SEEN));
        let mut change = Change::default();
        change.put(&key, &seen);
        desk.accept(arrived, change).await?;
        self.seen = Some((key, seen));
        Ok(true)
    }

    /// A stranger gets no answer, since that would only show that the bot is alive.
    fn admit(&self, update: &Update<'_>, me: &Me) -> Option<Incoming> {
        if let Some(greeting) = self.bot.redeem(update) {
            return Some(greeting);
        }
        let access = Arc::clone(&self.bot.live().access);
        let (incoming, is_admitted) =
            (update.incoming(me, &access), access.admits(update.user, update.place.chat));
        if let Some(id) = update.tap.and_then(|tap| tap["id"].as_str()) {
            let text = (!is_admitted).then(|| "You are not allowed to use this bot.".into());
            let (api, answer) = (
                self.api.clone(),
                AnswerCallbackQuery { text, ..AnswerCallbackQuery::new(CallbackQueryId(id.into())) },
            );
            tokio::spawn(async move { api.call(answer).await.is_ok() });
        }
        if !is_admitted && incoming.is_some() {
            let last = self.bot.desk.health(|health| {
                health.refused.0 += 1;
                health.refused.1.replace(update.user)
            });
            if last != Some(update.user) {
                self.bot.desk.log(&format!(
                    "ignored user {} in chat {}: not on the allowlist",
                    update.user, update.place.chat
                ));
            }
        }
        incoming.filter(|_| is_admitted)
    }
}

impl Me {
    pub async fn ask(api: &Api) -> Result<Self, CallError> {
        let me = api.call(GetMe::new()).await?;
        Ok(Self {
            id: me["id"].as_i64().unwrap_or(0),
            username: me["username"].as_str().unwrap_or("").into(),
        })
    }
}
