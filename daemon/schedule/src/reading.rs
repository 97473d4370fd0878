//! One reading of all the files that define jobs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use odek_core::Time;
use odek_settings::profile;

use crate::catalog::{self, Defined, Definition, JobsFile};
use crate::scheduler::{Book, Entry};
use crate::{Fault, JOBS_FILE, Job, ScheduleError, ScheduleSettings, Surroundings};

type Setup = (ScheduleSettings, Option<profile::Profile>);

struct Reading<'a> {
    around: &'a Surroundings,
    /// By profile.
    settings: HashMap<Option<String>, Result<Setup, String>>,
    faults: Vec<Fault>,
}

impl Book {
    /// Returns the jobs that it had, and the faults that are new. A file that cannot be read keeps its jobs.
    pub(crate) fn read_files(
        &mut self,
        around: &Surroundings,
        now: Time,
    ) -> (BTreeMap<String, Entry>, Vec<Fault>) {
        let mut reading = Reading { around, settings: HashMap::new(), faults: Vec::new() };
        let before = std::mem::take(&mut self.jobs);
        let profiles = profile::folders(around.home.path()).map(|(name, _)| Some(name));
        for profile in [None].into_iter().chain(profiles) {
            let defined =
                reading.defined(profile.as_deref()).unwrap_or_else(|| kept(&before, profile.as_deref()));
            let entries = defined.into_iter().filter_map(|written| reading.check(written, now));
            self.jobs.extend(entries.map(|entry| (entry.job.id.clone(), entry)));
        }
        if let Ok((settings, _)) = reading.settings_of(None) {
            self.settings = settings.schedules.clone();
        }
        if !self.settings.enabled && !self.jobs.is_empty() {
            reading.fault("the settings", "schedules.enabled is false, so no job runs".into(), None);
        }
        let new = reading.faults.iter().filter(|fault| !self.faults.contains(fault)).cloned().collect();
        self.faults = reading.faults;
        (before, new)
    }
}

fn kept(before: &BTreeMap<String, Entry>, profile: Option<&str>) -> Defined {
    let jobs = before.values().map(|entry| Job::clone(&entry.job)).filter(|job| job.defined_by() == profile);
    jobs.map(|job| Definition { place: job.id.clone(), id: job.id.clone(), job: Ok(job) }).collect()
}

impl Reading<'_> {
    fn fault(&mut self, place: &str, what: String, job: Option<String>) {
        let fault = Fault { place: place.into(), what, job };
        // Every profile meets the same fault in the shared settings.
        if fault.job.is_some() || !self.faults.contains(&fault) {
            self.faults.push(fault);
        }
    }

    fn settings_of(
        &mut self,
        profile: Option<&str>,
    ) -> Result<&(ScheduleSettings, Option<profile::Profile>), String> {
        let key = profile.map(str::to_owned);
        if !self.settings.contains_key(&key) {
            let read = self.read_settings(profile).map_err(|error| error.to_string());
            self.settings.insert(key.clone(), read);
        }
        self.settings[&key].as_ref().map_err(String::clone)
    }

    fn read_settings(
        &mut self,
        profile: Option<&str>,
    ) -> Result<(ScheduleSettings, Option<profile::Profile>), ScheduleError> {
        let (mut sources, broken) = self.around.sources(profile, self.around.home.path())?;
        broken.into_iter().for_each(|what| {
            self.fault("the settings", format!("{what}; jobs use the last good ones"), None)
        });
        Ok((sources.read()?, sources.profile().cloned()))
    }

    /// `None` if the file cannot be read.
    fn defined(&mut self, profile: Option<&str>) -> Option<Defined> {
        let read = match profile {
            None => JobsFile::read(self.around.home.path())
                .map(JobsFile::defined)
                .map_err(|error| error.to_string()),
            Some(_) => self.settings_of(profile).and_then(|(_, profile)| {
                profile
                    .as_ref()
                    .map_or(Ok(Vec::new()), catalog::profile_jobs)
                    .map_err(|error| error.to_string())
            }),
        };
        let place = profile.map_or(JOBS_FILE.into(), |name| format!("profile {name}"));
        read.map_err(|what| self.fault(&place, what, None)).ok()
    }

    fn check(&mut self, Definition { place, id, job }: Definition, now: Time) -> Option<Entry> {
        let entry = job.and_then(|job| {
            let zone = job.check(&self.settings_of(job.profile.as_deref())?.0.zone(), now);
            Ok(Entry { zone: zone.map_err(|error| error.to_string())?, job: Arc::new(job) })
        });
        entry.map_err(|what| self.fault(&place, what, Some(id))).ok()
    }
}
