//! Putting the guard into configs and taking it out, for `wrap`, `unwrap` and `setup`.

mod editing;
mod record;
mod sign_ins;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use consent_configs::{
    Entry, Inventory,
    wrap::{self, Plan},
};
use consent_launch::Store;
use consent_ledger::Ledger;
use consent_proof::{ServerName, text::visible};
use consent_verdict::subject::launch::LivePackage;
use rayon::prelude::*;

use self::editing::{carry_out, plan};
use crate::{
    exit::{Exit, Result},
    output::note,
    person,
    prompt::{Consent, has_terminal},
    selection::{Local, name_of},
    slots, team,
    variables::{self, Declaring, Server},
    verdicts::{self, Judged},
};

#[derive(Clone, Copy, Default, clap::Args)]
pub struct Options {
    /// Show the changes, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub consent: Consent,
    /// Whether exported variables have been asked about already.
    #[arg(skip)]
    pub has_offered: bool,
}

/// What [`wrap`] did. It has said all of this already.
pub struct Wrapped {
    pub exit: Exit,
    /// How many entries were rewritten.
    pub changed: usize,
}

/// Guards each entry of `inventory` that can be, outside an administrator's files.
pub fn wrap(local: &Local, mut inventory: Inventory, options: &Options) -> Result<Wrapped> {
    if !options.dry_run {
        // Without the note, the project is at worst missing from a later report.
        _ = Local::remember_projects(&inventory);
    }
    // The ledger only supplies names and advice here, so wrapping works without it.
    let ledger = Ledger::from_env().ok();
    let mut judged = judge(ledger.as_ref(), local, &mut inventory.entries);
    if !options.has_offered && offer_variables(local, &mut inventory.entries, &judged, options)? {
        judged = judge(ledger.as_ref(), local, &mut inventory.entries);
    }
    let entries = &inventory.entries;
    let each = || entries.iter().zip(judged.iter().map(Option::as_ref));

    let mut names = Vec::from_iter(each().map(|(entry, judged)| guard_name(entry, judged)));
    // Two entries of one file keep their own names, by which notices and commands tell them apart.
    let mut counts = HashMap::<_, usize>::new();
    for (entry, name) in entries.iter().zip(&names) {
        *counts
            .entry((&entry.location.path, name.clone()))
            .or_default() += 1;
    }
    for (entry, name) in entries.iter().zip(&mut names) {
        if name.is_ok() && counts.get(&(&entry.location.path, name.clone())) > Some(&1) {
            *name = Ok(name_of(entry));
        }
    }
    let mut planned = plan(local, &inventory, &names, wrap::wrap);
    if !options.dry_run {
        let is_needed = |(entry, judged): (&Entry, &Option<Judged>)| {
            is_changed(entry, &planned.0)
                && sign_ins::is_needed(entry, is_approved(judged.as_ref()))
        };
        let needed = Vec::from_par_iter(entries.par_iter().zip(&judged).map(is_needed));
        // Several clients often have one server.
        let mut outcomes = HashMap::new();
        for ((entry, name), _) in entries
            .iter()
            .zip(&mut names)
            .zip(needed)
            .filter(|(_, it)| *it)
        {
            let server = entry.launch.as_ref().map(|live| live.identity()).ok();
            let outcome = outcomes
                .entry(server)
                .or_insert_with(|| sign_ins::get(entry, options.consent));
            if let Err(reason) = outcome {
                *name = Err(reason.clone());
            }
        }
        if !outcomes.is_empty() {
            planned = plan(local, &inventory, &names, wrap::wrap);
        }
    }
    let (plans, mut exit) = carry_out(local, planned, options)?;
    let is_guarded = |entry: &Entry| entry.guard.is_some() || is_changed(entry, &plans);

    for entry in entries {
        let Some(mut live) = entry
            .launch
            .clone()
            .ok()
            .filter(|it| it.own.entry.is_some())
        else {
            continue;
        };
        let name = name_of(entry);
        // Whoever has just agreed to guard an entry has agreed to its values.
        let yes = options.consent.yes || is_changed(entry, &plans);
        if !options.dry_run && (yes || has_terminal()) {
            slots::confirm(&name, &mut live, Consent { yes })?;
        } else if !live.unpinned_values().is_empty() {
            note!("{name} has values of your own that are not confirmed yet.");
        }
    }
    let (mut unreviewed, mut refused) = (BTreeSet::new(), BTreeMap::new());
    for (entry, judged) in each().filter(|(entry, it)| is_guarded(entry) && !is_approved(*it)) {
        match judged.and_then(|it| it.refusal) {
            Some(reason) if !reason.needs_review() => _ = refused.insert(name_of(entry), reason),
            _ => _ = unreviewed.insert(name_of(entry)),
        }
    }
    for (name, reason) in refused {
        note!("{name} is {reason}; `consent status` says more.");
    }
    if !unreviewed.is_empty() {
        let is_member = ledger
            .as_ref()
            .is_some_and(|it| !team::own::is_reviewer(it));
        let giver = if is_member {
            "a reviewer"
        } else {
            "`consent approve`"
        };
        note!(
            "No approval was found for {}; until {giver} gives one, the guard blocks, unless the policy is report-only.",
            Vec::from_iter(unreviewed.iter().map(ServerName::as_str)).join(", ")
        );
    }
    for (entry, _) in each()
        .filter(|(entry, it)| entry.guard.is_some() && it.is_some_and(|it| it.is_endpoint_only))
    {
        note!(
            "{} is approved endpoint only, so its guard serves no tool; unwrap it.",
            name_of(entry)
        );
    }
    if let Some(ledger) = &ledger
        && !options.dry_run
    {
        for (entry, judged) in each().filter(|(entry, _)| is_guarded(entry)) {
            let approval = judged.and_then(|judged| judged.approval.as_ref());
            if let (Ok(live), Some(found)) = (&entry.launch, approval)
                && let Err(error) = consent_enforce::fill_store(live, &local.machine, found)
            {
                let name = name_of(entry);
                note!("error: {name} is guarded, and its guard will try again: {error}");
                exit = Exit::Incomplete;
            }
        }
        if judged.iter().any(Option::is_some) {
            consent_enforce::clean_store(ledger, &local.machine);
        }
    }
    let planned = plans.iter().map(|plan| plan.changes.len()).sum();
    Ok(Wrapped {
        exit,
        changed: if options.dry_run { 0 } else { planned },
    })
}

