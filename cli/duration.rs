//! Lengths and points of time, as people type them.

use std::time::Duration;

use consent_ledger::now;
pub use consent_proof::time::{length as parse, rough};
use consent_proof::{Expected, Time};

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

/// Reads a time, a date, or a length of time before now.
pub fn parse_past(text: &str) -> Result<Time, Expected> {
    Time::typed(text, now())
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
