//! The conversation as the model sees it. Whatever records it is built from, even a damaged
//! journal's, every call in it has exactly one result.

use crate::context::{Measure, clip, epoch_weight, estimated_tokens, text_weight, transcript, weight};
use crate::{
    Choice, Compaction, Epoch, Message, Outcome, Question, Recap, Reply, ToolCall, ToolResult, UserMessage,
};

const TRIMMED: &str = "[Earlier messages were removed from this conversation.]";
/// Bounds what piles up while digests keep failing.
const MOST_UNDIGESTED_BYTES: usize = 1 << 20;

/// Everything that one model request is made from.
#[derive(Clone, Copy)]
pub struct Prompt<'a> {
    pub epoch: &'a Epoch,
    pub messages: &'a [Message],
    /// While this number stays, no message but the last ever changes, so each is encoded once.
    pub revision: u64,
    /// Replies before this index were written under another system prompt, other tools or another history.
    pub rewritten_before: usize,
    pub allow_calls: bool,
    /// The output tokens that the run's budget has left.
    pub max_output: Option<u64>,
}

impl<'a> Prompt<'a> {
    pub fn estimated_tokens(&self) -> u64 {
        estimated_tokens(epoch_weight(self.epoch) + self.messages.iter().map(weight).sum::<usize>())
    }

    /// A request that is no part of a session.
    pub fn standalone(epoch: &'a Epoch, messages: &'a [Message]) -> Self {
        Self { epoch, messages, revision: 0, rewritten_before: 0, allow_calls: true, max_output: None }
    }
}

#[derive(Debug, Default)]
pub(crate) struct History {
    pub messages: Vec<Message>,
    pub revision: u64,
    pub rewritten_before: usize,
    /// The messages' weight, and the provider's last count of a request in this revision.
    pub bytes: usize,
    pub measure: Option<Measure>,
    /// What the first message was made from, if it stands for earlier ones.
    pub recap: Option<Recap>,
    /// The messages that left the window and are in no digest yet, and the size for that digest.
    pub undigested: String,
    pub digest_limit: usize,
    /// The messages that compaction has removed, where they are wanted.
    pub archive: Option<Vec<Message>>,
    /// The last reply's calls, until all have a result.
    pub open: Vec<OpenCall>,
}

#[derive(Debug)]
pub(crate) struct OpenCall {
    pub call: ToolCall,
    pub question: Option<(Question, Option<Choice>)>,
    pub started: bool,
    /// Of the sub-agents that have ended while it ran.
    pub reports: String,
    pub result: Option<ToolResult>,
}

impl OpenCall {
    /// The result of a call that an interruption left without one.
    pub fn abandoned(&self) -> ToolResult {
        if self.started {
            let text = "This call was interrupted and its outcome is unknown: it may have run in whole, in part \
                        or not at all. It was not repeated. Check its effect before trying it again.";
            self.call.result(Outcome::Unknown, text.to_owned() + &self.reports)
        } else {
            self.call.result(Outcome::Skipped, "This call was not run: the turn ended before it started.")
        }
    }
}

impl History {
    fn push(&mut self, message: Message) {
        self.bytes += weight(&message);
        self.messages.push(message);
    }

    /// Starts a new revision, after a change to anything but the last message.
    pub fn rewritten(&mut self) {
        self.revision += 1;
        self.rewritten_before = self.messages.len();
        self.bytes = self.messages.iter().map(weight).sum();
        self.measure = None;
    }

    pub fn push_user(&mut self, message: UserMessage) {
        self.close_step();
        self.push(Message::User(message));
    }

    pub fn push_reply(&mut self, reply: Reply) {
        self.close_step();
        if matches!(self.messages.last(), None | Some(Message::Assistant(_))) {
            self.push_user(UserMessage::new(TRIMMED));
        }
        let open = |call: &ToolCall| OpenCall {
            call: call.clone(),
            question: None,
            started: false,
            reports: String::new(),
            result: None,
        };
        self.open = reply.calls().map(open).collect();
        self.push(Message::Assistant(reply));
    }