/// Judges each entry as it will be once it is guarded and its values are pinned.
pub fn judge(ledger: Option<&Ledger>, local: &Local, entries: &mut [Entry]) -> Vec<Option<Judged>> {
    let mut pinned = Vec::new();
    for live in entries.iter_mut().flat_map(|entry| &mut entry.launch) {
        consent_launch::as_guarded(live);
        pinned.push(live.own.pins.clone());
        if live.own.entry.is_some() {
            live.presume_confirmed();
        }
    }
    let judged =
        ledger.and_then(|ledger| verdicts::judge_as(ledger, local, entries, None, |_| true).ok());
    for (live, pins) in entries.iter_mut().flat_map(|it| &mut it.launch).zip(pinned) {
        live.own.pins = pins;
    }
    judged.unwrap_or_else(|| entries.iter().map(|_| None).collect())
}

/// Says whether a launch has changed.
pub fn offer_variables(
    local: &Local,
    entries: &mut [Entry],
    judged: &[Option<Judged>],
    options: &Options,
) -> Result<bool> {
    let labels = Vec::from_iter(entries.iter().map(name_of));
    let each = entries.iter_mut().zip(judged).zip(&labels);
    let servers = each.filter_map(|((entry, judged), label)| {
        let approval = judged.as_ref().and_then(|it| it.approval.as_ref());
        let approved = approval.and_then(|found| found.content.subject().launch.as_ref());
        let live = entry.launch.as_mut().ok()?;
        Some(Server {
            label,
            live,
            approved,
        })
    });
    let declaring = if options.dry_run {
        Declaring::Nothing
    } else {
        Declaring::OnMachine
    };
    variables::offer(
        &mut Vec::from_iter(servers),
        &local.machine,
        options.consent,
        declaring,
    )
}

/// Takes the guard out of each entry of `inventory`, outside an administrator's files.
pub fn unwrap(local: &Local, inventory: &Inventory, options: &Options) -> Result {
    let names = Vec::from_iter(inventory.entries.iter().map(|entry| Ok(name_of(entry))));
    // An entry that cannot be read may have a guard all the same.
    let may_be_guarded = |entry: &Entry| entry.guard.is_some() || entry.launch.is_err();
    if !options.dry_run && inventory.entries.iter().any(may_be_guarded) {
        person::require_key("take a guard off")?;
    }
    let (plans, exit) = carry_out(local, plan(local, inventory, &names, wrap::unwrap), options)?;
    if options.dry_run {
        return Ok(exit);
    }
    let changed = Vec::from_iter(inventory.entries.iter().filter(|it| is_changed(it, &plans)));
    if let Ok(ledger) = Ledger::from_env() {
        record::unwrapped(&ledger, &changed)?;
    }
    let packages = changed.iter().flat_map(|it| &it.launch);
    let packages = packages.flat_map(|live| &live.package);
    let packages = BTreeMap::from_iter(packages.map(|it| ((&it.registry, &it.name), it)));
    for package in packages.into_values() {
        give_data_back(local, package)?;
    }
    Ok(exit)
}

fn give_data_back(local: &Local, package: &LivePackage) -> Result<()> {
    let given = Store::of(&local.machine)?.give_data_back(package)?;
    if given.is_empty() {
        return Ok(());
    }
    let copied = if given.iter().all(|(_, copies)| *copies > 0) {
        "Its runner's cache now has that too, but a copy that the runner installs later starts without it"
    } else {
        "Its runner has no copy of the package to take that"
    };
    note!(
        "{} keeps data beside its code. {copied}. The data stays in:",
        package.name
    );
    for (file, _) in given {
        note!("  {}", visible(&local.short(&file).to_string_lossy()));
    }
    Ok(())
}

/// The name that the guard of `entry` is to look up, or why it is to have none.
fn guard_name(entry: &Entry, judged: Option<&Judged>) -> std::result::Result<ServerName, String> {
    match judged {
        Some(judged) if judged.is_endpoint_only && entry.guard.is_none() => {
            Err("it is approved endpoint only, so a guard would serve no tool".into())
        }
        Some(judged) if judged.refusal.is_none() => Ok(judged.name.clone()),
        _ => Ok(name_of(entry)),
    }
}

fn is_approved(judged: Option<&Judged>) -> bool {
    judged.is_some_and(|judged| judged.refusal.is_none())
}

fn is_changed(entry: &Entry, plans: &[Plan]) -> bool {
    let own = plans.iter().filter(|plan| plan.path == entry.location.path);
    let mut changes = own.flat_map(|plan| &plan.changes);
    changes.any(|change| change.label == entry.label && change.line == entry.line)
}
