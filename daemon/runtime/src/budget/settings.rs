use std::collections::BTreeMap;

use odek_core::{Limits, Usage};
use odek_settings::{EnvKey, EnvKind, ProjectKey, ProjectRule, Section, SettingsError, Sources};
use serde::Deserialize;

use crate::{RunError, Zone};

const DEFAULT_PROFILE: &str = "default";
const UNATTENDED_DAILY_TOKENS: u64 = 5_000_000;

/// A limit of 0 is no limit.
#[derive(Deserialize)]
#[serde(default)]
pub struct BudgetSettings {
    announce_budget: bool,
    pub timezone: Zone,
    limits: Configured,
    /// Each has daily caps of its own.
    #[serde(skip)]
    pub profile: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Configured {
    max_runtime_seconds: u64,
    max_tool_calls: u64,
    max_input_tokens: u64,
    max_output_tokens: u64,
    max_cost_usd: Dollars,
    daily: Cap,
    unattended_daily: Cap,
    input_cost_per_million_usd: Dollars,
    output_cost_per_million_usd: Dollars,
    model_prices: BTreeMap<String, ModelPrice>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cap {
    tokens: Option<u64>,
    cost_usd: Dollars,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ModelPrice {
    input_cost_per_million_usd: Option<Dollars>,
    output_cost_per_million_usd: Option<Dollars>,
    cache_read_cost_per_million_usd: Option<Dollars>,
    cache_write_cost_per_million_usd: Option<Dollars>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "f64")]
struct Dollars(f64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        if amount >= 0.0 { Ok(Self(amount)) } else { Err("an amount of money cannot be negative") }
    }
}

/// Dollars for a million tokens of each kind.
pub(crate) struct Price {
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
}

impl Price {
    pub fn of(&self, usage: Usage) -> f64 {
        let fresh = usage.input.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write);
        let parts = [
            (fresh, self.input),
            (usage.output, self.output),
            (usage.cache_read, self.cache_read),
            (usage.cache_write, self.cache_write),
        ];
        parts.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>() / 1e6
    }
}

impl BudgetSettings {
    pub fn read(sources: &mut Sources) -> Result<Self, SettingsError> {
        let profile = sources.profile().map_or(DEFAULT_PROFILE, |profile| &profile.name).to_owned();
        Ok(Self { profile, ..sources.read()? })
    }

    pub(crate) fn apply_to(&self, limits: Limits) -> Limits {
        let Configured { max_runtime_seconds, max_tool_calls, max_input_tokens, max_output_tokens, .. } =
            self.limits;
        let (max_cost_usd, announce) = (self.limits.max_cost_usd.0, self.announce_budget);
        Limits {
            max_runtime_seconds,
            max_tool_calls,
            max_input_tokens,
            max_output_tokens,
            max_cost_usd,
            announce,
            ..limits
        }
    }

    /// The day's tokens and dollars.
    pub fn daily_cap(&self, unattended: bool) -> (u64, f64) {
        let (cap, tokens) = if unattended {
            (&self.limits.unattended_daily, UNATTENDED_DAILY_TOKENS)
        } else {
            (&self.limits.daily, 0)
        };
        (cap.tokens.unwrap_or(tokens), cap.cost_usd.0)
    }

    fn limits_cost(&self, unattended: bool) -> bool {
        self.limits.max_cost_usd.0 > 0.0 || self.daily_cap(unattended).1 > 0.0
    }

    pub(crate) fn counts_tokens(&self, unattended: bool) -> bool {
        let tokens =
            [self.limits.max_input_tokens, self.limits.max_output_tokens, self.daily_cap(unattended).0];
        self.limits_cost(unattended) || tokens.iter().any(|limit| *limit > 0)
    }

    /// A flat price of 0 is no price; a model's own 0 says that it is free.
    pub(crate) fn price_of(&self, model: &str) -> Option<Price> {
        let none = ModelPrice::default();
        let own = self.limits.model_prices.get(model).unwrap_or(&none);
        let or_flat = |own: Option<Dollars>, flat: Dollars| Some(own.or((flat.0 > 0.0).then_some(flat))?.0);
        let input = or_flat(own.input_cost_per_million_usd, self.limits.input_cost_per_million_usd)?;
        Some(Price {
            input,
            output: or_flat(own.output_cost_per_million_usd, self.limits.output_cost_per_million_usd)?,
            cache_read: own.cache_read_cost_per_million_usd.map_or(input, |price| price.0),
            cache_write: own.cache_write_cost_per_million_usd.map_or(input, |price| price.0),
        })
    }

    /// A limit on cost could not be kept with a model that has no price.
    pub(crate) fn require_prices<'a>(
        &self,
        mut models: impl Iterator<Item = &'a str>,
        unattended: bool,
    ) -> Result<(), RunError> {
        let unpriced = models.find(|model| self.limits_cost(unattended) && self.price_of(model).is_none());
        unpriced.map_or(Ok(()), |model| Err(RunError::NoPrice(model.to_owned())))
    }
}

impl Default for BudgetSettings {
    fn default() -> Self {
        Self {
            announce_budget: true,
            profile: DEFAULT_PROFILE.into(),
            timezone: Zone::default(),
            limits: Configured::default(),
        }
    }
}

impl Section for BudgetSettings {
    const ENV: &'static [EnvKey] = &[EnvKey("ODEK_ANNOUNCE_BUDGET", "announce_budget", EnvKind::Bool)];
    const PROJECT: &'static [ProjectKey] = &[
        ProjectKey("announce_budget", ProjectRule::Any),
        ProjectKey("limits.max_runtime_seconds", ProjectRule::Lower(0.0)),
        ProjectKey("limits.max_tool_calls", ProjectRule::Lower(0.0)),
        ProjectKey("limits.max_input_tokens", ProjectRule::Lower(0.0)),
        ProjectKey("limits.max_output_tokens", ProjectRule::Lower(0.0)),
        ProjectKey("limits.max_cost_usd", ProjectRule::Lower(0.0)),
    ];
}
