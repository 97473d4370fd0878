//! The site's keys in the `web` section, which it shares with the web tools. A project can set none of them.

use std::collections::HashMap;
use std::net::IpAddr;
use std::num::NonZeroU32;

use ipnet::IpNet;
use odek_schedule::Source;
use odek_settings::{EnvKey, EnvKind, Section, SettingsError, Sources};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct SiteSettings {
    pub web: Web,
    pub trusted_proxies: Vec<Network>,
}

#[derive(PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Web {
    pub enabled: bool,
    pub addr: String,
    /// In place of the one that odek makes.
    pub token: String,
    /// The names that it is reached by, besides `localhost` and addresses.
    pub hosts: Vec<String>,
    pub requests_per_minute: NonZeroU32,
    pub prompts_per_minute: NonZeroU32,
    pub webhooks: HashMap<Source, Sender>,
}

#[derive(PartialEq, Deserialize)]
pub(crate) struct Sender {
    pub secret: String,
}

impl Default for Web {
    fn default() -> Self {
        Self {
            enabled: false,
            addr: "127.0.0.1:8080".into(),
            token: String::new(),
            hosts: Vec::new(),
            requests_per_minute: const { NonZeroU32::new(3000).unwrap() },
            prompts_per_minute: const { NonZeroU32::new(60).unwrap() },
            webhooks: HashMap::new(),
        }
    }
}

impl Section for SiteSettings {
    const ENV: &'static [EnvKey] = &[
        EnvKey("ODEK_WEB_ENABLED", "web.enabled", EnvKind::Bool),
        EnvKey("ODEK_WEB_ADDR", "web.addr", EnvKind::Text),
        EnvKey("ODEK_WEB_TOKEN", "web.token", EnvKind::Text),
        EnvKey("ODEK_TRUSTED_PROXIES", "trusted_proxies", EnvKind::List),
    ];
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Network(pub IpNet);

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let network = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
        network.map(Self).map_err(|_| format!("`{text}` is no address or network; write it like 10.0.0.0/8"))
    }
}

pub fn check_settings(sources: &mut Sources) -> Result<(), SettingsError> {
    sources.read::<SiteSettings>().map(drop)
}
