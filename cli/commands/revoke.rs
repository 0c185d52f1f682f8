//! `consent revoke`.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use consent_launch::CommandLine;
use consent_ledger::Ledger;
use consent_proof::{
    Digest, ServerName, Violation,
    api::Filter,
    lookup::Standing,
    state::{Approval, NOW},
    statement::{Body, Revoke, Role},
    text::visible,
};
use serde_json::json;

use crate::{
    exit::{Exit, Failure, Result},
    history,
    output::{self, command_line, note, out},
    prompt::SignArgs,
    selection::{Input, Local, TargetArgs, is_named},
    team::{self, harm},
    wrapping,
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
        let mut message = Violation::NothingToRevoke(name.clone()).to_string();
        for other in other_names(&ledger, &name)? {
            let command = command_line(["consent", "revoke", other.as_str()]);
            message += &format!("\nthe ledger knows {name} as {other}:\n  {command}");
        }
        return Err(Failure::incomplete(message));
    }
    let mut others = BTreeSet::new();
    for identity in BTreeSet::from_iter(covered.iter().map(|terms| &terms.identity)) {
        let same = ledger.servers(Some(identity))?.into_iter();
        others.extend(
            same.filter(|other| other.name != name && !other.approved.is_empty())
                .map(|other| other.name),
        );
    }
    let ends = |approval: &Approval| digests.contains(&approval.digest());
    let harm = standing
        .as_ref()
        .map(|standing| harm::preview_on(&ledger, standing, ends, None));
    let harm = harm.transpose()?;
    if digests.len() > 1 {
        name_twins(&ledger, &name)?;
    }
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
            &json!({ "server": name, "digests": digests, "index": index, "same_identity": others, "ends": harm }),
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
    consent_enforce::clean_store(&ledger, &Local::new()?.machine);
    Ok(Exit::Success)
}

/// Says how to revoke each alone, if entries here run under several approvals of `name`.
fn name_twins(ledger: &Ledger, name: &ServerName) -> Result<()> {
    let local = Local::new()?;
    let mut entries = local.everywhere().entries;
    entries.retain(|entry| is_named(entry, name));
    let mut places = BTreeMap::<Digest, BTreeSet<String>>::new();
    // This is only advice, and must not hold a revocation up.
    let judged = wrapping::judge(Some(ledger), &local, &mut entries);
    for (entry, judged) in entries.iter().zip(judged) {
        if let Some(found) = judged
            .filter(|it| it.name == *name)
            .and_then(|it| it.approval)
        {
            let file = local.short(&entry.location.path);
            let place = format!("{} in {}", entry.label, file.display());
            places
                .entry(found.content.digest())
                .or_default()
                .insert(visible(&place).into());
        }
    }
    if places.len() > 1 {
        for (digest, places) in places {
            let only = command_line([
                "consent",
                "revoke",
                name.as_str(),
                "--digest",
                &digest.to_string(),
            ]);
            note!(
                "To revoke only {}:\n  {only}",
                Vec::from_iter(places).join(" and ")
            );
        }
    }
    Ok(())
}

/// The approved names of whatever is called `label`: in a config here, in anyone's request or
/// report, or as its identity.
fn other_names(ledger: &Ledger, label: &ServerName) -> Result<BTreeSet<ServerName>> {
    let mut identities = BTreeSet::new();
    let configured =
        TargetArgs::of_line(label.clone(), CommandLine::default()).resolve(&Local::new()?);
    for target in configured.into_iter().flatten() {
        if let Input::Launch(live) = target.source {
            identities.insert(live.identity());
        }
    }
    let mentions = Filter {
        server: Some(label.clone()),
        kind: Some("request,refusal,ran_unapproved,approve".into()),
        reverse: true,
        ..Filter::default()
    };
    for record in &ledger.entries(&mentions)?.records {
        identities.extend(
            history::read(record)?
                .1
                .statement
                .body
                .identity()
                .map(String::from),
        );
    }
    let is_meant = |identity: &String| {
        let package = identity.split_once(':').map(|(_, package)| package);
        identities.contains(identity)
            || identity == label.as_str()
            || package == Some(label.as_str())
    };
    let mut servers = ledger.servers(None)?;
    servers.retain(|it| {
        it.name != *label && !it.approved.is_empty() && it.identities.iter().any(is_meant)
    });
    Ok(servers.into_iter().map(|server| server.name).collect())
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
