//! One bot's chats. It stores what arrives, and sees to it that each chat with work has a task.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use chrono::Utc;
use odek_policy::Redactor;
use odek_runtime::RunHandle;
use odek_schedule::Letter;
use odek_service::{Caller, Service, slash};
use odek_settings::Sources;
use odek_store::{Change, StoreError};
use serde_json::Value;
use tokio::sync::{broadcast, mpsc};
use tokio_util::task::TaskTracker;

use crate::Health;
use crate::chat::{Chat, Progress, State};
use crate::inbox::{Incoming, Kind, Quote};
use crate::markup::{self, Text};
use crate::platform::{Fault, Place, Platform, Post};

/// Kept free in each part of a letter, so that saying how late it is moves no cut.
const LATENESS_UNITS: usize = 24;
const TRIES: u32 = 4;

pub(crate) struct Desk {
    pub service: Arc<Service>,
    pub platform: Arc<dyn Platform>,
    pub profile: Option<String>,
    pub tasks: TaskTracker,
    log: broadcast::Sender<String>,
    inner: Mutex<Inner>,
}

struct Inner {
    rules: Arc<Rules>,
    lines: HashMap<Place, Line>,
    last_receipt: u64,
    health: Health,
    /// The warnings that each chat has been shown.
    told: HashSet<(Place, String)>,
}

/// What the settings say now.
#[derive(Clone)]
pub(crate) struct Rules {
    /// In the home, and of no origin yet.
    pub caller: Caller,
    pub last_good: Option<Arc<Sources>>,
    /// For each run, over `config.json`.
    pub settings: Value,
    pub redactor: Redactor,
    pub longest: usize,
    pub progress: Progress,
    pub keeps_progress: bool,
    pub download_limit: u64,
    pub media_quota: u64,
}

/// The way to a chat's task.
struct Line {
    items: mpsc::UnboundedSender<Item>,
    run: Option<RunHandle>,
}

pub(crate) struct Item {
    /// Orders the inbox, and is never used twice.
    pub receipt: u64,
    pub incoming: Incoming,
}

impl Desk {
    pub fn new(
        service: Arc<Service>,
        platform: Arc<dyn Platform>,
        profile: Option<String>,
        rules: Rules,
        log: broadcast::Sender<String>,
    ) -> Arc<Self> {
        let inner = Inner {
            rules: Arc::new(rules),
            lines: HashMap::new(),
            last_receipt: 0,
            health: Health::default(),
            told: HashSet::new(),
        };
        Arc::new(Self {
            service,
            platform,
            profile,
            tasks: TaskTracker::new(),
            log,
            inner: Mutex::new(inner),
        })
    }

