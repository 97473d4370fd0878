//! One budget for all of a loop's runs. What is spent is read from their journals, so no restart renews it,
//! and noted, so that deleting a session does not either.

use std::collections::BTreeMap;

use odek_runtime::BudgetSettings;
use odek_settings::{EnvKey, ProjectKey, Section, stored};
use odek_store::Store;
use serde::{Deserialize, Serialize};

use super::plan::Plan;
use crate::LoopError;
use crate::state::Book;
use crate::transcript::Transcript;

const NOTES_VERSION: u32 = 1;

/// An absent limit, or one of 0, is none. The names are those of a run's `limits`.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Budget {
    pub max_input_tokens: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub max_cost_usd: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Spent {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: f64,
}

#[derive(Default, Serialize, Deserialize)]
struct Notes {
    sessions: BTreeMap<String, Spent>,
}

/// The limits that each run has anyway.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RunLimits {
    pub limits: Budget,
}

impl Section for RunLimits {
    const ENV: &'static [EnvKey] = BudgetSettings::ENV;
    const PROJECT: &'static [ProjectKey] = BudgetSettings::PROJECT;
}

impl Spent {
    pub(crate) fn add(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cost_usd += more.cost_usd;
    }

    pub(super) fn by(book: &Book, plan: Option<&Plan>, store: &Store) -> Result<Self, LoopError> {
        let iterations = 0..=book.state()?.current_iteration;
        let workers = iterations.filter_map(|iteration| Some(plan?.worker_session(iteration)));
        let path = book.place.spent();
        let Notes { sessions: noted } =
            stored::read(&path, NOTES_VERSION).map_err(LoopError::io("use", &path))?.unwrap_or_default();
        let (mut each, mut spent) = (noted.clone(), Self::default());
        for session in workers.chain(book.reviewers().cloned()) {
            each.extend(Transcript::read(store, &session)?.map(|transcript| (session, transcript.spent)));
        }
        if each != noted {
            stored::write(&path, NOTES_VERSION, &Notes { sessions: each.clone() })
                .map_err(LoopError::io("write", &path))?;
        }
        each.into_values().for_each(|more| spent.add(more));
        Ok(spent)
    }
}

impl Budget {
    pub(super) fn or(self, earlier: Self) -> Self {
        Self {
            max_input_tokens: self.max_input_tokens.or(earlier.max_input_tokens),
            max_output_tokens: self.max_output_tokens.or(earlier.max_output_tokens),
            max_cost_usd: self.max_cost_usd.or(earlier.max_cost_usd),
        }
    }

    pub(super) fn less(self, spent: Spent) -> Result<Self, LoopError> {
        Ok(Self {
            max_input_tokens: left(self.max_input_tokens, spent.input_tokens, "--max-input-tokens")?,
            max_output_tokens: left(self.max_output_tokens, spent.output_tokens, "--max-output-tokens")?,
            max_cost_usd: left(self.max_cost_usd, spent.cost_usd, "--max-cost-usd")?,
        })
    }

    /// What a loop has left never lifts a run's own limits.
    pub(super) fn within(self, run: Self) -> Self {
        Self {
            max_input_tokens: lower(self.max_input_tokens, run.max_input_tokens),
            max_output_tokens: lower(self.max_output_tokens, run.max_output_tokens),
            max_cost_usd: lower(self.max_cost_usd, run.max_cost_usd),
        }
    }
}

fn set<T: Default + PartialOrd>(limit: Option<T>) -> Option<T> {
    limit.filter(|limit| *limit > T::default())
}

fn left<T>(limit: Option<T>, spent: T, flag: &'static str) -> Result<Option<T>, LoopError>
where
    T: Default + PartialOrd + std::ops::Sub<Output = T>,
{
    match set(limit) {
        Some(limit) if spent >= limit => Err(LoopError::Exhausted(flag)),
        limit => Ok(limit.map(|limit| limit - spent)),
    }
}

fn lower<T: Copy + Default + PartialOrd>(own: Option<T>, other: Option<T>) -> Option<T> {
    let lowest =
        set(own).into_iter().chain(set(other)).reduce(|own, other| if other < own { other } else { own });
    // Never absent, or a resumed run would keep a limit that has since been lifted.
    lowest.or(Some(T::default()))
}
