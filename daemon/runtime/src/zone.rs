//! The time zone that the owner lives in.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use odek_core::{Time, UserMessage};
use serde::Deserialize;

/// Empty for the machine's own.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Zone(Option<TimeZone>);

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let zone = Some(name.trim()).filter(|name| !name.is_empty()).map(TimeZone::get).transpose();
        zone.map(Self).map_err(|_| format!("there is no time zone `{name}`; write one like Europe/Berlin"))
    }
}

impl From<TimeZone> for Zone {
    fn from(zone: TimeZone) -> Self {
        Self(Some(zone))
    }
}

impl Zone {
    /// `None` if none was chosen.
    pub fn name(&self) -> Option<&str> {
        self.0.as_ref()?.iana_name()
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0.or(other.0))
    }

    pub fn resolved(&self) -> TimeZone {
        self.0.clone().unwrap_or_else(TimeZone::system)
    }

    /// The name of the zone in force.
    pub fn label(&self) -> String {
        self.resolved().iana_name().unwrap_or("UTC").to_owned()
    }

    pub fn local(&self, time: Time) -> ZonedDateTime {
        Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX).to_zoned_datetime(self.resolved())
    }

    pub fn rfc3339(&self, time: Time) -> String {
        self.local(time).strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
    }

    /// The time rides on a message, since a clock in the system prompt would defeat the provider's cache.
    pub(crate) fn stamp(&self, message: &mut UserMessage) {
        message.text.insert_str(0, &format!("[local time: {}] ", self.wall_clock(chrono::Utc::now())));
    }

    /// Such as `Tue 2026-08-04 01:10 -03:00`.
    pub fn wall_clock(&self, time: Time) -> String {
        self.local(time).strftime("%a %Y-%m-%d %H:%M %:z").to_string()
    }
}
