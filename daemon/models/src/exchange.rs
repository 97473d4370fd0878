//! One HTTP request to a provider, and the reading of its reply.

use std::time::Duration;

use odek_core::Content;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{RequestBuilder, Response};
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};

use crate::assembly::{Assembly, MAX_REPLY_BYTES};
use crate::error::{Fault, root_cause};
use crate::refusal::Refusal;
use crate::settings::Patience;
use crate::sse;
use crate::wire::{Decoder, Format, Request};

const FETCH_TIME: Duration = Duration::from_secs(30);
const MESSAGE_BYTES: usize = 400;
const DRAIN_TIME: Duration = Duration::from_secs(1);

pub(crate) async fn exchange(
    post: RequestBuilder,
    request: &Request<'_>,
    patience: Patience,
    reply: &mut Assembly<'_>,
) -> Result<(), Fault> {
    let wait = if request.stream {
        patience.for_request().min(patience.for_content())
    } else {
        patience.for_request()
    };
    let deadline = Instant::now() + wait;
    let response = send(post, deadline, wait).await?;
    let mut decoder = request.wire().decoder();
    if response.status().is_success() && is_stream(&response, request.stream) {
        let stream = Stream::new(decoder, reply);
        return read_stream(response, patience.for_content(), request.target.is_local(), stream).await;
    }
    decoder.whole(&read_json(response, deadline, wait).await?, reply)
}

/// A request that is no model call.
pub(crate) async fn fetch(request: RequestBuilder) -> Result<Value, Fault> {
    fetch_within(request, FETCH_TIME).await
}

pub(crate) async fn fetch_within(request: RequestBuilder, wait: Duration) -> Result<Value, Fault> {
    let deadline = Instant::now() + wait;
    read_json(send(request.header(ACCEPT, "application/json"), deadline, wait).await?, deadline, wait).await
}

/// The text that odek's own worker streams, which may take as long as it shows signs of life.
pub(crate) async fn worker_text(request: RequestBuilder, wait: Duration) -> Result<String, Fault> {
    let deadline = Instant::now() + wait;
    let response = send(request, deadline, wait).await?;
    if !response.status().is_success() {
        return Err(Fault::refused(&read_json(response, deadline, wait).await?));
    }
    let mut reply = Assembly::new(&|_| {});
    read_stream(response, wait, true, Stream::new(Format::Openai.wire().decoder(), &mut reply)).await?;
    match reply.blocks.pop().map(|block| block.content) {
        Some(Content::Text(text)) => Ok(text),
        _ => Ok(String::new()),
    }
}

async fn send(request: RequestBuilder, deadline: Instant, wait: Duration) -> Result<Response, Fault> {
    timeout_at(deadline, request.send()).await.map_err(|_| Fault::Silent(wait))?.map_err(|error| {
        let origin = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        Fault::Unreachable { origin, cause: root_cause(&error) }
    })
}

async fn read_json(response: Response, deadline: Instant, wait: Duration) -> Result<Value, Fault> {
    let refused = (!response.status().is_success()).then(|| (response.status(), response.headers().clone()));
    let body = timeout_at(deadline, read_all(response)).await.unwrap_or(Err(Fault::Silent(wait)));
    match refused {
        Some((status, headers)) => {
            Err(Fault::Refused(Refusal::from_response(status.as_u16(), &headers, &body.unwrap_or_default())))
        }
        None => parse(&body?),
    }
}

fn is_stream(response: &Response, asked_for: bool) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or("");
    kind.contains("event-stream") || (asked_for && !kind.contains("json") && !kind.contains("html"))
}

fn parse(json: &[u8]) -> Result<Value, Fault> {
    serde_json::from_slice(json).map_err(|_| Fault::malformed(json))
}

fn cut(error: reqwest::Error) -> Fault {
    Fault::Cut(format!(": {}", root_cause(&error)))
}

async fn read_all(mut response: Response) -> Result<Vec<u8>, Fault> {
    let mut body = Vec::new();
    while let Some(piece) = response.chunk().await.map_err(cut)? {
        body.extend_from_slice(&piece);
        if body.len() > MAX_REPLY_BYTES {
            return Err(Fault::Oversized(MAX_REPLY_BYTES));
        }
    }
    Ok(body)
}

/// Pings and empty deltas are no sign of life, except from odek's own worker, which has a queue.
async fn read_stream(
    mut response: Response,
    patience: Duration,
    trust_pings: bool,
    mut stream: Stream<'_, '_>,
) -> Result<(), Fault> {
    let mut deadline = Instant::now() + patience;
    loop {
        // A stream that is always ready with nothing to say would never let the timer fire.
        if Instant::now() >= deadline {
            return Err(Fault::Silent(patience));
        }
        let piece = timeout_at(deadline, response.chunk()).await.map_err(|_| Fault::Silent(patience))?;
        let Some(piece) = piece.map_err(cut)? else { return stream.end() };
        let before = stream.reply.size();
        if stream.feed(&piece)? {
            // Only a connection whose reply was read to its end is used again.
            tokio::spawn(timeout(DRAIN_TIME, read_all(response)));
            return Ok(());
        }
        if trust_pings || stream.reply.size() > before {
            deadline = Instant::now() + patience;
        }
    }
}

/// Turns a stream's bytes into a reply.
pub(crate) struct Stream<'a, 'b> {
    parser: sse::Parser,
    decoder: Box<dyn Decoder>,
    reply: &'a mut Assembly<'b>,
    /// The first bytes, in case they are no event but a message.
    start: Vec<u8>,
}

impl<'a, 'b> Stream<'a, 'b> {
    pub fn new(decoder: Box<dyn Decoder>, reply: &'a mut Assembly<'b>) -> Self {
        Self { parser: sse::Parser::default(), decoder, reply, start: Vec::new() }
    }

    /// Says whether the reply is complete.
    pub fn feed(&mut self, mut bytes: &[u8]) -> Result<bool, Fault> {
        self.start.extend(bytes.iter().take(MESSAGE_BYTES - self.start.len()));
        while let Some(event) = self.parser.next(&mut bytes)? {
            if self.take(&event)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn end(mut self) -> Result<(), Fault> {
        let complete = match std::mem::take(&mut self.parser).finish().map(|event| self.take(&event)) {
            None | Some(Err(Fault::Malformed(_))) => false,
            Some(taken) => taken?,
        };
        let start = self.start.trim_ascii();
        let is_field = |name: &&[u8]| start.iter().zip(*name).all(|(found, expected)| found == expected);
        match complete || self.reply.finish.is_some() {
            true => Ok(()),
            false if [&b":"[..], b"data:", b"event:", b"id:", b"retry:"].iter().any(is_field) => {
                Err(Fault::Cut(String::new()))
            }
            false => Err(Fault::malformed(start)),
        }
    }

    fn take(&mut self, event: &sse::Event) -> Result<bool, Fault> {
        match (event.name.as_slice(), event.data.as_slice()) {
            (_, b"[DONE]") => Ok(true),
            (b"ping", _) => Ok(false),
            (b"error", data) => Err(Fault::Refused(Refusal::from_bytes(data))),
            // odek's own worker reports its download and its loading.
            (b"progress", data) => {
                self.reply.show(serde_json::from_slice(data).map_err(|_| Fault::malformed(data))?);
                Ok(false)
            }
            (_, data) => self.decoder.event(&parse(data)?, self.reply),
        }
    }
}
