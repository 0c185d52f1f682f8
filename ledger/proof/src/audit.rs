//! Replays a whole log, trusting nothing but the ledger's id.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::{
    Digest, Record, Violation,
    log::{Checkpoint, Entry, Tree},
    state::{Recent, State},
    statement::{Authentic, Body},
};

/// What is wrong with a log, at the first index where it shows.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("entry {index}: {flaw}")]
pub struct Finding {
    /// The first bad index.
    pub index: u64,
    /// What is wrong there.
    pub flaw: Flaw,
}

/// A way in which a log can be wrong.
#[derive(Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "each message is the variant's documentation")]
pub enum Flaw {
    #[error("it is not the genesis of the pinned ledger")]
    OtherLedger,
    #[error("it is missing or out of order: entry {0} stands in its place")]
    Order(u64),
    #[error("it does not chain to the entry before it")]
    Chain,
    #[error("its statement is not the one that it commits to")]
    Statement,
    #[error("its time goes back")]
    Time,
    #[error("its state root is not what the statements so far add up to")]
    State,
    #[error("it is missing, though a signed head covers it")]
    Missing,
    #[error("the entries up to it do not have the signed root")]
    Root,
    #[error("it cannot be read: {0}")]
    Unreadable(String),
    #[error("its subject {0} is missing or altered, and was not erased")]
    Subject(Digest),
    #[error(transparent)]
    Rule(#[from] Violation),
}

/// An audit in progress.
#[derive(Debug)]
pub struct Audit {
    ledger: Digest,
    state: Option<State>,
    recent: Recent,
    tree: Tree,
    subjects: BTreeMap<Digest, u64>,
}

impl Audit {
    /// Starts an audit of the ledger `id`.
    pub fn new(id: Digest) -> Self {
        Self {
            ledger: id,
            state: None,
            recent: Recent::default(),
            tree: Tree::default(),
            subjects: BTreeMap::new(),
        }
    }

    /// Checks the next entry. After a finding, the audit is over.
    pub fn step(&mut self, entry: &Entry, statement: &Authentic) -> Result<(), Finding> {
        self.replay(entry, statement)
            .map_err(|flaw| self.finding(flaw))?;
        self.tree.push(entry.hash());
        if let Some(digest) = statement.body.stored_subject() {
            self.subjects.entry(digest).or_insert(entry.index);
        } else if let Body::Erase(erase) = &statement.body {
            self.subjects.remove(&erase.digest);
        }
        Ok(())
    }

    /// A flaw of the next entry.
    pub fn finding(&self, flaw: Flaw) -> Finding {
        Finding {
            index: self.tree.size(),
            flaw,
        }
    }

    fn replay(&mut self, entry: &Entry, statement: &Authentic) -> Result<(), Flaw> {
        if let Some(state) = &mut self.state {
            return state.audit(entry, statement, &mut self.recent);
        }
        check_place(entry, statement, 0, Digest::ZERO)?;
        if statement.digest() != self.ledger {
            return Err(Flaw::OtherLedger);
        }
        check_outcome(entry, self.state.insert(State::found(statement)?).last())
    }

    /// Checks that the entries so far include those of a signed head or checkpoint.
    pub fn check_root(&self, signed: Checkpoint) -> Result<(), Finding> {
        if signed.size > self.tree.size() {
            Err(self.finding(Flaw::Missing))
        } else if self.tree.root(signed.size) == Some(signed.root) {
            Ok(())
        } else {
            Err(Finding {
                index: signed.size.saturating_sub(1),
                flaw: Flaw::Root,
            })
        }
    }

    /// The state so far, once the genesis has been checked.
    pub fn state(&self) -> Option<&State> {
        self.state.as_ref()
    }

    /// The tree so far.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The subjects that must be stored, each after the first index that needs it, in that order.
    pub fn subjects(&self) -> Vec<(u64, Digest)> {
        let mut subjects: Vec<_> = self
            .subjects
            .iter()
            .map(|(digest, index)| (*index, *digest))
            .collect();
        subjects.sort();
        subjects
    }
}

impl State {
    /// Applies `statement`, and checks that `entry` is what comes of it. After a flaw this state is
    /// of no use.
    pub fn audit(
        &mut self,
        entry: &Entry,
        statement: &Authentic,
        recent: &mut Recent,
    ) -> Result<(), Flaw> {
        check_place(entry, statement, self.size(), self.last().hash())?;
        check_outcome(entry, &self.apply(statement, entry.time, recent)?)
    }
}

/// Checks that `entry` is at `index`, comes after `previous` and holds `statement`.
pub fn check_place(
    entry: &Entry,
    statement: &Authentic,
    index: u64,
    previous: Digest,
) -> Result<(), Flaw> {
    if entry.index != index {
        Err(Flaw::Order(entry.index))
    } else if entry.statement != statement.digest() {
        Err(Flaw::Statement)
    } else if entry.previous != previous {
        Err(Flaw::Chain)
    } else {
        Ok(())
    }
}

fn check_outcome(entry: &Entry, expected: &Entry) -> Result<(), Flaw> {
    if entry.time != expected.time {
        Err(Flaw::Time)
    } else if entry.state != expected.state {
        Err(Flaw::State)
    } else {
        Ok(())
    }
}

/// One stored record.
#[derive(Debug)]
pub struct Frame {
    /// The entry.
    pub entry: Entry,
    /// The signed statement's bytes.
    pub signed: Vec<u8>,
}

impl From<Record> for Frame {
    fn from(Record { entry, signed }: Record) -> Self {
        let signed = Box::<str>::from(signed).into_boxed_bytes().into();
        Self { entry, signed }
    }
}

impl Frame {
    /// The record, if its statement is JSON text.
    pub fn into_record(self) -> std::io::Result<Record> {
        let text = String::from_utf8(self.signed).map_err(std::io::Error::other)?;
        Ok(Record {
            entry: self.entry,
            signed: RawValue::from_string(text)?,
        })
    }

    /// Checks the statement's signature.
    pub fn authenticate(self) -> Result<(Entry, Authentic), Flaw> {
        let statement = Authentic::parse(&self.signed)?;
        // Reading forgives spelling, but what is stored must be the very bytes that were hashed.
        if statement.signed_bytes() == self.signed {
            Ok((self.entry, statement))
        } else {
            Err(Flaw::Statement)
        }
    }
}
