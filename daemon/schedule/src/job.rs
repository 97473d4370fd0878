//! A job as its owner has defined it.

use std::path::PathBuf;

use odek_core::{Origin, Time, Wants};
use odek_runtime::Zone;
use serde::{Deserialize, Serialize};

use crate::{Destination, ScheduleError, Timing, Trigger};

const MOST_TASK_BYTES: usize = 256 << 10;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    pub id: String,
    #[serde(default)]
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cron: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trigger: Option<Box<Trigger>>,
    /// A message for the model, or with `exec` a command.
    pub task: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exec: Option<Box<Rights>>,
    /// The task is the very text to deliver.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub verbatim: bool,
    /// A model wrote it, so its runs are tainted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_model: bool,
    #[serde(default, skip_serializing_if = "Destination::is_owner")]
    pub deliver: Destination,
    #[serde(default = "yes")]
    pub enabled: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub catchup: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dir: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Time>,
}

fn yes() -> bool {
    true
}

/// What a command gets beyond its sandbox.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rights {
    pub network: bool,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub secrets: Vec<String>,
}

impl Rights {
    pub fn wants(&self) -> Wants {
        let Self { network, read, write, secrets } = self.clone();
        Wants { network: network.then_some(true), read, write, secrets, purpose: String::new() }
    }
}

impl Job {
    pub fn new() -> Self {
        Self {
            id: format!("jb-{:08x}", fastrand::u32(..)),
            enabled: true,
            created_at: Some(chrono::Utc::now()),
            ..Self::default()
        }
    }

    pub fn asks_a_model(&self) -> bool {
        self.exec.is_none() && !self.verbatim
    }

    /// The profile in whose `jobs.toml` it stands, if it does.
    pub fn defined_by(&self) -> Option<&str> {
        self.profile
            .as_deref()
            .filter(|profile| self.id.strip_prefix(profile).is_some_and(|rest| rest.starts_with('/')))
    }

    /// Its sessions' origin, and the holder of its grants.
    pub fn origin(&self) -> Origin {
        Origin::of_job(&self.id)
    }

    pub fn label(&self) -> &str {
        if self.name.is_empty() { &self.id } else { &self.name }
    }

    pub fn zone(&self, default: &Zone) -> Result<Zone, ScheduleError> {
        let own =
            Zone::try_from(self.timezone.clone().unwrap_or_default()).map_err(ScheduleError::Invalid)?;
        Ok(own.or(default.clone()))
    }

    pub fn timing(&self, zone: &Zone) -> Result<Timing, ScheduleError> {
        match (&self.cron, self.at, &self.trigger) {
            (Some(line), None, None) => Timing::cron(line, zone.clone()),
            (None, Some(at), None) => Ok(Timing::Once(at)),
            (None, None, Some(_)) => Ok(Timing::Triggered),
            _ => Err(ScheduleError::Invalid(
                "it needs either `cron`, such as \"0 7 * * *\", or `at`, or `trigger`".into(),
            )),
        }
    }

    /// A cron job that is switched on again starts afresh, and makes up for nothing.
    pub(crate) fn basis(&self) -> String {
        match &self.cron {
            Some(line) => format!("{line} {}", if self.enabled { "on" } else { "off" }),
            None => self.at.unwrap_or_default().to_rfc3339(),
        }
    }

    /// Returns the zone that it goes by.
    pub fn check(&self, default: &Zone, now: Time) -> Result<Zone, ScheduleError> {
        let zone = self.zone(default)?;
        let timing = self.timing(&zone)?;
        if let Destination::Webhook { url } = &self.deliver {
            url.parse::<Destination>()?;
        }
        let fault = match &self.cron {
            Some(line) if timing.after(now).is_none() => {
                return Err(ScheduleError::Cron { text: line.clone(), fault: "there is no such day".into() });
            }
            _ if self.id.is_empty() || self.id.contains(|c: char| c.is_control()) => {
                "it needs an id, such as jb-1"
            }
            _ if self.task.trim().is_empty() => "it has no task",
            _ if self.task.len() > MOST_TASK_BYTES => "its task is over the limit of 256 KiB",
            _ if self.dir.as_ref().is_some_and(|dir| dir.is_relative()) => {
                "its `dir` must be an absolute path"
            }
            _ => return Ok(zone),
        };
        Err(ScheduleError::Invalid(fault.into()))
    }
}
