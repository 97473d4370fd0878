//! The sweep that keeps the home from growing without end.

use std::fs::{self, OpenOptions};
use std::io;
use std::num::NonZeroU32;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use odek_settings::{EnvKey, EnvKind, Section};
use serde::Deserialize;

use crate::{Service, ServiceError, media};

const INTERVAL_MINUTES: NonZeroU32 = NonZeroU32::new(60).unwrap();

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct MaintenanceSettings {
    maintenance: Configured,
}

/// An age or size of 0 keeps everything.
#[derive(Deserialize)]
#[serde(default)]
struct Configured {
    enabled: bool,
    interval_minutes: NonZeroU32,
    sessions_max_age_days: u16,
    audit_max_age_days: u16,
    undo_max_age_days: u16,
    log_max_mb: u32,
}

impl Default for Configured {
    fn default() -> Self {
        Self {
            enabled: true,
            interval_minutes: INTERVAL_MINUTES,
            sessions_max_age_days: 0,
            audit_max_age_days: 14,
            undo_max_age_days: 14,
            log_max_mb: 50,
        }
    }
}

impl Section for MaintenanceSettings {
    const ENV: &'static [EnvKey] = &[
        EnvKey("ODEK_MAINTENANCE_ENABLED", "maintenance.enabled", EnvKind::Bool),
        EnvKey("ODEK_MAINTENANCE_INTERVAL_MINUTES", "maintenance.interval_minutes", EnvKind::Number),
        EnvKey(
            "ODEK_MAINTENANCE_SESSIONS_MAX_AGE_DAYS",
            "maintenance.sessions_max_age_days",
            EnvKind::Number,
        ),
        EnvKey("ODEK_MAINTENANCE_AUDIT_MAX_AGE_DAYS", "maintenance.audit_max_age_days", EnvKind::Number),
        EnvKey("ODEK_MAINTENANCE_LOG_MAX_MB", "maintenance.log_max_mb", EnvKind::Number),
    ];
}

#[derive(Default)]
pub struct Swept {
    pub sessions: u32,
    pub jobs: u32,
    pub logs: u32,
    pub media: u32,
    pub audit_files: u32,
    pub checkpoints: u32,
    pub index_bytes: u64,
}

impl Service {
    fn maintenance(&self) -> Result<Configured, ServiceError> {
        let home = self.home.path();
        Ok(self.sources(self.own_caller(home, None), home)?.read::<MaintenanceSettings>()?.maintenance)
    }

    pub async fn sweep_regularly(self: Arc<Self>) {
        loop {
            // Read after the first minute, so that starting costs nothing.
            tokio::time::sleep(Duration::from_secs(60)).await;
            let minutes = self.maintenance().unwrap_or_default().interval_minutes.get();
            tokio::time::sleep(Duration::from_mins((minutes - 1).into())).await;
            if self.maintenance().is_ok_and(|settings| settings.enabled)
                && let Err(error) = self.sweep(false).await
            {
                tracing::warn!("cannot clean up: {error}");
            }
        }
    }

    /// A trial only counts.
    pub async fn sweep(&self, is_trial: bool) -> Result<Swept, ServiceError> {
        let (settings, mut swept) = (self.maintenance()?, Swept::default());
        swept.sessions = match settings.sessions_max_age_days {
            0 => 0,
            days if is_trial => {
                self.store.idle_since(Utc::now() - TimeDelta::days(days.into())).await?.len() as u32
            }
            days => self.cleanup(days.into()).await?.deleted,
        };
        swept.jobs = self.scheduler.sweep(is_trial).await?.len() as u32;
        let limit = u64::from(settings.log_max_mb) << 20;
        for path in [self.home.log(), self.home.path().join(odek_schedule::LOG_FILE)] {
            let is_over = limit > 0 && path.metadata().is_ok_and(|log| log.len() > limit);
            swept.logs += u32::from(is_over);
            if is_over && !is_trial {
                let is_held_open = path == self.home.log();
                tokio::task::spawn_blocking(move || {
                    rotate(&path, is_held_open).map_err(|source| ServiceError::Write { path, source })
                })
                .await??;
            }
        }
        if settings.audit_max_age_days > 0 {
            let cutoff = Utc::now() - TimeDelta::days(settings.audit_max_age_days.into());
            swept.audit_files = self.off_thread(move |store| store.audit().expire(cutoff, is_trial)).await?;
        }
        swept.media = self.off_thread(move |store| Ok(media::expire(store, &store.ids()?, is_trial))).await?;
        if settings.undo_max_age_days > 0 {
            let (all, age) = (
                Arc::clone(self.runtime.checkpoints()),
                Duration::from_hours(24) * settings.undo_max_age_days.into(),
            );
            swept.checkpoints = self.off_thread(move |_| Ok(all.expire(age, is_trial))).await?;
        }
        let recall = Arc::clone(self.runtime.recall());
        odek_recall::blocking(move || if is_trial { Ok(()) } else { recall.drop_deleted_sessions() }).await?;
        swept.index_bytes = self.store.compact(is_trial).await?;
        Ok(swept)
    }
}

fn rotate(path: &Path, is_held_open: bool) -> io::Result<()> {
    let older = path.with_added_extension("1");
    if is_held_open {
        fs::copy(path, older).and_then(|_| OpenOptions::new().write(true).open(path)?.set_len(0))
    } else {
        fs::rename(path, older)
    }
}
