//! Judging one target: its launch first, and only then what its server shows.

use std::cell::OnceCell;

use consent_core::{
    Digest,
    diff::{self, Context, Diff},
    lookup::Standing,
    state::NOW,
    statement::{Body, Drift, Role},
    subject::{
        Observation, Subject,
        launch::{Choices, LiveLaunch, Scrubber},
    },
    text::{clip, visible},
    verdict::{Approved, Nearest, Reason, Refused, Seen, Verdict},
};
use consent_ledger::now;

use super::{Finding, Report};
use crate::{
    exit::Result,
    filter,
    output::{command_line, note},
    prompt::has_terminal,
    records::{Neighbours, Records},
    survey::{Prepared, held},
    target::{Local, Source, Target},
};

/// A drift names this many fields at most, which keeps it within a statement's size.
const MAX_FIELDS: usize = 50;

pub struct Checker<'a> {
    pub records: &'a Records,
    /// Fetched for the first diff.
    pub neighbours: OnceCell<Neighbours>,
    pub may_start: bool,
    pub local: &'a Local,
    pub environment: Option<&'a str>,
}

/// What there is to show of a refused server.
#[derive(Default)]
struct Evidence {
    diff: Option<Diff>,
    /// What the server showed, as a subject that may go to the ledger.
    subject: Option<Subject>,
    /// The digest that approving it would record.
    expect: Option<Digest>,
    secrets: Scrubber,
}

