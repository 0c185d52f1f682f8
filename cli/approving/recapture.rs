//! Capturing a drifted server again, from the launch that is already approved.

use consent_enforce::held;
use consent_launch::CommandLine;
use consent_proof::lookup::Standing;
use consent_verdict::subject::{
    Launch, Manifest, Subject,
    launch::{Part, Parts, Places},
};

use super::review::may_start;
use crate::{
    exit::{Failure, Result},
    selection::{Input, Local, TargetArgs},
    survey::Prepared,
};

/// What `approved` shows on this machine, if a config here has its launch or that can be spelled out.
pub fn recapture(approved: &Subject, standing: &Standing, local: &Local) -> Result<Vec<Manifest>> {
    let Some(launch) = &approved.launch else {
        return Ok(Vec::new());
    };
    let digest = approved.digest();
    let mut own = standing
        .approvals()
        .iter()
        .filter(|it| it.digest() == digest);
    if !own.any(|it| may_start(standing, it)) {
        return Err(Failure::incomplete(
            "its approval has ended, so it is not started",
        ));
    }
    let places = local.machine.places(&local.machine.cwd, false);
    let lines = spelled(launch, &places)
        .into_iter()
        .chain([CommandLine::default()]);
    let named = lines.map(|line| TargetArgs::of_line(standing.name().clone(), line));
    for target in named.flat_map(|args| args.resolve(local)).flatten() {
        let Input::Launch(live) = &target.source else {
            continue;
        };
        let live = &mut held(live);
        live.measure([launch])?;
        if launch
            .differences(&approved.identity, live, &local.sealer)
            .is_empty()
        {
            let prepared = Prepared {
                live,
                target: &target,
                local,
            };
            return Ok(prepared
                .capture(launch.clone(), &approved.tolerances, None)?
                .subject
                .manifests);
        }
    }
    Err(Failure::incomplete(
        "neither a config here nor this folder has its approved launch",
    ))
}

/// The command line of `launch`, unless it has a secret that the environment cannot supply.
fn spelled(launch: &Launch, places: &Places) -> Option<CommandLine> {
    let text = |value: &Parts| -> Option<String> {
        let each = value.0.iter().map(|part| match part {
            Part::Text(text) => Some(text.clone()),
            Part::Place(place) => places.expand(place.mark()),
            Part::Sealed(_) | Part::Open(_) | Part::Slot(_) => None,
        });
        each.collect()
    };
    let variable = |(name, value): (&String, _)| {
        text(value).map_or_else(|| name.clone(), |value| format!("{name}={value}"))
    };
    let words = [launch.command.as_ref()?].into_iter().chain(&launch.args);
    Some(CommandLine {
        env: launch.env.iter().map(variable).collect(),
        cwd: launch.cwd.as_ref().and_then(text).map(Into::into),
        project: None,
        command: words.map(text).collect::<Option<_>>()?,
    })
}
