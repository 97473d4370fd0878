//! A session's events as Server-Sent Events. An event's id is a place, from which a stream can go on.

mod hub;
mod item;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
pub(crate) use hub::Hubs;
use hub::{Framed, Live};
pub(crate) use item::{is_shown, item, question};
use odek_runtime::Progress;
use odek_service::Service;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::call::Call;
use crate::problem::Problem;
use crate::routes::{Answer, EVENT_STREAM};

/// After this long a stream says something, so that proxies keep it and a client that has gone is noticed.
pub(crate) const QUIET: Duration = Duration::from_secs(15);
pub(crate) const KEEP_ALIVE: &str = ": still here\n\n";
pub(crate) const UNBUFFERED: (&str, &str) = ("x-accel-buffering", "no");
const MOST_STREAMS: usize = 640;
const RECORDS_AT_ONCE: usize = 500;

/// A record's number, and how many bytes of the next reply's reasoning and text have been sent.
#[derive(Clone, Copy, Default)]
struct Place {
    seq: u64,
    reasoning: usize,
    text: usize,
}

impl Place {
    fn parse(id: &str) -> Option<Self> {
        let mut parts = id.splitn(3, '-');
        let seq = parts.next()?.parse().ok()?;
        let mut sent = || parts.next().map_or(Some(0), |bytes| bytes.parse().ok());
        Some(Self { seq, reasoning: sent()?, text: sent()? })
    }
}

fn frame(id: Option<&str>, data: &Value) -> String {
    id.map(|id| format!("id: {id}\n")).unwrap_or_default() + &format!("data: {data}\n\n")
}

/// With `run`, the stream has only the run of that number, and ends with it.
pub(crate) fn respond(
    call: &Call,
    session_id: &str,
    after: Option<&str>,
    run: Option<u64>,
) -> Answer<Response> {
    call.service.store().header(session_id)?;
    if call.served.hubs.viewers() >= MOST_STREAMS {
        return Err(Problem::new(
            StatusCode::TOO_MANY_REQUESTS,
            format!("{MOST_STREAMS} event streams are open already"),
        ));
    }
    let place = match Some(call.header("last-event-id")).filter(|id| !id.is_empty()).or(after) {
        Some(id) => Place::parse(id).ok_or_else(|| Problem::invalid("`after` must be an event's id"))?,
        None => Place { seq: run.unwrap_or(0).saturating_sub(1), ..Place::default() },
    };
    let (hubs, service, id) = (call.served.hubs.clone(), Arc::clone(&call.service), session_id.to_owned());
    // It joins when it is first polled, which is on the site's thread.
    let viewer = stream::once(async move {
        let live = hubs.join(&service, &id);
        Viewer {
            live,
            service,
            id,
            place,
            run,
            offset: 0,
            told_running: None,
            told_progress: None,
            is_done: false,
        }
    });
    let frames = viewer
        .flat_map(|viewer| stream::unfold(viewer, async |mut viewer| Some((viewer.next().await?, viewer))));
    let headers = [(header::CONTENT_TYPE.as_str(), EVENT_STREAM), UNBUFFERED];
    Ok((headers, Body::from_stream(frames.map(Ok::<_, Infallible>))).into_response())
}

struct Viewer {
    live: watch::Receiver<Live>,
    service: Arc<Service>,
    id: String,
    place: Place,
    run: Option<u64>,
    /// How far it has read the journal by itself.
    offset: u64,
    told_running: Option<bool>,
    told_progress: Option<Progress>,
    is_done: bool,
}

impl Viewer {
    async fn next(&mut self) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        while out.is_empty() && !self.is_done {
            let (is_ready, floor) = {
                let live = self.live.borrow_and_update();
                (live.is_ready, live.floor)
            };
            if is_ready && self.place.seq < floor {
                self.catch_up(&mut out).await?;
                continue;
            } else if is_ready {
                self.take_news(&self.live.clone().borrow(), &mut out);
            }
            if out.is_empty() && !self.is_done {
                match tokio::time::timeout(QUIET, self.live.changed()).await {
                    Ok(changed) => changed.ok()?,
                    Err(_) => out.extend(KEEP_ALIVE.bytes()),
                }
            }
        }
        (!out.is_empty()).then_some(out)
    }

    async fn catch_up(&mut self, out: &mut Vec<u8>) -> Option<()> {
        let missed =
            self.service.next_records(&self.id, self.place.seq, self.offset, RECORDS_AT_ONCE).await.ok()?;
        // A journal that has shrunk has nothing to catch up on.
        let last = missed.entries.back()?.seq;
        missed.entries.into_iter().filter_map(Framed::of).for_each(|framed| self.send(&framed, out));
        (self.place, self.offset) = (Place { seq: last, ..Place::default() }, missed.offset);
        Some(())
    }

    fn send(&mut self, framed: &Framed, out: &mut Vec<u8>) {
        self.is_done |= self.run.is_some_and(|run| framed.is_start && framed.seq > run);
        if !self.is_done {
            out.extend_from_slice(&framed.bytes);
            self.is_done = self.run.is_some() && framed.is_end;
        }
    }

    fn take_news(&mut self, live: &Live, out: &mut Vec<u8>) {
        let seq = self.place.seq;
        live.frames.iter().filter(|framed| framed.seq > seq).for_each(|framed| self.send(framed, out));
        if live.seq > seq {
            self.place = Place { seq: live.seq, ..Place::default() };
        }
        if self.is_done || live.seq < seq && live.is_running {
            return;
        }
        let unsent = |whole: &str, sent: usize| whole.get(sent..).unwrap_or("").to_owned();
        let (reasoning, text) =
            (unsent(&live.reasoning, self.place.reasoning), unsent(&live.text, self.place.text));
        if !reasoning.is_empty() || !text.is_empty() {
            (self.place.reasoning, self.place.text) =
                (self.place.reasoning + reasoning.len(), self.place.text + text.len());
            let id = format!("{}-{}-{}", live.seq, self.place.reasoning, self.place.text);
            out.extend(
                frame(Some(&id), &json!({"type": "delta", "reasoning": reasoning, "text": text})).bytes(),
            );
        }
        if let Some(progress) = live.progress.as_ref().filter(|_| live.progress != self.told_progress) {
            let Progress { label, done, total } = self.told_progress.insert(progress.clone());
            out.extend(
                frame(None, &json!({"type": "progress", "label": label, "done": done, "total": total}))
                    .bytes(),
            );
        }
        // A hub that has not looked again since the run began still takes the session for idle.
        let is_running = live.is_running || self.service.runtime().run_of(&self.id).is_some();
        if self.told_running.replace(is_running) != Some(is_running) {
            out.extend(frame(None, &json!({"type": "state", "running": is_running})).bytes());
        }
        self.is_done = self.run.is_some_and(|run| !is_running && live.seq >= run);
    }
}
