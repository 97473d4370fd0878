//! What jobs run in: the daemon's own environment, and settings that are known to be good.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use odek_proto::Home;
use odek_runtime::Runtime;
use odek_settings::{Environment, SettingsError, Sources};
use odek_store::Store;
use serde_json::json;

use crate::{Courier, Job, ScheduleError};

/// Reads every section of the settings, and fails on a value that one cannot use.
pub type Check = Arc<dyn Fn(&mut Sources) -> Result<(), SettingsError> + Send + Sync>;

pub struct Surroundings {
    pub(crate) home: Home,
    pub(crate) store: Store,
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) environment: Environment,
    check: Check,
    pub courier: OnceLock<Arc<dyn Courier>>,
    /// By profile and folder.
    last_good: Mutex<HashMap<(Option<String>, PathBuf), Sources>>,
}

impl Surroundings {
    pub fn new(
        home: Home,
        store: Store,
        runtime: Arc<Runtime>,
        environment: Environment,
        check: Check,
    ) -> Self {
        Self {
            home,
            store,
            runtime,
            environment,
            check,
            courier: OnceLock::new(),
            last_good: Mutex::default(),
        }
    }

    /// After a bad edit these are the last good settings, with what is wrong now.
    pub(crate) fn sources(
        &self,
        profile: Option<&str>,
        folder: &Path,
    ) -> Result<(Sources, Option<String>), ScheduleError> {
        let options = json!({"profile": profile.unwrap_or("")});
        let fresh = Sources::load(self.home.path(), folder, self.environment.clone(), options)
            .and_then(|mut sources| (self.check)(&mut sources).map(|()| sources));
        let mut known = self.last_good.lock().unwrap_or_else(PoisonError::into_inner);
        let key = |folder: &Path| (profile.map(str::to_owned), folder.to_owned());
        match fresh {
            Ok(sources) => {
                known.insert(key(folder), sources.clone());
                Ok((sources, None))
            }
            Err(error) => {
                // The home's settings lack the folder's own `odek.json`, which may tighten them.
                let general =
                    known.get(&key(self.home.path())).and_then(|good| good.clone().in_project(folder).ok());
                match general.or_else(|| known.get(&key(folder)).cloned()) {
                    Some(sources) if !matches!(error, SettingsError::NoProfile(_)) => {
                        Ok((sources, Some(error.to_string())))
                    }
                    _ => Err(error.into()),
                }
            }
        }
    }

    pub fn folder_of(&self, job: &Job) -> PathBuf {
        job.dir.clone().unwrap_or_else(|| own_folder(job.profile.as_deref()))
    }

    pub(crate) fn courier(&self) -> Option<&dyn Courier> {
        self.courier.get().map(Arc::as_ref)
    }

    /// Only the profile's own folder is made. One that the owner named and that is gone is an error.
    pub fn workspace(&self, profile: Option<&str>, named: Option<&Path>) -> Result<PathBuf, ScheduleError> {
        let path = named.map_or_else(|| own_folder(profile), Path::to_owned);
        let made = if named.is_none() { std::fs::create_dir_all(&path) } else { Ok(()) };
        made.and_then(|()| path.canonicalize()).map_err(|source| ScheduleError::File {
            action: "work in",
            path,
            source,
        })
    }
}

fn own_folder(profile: Option<&str>) -> PathBuf {
    std::env::home_dir().unwrap_or_default().join("odek").join(profile.unwrap_or("default"))
}
