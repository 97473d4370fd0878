//! `odek usage`.

use std::collections::BTreeMap;

use odek_core::Gauge;
use odek_models::AccountQuota;
use odek_runtime::{BudgetSettings, Day, Totals};
use odek_store::{Store, StoreError};

use crate::{Caller, Service, ServiceError};

const MOST_DAYS: u16 = 3660;

#[derive(Default)]
pub struct Spending {
    /// The first date covered, and the last.
    pub since: String,
    pub date: String,
    pub today: Totals,
    pub total: Totals,
    /// By `provider/model`.
    pub models: BTreeMap<String, Totals>,
    pub caps: Vec<Gauge>,
    pub quotas: Vec<AccountQuota>,
}

/// What was spent, by each of four things. What no job has spent is not among the jobs.
#[derive(Default, serde::Serialize)]
pub struct Stats {
    pub since: String,
    pub total: Totals,
    pub days: BTreeMap<String, Totals>,
    pub models: BTreeMap<String, Totals>,
    pub profiles: BTreeMap<String, Totals>,
    pub jobs: BTreeMap<String, Totals>,
}

fn period(budget: &BudgetSettings, days: u32) -> Result<(Day, Day), ServiceError> {
    let first = u16::try_from(days).ok().filter(|days| (1..=MOST_DAYS).contains(days));
    let period = first.and_then(|days| Day::ago(budget, days - 1)).zip(Day::ago(budget, 0));
    period.ok_or(ServiceError::OutOfRange { flag: "--days", most: MOST_DAYS.into() })
}

impl Service {
    pub async fn stats(&self, caller: Caller, days: u32) -> Result<Stats, ServiceError> {
        let budget = BudgetSettings::read(&mut self.sources(caller.clone(), &caller.directory)?)?;
        let ((first, today), zone) =
            (period(&budget, days)?, odek_runtime::Zone::from(budget.timezone.resolved()));
        let mut stats = Stats { since: first.date, ..Stats::default() };
        let read = move |store: &Store| {
            store.ledger().each(
                first.start,
                today.end,
                |odek_store::Charge { at, profile, job, spend, .. }| {
                    let Stats { total, days, models, profiles, jobs, .. } = &mut stats;
                    let model = format!("{}/{}", spend.provider, spend.model);
                    let groups = [
                        (days, Some(zone.local(at).date().to_string())),
                        (models, Some(model)),
                        (profiles, Some(profile)),
                        (jobs, job),
                    ];
                    let totals =
                        groups.into_iter().filter_map(|(group, name)| Some(group.entry(name?).or_default()));
                    totals.chain([total]).for_each(|totals| totals.add(&spend));
                },
            )?;
            Ok(stats)
        };
        self.off_thread(read).await
    }

    pub async fn spending(&self, caller: Caller, days: u32) -> Result<Spending, ServiceError> {
        let tallied = self.own_spending(caller.clone(), days).await?;
        Ok(Spending {
            quotas: self.runtime.models().quotas(self.providers(caller)?.setting()).await,
            ..tallied
        })
    }

    /// It asks no provider for its quota.
    pub async fn own_spending(&self, caller: Caller, days: u32) -> Result<Spending, ServiceError> {
        let mut providers = self.providers(caller)?;
        let budget = BudgetSettings::read(&mut providers.sources)?;
        let (first, today) = period(&budget, days)?;
        self.off_thread(move |store| tally(store, &budget, first, today)).await
    }
}

fn tally(store: &Store, budget: &BudgetSettings, first: Day, today: Day) -> Result<Spending, StoreError> {
    let mut found = Spending { since: first.date, date: today.date, ..Spending::default() };
    let mut pools = [Totals::default(); 2];
    store.ledger().each(first.start, today.end, |charge| {
        let spend = &charge.spend;
        found.total.add(spend);
        found.models.entry(format!("{}/{}", spend.provider, spend.model)).or_default().add(spend);
        if charge.at >= today.start {
            found.today.add(spend);
            if charge.profile == budget.profile {
                pools[usize::from(charge.unattended)].add(spend);
            }
        }
    })?;
    found.caps = [pools[0].gauges(budget, false), pools[1].gauges(budget, true)].concat();
    Ok(found)
}
