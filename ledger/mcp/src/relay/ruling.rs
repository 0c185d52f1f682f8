//! What the relay needs to know of a verdict.

use std::sync::Arc;

use consent_proof::{Digest, Time};
use consent_verdict::{
    allowance::Allowance,
    filter::Action,
    subject::{Item, Kind, Observation, matching::Mismatch},
    verdict::{Content, Reason, Verdict, epoch},
};

/// Decides for one client of one server. It must not wait.
pub trait Judge {
    /// The ruling on a server that has shown `seen`.
    fn judge(&mut self, seen: &Observation, now: Time) -> Ruling;

    /// Whether this client may list or use an item that is approved and in scope. This is asked
    /// for each listing and again for each use. `approved` is the reviewed item, never the live
    /// one; a resource that is not pinned has none.
    fn admits(&self, action: Action, kind: Kind, key: &str, approved: Option<&Item>) -> bool;
}

/// With no judge, as for a launch that cannot be read, everything is refused.
impl<J: Judge> Judge for Option<J> {
    fn judge(&mut self, seen: &Observation, now: Time) -> Ruling {
        match self {
            Some(judge) => judge.judge(seen, now),
            None => Ruling {
                decision: Decision::Refuse("its approval could not be checked".into()),
                ..Ruling::unsure()
            },
        }
    }

    fn admits(&self, action: Action, kind: Kind, key: &str, approved: Option<&Item>) -> bool {
        (self.as_ref()).is_some_and(|judge| judge.admits(action, kind, key, approved))
    }
}

/// A verdict, as the relay enforces it.
#[derive(Clone, Debug)]
pub struct Ruling {
    /// What may pass.
    pub decision: Decision,
    /// How the server differs from its nearest approval.
    pub drift: Option<Drift>,
    /// When the judge must be asked again.
    pub until: Time,
    /// Changes with each decision of a reviewer or an admin that bears on the server.
    pub epoch: Digest,
    /// Whether the signed policy says to let everything pass, and only report.
    pub report_only: bool,
}

/// What may pass.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// The items that match this approval.
    Permit(Permit),
    /// Nothing, for this reason, which the model will read.
    Refuse(String),
    /// Nothing until the ledger is heard from.
    Unsure,
}

/// The approved content, and its scope.
#[derive(Clone, Debug)]
pub struct Permit {
    /// What was approved.
    pub content: Arc<Content>,
    /// The tools in scope, and the grants.
    pub allowance: Allowance,
    /// Changes whenever [`Judge::admits`] may have, so that the client is told to list again.
    pub filter: Option<Digest>,
}

/// How a server differs from an approval.
#[derive(Clone, Debug)]
pub struct Drift {
    /// What was approved.
    pub content: Arc<Content>,
    /// The paths of the launch's changed fields.
    pub launch: Vec<String>,
    /// The changed items.
    pub items: Vec<Mismatch>,
}

impl PartialEq for Permit {
    fn eq(&self, other: &Self) -> bool {
        self.content.digest() == other.content.digest()
            && (&self.allowance, self.filter) == (&other.allowance, other.filter)
    }
}

impl Ruling {
    /// The ruling while there is no recent answer from the ledger.
    pub fn unsure() -> Self {
        Self {
            decision: Decision::Unsure,
            drift: None,
            until: Time::default(),
            epoch: Digest::ZERO,
            report_only: false,
        }
    }

    /// The ruling that enforces `verdict`, which was reached at `now`.
    pub fn enforcing(verdict: &Verdict, now: Time) -> Self {
        let standing = verdict.standing();
        let decision = match (verdict.permit(), verdict.reason()) {
            (Some(permit), _) => Decision::Permit(Permit {
                content: permit.content().clone(),
                allowance: permit.allowance().clone(),
                filter: standing
                    .policy()
                    .cedar
                    .is_some()
                    .then(|| standing.held().authority().tip()),
            }),
            (None, Some(Reason::Blocked)) => Decision::Refuse("a reviewer has forbidden it".into()),
            (None, Some(reason)) => Decision::Refuse(format!("it is {reason}")),
            (None, None) => Decision::Unsure,
        };
        let nearest = match verdict {
            // Content whose own approval has lapsed is no change from another's, unless it is served under that.
            Verdict::Refused(refused)
                if refused.approval.is_none() || verdict.permit().is_some() =>
            {
                refused.nearest.as_deref()
            }
            _ => None,
        };
        let ends = standing
            .approvals()
            .iter()
            .filter_map(|one| one.scope().expires);
        Self {
            decision,
            drift: nearest.map(|near| Drift {
                content: Arc::clone(&near.found.content),
                launch: near.launch.clone(),
                items: near.items.clone(),
            }),
            until: ends
                .filter(|&end| end > now)
                .fold(standing.valid_until(), Time::min),
            epoch: epoch(standing),
            report_only: !verdict.is_enforced(),
        }
    }
}
