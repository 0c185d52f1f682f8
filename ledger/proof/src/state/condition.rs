//! A server's state in one word, for people. It is no verdict.

use super::{Approval, Authority, Ending, Server, tally};
use crate::Time;

/// In the order in which they need attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    /// Approved, and since seen to differ.
    Stale,
    /// Asked for, and not approved.
    Requested,
    /// Signed by too few reviewers.
    ShortOfQuorum,
    /// Approved until a time that has passed.
    Expired,
    /// Approved, and near its end.
    Expiring,
    /// Approved.
    Approved,
    /// Revoked, and not approved since.
    Revoked,
    /// Refused when last asked for.
    Denied,
    /// None of those.
    Unapproved,
}

impl Condition {
    /// How long before its end an approval needs attention.
    pub const NOTICE_DAYS: u64 = 14;

    /// Each of them.
    pub const ALL: [Self; 9] = [
        Self::Stale,
        Self::Requested,
        Self::ShortOfQuorum,
        Self::Expired,
        Self::Expiring,
        Self::Approved,
        Self::Revoked,
        Self::Denied,
        Self::Unapproved,
    ];

    /// That of a whole server.
    pub fn of(server: &Server, authority: &Authority, now: Time) -> Self {
        let approvals = tally(&server.votes, authority);
        let has = |wanted: &Self| {
            approvals
                .iter()
                .any(|approval| Self::of_approval(approval, server, now) == *wanted)
        };
        let asked = server
            .requests
            .iter()
            .any(|request| request.stale.is_none());
        let best = [
            Self::Stale,
            Self::Approved,
            Self::Expiring,
            Self::ShortOfQuorum,
            Self::Expired,
        ]
        .into_iter()
        .find(has);
        match (best, server.ended.last()) {
            (Some(condition), _) => condition,
            // Any member can ask again, and that must not hide a revocation.
            _ if server.revocation.is_some() => Self::Revoked,
            _ if asked => Self::Requested,
            (_, Some(ended)) if ended.how == Ending::Denied => Self::Denied,
            _ => Self::Unapproved,
        }
    }

    /// That of one of its approvals.
    pub fn of_approval(approval: &Approval, server: &Server, now: Time) -> Self {
        match approval.scope() {
            scope if scope.has_expired(now) => Self::Expired,
            _ if !approval.is_quorate() => Self::ShortOfQuorum,
            _ if server.is_stale(approval.digest()) => Self::Stale,
            scope if scope.has_expired(now.plus(Self::NOTICE_DAYS * 24 * 3600)) => Self::Expiring,
            _ => Self::Approved,
        }
    }

    /// Whether some content may be loaded.
    pub fn is_in_force(self) -> bool {
        matches!(self, Self::Stale | Self::Expiring | Self::Approved)
    }

    /// As people read it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Stale => "stale",
            Self::Requested => "requested",
            Self::ShortOfQuorum => "short of quorum",
            Self::Expired => "expired",
            Self::Expiring => "expiring",
            Self::Approved => "approved",
            Self::Revoked => "revoked",
            Self::Denied => "denied",
            Self::Unapproved => "not approved",
        }
    }
}
