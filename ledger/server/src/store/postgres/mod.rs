//! The store of a ledger that has several nodes: PostgreSQL, which orders and replicates.
//!
//! A node audits whatever the others have appended, so the database can lose entries but never add one.

mod connection;
mod settings;

use std::{collections::HashSet, ops::Range, time::Duration};

use consent_proof::{
    Digest,
    audit::{Finding, Flaw},
    log::Tree,
    statement::{Body, Signed},
};

use self::connection::{Connection, Ledger};
pub use self::settings::Database;
use super::{
    Chain, Folder, Founder, Frame, LogSource, LossEvidence, Role, Sequenced, Store, Tip,
    chain::CHUNK, founding, recovery::Replayed, segments::Durability,
};
use crate::{StoreError, error::Result};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Postgres {
    database: Database,
    connection: Option<Connection>,
    /// Subjects that the database is known to have, until there is another erasure.
    stored: HashSet<Digest>,
    erasures: u64,
}

impl Database {
    /// Whether it holds a ledger yet.
    pub fn has_ledger(&self) -> Result<bool> {
        Ok(Connection::open(self)?.look()?.size > 0)
    }
}

impl Postgres {
    pub(super) fn connect(database: &Database) -> Result<Self> {
        Ok(Self {
            connection: Some(Connection::open(database)?),
            database: database.clone(),
            stored: HashSet::new(),
            erasures: 0,
        })
    }

    /// Opens a node's `folder`. If the database has no ledger, `founder` becomes a new one's first admin.
    pub(crate) fn open(
        database: &Database,
        folder: &Folder,
        founder: Option<Founder>,
    ) -> Result<(Self, Chain)> {
        let mut store = Self::connect(database)?;
        if store.with(|link, _| link.look())?.size == 0 {
            let _lock = folder.claim(&[Role::Node])?;
            founding::ensure(folder, founder)?;
            let mut own = Replayed::read(folder)?;
            if own.tree.size() > 1 {
                return Err(StoreError::Behind(folder.root().into()));
            }
            store.upload(&mut own, false)?;
        } else if !folder.key().exists() && !folder.has_log() {
            return Err(StoreError::Refused(format!(
                "the database has a ledger already; to add a node, copy another node's `key` to {}",
                folder.key().display()
            )));
        }
        let chain = store.with(|link, _| Chain::open_copy(folder, &[Role::Node], link))?;
        founding::ensure(folder, None)?;
        // The first turn then connects anew, and catches up before it takes the lock.
        store.connection = None;
        Ok((store, chain))
    }

    /// After any failure the connection is closed, so that no turn is left open.
    fn with<T>(
        &mut self,
        work: impl FnOnce(&mut Connection, &mut HashSet<Digest>) -> Result<T>,
    ) -> Result<T> {
        let mut link = self
            .connection
            .take()
            .map_or_else(|| Connection::open(&self.database), Ok)?;
        let outcome = work(&mut link, &mut self.stored).inspect_err(|_| self.stored.clear())?;
        self.connection = Some(link);
        Ok(outcome)
    }

    /// Follows the database without taking a turn, so that a long way to go holds nobody up.
    pub(crate) fn catch_up(&mut self, chain: &mut Chain) -> Result {
        self.with(|link, _| {
            let ledger = link.look()?;
            follow(chain, link, &ledger)
        })
    }

    /// Stops every node for good.
    pub(super) fn seal(&mut self) -> Result {
        self.with(|link, _| link.execute("UPDATE consent_ledger SET moved = true", &[]))
    }

    /// Checks that the database has nothing that `source` lacks.
    pub(super) fn check_fits(&mut self, source: &Replayed) -> Result {
        self.with(|link, _| require_prefix(&link.look()?, &source.tree))
    }

    /// Appends what the database lacks of `source`, all or nothing. Only a move can `revive` one
    /// that the ledger has left.
    pub(super) fn upload(&mut self, source: &mut Replayed, revive: bool) -> Result<u64> {
        self.with(|link, stored| {
            let (ledger, _) = link.begin(0..0)?;
            if ledger.moved && !revive {
                return Err(StoreError::Moved);
            }
            require_prefix(&ledger, &source.tree)?;
            let size = source.tree.size();
            for start in (ledger.size..size).step_by(CHUNK as usize) {
                let frames = source.frames(start..size.min(start + CHUNK))?;
                for frame in &frames {
                    let (index, body) = (
                        frame.entry.index,
                        Signed::parse(&frame.signed)?.statement.body,
                    );
                    let is_gone = body
                        .stored_subject()
                        .is_some_and(|digest| source.erased.contains(&digest));
                    if !is_gone {
                        keep_subject(link, stored, index, &body, |digest| source.subject(digest))?;
                    }
                }
                link.append(&Vec::from_iter(
                    frames.iter().map(|frame| (frame.entry, &*frame.signed)),
                ))?;
            }
            link.execute("UPDATE consent_ledger SET moved = false", &[])?;
            link.commit(&[]).map(|()| size)
        })
    }
}

