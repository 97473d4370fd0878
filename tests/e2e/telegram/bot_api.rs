//! A Bot API server that refuses what Telegram refuses. Breaking a rule of length, markup or rate also fails the test.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::rig::*;

pub const TOKEN: &str = "7000001:AAcanary-of-the-bot_0123456789abcdefg";
pub const BOT: i64 = 7_000_001;
const TAGS: &[&str] = &[
    "b",
    "strong",
    "i",
    "em",
    "u",
    "ins",
    "s",
    "strike",
    "del",
    "a",
    "code",
    "pre",
    "blockquote",
    "tg-spoiler",
];
const RATED: &[&str] =
    &["sendmessage", "editmessagetext", "editmessagereplymarkup", "sendphoto", "senddocument"];

/// Gets each method's name in lower case and its parameters, and may answer in the server's place.
type Meddler = Arc<dyn Fn(&str, &Value) -> Option<Response> + Send + Sync>;

#[derive(Clone, Debug, Default)]
pub struct Sent {
    pub id: i64,
    pub chat: i64,
    /// As the user reads it.
    pub text: String,
    /// The parameters that last wrote it, over those that first did.
    pub given: Value,
    pub edits: usize,
    pub is_deleted: bool,
}

#[derive(Default)]
pub struct State {
    updates: VecDeque<Value>,
    next_id: i64,
    polls: u64,
    times: Vec<(i64, Instant)>,
    meddler: Option<Meddler>,
    broken_rules: Vec<String>,
    /// A daemon that is killed forgets when it last sent.
    pub forgives_haste: bool,
    pub sent: Vec<Sent>,
    pub calls: Vec<(String, Value)>,
    pub files: BTreeMap<String, Vec<u8>>,
}

pub struct BotApi {
    pub url: String,
    shared: Arc<(Mutex<State>, Condvar)>,
}

pub fn reply(status: u16, body: Value) -> Response {
    Response { status, headers: Vec::new(), pieces: vec![Piece::Bytes(body.to_string().into())] }
}

pub fn refusal(status: u16, description: &str) -> Response {
    reply(status, json!({"ok": false, "error_code": status, "description": description}))
}

pub fn too_many(seconds: u64) -> Response {
    reply(
        429,
        json!({"ok": false, "error_code": 429, "description": "Too Many Requests", "parameters": {"retry_after": seconds}}),
    )
}

fn ok(result: Value) -> Response {
    reply(200, json!({"ok": true, "result": result}))
}

impl BotApi {
    pub fn start() -> Self {
        let shared = Arc::new((Mutex::new(State { next_id: 100, ..State::default() }), Condvar::new()));
        let served = Arc::clone(&shared);
        let url = serve(move |received| {
            if let Some(path) = received.path.strip_prefix(&format!("/file/bot{TOKEN}/")) {
                let file = served.0.lock().unwrap().files[path.rsplit("%2F").next().unwrap()].clone();
                return Response { status: 200, headers: Vec::new(), pieces: vec![Piece::Bytes(file)] };
            }
            let Some(method) = received.path.strip_prefix(&format!("/bot{TOKEN}/")).map(str::to_lowercase)
            else {
                return refusal(401, "Unauthorized");
            };
            let given = serde_json::from_slice(&received.body)
                .unwrap_or_else(|_| form(&String::from_utf8_lossy(&received.body)));
            let meddler = served.0.lock().unwrap().meddler.clone();
            meddler
                .and_then(|meddler| meddler(&method, &given))
                .unwrap_or_else(|| answer(&served, &method, given))
        });
        Self { url, shared }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.shared.0.lock().unwrap()
    }

    pub fn meddle(&self, meddler: impl Fn(&str, &Value) -> Option<Response> + Send + Sync + 'static) {
        self.state().meddler = Some(Arc::new(meddler));
    }

    pub fn push(&self, kind: &str, mut content: Value) {
        let mut state = self.state();
        state.next_id += 1;
        if kind == "message" {
            content["message_id"] = state.next_id.into();
        }
        let update = json!({"update_id": state.next_id, kind: content});
        state.updates.push_back(update);
        self.shared.1.notify_all();
    }

    pub fn is_all_confirmed(&self) -> bool {
        self.state().updates.is_empty()
    }

    pub fn calls(&self, method: &str) -> Vec<Value> {
        self.state().calls.iter().filter(|call| call.0 == method).map(|call| call.1.clone()).collect()
    }
}

impl Drop for BotApi {
    fn drop(&mut self) {
        let broken = self.state().broken_rules.clone();
        assert!(broken.is_empty() || std::thread::panicking(), "Telegram refused: {broken:#?}");
    }
}

/// The fields of an upload, with a file as its name and content.
fn form(body: &str) -> Value {
    let fields = body.split(body.lines().next().unwrap_or("-")).filter_map(|part| {
        let (head, content) = part.split_once("\r\n\r\n")?;
        let (quoted, content): (Vec<_>, _) = (head.split('"').collect(), content.strip_suffix("\r\n")?);
        Some(match quoted.get(3) {
            Some(name) => ("file", json!([name, content])),
            None => (quoted[1], content.parse::<i64>().map_or(content.into(), Value::from)),
        })
    });
    fields.collect()
}

