//! The verdict: whether what a client sees of a server is approved for it, here and now.

use std::{collections::BTreeSet, fmt, sync::Arc};

use consent_proof::{
    Digest, Principal, Time,
    lookup::{Standing, Untrusted},
    state::{Approval, Ending},
    statement::{OnMismatch, Scope},
};

use crate::{
    allowance::Allowance,
    subject::{
        Observation, Subject, SubjectError,
        launch::{LiveLaunch, Sealer, Unreadable},
        matching::{How, Mismatch},
    },
};

/// A subject that is known to have its digest.
#[derive(Debug, PartialEq)]
pub struct Content {
    digest: Digest,
    subject: Subject,
}

impl Content {
    /// Reads `bytes` as the subject of `digest`.
    pub fn open(bytes: &[u8], digest: Digest) -> Result<Self, SubjectError> {
        Subject::open(bytes, digest).map(|subject| Self { digest, subject })
    }

    /// The digest.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The subject.
    pub fn subject(&self) -> &Subject {
        &self.subject
    }
}

/// What a client sees of a server.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    launch: Option<(&'a LiveLaunch, &'a dyn Sealer)>,
    observations: &'a [Observation],
    environment: Option<&'a str>,
    guarded: bool,
    caller: Option<(&'a Principal, &'a BTreeSet<String>)>,
}

impl<'a> Seen<'a> {
    /// A launch that has not been started. Judge it first, and start it only if it is approved.
    pub fn launch(launch: &'a LiveLaunch, sealer: &'a dyn Sealer) -> Self {
        Self {
            launch: Some((launch, sealer)),
            ..Self::snapshot(&[])
        }
    }

    /// Saved lists, with no launch. A verdict on these says nothing about starting a server.
    pub fn snapshot(observations: &'a [Observation]) -> Self {
        Self {
            launch: None,
            observations,
            environment: None,
            guarded: false,
            caller: None,
        }
    }

    /// With what the running server has shown.
    #[must_use]
    pub fn showing(self, observation: &'a Observation) -> Self {
        Self {
            observations: std::slice::from_ref(observation),
            ..self
        }
    }

    /// In an environment, such as `production`.
    #[must_use]
    pub fn environment(self, environment: Option<&'a str>) -> Self {
        Self {
            environment,
            ..self
        }
    }

    /// Behind a guard, which serves frozen fields as they were approved.
    #[must_use]
    pub fn guarded(self, guarded: bool) -> Self {
        Self { guarded, ..self }
    }

    /// For another principal than the one who looked the server up, as a gateway judges.
    #[must_use]
    pub fn on_behalf_of(self, principal: &'a Principal, groups: &'a BTreeSet<String>) -> Self {
        let caller = Some((principal, groups));
        Self { caller, ..self }
    }

    /// The changed fields of the launch, and the changed items; `None` if they cannot be compared.
    fn compare(&self, subject: &Subject) -> Option<(Vec<String>, Vec<Mismatch>)> {
        let launch = match self.launch {
            Some((live, sealer)) => {
                subject
                    .launch
                    .as_ref()?
                    .differences(&subject.identity, live, sealer)
            }
            None => Vec::new(),
        };
        let lacks_a_value = self.launch.is_some_and(|(live, _)| live.lacks_a_value());
        let items = self.observations.iter().flat_map(|seen| {
            let mut items = subject.mismatches(seen, self.guarded);
            items.retain(|Mismatch { kind, key, how }| {
                let live = seen
                    .manifest
                    .get(*kind, key)
                    .filter(|_| lacks_a_value && *how == How::Changed);
                live.is_none_or(|live| subject.with_secrets(*kind, key, live).is_none())
            });
            items
        });
        Some((launch, items.collect()))
    }
}

/// An approval, and the content that it binds.
#[derive(Clone, Debug)]
pub struct Match {
    /// The approval.
    pub approval: Approval,
    /// Its subject.
    pub content: Arc<Content>,
}

impl Match {
    /// Its digest and its scope, as [`Allowance::of`] takes them.
    pub fn scoped(&self) -> (Digest, &Scope) {
        (self.content.digest, self.approval.scope())
    }
}

/// The answer to "may I use this?".
#[derive(Clone, Debug)]
#[must_use]
pub enum Verdict {
    /// Yes, within the approval's scope.
    Approved(Approved),
    /// No.
    Refused(Refused),
}

impl Verdict {
    /// `Ok` only if approved, for use with `?`.
    pub fn approved(self) -> Result<Approved, Refused> {
        match self {
            Self::Approved(approved) => Ok(approved),
            Self::Refused(refused) => Err(refused),
        }
    }
}

