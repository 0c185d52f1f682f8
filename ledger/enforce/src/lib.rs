//! What ties a relay to the ledger: a judge, the watch that feeds it, and a spool for reports.

mod judge;
mod spool;
mod watch;

pub use self::{
    judge::LedgerJudge,
    spool::{Reporter, Spool},
    watch::{News, Nudge, Nudges, follow, nudges, refresh},
};
