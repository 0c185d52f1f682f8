//! One thing that waits for a reviewer.

use std::{collections::BTreeSet, fmt, str::FromStr};

use consent_proof::{
    Digest, Expected, Principal, ServerName, Time,
    state::{Approval, Authority, Ended, NOW, OpenRequest},
    statement::{Role, Scope},
    text::listed,
};
use serde::Serialize;
use uuid::Uuid;

use crate::block::Blocked;

/// A request's id, or the index of a vote that no request led to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Id {
    /// A request or a drift.
    Request(Uuid),
    /// The latest vote of an approval that lacks its quorum.
    Vote(u64),
}

impl FromStr for Id {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        let id = text.parse().map(Self::Request).ok();
        id.or(text.parse().map(Self::Vote).ok())
            .ok_or(Expected("an id from `consent pending`"))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request(id) => id.fmt(f),
            Self::Vote(index) => index.fmt(f),
        }
    }
}

/// What put an item in the queue, in the order in which they need attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// An approved server was seen to differ.
    Drift,
    /// Someone asked.
    Request,
    /// A reviewer began an approval unasked.
    Vote,
}

impl Origin {
    /// As people and programs read it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Drift => "drift",
            Self::Request => "request",
            Self::Vote => "vote",
        }
    }
}

/// One thing that waits for a reviewer.
#[derive(Clone, Debug)]
pub struct Item {
    /// What `approve --request` and `deny` call it.
    pub id: Id,
    /// The server's name.
    pub server: ServerName,
    /// Its package, host or script, unless the reader may see nothing that names it.
    pub identity: Option<String>,
    /// What put it in the queue.
    pub origin: Origin,
    /// The request or drift, as the leaf has it.
    pub request: Option<OpenRequest>,
    /// The subject to review. A drift of the launch has none.
    pub digest: Option<Digest>,
    /// Everyone who asked for this content or reported it, once each. Whoever brought it is first.
    /// A reader who may not see others' entries finds only those whom the leaf names, and themselves.
    pub askers: Vec<Asker>,
    /// The subjects that it may be compared with, each of which a whole quorum has reviewed.
    pub baselines: Vec<Digest>,
    /// The approval that some reviewers have signed, and that others must match.
    pub begun: Option<Approval>,
    /// How far that has got.
    pub votes: Votes,
    /// The scopes in which this very content is approved already. With any, only scope is at stake.
    pub approved_for: Vec<Scope>,
    /// The requesters whom none of those scopes covers.
    pub outsiders: Vec<Principal>,
    /// Earlier refusals that a reviewer must know of, oldest first.
    pub earlier: Vec<Precedent>,
    /// The block that keeps it from being approved.
    pub blocked: Option<Blocked>,
    /// When it began to wait.
    pub since: Time,
}

/// Someone who asked for an item, reported it, or cast its latest vote unasked.
#[derive(Clone, Debug, Serialize)]
pub struct Asker {
    /// Their name.
    pub principal: Principal,
    /// What they call the server, if that is not the name under which it waits.
    pub label: Option<ServerName>,
    /// Their entry.
    pub index: u64,
    /// When they signed it, if the reader may see it.
    pub time: Option<Time>,
    /// Why they ask.
    pub reason: String,
    /// What they reported as changed.
    pub fields: Vec<String>,
}

/// The votes that count towards an approval.
#[derive(Clone, Debug)]
pub struct Votes {
    /// Who cast them.
    pub reviewers: BTreeSet<Principal>,
    /// How many it takes.
    pub quorum: u32,
    /// How many more must sign. Lowering the quorum completes nothing, so what waits needs one at least.
    pub needed: u32,
}

impl Votes {
    /// Those of `approval`: as they were if it is complete, and else as the next vote will count them.
    pub fn of(approval: &Approval, authority: &Authority) -> Self {
        let mut reviewers = approval.reviewers.clone();
        if approval.is_quorate() {
            return Self {
                reviewers,
                quorum: approval.quorum,
                needed: 0,
            };
        }
        reviewers.retain(|name| authority.holds(name, Role::Reviewer, NOW));
        let terms = &approval.latest.terms;
        let quorum = authority
            .policy()
            .quorum_for(&terms.server, Some(&terms.identity));
        Self::so_far(reviewers, quorum.max(terms.quorum.unwrap_or(0)))
    }

