//! Asking about a server, and judging it by the answer.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use consent_proof::{
    Digest, ServerName, Time, json,
    lookup::{Answer, Names, Purpose, Since, Standing, Trust, Untrusted},
    state::Ending,
};
use consent_verdict::subject::launch::Unreadable;
use consent_verdict::verdict::Judging as _;
use consent_verdict::verdict::{Content, Seen, Verdict};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

use crate::{Error, Home, Ledger, Result, files, http::decode, ledger::query, now};

/// The longest that the ledger is asked to hold a watch, in seconds.
const MAX_WAIT: u64 = 25;
/// The seconds within which a healthy node has a new head, cosigned if need be.
const USUAL_AGE: u64 = 15;
const MAX_REMEMBERED: usize = 1024;

/// The latest verified answers: in memory to spare verifying the same bytes twice, and on disk if
/// the policy grants an offline grace.
pub(crate) struct Answers {
    folder: PathBuf,
    memory: Mutex<HashMap<ServerName, Verified>>,
}

struct Verified {
    since: Since,
    bytes: Vec<u8>,
    standing: Arc<Standing>,
}

impl Answers {
    pub(crate) fn new(home: &Home) -> Self {
        Self {
            folder: home.cache.join("answers"),
            memory: Mutex::default(),
        }
    }

    fn memory(&self) -> MutexGuard<'_, HashMap<ServerName, Verified>> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn path(&self, name: &ServerName) -> PathBuf {
        self.folder.join(Digest::of(name.as_str()).hex())
    }
}

impl Ledger {
    /// The verdict on what is `seen` of the server `name`, by a fresh answer from the ledger.
    pub fn check(&self, name: &ServerName, seen: &Seen<'_>) -> Result<Verdict> {
        self.judge(&*self.lookup(name)?, seen)
    }

    /// [`Ledger::check`] for any async runtime. Its network and disk work runs on a thread pool.
    pub async fn check_async(&self, name: &ServerName, seen: &Seen<'_>) -> Result<Verdict> {
        let (ledger, name) = (self.clone(), name.clone());
        let standing = blocking::unblock(move || ledger.lookup(&name)).await?;
        let mut fetched: HashMap<Digest, Option<Arc<Content>>> = HashMap::new();
        loop {
            let at_hand = |digest| {
                let content = self.0.subjects.in_memory(digest).map(Some);
                content
                    .or_else(|| fetched.get(&digest).cloned())
                    .ok_or(Pause::Fetch(digest))
            };
            let digest = match standing.judge(seen, now(), at_hand) {
                Ok(verdict) => return Ok(verdict),
                Err(Pause::Failed(error)) => return Err(error),
                Err(Pause::Fetch(digest)) => digest,
            };
            let ledger = self.clone();
            fetched.insert(
                digest,
                blocking::unblock(move || ledger.subject(digest)).await?,
            );
        }
    }

    /// The verdict on `seen` by an answer already in hand, which must still be recent enough.
    pub fn judge(&self, standing: &Standing, seen: &Seen<'_>) -> Result<Verdict> {
        standing.judge(seen, now(), |digest| self.subject(digest))
    }

    /// The subject that has `digest`, or `None` if the ledger does not keep it.
    pub fn subject(&self, digest: Digest) -> Result<Option<Arc<Content>>> {
        self.0.subjects.get(digest, &self.0.http)
    }

    /// The verified standing of the server `name`. While the ledger is away, that is its last
    /// answer, for as long as the signed policy grants an offline grace.
    pub fn lookup(&self, name: &ServerName) -> Result<Arc<Standing>> {
        self.ask(name, "", Duration::ZERO).or_else(|error| {
            let saved = if error.is_outage() {
                self.saved(name)
            } else {
                None
            };
            saved.map(Arc::new).ok_or(error)
        })
    }

    /// Waits until a decision may have changed `standing`, or it is time for a fresher head, and
    /// returns the standing then.
    pub fn watch(&self, standing: &Standing) -> Result<Arc<Standing>> {
        let wait = (standing.valid_until().since(now()) * 1000 / 3).clamp(200, MAX_WAIT * 1000);
        let watch = format!("&after={}&wait={wait}", standing.held().head().size);
        self.ask(standing.name(), &watch, Duration::from_millis(wait))
    }

    /// An answer that holds all its proofs back to the genesis, with the standing that it shows.
    pub fn prove(&self, name: &ServerName) -> Result<(Answer, Standing)> {
        let pin = Trust::pin(self.settings().ledger);
        self.with_trust(|trust| {
            let answer = decode(&self.0.http.get(&path(name, pin.since(), ""))?)?;
            let standing = pin.verify(&answer, name, self.caller(), Purpose::Live, now())?;
            let (held, offered) = (trust.since().size, standing.held().head().size);
            if offered < held {
                return Err(Untrusted::Lagging { held, offered }.into());
            }
            self.keep(&pin, standing.held())?;
            Ok((answer, standing))
        })
    }

