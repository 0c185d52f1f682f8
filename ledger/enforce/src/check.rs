//! What `consent check` does with a launch: judge it, and only then start it and judge its server.

use std::time::Duration;

use consent_launch::{Machine, Pin};
use consent_ledger::Records;
use consent_mcp::capture;
use consent_proof::ServerName;
use consent_verdict::{
    block::Blocks,
    subject::{
        Kind, Observation,
        launch::{Choices, LiveLaunch, Sealer},
    },
    verdict::{Delivery, Question, Verdict},
};

use crate::{Error, Reader};

/// How to check launches.
#[derive(Clone, Copy)]
pub struct Check<'a> {
    /// The ledger, or a verified lockfile.
    pub records: &'a dyn Records,
    /// This machine.
    pub machine: &'a Machine,
    /// What compares secrets with their seals.
    pub sealer: &'a dyn Sealer,
    /// Where the server would run, such as `production`.
    pub environment: Option<&'a str>,
    /// What stands between the server and its client.
    pub delivery: Delivery,
    /// How long an approved launch may take to show its lists. With none, nothing is started.
    pub start: Option<Duration>,
}

/// The outcome of a check.
pub struct Checked {
    /// The verdict.
    pub verdict: Verdict,
    /// The launch, as it was measured.
    pub live: LiveLaunch,
    /// What the server showed, if it was started.
    pub observation: Option<Observation>,
}

impl<'a> Check<'a> {
    /// A check that starts each approved launch, and gives it two minutes.
    pub fn new(records: &'a dyn Records, machine: &'a Machine, sealer: &'a dyn Sealer) -> Self {
        Self {
            records,
            machine,
            sealer,
            environment: None,
            delivery: Delivery::Unknown,
            start: Some(Duration::from_secs(120)),
        }
    }

    /// Checks the server that a config calls `label`.
    pub fn launch(&self, label: &ServerName, given: &LiveLaunch) -> Result<Checked, Error> {
        let Self {
            records,
            machine,
            sealer,
            environment,
            delivery,
            ..
        } = *self;
        let question = Question {
            delivery,
            environment,
            ..Question::default()
        };
        let mut live = given.clone();
        let verdict = records.search(
            (label, &given.identity()),
            Some(&mut live),
            sealer,
            &question,
        )?;
        let verdict = verdict.ok_or_else(|| Error::NotLocked(label.clone()))?;
        let verdict = self.with_dependencies(verdict, &live)?;

        // An approval of an endpoint alone has no lists to compare, and a guard would serve none.
        let is_endpoint_only = verdict.is_endpoint_only();
        let is_server = live.command.is_some()
            || live.url.is_some() && (!is_endpoint_only || delivery == Delivery::Guarded);
        let (Verdict::Approved(approved), Some(timeout), true) = (&verdict, self.start, is_server)
        else {
            return Ok(Checked {
                verdict,
                live,
                observation: None,
            });
        };
        let (found, choices) = (approved.newest(), Choices::default());
        let launch = match &found.content.subject().launch {
            Some(launch) => live.record_following(launch, &live.identity(), &choices, sealer),
            None => live.record(&choices, sealer),
        };
        let (early, last) = Reader {
            live: &live,
            machine,
            timeout,
        }
        .read(&launch, Some(&found.approval), |server, options| {
            let subject = found.content.subject();
            let counts = subject
                .manifests
                .iter()
                .map(|it| it.list(Kind::Tools).count());
            let tolerances = &subject.tolerances;
            let options = capture::Options {
                tolerances,
                ..options
            };
            capture::expecting(server, options, counts.max().unwrap_or(0))
        })?;

        // The server may have taken minutes, and a revocation may have come meanwhile.
        let standing = records.standing(approved.standing().name())?;
        let standing = standing.ok_or_else(|| Error::NotLocked(label.clone()))?;
        let mut judge = |observation: Observation| {
            let observations = std::slice::from_ref(&observation);
            let question = Question {
                observations,
                ..question
            };
            let verdict = records.verdict(standing.clone(), Some(&mut live), sealer, &question)?;
            Ok::<_, Error>((self.with_dependencies(verdict, &live)?, observation))
        };
        // A client may have been shown either list.
        let (verdict, observation) = match early.map(&mut judge).transpose()? {
            Some(refused @ (Verdict::Refused(_), _)) => refused,
            _ => judge(last)?,
        };
        Ok(Checked {
            verdict,
            live,
            observation: Some(observation),
        })
    }

    /// Holds the dependencies of an approval with no lock to the blocks, as a guard would.
    pub fn with_dependencies(&self, verdict: Verdict, live: &LiveLaunch) -> Result<Verdict, Error> {
        let (Verdict::Approved(approved), Some(package)) = (&verdict, &live.package) else {
            return Ok(verdict);
        };
        let (found, authority) = (approved.newest(), approved.standing().held().authority());
        let is_at_stake = Blocks::of(authority).name_any_of(&package.registry);
        let (Some(launch), true) = (&found.content.subject().launch, is_at_stake) else {
            return Ok(verdict);
        };
        let approval = Some(&found.approval);
        let lock = Pin { launch, approval }.own_lock(live, self.machine, self.start.is_some())?;
        Ok(match lock {
            Some(lock) => verdict.with_own_lock(&package.registry, &lock),
            None => verdict,
        })
    }
}

/// `live` with a floating package taken to be at the version of whichever approval it is held to.
pub fn held(live: &LiveLaunch) -> LiveLaunch {
    let mut held = live.clone();
    if let Some(package) = &mut held.package {
        package.held = true;
    }
    held
}
