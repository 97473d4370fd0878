//! The check from outside. A scheduler cannot report its own death, so it leaves a note of how things
//! stand, which another process reads.

use std::fs::File;
use std::io;
use std::time::Duration;

use chrono::{DurationRound, TimeDelta, Utc};
use odek_core::Time;
use odek_proto::Home;
use odek_settings::stored;
use serde::{Deserialize, Serialize};

use crate::outbox::append_to_log;
use crate::scheduler::Book;

const HEALTH_FILE: &str = "schedule-health.json";
const TOLD_FILE: &str = "watchdog.json";
const VERSION: u32 = 1;
const MOST_NAMED: usize = 20;
const SEND_TIME: Duration = Duration::from_secs(15);

/// Its words hold no durations or counts, so that the same trouble reads the same.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Health {
    /// To the minute, which spares a busy scheduler most writes.
    next_due: Option<Time>,
    #[serde(default)]
    has_chat: bool,
    troubles: Vec<String>,
}

impl Health {
    pub fn of(book: &Book, stuck: Vec<String>, chat: Option<Vec<String>>) -> Self {
        let enabled =
            book.jobs.values().map(|entry| &entry.job).filter(|job| job.enabled && job.cron.is_some());
        let failing = enabled.filter_map(|job| {
            Some(format!("job {}: {}", job.label(), book.states.get(&job.id)?.told.as_ref()?.0))
        });
        let faults = book.faults.iter().map(|fault| format!("{}: {}", fault.place, fault.what));
        Self {
            next_due: book
                .queue
                .first()
                .and_then(|(due, _)| due.duration_round_up(TimeDelta::minutes(1)).ok()),
            has_chat: chat.is_some(),
            troubles: chat
                .into_iter()
                .flatten()
                .chain(stuck)
                .chain(faults)
                .chain(failing)
                .take(MOST_NAMED)
                .collect(),
        }
    }

    pub fn write(&self, home: &Home) -> io::Result<()> {
        stored::write(&home.path().join(HEALTH_FILE), VERSION, self)
    }
}

/// What is wrong, if anything. It needs no daemon.
pub fn findings(home: &Home, overdue: TimeDelta) -> io::Result<Vec<String>> {
    let Health { next_due, has_chat, mut troubles } =
        stored::read(&home.path().join(HEALTH_FILE), VERSION)?.unwrap_or_default();
    if next_due.is_none() && !has_chat {
        return Ok(troubles);
    }
    // A live daemon holds the lock, however it was started.
    let is_running = File::open(home.daemon_lock()).is_ok_and(|lock| lock.try_lock_shared().is_err());
    if !is_running {
        troubles.insert(
            0,
            "odekd is not running, and neither are its jobs and chats; run `odek daemon start`".into(),
        );
    } else if let Some(due) = next_due.filter(|due| Utc::now() - *due > overdue) {
        troubles.insert(
            0,
            format!("a job has been due since {}; run `odek daemon restart`", due.format("%F %R UTC")),
        );
    }
    Ok(troubles)
}

#[derive(Serialize, Deserialize)]
struct Told {
    text: String,
    at: Time,
}

/// Returns the alert, unless there is nothing new. Only one that has arrived mutes the next.
pub async fn alert(
    home: &Home,
    findings: &[String],
    webhook: Option<&str>,
    chat: impl AsyncFnOnce(&str) -> Result<(), String>,
    quiet: TimeDelta,
) -> io::Result<Option<String>> {
    let (path, text, now) = (home.path().join(TOLD_FILE), findings.join("\n"), Utc::now());
    let told: Option<Told> = stored::read(&path, VERSION).unwrap_or(None);
    if told.map_or(text.is_empty(), |told| told.text == text && (text.is_empty() || now - told.at < quiet)) {
        return Ok(None);
    }
    if !text.is_empty() {
        append_to_log(home, "watchdog", &text).await?;
        let alert = format!("odek: {text}");
        let (called, told) = tokio::join!(call(webhook, &alert), chat(&alert));
        called
            .map_err(|error| error.without_url().to_string())
            .and(told)
            .map_err(|why| io::Error::other(format!("cannot send the alert `{text}`: {why}")))?;
    }
    stored::write(&path, VERSION, &Told { text: text.clone(), at: now })?;
    Ok(Some(text).filter(|text| !text.is_empty()))
}

async fn call(webhook: Option<&str>, text: &str) -> reqwest::Result<()> {
    let Some(url) = webhook else { return Ok(()) };
    let request = reqwest::Client::builder()
        .timeout(SEND_TIME)
        .build()?
        .post(url)
        .header("content-type", "application/json");
    request.body(serde_json::json!({"text": text}).to_string()).send().await?.error_for_status().map(drop)
}
