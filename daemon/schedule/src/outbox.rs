//! Results on their way to the owner. Each is stored with its run, and stays until it has arrived.

use std::collections::{HashMap, VecDeque};
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use odek_core::Time;
use odek_proto::Home;
use odek_store::{Change, StoreError};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Notify;
use tokio_util::task::TaskTracker;

use crate::{Delivery, Destination, Outcome, Run, ScheduleError, Surroundings};

pub const LOG_FILE: &str = "schedule.log";
const LETTERS: &str = "letter/";
/// For each destination that is not taking them.
const MOST_WAITING: usize = 200;
const MOST_ATTEMPTS: u32 = 20;
const LONGEST_WAIT: TimeDelta = TimeDelta::days(1);
const LONGEST_PAUSE_SECONDS: u64 = 2 * 3600;
const LATE: TimeDelta = TimeDelta::minutes(5);
const FAREWELL: Duration = Duration::from_secs(3);
const SEND_TIME: Duration = Duration::from_secs(15);

#[derive(Clone, Serialize, Deserialize)]
pub struct Letter {
    /// Sorts by age.
    pub id: String,
    pub job: String,
    pub name: String,
    pub outcome: Outcome,
    pub slot: Time,
    pub to: Destination,
    pub text: String,
    /// Outside content may have steered its words.
    #[serde(default)]
    pub tainted: bool,
    /// A command wrote it, so it is no Markdown.
    #[serde(default)]
    pub is_output: bool,
    /// How many messages of a long one have arrived in a chat.
    #[serde(default)]
    pub parts_sent: usize,
    pub(crate) run_key: String,
    pub(crate) queued: Time,
    pub(crate) attempts: u32,
}

impl Letter {
    pub(crate) fn new(name: &str, to: Destination, text: String, now: Time) -> Self {
        Self {
            id: format!("{}-{:08x}", now.timestamp_micros(), fastrand::u32(..)),
            job: String::new(),
            name: name.into(),
            outcome: Outcome::Ok,
            slot: now,
            to,
            text,
            tainted: false,
            is_output: false,
            parts_sent: 0,
            run_key: String::new(),
            queued: now,
            attempts: 0,
        }
    }

    pub(crate) fn key(&self) -> String {
        format!("{LETTERS}{}", self.id)
    }

    /// A brief that comes hours after its time must not read as if it were fresh.
    pub fn lateness(&self, now: Time) -> Option<String> {
        match (now - self.slot).num_minutes() {
            minutes if minutes < LATE.num_minutes() || self.outcome == Outcome::Skipped => None,
            minutes @ ..60 => Some(format!("[{minutes} min late] ")),
            minutes => Some(format!("[{} h {} min late] ", minutes / 60, minutes % 60)),
        }
    }

    pub fn text_at(&self, now: Time) -> String {
        self.lateness(now).unwrap_or_default() + &self.text
    }
}

pub(crate) struct Outbox {
    around: Arc<Surroundings>,
    /// A destination has a queue for as long as it has a courier. Standard output needs none.
    queues: Mutex<HashMap<Destination, VecDeque<Letter>>>,
    printable: Notify,
    /// The sends that are under way or not yet noted.
    sending: TaskTracker,
}

impl Outbox {
    pub fn new(around: Arc<Surroundings>) -> Arc<Self> {
        Arc::new(Self {
            around,
            queues: Mutex::default(),
            printable: Notify::new(),
            sending: TaskTracker::new(),
        })
    }

