//! When a job is due: cron lines and single instants, in a zone.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::civil::{self, DateTime};
use jiff::{Timestamp, ZonedDateTime};
use odek_core::{Time, preview};
use odek_runtime::Zone;

use crate::ScheduleError;

const LONGEST_LINE: usize = 512;

pub enum Timing {
    Cron {
        cron: Box<Cron>,
        zone: Zone,
        /// It names times of day, as against an interval such as "every hour".
        is_fixed: bool,
    },
    Once(Time),
    /// It has no slots: webhooks start it.
    Triggered,
}

impl Timing {
    pub fn cron(text: &str, zone: Zone) -> Result<Self, ScheduleError> {
        let refuse = |fault: String| ScheduleError::Cron { text: preview(text, 80), fault };
        let fields: Vec<_> = text.split_whitespace().collect();
        let is_fixed = match fields[..] {
            _ if text.len() > LONGEST_LINE => return Err(refuse("it is too long".into())),
            [name] if name.starts_with('@') => !name.eq_ignore_ascii_case("@hourly"),
            [minute, hour, _, _, _] => !minute.starts_with('*') && !hour.starts_with('*'),
            _ => return Err(refuse(format!("it has {} fields, not 5", fields.len()))),
        };
        let rule = if is_fixed { FixedTimeRule::All } else { FixedTimeRule::NoWildcard };
        let parser =
            CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        let parser = parser.fixed_time_rule(rule).build();
        let cron = parser
            .parse(&fields.join(" ").replace("@midnight", "@daily"))
            .map_err(|error| refuse(bad_field(&parser, &fields).unwrap_or_else(|| error.to_string())))?;
        Ok(Self::Cron { cron: Box::new(cron), zone, is_fixed })
    }

    /// The first slot later than `time`.
    pub fn after(&self, time: Time) -> Option<Time> {
        match self {
            Self::Triggered => None,
            Self::Once(at) => (*at > time).then_some(*at),
            Self::Cron { cron, zone, .. } => {
                utc(&cron.find_next_occurrence(&zone.local(time), false).ok()?)
            }
        }
    }

    pub fn upcoming(&self, time: Time) -> impl Iterator<Item = Time> {
        std::iter::successors(self.after(time), |slot| self.after(*slot))
    }
}

/// The library's errors do not say where the fault is.
fn bad_field(parser: &CronParser, fields: &[&str]) -> Option<String> {
    const NAMES: [(&str, &str); 5] =
        [("minute", "0-59"), ("hour", "0-23"), ("day", "1-31"), ("month", "1-12"), ("weekday", "0-7")];
    let is_bad = |at: &usize| {
        let mut alone = ["*"; 5];
        alone[*at] = fields[*at];
        parser.parse(&alone.join(" ")).is_err()
    };
    let at = (0..5).filter(|_| fields.len() == 5).find(is_bad)?;
    Some(format!("the {} is `{}`, and must be within {}", NAMES[at].0, fields[at], NAMES[at].1))
}

pub(crate) fn utc(time: &ZonedDateTime) -> Option<Time> {
    Time::from_timestamp(time.timestamp().as_second(), 0)
}

/// A time as people write it. One without a date is the next such time of day.
pub fn instant(text: &str, zone: &Zone, now: Time) -> Result<Time, ScheduleError> {
    let text = text.trim();
    let in_zone = |local: DateTime| utc(&local.to_zoned_datetime(zone.resolved()).ok()?);
    let exact = || Time::from_timestamp(text.parse::<Timestamp>().ok()?.as_second(), 0);
    let dated = || in_zone(text.parse().ok().filter(|_| text.contains(':'))?);
    let of_day = || {
        let (time, today) = (civil::Time::strptime("%H:%M", text).ok()?, zone.local(now).date());
        [today, today.tomorrow().ok()?]
            .into_iter()
            .filter_map(|day| in_zone(day.to_datetime(time)))
            .find(|at| *at > now)
    };
    exact().or_else(dated).or_else(of_day).ok_or_else(|| ScheduleError::Time(preview(text, 80)))
}

#[cfg(test)]
pub(crate) mod tests {
    use jiff::tz::TimeZone;

    use super::*;

    pub fn berlin() -> Zone {
        TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap().into()
    }

    pub fn at(text: &str) -> Time {
        format!("{text}:00Z").replace(' ', "T").parse().unwrap()
    }

    fn assert_slots(line: &str, from: &str, expected: &[&str]) {
        let found: Vec<_> =
            Timing::cron(line, berlin()).unwrap().upcoming(at(from)).take(expected.len()).collect();
        assert_eq!(found, expected.iter().map(|slot| at(slot)).collect::<Vec<_>>(), "{line}");
    }

    #[test]
    fn a_weekday_job_keeps_its_local_time_over_the_weekend_on_which_the_clocks_change() {
        assert_slots("0 9 * * 1-5", "2026-10-23 06:00", &["2026-10-23 07:00", "2026-10-26 08:00"]);
    }

    #[test]
    fn sunday_has_three_names() {
        for line in ["0 9 * * 0", "0 9 * * 7", "0 9 * * SUN", "0 9 * * sun"] {
            assert_slots(line, "2026-11-02 00:00", &["2026-11-08 08:00", "2026-11-15 08:00"]);
        }
    }

    #[test]
    fn a_skipped_time_runs_at_the_next_valid_moment_and_a_repeated_one_once() {
        for line in ["30 2,14 * * *", "30 2-14/12 * * *"] {
            assert_slots(line, "2026-03-28 23:00", &["2026-03-29 01:00", "2026-03-29 12:30"]);
            assert_slots(line, "2026-10-24 23:00", &["2026-10-25 00:30", "2026-10-25 13:30"]);
        }
        assert_slots(
            "@hourly",
            "2026-10-24 23:30",
            &["2026-10-25 00:00", "2026-10-25 01:00", "2026-10-25 02:00"],
        );
    }

    #[test]
    fn a_bad_line_is_refused_with_its_field() {
        for (line, fault) in
            [("0 25 * * *", "the hour is `25`"), ("0 7 * *", "4 fields"), ("*/0 * * * *", "minute")]
        {
            let error = Timing::cron(line, berlin()).err().unwrap().to_string();
            assert!(error.contains(fault) && error.contains("0 7 * * 1-5"), "{error}");
        }
    }

    #[test]
    fn times_are_read_as_people_write_them() {
        let read = |text| instant(text, &berlin(), at("2026-07-01 12:00")).ok();
        assert_eq!(read("18:00"), Some(at("2026-07-01 16:00")));
        assert_eq!(read("7:05"), Some(at("2026-07-02 05:05")));
        assert_eq!(read("2026-12-24 18:00"), Some(at("2026-12-24 17:00")));
        assert_eq!(read("2026-12-24T18:00:00-05:00"), Some(at("2026-12-24 23:00")));
        assert_eq!([read("2026-12-24"), read("2026-02-30 10:00"), read("soon")], [None; 3]);
    }
}
