//! Remembering decisions, which depend on nothing but the policy, the asker and the item.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use consent_proof::{ServerName, lookup::Standing};

use super::{Action, Answer, Asker, Filter, Hints, Likeness, Object};
use crate::subject::{Item, Kind};

/// Resources have URIs without number, so what is remembered needs a bound.
const MAX_KEYS: usize = 20_000;
const MAX_KEY_BYTES: usize = 512;

const MAX_ASKERS: usize = 512;

type Decisions = Vec<((Kind, Action, Hints), bool)>;

/// One policy, for one asker on one server. A change to any of them takes a new sieve.
pub struct Sieve {
    filter: Arc<Filter>,
    asker: Arc<Asker>,
    server: ServerName,
    known: Mutex<HashMap<Box<str>, Decisions>>,
}

impl Sieve {
    /// A sieve that knows nothing yet.
    pub fn new(filter: Arc<Filter>, asker: Arc<Asker>, server: ServerName) -> Self {
        Self {
            filter,
            asker,
            server,
            known: Mutex::default(),
        }
    }

    /// Whether it allows everything.
    pub fn is_open(&self) -> bool {
        self.filter.0.is_none()
    }

    /// Whether [`Sieve::decide`] says yes.
    pub fn allows(&self, action: Action, kind: Kind, key: &str, approved: Option<&Item>) -> bool {
        if self.is_open() {
            return true;
        }
        let question = (kind, action, Hints::of(&self.object(kind, key, approved)));
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let mut earlier = known.get(key).into_iter().flatten();
        if let Some((_, allows)) = earlier.find(|(asked, _)| *asked == question) {
            return *allows;
        }
        let allows = self.decide(action, kind, key, approved).allows();
        if known.len() >= MAX_KEYS {
            known.clear();
        }
        if key.len() <= MAX_KEY_BYTES {
            known
                .entry(key.into())
                .or_default()
                .push((question, allows));
        }
        allows
    }

    /// The decision on one item, with its reasons.
    pub fn decide(&self, action: Action, kind: Kind, key: &str, approved: Option<&Item>) -> Answer {
        (self.filter).decide(&self.asker, action, &self.object(kind, key, approved))
    }

    fn object<'a>(&'a self, kind: Kind, key: &'a str, approved: Option<&'a Item>) -> Object<'a> {
        Object {
            server: self.server.as_str(),
            kind,
            key,
            approved,
        }
    }
}

/// One policy on one server. Askers whom it cannot tell apart share a sieve.
pub struct Sieves {
    text: Option<String>,
    filter: Arc<Filter>,
    server: ServerName,
    by_asker: Mutex<HashMap<Likeness, Arc<Sieve>>>,
}

impl Sieves {
    /// For the policy and the server of `standing`.
    pub fn new(standing: &Standing) -> Self {
        Self {
            text: standing.policy().cedar.clone(),
            filter: Arc::new(Filter::of(standing.policy())),
            server: standing.name().clone(),
            by_asker: Mutex::default(),
        }
    }

    /// Whether they still hold under `standing`.
    pub fn are_for(&self, standing: &Standing) -> bool {
        self.text == standing.policy().cedar && self.server == *standing.name()
    }

    /// The sieve of `asker`.
    pub fn of(&self, asker: Arc<Asker>) -> Arc<Sieve> {
        let likeness = self.filter.likeness(&asker);
        let mut all = self.by_asker.lock().unwrap_or_else(PoisonError::into_inner);
        if all.len() >= MAX_ASKERS && !all.contains_key(&likeness) {
            all.retain(|_, sieve| Arc::strong_count(sieve) > 1);
        }
        let new = || Sieve::new(self.filter.clone(), asker, self.server.clone()).into();
        all.entry(likeness).or_insert_with(new).clone()
    }
}
