use chrono::{DateTime, TimeDelta, Utc};
use odek_proto::v1::{Bot, DaemonStatus, Job, JobList, JobRun, Profile};

use super::count;
use super::table::{local, table};

/// In the zone that the time is given in.
pub(super) fn wall_clock(time: &str) -> String {
    DateTime::parse_from_rfc3339(time)
        .map_or_else(|_| time.into(), |time| time.format("%a %Y-%m-%d %H:%M %:z").to_string())
}

pub(crate) fn slots(times: &[String]) -> String {
    if times.is_empty() {
        "never".into()
    } else {
        times.iter().map(|time| wall_clock(time)).collect::<Vec<_>>().join("\n")
    }
}

fn next(job: &Job) -> String {
    let awaited = job.trigger.iter().filter(|_| job.enabled).map(|trigger| format!("on {trigger}")).next();
    job.next_run.as_deref().map(wall_clock).or(awaited).unwrap_or("-".into())
}

pub(crate) fn job(job: &Job) -> String {
    let Job { id, name, timezone, deliver, dir, .. } = job;
    format!("{id}: {name}\n  Next run: {} ({timezone})\n  Delivery: {deliver}\n  Folder: {dir}", next(job))
}

fn last(job: &Job) -> String {
    match (&job.running, &job.last) {
        (Some(_), _) => "running".into(),
        (_, Some(run)) if ["pending", "dropped"].contains(&run.delivery.as_str()) => {
            format!("{}, not delivered", run.status)
        }
        (_, run) => run.as_ref().map_or("-".into(), |run| run.status.clone()),
    }
}

pub(crate) fn jobs(jobs: &[Job]) -> String {
    if jobs.is_empty() {
        return "There are no jobs; `odek schedule add` makes one.".into();
    }
    let rows = jobs.iter().map(|job| {
        let otherwise = if job.trigger.is_some() { "webhook" } else { "once" };
        let (on, cron) =
            (if job.enabled { "yes" } else { "no" }, job.cron.clone().unwrap_or(otherwise.into()));
        [job.id.clone(), on.into(), cron, next(job), job.timezone.clone(), last(job), job.name.clone()]
    });
    table(["ID", "ON", "CRON", "NEXT (local)", "ZONE", "LAST", "NAME"], rows)
}

pub(crate) fn job_runs(runs: &[JobRun]) -> String {
    let rows = runs.iter().map(|run| {
        let why = run
            .error
            .iter()
            .chain(&run.delivery_error)
            .map(|error| error.replace('\n', " "))
            .collect::<Vec<_>>();
        [local(&run.slot), run.status.clone(), run.delivery.clone(), run.session_id().into(), why.join("; ")]
    });
    if runs.is_empty() {
        "It has not run yet.".into()
    } else {
        table(["DUE", "RUN", "DELIVERY", "SESSION", "WHY"], rows)
    }
}

pub(crate) fn profiles(profiles: &[Profile]) -> String {
    let rows = profiles.iter().map(|it| {
        let state = if it.faults.is_empty() { "ok".into() } else { count(it.faults.len(), "fault") };
        [it.name.clone(), it.timezone.clone(), it.jobs.to_string(), state, it.folder().into()]
    });
    if profiles.is_empty() {
        profile_checks(&[])
    } else {
        table(["NAME", "ZONE", ">JOBS", "STATE", "FOLDER"], rows)
    }
}

pub(crate) fn profile_checks(profiles: &[Profile]) -> String {
    let each = profiles.iter().map(|it| {
        let faults = it.faults.iter().map(|fault| format!("\n  fault: {fault}"));
        let notes: String =
            faults.chain(it.warnings.iter().map(|warning| format!("\n  note: {warning}"))).collect();
        let state = if it.faults.is_empty() {
            format!("ok, {}, {}", count(it.jobs, "job"), it.timezone)
        } else {
            "broken".into()
        };
        format!("{} ({}): {state}{notes}", it.name, it.folder.as_deref().unwrap_or("config.json"))
    });
    if profiles.is_empty() {
        "There are no profiles; `odek profile init NAME` makes one.".into()
    } else {
        each.collect::<Vec<_>>().join("\n")
    }
}

/// One screen, however many jobs there are.
pub(crate) fn overview(daemon: &DaemonStatus, list: &JobList, bots: &[Bot], questions: usize) -> String {
    const SHOWN: usize = 5;
    let instant = |time: &Option<String>| DateTime::parse_from_rfc3339(time.as_deref()?).ok();
    let mut upcoming: Vec<_> =
        list.jobs.iter().filter_map(|job| Some((instant(&job.next_run)?, job))).collect();
    upcoming.sort_by_key(|(due, _)| *due);
    let (late, upcoming): (Vec<_>, Vec<_>) =
        upcoming.into_iter().partition(|(due, _)| *due < Utc::now() - TimeDelta::minutes(1));
    let timed =
        |jobs: Vec<(_, &Job)>| jobs.iter().map(|(_, job)| format!("{}  {}", next(job), job.name)).collect();
    let trouble = |run: &JobRun| {
        run.error.clone().or(run.delivery_error.as_ref().map(|error| format!("not delivered: {error}")))
    };
    let failing = list
        .jobs
        .iter()
        .filter(|job| job.enabled)
        .filter_map(|job| Some(format!("{}: {}", job.name, trouble(job.last.as_ref()?)?)));
    let waiting = [
        (questions, "question", "`odek approvals list`"),
        (list.undelivered as usize, "result", "not delivered yet"),
    ];
    let waiting = waiting
        .into_iter()
        .filter(|it| it.0 > 0)
        .map(|(number, noun, more)| format!("{}: {more}", count(number, noun)));
    let stranded = daemon.stranded.iter().map(|id| format!("an interrupted run: `odek resume {id}`"));
    let background = (daemon.background_jobs > 0)
        .then(|| format!("{}: `odek jobs`", count(daemon.background_jobs, "background job")));
    let sections: [(_, Vec<String>); 6] = [
        ("Telegram", bots.iter().map(super::bot).collect()),
        (
            "Running",
            list.jobs
                .iter()
                .filter(|job| job.running.is_some())
                .map(|job| job.name.clone())
                .chain(background)
                .collect(),
        ),
        ("Next", timed(upcoming)),
        ("Late", timed(late)),
        (
            "Failing",
            list.faults
                .iter()
                .chain(&daemon.undone)
                .chain(bots.iter().flat_map(|bot| &bot.troubles))
                .cloned()
                .chain(failing)
                .collect(),
        ),
        ("Waiting", waiting.chain(stranded).collect()),
    ];
    let (runs, jobs) = (count(daemon.active_runs, "active run"), count(list.jobs.len(), "scheduled job"));
    let mut out = format!(
        "odekd {}, pid {}, up {} min: {runs}, {jobs}",
        daemon.version,
        daemon.pid,
        daemon.uptime_seconds / 60
    );
    for (title, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        let more = (lines.len() > SHOWN).then(|| format!("and {} more", lines.len() - SHOWN));
        out += &format!("\n{title}");
        out.extend(
            lines.into_iter().take(SHOWN).chain(more).map(|line| format!("\n  {}", line.replace('\n', " "))),
        );
    }
    out
}
