//! The review queue as one reader sees it, and the subjects that its items are graded from.

use std::{borrow::Cow, sync::Arc};

use consent_ledger::now;
use consent_proof::{
    Digest, ServerName,
    state::{Server, tally},
};
use consent_review::{Context, Diff, queue::Grade};
use consent_verdict::{
    queue::{History, Item, Queue},
    subject::Subject,
};

use super::{Result, Visit};

const MOST_GRADES: usize = 4096;

/// All that waits, by rank, of what the reader may see.
pub(super) fn waiting(visit: &Visit) -> Result<Vec<Item>> {
    let mut all = Vec::new();
    for server in visit.state().servers() {
        all.extend(waiting_on(visit, server)?);
    }
    all.sort_by_key(Item::rank);
    Ok(all)
}

/// A member sees only what they asked for or reported, and nobody else who did.
pub(super) fn waiting_on(visit: &Visit, server: &Server) -> Result<Vec<Item>> {
    let (authority, member) = (visit.state().authority(), visit.reader.as_member());
    let mut history = outline(visit, server)?;
    history.read_details(&visit.backend().log(&visit.tip, member), server, authority)?;
    let mut items = Queue::of(server, authority, &history, now()).items;
    if let Some(member) = member {
        for item in &mut items {
            item.askers.retain(|asker| asker.principal == *member);
            item.outsiders.retain(|name| name == member);
        }
        items.retain(|item| !item.askers.is_empty());
    }
    Ok(items)
}

/// How many items [`waiting`] has. Every page shows this, so it reads as little as it can.
pub(super) fn count(visit: &Visit) -> Result<usize> {
    if visit.reader.as_member().is_some() {
        return Ok(waiting(visit)?.len());
    }
    let mut count = 0;
    for server in visit.state().servers() {
        let history = outline(visit, server)?;
        count += Queue::of(server, visit.state().authority(), &history, now())
            .items
            .len();
    }
    Ok(count)
}

/// `server` as its condition is told: without the drifts that only repeat a refused one.
pub(super) fn settled<'a>(visit: &Visit, server: &'a Server) -> Result<Cow<'a, Server>> {
    let history = outline(visit, server)?;
    Ok(Queue::of(server, visit.state().authority(), &history, now()).server)
}

/// Whether a drift was denied does not depend on who asks, so this reads the whole log.
fn outline(visit: &Visit, server: &Server) -> Result<History> {
    Ok(History::outline(
        &visit.backend().log(&visit.tip, None),
        server,
    )?)
}

/// Grades by the digest of all that they were made from, so that a list makes no diff twice.
pub(super) struct Grades(quick_cache::sync::Cache<Digest, Grade>);

impl Default for Grades {
    fn default() -> Self {
        Self(quick_cache::sync::Cache::new(MOST_GRADES))
    }
}

/// Compares subjects in the light of the ledger's other servers.
pub(super) struct Reviewer<'a> {
    visit: &'a Visit,
    neighbours: Vec<(&'a ServerName, Digest)>,
    fingerprint: Digest,
}

impl<'a> Reviewer<'a> {
    /// The neighbours are those that the API lists for `consent pending`: each server's newest
    /// approval in force, by name.
    pub(super) fn new(visit: &'a Visit) -> Self {
        let mut servers: Vec<_> = visit.state().servers().collect();
        servers.sort_unstable_by_key(|server| &server.name);
        let newest = |server: &'a Server| {
            let mut approvals = tally(&server.votes, visit.state().authority()).into_iter();
            let approval =
                approvals.find(|one| one.is_quorate() && !one.scope().has_expired(now()))?;
            Some((&server.name, approval.digest()))
        };
        let neighbours: Vec<_> = servers
            .into_iter()
            .filter_map(newest)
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
    ) -> Result<Option<Diff>> {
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
        Ok(Some(compare(&Context {
            server: server.as_str(),
            scope: None,
            others: &others,
        })))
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
        self.with_context(server, |context| {
            consent_review::queue::drift(&old, &new, context)
        })
    }

    /// None if the item has no content, as a drift of the launch does not.
    pub(super) fn diff(&self, item: &Item) -> Result<Option<Diff>> {
        let content = item.digest.map(|digest| self.visit.subject(digest));
        let Some(content) = content.transpose()?.flatten() else {
            return Ok(None);
        };
        let mut baselines: Vec<Arc<Subject>> = Vec::new();
        for digest in &item.baselines {
            baselines.extend(self.visit.subject(*digest)?);
        }
        let baselines: Vec<_> = baselines.iter().map(Arc::as_ref).collect();
        self.with_context(&item.server, |context| {
            consent_review::queue::diff(item, &content, &baselines, context)
        })
    }

    pub(super) fn grade(&self, item: &Item) -> Result<Grade> {
        let sides = (
            item.id,
            item.digest,
            &item.baselines,
            item.begun.is_some(),
            item.approved_for.is_empty(),
            item.was_revoked(),
        );
        let key = Digest::of(format!("{} {sides:?}", self.fingerprint));
        let known = &self.visit.console.grades.0;
        if let Some(grade) = known.get(&key) {
            return Ok(grade);
        }
        let grade = Grade::of(item, self.diff(item)?.as_ref());
        known.insert(key, grade.clone());
        Ok(grade)
    }
}
