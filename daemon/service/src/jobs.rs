//! Adding jobs, and looking ahead. The rest of `odek schedule` is the scheduler's own.

use std::path::{Path, PathBuf};

use chrono::{SubsecRound, TimeDelta, Utc};
use odek_core::{Permit, Time, preview};
use odek_policy::{Redactor, Verdict};
use odek_runtime::{OwnCommand, Zone};
use odek_schedule::{Job, Listed, Rights, ScheduleError, Timing, instant};
use odek_store::{Granted, Store};

use crate::{Caller, Service, ServiceError};

const SHOWN_SLOTS: usize = 5;
const NAME_CHARACTERS: usize = 40;

pub struct NewJob {
    /// Its `dir` is as the caller wrote it.
    pub job: Job,
    pub at: Option<String>,
    pub in_seconds: Option<u32>,
    pub exec: bool,
    pub allow: Vec<String>,
    pub rights: Rights,
    pub is_trial: bool,
}

pub struct AddedJob {
    pub listed: Listed,
    pub grants: Vec<String>,
    pub warnings: Vec<String>,
}

fn invalid(what: impl Into<String>) -> ServiceError {
    ScheduleError::Invalid(what.into()).into()
}

impl Service {
    pub async fn add_job(&self, caller: Caller, mut new: NewJob) -> Result<AddedJob, ServiceError> {
        if !new.job.name.is_empty()
            && !matches!(self.scheduler.get(&new.job.name).await, Err(ScheduleError::NoJob(_)))
        {
            return Err(invalid(format!("a job is called `{}` already", new.job.name)));
        }
        let job = self.complete(&caller, &mut new)?;
        let mut listed = self.scheduler.preview(job.clone())?;
        let (mut permits, mut warnings) = (Vec::new(), Vec::new());
        let workspace = if new.is_trial {
            job.dir.clone().unwrap_or(caller.directory)
        } else {
            self.scheduler.surroundings().workspace(job.profile.as_deref(), job.dir.as_deref())?
        };
        let own = self.own_caller(&workspace, job.profile.as_deref());
        let lendable = self.sources(own.clone(), &workspace)?.lendable();
        if let Some(name) = new.rights.secrets.iter().find(|name| !lendable.contains(name)) {
            return Err(invalid(format!("the daemon has no secret `{name}`; add it to secrets.env")));
        }
        for command in new.allow.iter().chain(new.exec.then_some(&job.task)) {
            match self.permit(own.clone(), command, &new.rights, new.exec).await? {
                Some(permit) => permits.push(permit),
                None => warnings.extend((!new.exec).then(|| format!("`{command}` needs no grant"))),
            }
        }
        if job.asks_a_model() {
            warnings.extend(self.lack_of_key(own).await);
        }
        let grants = permits.iter().map(Permit::to_string).collect();
        if !new.is_trial {
            for permit in permits.into_iter().filter(|_| !new.exec) {
                self.grant(&workspace, Granted::Calls(permit), Some(job.origin()), None)?;
            }
            let added = self.scheduler.add(job.clone()).await;
            listed = added.inspect_err(|_| drop(self.store.grants().revoke_all_of(&job.origin())))?;
        }
        warnings.extend(
            (job.enabled && listed.next.is_none() && job.trigger.is_none())
                .then(|| "it will not run: schedules.enabled is false".into()),
        );
        Ok(AddedJob { listed, grants, warnings })
    }

    fn complete(&self, caller: &Caller, new: &mut NewJob) -> Result<Job, ServiceError> {
        let (mut job, now) = (new.job.clone(), Utc::now());
        let sources = self.sources(caller.clone(), self.home.path())?;
        job.profile = sources.profile().map(|profile| profile.name.clone());
        if Redactor::of(sources.secrets()).holds_configured(&job.task) {
            return Err(invalid(
                "the task holds one of your secrets; write $NAME, and lend it with --secret NAME",
            ));
        } else if !new.exec && new.allow.is_empty() && new.rights != Rights::default() {
            return Err(invalid(
                "--network, --read, --write and --secret apply to the commands of --exec or --allow",
            ));
        }
        let zone = job.zone(&self.scheduler.zone(job.profile.as_deref())?)?;
        // Slots are whole seconds, and none may be early.
        let delayed =
            new.in_seconds.map(|seconds| now.trunc_subsecs(0) + TimeDelta::seconds(i64::from(seconds) + 1));
        job.at = new.at.as_deref().map(|text| instant(text, &zone, now)).transpose()?.or(delayed);
        job.dir = job.dir.map(|dir| existing(&caller.directory, &dir)).transpose()?;
        for path in new.rights.read.iter_mut().chain(&mut new.rights.write) {
            *path = existing(&caller.directory, path)?;
        }
        job.exec = new.exec.then(|| Box::new(new.rights.clone()));
        if job.name.is_empty() {
            job.name = preview(&Redactor::default().redact(&job.task), NAME_CHARACTERS);
        }
        Ok(job)
    }

    /// `None` for a command that needs no permit.
    async fn permit(
        &self,
        own: Caller,
        script: &str,
        rights: &Rights,
        is_own: bool,
    ) -> Result<Option<Permit>, ServiceError> {
        let (id, workspace, wants) = (Store::new_id(), own.directory.clone(), rights.wants());
        let command = OwnCommand {
            id: &id,
            workspace: &workspace,
            script,
            wants: &wants,
            sources: self.sources(own, &workspace)?,
        };
        match self.runtime.permit_for(command).await? {
            (decision, _) if decision.verdict == Verdict::Allow => Ok(None),
            (decision, _) if is_own => Ok(Some(decision.needs)),
            (decision, permit) => permit
                .map(Some)
                .ok_or_else(|| invalid(format!("no grant can cover `{script}`: {}", decision.reason))),
        }
    }

    /// A job has none of its owner's shell, so a key that works there may be missing at 07:00.
    pub async fn lack_of_key(&self, own: Caller) -> Option<String> {
        let opened = async {
            Ok::<_, ServiceError>(self.runtime.models().open(self.providers(own)?.setting(), None).await?)
        };
        let secrets = self.home.path().join("secrets.env");
        opened.await.err().map(|error| {
            format!(
                "the daemon has no model for jobs and chats; put the key in {}: {error}",
                secrets.display()
            )
        })
    }

    /// `subject` is a job or a cron line.
    pub async fn next_slots(
        &self,
        caller: Caller,
        subject: &str,
        zone: Option<String>,
        from: Option<&str>,
    ) -> Result<(Zone, Vec<Time>), ServiceError> {
        let given = Zone::try_from(zone.unwrap_or_default()).map_err(invalid)?;
        let (zone, timing) = match self.scheduler.get(subject).await {
            Ok(Listed { job, zone, .. }) => (given.or(zone.clone()), job.timing(&zone)?),
            Err(ScheduleError::NoJob(_)) if subject.contains([' ', '@', '*']) => {
                let sources = self.sources(caller, self.home.path())?;
                let zone =
                    given.or(self.scheduler.zone(sources.profile().map(|profile| profile.name.as_str()))?);
                (zone.clone(), Timing::cron(subject, zone)?)
            }
            Err(error) => return Err(error.into()),
        };
        let from = from.map(|text| instant(text, &zone, Utc::now())).transpose()?.unwrap_or_else(Utc::now);
        Ok((zone, timing.upcoming(from).take(SHOWN_SLOTS).collect()))
    }
}

fn existing(directory: &Path, path: &Path) -> Result<PathBuf, ScheduleError> {
    directory.join(path).canonicalize().map_err(|source| ScheduleError::File {
        action: "use",
        path: path.into(),
        source,
    })
}
