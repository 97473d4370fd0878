//! A session's state: the fold of its records.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::context::{Measure, epoch_weight};
use crate::history::History;
use crate::turn::Turn;
use crate::{
    Attachment, ChildEvent, Choice, Entry, Epoch, ExternalRef, Header, JobNews, Message, Permit, Plan,
    Prompt, Question, Record, Status, Time, ToolCall, Usage,
};

const MOST_RECEIPTS: usize = 1024;

#[derive(Debug)]
pub struct Session {
    pub header: Header,
    pub created: Time,
    pub updated: Time,
    /// When the user last spoke in it.
    pub addressed: Time,
    /// The number of the last record.
    pub seq: u64,
    pub epoch: Epoch,
    pub refs: Vec<(ExternalRef, Time)>,
    /// Messages from the user.
    pub turns: u32,
    /// Replies of the model.
    pub steps: u32,
    pub usage: Usage,
    /// Absent where no price was configured.
    pub cost_usd: Option<f64>,
    pub plan: Plan,
    /// The context window of the model last asked, if known.
    pub window: Option<u64>,
    pub compactions: u32,
    /// Whether its last run had a sandbox.
    pub was_sandboxed: bool,
    /// Whether it has taken in outside content.
    pub is_tainted: bool,
    /// Whether some of that came with a message, and not from a call.
    pub was_sent_taint: bool,
    /// The command of each call that did, by the call's id.
    pub fetches: BTreeMap<String, String>,
    /// What the user has trusted it with, and each call that the user has approved.
    pub trusted: Vec<Permit>,
    pub approved: Vec<String>,
    /// Those of its latest messages.
    pub receipts: VecDeque<u64>,
    /// The background jobs whose end is not recorded.
    pub jobs: BTreeSet<String>,
    pub(crate) epoch_bytes: usize,
    pub(crate) history: History,
    pub(crate) turn: Turn,
}

impl Session {
    /// A session with no record yet. Its header has no workspace until the first is applied.
    pub fn new(id: &str, created: Time) -> Self {
        Self {
            header: Header { id: id.to_owned(), ..Header::default() },
            created,
            updated: created,
            addressed: created,
            seq: 0,
            epoch: Epoch::default(),
            refs: Vec::new(),
            turns: 0,
            steps: 0,
            usage: Usage::default(),
            cost_usd: None,
            plan: Plan::default(),
            window: None,
            compactions: 0,
            was_sandboxed: false,
            is_tainted: false,
            was_sent_taint: false,
            fetches: BTreeMap::new(),
            trusted: Vec::new(),
            approved: Vec::new(),
            receipts: VecDeque::new(),
            jobs: BTreeSet::new(),
            epoch_bytes: 0,
            history: History::default(),
            turn: Turn::default(),
        }
    }

    pub fn apply(&mut self, entry: Entry) {
        // A fork's header comes after its ancestors' records, and has no number.
        self.seq = self.seq.max(entry.seq);
        self.updated = entry.at;
        self.turn.observe(&entry, &self.history, &self.epoch);
        self.is_tainted |= entry.record.taints();
        self.was_sent_taint |= entry.record.taints() && !matches!(entry.record, Record::Intent(_));
        match entry.record {
            Record::Session(header) => {
                if let Some(options) = header.fork.as_ref().and_then(|fork| fork.options.clone()) {
                    self.turn.options = options;
                }
                // What its ancestors spent and started is theirs.
                (self.usage, self.cost_usd) = (Usage::default(), None);
                self.jobs.clear();
                (self.header, self.created, self.addressed) = (header, entry.at, entry.at);
            }
            Record::Epoch(epoch) => {
                (self.epoch_bytes, self.epoch) = (epoch_weight(&epoch), epoch);
                self.history.rewritten();
            }
            Record::Ref(reference) => {
                if !self.refs.iter().any(|(known, _)| known.is_same_as(&reference)) {
                    self.refs.push((reference, entry.at));
                }
            }
            Record::User(message) => {
                (self.turns, self.addressed) = (self.turns + 1, entry.at);

                self.receipts.extend(&message.receipts);
                self.receipts.drain(..self.receipts.len().saturating_sub(MOST_RECEIPTS));
                self.history.push_user(message);
            }
            Record::Reply(reply) => {
                self.steps += 1;
                self.history.measure = Measure::of(reply.usage.input, self.prompt_bytes());
                if !reply.is_empty() {
                    self.history.push_reply(reply);
                }
            }
            Record::Run(run) => self.was_sandboxed = run.sandboxed,
            Record::Question(question) => {
                if let Some(open) = self.history.awaiting(&question.call_id) {
                    open.question = Some((*question, None));
                }
            }
            Record::Answer { call_id, choice } => self.take_answer(&call_id, choice),
            Record::Intent(intent) => {
                self.fetches.extend(intent.taints.then(|| (intent.call_id.clone(), intent.subject)));
                if let Some(open) = self.history.awaiting(&intent.call_id) {
                    open.started = true;
                }
            }
            Record::Result(result) => self.history.push_result(result),
            Record::Hint(hint) | Record::Announce { text: hint, .. } => self.history.push_hint(&hint),
            Record::Spent(spend) => {
                self.usage += spend.usage;
                spend.cost_usd.iter().for_each(|cost| *self.cost_usd.get_or_insert(0.0) += cost);
            }
            Record::Plan(plan) => self.plan = plan,
            Record::Child(news) => {
                let waiting = self.history.open.iter_mut().find(|open| open.started && open.result.is_none());
                if let (Some(open), ChildEvent::Completed { report, .. }) = (waiting, news.what) {
                    open.reports += &format!("\nSub-agent {}: {report}", news.task_index);
                }
            }
            Record::Window { tokens, .. } => self.window = tokens,
            Record::Compaction(compaction) => {
                self.compactions += 1;
                self.history.compact(compaction);
            }
            Record::Digest(Some(digest)) => self.history.digest(&digest),
            Record::Trim { dropped } => self.history.trim(dropped),
            Record::Job(JobNews::Started { job_id, .. }) => drop(self.jobs.insert(job_id)),
            Record::Job(JobNews::Exited(exit)) => drop(self.jobs.remove(&exit.job_id)),
            Record::Notice(_)
            | Record::Tainted(_)
            | Record::Delay(_)
            | Record::Alert(_)
            | Record::Exceeded { .. }
            | Record::Digest(None)
            | Record::End(_) => {}
        }
    }

