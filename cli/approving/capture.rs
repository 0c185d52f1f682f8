//! Capturing a server for a review. A launch that is not approved runs only if the user agrees.

use std::time::Duration;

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
    review::{Review, again_expecting, is_begun, may_start},
};
use crate::{
    blocks,
    exit::{Failure, Result},
    output::note,
    prompt::has_terminal,
    release::Settler,
    survey::{Prepared, Survey},
    target::{Local, Source, TIMEOUT, Target},
    team,
};

const LOOK_UP: &str = "Look its package up with these settings?";
const RUN: &str = "Run it to read its tools?";

impl Review<'_> {
    /// Captures the target, with the tolerances that are accepted for it.
    pub fn subject(&self, target: &Target, local: &Local) -> Result<Subject> {
        if self.options.reading.endpoint_only {
            if !matches!(&target.source, Source::Launch(live) if live.url.is_some()) {
                return Err(Failure::usage(format!(
                    "--endpoint-only is for a remote server, which {} is not",
                    target.label
                )));
            }
            team::format::require(self.ledger, "--endpoint-only", self.options.sign.consent)?;
        }
        let (survey, inherited) = match &target.source {
            Source::Snapshot(_) => (target.survey(local, &Choices::default())?, None),
            Source::Launch(live) => self.capture(live, target, local)?,
        };
        self.tolerate(target, survey, inherited)
    }

    /// Shows the launch, and starts it only if it is approved or the user agrees. Also returns the
    /// approved subject of the same server that it follows.
    fn capture(
        &self,
        live: &LiveLaunch,
        target: &Target,
        local: &Local,
    ) -> Result<(Survey, Option<&Subject>)> {
        let authority = self.standing.held().authority();
        blocks::refuse(authority, &target.label, |blocks| blocks.against_live(live))?;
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
        let was_approved = is_approved(&live);
        // A vote is meant to add to those that were cast, though a newer release has come since.
        let mut begun = self
            .earlier
            .iter()
            .filter(|found| is_begun(&found.approval));
        let is_held = was_approved && self.keeps_version
            || begun.any(|found| distance(found.content.subject(), &live) == Some(0));
        let mut gate = Gate {
            review: self,
            target,
            local,
            followed,
            is_expected: false,
        };
        gate.note_expectation(&live, &choices);
        let mut has_agreed = false;
        if live.package.is_some() && !is_held {
            if target.guard().is_some() {
                // Under a guard, a copy that appears in the project never displaces a release.
                let package = followed.and_then(|old| old.launch.as_ref()?.package.as_ref());
                let copies = package.is_none_or(|package| package.local_copy().is_some());
                consent_launch::inspect(&mut live, &local.machine, copies)?;
            }
            let source = consent_launch::Source::of(&live, &local.machine, target.timeout)?;
            // The user's own registry is asked before the question, so that it can name the version.
            let can_agree = has_terminal() || self.options.sign.consent.yes || gate.is_expected;
            let must_ask = |source: &consent_launch::Source<'_>| {
                source.redirects() || !source.is_stored() || !can_agree
            };
            if let Some(source) = source.filter(|source| must_ask(source) && !is_approved(&live)) {
                // An image is pulled and run on one yes, as there is no lock to show between.
                has_agreed = !source.is_stored();
                let question = if has_agreed || !can_agree {
                    RUN
                } else {
                    LOOK_UP
                };
                if has_agreed && self.options.expect.is_empty() {
                    choices::ask(&live, self.options.sign.consent, &mut choices)?;
                }
                gate.pass(&live, &choices, question)?;
            }
            self.settler(local, target.timeout).settle(&mut live)?;
        }
        if !has_agreed && !is_approved(&live) {
            if self.options.expect.is_empty() {
                choices::ask(&live, self.options.sign.consent, &mut choices)?;
            }
            if !self.options.reading.endpoint_only {
                let question = match self.show_live_code(&live, target, local)? {
                    Some(release) => format!("Run {release} to read its tools?"),
                    None => RUN.into(),
                };
                gate.pass(&live, &choices, &question)?;
            }
        }
        let prepared = Prepared {
            live: &live,
            target,
            local,
        };
        let launch = prepared.record(followed, &choices);
        if self.options.reading.endpoint_only {
            let subject = Subject {
                endpoint_only: true,
                ..Subject::new(identity, Some(launch), Vec::new())
            };
            return Ok((
                Survey {
                    subject,
                    proposed: Vec::new(),
                },
                None,
            ));
        }
        let inherited = followed.map_or(&[][..], |old| &old.tolerances);
        let tolerances = [&self.options.tolerate, inherited].concat();
        Ok((
            prepared.capture(launch, &tolerances, self.options.reading.era)?,
            followed,
        ))
    }

    /// `requested` with a lock of this reviewer's own making, whatever lock it came with.
    pub fn with_lock(&self, requested: &Subject, local: &Local) -> Result<Subject> {
        let mut subject = requested.without_lock();
        let Some(launch) = subject
            .launch
            .as_mut()
            .filter(|_| local.machine.format == Format::Two)
        else {
            return Ok(subject);
        };
        let Some((source, mut package)) =
            consent_launch::Source::of_recorded(launch, &local.machine, TIMEOUT)?
        else {
            return Ok(subject);
        };
        if source.is_stored() && source.redirects() {
            self.confirm_look_up(launch)?;
        }
        self.settler(local, TIMEOUT)
            .settle_from(&source, &mut package)?;
        if let Some(recorded) = &mut launch.package {
            recorded.lock = package.lock;
        }
        Ok(subject)
    }

    /// Goes on only if the user lets a `launch` of someone else's choose the registry.
    pub fn confirm_look_up(&self, launch: &Launch) -> Result<()> {
        show_launch(self.standing.name(), launch);
        self.options.sign.consent.confirm(LOOK_UP)
    }

    /// What gives a package under this review its version and its lock.
    fn settler<'s>(&'s self, local: &'s Local, timeout: Duration) -> Settler<'s> {
        Settler {
            machine: &local.machine,
            timeout,
            consent: self.options.sign.consent,
            signed: (self.earlier.iter())
                .flat_map(|found| &found.content.subject().launch)
                .collect(),
        }
    }
}

