//! What waits for a reviewer. The CLI, the console, alerts and metrics only show this.
//!
//! First a [`History`] is read from the log, as a server's leaf names only whoever opened a request.
//! Then [`Queue::of`] works on plain data, in this order:
//!
//! 1. A drift with no content is dropped if each of its reports repeats one that was refused.
//! 2. Every other open request or drift is an item. It takes the approval that reviewers have begun
//!    for it, if there is one.
//! 3. Every other approval that lacks its quorum, and has not expired, is an item too, unless a later
//!    one of the same content allows all that it would.
//! 4. Each item gets its baselines, the scopes in which its content is approved already, and the
//!    earlier refusals, under any name.
//!    A baseline is always a full approval: to compare with what only some
//!    reviewers have seen would hide from the others all that the two versions share.

mod history;
mod item;
mod log;
mod repeats;
mod revocations;

use std::{borrow::Cow, collections::BTreeSet};

use consent_proof::{
    Digest, Time,
    state::{Approval, Authority, Ending, NOW, OpenRequest, Server, tally},
    statement::{Body, Statement},
};

use self::repeats::{Refused, drift_of};
pub use self::{
    history::History,
    item::{Asker, Id, Item, Origin, Precedent, Votes},
    log::{Log, Page},
    repeats::is_news,
    revocations::revocations,
};

/// What waits on one server.
pub struct Queue<'a> {
    /// The server, less the drifts that only repeat a refused one. Its condition is told from this.
    pub server: Cow<'a, Server>,
    /// The items, by [`Item::rank`].
    pub items: Vec<Item>,
}

impl<'a> Queue<'a> {
    /// The queue of `server`. With only the outline of a history it has the same items, with fewer details.
    pub fn of(server: &'a Server, authority: &Authority, history: &History, now: Time) -> Self {
        let facts = Facts {
            server,
            authority,
            history,
            approvals: tally(&server.votes, authority),
            refused: Refused::before(NOW, server, history),
            now,
        };
        let (mut items, mut server) = (Vec::new(), Cow::Borrowed(server));
        for open in &facts.server.requests {
            if facts.only_repeats(open) {
                server.to_mut().requests.retain(|other| other.id != open.id);
            } else {
                items.push(facts.request(open));
            }
        }
        for approval in facts.begun() {
            if !items
                .iter()
                .any(|item| item.begun.as_ref() == Some(approval))
            {
                items.push(facts.vote(approval));
            }
        }
        items.sort_by_key(Item::rank);
        Self { server, items }
    }
}

struct Facts<'a> {
    server: &'a Server,
    authority: &'a Authority,
    history: &'a History,
    /// Newest first.
    approvals: Vec<Approval>,
    refused: Refused<'a>,
    now: Time,
}

