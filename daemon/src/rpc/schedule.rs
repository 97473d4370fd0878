use chrono::Utc;
use odek_proto::v1::schedules_server::Schedules;
use odek_proto::v1::{
    self, AddJobRequest, AddedJob, Empty, EnableJobRequest, JobList, JobName, JobResult, JobRun, JobRuns,
    NextRequest, ReceiveRequest, RunJobRequest, Times,
};
use odek_schedule::{Job, Listed, Listing, Rights, Run, Scheduler};
use odek_service::NewJob;
use tonic::{Request, Response, Status};

use super::convert::{self, status};
use super::{Answer, Handlers};

#[tonic::async_trait]
impl Schedules for Handlers {
    async fn list(&self, _: Request<Empty>) -> Answer<JobList> {
        Ok(Response::new(self.job_list(self.service.scheduler().list().await.map_err(status)?)))
    }

    async fn add(&self, request: Request<AddJobRequest>) -> Answer<AddedJob> {
        let mut request = request.into_inner();
        let caller = convert::caller(request.caller.take(), None)?;
        let added = self.service.add_job(caller, new_job(request)?).await.map_err(status)?;
        Ok(Response::new(AddedJob {
            job: Some(self.job(added.listed)),
            grants: added.grants,
            warnings: added.warnings,
        }))
    }

    async fn remove(&self, request: Request<JobName>) -> Answer<JobName> {
        Ok(Response::new(JobName {
            id: self.service.scheduler().remove(&request.get_ref().id).await.map_err(status)?,
        }))
    }

    async fn enable(&self, request: Request<EnableJobRequest>) -> Answer<v1::Job> {
        let EnableJobRequest { id, enabled } = request.into_inner();
        Ok(Response::new(self.job(self.service.scheduler().enable(&id, enabled).await.map_err(status)?)))
    }

    async fn run(&self, request: Request<RunJobRequest>) -> Answer<JobResult> {
        let (RunJobRequest { id, dry_run }, scheduler) = (request.into_inner(), self.service.scheduler());
        let listed = scheduler.get(&id).await.map_err(status)?;
        let (text, error) = if dry_run {
            (Scheduler::input_of(&listed.job), None)
        } else {
            scheduler.run_now(&id).await.map_err(status)?
        };
        Ok(Response::new(JobResult {
            job: Some(self.job(scheduler.get(&id).await.unwrap_or(listed))),
            text,
            error,
        }))
    }

    async fn next(&self, request: Request<NextRequest>) -> Answer<Times> {
        let NextRequest { caller, subject, timezone, from } = request.into_inner();
        let found = self
            .service
            .next_slots(convert::caller(caller, None)?, &subject, timezone, from.as_deref())
            .await;
        let (zone, slots) = found.map_err(status)?;
        Ok(Response::new(Times { times: slots.into_iter().map(|slot| zone.rfc3339(slot)).collect() }))
    }

    async fn history(&self, request: Request<JobName>) -> Answer<JobRuns> {
        let runs = self.service.scheduler().history(&request.get_ref().id).await.map_err(status)?;
        Ok(Response::new(JobRuns { runs: runs.into_iter().map(run).collect() }))
    }

    async fn receive(&self, request: Request<ReceiveRequest>) -> Answer<v1::Letter> {
        let letter =
            self.service.scheduler().next_to_print(&request.get_ref().confirmed).await.map_err(status)?;
        let (text, status) = (letter.text_at(Utc::now()), <&str>::from(letter.outcome).into());
        Ok(Response::new(v1::Letter { id: letter.id, job: letter.job, name: letter.name, status, text }))
    }
}

impl Handlers {
    pub(super) fn job_list(&self, Listing { jobs, faults, undelivered }: Listing) -> JobList {
        JobList {
            jobs: jobs.into_iter().map(|listed| self.job(listed)).collect(),
            faults: faults.into_iter().map(|fault| format!("{}: {}", fault.place, fault.what)).collect(),
            undelivered: undelivered as u32,
        }
    }

    fn job(&self, Listed { job, zone, next, running, last }: Listed) -> v1::Job {
        v1::Job {
            id: job.id.clone(),
            name: job.name.clone(),
            cron: job.cron.clone(),
            at: job.at.map(|at| zone.rfc3339(at)),
            trigger: job.trigger.as_ref().map(ToString::to_string),
            task: job.task.clone(),
            exec: job.exec.is_some(),
            enabled: job.enabled,
            timezone: zone.label(),
            deliver: self.service.scheduler().destination(&job).to_string(),
            dir: self.service.scheduler().surroundings().folder_of(&job).display().to_string(),
            profile: job.profile.clone(),
            next_run: next.map(|slot| zone.rfc3339(slot)),
            running: running.map(convert::time),
            last: last.map(run),
        }
    }
}

fn run(run: Run) -> JobRun {
    JobRun {
        slot: convert::time(run.slot),
        started: run.started.map(convert::time),
        ended: convert::time(run.ended),
        status: <&str>::from(run.outcome).into(),
        error: run.error,
        session_id: run.session,
        delivery: <&str>::from(run.delivery).into(),
        delivery_error: run.delivery_error,
    }
}

fn new_job(request: AddJobRequest) -> Result<NewJob, Status> {
    let paths = |paths: Vec<String>| paths.into_iter().map(Into::into).collect();
    let job = Job {
        name: request.name,
        cron: request.cron,
        trigger: request.trigger.map(|text| text.parse().map(Box::new)).transpose().map_err(status)?,
        task: request.task,
        deliver: request.deliver.map(|text| text.parse()).transpose().map_err(status)?.unwrap_or_default(),
        enabled: !request.disabled,
        catchup: request.catchup.then_some(true),
        timezone: request.timezone,
        dir: request.dir.map(Into::into),
        ..Job::new()
    };
    let rights = Rights {
        network: request.network,
        read: paths(request.read),
        write: paths(request.write),
        secrets: request.secrets,
    };
    let AddJobRequest { at, in_seconds, exec, allow, dry_run: is_trial, .. } = request;
    Ok(NewJob { job, at, in_seconds, exec, allow, rights, is_trial })
}
