//! The providers of one run in the order that they are tried, and what follows each failure.

use std::time::{Duration, Instant};

use odek_core::{Prompt, Reply, Spend, Usage, estimated_tokens, reply_room};

use crate::body::Encoder;
use crate::error::Fault;
use crate::link::{Link, Tried, Used};
use crate::refusal::Cause;
use crate::{ModelError, Sink};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
/// A provider that asks for a longer wait counts as down.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
pub(crate) const MOST_REMEDIES: u32 = 12;
const MOST_OVERFLOWS: u32 = 4;

pub struct Chain {
    links: Vec<(Link, Encoder)>,
    call: Call,
    /// The link that gave the last reply.
    answering: usize,
    /// For each link, a size that has proved too large for it in this run.
    too_large: Vec<Option<u64>>,
    /// About how many tokens the conversation has, and the last request had.
    needed: u64,
    sent: u64,
}

/// The attempts at one reply.
#[derive(Default)]
struct Call {
    /// The link to try next, once chosen.
    next: Option<usize>,
    failures: Vec<Failure>,
    remedies: u32,
    overflows: u32,
    /// Every provider has been found down before, so each gets one attempt.
    is_probing: bool,
}

struct Failure {
    link: usize,
    fault: Fault,
    attempts: u32,
    not_before: Instant,
    given_up: bool,
}

pub struct Answer {
    pub reply: Reply,
    /// Set when another model than last time has answered.
    pub notice: Option<String>,
}

pub enum Setback {
    /// Ask again after the wait.
    Retry {
        notice: Option<String>,
        wait: Duration,
        /// The very same request goes to the same model.
        is_repeat: bool,
    },
    /// The prompt is too long. [`Chain::window`] is smaller now; ask again if the prompt can be too.
    Overflow(ModelError),
    /// Every provider is down for now. One may be back after the wait.
    Down {
        error: ModelError,
        wait: Duration,
    },
    Failed(ModelError),
}

impl Chain {
    /// There is at least one link.
    pub(crate) fn new(links: Vec<Link>) -> Self {
        let too_large = vec![None; links.len()];
        let links = links.into_iter().map(|link| (link, Encoder::default())).collect();
        Self { links, call: Call::default(), answering: 0, too_large, needed: 0, sent: 0 }
    }

    pub(crate) fn links(&self) -> impl Iterator<Item = &Link> {
        self.links.iter().map(|(link, _)| link)
    }

    /// Each provider and model, the primary first.
    pub fn models(&self) -> impl Iterator<Item = (&str, &str)> {
        self.links().map(|link| (link.target.provider.as_str(), link.target.model.as_str()))
    }

    pub fn primary(&self) -> (&str, &str) {
        let target = &self.links[0].0.target;
        (&target.provider, &target.model)
    }

    /// Whether the primary needs a short prompt and few tools.
    pub fn is_small(&self) -> bool {
        self.links[0].0.target.is_local()
    }

    /// The primary's window, if it is known without asking.
    pub fn known_window(&self) -> Option<u64> {
        self.links[0].0.known_window()
    }

    /// Every key that the chain may send.
    pub async fn secrets(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        for link in self.links() {
            secrets.extend(link.credential.secrets().await);
        }
        secrets
    }

    /// The window of the model that the next attempt goes to, for a prompt of about `needed` tokens.
    pub async fn window(&mut self, needed: u64) -> Option<u64> {
        self.needed = needed;
        let mut next = self.choose();
        self.links[next].0.window(needed).await;
        if self.would_shrink(next) {
            self.call.next = None;
            next = self.choose();
        }
        self.links[next].0.window(needed).await.into_iter().chain(self.too_large[next]).min()
    }

    /// One attempt at the reply to `prompt`, which is about `tokens` long.
    pub async fn ask(&mut self, prompt: Prompt<'_>, tokens: u64, sink: Sink<'_>) -> Result<Answer, Setback> {
        let index = self.choose();
        self.sent = tokens;
        let (link, encoder) = &mut self.links[index];
        let Tried { outcome, remedy } = link.ask(encoder, prompt, sink).await;
        match outcome {
            Ok(reply) => Ok(self.answered(index, reply)),
            Err(fault) => Err(self.failed(index, fault, remedy, tokens)),
        }
    }

    /// Lets go of the encoded conversation.
    pub fn forget_history(&mut self) {
        self.links.iter_mut().for_each(|(_, encoder)| *encoder = Encoder::default());
    }

    /// One request outside the conversation, whose failure changes nothing.
    pub async fn aside(&mut self, prompt: Prompt<'_>) -> Result<Reply, ModelError> {
        let index = self.choose();
        self.sent = prompt.estimated_tokens();
        let link = &self.links[index].0;
        link.ask(&mut Encoder::default(), prompt, &|_| {}).await.outcome.map_err(|fault| link.error(fault))
    }

    /// What the last request used, once, whether it succeeded, failed or was dropped. It has no cost yet.
    /// With `estimates`, a server that reports too little is no way round a limit.
    pub fn take_spend(&self, estimates: bool) -> Option<Spend> {
        let (link, Used { mut usage, written, is_whole }) =
            self.links().find_map(|link| Some((link, link.take_used()?)))?;
        if estimates && written > 0 && (!is_whole || usage == Usage::default()) {
            usage.input = if usage.input == 0 { self.sent } else { usage.input };
            usage.output = usage.output.max(estimated_tokens(written));
        }
        Some(link.spend(usage))
    }

