//! The lockfile: a project's approvals with their proofs, to be verified with no network.
//!
//! Nothing in the file is believed. The chain of authority must lead back to a ledger id given from
//! elsewhere, each server's proof is a lookup answer that goes on from it, and what a person reads in
//! the file must be what they prove. In the first layout each answer holds the whole chain itself.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use consent_proof::{
    Digest, Principal, ServerName, Time, json,
    key::PublicKey,
    lookup::{Anchor, Answer, Caller, Purpose, Standing, Trust, Untrusted},
    statement::Scope,
    text,
};
use consent_verdict::verdict::Content;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

/// Names the lockfile's layout.
pub const FORMAT: &str = "consent-lock/2";

/// The layout with no `authority`, which is the only one that 0.1.0 reads.
const FORMAT_1: &str = "consent-lock/1";

/// The largest lockfile.
pub const MAX_BYTES: usize = 256 << 20;

/// How far a lockfile nests around its items.
const WRAPPING_DEPTH: usize = 8;

/// A lockfile as written: first what a person reviews, then the proofs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Lock {
    format: String,
    /// The ledger's id, which must be the one given to [`Lock::verify`].
    ledger: Digest,
    /// Whose lookups these are, and so for whom a scope is judged.
    principal: Principal,
    /// Their key.
    key: PublicKey,
    servers: BTreeMap<ServerName, Server>,
    /// Each server's lookup answer, in base64, so that no formatter disturbs its signed bytes.
    proofs: BTreeMap<ServerName, String>,
    /// A head with the chain of authority, in base64, from which the proofs go on. `consent-lock/1` has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    authority: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "schemas", schemars(rename = "LockedServer"))]
struct Server {
    approvals: Vec<Approval>,
    /// In the order of their first approval, so that an upgrade edits lines and moves none.
    /// One whose seals the file's readers may not see is null, and approves nothing here.
    subjects: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "schemas", schemars(rename = "LockedApproval"))]
struct Approval {
    digest: Digest,
    reviewers: BTreeSet<Principal>,
    time: Time,
    scope: Scope,
}

fn approvals(standing: &Standing) -> Vec<Approval> {
    let oldest_first = standing.approvals().iter().rev();
    let listed = oldest_first.map(|approval| Approval {
        digest: approval.digest(),
        reviewers: approval.reviewers.clone(),
        time: approval.latest.time,
        scope: approval.scope().clone(),
    });
    listed.collect()
}

fn digests(approvals: &[Approval]) -> Vec<Digest> {
    let mut seen = BTreeSet::new();
    let digests = approvals.iter().map(|approval| approval.digest);
    digests.filter(|digest| seen.insert(*digest)).collect()
}

fn encode(proof: &impl Serialize) -> String {
    let mut bytes = Vec::new();
    json::plain(proof, &mut bytes);
    STANDARD.encode(bytes)
}

fn decode<T: DeserializeOwned>(proof: &str) -> Option<T> {
    serde_json::from_slice(&STANDARD.decode(proof).ok()?).ok()
}

/// Why a lockfile cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum LockError {
    /// Not JSON of a lockfile's shape.
    #[error("not a lockfile: {}; write it again with `consent lock`", text::visible(&.0.to_string()))]
    Shape(#[from] serde_json::Error),
    /// A layout that this version does not know.
    #[error(
        "not a lockfile of a format up to {FORMAT}; upgrade consent, or write it again with `consent lock`"
    )]
    Format,
    /// It disagrees with its proofs, or they with the pinned ledger.
    #[error("{0}")]
    Tampered(String),
    /// Older than the signed policy allows.
    #[error(
        "the lockfile's proofs date from {signed}, and the policy accepts them only until {until}; renew it with `consent lock`"
    )]
    Stale {
        /// When its head was signed.
        signed: Time,
        /// When it ended.
        until: Time,
    },
    /// Signed after `now`.
    #[error(transparent)]
    Future(Untrusted),
}

impl Lock {
    /// An empty lockfile for what `caller` looks up in `ledger`. With the whole chain of `authority`,
    /// each answer that is added must go on from that. With none it is in the first layout.
    pub fn new(ledger: Digest, caller: &Caller, authority: Option<&Anchor>) -> Self {
        Self {
            format: authority.map_or(FORMAT_1, |_| FORMAT).into(),
            authority: authority.map(encode),
            ledger,
            principal: caller.principal.clone(),
            key: caller.key,
            servers: BTreeMap::new(),
            proofs: BTreeMap::new(),
        }
    }

    /// Adds the server that `answer` proves. `fetch` gets the subject of a digest, unless that is left out.
    pub fn add<E>(
        &mut self,
        answer: &Answer,
        standing: &Standing,
        mut fetch: impl FnMut(Digest) -> Result<Option<Arc<Content>>, E>,
    ) -> Result<(), E> {
        let approvals = approvals(standing);
        let subjects = digests(&approvals)
            .into_iter()
            .map(|digest| Ok(fetch(digest)?.map_or(Value::Null, |it| it.subject().value())));
        let subjects = subjects.collect::<Result<_, E>>()?;
        self.servers.insert(
            standing.name().clone(),
            Server {
                approvals,
                subjects,
            },
        );
        self.proofs.insert(standing.name().clone(), encode(answer));
        Ok(())
    }

