//! One server's state: its live approvals, its open requests, and what has lately been refused.
//! Each list has a limit, so that a lookup does not grow with history.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Approval, Authority, Violation, Vote, approval::tally};
use crate::violation::require;
use crate::{
    Digest, Format, Principal, ServerName, Time,
    statement::{Approve, Authentic, Body, Deny, Drift, Revoke, Role},
};

const MAX_VOTES: usize = 256;
const MAX_REQUESTS: usize = 64;
const MAX_REQUESTS_EACH: usize = 8;
const MAX_ENDED: usize = 32;

/// A server's state. In the map and on the wire each vote is just its index.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "schemas", schemars(rename = "ServerLeaf"))]
pub struct Server<V = Arc<Vote>> {
    /// The subjects most lately revoked, replaced, denied or erased, oldest first.
    pub ended: Vec<Ended>,
    /// Every identity that has been approved under this name. It only suggests names, and so is
    /// outside the map.
    #[serde(skip)]
    pub identities: BTreeSet<String>,
    /// The server's name.
    pub name: ServerName,
    /// The requests that wait for a reviewer, oldest first.
    pub requests: Vec<OpenRequest>,
    /// The index of the latest entry that took votes away, which the next approval must name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revocation: Option<u64>,
    /// The live votes, oldest first.
    pub votes: Vec<V>,
}

/// A subject that was refused.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Ended {
    /// The subject's digest.
    pub digest: Digest,
    /// How.
    pub how: Ending,
    /// The index of the entry that did it.
    pub index: u64,
}

/// How a subject came to be refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// Its approval was revoked, or replaced by another.
    Revoked,
    /// Its request was denied.
    Denied,
    /// It was erased.
    Erased,
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Revoked => "revoked",
            Self::Denied => "denied",
            Self::Erased => "erased",
        })
    }
}

/// A request or a drift that waits for a reviewer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct OpenRequest {
    /// For a drift in format 2, the digest of its approval and fields, by which a denial knows it again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<Digest>,
    /// The subject to review. A drift of the launch has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// The id of the statement that opened it.
    pub id: Uuid,
    /// The index of the statement that brought its present content.
    pub index: u64,
    /// Who opened it.
    pub principal: Principal,
    /// The reviewers who asked for it too.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub seconded: BTreeSet<Principal>,
    /// For a drift, the approved subject that it marks as stale.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stale: Option<Digest>,
}

impl OpenRequest {
    /// When it was opened.
    pub fn opened(&self) -> Time {
        crate::time::time_of(&self.id)
    }

    /// Whether `reviewer` asked for this. To report a drift is not to ask.
    pub fn is_asked_by(&self, reviewer: &Principal) -> bool {
        self.stale.is_none() && (self.principal == *reviewer || self.seconded.contains(reviewer))
    }

    fn is_answered_by(&self, terms: &Approve) -> bool {
        self.digest == Some(terms.digest) || terms.closes.contains(&self.id)
    }
}

impl<V> Server<V> {
    pub(crate) fn new(name: ServerName) -> Self {
        Self {
            ended: Vec::new(),
            identities: BTreeSet::new(),
            name,
            requests: Vec::new(),
            revocation: None,
            votes: Vec::new(),
        }
    }

    pub(crate) fn with_votes<W>(&self, votes: Vec<W>) -> Server<W> {
        let (ended, name, requests) =
            (self.ended.clone(), self.name.clone(), self.requests.clone());
        Server {
            ended,
            identities: BTreeSet::new(),
            name,
            requests,
            revocation: self.revocation,
            votes,
        }
    }

    /// Whether a drift from the subject `digest` waits for a reviewer.
    pub fn is_stale(&self, digest: Digest) -> bool {
        self.requests
            .iter()
            .any(|request| request.stale == Some(digest))
    }

    /// Checks that the signer of a vote at `index` knew of each revocation that it comes after,
    /// and that none has ended it since.
    pub(crate) fn check_lifts(&self, terms: &Approve, index: u64) -> Result<(), Violation> {
        let knew_latest =
            self.revocation.is_some_and(|at| index <= at) || terms.lifts == self.revocation;
        let mut ended = self.ended.iter().filter(|e| e.digest == terms.digest);
        let has_ended = ended.any(|ended| match ended.how {
            Ending::Denied => false,
            Ending::Revoked => terms.lifts < Some(ended.index),
            Ending::Erased => index < ended.index,
        });
        require(knew_latest && !has_ended, || Violation::RevocationNotLifted)
    }
}

