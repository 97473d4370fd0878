//! All sections of the settings at once.

use odek_models::SpeechSettings;
use odek_schedule::ScheduleSettings;
use odek_settings::{SettingsError, Sources};

use crate::delegation::DelegationSettings;
use crate::maintenance::MaintenanceSettings;
use crate::{Caller, DisplaySettings, Service, ServiceError};

/// Reads the sections of the surfaces, which this crate does not know.
pub type SurfaceCheck = fn(&mut Sources) -> Result<(), SettingsError>;

/// Fails on the first value that cannot be used.
pub(crate) fn check(sources: &mut Sources, surfaces: SurfaceCheck) -> Result<(), SettingsError> {
    odek_runtime::check_settings(sources)?;
    sources.read::<DisplaySettings>()?;
    check_background(sources, surfaces)
}

/// Those that no run reads.
pub(crate) fn check_background(sources: &mut Sources, surfaces: SurfaceCheck) -> Result<(), SettingsError> {
    let others = [
        sources.read::<MaintenanceSettings>().map(drop),
        sources.read::<SpeechSettings>().map(drop),
        sources.read::<DelegationSettings>().map(drop),
        surfaces(sources),
    ];
    sources.read::<ScheduleSettings>().and(others.into_iter().collect())
}

impl Service {
    /// The caller's settings, if every value in them can be used.
    pub fn sound_sources(&self, caller: Caller) -> Result<Sources, ServiceError> {
        let directory = caller.directory.clone();
        let mut sources = self.sources(caller, &directory)?;
        Ok(check(&mut sources, self.surfaces).map(|()| sources)?)
    }
}
