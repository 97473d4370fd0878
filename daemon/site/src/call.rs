//! A request that has passed the gate, as its handler gets it.

use std::net::IpAddr;
use std::sync::Arc;

use axum::http::HeaderMap;
use bytes::Bytes;
use odek_service::{Caller, Service};
use odek_settings::{SettingsError, profile, tree};

use crate::problem::Problem;
use crate::rates::Kind;
use crate::site::Served;

pub(crate) struct Call {
    pub served: Arc<Served>,
    pub service: Arc<Service>,
    pub client: IpAddr,
    pub headers: HeaderMap,
    /// What stands for the placeholders of its route's path.
    pub segments: Vec<String>,
    pub query: String,
    pub body: Bytes,
}

pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or("")
}

pub(crate) fn bearer(headers: &HeaderMap) -> &str {
    let given = header(headers, "authorization").split_once(' ');
    given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token.trim())
}

impl Call {
    /// The first placeholder.
    pub fn id(&self) -> &str {
        self.segments.first().map_or("", String::as_str)
    }

    pub fn header(&self, name: &str) -> &str {
        header(&self.headers, name)
    }

    /// In the profile's own folder. `None` is the site's profile, and an empty name is no profile.
    pub fn caller(&self, profile: Option<&str>) -> Result<Caller, Problem> {
        let mut caller = self.served.caller.clone();
        let name = profile.or(self.served.caller.options["profile"].as_str()).filter(|name| !name.is_empty());
        // The name becomes a folder.
        if let Some(name) = name.filter(|name| !profile::names(self.service.home().path()).contains(*name)) {
            return Err(SettingsError::NoProfile(odek_core::preview(name, 64)).into());
        }
        tree::set(&mut caller.options, "profile", name.unwrap_or("").into());
        caller.directory = self.service.scheduler().surroundings().workspace(name, None)?;
        Ok(caller)
    }

    pub fn count_prompt(&self) -> Result<(), Problem> {
        self.served.rates.take(self.client, Kind::Prompts, self.served.settings.web.prompts_per_minute.get())
    }
}