    pub(super) fn so_far(reviewers: BTreeSet<Principal>, quorum: u32) -> Self {
        Self {
            needed: quorum.saturating_sub(reviewers.len() as u32).max(1),
            reviewers,
            quorum,
        }
    }
}

impl fmt::Display for Votes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.reviewers.len(), self.quorum)?;
        if self.needed > 0 && self.reviewers.len() >= self.quorum as usize {
            f.write_str(", and the lowered quorum takes a new vote")?;
        }
        Ok(())
    }
}

/// An earlier refusal of an item's content, a revocation of its identity under any name, or the one
/// that left its server with no approval.
#[derive(Clone, Debug, Serialize)]
pub struct Precedent {
    /// What ended, how and where.
    #[serde(flatten)]
    pub ended: Ended,
    /// Whether it is the content that waits now.
    pub same_content: bool,
    /// Who did it.
    pub principal: Option<Principal>,
    /// Why.
    pub reason: String,
    /// The name under which it was done.
    pub server: ServerName,
    /// The identity, for a revocation that is known to be of the same one.
    pub identity: Option<String>,
    /// The release that such a revocation was of. Others may still be approved.
    pub version: Option<String>,
}

/// The reason is a reviewer's own text, so the sentence must be made visible before it is shown.
impl fmt::Display for Precedent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.identity, &self.version) {
            _ if self.same_content => f.write_str("this very content"),
            (Some(identity), Some(version)) => write!(f, "an approval of {identity} {version}"),
            (Some(identity), None) => write!(f, "an approval of {identity}"),
            (None, _) => f.write_str("other content"),
        }?;
        write!(f, " was {}", self.ended.how)?;
        if let Some(principal) = &self.principal {
            write!(f, " by {principal}")?;
        }
        write!(f, " as {} at entry {}", self.server, self.ended.index)?;
        if !self.reason.is_empty() {
            write!(f, ": {}", self.reason)?;
        }
        Ok(())
    }
}

impl Item {
    /// The approved subject that it is a drift from.
    pub fn stale(&self) -> Option<Digest> {
        self.request.as_ref()?.stale
    }

    /// The scope that its votes so far are for.
    pub fn scope(&self) -> Option<&Scope> {
        self.begun.as_ref().map(Approval::scope)
    }

    /// Whether its votes would allow more than the approvals that this content has.
    pub fn widens(&self) -> bool {
        (self.scope()).is_some_and(|scope| scope.widens(&self.approved_for))
    }

    /// The names of its askers.
    pub fn principals(&self) -> impl Iterator<Item = &Principal> {
        self.askers.iter().map(|asker| &asker.principal)
    }

    /// The names of its askers, and with many how many there are.
    pub fn askers_in_words(&self) -> String {
        let names = Vec::from_iter(self.principals().map(Principal::as_str));
        match names.len() {
            0 => "another member".into(),
            1 => listed(&names, 80),
            count => format!("{count} people: {}", listed(&names, 80)),
        }
    }

    /// Whether a reviewer once revoked this content or its identity, so that it is not simply new.
    pub fn was_revoked(&self) -> bool {
        self.earlier
            .iter()
            .any(|precedent| precedent.identity.is_some())
    }

    /// Each field that was reported as changed, once.
    pub fn fields(&self) -> Vec<&str> {
        let mut known = BTreeSet::new();
        let all = self.askers.iter().flat_map(|asker| &asker.fields);
        all.map(String::as_str)
            .filter(|field| known.insert(*field))
            .collect()
    }

    /// Where it stands in a queue: drift first, as something that was trusted has changed, then what
    /// the most people ask for, and then the longest wait.
    pub fn rank(&self) -> (Origin, std::cmp::Reverse<usize>, Time, Id) {
        let askers = std::cmp::Reverse(self.askers.len());
        (self.origin, askers, self.since, self.id)
    }

    /// The arguments of the command that approves it, if one can. They name the content and
    /// whoever is let in, so that nothing which arrives after the review is approved with it.
    pub fn approval_command(&self) -> Option<Vec<String>> {
        if self.blocked.is_some() {
            return None;
        }
        let mut words = vec!["approve".into(), "--request".into(), self.id.to_string()];
        if self.begun.is_none() {
            words.extend(
                self.outsiders
                    .iter()
                    .map(|name| format!("--principal={name}")),
            );
        }
        words.extend(["--expect".into(), self.digest?.to_string()]);
        Some(words)
    }
}
