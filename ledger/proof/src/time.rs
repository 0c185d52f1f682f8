//! Instants, to the millisecond, written as RFC 3339 in UTC.

use std::{
    fmt,
    str::FromStr,
    time::{Duration, SystemTime},
};

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, civil::DateTime};

use crate::textual::{Expected, textual};

/// How far a signer's clock may be from the ledger's, in seconds.
pub const MAX_SKEW: u64 = 300;

/// Milliseconds since 1970.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(u64);

textual!(Time, r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$");

impl Time {
    /// The start of the year 9999, which keeps every time printable.
    const MAX: u64 = 253_370_764_800_000;

    /// The time `millis` after the start of 1970.
    pub fn from_millis(millis: u64) -> Self {
        Self(millis.min(Self::MAX))
    }

    /// Milliseconds since the start of 1970.
    pub fn millis(self) -> u64 {
        self.0
    }

    /// `seconds` later.
    pub fn plus(self, seconds: u64) -> Self {
        Self::from_millis(self.0.saturating_add(seconds.saturating_mul(1000)))
    }

    /// Reads a time as people type one: with a zone or in UTC, a date for its start, or a length
    /// of time before `now`.
    pub fn typed(text: &str, now: Self) -> Result<Self, Expected> {
        let text = text.trim();
        let in_utc = || {
            format!(
                "{}Z",
                text.trim_end_matches(" UTC").parse::<DateTime>().ok()?
            )
            .parse()
            .ok()
        };
        // A bare number is as likely a year as a count of seconds.
        let before = || {
            let text =
                Some(text.trim_end_matches(" ago")).filter(|text| text.parse::<u64>().is_err())?;
            Some(Self(
                now.0.saturating_sub(length(text).ok()?.as_millis() as u64),
            ))
        };
        let time = text.parse().ok().or_else(in_utc).or_else(before);
        time.ok_or(Expected("a length of time ago such as 2h or 30d, a date such as 2030-01-31, or a time such as 2030-01-31T09:00:00Z"))
    }

    /// The time in UTC, by a `strftime` pattern.
    pub fn format(self, pattern: &str) -> String {
        let time = Timestamp::from_millisecond(self.0.cast_signed()).unwrap_or_default();
        jiff::fmt::strtime::format(pattern, time).unwrap_or_default()
    }

    /// Whole seconds since `earlier`, or zero if it is later.
    pub fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0) / 1000
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        let elapsed = time.duration_since(SystemTime::UNIX_EPOCH);
        Self::from_millis(u64::try_from(elapsed.unwrap_or_default().as_millis()).unwrap_or(0))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = Timestamp::from_millisecond(self.0.cast_signed()).map_err(|_| fmt::Error)?;
        write!(f, "{time:.3}")
    }
}

impl FromStr for Time {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        let time = text.parse::<Timestamp>().ok();
        time.and_then(|time| u64::try_from(time.as_millisecond()).ok())
            .map(Self::from_millis)
            .ok_or(Expected("a time such as 2030-01-31T09:00:00Z"))
    }
}

/// Reads `90`, which is seconds, or `90s`, `15m`, `1h 30m`, `30d` and the like.
pub fn length(text: &str) -> Result<Duration, Expected> {
    let span = || {
        text.parse::<Span>()
            .ok()?
            .to_duration(SpanRelativeTo::days_are_24_hours())
            .ok()
    };
    let length = text
        .parse()
        .map(SignedDuration::from_secs)
        .ok()
        .or_else(span);
    let length = length
        .filter(SignedDuration::is_positive)
        .map(SignedDuration::unsigned_abs);
    length.ok_or(Expected("a length of time, such as 90s, 15m, 12h or 30d"))
}

/// `seconds` in the largest unit that divides it, such as `90s` or `30d`, and `none` for zero.
pub fn exact(seconds: u64) -> String {
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let unit = units
        .into_iter()
        .find(|(size, _)| seconds.is_multiple_of(*size));
    match unit.unwrap_or((1, 's')) {
        _ if seconds == 0 => "none".into(),
        (size, unit) => format!("{}{unit}", seconds / size),
    }
}

/// `seconds` in the largest unit of which there are two or more.
pub fn rough(seconds: u64) -> String {
    let units = [(86_400, "days"), (3600, "hours"), (60, "minutes")];
    let unit = units.into_iter().find(|(length, _)| seconds >= 2 * length);
    let (length, name) = unit.unwrap_or((1, if seconds == 1 { "second" } else { "seconds" }));
    format!("{} {name}", seconds / length)
}

/// The time in a version 7 UUID.
pub(crate) fn time_of(id: &uuid::Uuid) -> Time {
    Time::from_millis((id.as_u128() >> 80) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_past_time_is_read_however_it_is_typed() {
        let now = "2030-01-31T02:00:00Z".parse().unwrap();
        for text in [
            "2h",
            " 2 hours ago",
            "2030-01-31",
            "2030-01-31 00:00",
            "2030-01-31 00:00:00 UTC",
            "2030-01-31T01:00:00+01:00",
        ] {
            assert_eq!(
                Time::typed(text, now).unwrap().to_string(),
                "2030-01-31T00:00:00.000Z",
                "{text}"
            );
        }
        assert!(
            ["", "2030", "-2h", "31/01/2030", "2030-02-30"]
                .iter()
                .all(|text| Time::typed(text, now).is_err())
        );
    }
}