impl Checker<'_> {
    pub fn check(&self, target: &Target) -> Result<Report> {
        if let Some(report) = self.unlocked(target) {
            return Ok(report);
        }
        match &target.source {
            Source::Launch(live) => self.check_launch(target, live),
            Source::Snapshot(snapshot) => {
                let observations = snapshot.observations();
                let standing = self.records.lookup(&target.label)?;
                let refused = match self.records.judge(
                    &standing,
                    &Seen::snapshot(&observations).environment(self.environment),
                )? {
                    Verdict::Approved(approved) => {
                        return Ok(approval(&standing, &approved, "the snapshot"));
                    }
                    Verdict::Refused(refused) => refused,
                };
                let subject = snapshot.subject(target.label.as_str());
                let evidence = refused.nearest.as_deref().map(|nearest| {
                    let old = nearest.found.content.subject();
                    let differing = observations
                        .iter()
                        .find(|seen| !old.mismatches(seen, false).is_empty());
                    self.changed(&standing, nearest, subject.clone(), differing)
                });
                let evidence = evidence.unwrap_or_else(|| Evidence {
                    diff: self.first_look(target, &subject, &refused),
                    ..Evidence::default()
                });
                Ok(self.refusal(target, &standing, &refused, evidence))
            }
        }
    }

    fn check_launch(&self, target: &Target, live: &LiveLaunch) -> Result<Report> {
        let (ledger, local) = (self.records, self.local);
        // Resolving a version runs the package manager, so all else must be approved first.
        let held = held(live);
        let (standing, verdict) =
            ledger.find(&target.label, &live.identity(), &self.seen(&held))?;
        let (live, verdict) = match verdict {
            Verdict::Approved(_) if floats_free(live) && self.may_start => {
                let resolved = target.resolved(live, local)?;
                let verdict = ledger.judge(&standing, &self.seen(&resolved))?;
                (resolved, verdict)
            }
            verdict => (held, verdict),
        };
        let prepared = Prepared {
            live: &live,
            target,
            local,
        };
        if let Verdict::Approved(approved) = &verdict
            && let Some(report) = self.unfiltered(target, &standing, approved)
        {
            return Ok(report);
        }
        let approved = match verdict {
            Verdict::Approved(approved) if self.may_start && prepared.is_server() => approved,
            Verdict::Approved(approved) => {
                return Ok(approval(
                    &standing,
                    &approved,
                    "the launch alone, with nothing started",
                ));
            }
            Verdict::Refused(refused) => {
                return Ok(self.refusal(
                    target,
                    &standing,
                    &refused,
                    self.unstarted(&prepared, &standing, &refused),
                ));
            }
        };
        let launch = prepared.record(
            Some(approved.newest().content.subject()),
            &Choices::default(),
        );
        // Only a guard holds dependencies to the approval's date.
        let approved_at = target
            .guard()
            .map(|_| approved.newest().approval.latest.time);
        let observation = prepared.observe(&launch, approved_at)?;
        // The server may have taken minutes, and a revocation may have come meanwhile.
        let standing = ledger.lookup(standing.name())?;
        let seen = self.seen(&live).guarded(target.guard().is_some());
        let refused = match ledger.judge(&standing, &seen.showing(&observation))? {
            Verdict::Approved(approved) => {
                return Ok(approval(
                    &standing,
                    &approved,
                    "the launch and the running server",
                ));
            }
            Verdict::Refused(refused) => refused,
        };
        let evidence = refused
            .nearest
            .as_deref()
            .filter(|nearest| nearest.launch.is_empty());
        let evidence =
            evidence.map(|nearest| self.recaptured(&prepared, &standing, nearest, &observation));
        let evidence = Evidence {
            secrets: live.scrubber([&launch]),
            ..evidence.unwrap_or_default()
        };
        Ok(self.refusal(target, &standing, &refused, evidence))
    }

    /// Refuses a config's entry that would show this user what the Cedar policy keeps from them.
    fn unfiltered(
        &self,
        target: &Target,
        standing: &Standing,
        approved: &Approved,
    ) -> Option<Report> {
        let is_exposed = target.entry.is_some() && target.guard().is_none();
        // A lockfile speaks for whoever made it, and not for this user.
        (is_exposed && matches!(self.records, Records::Ledger(_))).then_some(())?;
        let withheld = filter::withheld(standing, approved, self.environment);
        let detail = format!(
            "the policy keeps {} from you, and the entry has no guard to hide it",
            visible(withheld.first()?)
        );
        Some(Report {
            server: standing.name().clone(),
            finding: Finding::Refused {
                reason: Reason::OutOfScope,
                detail: Some(detail),
                diff: None,
                next: command_line(["consent", "wrap", target.label.as_str()]),
            },
        })
    }

    fn seen<'a>(&'a self, live: &'a LiveLaunch) -> Seen<'a> {
        Seen::launch(live, &self.local.sealer).environment(self.environment)
    }

    fn refusal(
        &self,
        target: &Target,
        standing: &Standing,
        refused: &Refused,
        evidence: Evidence,
    ) -> Report {
        let (name, reason) = (standing.name(), refused.reason);
        if let (Reason::Changed, Some(nearest)) = (reason, &refused.nearest) {
            self.record_drift(standing, nearest, evidence.subject.as_ref());
        }
        let next = if reason.needs_review() {
            let authority = standing.held().authority();
            let decides = authority.holds(standing.principal(), Role::Reviewer, NOW);
            let verb = if decides { "approve" } else { "request" };
            let expect = evidence
                .expect
                .filter(|_| decides)
                .into_iter()
                .flat_map(|digest| ["--expect".into(), digest.to_string()]);
            let start = ["consent", verb, target.label.as_str()].map(String::from);
            command_line(
                start
                    .into_iter()
                    .chain(expect)
                    .chain(target.words(&evidence.secrets)),
            )
        } else {
            command_line(["consent", "status", name.as_str()])
        };
        let (detail, diff) = (self.detail(standing, reason), evidence.diff.map(Box::new));
        Report {
            server: name.clone(),
            finding: Finding::Refused {
                reason,
                detail,
                diff,
                next,
            },
        }
    }

    fn detail(&self, standing: &Standing, reason: Reason) -> Option<String> {
        let mut approvals = standing.approvals().iter();
        match approvals
            .find(|approval| standing.obstacle(approval, self.environment, now()) == Some(reason))
        {
            Some(approval) if reason == Reason::ShortOfQuorum => Some(format!(
                "it has {} of {}",
                approval.reviewers.len(),
                approval.quorum
            )),
            Some(approval) => Some(format!("the approval is for {}", approval.scope())),
            None => standing
                .revocation()
                .filter(|_| reason == Reason::Revoked)
                .map(|statement| {
                    let why = if let Body::Revoke(revoke) = &statement.body {
                        &revoke.reason
                    } else {
                        ""
                    };
                    format!("by {} at {}: {why}", statement.principal, statement.time)
                        .trim_end_matches([':', ' '])
                        .into()
                }),
        }
    }

    /// The verdict stands whether or not the ledger takes the report.
    fn record_drift(&self, standing: &Standing, nearest: &Nearest, subject: Option<&Subject>) {
        let Records::Ledger(ledger) = self.records else {
            return;
        };
        let (approved, digest) = (nearest.found.content.digest(), subject.map(Subject::digest));
        let mut open = standing
            .server()
            .requests
            .iter()
            .filter(|open| open.stale == Some(approved));
        if open.any(|open| digest.is_none() || open.digest == digest) {
            return;
        }
        let items = nearest
            .items
            .iter()
            .map(|item| format!("{}/{}", item.kind.name(), item.key));
        let fields = nearest.launch.iter().cloned().chain(items).take(MAX_FIELDS);
        let fields = fields.map(|field| clip(&field, 150).into_owned()).collect();
        let drift = Drift {
            approved,
            digest,
            fields,
            server: standing.name().clone(),
        };
        if let Err(error) = ledger.submit(Body::Drift(drift), subject) {
            note!("warning: the drift could not be recorded: {error}");
        }
    }
}

