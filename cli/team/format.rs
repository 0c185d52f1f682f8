//! For commands that need more than format 1 can hold.

use consent_ledger::Ledger;
use consent_proof::{
    Format,
    state::Authority,
    statement::{Change, Policy, Role},
};

use crate::{
    exit::{Failure, Result},
    output::note,
    prompt::{Consent, SignArgs},
};

/// Goes on only if the ledger is in format 2, which `what` needs. An admin who can make the move
/// alone is offered it. `--yes` never accepts that, as it stops other people's programs for good.
pub fn require(ledger: &Ledger, what: &str, consent: Consent) -> Result<()> {
    if ledger.format()? == Format::Two {
        return Ok(());
    }
    let held = ledger.sync()?;
    let authority = held.authority();
    let need = format!("{what} needs format 2, and the ledger is in format 1");
    if decides_alone(ledger, authority) && consent.offer(&format!("{need}. Review the move?"))? {
        let policy = Policy {
            format: Format::Two,
            ..authority.policy().clone()
        };
        SignArgs::default().sign_vote(ledger, authority, &[Change::Policy(policy)])?;
        note!("the ledger is now in format 2");
        return Ok(());
    }
    Err(Failure::incomplete(format!(
        "{need}. To see who must upgrade first, and move it, an admin runs:\n  echo 'format = 2' > format.toml && consent policy set format.toml"
    )))
}

fn decides_alone(ledger: &Ledger, authority: &Authority) -> bool {
    let mut roles = authority.roles(&ledger.caller().principal);
    authority.policy().admin_quorum == 1 && roles.any(|role| role == Role::Admin)
}
