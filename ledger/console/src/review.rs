//! The requests that wait, and how each differs from what is approved.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use consent_proof::{
    Digest, ServerName,
    state::{OpenRequest, Server},
};
use consent_review::{Context, Diff, Level, Seen, render};
use consent_verdict::subject::{Observation, Subject};

use super::{Result, Visit};

const MOST_GRADES: usize = 4096;

/// The open requests that the reader may see: a member sees only their own.
pub(super) fn waiting(visit: &Visit) -> impl Iterator<Item = (&Server, &OpenRequest)> {
    visit
        .state()
        .servers()
        .flat_map(|server| waiting_on(visit, server))
}

pub(super) fn waiting_on<'a>(
    visit: &'a Visit,
    server: &'a Server,
) -> impl Iterator<Item = (&'a Server, &'a OpenRequest)> {
    let is_seen = |request: &&OpenRequest| {
        visit
            .reader
            .as_member()
            .is_none_or(|member| request.principal == *member)
    };
    server
        .requests
        .iter()
        .filter(is_seen)
        .map(move |request| (server, request))
}

/// Drift first, as something that was trusted has changed; then the longest wait.
pub(super) fn in_order<'a>(
    requests: impl Iterator<Item = (&'a Server, &'a OpenRequest)>,
) -> Vec<(&'a Server, &'a OpenRequest)> {
    let mut all: Vec<_> = requests.collect();
    all.sort_by_key(|(_, request)| (request.stale.is_none(), request.id));
    all
}

/// A review in one line.
#[derive(Clone, Default)]
pub(super) struct Grade {
    pub(super) level: Option<Level>,
    pub(super) summary: String,
}

/// Grades by the digest of all that they were made from, so that a list makes no diff twice.
#[derive(Default)]
pub(super) struct Grades(Mutex<HashMap<Digest, Grade>>);

/// Compares subjects in the light of the ledger's other servers.
pub(super) struct Reviewer<'a> {
    visit: &'a Visit,
    neighbours: Vec<(&'a ServerName, Digest)>,
    fingerprint: Digest,
}

impl<'a> Reviewer<'a> {
    pub(super) fn new(visit: &'a Visit) -> Self {
        let latest = |server: &'a Server| Some((&server.name, server.votes.last()?.terms.digest));
        let neighbours: Vec<_> = visit
            .state()
            .servers()
            .filter_map(latest)
            .take(Context::MOST_OTHERS)
            .collect();
        let parts = neighbours
            .iter()
            .flat_map(|(name, digest)| [name.as_str().as_bytes(), &digest.0]);
        Self {
            visit,
            fingerprint: Digest::of_parts(&Vec::from_iter(parts)),
            neighbours,
        }
    }

    fn with_context(
        &self,
        server: &ServerName,
        compare: impl FnOnce(&Context<'_>) -> Diff,
    ) -> Result<Diff> {
        let mut subjects = Vec::new();
        for (name, digest) in &self.neighbours {
            subjects.extend(
                self.visit
                    .subject(*digest)?
                    .map(|subject| (name.as_str(), subject)),
            );
        }
        let others: Vec<_> = subjects
            .iter()
            .map(|(name, subject)| (*name, &**subject))
            .collect();
        Ok(compare(&Context {
            server: server.as_str(),
            scope: None,
            others: &others,
        }))
    }

    /// The manifest that a guard reported, beside the approval that it had. None if either was erased.
    pub(super) fn drift(
        &self,
        server: &ServerName,
        approved: Digest,
        reported: Digest,
    ) -> Result<Option<Diff>> {
        let (Some(old), Some(new)) = (self.visit.subject(approved)?, self.visit.subject(reported)?)
        else {
            return Ok(None);
        };
        let observation = new.manifests.first().cloned().map(Observation::from);
        let seen = Seen {
            identity: &new.identity,
            launch: None,
            observation: observation.as_ref(),
            guarded: true,
        };
        let diff = self.with_context(server, |context| Diff::observed([&*old], &seen, context))?;
        Ok(Some(Diff {
            new: Some(reported),
            ..diff
        }))
    }

    /// None if the request brings no content, as a drift of the launch does not.
    pub(super) fn request(&self, server: &Server, request: &OpenRequest) -> Result<Option<Diff>> {
        let (digest, new) = match (request.digest, request.stale) {
            (None, _) => return Ok(None),
            (Some(reported), Some(approved)) => {
                return self.drift(&server.name, approved, reported);
            }
            (Some(digest), None) => (digest, self.visit.subject(digest)?),
        };
        let mut olds: Vec<Arc<Subject>> = Vec::new();
        for vote in server
            .votes
            .iter()
            .rev()
            .filter(|vote| vote.terms.digest != digest)
        {
            olds.extend(self.visit.subject(vote.terms.digest)?);
        }
        let olds = olds.iter().map(Arc::as_ref);
        new.map(|new| self.with_context(&server.name, |context| Diff::nearest(olds, &new, context)))
            .transpose()
    }

    pub(super) fn grade(&self, server: &Server, request: &OpenRequest) -> Result<Grade> {
        let votes = server.votes.iter().map(|vote| vote.index);
        let indexes: Vec<_> = votes
            .chain([request.index])
            .flat_map(u64::to_be_bytes)
            .collect();
        let key = Digest::of_parts(&[&self.fingerprint.0, &indexes]);
        let known = || {
            self.visit
                .console
                .grades
                .0
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        if let Some(grade) = known().get(&key) {
            return Ok(grade.clone());
        }
        let grade = match self.request(server, request)? {
            Some(diff) => Grade {
                level: diff.level(),
                summary: summary(&diff),
            },
            None if request.digest.is_none() => Grade {
                level: None,
                summary: "It no longer starts as it was approved to.".into(),
            },
            None => Grade {
                level: None,
                summary: "Its content is no longer stored.".into(),
            },
        };
        let mut known = known();
        if known.len() >= MOST_GRADES {
            known.clear();
        }
        Ok(known.entry(key).or_insert(grade).clone())
    }
}

/// Only our own words: a list is read at a glance, where a server's could mislead.
fn summary(diff: &Diff) -> String {
    match diff.findings().first() {
        Some((_, gravest)) if gravest.level >= Level::High => gravest.rule.meaning().into(),
        _ => render::totals(diff),
    }
}
