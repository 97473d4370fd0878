//! How a bot is doing. Receiving and sending are told apart, since either can fail while the other works.

use chrono::Utc;
use odek_core::Time;

#[derive(Clone, Default)]
pub struct Health {
    pub inbound: Direction,
    pub outbound: Direction,
    /// How many updates came from outside the allowlist, and the user of the last.
    pub refused: (u64, Option<i64>),
}

#[derive(Clone, Default)]
pub struct Direction {
    pub last_success: Option<Time>,
    /// Since when it has failed, and why it last did.
    pub fault: Option<(Time, String)>,
}

impl Direction {
    /// Says whether that is news.
    pub(crate) fn note(&mut self, fault: Option<String>) -> bool {
        let (since, before) = self.fault.take().unzip();
        if fault.is_none() {
            self.last_success = Some(Utc::now());
        }
        self.fault = fault.clone().map(|fault| (since.unwrap_or_else(Utc::now), fault));
        fault != before
    }
}
