//! Instants, to the millisecond, written as RFC 3339 in UTC.

use std::{fmt, str::FromStr, time::SystemTime};

use jiff::Timestamp;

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
