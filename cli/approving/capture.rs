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
    selection::{Input, Local, TIMEOUT, Target},
    survey::{Prepared, Survey},
    team,
    variables::{self, Declaring, Server},
};

const LOOK_UP: &str = "Look its package up with these settings?";
const RUN: &str = "Run it to read its tools?";

/// A launch on its way to being read.
pub struct Plan {
    pub live: LiveLaunch,
    pub choices: Choices,
    /// The approval of the same server that it follows.
    pub followed: Option<Match>,
    pub look_up: LookUp,
    /// Whether it may start unasked.
    pub is_approved: bool,
}

/// What it takes to learn which release a launch is.
#[derive(Clone, Copy, PartialEq)]
pub enum LookUp {
    /// It has no package, or one that is held at its release.
    Needless,
    /// The user's own registry is asked, or one that an approved launch names.
    Free,
    /// A launch that is not approved chooses the hosts or programs that would be reached.
    Redirected,
    /// An image is pulled and run on one yes, as there is no lock to show between.
    Pull,
}

impl Plan {
    fn followed(&self) -> Option<&Subject> {
        self.followed.as_ref().map(|found| found.content.subject())
    }

    pub fn record(&self, target: &Target, local: &Local) -> Launch {
        let live = &self.live;
        Prepared {
            live,
            target,
            local,
        }
        .record(self.followed(), &self.choices)
    }

    /// The positions of the credentials for which nobody has said whose they are.
    pub fn open_credentials(&self) -> Vec<String> {
        let is_named = |position: &String| {
            let name = position
                .split_once('.')
                .map_or(position.as_str(), |(_, name)| name);
            self.choices
                .secrets
                .iter()
                .any(|chosen| chosen == position || chosen == name)
        };
        let mut all = self.live.literal_credentials();
        all.retain(|position| !is_named(position));
        all
    }
}

