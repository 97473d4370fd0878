//! `schedule`: lets the model set reminders and jobs for the user.

use std::fmt::Write;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{SubsecRound, TimeDelta, Utc};
use odek_core::{Action, Header, ToolSpec, Wants, preview};
use odek_tools::{Context, Output, Tool, arguments};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Destination, Job, Listed, ScheduleError, Scheduler, instant};

/// That are still to run, in one profile.
const MOST_JOBS: usize = 100;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Call {
    /// Text to send as it is
    say: Option<String>,
    /// Or a task to do then
    task: Option<String>,
    /// 18:00, 2030-01-31 18:00, +20m, or a cron line
    when: Option<String>,
    /// A job's id
    remove: Option<String>,
}

pub struct ScheduleTool {
    pub scheduler: Arc<Scheduler>,
    pub session: Header,
}

#[async_trait]
impl Tool for ScheduleTool {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: odek_tools::SCHEDULE.into(),
            description: "Set a reminder or job, in the user's local time. With no arguments, list them."
                .into(),
            parameters: arguments::schema::<Call>(),
            read_only: false,
        }
    }

    fn action(&self, arguments: &str) -> Result<(Action, Wants), String> {
        let Call { say, task, when, remove } = arguments::parse(arguments)?;
        let words: Vec<_> =
            [remove.map(|id| format!("remove {id}")), when, say, task].into_iter().flatten().collect();
        Ok((Action::Own { changes: !words.is_empty(), subject: words.join(": ") }, Wants::default()))
    }

    async fn call(&self, arguments: &str, context: &Context) -> Output {
        let done = async {
            self.perform(arguments::parse(arguments)?, context).await.map_err(|error| error.to_string())
        };
        done.await.into()
    }
}

fn invalid<T>(what: &str) -> Result<T, ScheduleError> {
    Err(ScheduleError::Invalid(what.into()))
}

impl ScheduleTool {
    async fn perform(
        &self,
        Call { say, task, when, remove }: Call,
        context: &Context,
    ) -> Result<String, ScheduleError> {
        let mut own = self.scheduler.list().await?.jobs;
        // One chat neither sees nor removes the reminders of another. The terminal is the owner's.
        let here = Destination::of(&self.session.origin);
        own.retain(|listed| here.is_owner() || listed.job.deliver == here);
        own.retain(|listed| {
            listed.job.by_model && listed.job.profile == self.session.profile && listed.next.is_some()
        });
        let given = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        match (given(remove), given(when), given(say), given(task)) {
            (Some(id), None, None, None) if own.iter().any(|listed| listed.job.id == id) => {
                self.scheduler.remove(&id).await.map(|id| format!("Removed {id}."))
            }
            (Some(_), None, None, None) => {
                invalid("You have set no such job; the user removes others with `odek schedule rm`.")
            }
            (None, None, None, None) => {
                let mut out = format!(
                    "It is {}.",
                    self.scheduler.zone(self.session.profile.as_deref())?.wall_clock(Utc::now())
                );
                own.iter().for_each(|listed| {
                    _ = write!(out, "\n{}: {}", describe(listed), preview(&listed.job.task, 100))
                });
                Ok(out)
            }
            (None, Some(_), ..) if own.len() >= MOST_JOBS => {
                invalid("There are 100 jobs already; remove one first.")
            }
            (None, Some(_), None, Some(_)) if context.is_narrowed => invalid(
                "A job would not keep this run's own model, tools, limits or sandbox, so only `say` can be used here.",
            ),
            (None, Some(when), Some(text), None) => self.add(when.trim(), text, true).await,
            (None, Some(when), None, Some(text)) => self.add(when.trim(), text, false).await,
            _ => invalid("Give `when` with either `say` or `task`; or only `remove`."),
        }
    }

    async fn add(&self, when: &str, text: String, verbatim: bool) -> Result<String, ScheduleError> {
        let (now, Header { profile, workspace, origin, .. }) =
            (Utc::now().trunc_subsecs(0), self.session.clone());
        let is_cron = when.starts_with('@') || when.split_whitespace().count() > 3;
        let at = match when.strip_prefix('+') {
            _ if is_cron => None,
            Some(delay) => {
                let seconds =
                    odek_proto::seconds(delay).map_err(|fault| ScheduleError::Invalid(fault.into()))?;
                Some(now + TimeDelta::seconds(i64::from(seconds) + 1))
            }
            None => Some(instant(when, &self.scheduler.zone(profile.as_deref())?, now)?),
        };
        let task = odek_policy::Redactor::default().redact(&text).into_owned();
        let job = Job {
            name: preview(&task, 40),
            cron: is_cron.then(|| when.into()),
            at,
            task,
            verbatim,
            ..Job::new()
        };
        let deliver = Destination::of(&origin);
        let added =
            self.scheduler.add(Job { by_model: true, dir: Some(workspace), profile, deliver, ..job }).await?;
        Ok(format!(
            "Added {}. It is delivered to: {}.",
            describe(&added),
            self.scheduler.destination(&added.job)
        ))
    }
}

fn describe(Listed { job, zone, next, .. }: &Listed) -> String {
    format!("{}, next on {}", job.id, zone.wall_clock(next.unwrap_or_default()))
}
