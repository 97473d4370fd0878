//! The model that the user has put ahead of the configured chain.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use odek_proto::Home;
use odek_settings::{Sources, stored};
use serde::{Deserialize, Serialize};

use crate::ServiceError;

const VERSION: u32 = 1;

pub(crate) struct Switch {
    home: PathBuf,
    /// Comes before the stored one, until the daemon restarts.
    once: Mutex<HashMap<PathBuf, String>>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    model: String,
}

pub(crate) struct Switched {
    pub model: String,
    pub is_once: bool,
}

impl Switch {
    pub fn new(home: &Home) -> Self {
        Self { home: home.path().into(), once: Mutex::default() }
    }

    /// Each profile has a switch of its own.
    fn path(&self, sources: &Sources) -> PathBuf {
        self.home.join(
            sources.profile().map_or("model.json".into(), |profile| format!("model.{}.json", profile.name)),
        )
    }

    fn once(&self) -> MutexGuard<'_, HashMap<PathBuf, String>> {
        self.once.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// No switch holds for a request that names its own model.
    pub fn current(&self, sources: &Sources) -> Result<Option<Switched>, ServiceError> {
        if odek_runtime::names_a_model(sources) {
            return Ok(None);
        }
        let path = self.path(sources);
        if let Some(model) = self.once().get(&path).cloned() {
            return Ok(Some(Switched { model, is_once: true }));
        }
        let found = stored::read(&path, VERSION).map_err(ServiceError::Switch)?;
        Ok(found.map(|Stored { model }| Switched { model, is_once: false }))
    }

    pub fn set(&self, sources: &Sources, model: String, once: bool) -> Result<(), ServiceError> {
        let path = self.path(sources);
        if once {
            self.once().insert(path, model);
            return Ok(());
        }
        self.once().remove(&path);
        stored::write(&path, VERSION, &Stored { model })
            .map_err(|source| ServiceError::Write { path, source })
    }

    pub fn reset(&self, sources: &Sources) -> Result<(), ServiceError> {
        let path = self.path(sources);
        self.once().remove(&path);
        match std::fs::remove_file(&path) {
            Err(source) if source.kind() != io::ErrorKind::NotFound => {
                Err(ServiceError::Write { path, source })
            }
            _ => Ok(()),
        }
    }
}
