//! A server's state in one word.

use consent_core::state::{Approval, Authority, Ending, Server, tally};
use consent_ledger::now;

/// How long before its end an approval needs attention, in seconds.
const NOTICE: u64 = 7 * 24 * 3600;

/// In the order in which they need attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Condition {
    Stale,
    Requested,
    ShortOfQuorum,
    Expired,
    Expiring,
    Approved,
    Revoked,
    Denied,
    Unapproved,
}

impl Condition {
    pub(super) const ALL: [Self; 9] = [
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

    pub(super) fn of(server: &Server, authority: &Authority) -> Self {
        let approvals = tally(&server.votes, authority);
        let has = |wanted: &Self| {
            approvals
                .iter()
                .any(|approval| Self::of_approval(approval, server) == *wanted)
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

    pub(super) fn of_approval(approval: &Approval, server: &Server) -> Self {
        match approval.scope() {
            scope if scope.has_expired(now()) => Self::Expired,
            _ if !approval.is_quorate() => Self::ShortOfQuorum,
            _ if server.is_stale(approval.digest()) => Self::Stale,
            scope if scope.has_expired(now().plus(NOTICE)) => Self::Expiring,
            _ => Self::Approved,
        }
    }

    /// Whether some content may be loaded.
    pub(super) fn is_in_force(self) -> bool {
        matches!(self, Self::Stale | Self::Expiring | Self::Approved)
    }

    pub(super) fn name(self) -> &'static str {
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
