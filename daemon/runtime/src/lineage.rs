//! A run's place among those that it delegates to and those above it. They share its budget and end with it.

use std::iter::successors;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use odek_core::{Gauge, Limit, Limits, Record, Spend, Used};
use odek_policy::Mandate;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::checkpoint::Checkpoint;

#[derive(Default)]
pub struct Lineage {
    above: Option<Arc<Lineage>>,
    /// Absent for a run that the user has started.
    pub mandate: Option<Mandate>,
    /// Asks a child to end. It is cancelled for all below a run that does.
    pub stop: CancellationToken,
    /// The run does not end before these have.
    pub children: TaskTracker,
    /// Whether the model has yet to get the report of one of them.
    pub has_unread: AtomicBool,
    /// Only the topmost run has one.
    pub(crate) checkpoint: OnceLock<Checkpoint>,
    /// Its trace and its span, if it is exported.
    pub(crate) span: OnceLock<(u128, u64)>,
    account: Mutex<Account>,
    pub(crate) recorded: tokio::sync::Notify,
}

#[derive(Default)]
struct Account {
    limits: Limits,
    /// By the run and all below it.
    used: Used,
    /// Whether the run's own journal may not show all of that.
    is_shared: bool,
    unrecorded: Vec<Record>,
}

impl Lineage {
    pub fn below(above: Option<&Arc<Self>>, mandate: Mandate) -> Self {
        let stop = above.map(|above| above.stop.child_token()).unwrap_or_default();
        Self { above: above.cloned(), mandate: Some(mandate), stop, ..Self::default() }
    }

    pub(crate) fn top(&self) -> &Self {
        self.above.as_deref().map_or(self, Self::top)
    }

    pub(crate) fn is_top(&self) -> bool {
        self.above.is_none()
    }

    pub(crate) fn span_above(&self) -> Option<(u128, u64)> {
        self.above.as_ref()?.span.get().copied()
    }

    fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Its own first.
    fn accounts(&self) -> impl Iterator<Item = MutexGuard<'_, Account>> {
        successors(Some(self), |run| run.above.as_deref()).map(Self::account)
    }

    /// The run's journal gets it before its next record of a result.
    pub fn record(&self, record: Record) {
        self.account().unrecorded.push(record);
        self.recorded.notify_one();
    }

    pub(crate) fn take_records(&self) -> Vec<Record> {
        std::mem::take(&mut self.account().unrecorded)
    }

    pub(crate) fn open(&self, limits: Limits) {
        self.account().limits = limits;
        self.accounts().skip(1).for_each(|mut above| above.is_shared = true);
    }

    pub(crate) fn charge(&self, spend: &Spend) {
        for (height, mut account) in self.accounts().enumerate() {
            account.used.usage += spend.usage;
            account.used.cost_usd += spend.cost_usd.unwrap_or(0.0);
            account.unrecorded.extend((height > 0).then(|| Record::Spent(spend.clone())));
        }
    }

    fn reached(&self, is_wanted: impl Fn(Limit) -> bool) -> Option<Gauge> {
        let mut gauges = self
            .accounts()
            .filter(|account| account.is_shared)
            .flat_map(|account| account.used.gauges(&account.limits, 0.0));
        gauges.find(|gauge| is_wanted(gauge.limit) && gauge.is_reached())
    }

    /// The shared limit that allows no further request.
    pub(crate) fn exhausted(&self) -> Option<Gauge> {
        self.reached(|limit| limit != Limit::ToolCalls)
    }

    /// The run's own limit that this much more would pass.
    pub(crate) fn overdrawn_by(&self, mut usage: odek_core::Usage, cost_usd: f64) -> Option<Gauge> {
        let Account { limits, used, .. } = &*self.account();
        usage += used.usage;
        Used { usage, cost_usd: used.cost_usd + cost_usd, ..Used::default() }
            .gauges(limits, 0.0)
            .find(Gauge::is_reached)
    }

    pub(crate) fn output_left(&self) -> Option<u64> {
        let Account { limits, used, .. } = &*self.account();
        (limits.max_output_tokens > 0).then(|| limits.max_output_tokens.saturating_sub(used.usage.output))
    }

    /// The shared limit that allows no further call.
    pub fn out_of_calls(&self) -> Option<Gauge> {
        self.reached(|limit| limit == Limit::ToolCalls)
    }

    pub(crate) fn count_call(&self) {
        self.accounts().for_each(|mut account| account.used.tool_calls += 1);
    }
}

#[cfg(test)]
mod tests {
    use odek_core::Usage;
    use odek_policy::Class;

    use super::*;

    const CLASSES: [Class; 6] = [
        Class::Safe,
        Class::LocalWrite,
        Class::NetworkEgress,
        Class::CodeExecution,
        Class::Destructive,
        Class::Blocked,
    ];
    const MOST_TOKENS: u64 = 20;

    fn tree(random: &mut fastrand::Rng) -> Vec<Arc<Lineage>> {
        let mut runs = vec![Arc::<Lineage>::default()];
        for _ in 0..random.usize(1..12) {
            let above = &runs[random.usize(..runs.len())];
            let mandate = above
                .mandate
                .unwrap_or(Mandate::WHOLE)
                .narrowed(random.u8(..4) > 0, CLASSES[random.usize(..6)]);
            runs.push(Lineage::below(Some(above), mandate).into());
        }
        for run in &runs {
            run.open(Limits {
                max_input_tokens: random.u64(..4) * 70,
                max_tool_calls: random.u64(..4) * 5,
                ..Limits::default()
            });
        }
        runs
    }

    #[test]
    fn no_tree_of_delegations_gains_trust_risk_or_budget_or_outlives_its_root() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let runs = tree(&mut random);
            for _ in 0..100 {
                let (run, usage) = (
                    &runs[random.usize(..runs.len())],
                    Usage { input: random.u64(1..=MOST_TOKENS), ..Usage::default() },
                );
                if run.exhausted().is_none() {
                    run.charge(&Spend {
                        provider: String::new(),
                        model: String::new(),
                        usage,
                        cost_usd: None,
                    });
                }
                run.out_of_calls().is_none().then(|| run.count_call());
            }
            for (run, above) in runs.iter().filter_map(|run| Some((run, run.above.as_ref()?))) {
                let (own, given) = (run.mandate.unwrap(), above.mandate.unwrap_or(Mandate::WHOLE));
                assert!(own.is_trusted <= given.is_trusted && own.depth == given.depth + 1);
                assert!(
                    CLASSES
                        .iter()
                        .all(|class| own.refusal(*class).is_some() || given.refusal(*class).is_none())
                );
                let Account { limits, used, .. } = &*above.account();
                // The request that reaches a limit has been paid for.
                assert!(
                    limits.max_input_tokens == 0 || used.usage.input < limits.max_input_tokens + MOST_TOKENS
                );
                assert!(limits.max_tool_calls == 0 || used.tool_calls <= limits.max_tool_calls);
                assert!(run.account().used.usage.input <= used.usage.input);
            }
            runs[0].stop.cancel();
            assert!(runs.iter().all(|run| run.stop.is_cancelled()));
        }
    }
}
