//! Which slot a job waits for, and what becomes of it. The time is passed in; nothing here has an effect.

use chrono::TimeDelta;
use jiff::civil::DateTime;
use odek_core::Time;
use serde::{Deserialize, Serialize};

use crate::Timing;
use crate::timing::utc;

/// A slot that is later than this counts as missed.
const GRACE: TimeDelta = TimeDelta::hours(1);
/// A clock that goes back further was wrong, and so was what it planned.
const WRONG_CLOCK: TimeDelta = TimeDelta::days(1);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Plan {
    /// What the job's timing was when this was planned.
    basis: String,
    pub due: Option<Time>,
    /// The same on the wall clock, which is what stays when the owner changes zone.
    local: Option<DateTime>,
    pub made: Time,
    /// A change of zone has moved it, which is no reason to miss it.
    is_moved: bool,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Verdict {
    /// The first of the slots that will not be run.
    pub missed: Option<Time>,
    pub run: Option<Time>,
}

impl Plan {
    fn new(basis: String, timing: &Timing, due: Option<Time>, now: Time) -> Self {
        let local = match timing {
            Timing::Cron { zone, is_fixed: true, .. } => due.map(|due| zone.local(due).datetime()),
            _ => None,
        };
        Self { basis, due, local, made: now, is_moved: false }
    }

    /// The plan for a job as it is now. An unchanged job keeps its slot, even one that has passed.
    pub fn settle(old: Option<&Self>, basis: String, timing: &Timing, now: Time) -> Self {
        let old = old.filter(|old| old.basis == basis);
        match (old, timing) {
            (Some(old), Timing::Once(_) | Timing::Triggered) => old.clone(),
            (None, Timing::Triggered) => Self::new(basis, timing, None, now),
            (None, Timing::Once(at)) => Self::new(basis, timing, Some(*at), now),
            (Some(old), Timing::Cron { zone, .. }) if old.made < now + WRONG_CLOCK => {
                let moved =
                    old.local.zip(old.due).filter(|(local, due)| zone.local(*due).datetime() != *local);
                let due = moved.and_then(|(local, _)| utc(&local.to_zoned_datetime(zone.resolved()).ok()?));
                Self {
                    is_moved: old.is_moved || due.is_some_and(|due| due <= now),
                    due: due.or(old.due),
                    ..old.clone()
                }
            }
            (_, Timing::Cron { .. }) => Self::new(basis, timing, timing.after(now), now),
        }
    }

    /// Deals with every slot up to `now`, of which one at most is run.
    pub fn advance(&mut self, timing: &Timing, catches_up: bool, now: Time) -> Verdict {
        let Some(due) = self.due.filter(|due| *due <= now) else { return Verdict::default() };
        let is_stale = now - due > GRACE;
        let later = timing.upcoming(due.max(now - GRACE)).take_while(|slot| *slot <= now).last();
        // A reminder has no next time.
        let runs_late = catches_up || self.is_moved || matches!(timing, Timing::Once(_));
        let run = later.or((!is_stale || runs_late).then_some(due));
        *self = Self::new(std::mem::take(&mut self.basis), timing, timing.after(now), now);
        Verdict { missed: (run != Some(due) && !runs_late).then_some(due), run }
    }
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;
    use odek_runtime::Zone;

    use super::*;
    use crate::timing::tests::{at, berlin};

    fn daily(zone: Zone) -> Timing {
        Timing::cron("0 9 * * *", zone).unwrap()
    }

    fn new_york() -> Zone {
        TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap().into()
    }

    /// As after a restart.
    fn reloaded(plan: &Plan, timing: &Timing, now: &str) -> Plan {
        let stored: Plan = serde_json::from_value(serde_json::json!(plan)).unwrap();
        Plan::settle(Some(&stored), "same".into(), timing, at(now))
    }

    fn planned(timing: &Timing) -> Plan {
        Plan::settle(None, "same".into(), timing, at("2026-07-01 06:55"))
    }

    fn verdict(missed: Option<&str>, run: Option<&str>) -> Verdict {
        Verdict { missed: missed.map(at), run: run.map(at) }
    }

    #[test]
    fn a_slot_runs_once_whatever_the_ticks_restarts_and_steps_of_the_clock() {
        let timing = daily(berlin());
        let mut plan = planned(&timing);
        assert_eq!(
            plan.advance(&timing, true, at("2026-07-01 07:00") - TimeDelta::milliseconds(1)),
            verdict(None, None)
        );
        assert_eq!(
            plan.advance(&timing, true, at("2026-07-01 07:00")),
            verdict(None, Some("2026-07-01 07:00"))
        );
        for now in ["2026-07-01 07:00", "2026-07-01 07:30", "2026-07-01 06:50", "2026-07-01 07:00"] {
            plan = reloaded(&plan, &timing, now);
            assert_eq!(plan.advance(&timing, true, at(now)), verdict(None, None), "{now}");
        }
    }

    #[test]
    fn slots_missed_while_down_are_reported_or_caught_up_once() {
        let (timing, slot) = (daily(berlin()), Some("2026-07-01 07:00"));
        for (now, catches_up, expected) in [
            ("2026-07-01 07:40", false, verdict(None, slot)),
            ("2026-07-01 12:00", false, verdict(slot, None)),
            ("2026-07-04 12:00", true, verdict(None, slot)),
            ("2026-07-04 07:10", false, verdict(slot, Some("2026-07-04 07:00"))),
            ("2026-07-04 07:10", true, verdict(None, Some("2026-07-04 07:00"))),
        ] {
            let mut plan = reloaded(&planned(&timing), &timing, now);
            assert_eq!(plan.advance(&timing, catches_up, at(now)), expected, "{now}");
            assert_eq!(plan.advance(&timing, catches_up, at(now)), verdict(None, None));
        }
    }

    #[test]
    fn a_reminder_runs_however_late_and_never_again() {
        let timing = Timing::Once(at("2026-07-01 07:00"));
        let mut plan = reloaded(&planned(&timing), &timing, "2026-07-04 12:00");
        assert_eq!(
            plan.advance(&timing, false, at("2026-07-04 12:00")),
            verdict(None, Some("2026-07-01 07:00"))
        );
        assert_eq!(reloaded(&plan, &timing, "2026-06-01 00:00").due, None);
    }

    #[test]
    fn flying_west_does_not_repeat_the_day_and_flying_east_does_not_lose_it() {
        let mut plan = planned(&daily(berlin()));
        plan.advance(&daily(berlin()), false, at("2026-07-01 07:00"));
        let west = reloaded(&plan, &daily(new_york()), "2026-07-01 10:00");
        assert_eq!(west.due, Some(at("2026-07-02 13:00")));
        let mut east = reloaded(&west, &daily(berlin()), "2026-07-02 10:00");
        assert_eq!(
            east.advance(&daily(berlin()), false, at("2026-07-02 10:00")),
            verdict(None, Some("2026-07-02 07:00"))
        );
    }

    #[test]
    fn a_clock_that_was_years_ahead_does_not_silence_the_job() {
        let timing = daily(berlin());
        let mut plan = planned(&timing);
        plan.advance(&timing, false, at("2036-01-01 00:00"));
        assert_eq!(reloaded(&plan, &timing, "2026-07-01 12:00").due, Some(at("2026-07-02 07:00")));
    }
}
