//! Starting an approved launch here, to read what its next release shows.
//!
//! A config on this machine that has the launch is used as it is. Any other launch is spelled out
//! from its record, with a stand-in for each secret and slot, since those are other people's. A
//! server may show less to a stand-in, and guards would then refuse the rest. So the release that is
//! held is started in the same way, and must show what was approved.

use std::{collections::BTreeSet, path::Path};

use consent_enforce::{Reader, held};
use consent_launch::CommandLine;
use consent_verdict::{
    block::Blocks,
    subject::{
        Kind, Launch, Manifest, Subject,
        launch::{LiveLaunch, Part, Parts, Position, SlotKind},
    },
};
use tempfile::TempDir;

use super::current::Current;
use crate::{
    approving::Review,
    exit::{Failure, Result},
    selection::{Input, Local, Target, TargetArgs},
    survey::Prepared,
};

/// The subject of `current` once it is `moved`. `configured` are the entries of the configs here.
pub fn read(
    review: &Review<'_>,
    current: &Current,
    moved: Launch,
    configured: &[Target],
    local: &Local,
) -> Result<Subject> {
    let old = current.subject();
    let capture = |target: &Target, live: &LiveLaunch| {
        let mut live = live.clone();
        if let (Some(asked), Some(new)) = (&mut live.package, &moved.package) {
            (asked.version, asked.lock) = (Some(new.version.clone()), new.lock.clone());
        }
        let prepared = Prepared {
            live: &live,
            target,
            local,
        };
        let subject = review.read_as(&prepared, moved.clone(), Some(old))?;
        Ok(subject.keeping_tolerated_of(old))
    };
    for target in configured {
        if let Some((live, differences)) = compared(target, current, local)?
            && differences.is_empty()
        {
            return capture(target, &live);
        }
    }

    let elsewhere = |why: &str| {
        Failure::incomplete(format!(
            "{why}, so it stays at {}; upgrade it on a machine whose config has it",
            current.package.version
        ))
    };
    let folder = TempDir::new()?;
    let (line, stand_ins) = spelled(&current.launch, folder.path(), local);
    let targets = TargetArgs::of_line(current.standing.name().clone(), line).resolve(local)?;
    let found = targets
        .first()
        .map(|target| compared(target, current, local))
        .transpose()?
        .flatten();
    let Some((target, (live, mut differences))) = targets.first().zip(found) else {
        return Err(elsewhere("its launch cannot be made here"));
    };
    differences.retain(|field| !stand_ins.contains(field));
    if !differences.is_empty() {
        return Err(elsewhere(&format!(
            "its launch would differ here in {}",
            differences.join(", ")
        )));
    }
    let mut subject = capture(target, &live)?;
    // A bridge has the identity of its URL, which a stand-in may have changed.
    subject.identity.clone_from(&old.identity);
    let is_faithful = if stand_ins.is_empty() {
        true
    } else if Blocks::of(current.standing.held().authority())
        .against_subject(old)
        .is_some()
    {
        // What is blocked is never started, so the names of its tools have to do.
        tools(old).is_subset(&tools(&subject))
    } else {
        let reader = Reader {
            live: &live,
            machine: &local.machine,
            timeout: target.timeout,
        };
        let tolerances = &old.tolerances;
        let shown = reader.read(
            &current.launch,
            Some(&current.found.approval),
            |server, options| {
                consent_mcp::capture::all(
                    server,
                    consent_mcp::capture::Options {
                        tolerances,
                        ..options
                    },
                )
            },
        )?;
        let is_approved = |manifest: Manifest| old.mismatches(&manifest.into(), true).is_empty();
        shown.manifests.into_iter().all(is_approved)
    };
    if !is_faithful {
        return Err(elsewhere(
            "it shows other tools without its users' own values",
        ));
    }
    Ok(subject)
}

/// The launch of `target` at the release that is held, and the fields in which it is not `current`.
fn compared(
    target: &Target,
    current: &Current,
    local: &Local,
) -> Result<Option<(LiveLaunch, Vec<String>)>> {
    let Input::Launch(live) = &target.source else {
        return Ok(None);
    };
    let mut live = held(live);
    let Some(asked) = live
        .package
        .as_mut()
        .filter(|asked| asked.name == current.package.name)
    else {
        return Ok(None);
    };
    asked.version = Some(current.package.version.clone());
    asked.overrides.clone_from(&current.package.overrides);
    live.measure([&current.launch])?;
    let differences = current
        .launch
        .differences(&current.subject().identity, &live, &local.sealer);
    Ok(Some((live, differences)))
}

/// The command line of `launch`, and the positions that it cannot give as their users would.
/// `folder` is empty, and stands in for theirs.
fn spelled(launch: &Launch, folder: &Path, local: &Local) -> (CommandLine, BTreeSet<String>) {
    let places = local.machine.places(&local.machine.cwd, false);
    let text = |value: &Parts| {
        String::from_iter(value.0.iter().map(|part| {
            match part {
                Part::Text(text) => text.clone(),
                Part::Place(place) => places
                    .expand(place.mark())
                    .unwrap_or_else(|| folder.display().to_string()),
                Part::Sealed(_) | Part::Open(_) => "stand-in".into(),
                Part::Slot(slot) => match slot.kind {
                    SlotKind::Credential | SlotKind::Account => "stand-in".into(),
                    SlotKind::Name => "stand-in@example.invalid".into(),
                    SlotKind::Folder | SlotKind::Folders => folder.display().to_string(),
                    SlotKind::File => folder.join("stand-in").display().to_string(),
                },
            }
        }))
    };
    let (mut line, mut stand_ins) = (CommandLine::default(), BTreeSet::new());
    for (position, value) in launch.values() {
        let is_known = value
            .0
            .iter()
            .all(|part| matches!(part, Part::Text(_) | Part::Place(_)));
        if !is_known || value.0.is_empty() || matches!(position, Position::Helper(_)) {
            stand_ins.insert(position.to_string());
        }
        match position {
            Position::Env(name) if !value.0.is_empty() => {
                line.env.push(format!("{name}={}", text(value)))
            }
            Position::Cwd => line.cwd = Some(text(value).into()),
            _ => {}
        }
    }
    line.command = launch
        .command
        .iter()
        .chain(&launch.args)
        .map(text)
        .collect();
    (line, stand_ins)
}

fn tools(subject: &Subject) -> BTreeSet<&str> {
    let listed = subject
        .manifests
        .iter()
        .flat_map(|manifest| manifest.list(Kind::Tools));
    listed.map(|(name, _)| name).collect()
}
