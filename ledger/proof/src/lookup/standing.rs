//! A server's standing: a lookup's answer once every part of it has been verified.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Anchor, Answer, Answers, MemberProof, ServerProof, Trust, Untrusted, VerifiedHead,
    trust::ensure,
};
use crate::{
    Digest, Principal, ServerName, Time, json,
    key::PublicKey,
    state::{Approval, Invitation, MapProof, Member, Server, Vote, member_key, server_key, tally},
    statement::{Authentic, Body, Policy, Uncosigned},
    time::MAX_SKEW,
};

/// Who asked.
#[derive(Clone, Debug, PartialEq)]
pub struct Caller {
    /// Their name.
    pub principal: Principal,
    /// The key that they use, which must still be theirs.
    pub key: PublicKey,
}

/// What an answer is used for, which decides how old it may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It has just come from the ledger.
    Live,
    /// It was kept, and the ledger is away: the policy's offline grace applies.
    Offline,
    /// It comes from a lockfile.
    Lock,
}

/// What the ledger says of one server to one caller. Only [`Trust::verify`] makes one.
#[derive(Clone, Debug)]
pub struct Standing {
    held: VerifiedHead,
    server: Server,
    approvals: Vec<Approval>,
    revocation: Option<Authentic>,
    principal: Principal,
    groups: BTreeSet<String>,
    purpose: Purpose,
    /// The time of the head, or of the oldest cosignature that it needs.
    dated: Time,
}

impl Trust {
    /// Verifies `answer` as that to the lookup of `name` by `caller`.
    pub fn verify(
        &self,
        answer: &Answer,
        name: &ServerName,
        caller: &Caller,
        purpose: Purpose,
        now: Time,
    ) -> Result<Standing, Untrusted> {
        self.frame(&answer.anchor, &answer.member, caller, purpose)?
            .standing(&answer.server, name, now)
    }

    /// Verifies `answers` as those that have just come for the lookup of `names` by `caller`.
    pub fn verify_each(
        &self,
        answers: &Answers,
        names: &[ServerName],
        caller: &Caller,
        now: Time,
    ) -> Result<Vec<Standing>, Untrusted> {
        let frame = self.frame(&answers.anchor, &answers.member, caller, Purpose::Live)?;
        ensure(
            answers.servers.len() == names.len(),
            "it is not about the servers that were asked for",
        )?;
        (answers.servers.iter().zip(names))
            .map(|(part, name)| frame.standing(part, name, now))
            .collect()
    }

    fn frame<'a>(
        &self,
        anchor: &Anchor,
        member: &MemberProof,
        caller: &'a Caller,
        purpose: Purpose,
    ) -> Result<Frame<'a>, Untrusted> {
        let held = self.advance(anchor)?;
        let (authority, head) = (held.authority(), held.head());
        let member = check_member(&held, anchor.map, member, &caller.principal)?;
        let enrolled = authority
            .authenticate(&caller.principal, &caller.key, member)
            .is_ok();
        ensure(enrolled, "it answered a key that it has not enrolled")?;
        let (lines, origin) = (&anchor.cosignatures, authority.origin(head.size));
        Ok(Frame {
            dated: (authority.policy()).cosigned_at(lines, &origin, head.checkpoint(), head.time),
            groups: authority.groups(&caller.principal, member),
            principal: &caller.principal,
            map: anchor.map,
            held,
            purpose,
        })
    }
}

/// The verified parts of an answer that are the same for every server.
struct Frame<'a> {
    held: VerifiedHead,
    map: Digest,
    principal: &'a Principal,
    groups: BTreeSet<String>,
    purpose: Purpose,
    /// A lack of cosignatures is told last, as a false proof is the better report.
    dated: Result<Time, Uncosigned>,
}

impl Frame<'_> {
    fn standing(
        &self,
        part: &ServerProof,
        name: &ServerName,
        now: Time,
    ) -> Result<Standing, Untrusted> {
        let (server, revocation) = check_server(&self.held, self.map, part, name)?;
        let standing = Standing {
            dated: self.dated?,
            approvals: tally(&server.votes, self.held.authority()),
            groups: self.groups.clone(),
            principal: self.principal.clone(),
            held: self.held.clone(),
            purpose: self.purpose,
            server,
            revocation,
        };
        standing.check_age(now)?;
        Ok(standing)
    }
}

pub(super) fn check_leaf(
    proof: &MapProof,
    key: Digest,
    leaf: Option<&impl serde::Serialize>,
    map: Digest,
) -> Result<(), Untrusted> {
    let value = leaf.map(|leaf| Digest::of(json::record(leaf)));
    ensure(
        proof.root(&key, value) == Some(map),
        "a leaf in it is not in the state map",
    )
}

