//! What format 2 adds to the rules about servers: they go by identity, and a denial stays.
//!
//! Votes and requests still live in the leaf of a name, as in format 1, but a name is only what one
//! config calls a server. So each identity has a leaf that points to its names:
//!
//! - A request for a subject that is already asked for joins that request, under whatever name.
//! - A vote adds its name to the leaf for good, so a later revocation can be found from any label.
//! - A vote cannot evade the quorum of one of those names by using another.
//! - While a name with a higher quorum has no approval, any new package or URL may be it, and needs as many.
//! - An approval closes the requests that it answers under every name.
//!
//! A server's leaf forgets old denials, so each also gets a leaf of its own, which no lookup carries.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Approval, Ending, Leaf, OpenRequest, Server, State, Violation, tally};
use crate::violation::require;
use crate::{
    Digest, ServerName, Time,
    statement::{Approve, Authentic, Body, Deny, Request},
};

const MAX_REQUESTS: usize = 256;
const MAX_REQUESTS_EACH: usize = 32;

/// Where the ledger's decisions about one package, host or script are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "schemas", schemars(rename = "IdentityLeaf"))]
pub struct Identity {
    /// The identity.
    pub identity: String,
    /// Every name under which it has had a vote.
    pub names: BTreeSet<ServerName>,
    /// Its requests, oldest first. One that has closed may be listed still: see its server's leaf.
    pub requests: Vec<Requested>,
}

/// Where a request is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Requested {
    /// The subject that is asked for.
    pub digest: Digest,
    /// The name that its first requester gave it.
    pub server: ServerName,
}

impl Identity {
    pub(crate) fn new(identity: &str) -> Self {
        Self {
            identity: identity.into(),
            names: BTreeSet::new(),
            requests: Vec::new(),
        }
    }

    /// The name under which the subject `digest` was asked for.
    pub fn requested_as(&self, digest: Digest) -> Option<&ServerName> {
        let requested = self.requests.iter().find(|it| it.digest == digest);
        requested.map(|it| &it.server)
    }
}

pub(crate) fn identity_key(identity: &str) -> Digest {
    Digest::of_parts(&[b"identity/", identity.as_bytes()])
}

fn denial_key(digest: Digest) -> Digest {
    Digest::of(format!("denied/{digest}"))
}

impl State {
    /// The leaf of `identity`. A ledger in format 1 has none.
    pub fn identity(&self, identity: &str) -> Option<&Identity> {
        match self.map.get(&identity_key(identity))? {
            Leaf::Identity(leaf) => Some(leaf),
            _ => None,
        }
    }

    /// The index of the latest denial of the subject, or the drift's change, that has `digest`.
    pub fn denial(&self, digest: Digest) -> Option<u64> {
        match self.map.get(&denial_key(digest))? {
            Leaf::Denial(index) => Some(*index),
            _ => None,
        }
    }

    /// Gives what was decided in format 1 the leaves that it would have had in format 2.
    pub(super) fn enter_format_2(&mut self) {
        let before = self.clone();
        for server in before.servers() {
            for identity in &server.identities {
                let mut leaf = self.current_identity(identity);
                leaf.names.insert(server.name.clone());
                self.put_identity(leaf);
            }
            for denied in server.ended.iter().filter(|it| it.how == Ending::Denied) {
                self.put_denial(denied.digest, denied.index);
            }
        }
    }

    /// Applies a statement about the server `name` by the rules of format 2.
    pub(super) fn fold_by_identity(
        &mut self,
        name: &ServerName,
        statement: &Authentic,
        index: u64,
        time: Time,
    ) -> Result<(), Violation> {
        let is_denied = |digest| self.denial(digest).is_some();
        match &statement.body {
            Body::Drift(drift) if is_denied(drift.digest.unwrap_or_else(|| drift.change())) => {
                Ok(())
            }
            Body::Request(request) if request.automatic && is_denied(request.digest) => Ok(()),
            Body::Request(request) => self.request(request, statement, index, time),
            Body::Approve(terms) => self.approve(terms, statement, index, time),
            Body::Deny(deny) => self.deny(deny, statement, index, time),
            _ => self.fold_by_name(name, statement, index, time),
        }
    }

    fn request(
        &mut self,
        request: &Request,
        statement: &Authentic,
        index: u64,
        time: Time,
    ) -> Result<(), Violation> {
        let mut leaf = self.current_identity(&request.identity);
        if let Some(name) = leaf.requested_as(request.digest) {
            return self.fold_by_name(name, statement, index, time);
        }
        let open = leaf.requests.iter().filter_map(|it| self.open_request(it));
        let own = open
            .filter(|it| it.principal == statement.principal)
            .count();
        for (count, limit, what) in [
            (own, MAX_REQUESTS_EACH, "open requests from one principal"),
            (leaf.requests.len(), MAX_REQUESTS, "open requests"),
        ] {
            require(count < limit, || Violation::TooManyRequests {
                identity: request.identity.clone(),
                limit,
                what,
            })?;
        }
        self.fold_by_name(&request.server, statement, index, time)?;
        leaf.requests.push(Requested {
            digest: request.digest,
            server: request.server.clone(),
        });
        self.put_identity(leaf);
        Ok(())
    }

