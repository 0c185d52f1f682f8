//! What the ledger's approvals and requests are made of.

use std::{collections::BTreeMap, fmt, time::Duration};

use consent_launch::{Locking, Machine, PackageSource};
use consent_ledger::Ledger;
use consent_proof::{Digest, ServerName, state::Approval};
use consent_verdict::{
    block::{Blocked, Blocks, Component},
    queue::Origin,
    subject::{Subject, launch::Package},
};
use rayon::prelude::*;

use crate::{
    exit::Result,
    output::note,
    selection::Local,
    team::{self, waiting::Waiting},
};

/// How long a question to a registry may hold up a block.
const PATIENCE: Duration = Duration::from_secs(10);
/// How many packages are locked for a preview.
const MOST_LOCKED: usize = 24;

/// One subject that is approved, or waits to be.
pub struct Holding {
    pub server: ServerName,
    pub digest: Digest,
    pub identity: String,
    pub is_approved: bool,
    pub components: Vec<Component>,
    /// A package with no lock, whose dependencies are not among the components yet.
    unlocked: Option<Subject>,
    /// The approval that such a package is locked as of.
    approval: Option<Approval>,
}

impl Holding {
    pub fn lacks_signed_lock(&self) -> bool {
        !self.is_approved || self.approval.is_some()
    }
}

impl fmt::Display for Holding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.is_approved {
            "an approval of"
        } else {
            "a review of"
        };
        write!(f, "{what} {}", self.server)
    }
}

/// The package of `approval`, if it has one and this user may read it.
pub fn package_of(ledger: &Ledger, approval: &Approval) -> Option<Package> {
    let identity = &approval.latest.terms.identity;
    // A bridge is a package that has the identity of its URL.
    if !["npm:", "pypi:", "oci:", "http"]
        .iter()
        .any(|start| identity.starts_with(start))
    {
        return None;
    }
    ledger
        .subject(approval.digest())
        .ok()??
        .subject()
        .launch
        .as_ref()?
        .package
        .clone()
}

/// Whether each machine has to lock `package` for itself.
pub fn lacks_lock(package: &Package) -> bool {
    package.registry != "oci" && package.lock.is_none() && package.local_copy().is_none()
}

/// The block of `subject`, or of a dependency that a guard would give it under `approval`.
pub fn block_of(
    ledger: &Ledger,
    blocks: &Blocks<'_>,
    approval: &Approval,
    subject: &Subject,
) -> Result<Option<Blocked>> {
    let blocked = blocks.against_subject(subject);
    let mut packages = subject.launch.iter().flat_map(|launch| &launch.package);
    if blocked.is_some() || !packages.any(|it| lacks_lock(it) && blocks.name_any_of(&it.registry)) {
        return Ok(blocked);
    }
    let machine = Local::for_ledger(ledger)?.machine;
    let Some(locked) = with_lock(subject.clone(), &machine, Locking::of(Some(approval))) else {
        note_unknown(std::slice::from_ref(&approval.latest.terms.server));
        return Ok(None);
    };
    Ok(blocks.against_launch(&locked.identity, locked.launch.as_ref()))
}

/// A package with no lock that is not `stopped` as it is gets the dependencies that a guard would give it.
pub fn read(ledger: &Ledger, stopped: impl Fn(&Holding) -> bool) -> Result<Vec<Holding>> {
    let mut holdings = Vec::new();
    for summary in ledger.servers(None)? {
        let mut digests = BTreeMap::new();
        if !summary.requests.is_empty() || !summary.short_of_quorum.is_empty() {
            let standing = ledger.lookup(&summary.name)?;
            let asked = standing
                .server()
                .requests
                .iter()
                .filter_map(|open| open.digest);
            let begun = standing.approvals().iter().filter(|it| !it.is_quorate());
            digests.extend(
                asked
                    .chain(begun.map(|it| it.digest()))
                    .map(|digest| (digest, false)),
            );
        }
        digests.extend(summary.approved.iter().map(|digest| (*digest, true)));
        for (digest, is_approved) in digests {
            if let Some(content) = ledger.subject(digest)? {
                let subject = content.subject();
                let mut packages = subject.launch.iter().flat_map(|launch| &launch.package);
                let lacks_lock = packages.any(|it| it.lock.is_none() && it.registry != "oci");
                let mut approval = None;
                if lacks_lock && is_approved {
                    let standing = ledger.lookup(&summary.name)?;
                    let mut approvals = standing.approvals().iter();
                    approval = approvals.find(|it| it.digest() == digest).cloned();
                }
                holdings.push(Holding {
                    unlocked: lacks_lock.then(|| subject.clone()),
                    approval,
                    identity: subject.identity.clone(),
                    server: summary.name.clone(),
                    digest,
                    is_approved,
                    components: Component::of_subject(subject),
                });
            }
        }
    }
    add_dependencies(ledger, &mut holdings, stopped)?;
    Ok(holdings)
}

