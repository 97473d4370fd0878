//! The Telegram gateway, against a strict Bot API server.

mod answers;
mod bot_api;
mod commands;
mod conversations;
mod deliveries;
mod media;
mod memories;
mod outages;
mod setup;
mod site;

use bot_api::*;
use serde_json::{Value, json};

use crate::rig::*;

/// The owner's user, and so their private chat.
const ANN: i64 = 11;
const BOB: i64 = 12;
const STRANGER: i64 = 99;
const GROUP: i64 = -1001234567890;

struct Phone {
    // The daemon stops before the server judges it.
    rig: Rig,
    api: BotApi,
}

/// The user's last message, without its time.
fn last_said(request: &Request) -> String {
    request
        .said_by("user")
        .pop()
        .unwrap()
        .rsplit_once("[local time: ")
        .map_or(String::new(), |(_, rest)| rest.split_once("] ").unwrap().1.into())
}

/// Runs what follows `$ ` and answers with the result, and answers anything else with `re` and the message.
fn echo(request: &Request) -> Reply {
    match (request.ends_with_result(), last_said(request).split_once("$ ")) {
        (true, _) => says(request.tool_results().last().unwrap()),
        (_, Some((_, command))) => shell(command),
        _ => says(&format!("re {}", last_said(request))),
    }
}

fn message(user: i64, chat: i64, mut fields: Value) -> Value {
    fields["from"] = json!({"id": user, "is_bot": false, "first_name": format!("U{user}")});
    fields["chat"] = json!({"id": chat, "type": if chat > 0 { "private" } else { "supergroup" }});
    fields
}

impl Phone {
    fn new(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::with(Rig::scripted(script), json!({}))
    }

    fn with(rig: Rig, settings: Value) -> Self {
        let phone = Self { rig, api: BotApi::start() };
        phone.configure(settings);
        phone.start();
        phone
    }

    fn configure(&self, mut settings: Value) {
        let mut telegram = json!({"bot_token": TOKEN, "api_url": self.api.url, "allowed_users": [ANN, BOB]});
        settings["telegram"]
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, value)| telegram[key] = value.clone());
        settings["telegram"] = telegram;
        self.rig.configure(settings);
    }

    fn start(&self) {
        self.rig.odek(&["daemon", "start"]).ok();
    }

    fn crash(&self) {
        self.api.state().forgives_haste = true;
        self.rig.kill_daemon();
        self.start();
    }

    fn send(&self, user: i64, chat: i64, fields: Value) {
        self.api.push("message", message(user, chat, fields));
    }

    fn say(&self, text: &str) {
        self.send(ANN, ANN, json!({"text": text}));
    }

    /// The messages that are still there.
    fn sent(&self) -> Vec<Sent> {
        self.api.state().sent.iter().filter(|sent| !sent.is_deleted).cloned().collect()
    }

    fn texts(&self) -> Vec<String> {
        self.sent().into_iter().map(|sent| sent.text).collect()
    }

    /// The newest message that holds `part`, once there is one.
    #[track_caller]
    fn gets(&self, part: &str) -> Sent {
        let find = || self.sent().into_iter().rfind(|sent| sent.text.contains(part));
        let waited =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| wait_until(part, || find().is_some())));
        assert!(waited.is_ok(), "the chat has {:#?}\n{}", self.texts(), self.log());
        find().unwrap()
    }

    /// Says something, and returns the message that comes next.
    #[track_caller]
    fn asks(&self, text: &str) -> String {
        let before = self.api.state().sent.len();
        self.say(text);
        wait_until(text, || self.api.state().sent.len() > before);
        self.api.state().sent[before].text.clone()
    }

    fn buttons(&self, sent: &Sent) -> Vec<Value> {
        let now =
            self.api.state().sent[sent.id as usize - 1].given["reply_markup"]["inline_keyboard"].clone();
        now.as_array().into_iter().flatten().flat_map(|row| row.as_array().unwrap().clone()).collect()
    }

    #[track_caller]
    fn tap(&self, user: i64, sent: &Sent, label: &str) {
        let keys = sent.given["reply_markup"]["inline_keyboard"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|row| row.as_array().unwrap());
        let data = keys.into_iter().find(|key| key["text"] == label).unwrap()["callback_data"].clone();
        let shown = message(
            BOT,
            sent.chat,
            json!({"message_id": sent.id, "text": sent.text, "reply_markup": sent.given["reply_markup"]}),
        );
        self.api.push("callback_query", json!({"id": format!("tap-{user}"), "from": {"id": user, "first_name": "U"}, "message": shown, "data": data}));
    }

    fn status(&self) -> Value {
        self.rig.odek(&["status", "--json"]).ok().json()["telegram"][0].take()
    }

    fn log(&self) -> String {
        self.rig.read(self.rig.odek_home().join("odekd.log"))
    }

    fn workspace(&self) -> std::path::PathBuf {
        self.rig.home.join("odek/default")
    }
}

impl Drop for Phone {
    fn drop(&mut self) {
        let secret = TOKEN.split_once(':').unwrap().1;
        let mut leaks = self.rig.stored_with(secret);
        leaks.retain(|path| !path.ends_with("config.json") && !path.ends_with("secrets.env"));
        let is_sent = self.rig.model.requests().iter().any(|request| request.text.contains(secret));
        assert!(
            (leaks.is_empty() && !is_sent) || std::thread::panicking(),
            "the token is in {leaks:?} or a request"
        );
    }
}
