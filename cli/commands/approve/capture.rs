//! Capturing a server for a review. A launch that is not approved runs only if the user agrees.

use consent_enforce::held;
use consent_proof::{Format, ServerName, text::visible};
use consent_verdict::{
    subject::{
        Launch, Subject,
        launch::{Choices, LiveLaunch},
    },
    verdict::Match,
};

use super::{
    choices,
    review::{Review, again_expecting, may_start},
};
use crate::{
    exit::{Failure, Result},
    output::{self, note},
    prompt::has_terminal,
    survey::{Prepared, Survey},
    target::{Local, Source, Target},
    team,
};

impl Review<'_> {
    /// Captures the target, with the tolerances that are accepted for it.
    pub fn subject(&self, target: &Target, local: &Local) -> Result<Subject> {
        let (Survey { subject, proposed }, inherited) = match &target.source {
            Source::Snapshot(_) => (target.survey(local, &Choices::default())?, None),
            Source::Launch(live) => self.capture(live, target, local)?,
        };
        let mut accepted = self.options.tolerate.clone();
        accepted.extend(
            inherited
                .into_iter()
                .flat_map(|subject| subject.tolerances.iter().cloned()),
        );
        for tolerance in proposed {
            let varies = format!("{} varies from run to run", target.label);
            if accepted.contains(&tolerance) {
                continue;
            } else if self
                .options
                .sign
                .consent
                .offer(&format!("{varies}. Tolerate {tolerance}?"))?
            {
                accepted.push(tolerance);
            } else {
                note!(
                    "{varies}; to allow that, add {}",
                    output::command_line(["--tolerate", &tolerance.to_string()])
                );
            }
        }
        Ok(subject.tolerating(accepted))
    }

    /// Shows the launch, and starts it only if it is approved or the user agrees. Also returns the
    /// approved subject of the same server that it follows.
    fn capture(
        &self,
        live: &LiveLaunch,
        target: &Target,
        local: &Local,
    ) -> Result<(Survey, Option<&Subject>)> {
        let mut choices = self.options.values.choices();
        choices.slots = self.options.makes_slots && live.own.entry.is_some();
        let identity = live.identity();
        let subjects = self.earlier.iter().map(|found| found.content.subject());
        let distance = |old: &Subject, live: &LiveLaunch| {
            (old.launch.as_ref()).map(|l| l.differences(&old.identity, live, &local.sealer).len())
        };
        let mut live = held(live);
        if self.options.tolerate_code {
            if live.files.is_empty() && live.program.is_none() {
                return Err(Failure::usage(format!(
                    "--tolerate-code: {} has no code of its own",
                    target.label
                )));
            }
            team::format::require(self.ledger, "--tolerate-code", self.options.sign.consent)?;
            live.format = Format::Two;
            live.author = Some(self.standing.principal().clone());
        }
        live.measure(subjects.clone().flat_map(|old| &old.launch))?;
        let followed = subjects
            .filter(|old| old.identity == identity && old.launch.is_some())
            .min_by_key(|old| distance(old, &live));

        let is_approved = |live: &LiveLaunch| {
            let mut in_force =
                (self.earlier.iter()).filter(|found| may_start(&self.standing, &found.approval));
            in_force.any(|found| distance(found.content.subject(), live) == Some(0))
        };
        // Resolving a version contacts a registry, which only an approved launch may do unasked.
        let was_approved = is_approved(&live);
        if was_approved && !self.keeps_version {
            live = target.resolved(&live, local)?;
        }
        if !is_approved(&live) {
            if self.options.expect.is_empty() {
                choices::ask(&live, self.options.sign.consent, &mut choices)?;
            }
            let prepared = Prepared {
                live: &live,
                target,
                local,
            };
            let launch = prepared.record(followed, &choices);
            show_launch(&target.label, &launch);
            if self.lacks_expectation() {
                let remedy = match followed {
                    Some(old) => format!(
                        "To run it, and approve it if its tools are as before:\n  {}",
                        again_expecting(prepared.presumed(launch.clone(), old).digest(), &live.scrubber([&launch]))
                    ),
                    None => "Review it, then pass --expect with its new digest, which `consent check` or `consent digest` shows".into(),
                };
                return Err(self.unexpected(&remedy));
            }
            // `check` presumes the tools of its nearest approval, which may be of another identity.
            let is_expected = |found: &Match| {
                let old = found.content.subject();
                self.expects(
                    prepared
                        .presumed(prepared.record(Some(old), &choices), old)
                        .digest(),
                )
            };
            if has_terminal()
                || self.options.expect.is_empty()
                || !self.earlier.iter().any(is_expected)
            {
                self.options
                    .sign
                    .consent
                    .confirm("Run it to read its tools?")?;
            }
        }
        if !was_approved {
            live = target.resolved(&live, local)?;
        }
        let prepared = Prepared {
            live: &live,
            target,
            local,
        };
        Ok((
            prepared.capture(prepared.record(followed, &choices))?,
            followed,
        ))
    }
}

fn show_launch(label: &ServerName, launch: &Launch) {
    note!("{label} starts like this:");
    let show =
        |position: &str, value: &str| note!("  {:<12} {}", visible(position), visible(value));
    for (position, value) in launch.values() {
        show(&position.to_string(), &value.to_string());
    }
    for setting in launch.package.iter().flat_map(|package| &package.overrides) {
        show("override", setting);
    }
}
