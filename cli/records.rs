//! Where a check finds approvals: in the ledger, or in a lockfile.

use std::{env, path::Path, sync::Arc};

use consent_ledger::{
    Error, Home, Ledger, Records as _,
    lockfile::{self as lock, Lock, LockError, Verified},
    now,
};
use consent_proof::{
    Digest, ServerName,
    lookup::{Purpose, Standing},
};
use consent_review::Context;
use consent_verdict::{
    subject::Subject,
    verdict::{Content, Match},
};

use crate::{
    duration,
    exit::{Exit, Failure, Result},
    input,
};

pub enum Records {
    Ledger(Ledger),
    Lock(Verified),
}

/// The newest approved subjects of other servers. They only add findings to a review, so one
/// that cannot be had is left out.
#[derive(Default)]
pub struct Neighbours(Vec<(ServerName, Arc<Content>)>);

impl Neighbours {
    pub fn in_ledger(ledger: &Ledger) -> Self {
        let servers = ledger.servers(None).unwrap_or_default().into_iter();
        let approved = servers.filter_map(|server| Some((*server.approved.first()?, server.name)));
        let fetched = approved
            .take(Context::MOST_OTHERS)
            .map_while(|(digest, name)| {
                Some(ledger.subject(digest).ok()?.map(|content| (name, content)))
            });
        Self(fetched.flatten().collect())
    }

    pub fn list(&self) -> Vec<(&str, &Subject)> {
        self.0
            .iter()
            .map(|(name, content)| (name.as_str(), content.subject()))
            .collect()
    }
}

/// The approvals of `standing`, in force or not and newest first, each with its subject.
pub fn approved_contents(ledger: &Ledger, standing: &Standing) -> Result<Vec<Match>> {
    Ok(ledger
        .dossier(standing.clone().into())?
        .approvals()
        .to_vec())
}

/// Reads a lockfile, and verifies nothing.
pub fn read_lock(path: &Path) -> Result<Lock> {
    Lock::parse(&input::text(path, "a lockfile", lock::MAX_BYTES)?).map_err(Failure::file(path))
}

/// The id that a lockfile must lead back to. The file's own word for it counts for nothing.
fn pinned(given: Option<Digest>) -> Result<Digest> {
    let variable = env::var("CONSENT_LEDGER_ID")
        .ok()
        .filter(|id| !id.trim().is_empty());
    match (given, variable) {
        (Some(id), _) => Ok(id),
        (None, Some(id)) => id
            .trim()
            .parse()
            .map_err(|error| Failure::usage(format!("CONSENT_LEDGER_ID: {error}"))),
        (None, None) => match Home::from_env().and_then(|home| home.settings()) {
            Err(Error::NotSetUp(_)) => Err(Failure::incomplete(
                "a lockfile cannot vouch for itself; give its ledger's id, which `consent lock` prints, \
                 with --ledger-id or CONSENT_LEDGER_ID",
            )),
            settings => Ok(settings?.ledger),
        },
    }
}

impl Records {
    /// Verifies the lockfile at `path`, with no network.
    pub fn of_lock(path: &Path, ledger: Option<Digest>) -> Result<Self> {
        match read_lock(path)?.verify(pinned(ledger)?, now()) {
            Ok(verified) => Ok(Self::Lock(verified)),
            Err(LockError::Tampered(why)) => Err(Failure::new(Exit::Misbehaviour, why)),
            Err(error) => Err(Failure::file(path)(error)),
        }
    }

    /// For a lockfile, how old it is and what it cannot know.
    pub fn caveat(&self) -> Option<String> {
        let Self::Lock(lock) = self else { return None };
        let (signed, until) = lock.life();
        let age = duration::rough(now().since(signed));
        Some(format!(
            "The lockfile is {age} old, and cannot see a revocation after {signed}.\nThe policy accepts it until {until}."
        ))
    }

    /// What the decision reads.
    pub fn source(&self) -> &dyn consent_ledger::Records {
        match self {
            Self::Ledger(ledger) => ledger,
            Self::Lock(lock) => lock,
        }
    }

    pub fn neighbours(&self) -> Neighbours {
        match self {
            Self::Ledger(ledger) => Neighbours::in_ledger(ledger),
            Self::Lock(lock) => {
                let newest =
                    |standing: &Standing| lock.subject(standing.approvals().first()?.digest());
                let each = lock.standings().iter();
                Neighbours(
                    each.filter_map(|(name, standing)| Some((name.clone(), newest(standing)?)))
                        .collect(),
                )
            }
        }
    }
}

/// For an answer that was saved while the ledger is away, how old it is and what it cannot know.
pub fn offline_caveat(standing: &Standing) -> Option<String> {
    if standing.purpose() != Purpose::Offline {
        return None;
    }
    let (age, until) = (
        duration::rough(now().since(standing.dated())),
        standing.valid_until(),
    );
    Some(format!(
        "offline: the ledger is away, so this rests on an answer that is {age} old, and cannot see a later revocation. The grace ends at {until}"
    ))
}
