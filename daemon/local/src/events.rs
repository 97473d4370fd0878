//! What a request's client is told: Chat Completions chunks, progress and errors.

use std::cell::Cell;
use std::time::{Duration, Instant, SystemTime};

use axum::response::sse::Event;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::error::{Error, Result};
use crate::request::Call;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

/// How a reply ended. Its text has been streamed already.
#[derive(Default)]
pub struct Outcome {
    pub calls: Vec<Call>,
    /// False when the reply was cut short by a limit.
    pub complete: bool,
    pub prompt_tokens: usize,
    pub cached_tokens: usize,
    pub completion_tokens: usize,
}

/// Methods fail with `Error::Cancelled` once the client has gone, so `?` ends the work.
pub struct Client {
    events: mpsc::UnboundedSender<Event>,
    envelope: Value,
    last_progress: Cell<Option<Instant>>,
}

impl Client {
    pub fn new(model: &str) -> (Self, mpsc::UnboundedReceiver<Event>) {
        let (events, receiver) = mpsc::unbounded_channel();
        let envelope = json!({
            "id": unique("chatcmpl-"),
            "object": "chat.completion.chunk",
            "created": SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            "model": model,
        });
        (Self { events, envelope, last_progress: Cell::new(None) }, receiver)
    }

    pub fn still_there(&self) -> Result<()> {
        if self.events.is_closed() { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Runs `work` unless the client goes first.
    pub async fn unless_gone<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            value = work => Ok(value),
            () = self.events.closed() => Err(Error::Cancelled),
        }
    }

    /// Cheap to call often: only a few reports a second are sent, and always a stage's last.
    pub fn progress(&self, label: &str, done: u64, total: u64) -> Result<()> {
        let recent = self.last_progress.get().is_some_and(|at| at.elapsed() < PROGRESS_INTERVAL);
        if recent && done < total {
            return self.still_there();
        }
        self.last_progress.set((done < total).then(Instant::now));
        let report = json!({"label": label, "done": done, "total": total});
        self.send(Event::default().event("progress").data(report.to_string()))
    }

    pub fn text(&self, text: &str) -> Result<()> {
        if text.is_empty() {
            return self.still_there();
        }
        self.delta(json!({"role": "assistant", "content": text}), None)
    }

    pub fn finish(&self, outcome: &Outcome) -> Result<()> {
        for (index, call) in outcome.calls.iter().enumerate() {
            let call = json!({
                "index": index,
                "id": unique("call_"),
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments.to_string()},
            });
            self.delta(json!({"role": "assistant", "tool_calls": [call]}), None)?;
        }
        let reason = match (outcome.complete, outcome.calls.is_empty()) {
            (false, _) => "length",
            (true, true) => "stop",
            (true, false) => "tool_calls",
        };
        self.delta(json!({}), Some(reason))?;
        let mut chunk = self.chunk(json!([]));
        chunk["usage"] = json!({
            "prompt_tokens": outcome.prompt_tokens,
            "completion_tokens": outcome.completion_tokens,
            "total_tokens": outcome.prompt_tokens + outcome.completion_tokens,
            "prompt_tokens_details": {"cached_tokens": outcome.cached_tokens},
        });
        self.data(&chunk)?;
        self.send(Event::default().data("[DONE]"))
    }

    pub fn fail(&self, error: &Error) {
        // A client that has gone needs no reason.
        let _ = self.data(&error_body(error));
    }

    fn delta(&self, delta: Value, finish_reason: Option<&str>) -> Result<()> {
        let choices = json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]);
        self.data(&self.chunk(choices))
    }

    fn chunk(&self, choices: Value) -> Value {
        let mut chunk = self.envelope.clone();
        chunk["choices"] = choices;
        chunk
    }

    fn data(&self, value: &Value) -> Result<()> {
        self.send(Event::default().data(value.to_string()))
    }

    fn send(&self, event: Event) -> Result<()> {
        self.events.send(event).map_err(|_| Error::Cancelled)
    }
}

pub fn error_body(error: &Error) -> Value {
    json!({"error": {"message": error.to_string(), "code": error.code()}})
}

fn unique(prefix: &str) -> String {
    format!("{prefix}{:016x}", fastrand::u64(..))
}
