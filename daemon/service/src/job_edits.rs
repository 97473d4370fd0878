//! Changing a job in place.

use odek_schedule::{Job, ScheduleError};

use crate::{AddedJob, Caller, NewJob, Service, ServiceError};

impl Service {
    /// `edited` is the job as it is to be, under its old id. It passes the checks that a new one does.
    pub async fn edit_job(&self, caller: Caller, mut edited: NewJob) -> Result<AddedJob, ServiceError> {
        let (old, name) =
            (self.scheduler.get(&edited.job.id).await?.job, std::mem::take(&mut edited.job.name));
        let is_renamed = !name.is_empty() && name != old.name;
        if is_renamed && !matches!(self.scheduler.get(&name).await, Err(ScheduleError::NoJob(_))) {
            return Err(ScheduleError::Invalid(format!("a job is called `{name}` already")).into());
        }
        let checked = self.add_job(caller, NewJob { is_trial: true, ..edited }).await?;
        let job = Job::clone(&checked.listed.job);
        let name = if name.is_empty() { job.name.clone() } else { name };
        Ok(AddedJob { listed: self.scheduler.replace(Job { name, ..job }).await?, ..checked })
    }
}