    pub fn awaiting(&mut self, call_id: &str) -> Option<&mut OpenCall> {
        self.open.iter_mut().find(|open| open.call.id == call_id && open.result.is_none())
    }

    pub fn push_result(&mut self, result: ToolResult) {
        if let Some(open) = self.awaiting(&result.call_id) {
            open.result = Some(result);
        }
        if self.open.iter().all(|open| open.result.is_some()) {
            self.close_step();
        }
    }

    fn close_step(&mut self) {
        if !self.open.is_empty() {
            let results =
                self.open.drain(..).map(|mut open| open.result.take().unwrap_or_else(|| open.abandoned()));
            let results = results.collect();
            self.push(Message::Results(results));
        }
    }

    /// Some providers refuse a user message after tool results, so a hint joins the newest message.
    pub fn push_hint(&mut self, hint: &str) {
        self.close_step();
        let text = match self.messages.last_mut() {
            Some(Message::User(message)) => Some(&mut message.text),
            Some(Message::Results(results)) => results.last_mut().map(|result| &mut result.text),
            Some(Message::Assistant(_)) | None => None,
        };
        match text {
            Some(text) => {
                let addition = format!("\n\n[{hint}]");
                self.bytes += text_weight(&addition);
                text.push_str(&addition);
            }
            None => self.push_user(UserMessage::new(format!("[{hint}]"))),
        }
    }

    /// How many of the oldest messages must go to leave at most `keep`, each tool result counting as
    /// one. A call is never parted from its result, and the newest exchange always stays.
    pub fn excess_over(&self, keep: usize) -> usize {
        let mut kept = 0;
        let mut cut = None;
        for (index, message) in self.messages.iter().enumerate().rev() {
            kept += message.count();
            if kept > keep && cut.is_some() {
                break;
            }
            if !matches!(message, Message::Results(_)) {
                cut = Some(index);
            }
        }
        cut.unwrap_or(0)
    }

    pub fn trim(&mut self, count: usize) {
        if !self.take_oldest(count).is_empty() {
            (self.recap, self.undigested) = (None, String::new());
            self.archive.iter_mut().for_each(Vec::clear);
        }
        // Several providers demand that the user speaks first.
        if matches!(self.messages.first(), Some(Message::Assistant(_))) {
            self.messages.insert(0, Message::User(UserMessage::new(TRIMMED)));
        }
        self.rewritten();
    }

    pub fn compact(&mut self, Compaction { dropped, recap, digest_limit, result_limit, .. }: Compaction) {
        let had_recap = usize::from(self.recap.is_some());
        let removed = self.take_oldest(dropped.max(had_recap));
        if digest_limit > 0 {
            let all = std::mem::take(&mut self.undigested)
                + &transcript(removed.get(had_recap..).unwrap_or_default());
            self.undigested = clip(&all, MOST_UNDIGESTED_BYTES).into_owned();
        }
        if let Some(archive) = &mut self.archive {
            archive.extend(removed.into_iter().skip(had_recap));
        }
        if let (Some(limit), Some(Message::Results(results))) = (result_limit, self.messages.last_mut()) {
            results.iter_mut().for_each(|result| result.text = clip(&result.text, limit).into_owned());
        }
        self.messages.insert(0, recap.message());
        (self.recap, self.digest_limit) = (Some(recap), digest_limit);
        self.rewritten();
    }

    pub fn digest(&mut self, digest: &str) {
        let Some((recap, first)) = self.recap.as_mut().zip(self.messages.first_mut()) else { return };
        (recap.digest, recap.sketch) = (clip(digest, self.digest_limit).into_owned(), String::new());
        *first = recap.message();
        self.undigested = String::new();
        self.rewritten();
    }

    /// Takes fewer than `count` where that would part a call from its result.
    fn take_oldest(&mut self, count: usize) -> Vec<Message> {
        let most = self.messages.len() - usize::from(!self.open.is_empty());
        let starts_exchange = |index: &usize| !matches!(self.messages.get(*index), Some(Message::Results(_)));
        let cut = (0..=count.min(most)).rfind(starts_exchange).unwrap_or(0);
        self.messages.drain(..cut).collect()
    }
}
