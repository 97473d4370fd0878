//! Today's spending by all runs. Attended and unattended runs have a cap each, so that neither
//! can starve the other.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use chrono::Utc;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, ZonedDateTime};
use odek_core::{Gauge, Limit, Spend, Time, Usage};
use odek_store::{Charge, Store, StoreError};

use super::BudgetSettings;
use crate::Presence;

const WARNING_PERCENT: f64 = 80.0;

/// A calendar day in some zone, which is not always 24 hours long.
#[derive(Debug, Clone, PartialEq)]
pub struct Day {
    pub date: String,
    pub start: Time,
    pub end: Time,
}

impl Day {
    pub fn ago(settings: &BudgetSettings, days: u16) -> Option<Self> {
        Self::before(Utc::now(), settings.timezone.resolved(), days)
    }

    fn before(now: Time, zone: TimeZone, days: u16) -> Option<Self> {
        let today = Timestamp::from_second(now.timestamp()).ok()?.to_zoned_datetime(zone.clone()).date();
        let date = today.checked_sub(i64::from(days).days()).ok()?;
        let instant = |zoned: ZonedDateTime| Time::from_timestamp(zoned.timestamp().as_second(), 0);
        let (start, end) =
            (date.to_zoned_datetime(zone.clone()).ok()?, date.tomorrow().ok()?.to_zoned_datetime(zone).ok()?);
        Some(Self { date: date.to_string(), start: instant(start)?, end: instant(end)? })
    }
}

#[derive(Debug, Clone, Copy, Default, serde::Serialize)]
pub struct Totals {
    pub requests: u64,
    pub usage: Usage,
    /// Absent if no request had a price.
    pub cost_usd: Option<f64>,
}

impl Totals {
    pub fn add(&mut self, spend: &Spend) {
        self.requests += 1;
        self.usage += spend.usage;
        self.cost_usd = self.cost_usd.into_iter().chain(spend.cost_usd).reduce(|sum, cost| sum + cost);
    }

    /// Against each cap that is set.
    pub fn gauges(&self, settings: &BudgetSettings, unattended: bool) -> Vec<Gauge> {
        let (tokens, dollars) = settings.daily_cap(unattended);
        let names = if unattended {
            (Limit::UnattendedDailyTokens, Limit::UnattendedDailyCostUsd)
        } else {
            (Limit::DailyTokens, Limit::DailyCostUsd)
        };
        let tokens =
            Gauge::of(names.0, self.usage.input.saturating_add(self.usage.output) as f64, tokens as f64);
        tokens.into_iter().chain(Gauge::of(names.1, self.cost_usd.unwrap_or(0.0), dollars)).collect()
    }
}

pub(crate) struct Daily {
    store: Store,
    /// Read from the ledger when a cap first needs it.
    today: Mutex<HashMap<String, Today>>,
}

struct Today {
    zone: Option<String>,
    day: Day,
    /// Attended, then unattended.
    totals: [Totals; 2],
    /// Each cap that has been reported: as used up or only nearly, and to whom.
    told: Vec<(Limit, bool, Option<Presence>)>,
}

impl Daily {
    pub fn new(store: Store) -> Self {
        Self { store, today: Mutex::default() }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Today>> {
        self.today.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, charge: &Charge) -> Result<(), StoreError> {
        let mut today = self.lock();
        if let Some(today) = today.get_mut(&charge.profile) {
            today.totals[usize::from(charge.unattended)].add(&charge.spend);
        }
        self.store.ledger().add(charge)
    }

    pub fn gauges(&self, settings: &BudgetSettings, unattended: bool) -> Result<Vec<Gauge>, StoreError> {
        if settings.daily_cap(unattended) == (0, 0.0) {
            return Ok(Vec::new());
        }
        self.with_today(settings, |today| today.totals[usize::from(unattended)].gauges(settings, unattended))
    }

    /// Nobody watches a detached run, so the next job and the next attended run hear of its caps too.
    pub fn news(&self, settings: &BudgetSettings, presence: Presence) -> Result<Vec<String>, StoreError> {
        let unattended = presence.is_unattended();
        self.with_today(settings, |today| {
            let pools = [false, true].into_iter().filter(|pool| *pool || !unattended);
            let gauges: Vec<_> =
                pools.flat_map(|pool| today.totals[usize::from(pool)].gauges(settings, pool)).collect();
            let mut news = Vec::new();
            for gauge in gauges.into_iter().filter(|gauge| gauge.percent() >= WARNING_PERCENT) {
                let report = (gauge.limit, gauge.is_reached(), unattended.then_some(presence));
                if !today.told.contains(&report) {
                    today.told.push(report);
                    let nearly =
                        || format!("{:.0}% of a daily cap is used: {gauge}", gauge.percent().floor());
                    news.push(if gauge.is_reached() {
                        format!("runs are being stopped: {}", gauge.complaint())
                    } else {
                        nearly()
                    });
                }
            }
            news
        })
    }

    fn with_today<T: Default>(
        &self,
        settings: &BudgetSettings,
        look: impl FnOnce(&mut Today) -> T,
    ) -> Result<T, StoreError> {
        let (mut today, now, zone) = (self.lock(), Utc::now(), settings.timezone.name());
        let is_current =
            |today: &Today| today.zone.as_deref() == zone && (today.day.start..today.day.end).contains(&now);
        if !today.get(&settings.profile).is_some_and(is_current) {
            let Some(day) = Day::ago(settings, 0) else { return Ok(T::default()) };
            let mut totals = [Totals::default(); 2];
            self.store.ledger().each(day.start, day.end, |charge| {
                if charge.profile == settings.profile {
                    totals[usize::from(charge.unattended)].add(&charge.spend)
                }
            })?;
            today.insert(
                settings.profile.clone(),
                Today { zone: zone.map(str::to_owned), day, totals, told: Vec::new() },
            );
        }
        Ok(today.get_mut(&settings.profile).map(look).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_runs_from_local_midnight_to_local_midnight_across_a_clock_change() {
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let day = Day::before("2026-10-25T22:30:00Z".parse().unwrap(), berlin, 0).unwrap();
        let expected =
            ["2026-10-24T22:00:00Z", "2026-10-25T23:00:00Z"].map(|time| time.parse::<Time>().unwrap());
        assert_eq!((day.date.as_str(), [day.start, day.end]), ("2026-10-25", expected));
    }
}