fn ends_in(ledger: &Ledger, tree: &Tree) -> bool {
    let last = ledger.size.checked_sub(1);
    last.is_none_or(|last| {
        tree.leaves()
            .get(last as usize)
            .is_some_and(|hash| hash.0[..] == ledger.tip)
    })
}

fn require_prefix(ledger: &Ledger, tree: &Tree) -> Result {
    if ends_in(ledger, tree) {
        Ok(())
    } else {
        Err(StoreError::diverged("the database"))
    }
}

fn follow(chain: &mut Chain, source: &mut dyn LogSource, ledger: &Ledger) -> Result {
    match chain.follow(source, ledger.size) {
        Ok(()) if chain.size() == ledger.size && ends_in(ledger, &chain.tree()) => Ok(()),
        Ok(())
        | Err(StoreError::False(Finding {
            flaw: Flaw::Chain, ..
        })) => Err(StoreError::Behind(chain.folder.root().into())),
        Err(error) => Err(error),
    }
}

/// Stores or erases the subject that the statement at `index` names, within the turn.
fn keep_subject(
    link: &Connection,
    stored: &mut HashSet<Digest>,
    index: u64,
    body: &Body,
    read: impl FnOnce(Digest) -> Result<Option<Vec<u8>>>,
) -> Result {
    if let Body::Erase(erase) = body {
        stored.remove(&erase.digest);
        return link.execute(
            "DELETE FROM consent_subjects WHERE digest = $1",
            &[&erase.digest.0.as_slice()],
        );
    }
    let Some(digest) = body
        .stored_subject()
        .filter(|digest| stored.insert(*digest))
    else {
        return Ok(());
    };
    if link
        .find(
            "SELECT digest FROM consent_subjects WHERE digest = $1",
            digest,
        )?
        .is_some()
    {
        return Ok(());
    }
    let bytes = read(digest)?.filter(|bytes| Digest::of(bytes) == digest);
    let bytes = bytes.ok_or(Finding {
        index,
        flaw: Flaw::Subject(digest),
    })?;
    link.execute(
        "INSERT INTO consent_subjects VALUES ($1, $2)",
        &[&digest.0.as_slice(), &bytes],
    )
}

/// The records that came with the turn, and then the database's.
struct Turn<'a> {
    first: Vec<Frame>,
    link: &'a mut Connection,
}

impl LogSource for Turn<'_> {
    fn frames(&mut self, indexes: Range<u64>) -> Result<Vec<Frame>> {
        match std::mem::take(&mut self.first) {
            first if first.is_empty() => self.link.frames(indexes),
            first => Ok(first),
        }
    }

    fn subject(&mut self, digest: Digest) -> Result<Option<Vec<u8>>> {
        self.link.subject(digest)
    }
}

impl Store for Postgres {
    fn begin(&mut self, chain: &mut Chain) -> Result<Tip> {
        if self.connection.is_none() {
            self.catch_up(chain)?;
        }
        self.with(|link, _| {
            let (ledger, first) = link.begin(chain.size()..chain.size() + CHUNK)?;
            if ledger.moved {
                return Err(StoreError::Moved);
            }
            follow(chain, &mut Turn { first, link }, &ledger)?;
            Ok(Tip {
                time: ledger.time,
                loss: ledger.later,
            })
        })
    }

    fn commit(&mut self, chain: &mut Chain, batch: &[Sequenced]) -> Result {
        // A new connection would append without the turn's lock.
        if self.connection.is_none() {
            return Err(StoreError::Database("the connection was lost".into()));
        }
        if std::mem::replace(&mut self.erasures, chain.erasures) != chain.erasures {
            self.stored.clear();
        }
        self.with(|link, stored| {
            for (entry, statement) in batch {
                let read = |digest| chain.subjects.read(digest).map_err(StoreError::Unwritten);
                keep_subject(link, stored, entry.index, &statement.body, read)?;
            }
            // If no answer comes the batch may be in all the same, and the next turn then finds it.
            link.commit(&Vec::from_iter(
                batch
                    .iter()
                    .map(|(entry, statement)| (*entry, statement.signed_bytes())),
            ))
        })?;
        chain.write(batch, Durability::Deferred)
    }

    fn record(&mut self, later: &LossEvidence) -> Result {
        let json = serde_json::to_string(later)
            .map_err(|error| StoreError::Database(error.to_string()))?;

        self.with(|link, _| link.execute("UPDATE consent_ledger SET later = $1", &[&json]))
    }

    fn poll_interval(&self) -> Option<Duration> {
        Some(POLL_INTERVAL)
    }

    fn has_news(&mut self, chain: &Chain) -> bool {
        // A lost database is sought once for each heartbeat.
        self.connection.is_some()
            && !self
                .with(|link, _| link.look())
                .is_ok_and(|ledger| ledger.size == chain.size())
    }
}
