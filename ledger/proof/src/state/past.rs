//! What was approved at an earlier moment, folded from the decisions alone. Any member can read
//! those, and they are few beside the observations.

use std::collections::BTreeMap;

use super::{Approval, Authority, Server, Violation, tally};
use crate::{
    ServerName,
    log::Entry,
    statement::{Authentic, Body},
};

/// The servers' votes after some of a log's entries.
#[derive(Debug)]
pub struct Past {
    authority: Authority,
    servers: BTreeMap<ServerName, Server>,
}

impl Past {
    /// The kinds that bear on every server, the genesis aside.
    pub const GENERAL_KINDS: &str = "authority,erase,block,unblock";
    /// The kinds that bear on one server.
    pub const SERVER_KINDS: &str = "approve,revoke";

    /// The moment after `genesis`.
    pub fn found(genesis: &Authentic) -> Result<Self, Violation> {
        Ok(Self {
            authority: Authority::found(genesis)?,
            servers: BTreeMap::new(),
        })
    }

    /// Applies the next decision, by the rules that the ledger applied.
    pub fn apply(&mut self, entry: &Entry, statement: &Authentic) -> Result<(), Violation> {
        let Entry { index, time, .. } = *entry;
        self.authority.authorise(statement, index, time)?;
        match (&statement.body, statement.body.server()) {
            (Body::Authority(_) | Body::Block(_) | Body::Unblock(_), _) => {
                self.authority = self.authority.clone().amend(statement, index, time)?;
            }
            (Body::Erase(erase), _) => {
                self.servers
                    .values_mut()
                    .filter(|server| server.names(erase.digest))
                    .for_each(|server| server.erase(erase.digest, index));
            }
            (Body::Approve(_) | Body::Revoke(_), Some(name)) => {
                let server = self
                    .servers
                    .entry(name.clone())
                    .or_insert_with(|| Server::new(name.clone()));
                server.apply(statement, index, time, &self.authority)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// The keys, roles and policy then.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// Each server by name, with its approvals. Those that had expired or lacked a quorum are there too.
    pub fn servers(&self) -> impl Iterator<Item = (&Server, Vec<Approval>)> {
        self.servers
            .values()
            .map(|server| (server, tally(&server.votes, &self.authority)))
    }
}