/// Whether what runs is up to the package manager.
fn floats_free(live: &LiveLaunch) -> bool {
    (live.package.as_ref()).is_some_and(|package| package.version.is_none() && !package.held)
}

fn approval(standing: &Standing, approved: &Approved, what: &str) -> Report {
    let found = approved.newest();
    let reviewers =
        Vec::from_iter(found.approval.reviewers.iter().map(|name| name.as_str())).join(" and ");
    let (index, size) = (found.approval.latest.index, standing.held().head().size);
    let checked = format!(
        "{what}, against what {reviewers} signed at entry {index}; not revoked as of {size} entries"
    );
    let finding = Finding::Approved {
        digest: found.content.digest(),
        scope: found.approval.scope().clone(),
        checked,
    };
    Report {
        server: standing.name().clone(),
        finding,
    }
}

impl Checker<'_> {
    /// The evidence against a launch that was not started.
    fn unstarted(
        &self,
        prepared: &Prepared<'_>,
        standing: &Standing,
        refused: &Refused,
    ) -> Evidence {
        let old = refused
            .nearest
            .as_ref()
            .map(|nearest| nearest.found.content.subject());
        let launch = prepared.record(old, &Choices::default());
        let secrets = prepared.live.scrubber(
            old.and_then(|old| old.launch.as_ref())
                .into_iter()
                .chain([&launch]),
        );
        let evidence = refused.nearest.as_deref().zip(old).map(|(nearest, old)| {
            // Launch values leave a machine only when its user sends them.
            Evidence {
                subject: None,
                ..self.changed(standing, nearest, prepared.presumed(launch, old), None)
            }
        });
        let evidence = evidence.unwrap_or_default();
        Evidence {
            secrets,
            // This digest presumes the old tools, which a new release seldom has. At a terminal
            // `approve` shows the real ones and asks, so it needs none.
            expect: evidence.expect.filter(|_| !has_terminal()),
            ..evidence
        }
    }

    /// The evidence against a server that showed `seen`. Its launch is approved, so it is captured in
    /// full, and the digest shown is the one that `approve` will find.
    fn recaptured(
        &self,
        prepared: &Prepared<'_>,
        standing: &Standing,
        nearest: &Nearest,
        seen: &Observation,
    ) -> Evidence {
        let old = nearest.found.content.subject();
        let launch = prepared.record(Some(old), &Choices::default());
        let survey = prepared.capture(launch.clone()).ok();
        let is_steady = survey
            .as_ref()
            .is_some_and(|survey| survey.proposed.iter().all(|t| old.tolerances.contains(t)));
        let subject = |manifests| {
            Subject::new(old.identity.clone(), Some(launch.clone()), manifests)
                .tolerating(old.tolerances.clone())
        };
        let full = survey
            .map(|survey| subject(survey.subject.manifests))
            .filter(|full| full.mismatches(seen, false).is_empty());
        let is_repeatable = is_steady && full.is_some();
        let evidence = self.changed(
            standing,
            nearest,
            full.unwrap_or_else(|| subject(vec![seen.manifest.clone()])),
            Some(seen),
        );
        Evidence {
            expect: evidence.expect.filter(|_| is_repeatable),
            ..evidence
        }
    }

    /// The evidence that `new`, of which `observation` was seen, is not the `nearest` approved subject.
    fn changed(
        &self,
        standing: &Standing,
        nearest: &Nearest,
        new: Subject,
        observation: Option<&Observation>,
    ) -> Evidence {
        let (old, scope) = (
            nearest.found.content.subject(),
            nearest.found.approval.scope().to_string(),
        );
        let context = Context {
            server: standing.name().as_str(),
            scope: Some(&scope),
            others: &self.neighbours().list(),
        };
        let seen = diff::Seen {
            identity: &new.identity,
            launch: new.launch.as_ref(),
            observation,
            guarded: false,
        };
        let mut diff = match observation {
            // A subject cannot hold two items of one name, and a snapshot may have only some lists.
            Some(seen) if seen.repeated.is_empty() && new.launch.is_some() => {
                Diff::between(Some(old), &new, &context)
            }
            _ => Diff::observed([old], &seen, &context),
        };
        diff.new = Some(new.digest());
        Evidence {
            expect: diff.new,
            diff: Some(diff),
            subject: Some(new),
            secrets: Scrubber::default(),
        }
    }
}
