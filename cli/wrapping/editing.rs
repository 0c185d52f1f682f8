//! Planning the changes to each file, showing them, and making them on a yes.

use std::collections::HashMap;

use consent_configs::{
    Inventory, Level, Problem,
    wrap::{Plan, Planner},
};
use consent_launch::{Site, is_tracked};
use consent_ledger::Home;
use consent_proof::{ServerName, text::visible};
use consent_verdict::subject::launch::LiveLaunch;
use serde_json::json;

use super::Options;
use crate::{
    exit::{Exit, Result},
    output::{self, command_line, note, out},
    selection::Local,
};

/// For each entry of an inventory, the name that its guard looks up, or why it is left alone.
pub type Names = [std::result::Result<ServerName, String>];

/// The plan for each file that has something to say, and what could not be read.
pub fn plan(
    local: &Local,
    inventory: &Inventory,
    names: &Names,
    planner: Planner,
) -> (Vec<Plan>, Vec<Problem>) {
    let mut errors = inventory.problems.clone();
    let mut plans = Vec::new();
    for file in &inventory.files {
        let is_faulty = inventory.problems.iter().any(|it| it.file == file.path);
        if is_faulty || file.level == Level::System {
            continue;
        }
        let all = inventory.entries.iter().zip(names);
        let own = Vec::from_iter(all.filter(|(entry, _)| entry.location.path == file.path));
        let by_place = own.iter().map(|(it, name)| ((&*it.label, it.line), *name));
        let by_place: HashMap<_, _> = by_place.collect();
        let choose =
            |label: &str, line| Some(by_place.get(&(label, line))?.as_ref().ok()?.to_string());
        match planner(file, &local.machine, &choose) {
            Ok(mut plan) => {
                errors.append(&mut plan.faults);
                plan.skipped.extend(own.iter().filter_map(|(entry, name)| {
                    Some((entry.label.clone(), name.as_ref().err()?.clone()))
                }));
                plans.push(plan);
            }
            Err(problem) => errors.push(problem),
        }
    }
    plans.retain(|plan| !plan.changes.is_empty() || !plan.skipped.is_empty());
    (plans, errors)
}

/// Shows the plans, and carries them out if the user agrees. Returns those that stand.
pub fn carry_out(
    local: &Local,
    (mut plans, mut errors): (Vec<Plan>, Vec<Problem>),
    options: &Options,
) -> Result<(Vec<Plan>, Exit)> {
    let preview = preview(&plans, local);
    match options.json {
        _ if preview.is_empty() => {}
        true => note!("{preview}"),
        false => out!("{preview}"),
    }
    let count = |plans: &[Plan]| plans.iter().map(|plan| plan.changes.len()).sum();
    let entries =
        |count: usize| format!("{count} {}", if count == 1 { "entry" } else { "entries" });
    let writes = count(&plans) > 0 && !options.dry_run;
    if writes {
        let question = format!("Change {}?", entries(count(&plans)));
        options.consent.confirm(&question)?;
        plans.retain(|plan| plan.apply().map_err(|problem| errors.push(problem)).is_ok());
        note!(
            "Changed {}. A client that is running reads its config again when it restarts.",
            entries(count(&plans))
        );
    } else if count(&plans) == 0 && errors.is_empty() {
        note!("There is nothing to change.");
    }
    if options.json {
        let file = |plan: &Plan| {
            let skipped = plan.skipped.iter();
            let skipped =
                skipped.map(|(label, reason)| json!({ "label": label, "reason": reason }));
            json!({ "file": plan.path.to_string_lossy(), "changes": plan.changes, "skipped": Vec::from_iter(skipped) })
        };
        let files = Vec::from_iter(plans.iter().map(file));
        output::json(&json!({ "written": writes, "files": files, "errors": errors }));
    }
    errors.iter().for_each(|problem| note!("error: {problem}"));
    let exit = if errors.is_empty() {
        Exit::Success
    } else {
        Exit::Incomplete
    };
    Ok((plans, exit))
}

/// What changes in each file. An entry's own values may be secret, so they are never shown.
fn preview(plans: &[Plan], local: &Local) -> String {
    let mut lines = Vec::new();
    for plan in plans {
        lines.push(visible(&local.short(&plan.path).to_string_lossy()).into_owned());
        for change in &plan.changes {
            let (label, words) = (visible(&change.label), command_line(&change.guard));
            lines.push(match change.guard.last().map(String::as_str) {
                None => format!("  - {label}: runs its own command again, with no guard"),
                Some("--") => format!("  + {label}: {words} <its command>"),
                Some(_) => format!("  + {label}: {words}"),
            });
        }
        lines.extend(plan.skipped.iter().map(|(label, reason)| {
            format!("    {} stays as it is: {}", visible(label), visible(reason))
        }));
        if plan.changes.iter().any(|it| !it.guard.is_empty())
            && is_tracked(&plan.path) == Some(true)
        {
            lines.push("    This file is tracked by git. Once it is committed, everyone who uses it needs `consent`.".into());
        }
    }
    let mut programs = plans
        .iter()
        .flat_map(|it| &it.changes)
        .filter_map(|it| it.guard.first());
    let site = Site::new(&LiveLaunch::default(), &local.machine);
    if programs.any(|it| it == "consent")
        && !matches!(site.find("consent", &site.folder), Ok(Some(_)))
    {
        lines.push("`consent` is not in your PATH. Put it there, or a client cannot start a project's guards.".into());
    }
    let mut words = plans
        .iter()
        .flat_map(|it| &it.changes)
        .flat_map(|it| &it.guard);
    let is_managed = || {
        matches!(
            Home::from_env().and_then(|home| home.managed()),
            Ok(Some(_))
        )
    };
    if words.any(|it| it == "--managed") && !is_managed() {
        lines.push("These guards block until the system has the settings that `consent policy export` writes.".into());
    }
    lines.join("\n")
}