    fn inner(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn rules(&self) -> Arc<Rules> {
        Arc::clone(&self.inner().rules)
    }

    pub fn set_rules(&self, rules: Rules) {
        self.inner().rules = Arc::new(rules);
    }

    pub fn health<T>(&self, look: impl FnOnce(&mut Health) -> T) -> T {
        look(&mut self.inner().health)
    }

    /// To the daemon's log, and to whoever follows the gateway. It must hold nothing that anyone said.
    pub fn log(&self, line: &str) {
        let line = format!(
            "{}{}: {line}",
            self.platform.names().0,
            self.profile.iter().map(|name| format!(" ({name})")).collect::<String>()
        );
        tracing::info!("{line}");
        let _ = self.log.send(line);
    }

    /// Whether this chat has yet to be shown the warning.
    pub fn is_news(&self, place: Place, warning: &str) -> bool {
        self.inner().told.insert((place, warning.into()))
    }

    /// Where in the store a kind of thing is kept, such as `in/`.
    pub fn key(&self, rest: impl std::fmt::Display) -> String {
        format!("chat/{}/{}/{rest}", self.platform.names().0, self.profile.as_deref().unwrap_or(""))
    }

    pub fn item_key(&self, receipt: u64) -> String {
        self.key(format_args!("in/{receipt:020}"))
    }

    /// Takes up what the last daemon left. It comes before anything is accepted.
    pub async fn recover(self: &Arc<Self>) -> Result<(), StoreError> {
        let kept = self.service.store().kept();
        let (items, states) =
            (kept.under::<Incoming>(&self.key("in/")).await?, kept.under::<State>(&self.key("at/")).await?);
        let mut inner = self.inner();
        for (receipt, incoming) in
            items.into_iter().filter_map(|(number, incoming)| Some((number.parse().ok()?, incoming)))
        {
            inner.last_receipt = receipt;
            let _ = self.line(&mut inner, incoming.place, true).items.send(Item { receipt, incoming });
        }
        for place in states.into_iter().filter_map(|(_, state)| state.owed_to()) {
            self.line(&mut inner, place, true);
        }
        Ok(())
    }

    fn line<'a>(self: &Arc<Self>, inner: &'a mut Inner, place: Place, is_recovered: bool) -> &'a mut Line {
        inner.lines.retain(|other, line| *other != place || !line.items.is_closed());
        inner.lines.entry(place).or_insert_with(|| {
            let (items, arrivals) = mpsc::unbounded_channel();
            self.tasks.spawn(Chat::serve(Arc::clone(self), place, arrivals, is_recovered));
            Line { items, run: None }
        })
    }

    /// Returns once they would survive a power cut, in one step with `change`.
    pub async fn accept(
        self: &Arc<Self>,
        arrived: Vec<Incoming>,
        mut change: Change,
    ) -> Result<(), StoreError> {
        let (rules, mut items) = (self.rules(), Vec::new());
        for mut incoming in arrived {
            incoming.redact(&rules.redactor);
            let mut inner = self.inner();
            inner.last_receipt = (inner.last_receipt + 1).max(Utc::now().timestamp_micros().unsigned_abs());
            change.put(&self.item_key(inner.last_receipt), &incoming);
            items.push(Item { receipt: inner.last_receipt, incoming });
        }
        self.service.store().kept().apply(change).await?;
        let mut inner = self.inner();
        for item in items {
            let line = self.line(&mut inner, item.incoming.place, false);
            // Its task may be waiting for a download, or for the platform.
            line.run.iter().filter(|_| item.incoming.is_stop()).for_each(RunHandle::cancel);
            let _ = line.items.send(item);
        }
        Ok(())
    }

    pub fn set_run(&self, place: Place, run: Option<RunHandle>) {
        self.inner().lines.get_mut(&place).into_iter().for_each(|line| line.run.clone_from(&run));
    }

    /// Says whether a chat's task may end, which it then must.
    pub fn hang_up(&self, place: Place, arrivals: &mpsc::UnboundedReceiver<Item>) -> bool {
        let mut inner = self.inner();
        arrivals.is_empty() && inner.lines.remove(&place).is_some()
    }

    /// `spare` units of each part stay free.
    pub fn parts(&self, markdown: &str, spare: usize) -> Vec<Text> {
        Text::from_markdown(markdown)
            .parts(self.rules().longest - spare, |part| self.platform.carries(part))
            .collect()
    }

    /// Notes what a send has shown of the bot's health.
    pub async fn sending<T>(
        &self,
        place: Place,
        send: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let sent = send.await;
        let fault = sent.as_ref().err().map(|fault| format!("cannot send to chat {place}: {fault}"));
        let is_stopping = self.service.runtime().stopping().is_cancelled();
        if !is_stopping && self.health(|health| health.outbound.note(fault.clone())) {
            self.log(fault.as_deref().unwrap_or("sending works again"));
        }
        sent
    }

    pub async fn post(&self, post: Post<'_>) -> Result<i64, Fault> {
        self.sending(post.place, self.platform.post(post)).await
    }

    /// Sends the first part of a job's result that has not been sent, and says whether that was the last.
    pub async fn carry(self: &Arc<Self>, place: Place, letter: &Letter) -> Result<bool, Fault> {
        let markdown = match letter.is_output {
            true if letter.text.contains('\n') => slash::fenced(&letter.text),
            true => slash::literal(&letter.text),
            false => letter.text.clone(),
        };
        let parts = self.parts(&markdown, LATENESS_UNITS);
        let Some(part) = parts.get(letter.parts_sent) else { return Ok(true) };
        let (mut text, is_last) = (
            Text::literal(&letter.lateness(Utc::now()).unwrap_or_default()),
            letter.parts_sent + 1 == parts.len(),
        );
        text.append(part);
        let buttons = if is_last { markup::offered(&markdown) } else { Vec::new() };
        self.post(Post { buttons: &buttons, ..Post::new(place, &text) }).await?;
        if letter.parts_sent == 0 {
            let sent = Quote {
                source: format!("what your job `{}` has sent to this chat", letter.name),
                text: letter.text.clone(),
                is_foreign: letter.tainted,
                sent: None,
            };
            let noted = self.accept(vec![Incoming::new(place, Kind::Sent(sent))], Change::default()).await;
            noted.unwrap_or_else(|error| tracing::error!("{error}"));
        }
        Ok(is_last)
    }
}

/// For what somebody is waiting on: a few quick tries, and then the fault.
pub(crate) async fn persist<T, Try: Future<Output = Result<T, Fault>>>(
    mut attempt: impl FnMut() -> Try,
) -> Result<T, Fault> {
    for tried in 1..TRIES {
        match attempt().await {
            Err(Fault::Passing(_)) => tokio::time::sleep(pause(tried)).await,
            done => return done,
        }
    }
    attempt().await
}

/// After this many failures in a row.
pub(crate) fn pause(failures: u32) -> Duration {
    const FIRST: Duration = Duration::from_millis(250);
    const LONGEST: Duration = Duration::from_secs(30);
    FIRST.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST)
}
