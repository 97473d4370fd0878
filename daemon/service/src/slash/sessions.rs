//! The commands about a conversation and those before it.

use std::path::{Path, PathBuf};

use chrono::{TimeDelta, Utc};
use odek_core::{Session, preview};
use odek_runtime::{RunError, Totals};
use odek_store::{StoreError, Summary};

use super::{Response, Seat, Then, fenced, lines, literal, split, usage};
use crate::{BackgroundJob, Listed, Service, ServiceError};

const MOST_LISTED: usize = 20;
const PRUNE_DAYS: u16 = 30;
const LOG_BYTES: u64 = 3000;

pub(super) fn begin(folder: Option<PathBuf>) -> Response {
    let place = folder.iter().map(|folder| format!(" in {}", shown(folder))).collect::<String>();
    Response {
        text: format!("A new conversation{place}. /sessions lists the earlier ones."),
        then: Some(Then::Begin(folder)),
    }
}

fn count(number: impl std::fmt::Display, noun: &str) -> String {
    format!("{number} {noun}{}", if number.to_string() == "1" { "" } else { "s" })
}

fn shown(path: &Path) -> String {
    literal(&path.to_string_lossy())
}

fn spent(Totals { requests, usage, cost_usd }: &Totals) -> String {
    let cost = cost_usd.map(|cost| format!(", ${cost:.4}")).unwrap_or_default();
    format!("{}, {} tokens in, {} out{cost}", count(*requests, "request"), usage.input, usage.output)
}

impl Service {
    pub(super) async fn session_of(&self, seat: &Seat) -> Result<Session, ServiceError> {
        match self.store.load(&seat.session_id).await {
            Err(StoreError::NoSession(_)) => Ok(Session::new(&seat.session_id, Utc::now())),
            loaded => Ok(loaded?.session),
        }
    }

    /// Newest first.
    pub(super) async fn sessions_of(&self, seat: &Seat) -> Result<Vec<Summary>, ServiceError> {
        let mut all = self.sessions(usize::MAX).await?;
        let profile = seat.caller.profile();
        all.retain(|found| {
            found.origin == seat.caller.origin
                && self.store.header(&found.id).is_ok_and(|header| header.profile.as_deref() == profile)
        });
        Ok(all)
    }

    fn jobs_of(&self, seat: &Seat) -> impl Iterator<Item = BackgroundJob> {
        self.background_jobs().into_iter().filter(|job| job.session_id == seat.session_id)
    }

    pub(super) async fn show_status(&self, seat: &Seat) -> Result<String, ServiceError> {
        let state = match self.runtime.run_of(&seat.session_id) {
            Some(run) if run.is_asking() => "Waiting for your answer",
            Some(run) if run.is_parked() => "Waiting for a provider to come back",
            Some(_) => "Working",
            None => "Idle",
        };
        let model = self
            .model_chain(seat.caller.clone())
            .await
            .map(|chain| chain.models.into_iter().take(1).collect());
        let (session, zone) = (self.session_of(seat).await?, self.scheduler.zone(seat.caller.profile())?);
        let running =
            self.jobs_of(seat).filter(|job| job.state.status == odek_core::JobStatus::Running).count();
        let jobs = self.schedules_of(seat).await?;
        let next = jobs.iter().filter_map(|listed| Some((listed.next?, listed))).min_by_key(|(due, _)| *due);
        let facts = [
            Some(format!("**{state}**")),
            Some(format!("Model: {}", literal(&model.unwrap_or_else(|error| error.to_string())))),
            Some(format!("Folder: {}", shown(&seat.caller.directory))),
            Some(format!("Conversation: `{}`, {}", seat.session_id, count(session.turns, "turn"))),
            Some(format!("Time: {}", zone.wall_clock(Utc::now()))),
            session.is_tainted.then(|| {
                "It has read outside content, so it asks before sending anywhere new; /new ends that.".into()
            }),
            (running > 0).then(|| format!("Background jobs: {running}")),
            next.map(|(due, listed)| {
                format!("Next job: {}, {}", literal(listed.job.label()), listed.zone.wall_clock(due))
            }),
        ];
        Ok(lines(facts.into_iter().flatten(), ""))
    }

    pub(super) async fn show_stats(&self, seat: &Seat) -> Result<String, ServiceError> {
        let (Session { turns, usage, .. }, spending) =
            (self.session_of(seat).await?, self.own_spending(seat.caller.clone(), 30).await?);
        let own = format!(
            "This conversation: {}, {} tokens in ({} cached), {} out",
            count(turns, "turn"),
            usage.input,
            usage.cache_read,
            usage.output
        );
        let all =
            [format!("Today: {}", spent(&spending.today)), format!("30 days: {}", spent(&spending.total))];
        let caps = spending.caps.iter().map(|cap| format!("Cap: {cap}"));
        Ok(lines([own].into_iter().chain(all.into_iter().chain(caps).filter(|_| seat.is_owner)), ""))
    }

