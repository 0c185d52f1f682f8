//! `consent upgrade`.
//!
//! 1. Each launch of a package that is approved now is looked up in its registry.
//! 2. Each next release is locked, and its code is compared with the one that is held. Nothing runs.
//! 3. After one yes the releases are started, once for each launch, to read what they show.
//! 4. After a second, each launch is signed again: the same record and scope, with the new release.
//!
//! The old approvals stay, so nothing that runs is stopped, and a guard starts the newest. A later
//! reviewer starts nothing, and signs the very subjects that the first did.

mod current;
mod moving;
mod outdated;
mod reading;

use consent_ledger::Ledger;
use consent_proof::{Digest, ServerName};

use self::{
    current::Current,
    moving::Moving,
    outdated::{Goal, State, Upgrade},
};
use crate::{
    approving::{Failures, Options},
    exit::{Exit, Failure, Result},
    output::{self, command_line, note, out},
    prompt::{SignArgs, has_terminal},
    selection::Local,
    team,
};

const EXACT_ENTRIES_STAY: &str =
    "An entry that names an exact version stays on it until you edit it.";

#[derive(clap::Args)]
pub struct Args {
    /// Only the package of this server, in every launch that has it
    name: Option<ServerName>,
    /// Move to this version, which may be an older one, and not to the newest. Among several packages, `npm:NAME@VERSION`
    #[arg(long, value_name = "VERSION", requires = "name")]
    to: Option<String>,
    /// Keep the version and lock its dependencies afresh, or for the first time
    #[arg(long)]
    relock: bool,
    /// Only list what is out of date
    #[arg(long)]
    dry_run: bool,
    /// Show every changed line of code, and not only a small change
    #[arg(long)]
    code: bool,
    /// Without a terminal, accept the changed tools or high findings that have this digest
    #[arg(long, value_name = "DIGEST")]
    expect: Vec<Digest>,
    #[command(flatten)]
    sign: SignArgs,
}

pub fn run(args: Args) -> Result {
    let ledger = Ledger::from_env()?;
    if args.relock && !args.dry_run {
        team::format::require(&ledger, "a lock", args.sign.consent)?;
    }
    let local = Local::for_ledger(&ledger)?;
    let mut all = Current::all(&ledger, args.name.as_ref())?;
    let version = match &args.to {
        Some(to) => Some(outdated::choose_package(&mut all, to, &local.machine)?),
        None => None,
    };
    let goal = Goal {
        version,
        relocks: args.relock,
    };
    if all.len() > 1 && has_terminal() {
        note!("Asking the registries for newer releases.");
    }
    let upgrades = Upgrade::all(all, goal, &local.machine);
    let mut failures = Failures::default();
    for Upgrade { report, .. } in &upgrades {
        if let Some(error) = &report.error {
            failures.note(report.names(), Err::<(), _>(Failure::incomplete(error)))?;
        }
    }
    let due = Vec::from_iter(
        upgrades
            .iter()
            .filter(|it| matches!(it.report.state, State::Due | State::Begun)),
    );
    // No script runs or signs a release that it has not named.
    let is_named = args.to.is_some() || args.relock;
    let only_lists = args.dry_run || due.is_empty() || !has_terminal() && !is_named;
    if only_lists {
        if args.sign.json {
            output::json(&Vec::from_iter(upgrades.iter().map(|it| &it.report)));
        } else if upgrades.is_empty() {
            out!("No package is approved, so there is nothing to upgrade.");
        } else {
            outdated::print(upgrades.iter());
            if !due.is_empty() {
                note!("{EXACT_ENTRIES_STAY}");
            }
        }
        if !args.dry_run && !due.is_empty() {
            return Err(unnamed(&due, &upgrades));
        }
        return Ok(failures.finish());
    }
    if !args.sign.json {
        outdated::print(upgrades.iter().filter(|it| {
            matches!(
                it.report.state,
                State::Waiting | State::Blocked | State::Unlocked
            )
        }));
    }

    let options = Options::for_upgrade(args.sign, args.expect, args.code);
    let moving = Moving {
        ledger: &ledger,
        local: &local,
        options: &options,
        relocks: args.relock,
    };
    let outcomes = moving.run(&due, &mut failures)?;
    if options.sign.json {
        output::json(&outcomes);
    } else if outcomes.iter().any(|outcome| outcome.is_quorate()) {
        note!(
            "Guards move at their next start. {EXACT_ENTRIES_STAY}\n\
             The earlier approvals stand until they are revoked."
        );
    }
    Ok(failures.finish())
}

fn unnamed(due: &[&Upgrade], all: &[Upgrade]) -> Failure {
    let mut commands = Vec::from_iter(due.iter().filter_map(|upgrade| {
        let (name, to) = (
            upgrade.first.standing.name().as_str(),
            upgrade.report.to.as_deref()?,
        );
        let (report, package) = (&upgrade.report, upgrade.first.package_id());
        let shares_name = |it: &Upgrade| {
            !it.report.servers.is_disjoint(&report.servers) && it.first.package_id() != package
        };
        let spec = format!("{package}@{to}");
        let goal: &[&str] = if to == report.version {
            &["--relock"]
        } else if all.iter().any(shares_name) {
            &["--to", &spec]
        } else {
            &["--to", to]
        };
        Some(command_line(
            [&["consent", "upgrade", name], goal, &["--yes"]].concat(),
        ))
    }));
    commands.dedup();
    let message = format!(
        "there is no terminal, so name each release to review:\n  {}",
        commands.join("\n  ")
    );
    Failure::new(Exit::NeedsReview, message)
}
