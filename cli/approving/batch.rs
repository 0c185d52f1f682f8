//! Reviewing several servers in one run.

use consent_verdict::subject::launch::Choices;

use crate::{
    exit::{Exit, Failure, Result},
    output::note,
    target::{Gathered, Local, Source, Target},
};

/// Does `act` to each target. Among several, one that fails does not stop the others, and the
/// gravest failure is the exit code.
pub fn each(
    gathered: &Gathered,
    local: &Local,
    mut act: impl FnMut(&Target) -> Result<()>,
) -> Result {
    let (targets, faults) = (&gathered.targets, &gathered.faults);
    gathered.require_some()?;
    if let ([only], []) = (targets.as_slice(), faults.as_slice()) {
        return act(only).map(|()| Exit::Success);
    }
    let mut failed = Vec::new();
    for (name, problem) in faults {
        note!("error: could not read {name}: {problem}");
        failed.push((name, Exit::Incomplete));
    }
    for (target, number) in targets.iter().zip(1..) {
        let place = target
            .file
            .as_ref()
            .map(|file| format!(" in {}", local.short(file).display()));
        note!(
            "\n[{number}/{}] {}{}",
            targets.len(),
            target.label,
            place.unwrap_or_default()
        );
        if let Err(failure) = act(target) {
            // A ledger that lied is no place for the next approval either.
            if failure.exit == Exit::Misbehaviour {
                return Err(failure);
            }
            note!("error: {}", failure.message);
            failed.push((&target.label, failure.exit));
        }
    }
    if !failed.is_empty() {
        note!(
            "\nNot done: {}",
            Vec::from_iter(failed.iter().map(|(name, _)| name.as_str())).join(", ")
        );
    }
    Ok(failed
        .iter()
        .map(|(_, exit)| *exit)
        .max()
        .unwrap_or(Exit::Success))
}

/// Refuses a `--secret` that names nothing in any launch, as a typing error would leave a secret in view.
pub fn refuse_unused(choices: &Choices, targets: &[Target]) -> Result<()> {
    let launches = targets.iter().filter_map(|target| match &target.source {
        Source::Launch(live) => Some(live.unused(choices)),
        Source::Snapshot(_) => None,
    });
    let unused = launches.reduce(|so_far, next| {
        so_far
            .into_iter()
            .filter(|name| next.contains(name))
            .collect()
    });
    match unused.unwrap_or_default().first() {
        Some(name) if choices.settings.iter().any(|it| it == name) => Err(Failure::usage(format!(
            "--not-secret {name} names no variable, header or flag"
        ))),
        Some(name) => Err(Failure::usage(format!(
            "--secret {name} names no value that may be each user's own"
        ))),
        None => Ok(()),
    }
}
