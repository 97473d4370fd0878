//! `odek serve`, through plain HTTP. The page itself is tested in a browser, in `tests/site`.

mod access;
mod api;
mod serving;
mod webhooks;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};

use crate::rig::*;

pub struct Site {
    addr: String,
    token: String,
}

/// Its body is still to be read.
pub struct Answer {
    status: u16,
    head: String,
    body: BufReader<TcpStream>,
}

impl Site {
    pub fn open(rig: &Rig, flags: &[&str]) -> Self {
        let opened = rig.odek(&[&["serve", "--json", "--addr", "127.0.0.1:0"], flags].concat()).ok().json();
        Self {
            addr: opened["addr"].as_str().unwrap().into(),
            token: opened["token"].as_str().unwrap().into(),
        }
    }

    /// With no credentials but `headers`, which overrule the usual ones. HTTP/1.0 spares us chunks.
    fn raw(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let length = body.len().to_string();
        let usual = [("host", self.addr.as_str()), ("content-length", &length)];
        let usual = usual.iter().filter(|(name, _)| headers.iter().all(|(given, _)| given != name));
        let lines: String =
            usual.chain(headers).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut stream = TcpStream::connect(&self.addr).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.write_all(format!("{line} HTTP/1.0\r\n{lines}\r\n{body}").as_bytes()).unwrap();
        let (mut body, mut head) = (BufReader::new(stream), String::new());
        while body.read_line(&mut head).unwrap() > 2 {}
        Answer { status: head[9..12].parse().unwrap(), head, body }
    }

    fn with(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        self.raw(
            line,
            &[&[("authorization", format!("Bearer {}", self.token).as_str())], headers].concat(),
            body,
        )
    }

    pub fn send(&self, line: &str, body: Value) -> Answer {
        self.with(line, &[], &body.to_string())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.with(&format!("GET {path}"), &[], "").is(200).json()
    }

    /// Returns the ids of the run and its session.
    #[track_caller]
    fn prompt(&self, content: &str) -> (String, String) {
        let started = self.send("POST /api/prompt", json!({"content": content})).is(202).json();
        (started["run_id"].as_str().unwrap().into(), started["session_id"].as_str().unwrap().into())
    }

    fn ended(&self, run: &str) -> Value {
        self.with(&format!("GET /api/runs/{run}/events"), &[], "").text();
        self.get(&format!("/api/runs/{run}"))
    }
}

impl Answer {
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert!(self.status == status, "expected {status}:\n{}{}", self.head.clone(), self.text());
        self
    }

    fn text(mut self) -> String {
        let mut text = String::new();
        self.body.read_to_string(&mut text).unwrap();
        assert!(!text.contains(KEY), "the key was sent:\n{text}");
        text
    }

    fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    /// The next event of that type, with the last id up to it.
    #[track_caller]
    fn event(&mut self, kind: &str) -> (String, Value) {
        let mut id = String::new();
        for line in self.body.by_ref().lines().map(Result::unwrap) {
            id = line.strip_prefix("id: ").map_or(id, Into::into);
            let data = line.strip_prefix("data: ").map(|data| serde_json::from_str::<Value>(data).unwrap());
            if let Some(event) = data.filter(|event| event["type"] == kind) {
                return (id, event);
            }
        }
        panic!("the stream ended before a `{kind}`")
    }
}
