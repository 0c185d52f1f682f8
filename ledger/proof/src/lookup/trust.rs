//! What a client believes of a ledger, and the checks by which it comes to believe more.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Anchor, Proven, Receipt, Since};
use crate::{
    Digest, Time, Violation,
    log::{Entry, Head, Proof, merkle},
    state::{self, Authority},
    statement::{Authentic, Uncosigned},
};

/// A pinned ledger, and the most that has been verified of it.
#[derive(Clone, Debug)]
pub struct Trust {
    /// The ledger's id.
    pub ledger: Digest,
    /// Nothing, until the first answer.
    pub held: Option<VerifiedHead>,
}

/// A verified head, and the authority as of that head. Only [`Trust::advance`] makes a new one.
#[derive(Clone, Debug, Serialize)]
pub struct VerifiedHead {
    authority: Arc<Authority>,
    head: Head,
}

/// Why an answer is not believed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "each message is the variant's documentation")]
pub enum Untrusted {
    #[error(
        "the ledger's head has {offered} entries, and lags the {held} that this machine has seen; try again shortly"
    )]
    Lagging { held: u64, offered: u64 },
    #[error(
        "the ledger's head was signed at {signed}, and the policy accepts it only until {until}; check the ledger and this machine's clock"
    )]
    Stale { signed: Time, until: Time },
    #[error(
        "the ledger's head was signed at {0}, which is in the future; check this machine's clock and the ledger's"
    )]
    Future(Time),
    #[error(
        "the ledger lacks a change of keys or policy that this machine's invite names, so it shows an older log than the admin saw; try again shortly, or ask for a new invite"
    )]
    BeforeInvite,
    #[error(transparent)]
    Uncosigned(#[from] Uncosigned),
    #[error("this is not the pinned ledger {0}")]
    OtherLedger(Digest),
    #[error("the ledger has forked: it signed two heads that cannot both be true, of {} and {} entries", .0[0].size, .0[1].size)]
    Fork(Box<[Head; 2]>),
    #[error("the ledger has been rolled back: it signed a head of {} entries, and later one of {}; if it was restored from a backup, its log now says how to recover", .0[0].size, .0[1].size)]
    Rollback(Box<[Head; 2]>),
    #[error("the ledger's answer is false: {0}")]
    False(&'static str),
    #[error("the ledger accepted entry {0} against the rules: {1}")]
    Unlawful(u64, Violation),
}

impl Untrusted {
    /// Whether the ledger failed verification, as against being slow or having a wrong clock.
    pub fn is_misbehaviour(&self) -> bool {
        !matches!(
            self,
            Self::Lagging { .. }
                | Self::Stale { .. }
                | Self::Future(_)
                | Self::BeforeInvite
                | Self::Uncosigned(_)
        )
    }

    /// Whether `offered` has fewer entries than `held` and yet was signed later, as a head that
    /// merely lags never is.
    pub fn is_rollback(held: &Head, offered: &Head) -> bool {
        offered.size < held.size && offered.time > held.time
    }

    /// The two signed heads that prove a fork or a rollback to anyone.
    pub fn evidence(&self) -> Option<&[Head; 2]> {
        match self {
            Self::Fork(heads) | Self::Rollback(heads) => Some(heads),
            _ => None,
        }
    }
}

pub(super) fn ensure(holds: bool, otherwise: &'static str) -> Result<(), Untrusted> {
    if holds {
        Ok(())
    } else {
        Err(Untrusted::False(otherwise))
    }
}

impl Trust {
    /// Trust in the ledger `id`, of which nothing has been seen yet.
    pub fn pin(id: Digest) -> Self {
        Self {
            ledger: id,
            held: None,
        }
    }

    /// What to tell the ledger that this client holds.
    pub fn since(&self) -> Since {
        let since = |held: &VerifiedHead| Since {
            size: held.head.size,
            links: held.authority.link_count(),
        };
        self.held.as_ref().map(since).unwrap_or_default()
    }

    /// Checks that `anchor` is this ledger's, extends what is held, and leaves no change of
    /// authority out. Its age is not checked.
    pub fn advance(&self, anchor: &Anchor) -> Result<VerifiedHead, Untrusted> {
        let held = self.held.as_ref();
        let authority = match (held, anchor.authority.as_slice()) {
            (Some(held), []) => held.authority.clone(),
            (Some(held), links) => {
                // A fork has links that do not fit, and the fork is the better report.
                if let Some(head) = held.open(&anchor.head) {
                    held.check_successor(&head, &anchor.consistency)?;
                }
                amend(Authority::clone(&held.authority), links)?
            }
            (None, [genesis, links @ ..]) => amend(self.found(genesis)?, links)?,
            (None, []) => return Err(Untrusted::False("it has no genesis")),
        };
        let known = held
            .map(|held| &held.head)
            .filter(|head| head.note == anchor.head);
        let head = known.cloned().or_else(|| authority.open_head(&anchor.head));
        let head = head.ok_or(Untrusted::False("the pinned ledger did not sign its head"))?;
        if let Some(held) = held {
            held.check_successor(&head, &anchor.consistency)?;
        }
        let new = VerifiedHead { authority, head };
        ensure(
            anchor.last.index.checked_add(1) == Some(new.head.size),
            "its last entry is not the head's",
        )?;
        new.check_inclusion(&anchor.last, &anchor.inclusion)?;
        for link in &anchor.authority {
            new.check_inclusion(&link.record.entry, &link.inclusion)?;
        }
        let root = state::root(new.authority.tip(), anchor.map);
        ensure(
            root == anchor.last.state,
            "its authority and map are not those of its last entry",
        )?;
        Ok(new)
    }

    fn found(&self, genesis: &Proven) -> Result<Authority, Untrusted> {
        let statement = genesis.statement()?;
        if statement.digest() != self.ledger {
            return Err(Untrusted::OtherLedger(self.ledger));
        }
        ensure(
            genesis.record.entry.index == 0,
            "its genesis is not its first entry",
        )?;
        Authority::found(&statement).map_err(genesis.unlawful())
    }
}

fn amend(authority: Authority, links: &[Proven]) -> Result<Arc<Authority>, Untrusted> {
    let amend = |authority: Authority, link: &Proven| {
        let Entry { index, time, .. } = link.record.entry;
        authority
            .amend(&link.statement()?, index, time)
            .map_err(link.unlawful())
    };
    links.iter().try_fold(authority, amend).map(Arc::new)
}

impl VerifiedHead {
    /// Reads back the JSON of one that was verified before. Nothing is checked again, so `bytes`
    /// must come from where only this user can write, or have a digest that does.
    pub fn verified_before(bytes: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Saved {
            authority: Arc<Authority>,
            head: Head,
        }
        let Saved { authority, head } = serde_json::from_slice(bytes)?;
        Ok(Self { authority, head })
    }

    /// The verified head.
    pub fn head(&self) -> &Head {
        &self.head
    }

    /// The keys, roles and policy as of that head.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    fn open(&self, note: &str) -> Option<Head> {
        self.authority.open_head(note)
    }

    fn check_successor(&self, offered: &Head, consistency: &Proof) -> Result<(), Untrusted> {
        let held = &self.head;
        if offered.size >= held.size {
            Self::check_agreement(held, offered, consistency)
        } else if Untrusted::is_rollback(held, offered) {
            Err(Untrusted::Rollback(Box::new([
                held.clone(),
                offered.clone(),
            ])))
        } else {
            Err(Untrusted::Lagging {
                held: held.size,
                offered: offered.size,
            })
        }
    }

    /// Checks that the verified head `larger` extends the verified head `smaller`.
    pub fn check_agreement(
        smaller: &Head,
        larger: &Head,
        consistency: &Proof,
    ) -> Result<(), Untrusted> {
        let (old, new) = ((smaller.size, smaller.root), (larger.size, larger.root));
        if merkle::check_consistency(consistency, old, new) {
            Ok(())
        } else {
            Err(Untrusted::Fork(Box::new([smaller.clone(), larger.clone()])))
        }
    }

    fn check_inclusion(&self, entry: &Entry, proof: &Proof) -> Result<(), Untrusted> {
        check_inclusion(&self.head, entry, proof)
    }

    /// Checks that a record is in the log, and that its signer could say it there.
    pub fn check_record(&self, proven: &Proven) -> Result<Authentic, Untrusted> {
        let entry = &proven.record.entry;
        self.check_inclusion(entry, &proven.inclusion)?;
        let statement = proven.statement()?;
        if entry.index == 0 && statement.digest() == self.authority.ledger() {
            return Ok(statement);
        }
        self.authority
            .authorise(&statement, entry.index, entry.time)
            .map_err(proven.unlawful())?;
        Ok(statement)
    }

    /// Checks that `receipt` is the ledger's, for the statement of `digest`, and returns its head.
    pub fn check_receipt(&self, receipt: &Receipt, digest: Digest) -> Result<Head, Untrusted> {
        let head = self.open(&receipt.head);
        let head = head.ok_or(Untrusted::False(
            "the pinned ledger did not sign the receipt",
        ))?;
        ensure(
            receipt.entry.statement == digest,
            "the receipt is for another statement",
        )?;
        check_inclusion(&head, &receipt.entry, &receipt.inclusion)?;
        Ok(head)
    }
}

fn check_inclusion(head: &Head, entry: &Entry, proof: &Proof) -> Result<(), Untrusted> {
    let included = merkle::check_inclusion(proof, entry.hash(), entry.index, head.size, head.root);
    ensure(included, "an entry in it is not in the log")
}

impl Proven {
    fn statement(&self) -> Result<Authentic, Untrusted> {
        let statement =
            Authentic::parse(self.record.signed.get().as_bytes()).map_err(self.unlawful())?;
        ensure(
            statement.digest() == self.record.entry.statement,
            "a statement in it is not its entry's",
        )?;
        Ok(statement)
    }

    pub(super) fn unlawful(&self) -> impl Fn(Violation) -> Untrusted {
        let index = self.record.entry.index;
        move |violation| Untrusted::Unlawful(index, violation)
    }
}
