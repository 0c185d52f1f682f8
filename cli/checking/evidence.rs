//! What there is to show of a refused server.

use consent_proof::{Digest, lookup::Standing};
use consent_review::{self as diff, Context, Diff};
use consent_verdict::{
    subject::{
        Observation, Subject,
        launch::{Choices, Scrubber},
    },
    verdict::{Nearest, Reason, Refused},
};

use super::Checker;
use crate::{
    prompt::has_terminal,
    records::{Neighbours, Records},
    selection::Target,
    survey::Prepared,
};

#[derive(Default)]
pub struct Evidence {
    pub diff: Option<Diff>,
    /// What the server showed, as a subject that may go to the ledger.
    pub subject: Option<Subject>,
    /// The digest that approving it would record.
    pub expect: Option<Digest>,
    /// The digest under which reviewers may have been asked for it.
    pub requested: Option<Digest>,
    pub secrets: Scrubber,
}

impl Checker<'_> {
    /// The evidence against a snapshot, which makes `subject`.
    pub fn against_snapshot(
        &self,
        target: &Target,
        subject: Subject,
        observations: &[Observation],
        refused: &Refused,
    ) -> Evidence {
        if let Some(nearest) = &refused.nearest {
            let old = nearest.found.content.subject();
            let differing = observations
                .iter()
                .find(|seen| !old.mismatches(seen, false).is_empty());
            return self.changed(&refused.standing, nearest, subject, differing);
        }
        let is_unknown = refused.reason == Reason::Unknown;
        Evidence {
            diff: is_unknown
                .then(|| self.first_look(target, &subject))
                .flatten(),
            requested: Some(subject.digest()),
            ..Evidence::default()
        }
    }

    /// The evidence against a server that was started, and showed `seen`.
    pub fn started(
        &self,
        prepared: &Prepared<'_>,
        refused: &Refused,
        seen: &Observation,
    ) -> Evidence {
        let nearest = refused.nearest.as_deref();
        let launch = prepared.record(
            nearest.map(|near| near.found.content.subject()),
            &Choices::default(),
        );
        let evidence = match nearest {
            Some(nearest) if nearest.launch.is_empty() => {
                self.recaptured(prepared, &refused.standing, nearest, seen)
            }
            _ => Evidence::default(),
        };
        Evidence {
            secrets: prepared.live.scrubber([&launch]),
            ..evidence
        }
    }

    /// The evidence against a launch that was not started.
    pub fn unstarted(&self, prepared: &Prepared<'_>, refused: &Refused) -> Evidence {
        let standing = &refused.standing;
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
            expect: if has_terminal() {
                None
            } else {
                evidence.expect
            },
            requested: self.own_request(prepared, standing).or(evidence.requested),
            ..evidence
        }
    }

    /// The digest of this user's open request for the launch. Another's may claim any tools for it.
    fn own_request(&self, prepared: &Prepared<'_>, standing: &Standing) -> Option<Digest> {
        let Records::Ledger(ledger) = self.records else {
            return None;
        };
        let is_this = |subject: &Subject| {
            subject.launch.as_ref().is_some_and(|launch| {
                let mut live = prepared.live.clone();
                live.measure([launch]).is_ok()
                    && (launch.differences(&subject.identity, &live, &prepared.local.sealer))
                        .is_empty()
            })
        };
        (standing.server().requests.iter())
            .filter(|open| open.stale.is_none() && open.principal == *standing.principal())
            .filter_map(|open| ledger.subject(open.digest?).ok()?)
            .find_map(|content| is_this(content.subject()).then(|| content.digest()))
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
        let survey = prepared.capture(launch.clone(), &old.tolerances, None).ok();
        let is_steady = survey
            .as_ref()
            .is_some_and(|survey| survey.proposed.iter().all(|t| old.tolerates(t)));
        let subject = |manifests| {
            Subject::new(old.identity.clone(), Some(launch.clone()), manifests)
                .tolerating(old.tolerances.clone())
                .keeping_labels_of(old)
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
            expect: if is_repeatable { evidence.expect } else { None },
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
            requested: diff.new,
            diff: Some(diff),
            subject: Some(new),
            secrets: Scrubber::default(),
        }
    }

    /// The findings for an unknown server's snapshot, if there are any: it may shadow another.
    pub fn first_look(&self, target: &Target, subject: &Subject) -> Option<Diff> {
        let context = Context {
            server: target.label.as_str(),
            scope: None,
            others: &self.neighbours().list(),
        };
        Some(Diff::lint(subject, &context)).filter(|diff| !diff.is_empty())
    }

    fn neighbours(&self) -> &Neighbours {
        self.neighbours.get_or_init(|| self.records.neighbours())
    }
}
