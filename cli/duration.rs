//! Lengths and points of time, as people type them.

use std::time::Duration;

use consent_core::{Expected, Time};
use consent_ledger::now;
use jiff::{SignedDuration, Span, SpanRelativeTo};

/// Reads `90`, which is seconds, or `90s`, `15m`, `1h 30m`, `30d` and the like.
pub fn parse(text: &str) -> Result<Duration, Expected> {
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

/// Reads a time, a date (its start, in UTC), or a length of time from now.
pub fn parse_end(text: &str) -> Result<Time, Expected> {
    let from_now = |length: Duration| {
        Time::from_millis(now().millis().saturating_add(length.as_millis() as u64))
    };
    (text
        .parse()
        .or_else(|_| format!("{text}T00:00:00Z").parse()))
    .or_else(|_: Expected| parse(text).map(from_now))
    .map_err(|_| {
        Expected("a length of time such as 30d, a date such as 2030-01-31, or an RFC 3339 time")
    })
}

/// `seconds` in the largest unit of which there are two or more.
pub fn rough(seconds: u64) -> String {
    let units = [(86_400, "days"), (3600, "hours"), (60, "minutes")];
    let unit = units.into_iter().find(|(length, _)| seconds >= 2 * length);
    let (length, name) = unit.unwrap_or((1, if seconds == 1 { "second" } else { "seconds" }));
    format!("{} {name}", seconds / length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_and_dates_are_read_as_typed() {
        for (text, seconds) in [
            ("90", 90),
            ("15m", 900),
            ("1h 30m", 5400),
            ("2w", 1_209_600),
        ] {
            assert_eq!(parse(text), Ok(Duration::from_secs(seconds)));
        }
        assert!(parse("0").is_err() && parse("-1d").is_err() && parse("soon").is_err());
        assert_eq!(
            parse_end("2030-01-31").unwrap().to_string(),
            "2030-01-31T00:00:00.000Z"
        );
    }
}