    fn approve(
        &mut self,
        terms: &Approve,
        statement: &Authentic,
        index: u64,
        time: Time,
    ) -> Result<(), Violation> {
        // One identity can have thousands of names, so its leaf is not copied unless it changes.
        let unknown = Identity::new(&terms.identity);
        let Identity {
            names, requests, ..
        } = self.identity(&terms.identity).unwrap_or(&unknown);
        let is_settled = names.contains(&terms.server) && requests.is_empty();
        let stricter = self
            .authority
            .policy()
            .stricter_name(&terms.server, &terms.identity, names);
        if let Some(name) = stricter {
            return Err(Violation::StricterName(name.clone()));
        }
        let mut evadable = self
            .authority
            .policy()
            .evadable(&terms.server, &terms.identity);
        evadable.retain(|it| Some(it.quorum) > terms.quorum);
        if let Some(unplaced) = evadable.iter().find(|it| !self.is_placed(&it.server))
            && !self.is_approved(&terms.identity)
        {
            return Err(Violation::UnplacedName(unplaced.server.clone()));
        }
        let open = requests.iter().filter(|it| self.open_request(it).is_some());
        let mut names = BTreeSet::from_iter(open.map(|it| &it.server));
        names.remove(&terms.server);
        let elsewhere: Vec<Server> = names
            .iter()
            .filter_map(|name| self.server(name).cloned())
            .collect();
        for server in &elsewhere {
            server.check_requester(terms, &statement.principal, &self.authority)?;
        }
        self.fold_by_name(&terms.server, statement, index, time)?;

        let votes = self
            .server(&terms.server)
            .into_iter()
            .flat_map(|it| &it.votes);
        let agrees = |other: &Approve| other.digest == terms.digest && other.scope == terms.scope;
        let agreeing = Vec::from_iter(votes.filter(|vote| agrees(&vote.terms)).cloned());
        if tally(&agreeing, &self.authority)
            .iter()
            .any(Approval::is_quorate)
        {
            for mut server in elsewhere {
                server.close_answered(&agreeing);
                self.put_server(server);
            }
        }
        if !is_settled {
            let mut leaf = self.current_identity(&terms.identity);
            leaf.names.insert(terms.server.clone());
            self.put_identity(leaf);
        }
        Ok(())
    }

    /// Whether a full approval has `key` as its name or its identity.
    fn is_placed(&self, key: &ServerName) -> bool {
        self.full_approvals(key).next().is_some() || self.is_approved(key.as_str())
    }

    fn is_approved(&self, identity: &str) -> bool {
        let names = self.identity(identity).into_iter().flat_map(|it| &it.names);
        let mut approvals = names.flat_map(|name| self.full_approvals(name));
        approvals.any(|it| it.latest.terms.identity == identity)
    }

    fn full_approvals(&self, name: &ServerName) -> impl Iterator<Item = Approval> + use<> {
        let votes = self.server(name).map_or(&[][..], |server| &server.votes);
        let approvals = tally(votes, &self.authority);
        approvals.into_iter().filter(Approval::is_quorate)
    }

    fn deny(
        &mut self,
        deny: &Deny,
        statement: &Authentic,
        index: u64,
        time: Time,
    ) -> Result<(), Violation> {
        let open = self
            .server(&deny.server)
            .into_iter()
            .flat_map(|it| &it.requests);
        let denied = open.filter(|open| open.id == deny.request);
        let digests = Vec::from_iter(denied.flat_map(|open| [open.digest, open.change]).flatten());
        self.fold_by_name(&deny.server, statement, index, time)?;
        for digest in digests {
            self.put_denial(digest, index);
        }
        Ok(())
    }

    /// The leaf of `identity`, less the requests that have closed since it was last written.
    fn current_identity(&self, identity: &str) -> Identity {
        let known = self.identity(identity).cloned();
        let mut leaf = known.unwrap_or_else(|| Identity::new(identity));
        leaf.requests.retain(|it| self.open_request(it).is_some());
        leaf
    }

    fn open_request(&self, requested: &Requested) -> Option<&OpenRequest> {
        self.server(&requested.server)?
            .request_for(requested.digest)
    }

    fn put_identity(&mut self, leaf: Identity) {
        (self.map).insert(identity_key(&leaf.identity), Leaf::Identity(leaf));
    }

    fn put_denial(&mut self, digest: Digest, index: u64) {
        let latest = self.denial(digest).map_or(index, |known| known.max(index));
        self.map.insert(denial_key(digest), Leaf::Denial(latest));
    }
}
