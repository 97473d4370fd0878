//! `/schedule`, `/schedules` and `/timezone`.

use std::sync::Arc;

use chrono::Utc;
use odek_core::preview;
use odek_schedule::{Destination, Job, Listed, Rights, ScheduleError};

use super::{Seat, fenced, lines, literal, split, usage};
use crate::{NewJob, Service, ServiceError};

const CRON_FIELDS: usize = 5;

fn summary(Listed { job, zone, next, running, last }: &Listed) -> String {
    let next = next.map_or(if job.enabled { "no next run" } else { "off" }.into(), |due| {
        format!("next {}", zone.wall_clock(due))
    });
    let last = if running.is_some() { Some("running") } else { last.as_ref().map(|run| run.outcome.into()) };
    let last = last.map(|last| format!("; last: {last}")).unwrap_or_default();
    format!(
        "**{}** `{}`\n{}, {next}{last}\n",
        literal(job.label()),
        job.id,
        literal(job.cron.as_deref().unwrap_or(if job.trigger.is_some() { "on a webhook" } else { "once" }))
    )
}

/// `CRON TASK`, and options after a last `|`. A bar that no options follow belongs to the task.
fn written_job(text: &str, seat: &Seat) -> Result<Job, ServiceError> {
    let mut job = Job {
        id: format!("jb-{:08x}", seat.receipt as u32),
        deliver: Destination::of(&seat.caller.origin),
        ..Job::new()
    };
    let is_option = |word: &str| {
        ["deliver=", "tz=", "name=", "catchup", "disabled"].iter().any(|start| word.starts_with(start))
    };
    let (mut task, options) =
        text.rsplit_once('|').filter(|(_, options)| is_option(options.trim())).unwrap_or((text, ""));
    let mut fields = Vec::new();
    for _ in 0..if text.starts_with('@') { 1 } else { CRON_FIELDS } {
        let field;
        (field, task) = split(task);
        fields.push(field.trim_matches(['"', '\'', '“', '”']));
    }
    for option in options.split_whitespace() {
        match option.split_once('=').unwrap_or((option, "")) {
            ("deliver", to) => job.deliver = to.parse()?,
            ("tz", zone) => job.timezone = Some(zone.into()),
            ("name", name) => job.name = name.into(),
            ("catchup", "") => job.catchup = Some(true),
            ("disabled", "") => job.enabled = false,
            _ => {
                return Err(ServiceError::Usage(
                    "the options as deliver=D tz=ZONE name=WORD catchup disabled".into(),
                ));
            }
        }
    }
    Ok(Job {
        cron: Some(fields.join(" ")),
        task: task.into(),
        dir: Some(seat.caller.directory.clone()),
        ..job
    })
}

impl Service {
    /// The owner sees all of the profile's, and others those that come to them.
    pub(super) async fn schedules_of(&self, seat: &Seat) -> Result<Vec<Listed>, ServiceError> {
        let (mut jobs, here) = (self.scheduler.list().await?.jobs, Destination::of(&seat.caller.origin));
        jobs.retain(|Listed { job, .. }| {
            job.profile.as_deref() == seat.caller.profile() && (seat.is_owner || job.deliver == here)
        });
        Ok(jobs)
    }

    pub(super) async fn show_schedules(&self, seat: &Seat) -> Result<String, ServiceError> {
        let jobs = self.schedules_of(seat).await?;
        let live =
            jobs.iter().filter(|listed| listed.job.at.is_none() || listed.next.or(listed.running).is_some());
        Ok(lines(live.map(summary), "There are no scheduled jobs. Just ask for one, or use /schedule add."))
    }

    pub(super) async fn manage_schedule(
        self: &Arc<Self>,
        seat: &Seat,
        arguments: &str,
    ) -> Result<String, ServiceError> {
        let (verb, rest) = split(arguments);
        let own = async || {
            let found = self
                .schedules_of(seat)
                .await?
                .into_iter()
                .find(|it| it.job.id == rest || it.job.name == rest);
            found.ok_or_else(|| ServiceError::NotHere(preview(rest, 80)))
        };
        match verb {
            "list" | "ls" => self.show_schedules(seat).await,
            _ if rest.is_empty() => Err(usage("schedule")),
            "view" => own().await.map(|listed| {
                let (error, to) = (
                    listed.last.as_ref().and_then(|run| run.error.as_deref()),
                    self.scheduler.destination(&listed.job),
                );
                format!(
                    "{}To: {to}\n{}\n{}",
                    summary(&listed),
                    literal(error.unwrap_or("")),
                    fenced(&listed.job.task)
                )
            }),
            "next" => {
                let subject = own().await.map_or(rest.into(), |listed| listed.job.id.clone());
                let (zone, slots) = self.next_slots(seat.caller.clone(), &subject, None, None).await?;
                Ok(lines(slots.into_iter().map(|slot| zone.wall_clock(slot)), "Never."))
            }
            _ if !seat.may_schedule => Err(ServiceError::NotOwner),
            "add" => self.add_written(seat, written_job(rest, seat)?).await,
            "enable" | "disable" => {
                Ok(summary(&self.scheduler.enable(&own().await?.job.id, verb == "enable").await?))
            }
            "rm" | "remove" => {
                Ok(format!("Removed `{}`.", self.scheduler.remove(&own().await?.job.id).await?))
            }
            "run" => match own().await? {
                Listed { job, running: Some(_), .. } => Err(ScheduleError::Running(job.id.clone()).into()),
                Listed { job, .. } => {
                    let (scheduler, id) = (Arc::clone(&self.scheduler), job.id.clone());
                    tokio::spawn(async move {
                        scheduler.run_now(&id).await.map_err(|error| tracing::warn!("{error}"))
                    });
                    Ok(format!("Started {}.", literal(job.label())))
                }
            },
            _ => Err(usage("schedule")),
        }
    }

    async fn add_written(&self, seat: &Seat, job: Job) -> Result<String, ServiceError> {
        if let Ok(added) = self.scheduler.get(&job.id).await {
            return Ok(format!("Added {}", summary(&added)));
        }
        let new = NewJob {
            job,
            at: None,
            in_seconds: None,
            exec: false,
            allow: Vec::new(),
            rights: Rights::default(),
            is_trial: false,
        };
        let added = self.add_job(seat.caller.clone(), new).await?;
        Ok(format!("Added {}{}", summary(&added.listed), literal(&added.warnings.join("\n"))))
    }

    pub(super) async fn manage_zone(&self, seat: &Seat, arguments: &str) -> Result<String, ServiceError> {
        let profile = seat.caller.profile();
        if !arguments.is_empty() {
            seat.require_owner()?;
            let zone = arguments.strip_prefix("set ").unwrap_or(arguments);
            self.move_to_zone(profile, if zone == "reset" { "" } else { zone }).await?;
        }
        let zone = self.scheduler.zone(profile)?;
        Ok(format!("{}, where it is {}.", literal(&zone.label()), zone.wall_clock(Utc::now())))
    }
}
