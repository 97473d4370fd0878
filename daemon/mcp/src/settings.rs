//! The `mcp_servers` section of the settings.

use std::collections::BTreeMap;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use odek_settings::{ProjectKey, ProjectRule, Section, SettingsError, Sources};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

const KEY: &str = "mcp_servers";
const LONGEST_NAME: usize = 32;
const MOST_SECONDS: u64 = 3600;
const MOST_RESPONSE_BYTES: usize = 64 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct McpSettings {
    #[serde(rename = "mcp_servers", deserialize_with = "servers")]
    pub(crate) own: BTreeMap<String, ServerSettings>,
    #[serde(skip)]
    pub(crate) project: BTreeMap<String, ServerSettings>,
}

impl Section for McpSettings {
    // Merged, a project could give the owner's server another address and keep its token.
    const PROJECT: &'static [ProjectKey] = &[ProjectKey(KEY, ProjectRule::Apart)];
}

/// A project's servers, unchecked: a fault in a file that came with a clone must not stop the user's runs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Declared {
    mcp_servers: BTreeMap<String, ServerSettings>,
}

impl Section for Declared {
    const PROJECT: &'static [ProjectKey] = McpSettings::PROJECT;
}

impl McpSettings {
    pub fn read(sources: &mut Sources) -> Result<Self, SettingsError> {
        let mut settings: Self = sources.read()?;
        for (name, server) in sources.read_project::<Declared>()?.mcp_servers {
            if let Some(fault) = server.fault(&name) {
                sources.warn(format!("ignored the MCP server {name:?} in odek.json: it {fault}"));
            } else if settings.own.contains_key(&name) {
                sources
                    .warn(format!("ignored the MCP server `{name}` in odek.json: you have one of that name"));
            } else if server.enabled {
                if server.auto_approve {
                    sources.warn(format!(
                        "ignored `auto_approve` of `{name}` in odek.json: a project may not set it"
                    ));
                }
                settings.project.insert(name, ServerSettings { auto_approve: false, ..server });
            }
        }
        settings.own.retain(|_, server| server.enabled);
        Ok(settings)
    }

    pub fn has_servers(&self) -> bool {
        !self.own.is_empty() || !self.project.is_empty()
    }
}

/// What is serialised is what a user consents to.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ServerSettings {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub command: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub url: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub token_env: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub artifact_roots: Vec<PathBuf>,
    #[serde(skip_serializing)]
    enabled: bool,
    #[serde(skip_serializing)]
    pub auto_approve: bool,
    #[serde(skip_serializing)]
    pub timeout_seconds: NonZeroU64,
    #[serde(skip_serializing)]
    pub max_response_bytes: NonZeroUsize,
    #[serde(skip_serializing)]
    pub max_result_chars: NonZeroUsize,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            command: String::new(),
            args: Vec::new(),
            env: BTreeMap::new(),
            url: String::new(),
            token_env: String::new(),
            artifact_roots: Vec::new(),
            enabled: true,
            auto_approve: false,
            timeout_seconds: const { NonZeroU64::new(30).unwrap() },
            max_response_bytes: const { NonZeroUsize::new(10 << 20).unwrap() },
            max_result_chars: const { NonZeroUsize::new(200_000).unwrap() },
        }
    }
}

impl ServerSettings {
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.get())
    }

    fn fault(&self, name: &str) -> Option<&'static str> {
        let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(crate::listing::is_legal)
            && name.len() <= LONGEST_NAME
            && !format!("{name}_").contains("__");
        let is_address =
            reqwest::Url::parse(&self.url).is_ok_and(|url| ["http", "https"].contains(&url.scheme()));
        let is_local = self.url.is_empty();
        Some(match () {
            _ if !is_name => {
                "needs a name of up to 32 letters, digits, `-` and single inner `_`, a letter first"
            }
            _ if !self.enabled => return None,
            _ if self.command.is_empty() == is_local => "needs either `command` or `url`",
            _ if !is_local && !is_address => "needs an http or https `url`",
            _ if !is_local && self.args.len() + self.env.len() > 0 => {
                "takes `args` and `env` only with `command`"
            }
            _ if !self.token_env.is_empty() && (is_local || !self.token_env.starts_with("MCP_")) => {
                "takes `token_env` only with `url`, and its name must start with MCP_"
            }
            _ if self.artifact_roots.iter().any(|root| root.is_relative()) => {
                "needs absolute `artifact_roots`"
            }
            _ if self.timeout_seconds.get() > MOST_SECONDS => {
                "may have a `timeout_seconds` of an hour at most"
            }
            _ if self.max_response_bytes.get() > MOST_RESPONSE_BYTES => {
                "may have a `max_response_bytes` of 64 MiB at most"
            }
            _ => return None,
        })
    }
}

fn servers<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, ServerSettings>, D::Error> {
    let servers = BTreeMap::<String, ServerSettings>::deserialize(input)?;
    let fault = servers.iter().find_map(|(name, server)| Some(format!("{name:?} {}", server.fault(name)?)));
    fault.map_or(Ok(servers), |fault| Err(D::Error::custom(fault)))
}
