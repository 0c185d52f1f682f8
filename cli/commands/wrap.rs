//! `consent wrap` and `consent unwrap`.

use std::path::PathBuf;

use consent_configs::{
    Entry, Inventory, Level, Problem,
    wrap::{self, Plan},
};
use consent_ledger::Ledger;
use consent_proof::{ServerName, text::visible};
use serde_json::json;

use crate::{
    exit::{Exit, Failure, Result},
    output::{self, command_line, note, out},
    prompt::{Consent, has_terminal},
    service::install,
    slots,
    target::{Local, is_named, name_of},
    verdicts,
};

#[derive(clap::Args)]
pub struct Args {
    /// Only this server
    name: Option<ServerName>,
    /// Only this file [default: every user and project config that applies here]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Show the changes, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    consent: Consent,
}

pub fn wrap(args: &Args) -> Result {
    let local = Local::new()?;
    let mut inventory = args.inventory(&local)?;
    for live in inventory
        .entries
        .iter_mut()
        .flat_map(|entry| &mut entry.launch)
    {
        consent_launch::as_guarded(live);
    }
    // Each entry is judged as it will be once its values are pinned, below.
    let mut unconfirmed = Vec::new();
    for (index, entry) in inventory.entries.iter_mut().enumerate() {
        if let Ok(live) = &mut entry.launch
            && live.own.entry.is_some()
        {
            unconfirmed.push((index, live.clone()));
            live.presume_confirmed();
        }
    }
    // The ledger only supplies names and advice here, so wrapping works without it.
    let ledger = Ledger::from_env().ok();
    let judged = ledger
        .as_ref()
        .and_then(|ledger| verdicts::judge(ledger, &local, &inventory.entries, None).ok());
    let approved_name = |index: usize| {
        let judged = judged.as_ref()?.get(index)?.as_ref()?;
        judged.refusal.is_none().then(|| judged.name.clone())
    };
    let names = inventory
        .entries
        .iter()
        .enumerate()
        .map(|(index, entry)| {
            let judged = judged.as_ref().and_then(|all| all.get(index)?.as_ref());
            let name = name_of(entry);
            if entry.guard.is_none() && judged.is_some_and(|it| it.is_endpoint_only) {
                note!("{name} is left alone: it is approved endpoint only, so a guard would serve no tool.");
                return None;
            }
            Some(approved_name(index).unwrap_or(name))
        });
    let (plans, mut exit) = args.edit(&local, &inventory, &Vec::from_iter(names), wrap::wrap)?;

    let is_changed = |entry: &Entry| {
        let mut changes = plans
            .iter()
            .filter(|plan| plan.path == entry.location.path)
            .flat_map(|plan| &plan.changes);
        changes.any(|change| change.label == entry.label)
    };
    for (index, mut live) in unconfirmed {
        let Some(entry) = inventory.entries.get(index) else {
            continue;
        };
        // Whoever has just agreed to guard an entry has agreed to its values.
        let yes = args.consent.yes || is_changed(entry);
        if !args.dry_run && (yes || has_terminal()) {
            slots::confirm(&name_of(entry), &mut live, Consent { yes })?;
        } else if !live.unpinned_values().is_empty() {
            note!(
                "{} has values of your own that are not confirmed yet.",
                name_of(entry)
            );
        }
    }
    let blocked = inventory
        .entries
        .iter()
        .enumerate()
        .filter(|(index, entry)| is_changed(entry) && approved_name(*index).is_none());
    let blocked = Vec::from_iter(blocked.map(|(_, entry)| name_of(entry).to_string()));
    if !blocked.is_empty() {
        note!(
            "No approval was found for {}; until `consent approve` gives one, the guard blocks.",
            blocked.join(", ")
        );
    }
    if let (Some(ledger), Some(judged), false) = (&ledger, &judged, args.dry_run) {
        for (entry, judged) in inventory.entries.iter().zip(judged) {
            let approval = judged.as_ref().and_then(|judged| judged.approval.as_ref());
            if let (Ok(live), Some(found)) = (&entry.launch, approval)
                && (is_changed(entry) || entry.guard.is_some())
                && let Err(error) = consent_enforce::fill_store(live, &local.machine, found)
            {
                note!(
                    "error: {} is guarded, and its guard will try again: {error}",
                    name_of(entry)
                );
                exit = Exit::Incomplete;
            }
        }
        consent_enforce::clean_store(ledger, &local.machine);
    }
    if let Some(ledger) =
        ledger.filter(|_| !args.dry_run && plans.iter().any(|plan| !plan.changes.is_empty()))
    {
        install::offer(&ledger, args.consent)?;
    }
    Ok(exit)
}