    /// Reads a lockfile, and verifies nothing.
    pub fn parse(text: &str) -> Result<Self, LockError> {
        let mut value = json::parse_nested(text.as_bytes(), json::MAX_DEPTH + WRAPPING_DEPTH)?;
        if value
            .get("format")
            .is_none_or(|format| format != FORMAT && format != FORMAT_1)
        {
            return Err(LockError::Format);
        }
        Ok(serde_json::from_value(value.take())?)
    }

    /// The servers that it lists.
    pub fn names(&self) -> impl Iterator<Item = &ServerName> {
        self.servers.keys()
    }

    /// The digests of the subjects that it holds whole, by its own word.
    pub fn disclosed(&self) -> impl Iterator<Item = Digest> {
        let servers = self.servers.values();
        let all = servers.flat_map(|it| digests(&it.approvals).into_iter().zip(&it.subjects));
        all.filter(|(_, subject)| !subject.is_null())
            .map(|(digest, _)| digest)
    }

    /// The file's text.
    pub fn text(&self) -> String {
        text::json(self) + "\n"
    }

    /// Whether the two differ at most in their proofs, and in who fetched them.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        self.ledger == other.ledger && self.servers == other.servers
    }

    /// Verifies all of it against `ledger`, an id that must not come from the file.
    pub fn verify(&self, ledger: Digest, now: Time) -> Result<Verified, LockError> {
        let tampered = |why: String| Err(LockError::Tampered(why));
        if self.ledger != ledger {
            return tampered(format!(
                "it is from the ledger {}, not the pinned {ledger}",
                self.ledger
            ));
        }
        if self.servers.is_empty() || !self.servers.keys().eq(self.proofs.keys()) {
            return tampered("it does not have one proof for each of its servers".into());
        }
        let mut verified = Verified {
            standings: BTreeMap::new(),
            contents: HashMap::new(),
        };
        let base = self.base()?;
        for ((name, server), proof) in self.servers.iter().zip(self.proofs.values()) {
            let standing = self.standing(&base, name, proof, now)?;
            let digests = digests(&server.approvals);
            if server.approvals != approvals(&standing) || digests.len() != server.subjects.len() {
                return tampered(format!(
                    "the approvals listed for {name} are not those proved"
                ));
            }
            for (digest, subject) in digests.into_iter().zip(&server.subjects) {
                if subject.is_null() {
                    continue;
                }
                let bytes = json::canonical(subject);
                let Ok(content) = Content::open(bytes.as_bytes(), digest) else {
                    let found = Digest::of(bytes);
                    return tampered(format!(
                        "hash mismatch: a subject of {name} has the digest {found}, not the approved {digest}"
                    ));
                };
                verified.contents.insert(digest, Arc::new(content));
            }
            verified.standings.insert(name.clone(), Arc::new(standing));
        }
        // Or a proof from under a laxer policy could be spliced into a recent file.
        if verified.authorities().len() > 1 {
            return tampered("its proofs were made under different keys or policies".into());
        }
        Ok(verified)
    }

    /// What the chain of authority proves, once for all servers.
    fn base(&self) -> Result<Trust, LockError> {
        let mut trust = Trust::pin(self.ledger);
        if self.format == FORMAT_1 && self.authority.is_none() {
            return Ok(trust);
        }
        let fails = |why: &str| LockError::Tampered(format!("its chain of authority {why}"));
        if self.format != FORMAT {
            return Err(fails("is damaged"));
        }
        let anchor = self.authority.as_deref().and_then(decode);
        let anchor: Anchor = anchor.ok_or_else(|| fails("is damaged"))?;
        let held = trust
            .advance(&anchor)
            .map_err(|untrusted| fails(&format!("fails: {untrusted}")))?;
        trust.held = Some(held);
        Ok(trust)
    }

    fn standing(
        &self,
        base: &Trust,
        name: &ServerName,
        proof: &str,
        now: Time,
    ) -> Result<Standing, LockError> {
        let answer: Answer = decode(proof)
            .ok_or_else(|| LockError::Tampered(format!("the proof for {name} is damaged")))?;
        let caller = Caller {
            principal: self.principal.clone(),
            key: self.key,
        };
        let standing = base.verify(&answer, name, &caller, Purpose::Lock, now);
        standing.map_err(|untrusted| match untrusted {
            Untrusted::Stale { signed, until } => LockError::Stale { signed, until },
            Untrusted::Future(_) => LockError::Future(untrusted),
            _ => LockError::Tampered(format!("the proof for {name} fails: {untrusted}")),
        })
    }
}

/// What a lockfile proves. It cannot know of anything since, a revocation included.
#[derive(Clone, Debug)]
pub struct Verified {
    standings: BTreeMap<ServerName, Arc<Standing>>,
    contents: HashMap<Digest, Arc<Content>>,
}

impl Verified {
    /// Each server's standing when the file was written.
    pub fn standings(&self) -> &BTreeMap<ServerName, Arc<Standing>> {
        &self.standings
    }

    /// The approved subject that has `digest`.
    pub fn subject(&self, digest: Digest) -> Option<Arc<Content>> {
        self.contents.get(&digest).cloned()
    }

    /// When its oldest proof was signed, and when the policy stops accepting that.
    pub fn life(&self) -> (Time, Time) {
        let each = self
            .standings
            .values()
            .map(|standing| (standing.held().head().time, standing.valid_until()));
        each.min().unwrap_or_default()
    }

    /// The latest change of authority behind each proof, of which a sound file has one.
    pub fn authorities(&self) -> BTreeSet<Digest> {
        self.standings
            .values()
            .map(|standing| standing.held().authority().tip())
            .collect()
    }
}
