//! Gathering what the decision needs, from a ledger or a lockfile.

use std::sync::Arc;

use consent_proof::{Digest, Format, ServerName, lookup::Standing, statement::Policy};
use consent_verdict::{
    filter::Filter,
    subject::launch::{LiveLaunch, Sealer},
    verdict::{Content, Dossier, Facts, Question, Seen, Verdict, decide},
};

use crate::{Ledger, Result, lockfile::Verified, now};

/// Somewhere that approvals can be proved from.
pub trait Records {
    /// The verified standing of `name`. Only a lockfile can lack one.
    fn standing(&self, name: &ServerName) -> Result<Option<Arc<Standing>>>;

    /// The names that are worth asking about for a server of `identity`. Each approval has its own
    /// proof. In format 2 so has this list, so that no revocation hides under another name.
    fn names(&self, identity: &str) -> Result<Vec<ServerName>>;

    /// The subject that has `digest`, if it is kept.
    fn content(&self, digest: Digest) -> Result<Option<Arc<Content>>>;

    /// The Cedar part of `policy`, ready to decide.
    fn filter(&self, policy: &Policy) -> Arc<Filter> {
        Filter::of(policy).into()
    }

    /// Fetches the subjects that `standing` names.
    fn dossier(&self, standing: Arc<Standing>) -> Result<Dossier> {
        let filter = self.filter(standing.policy());
        Dossier::fetch(standing, filter, |digest| self.content(digest))
    }

    /// The verdict under the name of `standing` alone. What is hashed stays in `live`.
    fn verdict(
        &self,
        standing: Arc<Standing>,
        live: Option<&mut LiveLaunch>,
        sealer: &dyn Sealer,
        question: &Question<'_>,
    ) -> Result<Verdict> {
        let facts = Facts::measure(&self.dossier(standing)?, live, sealer)?;
        Ok(decide(&facts, question, now())?)
    }

    /// The verdict on a server that a config calls `label`, under that name or another that has its
    /// `identity`. There is none if a lockfile has no such name.
    fn search(
        &self,
        (label, identity): (&ServerName, &str),
        mut live: Option<&mut LiveLaunch>,
        sealer: &dyn Sealer,
        question: &Question<'_>,
    ) -> Result<Option<Verdict>> {
        let mut measure = |standing| -> Result<Facts> {
            let facts = Facts::measure(&self.dossier(standing)?, live.as_deref_mut(), sealer)?;
            Ok(facts.labelled(label, identity))
        };
        let mut facts = self.standing(label)?.map(&mut measure).transpose()?;
        if let Some(facts) = &facts {
            let verdict = decide(facts, question, now())?;
            if verdict.settles(label) {
                return Ok(Some(verdict));
            }
        }
        for name in self.names(identity)?.iter().filter(|name| *name != label) {
            let Some(standing) = self.standing(name)? else {
                continue;
            };
            match &mut facts {
                Some(facts) => facts.add(measure(standing)?),
                None if standing.stands_in_for(label) => facts = Some(measure(standing)?),
                None => {}
            }
        }
        Ok(facts
            .map(|facts| decide(&facts, question, now()))
            .transpose()?)
    }
}

impl Records for Ledger {
    fn standing(&self, name: &ServerName) -> Result<Option<Arc<Standing>>> {
        self.lookup(name).map(Some)
    }

    fn names(&self, identity: &str) -> Result<Vec<ServerName>> {
        let listed = match self.known_format() {
            Format::One => (self.servers(Some(identity)))
                .map(|all| all.into_iter().map(|server| server.name).collect()),
            Format::Two => self
                .identity(identity)
                .map(|leaf| leaf.names.into_iter().collect()),
        };
        listed.or_else(|error| self.saved_names(identity, error))
    }

    fn content(&self, digest: Digest) -> Result<Option<Arc<Content>>> {
        self.subject(digest)
    }

    /// One filter serves all servers, as reading Cedar takes far longer than a lookup.
    fn filter(&self, policy: &Policy) -> Arc<Filter> {
        let mut known = crate::lock(&self.0.filter);
        if !known.is_of(policy) {
            *known = Filter::of(policy).into();
        }
        known.clone()
    }
}

impl Records for Verified {
    fn standing(&self, name: &ServerName) -> Result<Option<Arc<Standing>>> {
        Ok(self.standings().get(name).cloned())
    }

    fn names(&self, identity: &str) -> Result<Vec<ServerName>> {
        let namesakes = self.standings().iter().filter(|(_, standing)| {
            let mut approvals = standing.approvals().iter();
            approvals.any(|approval| approval.latest.terms.identity == identity)
        });
        Ok(namesakes.map(|(name, _)| name.clone()).collect())
    }

    fn content(&self, digest: Digest) -> Result<Option<Arc<Content>>> {
        Ok(self.subject(digest))
    }
}

impl Ledger {
    /// The verdict on what is `seen` of the server `name`, by a fresh answer from the ledger.
    pub fn check(&self, name: &ServerName, seen: &Seen<'_>) -> Result<Verdict> {
        judge(&self.dossier(self.lookup(name)?)?, seen)
    }

    /// [`Ledger::check`] for any async runtime. It asks the ledger on a thread pool.
    pub async fn check_async(&self, name: &ServerName, seen: &Seen<'_>) -> Result<Verdict> {
        let (ledger, name) = (self.clone(), name.clone());
        let dossier = blocking::unblock(move || ledger.dossier(ledger.lookup(&name)?)).await?;
        judge(&dossier, seen)
    }

    /// The verdict on `seen` by an answer already in hand, which must still be recent enough.
    pub fn judge(&self, standing: &Standing, seen: &Seen<'_>) -> Result<Verdict> {
        judge(&self.dossier(standing.clone().into())?, seen)
    }

    /// The verdict on a server that a config calls `label`, with the standing that it rests on.
    ///
    /// A label is only a first guess at the ledger's name for a server. Unless that name approves
    /// it, or it is revoked or out of scope there, the names that have its `identity` are tried too.
    #[expect(clippy::expect_used, reason = "a ledger has a standing for any name")]
    pub fn find(
        &self,
        label: &ServerName,
        identity: &str,
        seen: &Seen<'_>,
    ) -> Result<(Arc<Standing>, Verdict)> {
        let mut live = seen.launch.cloned();
        let verdict = self.search(
            (label, identity),
            live.as_mut(),
            seen.sealer,
            &seen.question,
        )?;
        let verdict = verdict.expect("a verdict under the label");
        Ok((verdict.standing().clone(), verdict))
    }
}

fn judge(dossier: &Dossier, seen: &Seen<'_>) -> Result<Verdict> {
    let facts = Facts::measure(dossier, seen.launch.cloned().as_mut(), seen.sealer)?;
    Ok(decide(&facts, &seen.question, now())?)
}
