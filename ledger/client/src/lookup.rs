//! Asking about a server, and verifying the answer.

use std::{sync::Arc, time::Duration};

use consent_proof::{
    Digest, ServerName, Time, json,
    lookup::{Answer, Names, Purpose, Since, Standing, Trust, Untrusted},
    state::Ending,
};
use consent_verdict::verdict::Content;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

use crate::{Error, Ledger, Result, http::decode, ledger::query, now};

/// The longest that the ledger is asked to hold a watch, in seconds.
const MAX_WAIT: u64 = 25;
/// The seconds within which a healthy node has a new head, cosigned if need be.
const USUAL_AGE: u64 = 15;

impl Ledger {
    /// The subject that has `digest`, or `None` if the ledger does not keep it.
    pub fn subject(&self, digest: Digest) -> Result<Option<Arc<Content>>> {
        self.0.subjects.get(digest, &self.0.http)
    }

    /// The verified standing of the server `name`. While the ledger is away, that is its last
    /// answer, for as long as the signed policy grants an offline grace.
    pub fn lookup(&self, name: &ServerName) -> Result<Arc<Standing>> {
        match self.ask(name, "", Duration::ZERO) {
            Err(error) if error.is_outage() => self.saved(name).map(Arc::new).ok_or(error),
            answer => answer,
        }
    }

    /// Waits until a decision may have changed `standing`, or it is time for a fresher head, and
    /// returns the standing then.
    pub fn watch(&self, standing: &Standing) -> Result<Arc<Standing>> {
        let wait = (standing.valid_until().since(now()) * 1000 / 3).clamp(200, MAX_WAIT * 1000);
        let watch = format!("&after={}&wait={wait}", standing.held().head().size);
        self.ask(standing.name(), &watch, Duration::from_millis(wait))
    }

    /// An answer that holds all the proofs which `base` lacks, with the standing that it shows. From
    /// [`Trust::pin`], they go back to the genesis.
    pub fn prove(&self, name: &ServerName, base: &Trust) -> Result<(Answer, Standing)> {
        self.with_trust(|trust| {
            let answer = decode(&self.0.http.get(&path(name, base.since(), ""))?)?;
            let standing = base.verify(&answer, name, self.caller(), Purpose::Live, now())?;
            let (held, offered) = (trust.since().size, standing.held().head().size);
            if offered < held {
                return Err(Untrusted::Lagging { held, offered }.into());
            }
            self.keep(base, standing.held())?;
            self.remember(base, &answer, &standing);
            Ok((answer, standing))
        })
    }

    /// The verified standings of up to [`Names::MAX`] servers, by one request.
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
                    self.remember(
                        trust,
                        &Answer {
                            anchor,
                            member,
                            server,
                        },
                        standing,
                    );
                }
                Ok(standings)
            })
        };
        match ask() {
            Err(error) if error.is_outage() => {
                let saved: Option<_> = names.iter().map(|name| self.saved(name)).collect();
                saved.ok_or(error)
            }
            first => self.freshest(first?, ask, |all| all.first().map_or(now(), signed_at)),
        }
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
            let answer: Answer = decode(
                &self
                    .0
                    .http
                    .get_slowly(&path(name, trust.since(), watch), wait)?,
            )?;
            let standing = trust.verify(&answer, name, self.caller(), Purpose::Live, now())?;
            self.keep(trust, standing.held())?;
            self.remember(trust, &answer, &standing);
            Ok(Arc::new(standing))
        })
    }

    /// Forgets what was erased, and saves the answer if the policy grants an offline grace.
    fn remember(&self, trust: &Trust, answer: &impl Serialize, standing: &Standing) {
        let ended = standing.server().ended.iter();
        for erased in ended.filter(|ended| ended.how == Ending::Erased) {
            self.0.subjects.forget(erased.digest);
        }
        if standing.policy().offline_grace > 0 {
            self.0.answers.keep(trust, answer, standing);
        }
    }

    fn saved(&self, name: &ServerName) -> Option<Standing> {
        self.0
            .answers
            .load(name, self.caller(), &self.trust().ok()?)
    }

    /// In place of the ledger's list of the names that have `identity`, which failed with `error`.
    pub(crate) fn saved_names(&self, identity: &str, error: Error) -> Result<Vec<ServerName>> {
        let has_grace = self
            .trust()?
            .held
            .is_some_and(|held| held.authority().policy().offline_grace > 0);
        if !error.is_outage() || !has_grace {
            return Err(error);
        }
        let names = self.0.answers.names(identity).into_iter();
        // What withdrew an answer may have been a revocation, so asking for that name must fail.
        let known =
            names.filter(|(name, is_withdrawn)| *is_withdrawn || self.saved(name).is_some());
        Ok(known.map(|(name, _)| name).collect())
    }
}

fn signed_at(standing: &Standing) -> Time {
    standing.held().head().time
}

fn path(name: &ServerName, since: Since, more: &str) -> String {
    let name = utf8_percent_encode(name.as_str(), NON_ALPHANUMERIC);
    format!("/v1/servers/{name}?{}{more}", query(since))
}