pub fn unwrap(args: &Args) -> Result {
    let local = Local::new()?;
    let inventory = args.inventory(&local)?;
    let names = Vec::from_iter(inventory.entries.iter().map(name_of).map(Some));
    let exit = args.edit(&local, &inventory, &names, wrap::unwrap)?.1;
    let mut guarded = inventory
        .entries
        .iter()
        .filter(|entry| entry.guard.is_some());
    if guarded.any(|entry| {
        entry
            .launch
            .as_ref()
            .is_ok_and(|live| live.package.is_some())
    }) && let Ok(store) = local.machine.store()
        && store.exists()
    {
        note!(
            "Whatever a guarded package wrote beside its code stays in {}.",
            local.short(store).display()
        );
    }
    Ok(exit)
}

impl Args {
    fn inventory(&self, local: &Local) -> Result<Inventory> {
        let mut inventory = local.inventory(self.config.as_deref());
        inventory
            .files
            .retain(|file| file.level != Level::System || self.config.is_some());
        if let Some(name) = &self.name {
            inventory.entries.retain(|entry| is_named(entry, name));
            if inventory.entries.is_empty() && inventory.problems.is_empty() {
                return Err(Failure::usage(format!(
                    "there is no server {name} here; `consent scan` lists those that there are"
                )));
            }
        }
        Ok(inventory)
    }

    /// Plans each file, shows the plans, and carries them out if the user agrees. `names` go with
    /// the inventory's entries, and one with no name is left alone.
    fn edit(
        &self,
        local: &Local,
        inventory: &Inventory,
        names: &[Option<ServerName>],
        planner: wrap::Planner,
    ) -> Result<(Vec<Plan>, Exit)> {
        let mut errors = inventory.problems.clone();
        let mut plans = Vec::new();
        for file in inventory.files.iter().filter(|file| {
            !inventory
                .problems
                .iter()
                .any(|problem| problem.file == file.path)
        }) {
            let own = inventory
                .entries
                .iter()
                .zip(names)
                .filter(|(entry, _)| entry.location.path == file.path);
            let own: std::collections::HashMap<_, _> = own
                .map(|(entry, name)| ((&*entry.label, entry.line), name))
                .collect();
            match planner(file, &local.machine, &|label, line| {
                own.get(&(label, line))?.as_ref().map(ToString::to_string)
            }) {
                Ok(mut plan) => {
                    errors.append(&mut plan.faults);
                    plans.push(plan);
                }
                Err(problem) => errors.push(problem),
            }
        }
        plans.retain(|plan| !plan.changes.is_empty() || !plan.skipped.is_empty());
        let preview = preview(&plans, local);
        match self.json {
            _ if preview.is_empty() => {}
            true => note!("{preview}"),
            false => out!("{preview}"),
        }
        let count: usize = plans.iter().map(|plan| plan.changes.len()).sum();
        let entries = |count| {
            if count == 1 {
                "1 entry".into()
            } else {
                format!("{count} entries")
            }
        };
        let writes = count > 0 && !self.dry_run;
        if writes {
            self.consent
                .confirm(&format!("Change {}?", entries(count)))?;
            plans.retain(|plan| plan.apply().map_err(|problem| errors.push(problem)).is_ok());
            let count = plans.iter().map(|plan| plan.changes.len()).sum();
            note!(
                "Changed {}. A client that is running reads its config again when it restarts.",
                entries(count)
            );
        } else if count == 0 && errors.is_empty() {
            note!("There is nothing to change.");
        }
        if self.json {
            let file = |plan: &Plan| {
                let skipped = Vec::from_iter(
                    plan.skipped
                        .iter()
                        .map(|(label, reason)| json!({ "label": label, "reason": reason })),
                );
                json!({ "file": plan.path.to_string_lossy(), "changes": plan.changes, "skipped": skipped })
            };
            output::json(
                &json!({ "written": writes, "files": Vec::from_iter(plans.iter().map(file)), "errors": errors }),
            );
        }
        errors
            .iter()
            .for_each(|problem: &Problem| note!("error: {problem}"));
        Ok((
            plans,
            if errors.is_empty() {
                Exit::Success
            } else {
                Exit::Incomplete
            },
        ))
    }
}

/// What changes in each file. An entry's own values may be secret, so they are never shown.
fn preview(plans: &[Plan], local: &Local) -> String {
    let mut lines = Vec::new();
    for plan in plans {
        lines.push(visible(&local.short(&plan.path).to_string_lossy()).into_owned());
        lines.extend(
            plan.changes
                .iter()
                .map(|change| match change.guard.as_slice() {
                    [] => format!(
                        "  - {}: runs its own command again, with no guard",
                        visible(&change.label)
                    ),
                    words @ [.., last] if last == "--url" => format!(
                        "  + {}: {} <its URL>\n      if it needs a sign-in: {}",
                        visible(&change.label),
                        command_line(words),
                        command_line(["consent", "login", &change.label])
                    ),
                    words => format!(
                        "  + {}: {} <its command>",
                        visible(&change.label),
                        command_line(words)
                    ),
                }),
        );
        lines.extend(plan.skipped.iter().map(|(label, reason)| {
            format!("    {} stays as it is: {}", visible(label), visible(reason))
        }));
    }
    lines.join("\n")
}