fn answer((state, arrived): &(Mutex<State>, Condvar), method: &str, given: Value) -> Response {
    let mut state = state.lock().unwrap();
    state.calls.push((method.into(), given.clone()));
    match method {
        "getupdates" => {
            state.updates.retain(|update| update["update_id"].as_i64() >= given["offset"].as_i64());
            state.polls += 1;
            arrived.notify_all();
            let (own, timeout) = (state.polls, Duration::from_secs(given["timeout"].as_u64().unwrap_or(0)));
            let state = arrived
                .wait_timeout_while(state, timeout, |state| state.updates.is_empty() && state.polls == own)
                .unwrap()
                .0;
            if state.polls == own {
                ok(state.updates.iter().take(100).cloned().collect())
            } else {
                refusal(409, "Conflict: terminated by other getUpdates request")
            }
        }
        "getme" => ok(json!({"id": BOT, "is_bot": true, "first_name": "odek", "username": "odek_bot"})),
        "getfile" => ok(
            json!({"file_id": given["file_id"], "file_path": format!("media/{}", given["file_id"].as_str().unwrap())}),
        ),
        _ if RATED.contains(&method) && !state.is_within_rates(given["chat_id"].as_i64().unwrap()) => {
            too_many(1)
        }
        _ => state.change(method, given).unwrap_or_else(|why| {
            state
                .broken_rules
                .extend((!why.contains("not modified") && !why.contains("not found")).then(|| why.clone()));
            refusal(400, &format!("Bad Request: {why}"))
        }),
    }
}

impl State {
    fn is_within_rates(&mut self, chat: i64) -> bool {
        let within = |milliseconds, only: Option<i64>| {
            let recent = self
                .times
                .iter()
                .rev()
                .take_while(|(_, at)| at.elapsed() < Duration::from_millis(milliseconds));
            recent.filter(|(other, _)| only.is_none_or(|only| only == *other)).count()
        };
        let is_within = within(950, Some(chat)) == 0
            && within(1000, None) < 30
            && (chat > 0 || within(60_000, Some(chat)) < 20);
        self.broken_rules
            .extend((!is_within && !self.forgives_haste).then(|| format!("too fast for chat {chat}")));
        self.times.extend(is_within.then(|| (chat, Instant::now())));
        is_within
    }

    fn change(&mut self, method: &str, given: Value) -> Result<Response, String> {
        let mut buttons = given["reply_markup"]["inline_keyboard"]
            .as_array()
            .into_iter()
            .flatten()
            .flat_map(|row| row.as_array().unwrap());
        if buttons.any(|button| !(1..=64).contains(&button["callback_data"].as_str().unwrap().len())) {
            return Err("BUTTON_DATA_INVALID".into());
        } else if given["message_thread_id"] == 1 {
            return Err("message thread 1 is refused".into());
        }
        let (chat, id) = (given["chat_id"].as_i64().unwrap_or(0), self.sent.len() as i64 + 1);
        let earlier = self
            .sent
            .iter_mut()
            .find(|sent| given["message_id"] == sent.id && sent.chat == chat && !sent.is_deleted);
        match (method, earlier) {
            ("sendmessage", _) => {
                self.sent.push(Sent { id, chat, text: read(&given)?, given, ..Sent::default() })
            }
            ("sendphoto" | "senddocument", _) => {
                self.sent.push(Sent { id, chat, text: method.into(), given, ..Sent::default() })
            }
            ("editmessagetext", Some(sent))
                if ["text", "reply_markup"].iter().all(|field| sent.given[field] == given[field]) =>
            {
                return Err("message is not modified".into());
            }
            ("editmessagetext", Some(sent)) => {
                (sent.text, sent.edits) = (read(&given)?, sent.edits + 1);
                ["text", "reply_markup"]
                    .into_iter()
                    .for_each(|field| sent.given[field] = given[field].clone());
            }
            ("editmessagereplymarkup", Some(sent)) => {
                sent.given["reply_markup"] = given["reply_markup"].clone()
            }
            ("deletemessage", Some(sent)) => sent.is_deleted = true,
            ("editmessagetext" | "editmessagereplymarkup" | "deletemessage", None) => {
                return Err("message to edit not found".into());
            }
            ("sendchataction" | "setmycommands" | "answercallbackquery" | "deletewebhook", _) => {}
            _ => return Err(format!("there is no method {method}")),
        }
        Ok(ok(json!({"message_id": id})))
    }
}

/// A message's text once its markup is parsed.
fn read(given: &Value) -> Result<String, String> {
    let raw = given["text"].as_str().unwrap();
    let text = if given["parse_mode"] == "HTML" {
        parse(raw).map_err(|why| format!("can't parse entities: {why} in {raw}"))?
    } else {
        raw.into()
    };
    match text.trim().encode_utf16().count() {
        0 => Err("message text is empty".into()),
        length if length > 4096 || raw.len() > 32768 => Err("message is too long".into()),
        _ if text.contains(KEY) || text.contains(TOKEN) => Err("a secret was sent".into()),
        _ => Ok(text),
    }
}

fn parse(mut html: &str) -> Result<String, &'static str> {
    let (mut text, mut open) = (String::new(), Vec::new());
    while let Some(at) = html.find(['<', '&', '>']) {
        text += &html[..at];
        let (inner, rest) = html[at + 1..]
            .split_once(if html[at..].starts_with('<') { '>' } else { ';' })
            .ok_or("a bare mark")?;
        match (&html[at..=at], inner.split(' ').next().unwrap()) {
            ("<", tag) if TAGS.contains(&tag) => open.push(tag),
            ("<", tag) if tag.strip_prefix('/').is_some_and(|name| open.pop() == Some(name)) => {}
            ("&", name) => text.push(
                *[("lt", '<'), ("gt", '>'), ("amp", '&'), ("quot", '"')]
                    .iter()
                    .find(|it| it.0 == name)
                    .map(|it| &it.1)
                    .ok_or("an entity")?,
            ),
            _ => return Err("a wrong tag"),
        }
        html = rest;
    }
    if open.is_empty() { Ok(text + html) } else { Err("an open tag") }
}