impl Review<'_> {
    /// Captures the target, with the tolerances that are accepted for it.
    pub fn subject(&self, target: &Target, local: &Local) -> Result<Subject> {
        if self.options.reading.endpoint_only {
            if !matches!(&target.source, Input::Launch(live) if live.url.is_some()) {
                return Err(Failure::usage(format!(
                    "--endpoint-only is for a remote server, which {} is not",
                    target.label
                )));
            }
            team::format::require(self.ledger, "--endpoint-only", self.options.sign.consent)?;
        }
        match &target.source {
            Input::Snapshot(_) => {
                self.tolerate(target, target.survey(local, &Choices::default())?, None)
            }
            Input::Launch(live) => {
                let mut plan = self.plan(live, target, local)?;
                self.ask_to_run(&mut plan, target, local)?;
                self.read(&plan, target, local)
            }
        }
    }

    /// Works out what reading `live` will take. Nothing is contacted or started.
    pub fn plan(&self, live: &LiveLaunch, target: &Target, local: &Local) -> Result<Plan> {
        let authority = self.standing.held().authority();
        blocks::refuse(authority, &target.label, |blocks| blocks.against_live(live))?;
        let choices = self.options.choices(live);
        let identity = live.identity();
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
        live.measure(
            self.earlier
                .iter()
                .flat_map(|old| &old.content.subject().launch),
        )?;
        if choices.slots {
            self.learn_common_words(&mut live, &identity)?;
        }
        let is_its = |old: &Subject| old.identity == identity && old.launch.is_some();
        let followed = (self.earlier.iter())
            .filter(|old| is_its(old.content.subject()))
            .min_by_key(|old| distance(old, &live, local));

        // A vote is meant to add to those that were cast, though a newer release has come since.
        let mut begun = self
            .earlier
            .iter()
            .filter(|found| is_begun(&found.approval));
        let is_held = self.keeps_version && self.is_approved(&live, local)
            || begun.any(|found| distance(found, &live, local) == Some(0));
        let mut look_up = LookUp::Needless;
        if live.package.is_some() && !is_held {
            if target.guard().is_some() {
                // Under a guard, a copy that appears in the project never displaces a release.
                let package = followed
                    .and_then(|old| old.content.subject().launch.as_ref()?.package.as_ref());
                let copies = package.is_none_or(|package| package.local_copy().is_some());
                consent_launch::inspect(&mut live, &local.machine, copies)?;
            }
            look_up =
                match consent_launch::PackageSource::of(&live, &local.machine, target.timeout)? {
                    None => LookUp::Needless,
                    Some(_) if self.is_approved(&live, local) => LookUp::Free,
                    Some(source) if !source.is_stored() => LookUp::Pull,
                    Some(source) if source.redirects() => LookUp::Redirected,
                    Some(_) => LookUp::Free,
                };
        }
        let is_approved = self.is_approved(&live, local);
        let plan = Plan {
            live,
            choices,
            followed: followed.cloned(),
            look_up,
            is_approved,
        };
        if plan.choices.slots {
            let launch = plan.record(target, local);
            choices::refuse_unfit(&plan.live, &launch, plan.followed(), &plan.choices)?;
        }
        Ok(plan)
    }

    /// Tells `live` what its server has shown to those who asked before, so that this request can be theirs.
    fn learn_common_words(&self, live: &mut LiveLaunch, identity: &str) -> Result<()> {
        live.learn_common_words(self.reviewed().flat_map(Subject::shared_texts));
        for request in &self.ledger.identity(identity)?.requests {
            if let Some(asked) = team::waiting::subject(self.ledger, request.digest)? {
                live.learn_common_words(asked.shared_texts());
            }
        }
        Ok(())
    }

    /// Gives the package of `plan` its version and its lock.
    pub fn settle(&self, plan: &mut Plan, target: &Target, local: &Local) -> Result<()> {
        if plan.look_up != LookUp::Needless {
            self.settler(local, target.timeout).settle(&mut plan.live)?;
            plan.is_approved = self.is_approved(&plan.live, local);
        }
        Ok(())
    }

    /// Asks about the exported variables that the server of `plan`, once settled, would lose.
    pub fn offer_variables(
        &self,
        label: &ServerName,
        plan: &mut Plan,
        local: &Local,
    ) -> Result<()> {
        let server = Server {
            label,
            live: &mut plan.live,
            approved: (plan.followed.as_ref()).and_then(|it| it.content.subject().launch.as_ref()),
        };
        let declaring = if self.options.expect.is_empty() && !self.lacks_expectation() {
            Declaring::ForReview
        } else {
            Declaring::SelectorsOnly
        };
        let consent = self.options.sign.consent;
        if variables::offer(&mut [server], &local.machine, consent, declaring)? {
            plan.is_approved = self.is_approved(&plan.live, local);
        }
        Ok(())
    }

    /// Starts the launch of `plan`, which is approved or has the user's yes.
    pub fn read(&self, plan: &Plan, target: &Target, local: &Local) -> Result<Subject> {
        let prepared = Prepared {
            live: &plan.live,
            target,
            local,
        };
        self.read_as(&prepared, plan.record(target, local), plan.followed())
    }

    /// Starts `prepared` as `launch` records it. The tolerances of the subject that it `follows` carry over.
    pub fn read_as(
        &self,
        prepared: &Prepared<'_>,
        launch: Launch,
        follows: Option<&Subject>,
    ) -> Result<Subject> {
        if self.options.reading.endpoint_only {
            let subject = Subject {
                endpoint_only: true,
                ..Subject::new(prepared.live.identity(), Some(launch), Vec::new())
            };
            return self.tolerate(
                prepared.target,
                Survey {
                    subject,
                    proposed: Vec::new(),
                },
                None,
            );
        }
        let inherited = follows.map_or(&[][..], |old| &old.tolerances);
        let tolerances = [&self.options.tolerate, inherited].concat();
        self.tolerate(
            prepared.target,
            prepared.capture(launch, &tolerances, self.options.reading.era)?,
            follows,
        )
    }

    fn is_approved(&self, live: &LiveLaunch, local: &Local) -> bool {
        let mut in_force =
            (self.earlier.iter()).filter(|found| may_start(&self.standing, &found.approval));
        in_force.any(|found| distance(found, live, local) == Some(0))
    }

    /// Settles `plan` and shows its launch. Goes on only if that is approved or the user agrees.
    fn ask_to_run(&self, plan: &mut Plan, target: &Target, local: &Local) -> Result<()> {
        let followed = plan.followed.clone();
        let mut gate = Gate {
            review: self,
            target,
            local,
            followed: followed.as_ref().map(|found| found.content.subject()),
            is_expected: false,
        };
        gate.note_expectation(&plan.live, &plan.choices);
        let ask_about_values = |plan: &mut Plan| -> Result<()> {
            if self.options.expect.is_empty() {
                choices::ask(&plan.live, self.options.sign.consent, &mut plan.choices)?;
            }
            Ok(())
        };
        // The user's own registry is asked before the question, so that it can name the version.
        let can_agree = has_terminal() || self.options.sign.consent.yes || gate.is_expected;
        match plan.look_up {
            LookUp::Pull => {
                self.offer_variables(&target.label, plan, local)?;
                ask_about_values(plan)?;
                gate.pass(&plan.live, &plan.choices, RUN)?;
                return self.settle(plan, target, local);
            }
            LookUp::Free | LookUp::Redirected if !can_agree && !plan.is_approved => {
                gate.pass(&plan.live, &plan.choices, RUN)?
            }
            LookUp::Redirected => gate.pass(&plan.live, &plan.choices, LOOK_UP)?,
            LookUp::Free | LookUp::Needless => {}
        }
        self.settle(plan, target, local)?;
        self.offer_variables(&target.label, plan, local)?;
        if !plan.is_approved {
            ask_about_values(plan)?;
            let question = match self.show_live_code(&plan.live, target, local)? {
                Some(release) => format!("Run {release} to read its tools?"),
                None => RUN.into(),
            };
            if !self.options.reading.endpoint_only {
                gate.pass(&plan.live, &plan.choices, &question)?;
            }
        }
        Ok(())
    }

    /// `requested` with a lock of this reviewer's own making, whatever lock it came with.
    pub fn with_lock(&self, requested: &Subject, local: &Local) -> Result<Subject> {
        let mut subject = requested.without_lock();
        let (Some(launch), Format::Two) = (&mut subject.launch, local.machine.format) else {
            return Ok(subject);
        };
        let Some((source, mut package)) =
            consent_launch::PackageSource::of_recorded(launch, &local.machine, TIMEOUT)?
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
            relocks: false,
            asks_later: self.is_together,
        }
    }
}

/// In how many fields `live` differs from the launch of `old`, if that has one.
fn distance(old: &Match, live: &LiveLaunch, local: &Local) -> Option<usize> {
    let subject = old.content.subject();
    Some(
        subject
            .launch
            .as_ref()?
            .differences(&subject.identity, live, &local.sealer)
            .len(),
    )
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
        review.refuse_known_to_agent()?;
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
        let plural = if count == 1 { "" } else { "s" };
        show(
            "release",
            &format!(
                "{}:{} {}, locked in {count} package{plural} from {}",
                package.registry, package.name, package.version, lock.source
            ),
        );
    }
}
