//! What a check shows of a server that has no approval to be compared with.

use consent_core::{
    diff::{Context, Diff},
    subject::Subject,
    verdict::{Reason, Refused},
};

use super::{Finding, Report, judge::Checker};
use crate::{
    records::Neighbours,
    target::{Source, Target},
};

impl Checker<'_> {
    pub(super) fn neighbours(&self) -> &Neighbours {
        self.neighbours.get_or_init(|| self.records.neighbours())
    }

    /// The findings for an unknown server's snapshot, if there are any: it may shadow another.
    pub(super) fn first_look(
        &self,
        target: &Target,
        subject: &Subject,
        refused: &Refused,
    ) -> Option<Diff> {
        let lint = || {
            let others = &self.neighbours().list();
            Diff::lint(
                subject,
                &Context {
                    server: target.label.as_str(),
                    scope: None,
                    others,
                },
            )
        };
        (refused.reason == Reason::Unknown)
            .then(lint)
            .filter(|diff| !diff.is_empty())
    }

    /// The refusal of a server of which the lockfile says nothing.
    pub(super) fn unlocked(&self, target: &Target) -> Option<Report> {
        let identity = match &target.source {
            Source::Launch(live) => Some(live.identity()),
            Source::Snapshot(_) => None,
        };
        if self.records.covers(&target.label, identity.as_deref()) {
            return None;
        }
        let refused = Refused {
            reason: Reason::Unknown,
            nearest: None,
        };
        let diff = match &target.source {
            Source::Snapshot(snapshot) => {
                self.first_look(target, &snapshot.subject(target.label.as_str()), &refused)
            }
            Source::Launch(_) => None,
        };
        let finding = Finding::Refused {
            reason: refused.reason,
            detail: Some("it is not in the lockfile; approve it, then lock again".into()),
            diff: diff.map(Box::new),
            next: "consent lock".into(),
        };
        Some(Report {
            server: target.label.clone(),
            finding,
        })
    }
}
