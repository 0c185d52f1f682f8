//! The layout in sled: for each term and each batch of records, one key that lists its indexes.

use std::{
    collections::BTreeMap,
    io,
    ops::Range,
    path::Path,
    sync::atomic::{AtomicU64, Ordering},
};

use consent_core::{
    Digest,
    api::Filter,
    statement::{Signed, Statement},
};

use super::BATCH;
use crate::node::Node;

/// Holds how much of the log is indexed, and that log's root. Its name is the layout's version.
const PROGRESS: &[u8] = b"progress/1";
const CACHE_BYTES: u64 = 16 << 20;

/// A field and its value. Two may collide, as a query checks each record that it finds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Term([u8; 12]);

impl Term {
    fn new(field: u8, value: &[u8]) -> Self {
        Self(
            Digest::of_parts(&[&[field], value])
                .0
                .first_chunk()
                .copied()
                .unwrap_or_default(),
        )
    }

    /// The terms of whichever fields are given, the most selective first.
    fn all(
        id: Option<&[u8; 16]>,
        digest: Option<Digest>,
        [server, principal, kind]: [Option<&str>; 3],
    ) -> impl Iterator<Item = Self> + use<> {
        // Ids share a term for a quarter of a second, or each record would need a key of its own.
        let moment = id
            .and_then(|id| id.first_chunk::<5>())
            .map(|start| Self::new(b'i', start));
        let digest = digest.map(|digest| Self::new(b'd', &digest.0));
        let names = [(b's', server), (b'p', principal), (b'k', kind)];
        let names =
            names.map(|(field, value)| value.map(|value| Self::new(field, value.as_bytes())));
        [moment, digest].into_iter().chain(names).flatten()
    }

    fn of_statement(
        Statement {
            body,
            id,
            principal,
            ..
        }: &Statement,
    ) -> impl Iterator<Item = Self> + use<> {
        let names = [
            body.server().map(|name| name.as_str()),
            Some(principal.as_str()),
            Some(body.kind()),
        ];
        Self::all(Some(id.as_bytes()), body.digest(), names)
    }

    pub(super) fn of_filter(filter: &Filter) -> Option<Self> {
        let (server, principal) = (filter.server.as_ref(), filter.principal.as_ref());
        let names = [
            server.map(|name| name.as_str()),
            principal.map(|name| name.as_str()),
            filter.kind.as_deref(),
        ];
        Self::all(
            filter.id.as_ref().map(|id| id.as_bytes()),
            filter.digest,
            names,
        )
        .next()
    }

    fn key(self, first: u64) -> Vec<u8> {
        [&self.0[..], &first.to_be_bytes()].concat()
    }
}

pub(super) struct Postings {
    db: sled::Db,
    size: AtomicU64,
}

pub(super) fn damage(what: &str) -> sled::Error {
    io::Error::other(what).into()
}

impl Postings {
    pub(super) fn open(path: &Path, node: &Node) -> sled::Result<Self> {
        let db = sled::Config::new()
            .path(path)
            .cache_capacity(CACHE_BYTES)
            .open()?;
        let mut size = 0;
        if let Some(saved) = db.get(PROGRESS)? {
            size = saved.first_chunk().copied().map_or(0, u64::from_be_bytes);
            if saved != progress(node, size)? {
                return Err(damage("they are of another log"));
            }
        }
        Ok(Self {
            db,
            size: size.into(),
        })
    }

    /// How many records are indexed.
    pub(super) fn size(&self) -> u64 {
        self.size.load(Ordering::Acquire)
    }

    pub(super) fn add(&self, node: &Node, batch: Range<u64>) -> sled::Result<()> {
        let mut lists: BTreeMap<Term, Vec<u8>> = BTreeMap::new();
        for index in batch.clone() {
            let signed = Signed::parse(&node.log.frame(index)?.signed).map_err(io::Error::other)?;
            for term in Term::of_statement(&signed.statement) {
                lists
                    .entry(term)
                    .or_default()
                    .extend(((index - batch.start) as u16).to_be_bytes());
            }
        }
        for (term, list) in lists {
            self.db.insert(term.key(batch.start), list)?;
        }
        self.db.insert(PROGRESS, progress(node, batch.end)?)?;
        self.size.store(batch.end, Ordering::Release);
        Ok(())
    }

    /// Up to `limit` indexes in `range` that have `term`, in order or in reverse.
    pub(super) fn find(
        &self,
        term: Term,
        mut range: Range<u64>,
        reverse: bool,
        limit: usize,
    ) -> sled::Result<Vec<u64>> {
        let mut found = Vec::new();
        if range.is_empty() {
            return Ok(found);
        }
        let mut batches = self
            .db
            .range(term.key(range.start.saturating_sub(BATCH))..term.key(range.end));
        while found.len() < limit
            && let Some(batch) = if reverse {
                batches.next_back()
            } else {
                batches.next()
            }
        {
            let (key, list) = batch?;
            let first = key.last_chunk().copied().map_or(0, u64::from_be_bytes);
            let offsets = list
                .as_chunks()
                .0
                .iter()
                .map(|offset| u64::from(u16::from_be_bytes(*offset)));
            let mut indexes: Vec<_> = offsets
                .map(|offset| first + offset)
                .filter(|i| range.contains(i))
                .collect();
            if reverse {
                indexes.reverse();
            }
            // Batches can overlap after a crash, so the range shrinks past what has been found.
            match indexes.last() {
                Some(last) if reverse => range.end = *last,
                Some(last) => range.start = last + 1,
                None => {}
            }
            found.extend(indexes);
        }
        found.truncate(limit);
        Ok(found)
    }
}

fn progress(node: &Node, size: u64) -> sled::Result<Vec<u8>> {
    let root = node
        .tree()
        .root(size)
        .ok_or_else(|| damage("they are ahead of the log"))?;
    Ok([&size.to_be_bytes()[..], &root.0].concat())
}