    /// The verified standings of up to [`Names::MAX`] servers, by one request. There is no grace.
    pub(crate) fn lookup_each(&self, names: &[ServerName]) -> Result<Vec<Standing>> {
        let mut body = Vec::new();
        json::plain(
            &Names {
                names: names.into(),
            },
            &mut body,
        );
        let ask = || {
            self.with_trust(|trust| {
                let path = format!("/v1/lookups?{}", query(trust.since()));
                let answers = decode(&self.0.http.post(&path, &body)?)?;
                let standings = trust.verify_each(&answers, names, self.caller(), now())?;
                if let Some(first) = standings.first() {
                    self.keep(trust, first.held())?;
                }
                for (server, standing) in answers.servers.iter().zip(&standings) {
                    let (anchor, member) = (&answers.anchor, &answers.member);
                    self.heed(
                        trust,
                        &Answer {
                            anchor,
                            member,
                            server,
                        },
                        standing,
                    )?;
                }
                Ok(standings)
            })
        };
        self.freshest(ask()?, ask, |all| all.first().map_or(now(), signed_at))
    }

    fn ask(&self, name: &ServerName, watch: &str, wait: Duration) -> Result<Arc<Standing>> {
        let again = || self.ask_one(name, "", Duration::ZERO);
        self.freshest(self.ask_one(name, watch, wait)?, again, |one| {
            signed_at(one)
        })
    }

    /// A node that is cut off from its store answers with an ever older head, so the others are tried.
    fn freshest<T>(
        &self,
        mut best: T,
        again: impl Fn() -> Result<T>,
        time: impl Fn(&T) -> Time,
    ) -> Result<T> {
        for _ in 1..self.0.http.len() {
            if now().since(time(&best)) <= USUAL_AGE {
                break;
            }
            self.0.http.move_on();
            match again() {
                Ok(other) if time(&other) >= time(&best) => best = other,
                Err(error) if error.is_misbehaviour() => return Err(error),
                _ => {}
            }
        }
        Ok(best)
    }

    fn ask_one(&self, name: &ServerName, watch: &str, wait: Duration) -> Result<Arc<Standing>> {
        self.with_trust(|trust| {
            let since = trust.since();
            let bytes = self.0.http.get_slowly(&path(name, since, watch), wait)?;
            let answers = &self.0.answers;
            if let Some(known) = answers
                .memory()
                .get(name)
                .filter(|k| k.since == since && k.bytes == bytes)
            {
                known.standing.check_age(now())?;
                return Ok(known.standing.clone());
            }
            let answer: Answer = decode(&bytes)?;
            let standing =
                Arc::new(trust.verify(&answer, name, self.caller(), Purpose::Live, now())?);
            self.keep(trust, standing.held())?;
            self.heed(trust, &answer, &standing)?;
            let mut memory = answers.memory();
            if memory.len() >= MAX_REMEMBERED {
                memory.clear();
            }
            memory.insert(
                name.clone(),
                Verified {
                    since,
                    bytes,
                    standing: standing.clone(),
                },
            );
            Ok(standing)
        })
    }

    /// Forgets what was erased, and saves the answer for an offline grace. A failure to save is an
    /// error, or an older answer could outlive a revocation that was seen.
    fn heed(&self, trust: &Trust, answer: &impl Serialize, standing: &Standing) -> Result<()> {
        let ended = standing.server().ended.iter();
        for erased in ended.filter(|ended| ended.how == Ending::Erased) {
            self.0.subjects.forget(erased.digest);
        }
        if standing.policy().offline_grace == 0 {
            return Ok(());
        }
        let (mut bytes, path) = (Vec::new(), self.0.answers.path(standing.name()));
        json::plain(&(trust, answer), &mut bytes);
        files::replace(&path, &bytes).map_err(Error::file(path))
    }

    fn saved(&self, name: &ServerName) -> Option<Standing> {
        let (then, answer): (Trust, Answer) =
            decode(&std::fs::read(self.0.answers.path(name)).ok()?).ok()?;
        let standing = then
            .verify(&answer, name, self.caller(), Purpose::Offline, now())
            .ok()?;
        // A later change of authority may have ended the grace, or the keys that it relies on.
        let present = self.trust().ok()?.held?;
        (standing.held().authority().tip() == present.authority().tip()).then_some(standing)
    }
}

fn signed_at(standing: &Standing) -> Time {
    standing.held().head().time
}

fn path(name: &ServerName, since: Since, more: &str) -> String {
    let name = utf8_percent_encode(name.as_str(), NON_ALPHANUMERIC);
    format!("/v1/servers/{name}?{}{more}", query(since))
}

/// Why judging without blocking had to stop.
enum Pause {
    Fetch(Digest),
    Failed(Error),
}

impl From<Unreadable> for Pause {
    fn from(unreadable: Unreadable) -> Self {
        Self::Failed(unreadable.into())
    }
}

impl From<Untrusted> for Pause {
    fn from(untrusted: Untrusted) -> Self {
        Self::Failed(untrusted.into())
    }
}
