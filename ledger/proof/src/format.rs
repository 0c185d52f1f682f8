//! The versions of the ledger's format.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Expected;

/// What a ledger may hold, and the rules by which its entries replay. The signed policy sets it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub enum Format {
    /// That of consent 0.1.0.
    #[default]
    One = 1,
    /// That of a new ledger.
    Two = 2,
}

impl Format {
    /// The format that something needs, given whether it uses anything that format 2 added.
    pub fn needed(uses_format_2: bool) -> Self {
        if uses_format_2 { Self::Two } else { Self::One }
    }
}

impl From<Format> for u32 {
    fn from(format: Format) -> Self {
        format as Self
    }
}

impl TryFrom<u32> for Format {
    type Error = Expected;

    fn try_from(number: u32) -> Result<Self, Expected> {
        match number {
            1 => Ok(Self::One),
            2 => Ok(Self::Two),
            _ => Err(Expected("format 1 or 2; a later one needs a later consent")),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        u32::from(*self).fmt(f)
    }
}