    fn take_answer(&mut self, call_id: &str, choice: Choice) {
        let Some((question, answer)) = self.history.awaiting(call_id).and_then(|open| open.question.as_mut())
        else {
            return;
        };
        *answer = Some(choice);
        self.approved.extend(choice.allows().then(|| question.shown.clone()));
        self.trusted.extend(question.trust.clone().filter(|_| choice == Choice::Trust));
    }

    /// The questions about calls that have not started, each with its answer if it has one.
    pub fn questions(&self) -> impl Iterator<Item = &(Question, Option<Choice>)> {
        let waiting = self.history.open.iter().filter(|open| !open.started && open.result.is_none());
        waiting.filter_map(|open| open.question.as_ref())
    }

    /// The question that can still be answered, if there is one.
    pub fn open_question(&self, now: Time) -> Option<&Question> {
        self.questions()
            .find(|(question, answer)| answer.is_none() && now < question.expires)
            .map(|(question, _)| question)
    }

    pub fn messages(&self) -> &[Message] {
        &self.history.messages
    }

    /// The same, without the summary that stands for earlier ones.
    pub fn spoken(&self) -> &[Message] {
        self.messages().get(usize::from(self.history.recap.is_some())..).unwrap_or_default()
    }

    /// What the window holds of memories and skills, newest first.
    pub fn recalled(&self) -> impl Iterator<Item = &Attachment> {
        recalled(self.messages())
    }

    /// From now on, keeps the messages that compaction removes, for [`Self::into_transcript`].
    pub fn keep_transcript(&mut self) {
        self.history.archive.get_or_insert_default();
    }

    /// The conversation as it was held: with what compaction has removed, and without its summary.
    pub fn into_transcript(self) -> Vec<Message> {
        let History { archive, messages, recap, .. } = self.history;
        let summaries = usize::from(archive.is_some() && recap.is_some());
        archive.into_iter().flatten().chain(messages.into_iter().skip(summaries)).collect()
    }

    /// What the user has typed and the window still holds. A summary's words are a model's.
    pub fn user_texts(&self) -> impl Iterator<Item = &str> {
        let recap = self.history.recap.iter().flat_map(|recap| &recap.tasks);
        let typed = self
            .spoken()
            .iter()
            .filter_map(|message| if let Message::User(said) = message { Some(&said.text) } else { None });
        recap.chain(typed).map(String::as_str)
    }

    /// The last reply's calls, while any of them lacks a result.
    pub fn open_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.history.open.iter().map(|open| &open.call)
    }

    /// How the last run ended; `None` while it runs, or if the daemon died under it.
    pub fn status(&self) -> Option<Status> {
        self.turn.ended
    }

    /// The settings that came with the last run's request.
    pub fn options(&self) -> &serde_json::Value {
        &self.turn.options
    }

    pub fn prompt(&self, allow_calls: bool) -> Prompt<'_> {
        let (History { messages, revision, rewritten_before, .. }, turn) = (&self.history, &self.turn);
        let budget = Some(turn.limits.max_output_tokens).filter(|tokens| *tokens > 0);
        let max_output = budget.map(|tokens| tokens.saturating_sub(turn.used.usage.output));
        Prompt {
            epoch: &self.epoch,
            messages,
            revision: *revision,
            rewritten_before: *rewritten_before,
            allow_calls,
            max_output,
        }
    }

    /// How many of the oldest messages a trim must drop to leave at most `keep`.
    pub fn excess_over(&self, keep: usize) -> usize {
        self.history.excess_over(keep)
    }
}

pub(crate) fn recalled(messages: &[Message]) -> impl Iterator<Item = &Attachment> {
    messages
        .iter()
        .rev()
        .flat_map(|message| if let Message::User(said) = message { &said.recalled[..] } else { &[] })
}
