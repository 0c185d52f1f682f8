//! One policy, for one asker on one server.
//!
//! Cedar can take a third of a millisecond for each item, and a list can have thousands. So the
//! filter remembers its decisions, for all askers whom it cannot tell apart.

use std::{fmt, sync::Arc};

use consent_proof::ServerName;

use super::{Action, Answer, Asker, Filter, Hints, Likeness, Object};
use crate::subject::{Item, Kind};

/// A resource's URI can be of any length.
const MAX_KEY_BYTES: usize = 512;

/// All that a decision depends on, besides the policy.
pub(super) type Case = (Arc<(Likeness, ServerName)>, Action, Kind, Box<str>, Hints);

/// One policy, for one asker on one server.
#[derive(Clone)]
pub struct BoundFilter {
    filter: Arc<Filter>,
    asker: Arc<Asker>,
    place: Arc<(Likeness, ServerName)>,
}

impl BoundFilter {
    /// What `filter` says to `asker` of the items of `server`.
    pub fn new(filter: Arc<Filter>, asker: Arc<Asker>, server: ServerName) -> Self {
        Self {
            place: Arc::new((filter.likeness(&asker), server)),
            filter,
            asker,
        }
    }

    /// Whether [`BoundFilter::decide`] says yes.
    pub fn allows(&self, action: Action, kind: Kind, key: &str, approved: Option<&Item>) -> bool {
        let Some(decided) = &self.filter.decided else {
            return true;
        };
        let object = self.object(kind, key, approved);
        let hints = Hints::of(&object);
        let allows = |action| {
            let case = (self.place.clone(), action, kind, key.into(), hints);
            if let Some(allows) = decided.get(&case) {
                return allows;
            }
            let allows = self.filter.ask(&self.asker, action, &object).allows();
            if key.len() <= MAX_KEY_BYTES {
                decided.insert(case, allows);
            }
            allows
        };
        let may_differ = action == Action::Call && self.filter.reads_actions();
        allows(Action::List) && (!may_differ || allows(action))
    }

    /// The decision on one item, with its reasons.
    pub fn decide(&self, action: Action, kind: Kind, key: &str, approved: Option<&Item>) -> Answer {
        self.filter
            .decide(&self.asker, action, &self.object(kind, key, approved))
    }

    fn object<'a>(&'a self, kind: Kind, key: &'a str, approved: Option<&'a Item>) -> Object<'a> {
        Object {
            server: self.place.1.as_str(),
            kind,
            key,
            approved,
        }
    }
}

impl fmt::Debug for BoundFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BoundFilter").field(&self.asker).finish()
    }
}
