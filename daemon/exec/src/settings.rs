//! The settings of the sandbox and the shell.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;

use odek_settings::{EnvKey, EnvKind, ProjectKey, ProjectRule, Section};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const DEFAULT_TIMEOUT_SECONDS: NonZeroU32 = NonZeroU32::new(30 * 60).unwrap();

/// Not `Debug`: `sandbox_env` may hold secrets. An empty string counts as unset.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExecSettings {
    /// Unset where nobody has chosen. An executor takes that as on.
    pub sandbox: Option<bool>,
    /// Counts only where nobody has chosen.
    pub no_sandbox: bool,
    /// Given to every command, even if secret.
    pub sandbox_env: BTreeMap<String, String>,
    /// Absolute, or starting with `~/`.
    pub sandbox_read_paths: Vec<PathBuf>,
    pub sandbox_write_paths: Vec<PathBuf>,
    pub sandbox_readonly: bool,
    pub(crate) sandbox_engine: Option<EngineName>,
    sandbox_image: String,
    pub(crate) sandbox_network: Network,
    pub(crate) sandbox_memory: Option<Quantity>,
    pub(crate) sandbox_cpus: Option<Quantity>,
    sandbox_user: String,
    pub(crate) sandbox_volumes: Vec<String>,
    shell_timeout_seconds: Option<NonZeroU32>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum EngineName {
    Docker,
    Podman,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Network {
    #[default]
    None,
    Bridge,
}

/// A number with or without a unit, as text or not. The engine says what it makes of it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Quantity(String);

impl TryFrom<Value> for Quantity {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
        let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic()).parse::<f64>();
        if number.is_ok_and(|number| number > 0.0) {
            Ok(Self(text))
        } else {
            Err("it must be an amount, such as 2, 0.5 or 512m")
        }
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl ExecSettings {
    pub fn is_on(&self) -> bool {
        self.sandbox != Some(false)
    }

    /// Whether anything is set that only a container can give.
    pub fn wants_container(&self) -> bool {
        let has_limit = self.sandbox_memory.is_some() || self.sandbox_cpus.is_some() || self.user().is_some();
        self.is_on()
            && (self.image().is_some()
                || has_limit
                || self.is_connected()
                || !self.sandbox_volumes.is_empty())
    }

    pub fn is_connected(&self) -> bool {
        self.sandbox_network == Network::Bridge
    }

    pub(crate) fn image(&self) -> Option<&str> {
        Some(self.sandbox_image.trim()).filter(|image| !image.is_empty())
    }

    pub(crate) fn user(&self) -> Option<&str> {
        Some(self.sandbox_user.trim()).filter(|user| !user.is_empty())
    }

    /// The longest that a command may run. A call can only ask for less.
    pub(crate) fn shell_timeout_seconds(&self) -> u32 {
        self.shell_timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).get()
    }
}

impl Section for ExecSettings {
    const ENV: &'static [EnvKey] = &[
        EnvKey("ODEK_SANDBOX", "sandbox", EnvKind::Bool),
        EnvKey("ODEK_NO_SANDBOX", "no_sandbox", EnvKind::Bool),
        EnvKey("ODEK_SANDBOX_READ_PATHS", "sandbox_read_paths", EnvKind::AddList),
        EnvKey("ODEK_SANDBOX_WRITE_PATHS", "sandbox_write_paths", EnvKind::AddList),
        EnvKey("ODEK_SANDBOX_READONLY", "sandbox_readonly", EnvKind::Bool),
        EnvKey("ODEK_SANDBOX_ENGINE", "sandbox_engine", EnvKind::Text),
        EnvKey("ODEK_SANDBOX_IMAGE", "sandbox_image", EnvKind::Text),
        EnvKey("ODEK_SANDBOX_NETWORK", "sandbox_network", EnvKind::Text),
        EnvKey("ODEK_SANDBOX_MEMORY", "sandbox_memory", EnvKind::Text),
        EnvKey("ODEK_SANDBOX_CPUS", "sandbox_cpus", EnvKind::Text),
        EnvKey("ODEK_SANDBOX_USER", "sandbox_user", EnvKind::Text),
        EnvKey("ODEK_SHELL_TIMEOUT_SECONDS", "shell_timeout_seconds", EnvKind::Number),
    ];
    const PROJECT: &'static [ProjectKey] = &[
        ProjectKey("sandbox", ProjectRule::OnlyTrue),
        ProjectKey("sandbox_readonly", ProjectRule::OnlyTrue),
        ProjectKey("sandbox_env", ProjectRule::Approved),
        ProjectKey("sandbox_image", ProjectRule::Approved),
        ProjectKey("sandbox_network", ProjectRule::Approved),
        ProjectKey("sandbox_volumes", ProjectRule::Approved),
        ProjectKey("sandbox_memory", ProjectRule::Approved),
        ProjectKey("sandbox_cpus", ProjectRule::Approved),
        ProjectKey("sandbox_user", ProjectRule::Approved),
    ];
}