/// What stands between a launch that is not approved and anything being done with it.
struct Gate<'a> {
    review: &'a Review<'a>,
    target: &'a Target,
    local: &'a Local,
    followed: Option<&'a Subject>,
    /// `--expect` has named this launch.
    is_expected: bool,
}

impl Gate<'_> {
    /// `check` presumes the tools of its nearest approval, which may be of another identity.
    fn note_expectation(&mut self, live: &LiveLaunch, choices: &Choices) {
        let Self {
            review,
            target,
            local,
            ..
        } = *self;
        let prepared = Prepared {
            live,
            target,
            local,
        };
        let is_named = |found: &Match| {
            let old = found.content.subject();
            review.expects(&prepared.presumed(prepared.record(Some(old), choices), old))
        };
        self.is_expected |=
            !review.options.expect.is_empty() && review.earlier.iter().any(is_named);
    }

    /// Shows the launch, and goes on only if the user says yes to `question` or has expected it.
    fn pass(&mut self, live: &LiveLaunch, choices: &Choices, question: &str) -> Result<()> {
        let Self {
            review,
            target,
            local,
            followed,
            ..
        } = *self;
        let prepared = Prepared {
            live,
            target,
            local,
        };
        let launch = prepared.record(followed, choices);
        show_launch(&target.label, &launch);
        if review.lacks_expectation() {
            let remedy = match followed {
                Some(old) => format!(
                    "To run it, and approve it if its tools are as before:\n  {}",
                    again_expecting(prepared.presumed(launch.clone(), old).digest(), &live.scrubber([&launch]))
                ),
                None => "Review it, then pass --expect with its new digest, which `consent check` or `consent digest` shows".into(),
            };
            return Err(review.unexpected(&remedy));
        }
        self.note_expectation(live, choices);
        if has_terminal() || !self.is_expected {
            review.options.sign.consent.confirm(question)?;
        }
        Ok(())
    }
}

fn show_launch(label: &ServerName, launch: &Launch) {
    note!("{label} starts like this:");
    let show =
        |position: &str, value: &str| note!("  {:<12} {}", visible(position), visible(value));
    for (position, value) in launch.values() {
        show(&position.to_string(), &value.to_string());
    }
    let Some(package) = &launch.package else {
        return;
    };
    for setting in &package.overrides {
        show("override", setting);
    }
    if let Some(lock) = &package.lock {
        let count = lock.packages.len();
        show(
            "release",
            &format!(
                "{}:{} {}, locked in {count} packages from {}",
                package.registry, package.name, package.version, lock.source
            ),
        );
    }
}
