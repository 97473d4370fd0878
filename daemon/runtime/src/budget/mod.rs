//! Limits as configured, prices, and the caps that runs share within a day.

mod daily;
mod settings;

use std::sync::Arc;

pub(crate) use daily::Daily;
pub use daily::{Day, Totals};
use odek_core::{Gauge, Spend};
use odek_store::StoreError;
pub use settings::BudgetSettings;

use crate::{Lineage, Presence};

/// One run's view of its prices and daily caps.
pub(crate) struct Purse {
    pub settings: BudgetSettings,
    pub daily: Arc<Daily>,
    pub presence: Presence,
    pub lineage: Arc<Lineage>,
}

impl Purse {
    pub fn is_unattended(&self) -> bool {
        self.presence.is_unattended()
    }

    /// Whether any limit depends on the tokens that a provider reports.
    pub fn counts_tokens(&self) -> bool {
        self.settings.counts_tokens(self.is_unattended())
    }

    /// Prices the spend and enters it in the ledger.
    pub fn pay(&self, mut spend: Spend) -> Result<Spend, StoreError> {
        spend.cost_usd = self.settings.price_of(&spend.model).map(|price| price.of(spend.usage));
        self.lineage.charge(&spend);
        self.daily.add(&self.settings.profile, &spend, self.is_unattended()).map(|()| spend)
    }

    /// The daily cap, or the budget shared with other runs, that allows this run no more.
    pub fn exhausted(&self) -> Result<Option<Gauge>, StoreError> {
        Ok(self
            .daily
            .gauges(&self.settings, self.is_unattended())?
            .into_iter()
            .find(Gauge::is_reached)
            .or_else(|| self.lineage.exhausted()))
    }

    /// What the owner has not been told yet about today's caps.
    pub fn news(&self) -> Result<Vec<String>, StoreError> {
        self.daily.news(&self.settings, self.presence)
    }
}
