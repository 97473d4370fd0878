//! One viewer's place in a run's event stream.

use std::collections::VecDeque;

use chrono::Utc;
use odek_core::{End, Entry, Intent, Question, Record, Reply, Time, ToolCall, ToolResult};
use odek_models::Progress;
use odek_store::{Reader, StoreError};
use tokio::sync::watch;

use crate::feed::{Closing, Feed};

pub struct Event {
    /// The record that the event shows, or 0.
    pub seq: u64,
    pub at: Time,
    pub kind: EventKind,
}

impl Event {
    fn live(kind: EventKind) -> Self {
        Self { seq: 0, at: Utc::now(), kind }
    }
}

pub enum EventKind {
    Text(String),
    Reasoning(String),
    Progress(Progress),
    /// Its text and reasoning have all been sent as pieces.
    Replied(Reply),
    /// A question that has no answer yet. Whatever event follows means that it has.
    Asked(Box<Question>),
    ToolStarted(ToolCall, Intent),
    ToolFinished(ToolResult),
    Notice(String),
    /// A notice that is of no interest once the model has answered.
    Delay(String),
    /// A notice that must reach the user even where nobody watches the run.
    Alert(String),
    /// Any other record, for the views that care.
    Recorded(Record),
    Ended {
        end: End,
        /// Whether the session still exists.
        kept: bool,
    },
}

pub struct Watcher {
    reader: Reader,
    feed: watch::Receiver<Feed>,
    ready: VecDeque<Event>,
    /// The calls that an intent may refer to.
    calls: Vec<ToolCall>,
    /// How much of the reply in the making has been sent.
    text_sent: usize,
    reasoning_sent: usize,
    progress_sent: Option<Progress>,
    end: Option<(u64, End)>,
    finished: bool,
}

impl Watcher {
    pub(crate) fn new(reader: Reader, feed: watch::Receiver<Feed>, calls: Vec<ToolCall>) -> Self {
        let ready = VecDeque::new();
        Self {
            reader,
            feed,
            ready,
            calls,
            text_sent: 0,
            reasoning_sent: 0,
            progress_sent: None,
            end: None,
            finished: false,
        }
    }

    /// The next event. `Ended` is always the last.
    pub async fn next(&mut self) -> Result<Option<Event>, StoreError> {
        while self.ready.is_empty() && !self.finished {
            let published = self.feed.borrow_and_update().published;
            if let Some(entry) = self.reader.next_before(published)? {
                self.take_record(entry, self.reader.offset() == published);
            } else if self.take_live(published) && self.feed.changed().await.is_err() {
                self.finish(Closing { failure: None, kept: true });
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Queues what is new in the feed, and says whether that was nothing.
    fn take_live(&mut self, read_up_to: u64) -> bool {
        let receiver = self.feed.clone();
        let feed = receiver.borrow();
        if feed.published != read_up_to {
            return false;
        }
        if feed.progress != self.progress_sent {
            self.progress_sent.clone_from(&feed.progress);
            self.ready
                .extend(feed.progress.clone().map(|progress| Event::live(EventKind::Progress(progress))));
        }
        self.catch_up(&feed.reasoning, &feed.text);
        if let Some(closing) = &feed.closed {
            self.finish(closing.clone());
        }
        self.ready.is_empty()
    }

    fn catch_up(&mut self, reasoning: &str, text: &str) {
        let unsent = |whole: &str, sent: &mut usize| {
            whole
                .get(std::mem::replace(sent, whole.len())..)
                .filter(|rest| !rest.is_empty())
                .map(str::to_owned)
        };
        let reasoning = unsent(reasoning, &mut self.reasoning_sent).map(EventKind::Reasoning);
        let text = unsent(text, &mut self.text_sent).map(EventKind::Text);
        self.ready.extend(reasoning.into_iter().chain(text).map(Event::live));
    }

    fn take_record(&mut self, Entry { seq, at, record }: Entry, is_newest: bool) {
        let kind = match record {
            Record::Reply(reply) => {
                self.catch_up(&reply.reasoning(), &reply.text());
                self.calls = reply.calls().cloned().collect();
                Some(EventKind::Replied(reply))
            }
            Record::Intent(intent) => {
                let call = self.calls.iter().find(|call| call.id == intent.call_id);
                call.map(|call| EventKind::ToolStarted(call.clone(), intent))
            }
            Record::Result(result) => Some(EventKind::ToolFinished(result)),
            Record::Question(question) if is_newest => Some(EventKind::Asked(question)),
            Record::Notice(notice) => Some(EventKind::Notice(notice)),
            Record::Delay(notice) => Some(EventKind::Delay(notice)),
            Record::Alert(alert) => Some(EventKind::Alert(alert)),
            Record::Exceeded { gauge, summarise: true } => {
                self.ready.push_back(Event::live(EventKind::Text(format!("{}\n", gauge.limit.marker()))));
                Some(EventKind::Recorded(record))
            }
            Record::End(end) => {
                self.end = Some((seq, end));
                None
            }
            other => Some(EventKind::Recorded(other)),
        };
        (self.text_sent, self.reasoning_sent) = (0, 0);
        self.ready.extend(kind.map(|kind| Event { seq, at, kind }));
    }

    fn finish(&mut self, Closing { failure, kept }: Closing) {
        let (seq, end) = failure.map(|end| (0, end)).or(self.end.take()).unwrap_or_else(|| {
            let error = Some("the run was interrupted before it ended".to_owned());
            (0, End { error, ..End::default() })
        });
        self.ready.push_back(Event { seq, at: Utc::now(), kind: EventKind::Ended { end, kept } });
        self.finished = true;
    }
}
