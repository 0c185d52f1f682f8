//! What may pass between a client and a server, item by item.

use std::sync::Arc;

use super::Content;
use crate::{
    allowance::Allowance,
    filter::{Action, Answer, BoundFilter},
    subject::{Item, Kind},
};

/// The content that one asker may use, within a scope and the Cedar policy. Only the decision
/// makes one.
#[derive(Clone, Debug)]
pub struct Permit {
    content: Arc<Content>,
    allowance: Allowance,
    bound_filter: BoundFilter,
}

impl Permit {
    pub(super) fn new(
        content: Arc<Content>,
        allowance: Allowance,
        bound_filter: BoundFilter,
    ) -> Self {
        Self {
            content,
            allowance,
            bound_filter,
        }
    }

    /// What was approved.
    pub fn content(&self) -> &Arc<Content> {
        &self.content
    }

    /// The tools in scope, and the grants.
    pub fn allowance(&self) -> &Allowance {
        &self.allowance
    }

    /// Whether the item `key` is in scope, and the policy allows `action` on it. `approved` is the
    /// reviewed item, never the live one; a resource that is not pinned has none.
    pub fn allows(&self, action: Action, kind: Kind, key: &str, approved: Option<&Item>) -> bool {
        self.is_in_scope(kind, key) && self.bound_filter.allows(action, kind, key, approved)
    }

    /// [`Permit::allows`], with the reason.
    pub fn explain(&self, action: Action, kind: Kind, key: &str) -> Answer {
        if !self.is_in_scope(kind, key) {
            return Answer::OutOfScope;
        }
        let approved = self.content.subject().versions(kind, key).next();
        self.bound_filter.decide(action, kind, key, approved)
    }

    fn is_in_scope(&self, kind: Kind, key: &str) -> bool {
        kind != Kind::Tools || self.allowance.covers_tool(key)
    }

    /// A reviewed item that the scope keeps from the asker, or `with_policy` the Cedar policy.
    pub(super) fn first_hidden(&self, with_policy: bool) -> Option<(Kind, String)> {
        let manifests = self.content.subject().manifests.iter();
        let mut items = manifests.flat_map(|manifest| manifest.items());
        let (kind, key, _) = items.find(|&(kind, key, item)| {
            let is_forbidden = || {
                !self
                    .bound_filter
                    .allows(Action::Call, kind, key, Some(item))
            };
            Kind::LISTED.contains(&kind)
                && (!self.is_in_scope(kind, key) || with_policy && is_forbidden())
        })?;
        Some((kind, key.into()))
    }
}