/// The approvals that cover what was seen. There is at least one.
#[derive(Clone, Debug)]
pub struct Approved {
    newest: Match,
    older: Vec<Match>,
    has_cedar_policy: bool,
}

impl Approved {
    /// The newest of them.
    pub fn newest(&self) -> &Match {
        &self.newest
    }

    /// All of them, newest first. There are several while too little has been seen to tell
    /// versions apart, or when one subject is approved in several scopes.
    pub fn all(&self) -> impl Iterator<Item = &Match> {
        [&self.newest].into_iter().chain(&self.older)
    }

    /// Whether the tool `name` may be used. This crate does not evaluate Cedar, so under such a
    /// policy the answer is no: ask [`Approved::allowance`] and `crate::filter`.
    pub fn covers_tool(&self, name: &str) -> bool {
        !self.has_cedar_policy && self.allowance().covers_tool(name)
    }

    /// What they allow whichever of their subjects the server is, and whatever a Cedar policy says.
    pub fn allowance(&self) -> Allowance {
        Allowance::of(self.all().map(Match::scoped))
    }
}

/// A refusal.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Refused {
    /// Why.
    pub reason: Reason,
    /// The closest approval that is in force for this caller, if there is one.
    pub nearest: Option<Box<Nearest>>,
}

impl Refused {
    /// The approval under which a guard may go on, hiding only the items that differ.
    pub fn withholding(&self) -> Option<&Nearest> {
        self.nearest.as_deref().filter(|nearest| {
            nearest.found.approval.scope().on_mismatch == OnMismatch::Withhold
                && nearest.launch.is_empty()
                && self.reason != Reason::Revoked
        })
    }
}

/// An approval in force, and how what was seen differs from it.
#[derive(Clone, Debug)]
pub struct Nearest {
    /// The approval.
    pub found: Match,
    /// The paths of the launch's changed fields.
    pub launch: Vec<String>,
    /// The changed items.
    pub items: Vec<Mismatch>,
    /// What it allows, together with the approvals that are just as near.
    pub allowance: Allowance,
}

impl Nearest {
    /// The first of the `candidates` that differ least.
    fn among(candidates: Vec<(Match, Vec<String>, Vec<Mismatch>)>) -> Option<Self> {
        let distance = |(_, launch, items): &(_, Vec<_>, Vec<_>)| (launch.len(), items.len());
        let least = candidates.iter().map(distance).min()?;
        let nearest = Vec::from_iter(candidates.into_iter().filter(|one| distance(one) == least));
        let allowance = Allowance::of(nearest.iter().map(|(found, ..)| found.scoped()));
        let (found, launch, items) = nearest.into_iter().next()?;
        Some(Self {
            found,
            launch,
            items,
            allowance,
        })
    }
}

/// Why a server is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// It has no approval.
    Unknown,
    /// It differs from each of its approvals.
    Changed,
    /// Its approval is of a snapshot, and so does not cover a start.
    SnapshotOnly,
    /// Its approval has ended.
    Expired,
    /// Too few of its reviewers' votes count.
    ShortOfQuorum,
    /// Its approval is for other principals or environments.
    OutOfScope,
    /// Its approval was revoked, replaced or erased.
    Revoked,
    /// A reviewer denied it.
    Denied,
}

impl Reason {
    /// Whether a review is what it lacks, as against a reviewer having decided against it.
    pub fn needs_review(self) -> bool {
        !matches!(self, Self::OutOfScope | Self::Revoked | Self::Denied)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Unknown => "not approved",
            Self::Changed => "changed since it was approved",
            Self::SnapshotOnly => "approved only as a snapshot, which does not cover a start",
            Self::Expired => "past the end of its approval",
            Self::ShortOfQuorum => "short of its quorum of reviewers",
            Self::OutOfScope => "out of scope for this principal or environment",
            Self::Revoked => "revoked",
            Self::Denied => "denied",
        })
    }
}

/// Judging by a standing.
pub trait Judging {
    /// Why `approval` is not in force.
    fn obstacle(&self, approval: &Approval, environment: Option<&str>, now: Time)
    -> Option<Reason>;
    /// The same, for the caller in `seen`.
    fn obstacle_for(&self, approval: &Approval, seen: &Seen<'_>, now: Time) -> Option<Reason>;
    /// The verdict.
    fn judge<E: From<Untrusted> + From<Unreadable>>(
        &self,
        seen: &Seen<'_>,
        now: Time,
        fetch: impl FnMut(Digest) -> Result<Option<Arc<Content>>, E>,
    ) -> Result<Verdict, E>;
}

impl Judging for Standing {
    /// Why `approval` is not in force for the caller, whatever the server's content.
    fn obstacle(
        &self,
        approval: &Approval,
        environment: Option<&str>,
        now: Time,
    ) -> Option<Reason> {
        self.obstacle_for(approval, &Seen::snapshot(&[]).environment(environment), now)
    }

