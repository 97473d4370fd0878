use odek_policy::Class;
use odek_settings::{EnvKey, EnvKind, Section};
use serde::Deserialize;
use serde_json::Value;

use crate::ServiceError;

const MOST_AT_ONCE: usize = 8;
const MOST_SECONDS: u64 = 1800;
const MOST_ITERATIONS: u32 = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct DelegationSettings {
    max_concurrency: Option<usize>,
    pub(super) subagent: Subagent,

    pub(super) tools: Tools,
    limits: Limits,
    pub(super) dangerous: Dangerous,
}

#[derive(Deserialize)]
#[serde(default)]
pub(super) struct Subagent {
    max_concurrency: Option<usize>,
    timeout_seconds: u64,
    max_iterations: u32,
    pub max_depth: u8,
    pub announce_budget: bool,
    default_profile: Option<String>,
}

/// What an entry of `profiles` means for a sub-agent.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Envelope {
    pub max_risk: Option<Class>,
    pub allowlist: Option<Vec<String>>,
    pub tools: Tools,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Tools {
    pub enabled: Option<Vec<String>>,
    pub disabled: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Limits {
    max_runtime_seconds: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Dangerous {
    pub allowlist: Vec<String>,
}

impl Default for Subagent {
    fn default() -> Self {
        Self {
            max_concurrency: None,
            timeout_seconds: MOST_SECONDS,
            max_iterations: 15,
            max_depth: 2,
            announce_budget: true,
            default_profile: None,
        }
    }
}

impl Section for DelegationSettings {
    const ENV: &'static [EnvKey] = &[EnvKey("ODEK_MAX_CONCURRENCY", "max_concurrency", EnvKind::Number)];
}

impl DelegationSettings {
    pub(super) fn at_once(&self) -> usize {
        self.subagent.max_concurrency.or(self.max_concurrency).unwrap_or(3).clamp(1, MOST_AT_ONCE)
    }

    pub(super) fn seconds(&self) -> u64 {
        [self.subagent.timeout_seconds, self.limits.max_runtime_seconds]
            .into_iter()
            .filter(|seconds| *seconds > 0)
            .fold(MOST_SECONDS, u64::min)
    }

    pub(super) fn iterations(&self) -> u32 {
        self.subagent.max_iterations.clamp(1, MOST_ITERATIONS)
    }

    /// The profile of a task, with the highest class that the task gets.
    pub(super) fn envelope(
        &self,
        profiles: &Value,
        named: Option<&str>,
        asked: Option<Class>,
    ) -> Result<(Envelope, Class), ServiceError> {
        let name = named
            .filter(|name| !name.is_empty())
            .or(self.subagent.default_profile.as_deref())
            .unwrap_or("default");
        match profiles.get(name) {
            Some(found) => {
                let found = Envelope::deserialize(found).map_err(|error| {
                    ServiceError::Subagent(format!("profiles.{name} in config.json: {error}"))
                })?;
                // A profile that says nothing of risk is no way out of the default one.
                let default = self
                    .subagent
                    .default_profile
                    .as_ref()
                    .and_then(|name| Class::deserialize(&profiles[name]["max_risk"]).ok());
                let max_risk =
                    asked.into_iter().chain(found.max_risk.or(default)).min().unwrap_or(Class::LocalWrite);
                Ok((found, max_risk))
            }
            // Only the owner can name these two, or a task could slip out of the default profile.
            None if name == "none" && named != Some(name) => {
                Ok((Envelope::default(), asked.unwrap_or(Class::Blocked)))
            }
            None if name == "default"
                && self.subagent.default_profile.as_ref().is_none_or(|own| own == name) =>
            {
                Ok((Envelope::default(), asked.unwrap_or(Class::LocalWrite)))
            }
            None => {
                let known: Vec<_> =
                    profiles.as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect();
                let known = if known.is_empty() { "none".into() } else { known.join(", ") };
                Err(ServiceError::Subagent(format!(
                    "there is no profile `{}`; `profiles` in config.json has {known}",
                    odek_core::preview(name, 40)
                )))
            }
        }
    }
}