    fn queues(&self) -> MutexGuard<'_, HashMap<Destination, VecDeque<Letter>>> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn stored(&self) -> Result<Vec<Letter>, StoreError> {
        Ok(self.around.store.kept().under(LETTERS).await?.into_iter().map(|(_, letter)| letter).collect())
    }

    pub fn waiting(&self) -> usize {
        self.queues().values().map(VecDeque::len).sum()
    }

    /// Takes a letter that has been stored.
    pub fn post(self: &Arc<Self>, letter: Letter) {
        let (mut queues, to) = (self.queues(), letter.to.clone());
        if to == Destination::Stdout {
            self.printable.notify_one();
        } else if !queues.contains_key(&to) {
            tokio::spawn(Arc::clone(self).carry(to.clone()));
        }
        queues.entry(to).or_default().push_back(letter);
    }

    fn first(&self, to: &Destination) -> Option<Letter> {
        let mut queues = self.queues();
        let first = queues.get(to)?.front().cloned();
        first.is_none().then(|| queues.remove(to));
        first
    }

    /// Delivers one destination's letters in order.
    async fn carry(self: Arc<Self>, to: Destination) {
        while let Some(mut letter) = self.first(&to) {
            let (sending, stopping) = (self.sending.token(), self.around.runtime.stopping());
            if stopping.is_cancelled() && !matches!(to, Destination::Log) {
                return;
            }
            let sent = match &to {
                Destination::Webhook { url } => self.call(url, &letter).await,
                Destination::Telegram { .. } => self.chat(&mut letter).await,
                Destination::Log | Destination::Stdout | Destination::Owner => {
                    self.log(&letter, "").await.map_err(|error| error.to_string())
                }
            };
            letter.attempts += 1;
            match sent {
                Ok(()) => self.settle(&letter, Delivery::Sent, None).await,
                Err(_) if stopping.is_cancelled() => return,
                Err(error) if letter.attempts >= MOST_ATTEMPTS => self.give_up(&letter, &error).await,
                Err(error) => {
                    tracing::warn!(job = letter.job, "cannot deliver to {to}: {error}");
                    self.settle(&letter, Delivery::Pending, Some(error)).await;
                    drop(sending);
                    let pause = (1 << (letter.attempts - 1)).min(LONGEST_PAUSE_SECONDS);
                    tokio::time::sleep(Duration::from_secs(pause)).await;
                }
            }
        }
    }

    /// Lets a send that is under way be noted, so that the next daemon does not repeat it.
    pub async fn stop(&self) {
        self.sending.close();
        let _ = tokio::time::timeout(FAREWELL, self.sending.wait()).await;
    }

    /// Each part that arrives is noted, so that none is sent again.
    async fn chat(&self, letter: &mut Letter) -> Result<(), String> {
        let courier = self.around.courier().ok_or_else(|| ScheduleError::NoChat.to_string())?;
        while !courier.send_part(letter).await? {
            (letter.parts_sent, letter.attempts) = (letter.parts_sent + 1, 0);
            self.settle(letter, Delivery::Pending, None).await;
        }
        Ok(())
    }

    async fn call(&self, url: &str, letter: &Letter) -> Result<(), String> {
        let url = Url::parse(url).map_err(|error| error.to_string())?;
        let client = self.around.runtime.models().client_for(&url, &self.around.environment);
        let body = json!({
            "text": letter.text_at(Utc::now()), "job": letter.job, "name": letter.name,
            "status": letter.outcome, "slot": letter.slot,
        });
        let request = client.map_err(|error| error.to_string())?.post(url).timeout(SEND_TIME);
        let request =
            request.header("content-type", "application/json").header("idempotency-key", &letter.id);
        match request.body(body.to_string()).send().await {
            Ok(answer) if answer.status().is_success() => Ok(()),
            Ok(answer) => Err(format!("it answered {}", answer.status())),
            Err(error) if error.is_timeout() => Err("it did not answer in time".into()),
            Err(_) => Err("it cannot be reached".into()),
        }
    }

    async fn log(&self, letter: &Letter, remark: &str) -> io::Result<()> {
        let heading = format!("{} {}{remark}", letter.name, <&str>::from(letter.outcome));
        append_to_log(&self.around.home, &heading, &letter.text_at(Utc::now())).await
    }

    /// The destinations that are not taking their letters, in words.
    pub fn stuck(&self) -> Vec<String> {
        let queues = self.queues();
        let failing = queues
            .iter()
            .filter(|(_, queue)| queue.front().is_some_and(|first| Utc::now() - first.queued > LATE));
        let mut stuck: Vec<_> = failing.map(|(to, _)| format!("results are not reaching {to}")).collect();
        stuck.sort();
        stuck
    }

    async fn give_up(&self, letter: &Letter, why: &str) {
        tracing::error!(
            job = letter.job,
            "gave up delivering to {}: {why}; the text is in {LOG_FILE}",
            letter.to
        );
        let remark = format!(", not delivered to {}", letter.to);
        if let Err(error) = self.log(letter, &remark).await {
            tracing::error!("cannot write {LOG_FILE}, so the letter is kept: {error}");
            return tokio::time::sleep(SEND_TIME).await;
        }
        self.settle(letter, Delivery::Dropped, Some(why.into())).await;
    }

    async fn settle(&self, letter: &Letter, delivery: Delivery, delivery_error: Option<String>) {
        let mut change = Change::default();
        {
            let mut queues = self.queues();
            let Some(queue) = queues.get_mut(&letter.to) else { return };
            let Some(at) = queue.iter().position(|queued| queued.id == letter.id) else { return };
            if delivery == Delivery::Pending {
                (queue[at].attempts, queue[at].parts_sent) = (letter.attempts, letter.parts_sent);
                change.put(&letter.key(), letter);
            } else {
                queue.remove(at);
                change.remove(&letter.key());
            }
        }
        let kept = self.around.store.kept();
        if let Ok(Some(run)) = kept.get::<Run>(&letter.run_key).await {
            change.put(&letter.run_key, &Run { delivery, delivery_error, ..run });
        }
        kept.apply(change).await.unwrap_or_else(|error| tracing::error!("{error}"));
    }

    /// Gives up the letters that are too old, or too many for a destination that takes none.
    pub async fn expire(&self, now: Time) {
        let mut stale = Vec::new();
        for (to, queue) in self.queues().iter() {
            let is_stuck =
                *to == Destination::Stdout || queue.front().is_some_and(|first| first.attempts > 0);
            let excess = if is_stuck { queue.len().saturating_sub(MOST_WAITING) } else { 0 };
            stale.extend(queue.iter().enumerate().map_while(|(at, letter)| match now - letter.queued {
                age if age > LONGEST_WAIT => Some((letter.clone(), "it waited for a day")),
                _ => (at < excess).then(|| (letter.clone(), "too many were waiting")),
            }));
        }
        for (letter, why) in stale {
            self.give_up(&letter, why).await;
        }
    }

    /// Waits for a letter for standard output. It stays first until it is `printed`.
    pub async fn next_to_print(&self) -> Letter {
        loop {
            match self.first(&Destination::Stdout) {
                Some(letter) => return letter,
                None => self.printable.notified().await,
            }
        }
    }

    pub async fn printed(&self, id: &str) {
        let found = self
            .queues()
            .get(&Destination::Stdout)
            .and_then(|queue| queue.iter().find(|it| it.id == id).cloned());
        if let Some(letter) = found {
            self.settle(&letter, Delivery::Sent, None).await;
        }
    }
}

pub(crate) async fn append_to_log(home: &Home, heading: &str, text: &str) -> io::Result<()> {
    // Indented, so that no text can pass for an entry.
    let entry = format!(
        "{} {}\n  {}\n",
        Utc::now().format("%FT%TZ"),
        heading.replace('\n', " "),
        text.replace('\n', "\n  ")
    );
    let path = home.path().join(LOG_FILE);
    tokio::task::spawn_blocking(move || {
        let mut file = OpenOptions::new().create(true).append(true).mode(0o600).open(path)?;
        file.write_all(entry.as_bytes()).and_then(|()| file.sync_data())
    })
    .await?
}