impl Facts<'_> {
    fn begun(&self) -> impl Iterator<Item = &Approval> {
        let short = self
            .approvals
            .iter()
            .filter(|approval| !approval.is_quorate());
        short.filter(|it| !it.scope().has_expired(self.now) && !self.is_overtaken(it))
    }

    /// An earlier approval does not count, as a vote may be meant to narrow it.
    fn is_overtaken(&self, begun: &Approval) -> bool {
        self.in_force().any(|full| {
            full.digest() == begun.digest()
                && full.latest.index > begun.latest.index
                && full.scope().includes(begun.scope())
        })
    }

    fn full(&self) -> impl Iterator<Item = &Approval> {
        self.approvals
            .iter()
            .filter(|approval| approval.is_quorate())
    }

    fn in_force(&self) -> impl Iterator<Item = &Approval> {
        self.full()
            .filter(|approval| !approval.scope().has_expired(self.now))
    }

    /// Nothing is dropped unless the report that opened it could be read.
    fn only_repeats(&self, open: &OpenRequest) -> bool {
        open.digest.is_none()
            && self.history.entries.contains_key(&open.index)
            && self.reports(open).is_empty()
    }

    /// The reports of what the drift `open` holds now, less those that were refused.
    fn reports(&self, open: &OpenRequest) -> Vec<(u64, &Statement)> {
        let mut reports = Vec::new();
        for (&index, said) in &self.history.entries {
            if let Some(drift) = drift_of(said)
                && (Some(drift.approved), drift.digest) == (open.stale, open.digest)
                && (open.digest.is_some() || (index >= open.index && !self.refused.covers(drift)))
            {
                reports.push((index, said));
            }
        }
        // A server that flaps may have shown this content before.
        reports.sort_by_key(|(index, _)| *index < open.index);
        reports
    }

    fn askers(&self, open: &OpenRequest) -> Vec<Asker> {
        let mut askers: Vec<Asker> = Vec::new();
        // Content can join a drift later, so the leaf does not say who reported that.
        let is_opener_asking = open.stale.is_none() || open.digest.is_none();
        if is_opener_asking && !self.history.entries.contains_key(&open.index) {
            askers.push(Asker {
                principal: open.principal.clone(),
                label: None,
                index: open.index,
                time: None,
                reason: String::new(),
                fields: Vec::new(),
            });
        }
        let entries = match open.stale {
            Some(_) => self.reports(open),
            None => self.history.requests(open).collect(),
        };
        for (index, said) in entries {
            let fields = drift_of(said).map_or_else(Vec::new, |drift| drift.fields.clone());
            match askers
                .iter_mut()
                .find(|known| known.principal == said.principal)
            {
                Some(known) => {
                    let new: Vec<_> = fields
                        .into_iter()
                        .filter(|field| !known.fields.contains(field))
                        .collect();
                    known.fields.extend(new);
                }
                None => askers.push(Asker {
                    principal: said.principal.clone(),
                    label: said
                        .body
                        .server()
                        .filter(|label| **label != self.server.name)
                        .cloned(),
                    index,
                    time: Some(said.time),
                    reason: reason_of(said).into(),
                    fields,
                }),
            }
        }
        askers
    }

    fn request(&self, open: &OpenRequest) -> Item {
        let begun = self.begun().find(|approval| {
            let vote = &approval.latest;
            // A drift that has moved on since the vote is no longer what was voted on.
            let closes = vote.terms.closes.contains(&open.id) && vote.index > open.index;
            closes || Some(approval.digest()) == open.digest
        });
        let digest = begun.map(Approval::digest).or(open.digest);
        let mut item = self.item(
            Id::Request(open.id),
            digest,
            begun,
            self.askers(open),
            open.opened(),
        );
        item.request = Some(open.clone());
        if let Some(stale) = open.stale {
            item.origin = Origin::Drift;
            item.since = item
                .askers
                .first()
                .and_then(|first| first.time)
                .unwrap_or(item.since);
            if item.baselines.contains(&stale) {
                item.baselines = vec![stale];
            }
        } else if !item.approved_for.is_empty() {
            let none = BTreeSet::new();
            let outsiders = item.principals().filter(|name| {
                let groups = self.history.groups.get(name).unwrap_or(&none);
                !item
                    .approved_for
                    .iter()
                    .any(|scope| scope.covers_principal(name, groups))
            });
            item.outsiders = outsiders.cloned().collect();
        }
        item
    }

    fn vote(&self, approval: &Approval) -> Item {
        let vote = &approval.latest;
        let voter = Asker {
            principal: vote.principal.clone(),
            label: None,
            index: vote.index,
            time: Some(vote.time),
            reason: vote.terms.reason.clone(),
            fields: Vec::new(),
        };
        Item {
            origin: Origin::Vote,
            ..self.item(
                Id::Vote(vote.index),
                Some(approval.digest()),
                Some(approval),
                vec![voter],
                vote.time,
            )
        }
    }

    fn item(
        &self,
        id: Id,
        digest: Option<Digest>,
        begun: Option<&Approval>,
        askers: Vec<Asker>,
        since: Time,
    ) -> Item {
        let same = self
            .in_force()
            .filter(|approval| self.history.answers(approval.digest(), digest));
        let claimed = digest.and_then(|digest| self.history.claimed_identity(self.server, digest));
        // A drift has the identity of the server's approvals.
        let identity = claimed.or(self.server.votes.last().map(|vote| &*vote.terms.identity));
        Item {
            id,
            server: self.server.name.clone(),
            identity: claimed.map(String::from),
            origin: Origin::Request,
            request: None,
            digest,
            askers,
            baselines: self.full().map(Approval::digest).collect(),
            begun: begun.cloned(),
            votes: match begun {
                Some(approval) => Votes::of(approval, self.authority),
                None => Votes::so_far(
                    BTreeSet::new(),
                    self.authority
                        .policy()
                        .quorum_for(&self.server.name, identity),
                ),
            },
            approved_for: same.map(|approval| approval.scope().clone()).collect(),
            outsiders: Vec::new(),
            blocked: digest.and_then(|digest| self.history.blocked.get(&digest).cloned()),
            earlier: self.precedents(digest),
            since,
        }
    }

    fn precedents(&self, digest: Option<Digest>) -> Vec<Precedent> {
        let mut ended: Vec<_> = self
            .server
            .ended
            .iter()
            .filter(|ended| Some(ended.digest) == digest)
            .collect();
        let revocation = self.server.revocation;
        if self.in_force().next().is_none()
            && !ended.iter().any(|ended| Some(ended.index) == revocation)
        {
            let mut all = self.server.ended.iter();
            ended.extend(
                all.find(|ended| ended.how == Ending::Revoked && Some(ended.index) == revocation),
            );
        }
        let revocations = digest.and_then(|digest| self.history.revocations.get(&digest));
        let mut all = revocations.cloned().unwrap_or_default();
        ended.retain(|ended| !all.iter().any(|known| known.ended == **ended));
        let explained = ended.into_iter().map(|ended| {
            let said = self.history.entries.get(&ended.index);
            Precedent {
                ended: *ended,
                same_content: Some(ended.digest) == digest,
                principal: said.map(|said| said.principal.clone()),
                reason: said.map_or("", reason_of).into(),
                server: self.server.name.clone(),
                identity: None,
                version: None,
            }
        });
        all.extend(explained);
        all.sort_by_key(|precedent| (precedent.ended.index, !precedent.same_content));
        // One `revoke` can end many versions.
        all.dedup_by_key(|precedent| precedent.ended.index);
        all
    }
}

/// Why `said` asks for content, or ends some.
pub fn reason_of(said: &Statement) -> &str {
    match &said.body {
        Body::Request(request) => &request.reason,
        Body::Deny(deny) => &deny.reason,
        Body::Revoke(revoke) => &revoke.reason,
        Body::Erase(erase) => &erase.reason,
        Body::Approve(_) => "replaced by a newer approval",
        _ => "",
    }
}
