//! A scripted model that refuses what real providers refuse. A refusal also fails the test.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::dialect::{self, Dialect, Turn, items, text};
use super::journals::Witness;
use super::server::{Received, Response, serve};
use super::{KEY, Reply, fails, says, wait_until};

pub struct Model {
    pub url: String,
    log: Arc<Mutex<Log>>,
}

type Catalog = Arc<dyn Fn(&str) -> Option<Reply> + Send + Sync>;

type Thinker = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

#[derive(Default)]
struct Log {
    requests: Vec<Arc<Request>>,
    faults: Vec<String>,
    catalog: Option<Catalog>,
    reflections: Vec<Arc<Request>>,
    thinker: Option<Thinker>,
    witness: Option<Witness>,
}

pub struct Request {
    pub connection: usize,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    /// The body as it was sent, and parsed.
    pub text: String,
    pub body: Value,
}

impl Model {
    pub fn replying(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Mutex::new(replies.into_iter().collect::<VecDeque<_>>());
        Self::start(move |_| replies.lock().unwrap().pop_front())
    }

    pub fn scripted(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(move |request| Some(script(request)))
    }

    fn start(script: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) -> Self {
        let log = Arc::new(Mutex::new(Log::default()));
        let shared = Arc::clone(&log);
        let url = serve(move |received| {
            let is_get = received.method == "GET";
            let request = Arc::new(Request::from(received));
            if is_get {
                let catalog = shared.lock().unwrap().catalog.clone();
                let reply = catalog.and_then(|catalog| catalog(&request.path));
                return respond(reply.unwrap_or_else(|| fails(404, "no such page")), &request, 0);
            }
            let is_reflection = request.text.contains("You keep an assistant's long-term memory");
            let (serial, thinker) = {
                let log = &mut *shared.lock().unwrap();
                log.witness.iter().for_each(Witness::keep);
                let requests = if is_reflection { &mut log.reflections } else { &mut log.requests };
                requests.push(Arc::clone(&request));
                (requests.len(), log.thinker.clone())
            };
            let answer = || match is_reflection {
                true => Some(thinker.map_or(says("{}"), |thinker| thinker(&request))),
                false => script(&request),
            };
            let reply = dialect::require(!request.text.contains(KEY), "the key is in the body")
                .and_then(|()| (request.dialect().check)(&request))
                .and_then(|()| answer().ok_or("the script has ended".into()));
            let reply = reply.unwrap_or_else(|fault| {
                shared.lock().unwrap().faults.push(format!("request {}: {fault}", serial - 1));
                fails(400, &fault)
            });
            respond(reply, &request, serial)
        });
        Self { url: url + "/v1", log }
    }

    /// Answers each `GET` by its path and query; `None` is a 404. A `GET` is not among the requests.
    pub fn on_get(&self, catalog: impl Fn(&str) -> Option<Reply> + Send + Sync + 'static) {
        self.log.lock().unwrap().catalog = Some(Arc::new(catalog));
    }

    /// Answers what memory asks after a turn. That comes at no fixed time, so it is not among the requests.
    pub fn on_reflection(&self, thinker: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        self.log.lock().unwrap().thinker = Some(Arc::new(thinker));
    }

    /// Returns the one before.
    pub(super) fn set_witness(&self, witness: Option<Witness>) -> Option<Witness> {
        std::mem::replace(&mut self.log.lock().unwrap().witness, witness)
    }

    pub fn reflections(&self) -> Vec<Arc<Request>> {
        self.log.lock().unwrap().reflections.clone()
    }

    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.log.lock().unwrap().requests.clone()
    }

    /// The request with this number, from 0, once it has arrived.
    #[track_caller]
    pub fn request(&self, number: usize) -> Arc<Request> {
        wait_until("the model gets the request", || self.log.lock().unwrap().requests.len() > number);
        Arc::clone(&self.log.lock().unwrap().requests[number])
    }

    #[track_caller]
    pub fn last_request(&self) -> Arc<Request> {
        self.requests().pop().expect("the model was never asked")
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        let faults = self.log.lock().unwrap().faults.clone();
        assert!(faults.is_empty() || std::thread::panicking(), "the model refused: {faults:#?}");
    }
}

fn respond(reply: Reply, request: &Request, serial: usize) -> Response {
    match reply {
        Reply::Raw { status, headers, pieces } => Response { status, headers, pieces },
        Reply::Turn { text, calls } => {
            respond((request.dialect().encode)(request, &Turn { text, calls, serial }), request, serial)
        }
        Reply::Held(latch, reply) => {
            latch.wait();
            respond(*reply, request, serial)
        }
    }
}

impl From<Received> for Request {
    fn from(Received { connection, path, headers, body, .. }: Received) -> Self {
        let text = String::from_utf8(body).unwrap_or_default();
        Self { connection, path, headers, body: serde_json::from_str(&text).unwrap_or_default(), text }
    }
}

impl Request {
    fn dialect(&self) -> &'static Dialect {
        dialect::of(&self.path)
    }

    pub fn format(&self) -> &'static str {
        self.dialect().format
    }

    /// Gemini names the model in the path.
    pub fn model(&self) -> &str {
        let in_path = self.path.split_once("/models/").and_then(|(_, rest)| rest.rsplit_once(':'));
        in_path.map_or(text(&self.body["model"]), |(model, _)| model)
    }

    /// The history, in the format's own shape.
    pub fn messages(&self) -> &[Value] {
        items(&self.body[self.dialect().history_key])
    }

    /// The text of each message with this role, by its name in Chat Completions whatever the format.
    pub fn said_by(&self, role: &str) -> Vec<String> {
        let lines = (self.dialect().transcript)(self).into_iter();
        lines.filter(|line| line.0 == role).map(|line| line.1).collect()
    }

    pub fn system(&self) -> String {
        self.said_by("system").concat()
    }

    pub fn tool_results(&self) -> Vec<String> {
        self.said_by("tool")
    }

    pub fn ends_with_result(&self) -> bool {
        (self.dialect().transcript)(self).last().is_some_and(|line| line.0 == "tool")
    }

    /// The key or token that it was signed with, or nothing.
    pub fn key(&self) -> &str {
        let header =
            ["authorization", "x-api-key", "x-goog-api-key"].iter().find_map(|name| self.headers.get(*name));
        header.map_or("", |value| value.trim_start_matches("Bearer "))
    }

    pub fn tool_names(&self) -> Vec<&str> {
        (self.dialect().tool_names)(self)
    }
}
