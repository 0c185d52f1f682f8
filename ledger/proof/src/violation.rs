//! Why the rules refuse a statement.

use uuid::Uuid;

use crate::{BlockSpec, Principal, ServerName, Time, key::PublicKey, role::Role, text::visible};

/// A broken rule, with its remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message is the variant's documentation")]
pub enum Violation {
    #[error("the statement is malformed: {}", visible(.0))]
    Malformed(String),
    #[error("the statement is over the limit of 64 KiB")]
    TooLarge,
    #[error("the statement has format version {0}, which this program does not know; upgrade it")]
    Version(u32),
    #[error(
        "that needs format 2, and the ledger is in format 1; to move it, its admins run `consent policy set` on a file that says `format = 2`"
    )]
    NeedsFormat2,
    #[error("the statement's id must be a version 7 UUID that holds the statement's time")]
    Id,
    #[error("the statement's signature is wrong")]
    Signature,
    #[error("the statement was made for another ledger")]
    OtherLedger,
    #[error(
        "the statement's time, {signed}, is over five minutes from the ledger's, {ledger}; check the clock"
    )]
    OutOfDate { signed: Time, ledger: Time },
    #[error("a statement with this id is already at index {0}")]
    Repeated(u64),
    #[error("a ledger starts with its one genesis statement")]
    Genesis,
    #[error(
        "the key is unknown: it is not one of {0}'s, or it has ended; ask an admin for an invite, or to enrol it"
    )]
    UnknownKey(Principal),
    #[error(
        "this key of {0}'s can only read, request and report; name the one that an admin enrolled for decisions with `consent key use FILE`"
    )]
    DeviceKey(Principal),
    #[error("{0} lacks the {1} role; an admin can run `consent role grant {name} {1}`", name = .0.as_argument())]
    MissingRole(Principal, Role),
    #[error(
        "keys, roles, blocks or the policy changed after this was signed; run the command again"
    )]
    AuthorityMoved,
    #[error(
        "the approval does not name the server's latest revocation; review it, and run the command again"
    )]
    RevocationNotLifted,
    #[error("the approval would already have expired; give a later --expires")]
    AlreadyExpired,
    #[error("the policy lets an approval last {0} seconds at most; give an earlier --expires")]
    Lifetime(u64),
    #[error("{0} made this request, and the policy says that another reviewer must approve it")]
    OwnRequest(Principal),
    #[error("{0} has no such approval to revoke; see `consent status`")]
    NothingToRevoke(ServerName),
    #[error("request {0} is not open; see `consent pending`")]
    NoSuchRequest(Uuid),
    #[error("{server} is at the limit of {limit} {what}; {remedy}")]
    Full {
        server: ServerName,
        limit: usize,
        what: &'static str,
        remedy: &'static str,
    },
    #[error("{} is at the limit of {limit} {what}; a reviewer must decide some first", visible(.identity))]
    TooManyRequests {
        identity: String,
        limit: usize,
        what: &'static str,
    },
    #[error("{0} has been blocked since entry {1}")]
    AlreadyBlocked(BlockSpec, u64),
    #[error("no block is spelled {0}; `consent block` lists them")]
    NotBlocked(BlockSpec),
    #[error("{0} has already voted to lift the block of {1}; another reviewer must")]
    AlreadyLifting(Principal, BlockSpec),
    #[error(
        "someone has been removed since this fleet's invite was made, and may still hold it; ask an admin for another"
    )]
    InviteOutdated,
    #[error("no invite has this key; ask an admin for an invite")]
    UnknownInvite,
    #[error(
        "the invite has expired or was cancelled, or its admin has left; ask an admin for another"
    )]
    InviteEnded,
    #[error("the invite is spent; ask an admin for another")]
    InviteSpent,
    #[error("the invite is for {0} alone")]
    InviteFor(Principal),
    #[error("the name {0} is taken; choose another")]
    NameTaken(Principal),
    #[error("the key {0} is weak, so anybody could sign with it; make a new one")]
    WeakKey(PublicKey),
    #[error("the key {0} has been enrolled before; make a new one")]
    KeyInUse(PublicKey),
    #[error("{0} was removed, and a removed name is never used again")]
    Removed(Principal),
    #[error("{0} is not a principal of this ledger; check the spelling, or have them invited")]
    UnknownPrincipal(Principal),
    #[error("{0} has already voted for this change; another admin must")]
    AlreadyVoted(Principal),
    #[error(
        "that would leave {have} with the {role} role and a key that can decide, and the quorum needs {need}; grant the role or lower the quorum first, or to end a key, enrol its owner's next one with `consent key add`"
    )]
    QuorumOutOfReach { role: Role, have: usize, need: u32 },
    #[error(
        "this server is also known as {0}, which needs more reviewers; approve it under that name"
    )]
    StricterName(ServerName),
    #[error("this server is new and may be {0}, which needs more reviewers; run the command again")]
    UnplacedName(ServerName),
    #[error("the change is not possible: {0}")]
    Impossible(&'static str),
}

/// Whose fault a violation is, which decides an HTTP status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The statement could never be accepted.
    Malformed,
    /// It is past a limit of size.
    TooLarge,
    /// Nobody whom the ledger knows signed it.
    Unauthenticated,
    /// Its signer may not say it.
    Forbidden,
    /// It does not fit the present state.
    Conflict,
}

impl Violation {
    /// The kind of fault.
    pub fn fault(&self) -> Fault {
        use Violation::*;
        match self {
            Malformed(_)
            | Version(_)
            | Id
            | OtherLedger
            | OutOfDate { .. }
            | Genesis
            | AlreadyExpired
            | WeakKey(_) => Fault::Malformed,
            TooLarge => Fault::TooLarge,
            Signature | UnknownKey(_) | UnknownInvite => Fault::Unauthenticated,
            DeviceKey(_) | MissingRole(..) | Lifetime(_) | OwnRequest(_) | InviteEnded
            | InviteOutdated | InviteSpent | InviteFor(_) => Fault::Forbidden,
            Repeated(_)
            | NeedsFormat2
            | AuthorityMoved
            | RevocationNotLifted
            | NothingToRevoke(_)
            | NoSuchRequest(_)
            | Full { .. }
            | TooManyRequests { .. }
            | StricterName(_)
            | UnplacedName(_)
            | AlreadyBlocked(..)
            | NotBlocked(_)
            | AlreadyLifting(..)
            | NameTaken(_)
            | KeyInUse(_)
            | Removed(_)
            | UnknownPrincipal(_)
            | AlreadyVoted(_)
            | QuorumOutOfReach { .. }
            | Impossible(_) => Fault::Conflict,
        }
    }
}

/// `Ok` if a rule holds.
pub(crate) fn require(holds: bool, violation: impl FnOnce() -> Violation) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(violation()) }
}
