//! Format 2, and how a ledger moves to it.

mod blocks;
mod hardware;
mod records;
mod switch;
