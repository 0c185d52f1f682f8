//! Reviewing several servers in one run.

use consent_verdict::subject::launch::Choices;

use crate::{
    exit::{Exit, Failure, Result},
    output::note,
    selection::{Gathered, Input, Local, Target},
};

/// What could not be done. Among several servers, one that fails does not stop the others.
#[derive(Default)]
pub struct Failures(Vec<(String, Exit)>);

impl Failures {
    /// Tells of the entries that could not be read.
    pub fn of(gathered: &Gathered) -> Self {
        let mut failures = Self::default();
        for (name, problem) in &gathered.faults {
            note!("error: could not read {name}: {problem}");
            failures.0.push((name.to_string(), Exit::Incomplete));
        }
        failures
    }

    /// The value of a `step` for the server `name`, or none once its failure has been told.
    pub fn note<T>(&mut self, name: impl ToString, step: Result<T>) -> Result<Option<T>> {
        match step {
            Ok(value) => Ok(Some(value)),
            // A ledger that lied is no place for the next approval either.
            Err(failure) if failure.exit == Exit::Misbehaviour => Err(failure),
            Err(failure) => {
                let name = name.to_string();
                let place = if failure.message.starts_with(&name) {
                    String::new()
                } else {
                    format!("{name}: ")
                };
                note!("error: {place}{}", failure.message);
                self.0.push((name, failure.exit));
                Ok(None)
            }
        }
    }

    /// Sums them up. The gravest is the exit code.
    pub fn finish(&self) -> Exit {
        if !self.0.is_empty() {
            note!(
                "\nNot done: {}",
                Vec::from_iter(self.0.iter().map(|(name, _)| name.as_str())).join(", ")
            );
        }
        self.0
            .iter()
            .map(|(_, exit)| *exit)
            .max()
            .unwrap_or(Exit::Success)
    }
}

/// Does `act` to each target in turn.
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
    let mut failures = Failures::of(gathered);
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
        failures.note(&target.label, act(target))?;
    }
    Ok(failures.finish())
}

/// Refuses a `--secret` that names nothing in any launch, as a typing error would leave a secret in view.
pub fn refuse_unused(choices: &Choices, targets: &[Target]) -> Result<()> {
    let launches = targets.iter().filter_map(|target| match &target.source {
        Input::Launch(live) => Some(live.unused(choices)),
        Input::Snapshot(_) => None,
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
