//! What a principal may do.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a principal may do beyond a member's lookups, requests and reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Changes keys, roles and the policy; invites, revokes and erases.
    Admin,
    /// Approves, denies and revokes.
    Reviewer,
    /// Reads everything, as admins and reviewers also can.
    Auditor,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Admin => "admin",
            Self::Reviewer => "reviewer",
            Self::Auditor => "auditor",
        })
    }
}