    /// The same, for the caller and the environment in `seen`.
    fn obstacle_for(&self, approval: &Approval, seen: &Seen<'_>, now: Time) -> Option<Reason> {
        let (principal, groups) = seen.caller.unwrap_or((self.principal(), self.groups()));
        let scope = approval.scope();
        // A slow clock here must not prolong an approval.
        if scope.has_expired(now.max(self.held().head().time)) {
            Some(Reason::Expired)
        } else if !approval.is_quorate() {
            Some(Reason::ShortOfQuorum)
        } else if !scope.covers_principal(principal, groups)
            || !scope.covers_environment(seen.environment)
        {
            Some(Reason::OutOfScope)
        } else {
            None
        }
    }

    /// Judges `seen` at `now`. `fetch` gets the subject of a digest, or `None` if it is not kept.
    fn judge<E: From<Untrusted> + From<Unreadable>>(
        &self,
        seen: &Seen<'_>,
        now: Time,
        mut fetch: impl FnMut(Digest) -> Result<Option<Arc<Content>>, E>,
    ) -> Result<Verdict, E> {
        self.check_age(now)?;
        let mut fetch =
            |digest| Ok::<_, E>(fetch(digest)?.filter(|content| content.digest == digest));
        let mut measured = seen.launch.map(|(live, sealer)| (live.clone(), sealer));
        let mut compare = |subject: &Subject| {
            if let Some((live, _)) = &mut measured {
                live.measure(&subject.launch)?;
            }
            let launch = measured.as_ref().map(|(live, sealer)| (live, *sealer));
            Ok::<_, Unreadable>(Seen { launch, ..*seen }.compare(subject))
        };
        let (mut matches, mut others) = (Vec::new(), Vec::new());
        // What has happened to this very content, and failing that to the server, by index.
        let (mut own, mut general) = (Vec::new(), Vec::new());
        for approval in self.approvals() {
            let (index, obstacle) = (
                approval.latest.index,
                self.obstacle_for(approval, seen, now),
            );
            let content = fetch(approval.digest())?;
            let content =
                content.ok_or(Untrusted::False("it does not have an approved subject"))?;
            let Some((launch, items)) = compare(&content.subject)? else {
                general.push((index, obstacle.unwrap_or(Reason::SnapshotOnly)));
                continue;
            };
            let found = Match {
                approval: approval.clone(),
                content,
            };
            match (obstacle, launch.is_empty() && items.is_empty()) {
                (None, true) => matches.push(found),
                (None, false) => others.push((found, launch, items)),
                (Some(reason), true) => own.push((index, reason)),
                (Some(Reason::ShortOfQuorum), false) => {}
                (Some(reason), false) => general.push((index, reason)),
            }
        }
        if !matches.is_empty() {
            return Ok(Verdict::Approved(Approved {
                newest: matches.remove(0),
                older: matches,
                has_cedar_policy: self.policy().cedar.is_some(),
            }));
        }

        for ended in self
            .server()
            .ended
            .iter()
            .rev()
            .filter(|e| e.how != Ending::Erased)
        {
            let Some(content) = fetch(ended.digest)? else {
                continue;
            };
            let differences = compare(&content.subject)?;
            if differences.is_some_and(|(launch, items)| launch.is_empty() && items.is_empty()) {
                let is_denied = ended.how == Ending::Denied;
                own.push((
                    ended.index,
                    if is_denied {
                        Reason::Denied
                    } else {
                        Reason::Revoked
                    },
                ));
                break;
            }
        }
        general.extend(
            self.server()
                .revocation
                .map(|index| (index, Reason::Revoked)),
        );
        let nearest = Nearest::among(others);
        // On a tie the first wins: an approval that replaced others is not itself revoked.
        let latest =
            |events: Vec<(u64, Reason)>| events.into_iter().rev().max_by_key(|e| e.0).map(|e| e.1);
        let reason = latest(own)
            .or(nearest.as_ref().map(|_| Reason::Changed))
            .or(latest(general));
        Ok(Verdict::Refused(Refused {
            reason: reason.unwrap_or(Reason::Unknown),
            nearest: nearest.map(Box::new),
        }))
    }
}
