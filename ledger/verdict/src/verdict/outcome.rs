//! What the decision answers.

use std::{fmt, sync::Arc};

use consent_proof::{ServerName, lookup::Standing, state::Approval};

use super::{Match, Permit};
use crate::{
    block::{Blocked, Blocks},
    filter::Action,
    subject::{Kind, launch::Lock, matching::Mismatch},
};

/// The answer to "may I use this?".
#[derive(Clone, Debug)]
#[must_use]
pub enum Verdict {
    /// Yes, within the approval's scope.
    Approved(Approved),
    /// No.
    Refused(Refused),
}

impl Verdict {
    /// Whether it approves a remote server's launch, and none of its tools.
    pub fn is_endpoint_only(&self) -> bool {
        matches!(self, Self::Approved(approved) if approved.newest().content.subject().endpoint_only)
    }

    /// The verdict once the dependencies that this machine has locked are known. The decision sees
    /// only those of a signed lock.
    pub fn with_own_lock(self, registry: &str, lock: &Lock) -> Self {
        let standing = self.standing();
        match Blocks::of(standing.held().authority()).against_lock(registry, lock) {
            Some(block) => Self::Refused(Refused::by_block(&block, standing)),
            None => self,
        }
    }

    /// `Ok` only if approved, for use with `?`.
    pub fn approved(self) -> Result<Approved, Refused> {
        match self {
            Self::Approved(approved) => Ok(approved),
            Self::Refused(refused) => Err(refused),
        }
    }

    /// Why it is refused, if it is.
    pub fn reason(&self) -> Option<Reason> {
        match self {
            Self::Approved(_) => None,
            Self::Refused(refused) => Some(refused.reason),
        }
    }

    /// The ledger's answer that it rests on.
    pub fn standing(&self) -> &Arc<Standing> {
        match self {
            Self::Approved(approved) => &approved.standing,
            Self::Refused(refused) => &refused.standing,
        }
    }

    /// What a guard may pass: all that is approved, or for a refusal the items that have not changed.
    pub fn permit(&self) -> Option<&Permit> {
        match self {
            Self::Approved(approved) => Some(&approved.permit),
            Self::Refused(refused) => refused.withholding.as_deref(),
        }
    }

    /// Whether a guard holds the server to it. A report-only policy waives all but a revocation
    /// or a block, unless the asker is in a group for which it is enforced.
    pub fn is_enforced(&self) -> bool {
        match self {
            Self::Approved(approved) => !approved.only_reports,
            Self::Refused(refused) => !refused.is_waived,
        }
    }

    /// Whether no other name could change it, for a server that a config calls `label`.
    pub fn settles(&self, label: &ServerName) -> bool {
        match self.reason() {
            None => true,
            // A denial ends no approval, and the same request may have been granted under another label since.
            Some(Reason::Denied) => false,
            Some(reason) => self.standing().name() == label && !reason.needs_review(),
        }
    }
}

/// The approvals that cover what was seen. There is at least one, and only a comparison makes this.
#[derive(Clone, Debug)]
pub struct Approved {
    pub(super) standing: Arc<Standing>,
    pub(super) newest: Match,
    pub(super) older: Vec<Match>,
    pub(super) permit: Permit,
    pub(super) only_reports: bool,
}

impl Approved {
    /// The ledger's answer that it rests on, which says whether it was saved, and how old it is.
    pub fn standing(&self) -> &Arc<Standing> {
        &self.standing
    }

    /// The newest of them.
    pub fn newest(&self) -> &Match {
        &self.newest
    }

    /// All of them, newest first. There are several while too little has been seen to tell
    /// versions apart, or when one subject is approved in several scopes.
    pub fn all(&self) -> impl Iterator<Item = &Match> {
        [&self.newest].into_iter().chain(&self.older)
    }

    /// Whether the tool `name` was approved, whichever of these versions the server is, and may be
    /// called. Without the feature `cedar`, a policy that has Cedar text allows no tool.
    pub fn covers_tool(&self, name: &str) -> bool {
        self.all().all(|found| {
            let tool = found.content.subject().versions(Kind::Tools, name).next();
            tool.is_some() && self.permit.allows(Action::Call, Kind::Tools, name, tool)
        })
    }
}

/// A refusal.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Refused {
    /// Why.
    pub reason: Reason,
    /// The ledger's answer that it rests on.
    pub standing: Arc<Standing>,
    /// The approval that the reason is about, such as the one that has expired.
    pub approval: Option<Box<Approval>>,
    /// The closest approval that is in force for the asker.
    pub nearest: Option<Box<Nearest>>,
    /// An item that the scope or the policy keeps from the asker, and that no guard is there to hide.
    pub exposed: Option<(Kind, String)>,
    /// The block, if that is the reason.
    pub block: Option<Box<Blocked>>,
    pub(super) withholding: Option<Box<Permit>>,
    pub(super) is_waived: bool,
}

impl Refused {
    pub(super) fn new(reason: Reason, standing: &Arc<Standing>) -> Self {
        Self {
            reason,
            standing: standing.clone(),
            approval: None,
            nearest: None,
            exposed: None,
            block: None,
            withholding: None,
            is_waived: false,
        }
    }

    pub(super) fn by_block(block: &Blocked, standing: &Arc<Standing>) -> Self {
        Self {
            block: Some(Box::new(block.clone())),
            ..Self::new(Reason::Blocked, standing)
        }
    }
}

/// An approval in force, and how what was seen differs from it.
#[derive(Clone, Debug)]
pub struct Nearest {
    /// The approval.
    pub found: Match,
    /// The paths of the launch's changed fields.
    pub launch: Vec<String>,
    /// The changed items.
    pub items: Vec<Mismatch>,
}

/// Why a server is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// It has no approval.
    Unknown,
    /// It differs from each of its approvals.
    Changed,
    /// Its approval is of a snapshot, and so does not cover a start.
    SnapshotOnly,
    /// The saved lists hold nothing of what was approved, so there was nothing to compare.
    NotCompared,
    /// A slot has a value that its user has not confirmed on this machine.
    Unconfirmed,
    /// Its approval has ended.
    Expired,
    /// Too few of its reviewers' votes count.
    ShortOfQuorum,
    /// Its approval is for other principals or environments, or only a guard could hold it to its scope.
    OutOfScope,
    /// Its approval was revoked, replaced or erased.
    Revoked,
    /// A reviewer denied it.
    Denied,
    /// A block covers it, or something that it depends on.
    Blocked,
}

impl Reason {
    /// Whether a review is what it lacks, as against a reviewer having decided against it.
    pub fn needs_review(self) -> bool {
        !matches!(
            self,
            Self::OutOfScope | Self::Revoked | Self::Denied | Self::Blocked
        )
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Unknown => "not approved",
            Self::Changed => "changed since it was approved",
            Self::SnapshotOnly => "approved only as a snapshot, which does not cover a start",
            Self::NotCompared => "not shown by a snapshot that holds none of its approved tools",
            Self::Unconfirmed => {
                "given a folder, name, credential or exported variable that its user has not confirmed"
            }
            Self::Expired => "past the end of its approval",
            Self::ShortOfQuorum => "short of its quorum of reviewers",
            Self::OutOfScope => "out of scope here",
            Self::Revoked => "revoked",
            Self::Denied => "denied",
            Self::Blocked => "blocked",
        })
    }
}
