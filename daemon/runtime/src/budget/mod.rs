//! Limits as configured, prices, and the caps that runs share within a day.

mod daily;
mod settings;

use std::sync::Arc;

pub(crate) use daily::Daily;
pub use daily::{Day, Totals};
use odek_core::{Epoch, Gauge, Message, Prompt, Spend, Usage, UserMessage};
use odek_models::Chain;
use odek_store::{Charge, StoreError};
pub use settings::BudgetSettings;

use crate::{Lineage, Presence, RunError};

/// About what a model writes in answer to one of odek's own questions.
const ASIDE_OUTPUT_TOKENS: u64 = 400;

/// One run's view of its prices and daily caps.
pub(crate) struct Purse {
    pub settings: BudgetSettings,
    pub daily: Arc<Daily>,
    pub presence: Presence,
    pub lineage: Arc<Lineage>,
    pub job: Option<String>,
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
        let (profile, job) = (self.settings.profile.clone(), self.job.clone());
        self.daily
            .add(&Charge {
                at: chrono::Utc::now(),
                profile,
                unattended: self.is_unattended(),
                job,
                spend: spend.clone(),
            })
            .map(|()| spend)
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

    /// One request outside the conversation, if the run's limits and the day's cap have room for it.
    pub async fn ask_aside(&self, chain: &mut Chain, system: &str, text: String) -> Result<String, RunError> {
        let (epoch, messages) =
            (Epoch { system: system.into(), ..Epoch::default() }, [Message::User(UserMessage::new(text))]);
        let prompt =
            Prompt { max_output: self.lineage.output_left(), ..Prompt::standalone(&epoch, &messages) };
        let usage =
            Usage { input: prompt.estimated_tokens(), output: ASIDE_OUTPUT_TOKENS, ..Usage::default() };
        let cost = self.settings.price_of(chain.primary().1).map_or(0.0, |price| price.of(usage));
        if let Some(gauge) = self.exhausted()?.or_else(|| self.lineage.overdrawn_by(usage, cost)) {
            return Err(RunError::Exhausted(gauge.complaint()));
        }
        let reply = chain.aside(prompt).await;
        chain
            .take_spend(self.counts_tokens())
            .filter(|spend| spend.usage != Usage::default())
            .map(|spend| self.pay(spend))
            .transpose()?;
        Ok(reply?.text())
    }

    /// What the owner has not been told yet about today's caps.
    pub fn news(&self) -> Result<Vec<String>, StoreError> {
        self.daily.news(&self.settings, self.presence)
    }
}