impl Server {
    /// The form that the map commits to.
    pub fn leaf(&self) -> Server<u64> {
        self.with_votes(self.votes.iter().map(|vote| vote.index).collect())
    }

    /// Applies a statement that `authority` has authorised.
    pub(super) fn apply(
        &mut self,
        statement: &Authentic,
        index: u64,
        time: Time,
        authority: &Authority,
    ) -> Result<(), Violation> {
        let opened = |digest, stale| OpenRequest {
            change: None,
            digest,
            id: statement.id,
            index,
            principal: statement.principal.clone(),
            seconded: BTreeSet::new(),
            stale,
        };
        match &statement.body {
            Body::Approve(terms) => {
                self.approve(Vote::new(statement, terms, index), time, authority)
            }
            Body::Revoke(revoke) => self.revoke(revoke, index),
            Body::Deny(deny) => self.deny(deny, index),
            Body::Request(request) => self.request(opened(Some(request.digest), None), authority),
            Body::Drift(drift) => {
                let mut new = opened(drift.digest, Some(drift.approved));
                if authority.format() == Format::Two {
                    new.change = Some(drift.change());
                }
                self.drift(drift, new);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn approve(&mut self, vote: Vote, time: Time, authority: &Authority) -> Result<(), Violation> {
        let (vote, voter) = (Arc::new(vote.clone()), &vote.principal);
        let terms = &vote.terms;
        self.check_lifts(terms, vote.index)?;
        self.check_requester(terms, voter, authority)?;
        self.votes
            .retain(|old| !old.terms.scope.has_expired(time) && old.still_counts(authority));
        let mut agreeing = self.votes.clone();
        agreeing.retain(|old| old.agrees_with(&vote));
        let is_quorate = |votes: &[_]| tally(votes, authority).iter().any(Approval::is_quorate);
        let was_quorate = is_quorate(&agreeing);
        // Under an earlier authority, the old vote may be what the approval stands on.
        let is_renewed = |old: &Arc<Vote>| {
            old.principal == *voter
                && old.terms.authority == terms.authority
                && old.agrees_with(&vote)
        };
        self.votes.retain(|old| !is_renewed(old));
        self.votes.push(vote.clone());
        agreeing.push(vote.clone());
        self.identities.insert(terms.identity.clone());

        if is_quorate(&agreeing) {
            self.close_answered(&agreeing);
            // An earlier vote's `replace` acts once, and never on what was approved after it.
            if terms.replace || (!was_quorate && agreeing.iter().any(|vote| vote.terms.replace)) {
                self.end_votes(|old| !old.agrees_with(&vote), Ending::Revoked, vote.index);
            }
        }
        require(self.votes.len() <= MAX_VOTES, || {
            self.full(
                MAX_VOTES,
                "live approvals",
                "revoke some, or approve with --replace",
            )
        })
    }

    /// Checks that the policy lets `voter` vote for `terms`, given what they asked for here.
    pub(super) fn check_requester(
        &self,
        terms: &Approve,
        voter: &Principal,
        authority: &Authority,
    ) -> Result<(), Violation> {
        let mut requests = self.requests.iter();
        let asked_for_it =
            requests.any(|open| open.is_answered_by(terms) && open.is_asked_by(voter));
        require(authority.policy().requester_counts || !asked_for_it, || {
            Violation::OwnRequest(voter.clone())
        })
    }

    /// Closes the requests that the votes of one `approval` answer.
    pub(super) fn close_answered(&mut self, approval: &[Arc<Vote>]) {
        (self.requests)
            .retain(|open| !approval.iter().any(|vote| open.is_answered_by(&vote.terms)));
    }

    /// The open request for the subject `digest`, other than a drift.
    pub fn request_for(&self, digest: Digest) -> Option<&OpenRequest> {
        (self.requests.iter()).find(|open| open.stale.is_none() && open.digest == Some(digest))
    }

    fn revoke(&mut self, revoke: &Revoke, index: u64) -> Result<(), Violation> {
        let covered = |vote: &Vote| revoke.digest.is_none_or(|only| only == vote.terms.digest);
        let any = self.end_votes(covered, Ending::Revoked, index);
        require(any, || Violation::NothingToRevoke(self.name.clone()))
    }

    pub(super) fn names(&self, digest: Digest) -> bool {
        self.has_vote_for(digest)
            || self.requests.iter().any(|r| r.digest == Some(digest))
            || self.ended.iter().any(|ended| ended.digest == digest)
    }

    pub(super) fn erase(&mut self, digest: Digest, index: u64) {
        self.end_votes(|vote| vote.terms.digest == digest, Ending::Erased, index);
        self.requests
            .retain(|request| request.digest != Some(digest));
        // Clients drop their copies when they see this, also of what was never approved.
        let how = Ending::Erased;
        self.remember(Ended { digest, how, index });
    }

    /// Returns whether there were any.
    fn end_votes(&mut self, covered: impl Fn(&Vote) -> bool, how: Ending, index: u64) -> bool {
        let gone: Vec<_> = self.votes.extract_if(.., |vote| covered(vote)).collect();
        for digest in gone.iter().map(|vote| vote.terms.digest) {
            self.revocation = Some(index);
            if !self.has_vote_for(digest) {
                self.requests
                    .retain(|request| request.stale != Some(digest));
                self.remember(Ended { digest, how, index });
            }
        }
        !gone.is_empty()
    }

    fn remember(&mut self, new: Ended) {
        self.ended
            .retain(|old| (old.digest, old.how) != (new.digest, new.how));
        self.ended.push(new);
        if self.ended.len() > MAX_ENDED {
            self.ended.remove(0);
        }
    }

    fn has_vote_for(&self, digest: Digest) -> bool {
        self.votes.iter().any(|vote| vote.terms.digest == digest)
    }

    fn deny(&mut self, deny: &Deny, index: u64) -> Result<(), Violation> {
        let position = self
            .requests
            .iter()
            .position(|request| request.id == deny.request);
        let request = self
            .requests
            .remove(position.ok_or(Violation::NoSuchRequest(deny.request))?);
        if let Some(digest) = request.digest {
            self.remember(Ended {
                digest,
                how: Ending::Denied,
                index,
            });
        }
        Ok(())
    }

    fn request(&mut self, new: OpenRequest, authority: &Authority) -> Result<(), Violation> {
        let mut asked = self.requests.iter_mut().filter(|open| open.stale.is_none());
        if let Some(open) = asked.find(|open| open.digest == new.digest) {
            // Only a reviewer's asking bears on the quorum, so only those are listed.
            if authority
                .roles(&new.principal)
                .any(|role| role == Role::Reviewer)
            {
                open.seconded.insert(new.principal);
            }
            return Ok(());
        }
        let asked = || self.requests.iter().filter(|open| open.stale.is_none());
        let remedy = "a reviewer must decide some first";
        let own = asked()
            .filter(|open| open.principal == new.principal)
            .count();
        require(own < MAX_REQUESTS_EACH, || {
            self.full(
                MAX_REQUESTS_EACH,
                "open requests from one principal",
                remedy,
            )
        })?;
        require(asked().count() < MAX_REQUESTS, || {
            self.full(MAX_REQUESTS, "open requests", remedy)
        })?;
        self.requests.push(new);
        Ok(())
    }

    /// A stale approval has one request, which follows the latest manifest reported.
    fn drift(&mut self, drift: &Drift, new: OpenRequest) {
        let is_decided =
            |digest| self.has_vote_for(digest) || self.ended.iter().any(|e| e.digest == digest);
        if !self.has_vote_for(drift.approved) || drift.digest.is_some_and(is_decided) {
            return;
        }
        match self
            .requests
            .iter_mut()
            .find(|open| open.stale == new.stale)
        {
            None => self.requests.push(new),
            Some(open) if new.digest.is_some() && new.digest != open.digest => {
                (open.change, open.digest, open.index) = (new.change, new.digest, new.index);
            }
            Some(_) => {}
        }
    }

    fn full(&self, limit: usize, what: &'static str, remedy: &'static str) -> Violation {
        Violation::Full {
            server: self.name.clone(),
            limit,
            what,
            remedy,
        }
    }
}