pub(super) fn check_member<'a>(
    held: &VerifiedHead,
    map: Digest,
    part: &'a MemberProof,
    name: &Principal,
) -> Result<Option<&'a Member>, Untrusted> {
    check_leaf(&part.proof, member_key(name), part.leaf.as_ref(), map)?;
    let (leaf, invite, join) = match (&part.leaf, part.records.as_slice()) {
        (None, []) => return Ok(None),
        (Some(leaf), [invite, join]) => (leaf, invite, join),
        _ => return Err(Untrusted::False("it lacks the member's invite or join")),
    };
    let (invited, joined) = (held.check_record(invite)?, held.check_record(join)?);
    let Body::Invite(terms) = &invited.body else {
        return Err(Untrusted::False("the member's invite is not an invite"));
    };
    let entry = &join.record.entry;
    let mut invitation = Invitation::new(&invited, terms, invite.record.entry.index);
    let member = invitation.admit(&joined, entry.index, entry.time, held.authority());
    let member = member.map_err(join.unlawful())?;
    ensure(
        member == *leaf && member.name == *name,
        "the member is not the one who joined",
    )?;
    Ok(Some(leaf))
}

fn check_server(
    held: &VerifiedHead,
    map: Digest,
    part: &ServerProof,
    name: &ServerName,
) -> Result<(Server, Option<Authentic>), Untrusted> {
    check_leaf(&part.proof, server_key(name), part.leaf.as_ref(), map)?;
    let unknown = Server::new(name.clone());
    let leaf = part.leaf.as_ref().unwrap_or(&unknown);
    let indexes = part.records.iter().map(|proven| proven.record.entry.index);
    let complete = indexes.eq(leaf.votes.iter().copied().chain(leaf.revocation));
    let in_order = leaf.votes.is_sorted_by(|a, b| a < b);
    ensure(
        complete && in_order && leaf.name == *name,
        "its statements are not those that decide",
    )?;

    let mut records = part.records.iter();
    let mut votes = Vec::new();
    for proven in records.by_ref().take(leaf.votes.len()) {
        let (statement, index) = (held.check_record(proven)?, proven.record.entry.index);
        let terms = match &statement.body {
            Body::Approve(terms) if terms.server == *name => terms,
            _ => {
                return Err(Untrusted::False(
                    "a vote in it is not an approval of this server",
                ));
            }
        };
        leaf.check_lifts(terms, index).map_err(proven.unlawful())?;
        votes.push(Arc::new(Vote::new(&statement, terms, index)));
    }
    let revocation = records
        .next()
        .map(|proven| held.check_record(proven))
        .transpose()?;
    Ok((leaf.with_votes(votes), revocation))
}

impl Standing {
    /// The server's name.
    pub fn name(&self) -> &ServerName {
        &self.server.name
    }

    /// The head and authority that it was verified under.
    pub fn held(&self) -> &VerifiedHead {
        &self.held
    }

    /// The policy in force.
    pub fn policy(&self) -> &Policy {
        self.held.authority().policy()
    }

    /// Whether the caller's guards only report what they would have refused.
    pub fn is_report_only(&self) -> bool {
        self.policy().only_reports(&self.groups)
    }

    /// Whether its approvals may serve a server that a config calls `label`. They may not if that
    /// would evade a higher quorum which the policy sets for `label`.
    pub fn stands_in_for(&self, label: &ServerName) -> bool {
        let policy = self.policy();
        let is_named = policy.overrides.iter().any(|own| own.server == *label);
        !is_named || policy.quorum_for(self.name(), None) >= policy.quorum_for(label, None)
    }

    /// The server's votes, open requests and lately refused subjects.
    pub fn server(&self) -> &Server {
        &self.server
    }

    /// Its approvals, newest first, with those that have expired or lack a quorum.
    pub fn approvals(&self) -> &[Approval] {
        &self.approvals
    }

    /// The latest statement that took an approval away.
    pub fn revocation(&self) -> Option<&Authentic> {
        self.revocation.as_ref()
    }

    /// Who asked.
    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    /// Their groups.
    pub fn groups(&self) -> &BTreeSet<String> {
        &self.groups
    }

    /// The same standing, for use while the ledger is away.
    #[must_use]
    pub fn offline(&self) -> Self {
        Self {
            purpose: Purpose::Offline,
            ..self.clone()
        }
    }

    /// What it is used for, which says whether it was saved and the ledger is away.
    pub fn purpose(&self) -> Purpose {
        self.purpose
    }

    /// When the ledger last vouched for it.
    pub fn dated(&self) -> Time {
        self.dated
    }

    /// When it becomes too old to decide by.
    pub fn valid_until(&self) -> Time {
        let (signed, policy) = (self.dated, self.policy());
        match self.purpose {
            Purpose::Live => signed.plus(policy.head_age),
            Purpose::Offline => signed.plus(policy.head_age).plus(policy.offline_grace),
            Purpose::Lock => signed.plus(policy.lock_age),
        }
    }

    /// Checks that it is recent enough to decide by at `now`.
    pub fn check_age(&self, now: Time) -> Result<(), Untrusted> {
        match (self.held.head().time, self.valid_until()) {
            (signed, _) if signed > now.plus(MAX_SKEW) => Err(Untrusted::Future(signed)),
            (_, until) if now > until => Err(Untrusted::Stale {
                signed: self.dated,
                until,
            }),
            _ => Ok(()),
        }
    }
}
