//! The `web` and `web_search` sections of the settings. A project's `odek.json` can set none of them.

use std::num::{NonZeroU32, NonZeroUsize};

use odek_settings::Section;
use serde::Deserialize;

use crate::address::AllowedHost;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WebSettings {
    pub(crate) web: Fetching,
    pub(crate) web_search: Searching,
}

impl Section for WebSettings {}

impl WebSettings {
    pub fn has_search(&self) -> bool {
        self.web_search.provider == Engine::Brave || !self.web_search.base_url.is_empty()
    }
}

#[derive(Clone, Deserialize)]
#[serde(default)]
pub(crate) struct Fetching {
    pub internal_hosts: Vec<AllowedHost>,
    pub timeout_seconds: NonZeroU32,
}

impl Default for Fetching {
    fn default() -> Self {
        Self { internal_hosts: Vec::new(), timeout_seconds: const { NonZeroU32::new(30).unwrap() } }
    }
}

#[derive(Clone, Deserialize)]
#[serde(default)]
pub(crate) struct Searching {
    pub provider: Engine,
    pub base_url: String,
    pub api_key: String,
    pub categories: String,
    pub language: String,
    pub max_results: NonZeroUsize,
    pub timeout_seconds: NonZeroU32,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Engine {
    Searxng,
    Brave,
}

impl Default for Searching {
    fn default() -> Self {
        Self {
            provider: Engine::Searxng,
            base_url: String::new(),
            api_key: String::new(),
            categories: String::new(),
            language: String::new(),
            max_results: const { NonZeroUsize::new(10).unwrap() },
            timeout_seconds: const { NonZeroU32::new(15).unwrap() },
        }
    }
}
