//! A run's limits, and what it has used of them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Usage;

/// A limit of 0 is no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub max_iterations: u32,
    pub max_parallel: usize,
    pub max_runtime_seconds: u64,
    pub max_tool_calls: u64,
    pub max_input_tokens: u64,
    pub max_output_tokens: u64,
    pub max_cost_usd: f64,
    /// Whether the model is told as its budgets run down.
    pub announce: bool,
    /// Whether messages that leave the window are summarised.
    pub compaction: bool,
}

/// What one model request cost, whether or not it brought a reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    pub provider: String,
    pub model: String,
    pub usage: Usage,
    /// Absent where no price is configured.
    pub cost_usd: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Limit {
    Iterations,
    Runtime,
    ToolCalls,
    InputTokens,
    OutputTokens,
    CostUsd,
    DailyTokens,
    DailyCostUsd,
    UnattendedDailyTokens,
    UnattendedDailyCostUsd,
}

/// How far one limit is used.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Gauge {
    pub limit: Limit,
    pub observed: f64,
    pub maximum: f64,
}

impl Limit {
    /// The unit, and the flag or setting that raises the limit.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Iterations => ("iterations", "--max-iter"),
            Self::Runtime => ("seconds", "--max-runtime"),
            Self::ToolCalls => ("tool calls", "--max-tool-calls"),
            Self::InputTokens => ("input tokens", "--max-input-tokens"),
            Self::OutputTokens => ("output tokens", "--max-output-tokens"),
            Self::CostUsd => ("USD", "--max-cost-usd"),
            Self::DailyTokens => ("tokens today", "`limits.daily.tokens`"),
            Self::DailyCostUsd => ("USD today", "`limits.daily.cost_usd`"),
            Self::UnattendedDailyTokens => {
                ("tokens today in unattended runs", "`limits.unattended_daily.tokens`")
            }
            Self::UnattendedDailyCostUsd => {
                ("USD today in unattended runs", "`limits.unattended_daily.cost_usd`")
            }
        }
    }

    /// The line that opens a partial summary.
    pub fn marker(self) -> &'static str {
        match self {
            Self::Iterations => "[Iteration budget reached — partial summary]",
            _ => "[Execution budget reached — partial summary]",
        }
    }
}

impl Gauge {
    pub fn of(limit: Limit, observed: f64, maximum: f64) -> Option<Self> {
        (maximum > 0.0).then_some(Self { limit, observed, maximum })
    }

    pub fn percent(&self) -> f64 {
        self.observed / self.maximum * 100.0
    }

    pub fn is_reached(&self) -> bool {
        self.observed >= self.maximum
    }

    pub fn complaint(&self) -> String {
        let name: &str = self.limit.into();
        format!("the {name} budget is used up: {self}; raise it with {}", self.limit.words().1)
    }
}

impl fmt::Display for Gauge {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scale = if self.limit == Limit::Runtime { 10.0 } else { 1e6 };
        write!(
            out,
            "{} of {} {}",
            (self.observed * scale).round() / scale,
            self.maximum,
            self.limit.words().0
        )
    }
}

#[derive(Debug, Default)]
pub struct Used {
    pub steps: u32,
    pub tool_calls: u64,
    pub usage: Usage,
    pub cost_usd: f64,
}

impl Used {
    /// One gauge for each limit that is set.
    pub fn gauges(&self, limits: &Limits, seconds: f64) -> impl Iterator<Item = Gauge> + use<> {
        let all = [
            Gauge::of(Limit::Runtime, seconds, limits.max_runtime_seconds as f64),
            Gauge::of(Limit::InputTokens, self.usage.input as f64, limits.max_input_tokens as f64),
            Gauge::of(Limit::OutputTokens, self.usage.output as f64, limits.max_output_tokens as f64),
            Gauge::of(Limit::CostUsd, self.cost_usd, limits.max_cost_usd),
            Gauge::of(Limit::ToolCalls, self.tool_calls as f64, limits.max_tool_calls as f64),
            Gauge::of(Limit::Iterations, self.steps.into(), limits.max_iterations.into()),
        ];
        all.into_iter().flatten()
    }
}
