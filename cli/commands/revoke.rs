//! `consent revoke`.

use std::{collections::BTreeSet, sync::Arc};

use consent_ledger::Ledger;
use consent_proof::{
    Digest, ServerName, Violation,
    lookup::Standing,
    state::NOW,
    statement::{Body, Revoke, Role},
};
use serde_json::json;

use crate::{
    exit::{Exit, Failure, Result},
    output::{self, command_line, note, out},
    prompt::SignArgs,
    team,
};

#[derive(clap::Args)]
pub struct Args {
    /// The server's name in the ledger
    name: ServerName,
    /// Only the approvals of this content
    #[arg(long)]
    digest: Option<Digest>,
    #[command(flatten)]
    sign: SignArgs,
}

pub fn run(
    Args {
        name,
        digest,
        sign: SignArgs {
            reason,
            json,
            consent,
        },
    }: Args,
) -> Result {
    let ledger = Ledger::from_env()?;
    let standing = look_up(&ledger, &name)?;
    if let Some(standing) = &standing {
        let authority = standing.held().authority();
        let is_admin = authority.holds(standing.principal(), Role::Admin, NOW);
        let role = if is_admin {
            Role::Admin
        } else {
            Role::Reviewer
        };
        team::require_role(&ledger, authority, role)?;
    }
    let votes = standing
        .iter()
        .flat_map(|standing| &standing.server().votes);
    let covered: Vec<_> = votes
        .map(|vote| &vote.terms)
        .filter(|terms| digest.is_none_or(|only| only == terms.digest))
        .collect();
    let digests = BTreeSet::from_iter(covered.iter().map(|terms| terms.digest));
    if digests.is_empty() && standing.is_some() {
        return Err(Failure::incomplete(Violation::NothingToRevoke(name)));
    }
    let mut others = BTreeSet::new();
    for identity in BTreeSet::from_iter(covered.iter().map(|terms| &terms.identity)) {
        let same = ledger.servers(Some(identity))?.into_iter();
        others.extend(
            same.filter(|other| other.name != name && !other.approved.is_empty())
                .map(|other| other.name),
        );
    }
    digests
        .iter()
        .for_each(|digest| note!("this ends the approval of {name} as {digest}"));
    consent.confirm(&format!("Revoke {name}?"))?;
    let index = ledger
        .submit(
            Body::Revoke(Revoke {
                digest,
                reason,
                server: name.clone(),
            }),
            None,
        )?
        .entry
        .index;
    if json {
        output::json(
            &json!({ "server": name, "digests": digests, "index": index, "same_identity": others }),
        );
    } else {
        out!("{name} is revoked (entry {index})");
    }
    for other in others {
        note!(
            "{other} has the same identity, and is still approved:\n  {}",
            command_line(["consent", "revoke", other.as_str()])
        );
    }
    team::await_cosigners(&ledger, index)?;
    consent_enforce::clean_store(&ledger, &crate::target::Local::new()?.machine);
    Ok(Exit::Success)
}

/// While a required cosigner is away a lookup can fail, and that must not hold a revocation up.
fn look_up(ledger: &Ledger, name: &ServerName) -> Result<Option<Arc<Standing>>> {
    let needs_cosigners = || {
        ledger
            .sync()
            .is_ok_and(|held| held.authority().policy().requires_cosignatures())
    };
    match ledger.lookup(name) {
        Err(error) if !error.is_misbehaviour() && needs_cosigners() => {
            note!("warning: the approvals that this ends cannot be shown: {error}");
            Ok(None)
        }
        standing => Ok(Some(standing?)),
    }
}
