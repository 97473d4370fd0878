use std::num::{NonZeroU16, NonZeroU32};

use odek_settings::{ProjectKey, ProjectRule, Section};
use serde::Deserialize;

const MAX_JOBS: NonZeroU16 = NonZeroU16::new(8).unwrap();
const MAX_OUTPUT_BYTES: NonZeroU32 = NonZeroU32::new(1 << 20).unwrap();
const MAX_WAKES: NonZeroU16 = NonZeroU16::new(30).unwrap();

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct BackgroundSettings {
    pub background: JobSettings,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default)]
pub struct JobSettings {
    pub enabled: bool,
    pub(super) max_jobs: NonZeroU16,
    pub(super) max_output_bytes: NonZeroU32,
    /// 0 for no limit.
    pub(super) max_timeout_seconds: u32,
    notify: Notify,
    wake_on_complete: bool,
    pub wake_coalesce_ms: u32,
    pub max_wakes_per_hour: NonZeroU16,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Notify {
    Observe,
    Off,
}

impl JobSettings {
    /// Whether the model is told of an exit without asking.
    pub fn tells(&self) -> bool {
        self.notify == Notify::Observe
    }

    pub fn wakes(&self) -> bool {
        self.tells() && self.wake_on_complete
    }
}

impl Default for JobSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            max_jobs: MAX_JOBS,
            max_output_bytes: MAX_OUTPUT_BYTES,
            max_timeout_seconds: 0,
            notify: Notify::Observe,
            wake_on_complete: true,
            wake_coalesce_ms: 2000,
            max_wakes_per_hour: MAX_WAKES,
        }
    }
}

impl Section for BackgroundSettings {
    const PROJECT: &'static [ProjectKey] = &[
        ProjectKey("background.max_jobs", ProjectRule::Lower(MAX_JOBS.get() as f64)),
        ProjectKey("background.max_output_bytes", ProjectRule::Lower(MAX_OUTPUT_BYTES.get() as f64)),
        ProjectKey("background.max_timeout_seconds", ProjectRule::Lower(0.0)),
        ProjectKey("background.max_wakes_per_hour", ProjectRule::Lower(MAX_WAKES.get() as f64)),
    ];
}
