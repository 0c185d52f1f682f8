//! What the ledger sends, and how it is put together.

use serde::{Deserialize, Serialize};

use crate::{
    Digest, Principal, Record, ServerName, json,
    log::{Entry, Head, Proof, Tree},
    state::{MapProof, Member, Server, State, member_key, server_key},
};

/// What a client already holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Since {
    /// The size of its head.
    #[serde(rename = "since")]
    pub size: u64,
    /// How many links of the authority it has.
    pub links: u64,
}

/// A record, and the proof that it is in the log.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Proven {
    /// Its inclusion proof, under the answer's head.
    pub inclusion: Proof,
    /// The record.
    pub record: Record,
}

/// Ties the present state to what a client holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Anchor {
    /// The links of the authority that the client lacks, in order.
    pub authority: Vec<Proven>,
    /// Proves that the head extends the client's.
    pub consistency: Proof,
    /// The lines by which mirrors and witnesses cosign the head's checkpoint.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cosignatures: String,
    /// The signed head.
    pub head: String,
    /// The inclusion proof of `last`.
    pub inclusion: Proof,
    /// The head's last entry, which holds the state root.
    pub last: Entry,
    /// The root of the state map.
    pub map: Digest,
}

/// A server's state, or the proof that it has none.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ServerProof {
    /// Its leaf in the map.
    pub leaf: Option<Server<u64>>,
    /// The path to that leaf.
    pub proof: MapProof,
    /// The statement of each vote, then that of the latest revocation.
    pub records: Vec<Proven>,
}

/// The caller's membership, or the proof that they did not join by an invite.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct MemberProof {
    /// Their leaf in the map.
    pub leaf: Option<Member>,
    /// The path to that leaf.
    pub proof: MapProof,
    /// The invite, then the join.
    pub records: Vec<Proven>,
}

/// The answer to a lookup.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "schemas", schemars(rename = "Answer"))]
pub struct Answer<A = Anchor, M = MemberProof, S = ServerProof> {
    /// The head and the authority.
    pub anchor: A,
    /// The caller.
    pub member: M,
    /// The server.
    pub server: S,
}

impl Answer {
    /// Its JSON. Written by this crate, the code for that is optimised for speed.
    pub fn bytes(&self) -> Vec<u8> {
        json::reply(self)
    }
}

/// The servers to look up at once.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Names {
    /// Their names, of which there may be 100.
    pub names: Vec<ServerName>,
}

impl Names {
    /// The most names in one request.
    pub const MAX: usize = 100;
}

/// The answers to several lookups, under one head.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "schemas", schemars(rename = "Answers"))]
pub struct Answers<A = Anchor, M = MemberProof, S = ServerProof> {
    /// The head and the authority.
    pub anchor: A,
    /// The caller.
    pub member: M,
    /// The servers, in the order asked.
    pub servers: Vec<S>,
}

/// Proof that a statement is in the log, given only once it is durable.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    /// The statement's entry.
    pub entry: Entry,
    /// A signed head that covers it.
    pub head: String,
    /// Its inclusion proof under that head.
    pub inclusion: Proof,
}

impl Receipt {
    /// Its JSON, as [`Answer::bytes`] gives an answer's.
    pub fn bytes(&self) -> Vec<u8> {
        json::reply(self)
    }
}

/// A ledger at one head. The tree may have grown since.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    /// The head.
    pub head: &'a Head,
    /// The state at its size.
    pub state: &'a State,
    /// The log's tree.
    pub tree: &'a Tree,
}

impl View<'_> {
    /// The inclusion proof of the entry at `index`, which is empty if the head does not cover it.
    pub fn inclusion(&self, index: u64) -> Proof {
        self.tree
            .prove_inclusion(index, self.head.size)
            .unwrap_or_default()
    }

    /// The receipt for `entry`.
    pub fn receipt(&self, entry: Entry) -> Receipt {
        Receipt {
            entry,
            head: self.head.note.clone(),
            inclusion: self.inclusion(entry.index),
        }
    }

    pub(super) fn records<E>(
        &self,
        indexes: impl IntoIterator<Item = u64>,
        read: impl Fn(u64) -> Result<Record, E>,
    ) -> Result<Vec<Proven>, E> {
        let prove = |index| {
            Ok(Proven {
                inclusion: self.inclusion(index),
                record: read(index)?,
            })
        };
        indexes.into_iter().map(prove).collect()
    }

    /// What a client that holds `since` needs. `read` fetches the record at an index.
    pub fn anchor<E>(
        &self,
        since: Since,
        read: impl Fn(u64) -> Result<Record, E>,
    ) -> Result<Anchor, E> {
        let known = usize::try_from(since.links).unwrap_or(usize::MAX);
        let last = *self.state.last();
        Ok(Anchor {
            authority: self.records(self.state.authority().link_indexes().skip(known), read)?,
            consistency: self
                .tree
                .prove_consistency(since.size, self.head.size)
                .unwrap_or_default(),
            cosignatures: String::new(),
            head: self.head.note.clone(),
            inclusion: self.inclusion(last.index),
            last,
            map: self.state.map_root(),
        })
    }

    /// The part of an answer about the server `name`.
    pub fn server<E>(
        &self,
        name: &ServerName,
        read: impl Fn(u64) -> Result<Record, E>,
    ) -> Result<ServerProof, E> {
        let leaf = self.state.server(name).map(Server::leaf);
        let deciding = leaf
            .iter()
            .flat_map(|leaf| leaf.votes.iter().copied().chain(leaf.revocation));
        let records = self.records(deciding, read)?;
        Ok(ServerProof {
            leaf,
            proof: self.state.prove(&server_key(name)),
            records,
        })
    }

    /// The part of an answer about the caller `name`.
    pub fn member<E>(
        &self,
        name: &Principal,
        read: impl Fn(u64) -> Result<Record, E>,
    ) -> Result<MemberProof, E> {
        let leaf = self.state.member(name).cloned();
        let records = self.records(leaf.iter().flat_map(|m| [m.sponsor.index, m.index]), read)?;
        Ok(MemberProof {
            leaf,
            proof: self.state.prove(&member_key(name)),
            records,
        })
    }
}