fn add_dependencies(
    ledger: &Ledger,
    holdings: &mut [Holding],
    stopped: impl Fn(&Holding) -> bool,
) -> Result<()> {
    let open = holdings.iter_mut();
    let open = Vec::from_iter(open.filter(|it| it.unlocked.is_some() && !stopped(it)));
    if open.is_empty() {
        return Ok(());
    }
    let machine = Local::for_ledger(ledger)?.machine;
    let unknown = open
        .into_par_iter()
        .enumerate()
        .filter_map(|(number, holding)| {
            let subject = if number < MOST_LOCKED {
                holding.unlocked.take()
            } else {
                None
            };
            let locking = Locking::of(holding.approval.as_ref());
            let Some(locked) = subject.and_then(|it| with_lock(it, &machine, locking)) else {
                return Some(holding.server.clone());
            };
            holding.components.extend(Component::of_subject(&locked));
            None
        });
    let unknown: Vec<_> = unknown.collect();
    if !unknown.is_empty() {
        note_unknown(&unknown);
    }
    Ok(())
}

/// Marks each request with no lock whose release would get a dependency that is blocked.
pub fn mark_blocked(ledger: &Ledger, all: &mut [Waiting]) -> Result<()> {
    let is_open = |it: &&mut Waiting| {
        let blocks = Blocks::of(it.standing.held().authority());
        let registry = it.item.identity.as_ref().and_then(|it| it.split_once(':'));
        it.item.blocked.is_none()
            && it.item.origin == Origin::Request
            && it.item.begun.is_none()
            && registry.is_some_and(|(registry, _)| {
                matches!(registry, "npm" | "pypi") && blocks.name_any_of(registry)
            })
    };
    let open = Vec::from_iter(all.iter_mut().filter(is_open));
    if open.is_empty() {
        return Ok(());
    }
    let machine = Local::for_ledger(ledger)?.machine;
    open.into_par_iter().try_for_each(|waiting| {
        let Some(subject) = waiting.subject(ledger)? else {
            return Ok(());
        };
        let release = |it: &Subject| {
            let package = it.launch.as_ref()?.package.as_ref()?;
            Some((it.identity.clone(), package.version.clone()))
        };
        // A review takes the lock that is signed for the release, if there is one.
        let baselines = waiting.baselines(ledger)?;
        let mut signed = baselines.iter().map(|it| it.subject());
        let signed = signed.find(|it| it.lock().is_some() && release(it) == release(&subject));
        let blocks = Blocks::of(waiting.standing.held().authority());
        match signed
            .cloned()
            .or_else(|| with_lock(subject, &machine, Locking::default()))
        {
            Some(locked) => {
                waiting.item.blocked =
                    blocks.against_launch(&locked.identity, locked.launch.as_ref())
            }
            None => note_unknown(std::slice::from_ref(&waiting.item.server)),
        }
        Ok(())
    })
}

fn note_unknown(servers: &[ServerName]) {
    note!(
        "The dependencies of {} are not known here. They are checked at a review or a start.",
        team::list(servers)
    );
}

/// No host that only a requester chose is reached, and nothing is built.
fn with_lock(mut subject: Subject, machine: &Machine, locking: Locking) -> Option<Subject> {
    let launch = subject.launch.as_mut()?;
    let (mut source, _) = PackageSource::of_recorded(launch, machine, PATIENCE).ok()??;
    let is_approved = locking.as_of.is_some();
    if source.redirects() && !is_approved || !source.is_stored() {
        return None;
    }
    let package = launch.package.as_mut()?;
    if is_approved {
        source.hold_to(package).ok()?;
    }
    package.lock = Some(source.lock(&package.version, locking).ok()?);
    Some(subject)
}
