//! `consent block`.

mod list;
mod osv;

use std::{collections::BTreeSet, path::PathBuf};

use consent_ledger::{Ledger, now};
use consent_proof::{
    BlockSpec,
    state::{Authority, NOW},
    statement::{Blocking, Body, Role},
    text::listed,
};
use consent_verdict::block::Spec;
use serde_json::json;

use crate::holdings::{self, Holding};
use crate::{
    exit::{Exit, Failure, Result},
    output::{self, command_line, note, out},
    prompt::SignArgs,
    team,
};

/// The bytes of specs in one statement, which leaves room for its reason.
const MAX_SPEC_BYTES: usize = 48 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// npm:NAME[@RANGE], pypi:NAME[@RANGE], oci:NAME, a URL or a digest [default: list the blocks]
    #[arg(value_name = "SPEC")]
    specs: Vec<String>,
    /// Vote to lift these blocks, which takes the reviewers' quorum
    #[arg(long, requires = "specs")]
    lift: bool,
    /// Propose blocks from the OSV advisories in this file or folder, for what the ledger holds
    #[arg(long, value_name = "PATH", conflicts_with_all = ["specs", "lift"])]
    osv: Option<PathBuf>,
    #[command(flatten)]
    sign: SignArgs,
}

pub fn run(
    Args {
        specs,
        lift,
        osv,
        mut sign,
    }: Args,
) -> Result {
    // Clap would repeat a bad value, and a URL may hold a secret.
    let read = |text: &String| text.parse::<Spec>().map_err(Failure::usage);
    let specs = specs.iter().map(read).collect::<Result<Vec<_>>>()?;
    let ledger = Ledger::from_env()?;
    if specs.is_empty() && osv.is_none() {
        return list::print(&ledger, sign.json);
    }
    let held = ledger.sync()?;
    let is_admin = held
        .authority()
        .holds(&ledger.caller().principal, Role::Admin, NOW);
    let role = if is_admin && !lift {
        Role::Admin
    } else {
        Role::Reviewer
    };
    team::require_role(&ledger, held.authority(), role)?;
    team::format::require(&ledger, "a block", sign.consent)?;
    if lift {
        crate::person::require(&ledger, "lift a block")?;
        return unblock(&ledger, held.authority(), &specs, &sign);
    }
    let Some(path) = osv else {
        // What cannot be previewed must still be blocked.
        let is_stopped = |holding: &Holding| {
            let mut components = holding.components.iter();
            components.any(|it| specs.iter().any(|spec| spec.covers(it)))
        };
        let holdings = holdings::read(&ledger, is_stopped).unwrap_or_else(|failure| {
            note!(
                "warning: what this stops cannot be shown: {}",
                failure.message
            );
            Vec::new()
        });
        return block(&ledger, held.authority(), specs, &holdings, &sign);
    };
    let holdings = holdings::read(&ledger, |_| false)?;
    let found = osv::propose(&path, &holdings)?;
    note!(
        "{} of {} advisories cover something that is approved or requested",
        found.ids.len(),
        found.read
    );
    if sign.reason.is_empty() {
        sign.reason = listed(&Vec::from_iter(found.ids), 2000);
    }
    block(&ledger, held.authority(), found.specs, &holdings, &sign)
}

fn block(
    ledger: &Ledger,
    authority: &Authority,
    specs: Vec<Spec>,
    holdings: &[Holding],
    sign: &SignArgs,
) -> Result {
    let (mut new, mut stopped) = (BTreeSet::new(), BTreeSet::new());
    let mut digests = BTreeSet::new();
    for spec in specs {
        if let Some(index) = authority.blocks().get(spec.text()) {
            note!("{spec} has been blocked since entry {index}");
        } else if new.insert(spec.text().clone()) {
            note!("block {spec}");
            for holding in holdings {
                if let Some(component) = holding.components.iter().find(|it| spec.covers(it)) {
                    note!("  this stops {holding}, which has {component}");
                    stopped.insert(&holding.server);
                    digests.insert(holding.digest);
                }
            }
        }
    }
    let mut entries = Vec::new();
    if !new.is_empty() {
        if digests.is_empty() {
            note!("No approval has this. If you expected one, check the spelling.");
        } else {
            team::harm::preview_block(ledger, |approval| digests.contains(&approval.digest()))?;
        }
        sign.consent.confirm("Block for everyone?")?;
        entries = submit(ledger, Body::Block, &new, &sign.reason)?;
    }
    if sign.json {
        output::json(&json!({ "blocked": new, "entries": entries, "servers": stopped }));
    } else if entries.is_empty() {
        out!("nothing new is blocked");
    } else {
        out!("{} blocked (entry {})", named(&new), team::list(&entries));
    }
    if let Some(last) = entries.last() {
        team::await_cosigners(ledger, *last)?;
    }
    Ok(Exit::Success)
}

