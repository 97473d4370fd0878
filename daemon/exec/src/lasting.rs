//! The part of an executor that can outlive a run, for the session's next one to take over.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::Mutex;

use crate::ExecSettings;
use crate::connection::Connection;
use crate::container::Running;

#[derive(Clone, Default)]
pub struct Lasting(pub(crate) Arc<Parts>);

#[derive(Default)]
pub(crate) struct Parts {
    /// What its boundary was drawn from.
    shape: Option<(ExecSettings, Vec<PathBuf>)>,
    pub launcher: Mutex<Option<Connection>>,
    pub container: Mutex<Option<Running>>,
    pub is_busy: AtomicBool,
    /// Each background job holds a copy.
    pub job_token: Arc<()>,
}

impl Lasting {
    /// The earlier one, unless it would give the run another boundary than it is to have.
    pub fn shaped(earlier: Option<Self>, settings: &ExecSettings, attached: &[PathBuf]) -> Self {
        let shape = Some((settings.clone(), attached.to_vec()));
        earlier
            .filter(|earlier| earlier.0.shape == shape)
            .unwrap_or_else(|| Self(Arc::new(Parts { shape, ..Parts::default() })))
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn has_container(&self) -> bool {
        self.0.shape.as_ref().is_some_and(|(settings, _)| settings.wants_container())
    }
}
