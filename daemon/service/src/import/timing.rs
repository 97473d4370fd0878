//! Other programs' ways to say when a job runs.

use odek_core::Time;
use serde_json::Value;

use super::found::{spelled, words};

/// The cron line that fires as often, if the clock divides evenly by it.
pub(super) fn every(seconds: u64) -> Result<String, String> {
    let (minutes, hours) = (seconds / 60, seconds / 3600);
    match seconds {
        86_400 => Ok("0 0 * * *".into()),
        604_800 => Ok("0 0 * * 1".into()),
        3600.. if seconds.is_multiple_of(3600) && 24_u64.is_multiple_of(hours) => {
            Ok(format!("0 */{hours} * * *"))
        }
        60.. if seconds.is_multiple_of(60) && 60_u64.is_multiple_of(minutes) => {
            Ok(format!("*/{minutes} * * * *"))
        }
        _ => Err(format!("no cron line runs every {seconds} seconds")),
    }
}

pub(super) const BY_THE_CLOCK: &str = "its interval is now counted from midnight";

/// RFC 3339, or milliseconds since 1970.
pub(super) fn instant(value: &Value) -> Result<Time, String> {
    let read = words(value)
        .and_then(|text| text.parse().ok())
        .or_else(|| Time::from_timestamp_millis(value.as_i64()?));
    read.ok_or_else(|| format!("`{}` is not a time with a zone", spelled(value)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_an_interval_that_divides_the_clock_becomes_a_cron_line() {
        assert_eq!(super::every(900).unwrap(), "*/15 * * * *");
        assert_eq!(super::every(7200).unwrap(), "0 */2 * * *");
        assert!(
            [0, 30, 420, 5400, 18_000, 172_800].into_iter().all(|seconds| super::every(seconds).is_err())
        );
    }
}