fn unblock(ledger: &Ledger, authority: &Authority, specs: &[Spec], sign: &SignArgs) -> Result {
    for spec in specs {
        let Some(index) = authority.blocks().get(spec.text()) else {
            return Err(not_blocked(spec, authority));
        };
        note!("lift the block of {spec}, from entry {index}");
    }
    sign.consent.confirm("Vote to lift?")?;
    let specs = BTreeSet::from_iter(specs.iter().map(|spec| spec.text().clone()));
    let entries = submit(ledger, Body::Unblock, &specs, &sign.reason)?;

    let after = ledger.sync()?;
    let (authority, quorum) = (after.authority(), after.authority().policy().quorum);
    let (waiting, lifted): (BTreeSet<_>, _) = specs
        .into_iter()
        .partition(|spec| authority.blocks().contains_key(spec));
    if sign.json {
        output::json(
            &json!({ "lifted": lifted, "waiting": waiting, "entries": entries, "quorum": quorum }),
        );
        return Ok(Exit::Success);
    }
    if !lifted.is_empty() {
        out!(
            "{} no longer blocked (entry {})",
            named(&lifted),
            team::list(&entries)
        );
    }
    for spec in &waiting {
        out!(
            "{spec} is still blocked, with {} of the {quorum} votes to lift it. Another reviewer runs:\n  {}",
            authority.lifters(spec, now()).len(),
            command_line(["consent", "block", "--lift", spec.as_str()])
        );
    }
    Ok(Exit::Success)
}

fn not_blocked(spec: &Spec, authority: &Authority) -> Failure {
    let is_alike = |text: &&BlockSpec| {
        text.as_str()
            .parse()
            .is_ok_and(|other: Spec| other.named() == spec.named())
    };
    let alike = Vec::from_iter(authority.blocks().keys().filter(is_alike));
    Failure::incomplete(if alike.is_empty() {
        format!("{spec} has no block; `consent block` lists them")
    } else {
        format!(
            "a block is lifted whole, by its own spelling; {spec} is none, but these are: {}",
            team::list(alike)
        )
    })
}

/// Signs `specs` in as few statements as hold them, and returns their indexes.
fn submit(
    ledger: &Ledger,
    kind: fn(Blocking) -> Body,
    specs: &BTreeSet<BlockSpec>,
    reason: &str,
) -> Result<Vec<u64>> {
    let (mut left, mut entries) = (specs.iter().cloned().peekable(), Vec::new());
    while left.peek().is_some() {
        let (mut specs, mut bytes) = (BTreeSet::new(), 0);
        while let Some(spec) = left.next_if(|_| bytes < MAX_SPEC_BYTES) {
            bytes += spec.as_str().len() + r#""","#.len();
            specs.insert(spec);
        }
        let terms = Blocking {
            previous: ledger.sync()?.authority().tip(),
            reason: reason.into(),
            specs,
        };
        entries.push(ledger.submit(kind(terms), None)?.entry.index);
    }
    Ok(entries)
}

/// The start of a sentence about `specs`.
fn named(specs: &BTreeSet<BlockSpec>) -> String {
    match (specs.first(), specs.len()) {
        (Some(only), 1) => format!("{only} is"),
        (_, count) => format!("{count} specs are"),
    }
}
