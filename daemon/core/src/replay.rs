//! Drives the turn machine from a journal, and holds each of its decisions against the record.
//!
//! What came from outside (messages, replies, results) is taken as it was recorded. What the machine
//! decided (each request, call, hint, compaction and end) must come out the same.

use serde_json::json;

use crate::context::transcript;
use crate::{Asked, Effect, End, Entry, Fingerprinter, Limit, Record, Reply, Session, Status, Time};

/// Where the machine and the journal part, and what each has there.
#[derive(Debug)]
pub struct Divergence {
    pub seq: u64,
    pub what: &'static str,
    pub recorded: String,
    pub replayed: String,
}

pub struct Replay {
    pub session: Session,
    pub requests: u32,
    /// Text was changed on purpose, so compaction may cut it elsewhere.
    pub takes_compactions: bool,
    fingerprinter: Fingerprinter,
    is_in_run: bool,
    /// What the machine has wanted since the last reply. The clock and sub-agents can change its mind
    /// between a decision and its record.
    wanted: Vec<Effect>,
    /// The calls that it has started.
    running: Vec<String>,
    /// The last record was news of a background job, which the driver follows with hints of its own.
    follows_job: bool,
    /// How many messages the last request had.
    asked_with: usize,
}

fn pretty(record: &Record) -> String {
    format!("{:#}\n", json!(record))
}

fn describe(effect: &Effect) -> String {
    match effect {
        Effect::Append(records) => records.iter().map(pretty).collect(),
        Effect::Ask { .. } => "a request to the model\n".into(),
        Effect::Digest => "a request for a summary\n".into(),
        Effect::Run(calls) => {
            calls.iter().map(|call| format!("a call of {}: {}\n", call.name, call.arguments)).collect()
        }
        Effect::End(end) => pretty(&Record::End(end.clone())),
    }
}

/// Seconds are never the same twice.
fn is_same(made: &Record, recorded: &Record) -> bool {
    match (made, recorded) {
        (Record::Exceeded { gauge, .. }, Record::Exceeded { gauge: other, .. })
            if gauge.limit == Limit::Runtime =>
        {
            gauge.limit == other.limit
        }
        (Record::Announce { percent, text }, Record::Announce { percent: other, .. })
            if text.contains(" seconds") =>
        {
            percent == other
        }
        _ => made == recorded,
    }
}

impl Replay {
    pub fn new(id: &str) -> Self {
        Self {
            session: Session::new(id, Time::default()),
            requests: 0,
            takes_compactions: false,
            fingerprinter: Fingerprinter::default(),
            is_in_run: false,
            wanted: Vec::new(),
            running: Vec::new(),
            follows_job: false,
            asked_with: 0,
        }
    }

    /// The record is applied either way.
    pub fn feed(&mut self, entry: Entry) -> Result<(), Divergence> {
        let checked = self.check(&entry).map_err(|(what, recorded, replayed)| Divergence {
            seq: entry.seq,
            what,
            recorded,
            replayed,
        });
        match &entry.record {
            Record::Run(_) | Record::End(_) | Record::Session(_) => {
                self.is_in_run = matches!(entry.record, Record::Run(_));
                (self.wanted, self.running) = (Vec::new(), Vec::new());
            }
            Record::Reply(_) => {
                (self.requests, self.wanted, self.asked_with) =
                    (self.requests + 1, Vec::new(), self.session.messages().len())
            }
            Record::Result(result) => self.running.retain(|id| *id != result.call_id),
            _ => {}
        }
        self.follows_job = matches!(entry.record, Record::Job(_))
            || (self.follows_job && matches!(entry.record, Record::Hint(_)));
        self.session.apply(entry);
        checked
    }

    /// What a reply that came now would be stamped with.
    pub fn request(&mut self, millis: u64) -> Asked {
        let allow_calls =
            self.session.next_effect(self.session.updated) != Effect::Ask { allow_calls: false };
        self.fingerprinter.of(self.session.prompt(allow_calls), millis)
    }

    fn check(&mut self, Entry { seq, at, record }: &Entry) -> Result<(), (&'static str, String, String)> {
        if !matches!(record, Record::Session(_)) && *seq != self.session.seq + 1 {
            return Err((
                "a record is missing or out of order",
                format!("record {seq}\n"),
                format!("record {}\n", self.session.seq + 1),
            ));
        } else if !self.is_in_run {
            return Ok(());
        }
        let now = [self.session.updated, *at].map(|time| self.session.next_effect(time));
        let agrees = match record {
            Record::Reply(reply) if now.iter().any(|effect| matches!(effect, Effect::Ask { .. })) => {
                return self.check_request(reply);
            }
            Record::Reply(_) => false,
            Record::End(end) => self.explains(end, &now),
            _ => self.allows(record, &now),
        };
        let verdict = if agrees {
            Ok(())
        } else {
            Err(("the machine decides otherwise", pretty(record), describe(&now[1])))
        };
        self.wanted.extend(now.into_iter().filter(|effect| matches!(effect, Effect::End(_))));
        verdict
    }

    fn check_request(&mut self, reply: &Reply) -> Result<(), (&'static str, String, String)> {
        let made = self.request(0);
        let (epoch, messages) =
            reply.asked.as_ref().map_or(("none", "none"), |asked| (&*asked.epoch, &*asked.messages));
        if made.epoch != epoch {
            return Err((
                "the request has another system prompt or other tools",
                format!("fingerprint {epoch}\n"),
                format!("fingerprint {}\n", made.epoch),
            ));
        } else if made.messages == messages {
            return Ok(());
        }
        let all = self.session.messages();
        let new = transcript(all.get(self.asked_with..).unwrap_or(all));
        let side = |fingerprint: &str| format!("{new}fingerprint {fingerprint}\n");
        Err((
            "the request differs in one of the messages that are new in it",
            side(messages),
            side(&made.messages),
        ))
    }

    fn allows(&mut self, record: &Record, now: &[Effect; 2]) -> bool {
        let made = || {
            now.iter()
                .flat_map(|effect| if let Effect::Append(records) = effect { &records[..] } else { &[] })
        };
        let call_id = match record {
            _ if made().any(|made| is_same(made, record)) => return true,
            Record::Intent(intent) => &intent.call_id,
            Record::Question(question) => &question.call_id,
            Record::Result(result) => &result.call_id,
            Record::Digest(_) => return now.contains(&Effect::Digest),
            Record::Announce { .. } => return false,
            Record::Compaction(_) => return self.takes_compactions,
            // The driver has hints and limits of its own, but none in place of the machine's.
            Record::Hint(_) => {
                return self.follows_job || !made().any(|made| matches!(made, Record::Hint(_)));
            }
            Record::Exceeded { .. } => {
                return !matches!(&now[0], Effect::Append(records) if matches!(records[..], [Record::Exceeded { .. }]));
            }
            _ => return true,
        };
        if let (Effect::Run(calls), false) = (&now[0], self.running.contains(call_id)) {
            self.running = calls.iter().map(|call| call.id.clone()).collect();
        }
        self.running.contains(call_id)
    }

    /// A provider's failure and a cancellation come from outside, and bring no text.
    fn explains(&self, end: &End, now: &[Effect; 2]) -> bool {
        let counted = self.session.end(end.status, "");
        let is_own = |effect: &Effect| matches!(effect, Effect::End(own) if (own.status, &own.text) == (end.status, &end.text));
        let is_from_outside = matches!(end.status, Status::Cancelled | Status::Error) && end.text.is_empty();
        (counted.steps, counted.usage) == (end.steps, end.usage)
            && (is_from_outside || now.iter().chain(&self.wanted).any(is_own))
    }
}
