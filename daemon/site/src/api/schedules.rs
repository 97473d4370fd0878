//! Scheduled jobs.

use axum::http::StatusCode;
use odek_schedule::{Job, Listed, Rights, Trigger};
use odek_service::{AddedJob, Caller, NewJob};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::Call;
use crate::problem::Problem;
use crate::routes::{Answer, Nothing, Routes};

/// When editing, what is absent stays. One of `cron`, `at` and `trigger` replaces the others.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct JobFields {
    name: Option<String>,
    task: Option<String>,
    cron: Option<String>,
    /// Such as `18:00`, `2030-01-31 18:00` or RFC 3339.
    at: Option<String>,
    trigger: Option<Trigger>,
    /// Empty for the profile's.
    timezone: Option<String>,
    /// `owner`, `telegram`, `telegram:CHAT`, `log`, `stdout` or `webhook:URL`.
    deliver: Option<String>,
    enabled: Option<bool>,
    catchup: Option<bool>,
    /// The task is a shell command. It is fixed when the job is added, as are `profile` and `dir`.
    exec: Option<bool>,
    profile: Option<String>,
    dir: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Upcoming {
    cron: String,
    timezone: Option<String>,
    profile: Option<String>,
}

pub(super) fn routes(routes: &mut Routes) {
    routes.add("GET /api/schedules", "The jobs, and those that cannot be used", list);
    routes.add("POST /api/schedules", "Adds a job", add).status = StatusCode::CREATED;
    routes.add("PATCH /api/schedules/{id}", "Changes a job", edit);
    routes.add(
        "DELETE /api/schedules/{id}",
        "Removes a job, with its history and grants",
        async |call: Call, Nothing {}| Ok(json!({"id": call.service.scheduler().remove(call.id()).await?})),
    );
    routes.add(
        "GET /api/schedules/{id}/history",
        "A job's latest runs, newest first",
        async |call: Call, Nothing {}| Ok(json!(call.service.scheduler().history(call.id()).await?)),
    );
    routes.add(
        "POST /api/schedules/{id}/run",
        "Runs a job now, and answers when it has ended",
        async |call: Call, Nothing {}| {
            call.count_prompt()?;
            let (text, error) = call.service.scheduler().run_now(call.id()).await?;
            Ok(json!({"text": text, "error": error}))
        },
    );
    routes.add("GET /api/cron", "The next five times of a cron line", upcoming);
}

pub(super) fn shown(call: &Call, Listed { job, zone, next, running, last }: Listed) -> Value {
    let scheduler = call.service.scheduler();
    json!({
        "id": job.id,
        "name": job.label(),
        "task": job.task,
        "cron": job.cron,
        "at": job.at.map(|at| zone.rfc3339(at)),
        "trigger": job.trigger,
        "exec": job.exec.is_some(),
        "enabled": job.enabled,
        "catchup": job.catchup,
        "timezone": job.timezone,
        "zone": zone.label(),
        "deliver": scheduler.destination(&job).to_string(),
        "dir": scheduler.surroundings().folder_of(&job).to_string_lossy(),
        "profile": job.profile,
        "editable": job.defined_by().is_none(),
        "next_run": next.map(|slot| zone.rfc3339(slot)),
        "running": running.is_some(),
        "last": last,
    })
}

async fn list(call: Call, _: Nothing) -> Answer<Value> {
    let listing = call.service.scheduler().list().await?;
    let faults: Vec<_> =
        listing.faults.iter().map(|fault| format!("{}: {}", fault.place, fault.what)).collect();
    let jobs: Vec<_> = listing.jobs.into_iter().map(|listed| shown(&call, listed)).collect();
    Ok(json!({"jobs": jobs, "faults": faults, "undelivered": listing.undelivered}))
}

/// A job has neither the site's flags nor its environment.
fn owner(call: &Call, profile: Option<&str>) -> Answer<Caller> {
    let Caller { directory, options, .. } = call.caller(profile)?;
    Ok(call.service.own_caller(&directory, options["profile"].as_str()))
}

async fn add(call: Call, mut fields: JobFields) -> Answer<Value> {
    let caller = owner(&call, fields.profile.as_deref())?;
    let exec = (fields.exec == Some(true)).then(Box::default);
    let job =
        Job { dir: fields.dir.take().filter(|dir| !dir.is_empty()).map(Into::into), exec, ..Job::new() };
    Ok(saved(&call, call.service.add_job(caller, fields.over(job)?).await?))
}

async fn edit(call: Call, fields: JobFields) -> Answer<Value> {
    let scheduler = call.service.scheduler();
    if fields.exec.is_some() || fields.profile.is_some() || fields.dir.is_some() {
        return Err(Problem::invalid(
            "a job keeps its `exec`, `profile` and `dir`, on which its grants rest; add a new one",
        ));
    } else if let Some(is_on) = fields.enabled.filter(|_| fields.is_only_a_switch()) {
        return Ok(shown(&call, scheduler.enable(call.id(), is_on).await?));
    }
    let job = Job::clone(&scheduler.get(call.id()).await?.job);
    let caller = owner(&call, Some(job.profile.as_deref().unwrap_or("")))?;
    Ok(saved(&call, call.service.edit_job(caller, fields.over(job)?).await?))
}

fn saved(call: &Call, AddedJob { listed, warnings, .. }: AddedJob) -> Value {
    let mut job = shown(call, listed);
    job["warnings"] = warnings.into();
    job
}

impl JobFields {
    fn is_only_a_switch(&self) -> bool {
        [&self.name, &self.task, &self.cron, &self.at, &self.timezone, &self.deliver]
            .iter()
            .all(|field| field.is_none())
            && self.trigger.is_none()
            && self.catchup.is_none()
    }

    fn over(self, mut job: Job) -> Answer<NewJob> {
        let mut at = job.at.map(|at| at.to_rfc3339());
        if self.cron.is_some() || self.at.is_some() || self.trigger.is_some() {
            (job.cron, at, job.trigger) = (self.cron, self.at, self.trigger.map(Box::new));
        }
        job.deliver = match self.deliver.as_deref() {
            None => job.deliver,
            Some("owner" | "") => Default::default(),
            Some(written) => written.parse()?,
        };
        job.timezone = self.timezone.or(job.timezone).filter(|zone| !zone.is_empty());
        (job.name, job.task) = (self.name.unwrap_or(job.name), self.task.unwrap_or(job.task));
        (job.enabled, job.catchup) = (self.enabled.unwrap_or(job.enabled), self.catchup.or(job.catchup));
        let (exec, rights) =
            (job.exec.is_some(), job.exec.as_deref().cloned().unwrap_or_else(Rights::default));
        Ok(NewJob { job, at, in_seconds: None, exec, allow: Vec::new(), rights, is_trial: false })
    }
}

async fn upcoming(call: Call, Upcoming { cron, timezone, profile }: Upcoming) -> Answer<Vec<String>> {
    let (zone, slots) =
        call.service.next_slots(owner(&call, profile.as_deref())?, &cron, timezone, None).await?;
    Ok(slots.into_iter().map(|slot| zone.wall_clock(slot)).collect())
}
