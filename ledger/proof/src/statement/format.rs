//! What each statement needs of a ledger's format.
//!
//! Format 2 only adds to format 1, so one set of types holds both. This file lists the additions.
//! A program that reads only format 1 must never meet one in a ledger that has not switched.

use super::{Body, Change, Policy, Statement};
use crate::Format;

impl Statement {
    /// The earliest format that can hold it.
    pub fn format(&self) -> Format {
        Format::needed(self.body.uses_format_2())
    }
}

impl Body {
    fn uses_format_2(&self) -> bool {
        match self {
            Self::Genesis(genesis) => genesis.policy.uses_format_2(),
            Self::Authority(amendment) => amendment.changes.iter().any(Change::uses_format_2),
            _ => false,
        }
    }
}

impl Change {
    fn uses_format_2(&self) -> bool {
        matches!(self, Self::Policy(policy) if policy.uses_format_2())
    }
}

impl Policy {
    fn uses_format_2(&self) -> bool {
        self.format == Format::Two
    }
}
