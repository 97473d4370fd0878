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

impl Service {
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
        let first = u16::try_from(days).ok().filter(|days| (1..=MOST_DAYS).contains(days));
        let period = first.and_then(|days| Day::ago(&budget, days - 1)).zip(Day::ago(&budget, 0));
        let (first, today) =
            period.ok_or(ServiceError::OutOfRange { flag: "--days", most: MOST_DAYS.into() })?;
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