    /// Whether this fallback could take the conversation only after a compaction that the primary does not need.
    fn would_shrink(&self, index: usize) -> bool {
        let window = |index: usize| self.links[index].0.known_window().unwrap_or(u64::MAX);
        window(index) < window(0) && self.needed > window(index) - reply_room(window(index))
    }

    /// The first link that is not cooling. With all cooling, none is spared: the one that is due first is tried.
    /// Compaction cannot be undone, so a link that needs it waits until the others have been given up.
    fn choose(&mut self) -> usize {
        let now = Instant::now();
        let rank = |index: &usize| {
            let failure = self.call.failures.iter().find(|failure| failure.link == *index);
            let is_cooling = self.links[*index].0.lore().cooling_until.is_some_and(|until| until > now);
            let given_up = failure.is_some_and(|failure| failure.given_up);
            (given_up, self.would_shrink(*index), failure.map(|failure| failure.not_before), is_cooling)
        };
        let next = self.call.next.or_else(|| (0..self.links.len()).min_by_key(rank)).unwrap_or(0);
        *self.call.next.insert(next)
    }

    fn answered(&mut self, index: usize, reply: Reply) -> Answer {
        self.call = Call::default();
        let (link, primary) = (&self.links[index].0, &self.links[0].0);
        link.lore().cooling_until = None;
        let notice = (std::mem::replace(&mut self.answering, index) != index).then(|| match index {
            0 => format!("{} is answering again", link.name()),
            _ => format!("{} answered in place of {}", link.name(), primary.name()),
        });
        Answer { reply, notice }
    }

    fn failed(&mut self, index: usize, fault: Fault, remedy: Option<String>, tokens: u64) -> Setback {
        let link = &self.links[index].0;
        if let Some(remedy) = remedy.filter(|_| self.call.remedies < MOST_REMEDIES) {
            self.call.remedies += 1;
            return Setback::Retry {
                notice: Some(format!("{}; {remedy}", link.error(fault))),
                wait: Duration::ZERO,
                is_repeat: false,
            };
        }
        match fault.cause() {
            Cause::Overflow(stated) if self.call.overflows < MOST_OVERFLOWS => {
                self.call.overflows += 1;
                let (known, stated) = (link.lore().stated_window, stated.filter(|window| *window > 0));
                link.lore().stated_window = stated.map(|window| (window, Instant::now())).or(known);
                self.too_large[index] = stated.into_iter().chain([tokens]).min();
                Setback::Overflow(link.error(fault))
            }
            // A fallback's objection must not end a run that the primary may yet answer.
            Cause::Overflow(_) | Cause::Request if index == 0 => Setback::Failed(link.error(fault)),
            _ => {
                self.note_failure(index, fault);
                self.after_failure(index)
            }
        }
    }

    fn note_failure(&mut self, index: usize, fault: Fault) {
        let (link, now) = (&self.links[index].0, Instant::now());
        let earlier = self.call.failures.iter().position(|failure| failure.link == index);
        let attempts = earlier.map_or(0, |earlier| self.call.failures.remove(earlier).attempts) + 1;
        let backoff = FIRST_BACKOFF.saturating_mul(1 << (attempts - 1).min(16)).min(LONGEST_BACKOFF);
        let wait = fault.retry_after().unwrap_or_else(|| backoff.mul_f64(0.5 + fastrand::f64() / 2.0));
        let allowed =
            if self.call.is_probing { 1 } else { fault.attempts().min(link.patience.max_attempts.get()) };
        link.lore().cooling_until = Some(now + fault.retry_after().unwrap_or(link.patience.cooldown()));
        let given_up = attempts >= allowed || wait > LONGEST_WAIT;
        self.call.failures.push(Failure { link: index, fault, attempts, not_before: now + wait, given_up });
        self.call.next = None;
    }

    fn after_failure(&mut self, failed: usize) -> Setback {
        let next = self.choose();
        let failure_of = |index| self.call.failures.iter().find(|failure| failure.link == index);
        if failure_of(next).is_some_and(|failure| failure.given_up) {
            return self.give_up();
        }
        let wait =
            failure_of(next).map(|failure| failure.not_before.saturating_duration_since(Instant::now()));
        let whom = if next == failed { "again".to_owned() } else { self.links[next].0.name() };
        let when = wait.map(|wait| format!(" in {:.1} s", wait.as_secs_f64())).unwrap_or_default();
        let error = failure_of(failed)
            .filter(|_| !self.call.is_probing)
            .map(|own| self.links[failed].0.error(own.fault.clone()));
        Setback::Retry {
            notice: error.map(|error| format!("{error}; trying {whom}{when}")),
            wait: wait.unwrap_or_default(),
            is_repeat: next == failed,
        }
    }

    fn give_up(&mut self) -> Setback {
        let mut failures =
            std::mem::replace(&mut self.call, Call { is_probing: true, ..Call::default() }).failures;
        failures.sort_by_key(|failure| failure.link);
        let passing = failures.iter().filter(|failure| failure.fault.cause() == Cause::Passing);
        let cooldown = |failure: &Failure| self.links[failure.link].0.patience.cooldown();
        let wait = passing
            .map(|failure| failure.fault.retry_after().unwrap_or_default().max(cooldown(failure)))
            .min();
        let error = ModelError(
            failures.into_iter().map(|failure| (self.links[failure.link].0.name(), failure.fault)).collect(),
        );
        match wait {
            Some(wait) => Setback::Down { error, wait },
            None => Setback::Failed(error),
        }
    }
}
