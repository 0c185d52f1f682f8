//! Keeping commands that start a server unapproved, in order to review it, from starting what is blocked.

use std::sync::OnceLock;

use consent_ledger::{Error, Home, Ledger};
use consent_proof::{lookup::VerifiedHead, state::Authority, text::visible};
use consent_verdict::block::{Blocked, Blocks};

use crate::{
    exit::{Exit, Failure, Result},
    output::note,
};

/// Fails if `find` finds a block of the server `name` in `authority`.
pub fn refuse(
    authority: &Authority,
    name: impl std::fmt::Display,
    find: impl FnOnce(Blocks<'_>) -> Option<Blocked>,
) -> Result<()> {
    match find(Blocks::of(authority)) {
        None => Ok(()),
        Some(blocked) => Err(Failure::new(
            Exit::Refused,
            format!(
                "{name} is blocked: {}; see `consent show {}`",
                visible(&blocked.to_string()),
                blocked.index
            ),
        )),
    }
}

/// The latest head of this user's ledger, if they have one. Some commands need no ledger, so while
/// it is away they go by the blocks that this machine knows.
pub fn latest_head() -> Result<Option<VerifiedHead>> {
    static IS_AWAY: OnceLock<()> = OnceLock::new();
    if Home::from_env().is_err() {
        return Ok(None);
    }
    let ledger = match Ledger::from_env() {
        Err(Error::NotSetUp(_)) => return Ok(None),
        Err(error) => {
            note!("warning: no blocks were checked: {error}");
            return Ok(None);
        }
        Ok(ledger) => ledger,
    };
    if IS_AWAY.get().is_none() {
        match ledger.sync() {
            Ok(held) => return Ok(Some(held)),
            Err(error) if error.is_misbehaviour() => return Err(error.into()),
            Err(error) => {
                note!(
                    "warning: only the blocks that this machine already knows were checked: {error}"
                );
                IS_AWAY.get_or_init(|| ());
            }
        }
    }
    Ok(ledger.trust()?.held)
}
