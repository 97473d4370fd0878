//! A journal as a tree of spans: its runs, and in each the prompts, requests, decisions and calls.

use std::collections::HashMap;

use odek_core::{ChildEvent, Entry, Intent, Record, Reply, Spend, Time, ToolResult, Usage, preview};
use serde::Serialize;

const DETAIL_CHARACTERS: usize = 200;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SpanKind {
    Run,
    Prompt,
    Model,
    Call,
    Decision,
    #[default]
    Note,
    End,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Span {
    /// Its place among the spans, which come in the order in which they began.
    pub id: usize,
    pub parent: Option<usize>,
    pub depth: usize,
    pub kind: SpanKind,
    /// A run's session, a `provider/model`, a tool, or the kind of note.
    pub name: String,
    pub detail: String,
    /// Of a request, its number in the session.
    pub step: Option<u32>,
    pub call_id: Option<String>,
    pub at: Time,
    /// Absent for what takes no time or has not ended.
    pub millis: Option<u64>,
    pub status: Option<String>,
    pub usage: Option<Usage>,
    pub cost_usd: Option<f64>,
}

#[derive(Default)]
pub struct Tracer {
    pub spans: Vec<Span>,
    session: String,
    steps: u32,
    run: Option<usize>,
    /// The request whose cost is the next to be recorded.
    unpaid: Option<usize>,
    /// The tool of each call that has no span yet, and the span of each that is open, by call.
    tools: HashMap<String, String>,
    open: HashMap<String, usize>,
    /// Each sub-agent's session, and the span that it is under.
    children: HashMap<usize, (String, Option<usize>)>,
}

fn note(kind: SpanKind, name: &str, detail: &str, at: Time) -> Span {
    Span { kind, name: name.into(), detail: preview(detail, DETAIL_CHARACTERS), at, ..Span::default() }
}

fn millis(from: Time, to: Time) -> Option<u64> {
    Some((to - from).num_milliseconds().max(0) as u64)
}

impl Tracer {
    pub fn new(session: &str) -> Self {
        Self { session: session.into(), ..Self::default() }
    }

    /// How many spans are as they will stay, a run's totals aside.
    pub fn settled(&self) -> usize {
        self.open.values().copied().min().unwrap_or(self.spans.len())
    }

    fn add(&mut self, parent: Option<usize>, span: Span) -> usize {
        let (id, depth) = (self.spans.len(), parent.map_or(0, |parent| self.spans[parent].depth + 1));
        self.spans.push(Span { id, parent, depth, ..span });
        id
    }

    /// Puts a sub-agent's own spans under `parent`.
    pub fn graft(&mut self, parent: Option<usize>, spans: Vec<Span>) {
        let first = self.spans.len();
        spans.into_iter().for_each(|span| _ = self.add(span.parent.map(|own| first + own).or(parent), span));
    }

    /// The sub-agents that have not reported, as after a crash or while they work.
    pub fn unended_children(&mut self) -> Vec<(String, Option<usize>)> {
        self.children.drain().map(|(_, child)| child).collect()
    }

    /// Returns a sub-agent that has just ended, and the span that it belongs under.
    pub fn feed(&mut self, Entry { at, record, .. }: Entry) -> Option<(String, Option<usize>)> {
        let unpaid = self.unpaid.take();
        let (kind, name, detail) = match record {
            Record::Run(run) => {
                self.open.drain().for_each(|(_, call)| self.spans[call].status = Some("unknown".into()));
                self.run = Some(self.add(None, note(SpanKind::Run, &self.session, &run.model, at)));
                return None;
            }
            Record::Reply(reply) => return self.replied(&reply, at),
            Record::Spent(spend) => return self.paid(&spend, unpaid),
            Record::Intent(intent) => return self.allowed(&intent, at),
            Record::Result(result) => return self.answered(&result, at),
            Record::Question(asked) => return self.decide(&asked.call_id, "asked", &asked.shown, at),
            Record::Answer { call_id, choice } => {
                return self.decide(&call_id, "answered", choice.into(), at);
            }
            Record::Child(news) => return self.delegated(news.task_index, news.what),
            Record::End(end) => return self.ended(end.status.into(), &end.error.unwrap_or(end.text), at),
            Record::User(message) => (SpanKind::Prompt, "user", message.text),
            Record::Epoch(epoch) => (
                SpanKind::Prompt,
                "system",
                format!("{} bytes and {} tools", epoch.system.len(), epoch.tools.len()),
            ),
            Record::Hint(text) | Record::Announce { text, .. } => (SpanKind::Prompt, "hint", text),
            Record::Notice(text) | Record::Delay(text) | Record::Alert(text) => {
                (SpanKind::Note, "notice", text)
            }
            Record::Exceeded { gauge, .. } => (SpanKind::Decision, "limit", gauge.to_string()),
            Record::Compaction(compaction) => {
                (SpanKind::Decision, "compaction", format!("{} messages left the window", compaction.dropped))
            }
            Record::Digest(digest) => {
                self.unpaid = Some(self.add(
                    self.run,
                    note(SpanKind::Note, "summary", &digest.unwrap_or("none came".into()), at),
                ));
                return None;
            }
            Record::Session(header) => {
                (SpanKind::Note, "fork", format!("{} goes on from here", header.fork.map(|_| header.id)?))
            }
            Record::Tainted(source) => (SpanKind::Note, "tainted", source),
            Record::Ref(_)
            | Record::Job(_)
            | Record::Plan(_)
            | Record::Window { .. }
            | Record::Trim { .. } => return None,
        };
        self.add(self.run, note(kind, name, &detail, at));
        None
    }

    fn replied<T>(&mut self, reply: &Reply, at: Time) -> Option<T> {
        self.steps += 1;
        self.tools = reply.calls().map(|call| (call.id.clone(), call.name.clone())).collect();
        let millis = reply.asked.as_ref().map_or(0, |asked| asked.millis.min(u32::MAX.into()));
        let began = at.checked_sub_signed(chrono::TimeDelta::milliseconds(millis as i64)).unwrap_or(at);
        let span =
            note(SpanKind::Model, &format!("{}/{}", reply.provider, reply.model), &reply.text(), began);
        self.unpaid = Some(self.add(
            self.run,
            Span { step: Some(self.steps), millis: Some(millis), usage: Some(reply.usage), ..span },
        ));
        None
    }

    fn paid<T>(&mut self, spend: &Spend, request: Option<usize>) -> Option<T> {
        request.into_iter().for_each(|request| self.spans[request].usage = None);
        for id in request.into_iter().chain(self.run) {
            let span = &mut self.spans[id];
            *span.usage.get_or_insert_default() += spend.usage;
            span.cost_usd = span.cost_usd.into_iter().chain(spend.cost_usd).reduce(|sum, cost| sum + cost);
        }
        None
    }

    fn call(&mut self, call_id: &str, at: Time) -> usize {
        self.open.get(call_id).copied().unwrap_or_else(|| {
            let span = note(SpanKind::Call, self.tools.get(call_id).map_or("", String::as_str), "", at);
            let id = self.add(self.run, Span { call_id: Some(call_id.into()), ..span });
            *self.open.entry(call_id.into()).or_insert(id)
        })
    }

    fn decide<T>(&mut self, call_id: &str, name: &str, detail: &str, at: Time) -> Option<T> {
        let call = self.call(call_id, at);
        self.add(Some(call), note(SpanKind::Decision, name, detail, at));
        None
    }

    fn allowed<T>(
        &mut self,
        Intent { call_id, class, subject, allowed_by, rights, .. }: &Intent,
        at: Time,
    ) -> Option<T> {
        let (call, rights) =
            (self.call(call_id, at), rights.iter().map(|right| format!("; may {right}")).collect::<String>());
        self.spans[call].detail = preview(subject, DETAIL_CHARACTERS);
        self.decide(
            call_id,
            "allowed",
            &format!("{class}, by {}{rights}", allowed_by.as_deref().unwrap_or("policy")),
            at,
        )
    }

    fn answered<T>(&mut self, result: &ToolResult, at: Time) -> Option<T> {
        let (call, outcome) = (self.call(&result.call_id, at), <&str>::from(result.outcome));
        if self.spans[call].detail.is_empty() && outcome != "ok" {
            self.decide::<()>(&result.call_id, outcome, &result.text, at);
        }
        self.open.remove(&result.call_id);
        let span = &mut self.spans[call];
        (span.millis, span.status) = (millis(span.at, at), Some(outcome.into()));
        span.name.clone_from(&result.tool);
        None
    }

    fn delegated(&mut self, task: usize, event: ChildEvent) -> Option<(String, Option<usize>)> {
        match event {
            ChildEvent::Spawned { child_session } => {
                self.children.insert(task, (child_session, self.open.values().copied().max().or(self.run)))
            }
            ChildEvent::Completed { .. } => self.children.remove(&task),
            ChildEvent::ConcurrencyWait | ChildEvent::Denied { .. } => None,
        }
    }

    fn ended<T>(&mut self, status: &str, detail: &str, at: Time) -> Option<T> {
        self.open.drain().for_each(|(_, call)| self.spans[call].status = Some("unknown".into()));
        let run = &mut self.spans[self.run?];
        (run.millis, run.status) = (millis(run.at, at), Some(status.into()));
        let end = Span {
            millis: run.millis,
            status: run.status.clone(),
            usage: run.usage,
            cost_usd: run.cost_usd,
            ..note(SpanKind::End, status, detail, at)
        };
        self.add(self.run, end);
        None
    }
}

/// Each span before its children, and those before its later siblings.
pub fn in_tree_order(spans: Vec<Span>) -> Vec<Span> {
    let mut paths: Vec<Vec<usize>> = Vec::with_capacity(spans.len());
    for span in &spans {
        paths.push(
            span.parent
                .and_then(|parent| paths.get(parent))
                .into_iter()
                .flatten()
                .copied()
                .chain([span.id])
                .collect(),
        );
    }
    let mut ordered: Vec<_> = paths.into_iter().zip(spans).collect();
    ordered.sort_by(|a, b| a.0.cmp(&b.0));
    ordered.into_iter().map(|(_, span)| span).collect()
}
