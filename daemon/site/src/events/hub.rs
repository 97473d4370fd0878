//! One reader for each watched session, however many viewers it has. No viewer has a queue: each
//! keeps its place, and one that has fallen behind what the hub holds catches up from the journal.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use odek_core::{Entry, Record};
use odek_runtime::{Event, EventKind, Progress, RunHandle};
use odek_service::{Service, ServiceError};
use tokio::sync::watch;
use tokio::time::Instant;

use super::frame;

const RECORDS_HELD: usize = 128;
const IDLE_POLL: Duration = Duration::from_millis(150);
/// Viewers are woken at most this often, and less often the more there are.
const LEAST_PAUSE: Duration = Duration::from_millis(25);
const PAUSE_PER_VIEWER: Duration = Duration::from_micros(500);

#[derive(Default)]
pub(super) struct Live {
    pub is_ready: bool,
    /// `frames` has every item after this record, up to `seq`.
    pub floor: u64,
    pub seq: u64,
    pub frames: VecDeque<Framed>,
    /// The reply in the making.
    pub reasoning: String,
    pub text: String,
    pub progress: Option<Progress>,
    pub is_running: bool,
}

pub(super) struct Framed {
    pub seq: u64,
    pub is_start: bool,
    pub is_end: bool,
    pub bytes: Bytes,
}

impl Framed {
    pub fn of(entry: Entry) -> Option<Self> {
        let (seq, is_start, is_end) =
            (entry.seq, matches!(entry.record, Record::Run(_)), matches!(entry.record, Record::End(_)));
        Some(Self {
            seq,
            is_start,
            is_end,
            bytes: frame(Some(&seq.to_string()), &super::item(entry)?).into(),
        })
    }
}

impl Live {
    fn take(&mut self, entry: Entry) {
        if entry.seq <= self.seq {
            return;
        }
        (self.seq, self.reasoning, self.text, self.progress) =
            (entry.seq, String::new(), String::new(), None);
        self.frames.extend(Framed::of(entry));
        if self.frames.len() > RECORDS_HELD {
            self.floor = self.frames.pop_front().map_or(self.floor, |oldest| oldest.seq);
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Hubs(Arc<Mutex<HashMap<String, watch::Sender<Live>>>>);

impl Hubs {
    fn all(&self) -> MutexGuard<'_, HashMap<String, watch::Sender<Live>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn viewers(&self) -> usize {
        self.all().values().map(watch::Sender::receiver_count).sum()
    }

    /// A new hub runs on the caller's thread, until its last viewer has left.
    pub(super) fn join(&self, service: &Arc<Service>, id: &str) -> watch::Receiver<Live> {
        let mut all = self.all();
        if let Some(live) = all.get(id).filter(|live| !live.is_closed()) {
            return live.subscribe();
        }
        let (live, view) = watch::channel(Live::default());
        all.insert(id.into(), live.clone());
        let (hubs, mut hub) = (
            self.clone(),
            Hub { service: Arc::clone(service), id: id.into(), live: live.clone(), offset: 0 },
        );
        tokio::spawn(async move {
            tokio::select! {
                () = live.closed() => {}
                Err(error) = hub.follow() => tracing::debug!(session = hub.id, "no longer followed: {error}"),
            }
            hubs.all().retain(|_, other| !other.same_channel(&live));
        });
        view
    }
}

struct Hub {
    service: Arc<Service>,
    id: String,
    live: watch::Sender<Live>,
    offset: u64,
}

impl Hub {
    /// Ends only with the session.
    async fn follow(&mut self) -> Result<(), ServiceError> {
        let end = self.service.last_records(&self.id, 0..u64::MAX, 0, |_| false).await?;
        self.offset = end.offset;
        self.live.send_modify(|live| (live.floor, live.seq) = (end.seq, end.seq));
        loop {
            // In this order, so that viewers hear of a run's last record before they hear that none goes on.
            let run = self.service.runtime().run_of(&self.id);
            self.catch_up().await?;
            let is_running = run.is_some() || self.service.runtime().run_of(&self.id).is_some();
            self.live.send_if_modified(|live| {
                let before = (live.is_ready, live.is_running);
                (live.is_ready, live.is_running) = (true, is_running);
                before != (true, is_running)
            });
            match run {
                Some(run) => self.watch(&run).await?,
                None => tokio::time::sleep(IDLE_POLL).await,
            }
        }
    }

    async fn catch_up(&mut self) -> Result<(), ServiceError> {
        let seq = self.live.borrow().seq;
        let new = self.service.next_records(&self.id, seq, self.offset, usize::MAX).await?;
        self.offset = new.offset;
        if !new.entries.is_empty() {
            self.live.send_modify(|live| new.entries.into_iter().for_each(|entry| live.take(entry)));
        }
        Ok(())
    }

    async fn watch(&self, run: &RunHandle) -> Result<(), ServiceError> {
        let (mut watcher, mut seen) = (self.service.runtime().watch_run(run)?, 0);
        let (mut has_news, mut due) = (false, Instant::now());
        loop {
            tokio::select! {
                biased;
                () = tokio::time::sleep_until(due), if has_news => {
                    self.live.send_modify(|_| {});
                    (has_news, due) = (false, Instant::now() + LEAST_PAUSE.max(PAUSE_PER_VIEWER * self.live.receiver_count() as u32));
                }
                event = watcher.next() => {
                    let Some(event) = event? else { break };
                    seen = seen.max(event.seq);
                    self.live.send_if_modified(|live| {
                        absorb(live, event, seen);
                        false
                    });
                    has_news = true;
                }
            }
        }
        self.live.send_modify(|_| {});
        Ok(())
    }
}

/// `seen` is the watcher's last record. While that is behind the hub's, its pieces are of a reply that is whole.
fn absorb(live: &mut Live, Event { seq, at, kind }: Event, seen: u64) {
    let record = match kind {
        EventKind::Text(_) | EventKind::Reasoning(_) | EventKind::Progress(_) if seen < live.seq => return,
        EventKind::Text(piece) => return live.text.push_str(&piece),
        EventKind::Reasoning(piece) => return live.reasoning.push_str(&piece),
        EventKind::Progress(progress) => return live.progress = Some(progress),
        EventKind::Replied(reply) => Record::Reply(reply),
        EventKind::Asked(question) => Record::Question(question),
        EventKind::ToolStarted(_, intent) => Record::Intent(intent),
        EventKind::ToolFinished(result) => Record::Result(result),
        EventKind::Notice(text) | EventKind::Delay(text) | EventKind::Alert(text) => Record::Notice(text),
        EventKind::Recorded(record) => record,
        EventKind::Ended { end, .. } => Record::End(end),
    };
    live.take(Entry { seq, at, record });
}
