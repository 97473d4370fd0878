//! Which webhooks start a job.

use std::fmt;
use std::str::FromStr;

use odek_core::preview;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Hook, ScheduleError};

#[derive(
    Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    Github,
    Gitea,
    Gitlab,
    Grafana,
    Generic,
}

/// All that it names must match, whatever the case.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trigger {
    pub source: Source,
    /// Such as `push`, `issues` or `issues.opened`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub event: String,
    /// A part of the repository's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub repo: String,
    /// A part of the alert's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub alert_name: String,
}

impl Trigger {
    pub(crate) fn matches(&self, hook: &Hook) -> bool {
        let has = |whole: &str, part: &str| whole.to_lowercase().contains(&part.to_lowercase());
        let kind = hook.event.split('.').next().unwrap_or_default();
        self.source == hook.source
            && ["", kind, &hook.event].iter().any(|event| self.event.eq_ignore_ascii_case(event))
            && has(&hook.repo, &self.repo)
            && has(&hook.alert_name, &self.alert_name)
    }
}

/// `SOURCE[:EVENT][,repo=TEXT][,alert=TEXT]`
impl FromStr for Trigger {
    type Err = ScheduleError;

    fn from_str(text: &str) -> Result<Self, ScheduleError> {
        let refuse = || ScheduleError::Trigger(preview(text, 80));
        let mut parts = text.split(',').map(str::trim);
        let first = parts.next().unwrap_or_default();
        let (source, event) = first.split_once(':').unwrap_or((first, ""));
        let (source, event) = (source.to_lowercase().parse().map_err(|_| refuse())?, event.into());
        let mut trigger = Self { source, event, repo: String::new(), alert_name: String::new() };
        for part in parts {
            match part.split_once('=') {
                Some(("repo", name)) => trigger.repo = name.into(),
                Some(("alert", name)) => trigger.alert_name = name.into(),
                _ => return Err(refuse()),
            }
        }
        Ok(trigger)
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.source)?;
        let parts = [(":", &self.event), (",repo=", &self.repo), (",alert=", &self.alert_name)];
        parts
            .iter()
            .filter(|(_, text)| !text.is_empty())
            .try_for_each(|(lead, text)| write!(out, "{lead}{text}"))
    }
}