    pub(super) async fn show_context(&self, seat: &Seat) -> Result<String, ServiceError> {
        let session = self.session_of(seat).await?;
        if session.turns == 0 {
            return Ok("This conversation is empty.".into());
        }
        let window = session.window.map(|window| format!(" of {window}")).unwrap_or_default();
        let rows = session
            .shares()
            .into_iter()
            .map(|share| format!("|{}|{}|{}|", share.name, share.count, share.tokens));
        Ok(format!(
            "About {}{window} tokens; compacted {} times.\n\n|Part|Count|Tokens|\n|-|-:|-:|\n{}",
            session.tokens(),
            session.compactions,
            lines(rows, "")
        ))
    }

    pub(super) async fn manage_background(
        &self,
        seat: &Seat,
        arguments: &str,
    ) -> Result<String, ServiceError> {
        let (verb, id) = split(arguments);
        let own = || {
            self.jobs_of(seat)
                .find(|job| job.state.id == id)
                .ok_or_else(|| ServiceError::NoBackgroundJob(preview(id, 40)))
        };
        let line = |BackgroundJob { state, .. }| {
            format!("`{}` {}: {}", state.id, <&str>::from(state.status), literal(&state.command))
        };
        match verb {
            "" => Ok(lines(
                self.jobs_of(seat).map(line),
                "There are no background jobs. /schedules lists the scheduled ones.",
            )),
            _ if id.is_empty() => Err(usage("jobs")),
            "logs" => {
                let (_, page) =
                    self.background_output(id, own()?.state.output_bytes.saturating_sub(LOG_BYTES))?;
                Ok(format!("{}\n{}", line(own()?), fenced(page.text.trim_end())))
            }
            "stop" => Ok(line(self.stop_background(&own()?.state.id).await?)),
            _ => Err(usage("jobs")),
        }
    }

    pub(super) async fn show_sessions(&self, seat: &Seat) -> Result<String, ServiceError> {
        let zone = self.scheduler.zone(seat.caller.profile())?;
        let listed = self
            .sessions_of(seat)
            .await?
            .into_iter()
            .take(MOST_LISTED)
            .filter_map(|found| self.describe(found));
        let each = listed.map(|Listed { summary, task, .. }| {
            let current = if summary.id == seat.session_id { " (this one)" } else { "" };
            format!(
                "`{}`{current}\n{}: {}\n",
                summary.id,
                zone.wall_clock(summary.updated),
                literal(&preview(&task, 80))
            )
        });
        Ok(lines(each, "There are no conversations yet."))
    }

    pub(super) async fn go_back(&self, seat: &Seat, id: &str) -> Result<Response, ServiceError> {
        if id.is_empty() {
            return Err(usage("resume"));
        }
        let found = self.sessions_of(seat).await?.into_iter().find(|found| found.id == id);
        let Listed { summary, task, .. } = found
            .and_then(|found| self.describe(found))
            .ok_or_else(|| ServiceError::NotHere(preview(id, 80)))?;
        let then = Some(Then::GoBack { session_id: summary.id, folder: summary.workspace });
        Ok(Response { text: format!("Back in: {}", literal(&preview(&task, 80))), then })
    }

    pub(super) async fn prune(&self, seat: &Seat, days: &str) -> Result<String, ServiceError> {
        seat.require_owner()?;
        let days: u16 =
            if days.is_empty() { PRUNE_DAYS } else { days.parse().map_err(|_| usage("prune"))? };
        let (cutoff, mut deleted) = (Utc::now() - TimeDelta::days(days.into()), 0);
        for old in self
            .sessions_of(seat)
            .await?
            .iter()
            .filter(|old| old.updated <= cutoff && old.id != seat.session_id)
        {
            match self.delete(&old.id).await {
                Err(ServiceError::Run(RunError::Busy(_))) => {}
                gone => deleted += gone.map(|()| 1)?,
            }
        }
        Ok(format!("Deleted {} unused for {}.", count(deleted, "conversation"), count(days, "day")))
    }

    pub(super) fn change_folder(&self, seat: &Seat, path: &str) -> Result<Response, ServiceError> {
        if path.is_empty() {
            return Ok(format!("I work in {}.", shown(&seat.caller.directory)).into());
        }
        seat.require_owner()?;
        let in_home = Path::new(path).strip_prefix("~").ok().zip(seat.caller.environment.get("HOME"));
        let path = in_home
            .map_or_else(|| seat.caller.directory.join(path), |(rest, home)| Path::new(home).join(rest));
        let is_usable = |real: &PathBuf| {
            real.is_dir() && self.home.path().canonicalize().is_ok_and(|own| !real.starts_with(own))
        };
        Ok(begin(Some(path.canonicalize().ok().filter(is_usable).ok_or(ServiceError::NoFolder(path))?)))
    }
}
