//! The tools and grants that several approvals allow, when a server fits them all.

use std::collections::{BTreeMap, BTreeSet};

use consent_proof::{Digest, statement::Scope};

/// What a server may be used for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Allowance {
    /// The only tools in scope, unless all are.
    pub tools: Option<BTreeSet<String>>,
    /// What the server may ask of a client beyond the usual.
    pub grants: BTreeSet<String>,
}

impl Allowance {
    /// The scopes of one digest add up. The server could be any of the digests, so it gets only
    /// what each of them allows, and with no approval nothing.
    pub fn of<'a>(approvals: impl IntoIterator<Item = (Digest, &'a Scope)>) -> Self {
        let mut by_digest = BTreeMap::new();
        for (digest, scope) in approvals {
            let own = by_digest.entry(digest).or_insert_with(Self::nothing);
            own.grants.extend(scope.grants.iter().cloned());
            match &mut own.tools {
                Some(tools) if !scope.tools.is_empty() => tools.extend(scope.tools.iter().cloned()),
                _ => own.tools = None,
            }
        }
        let shared = by_digest.into_values().reduce(|one, other| Self {
            grants: &one.grants & &other.grants,
            tools: match (one.tools, other.tools) {
                (Some(one), Some(other)) => Some(&one & &other),
                (one, other) => one.or(other),
            },
        });
        shared.unwrap_or_else(Self::nothing)
    }

    fn nothing() -> Self {
        let (tools, grants) = (Some(BTreeSet::new()), BTreeSet::new());
        Self { tools, grants }
    }

    /// Whether the tool `name` is in scope.
    pub fn covers_tool(&self, name: &str) -> bool {
        self.tools.as_ref().is_none_or(|tools| tools.contains(name))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        collection::{btree_set, vec},
        prelude::*,
    };

    use super::*;

    proptest! {
        #[test]
        fn it_allows_just_what_every_digest_has_from_one_of_its_own_approvals(
            drawn in vec((0..3_u8, btree_set("[ab]", 0..3), btree_set("[ab]", 0..3)), 1..5),
        ) {
            let scope = |(digest, tools, grants)| (Digest([digest; 32]), Scope { tools, grants, ..Scope::default() });
            let all = Vec::from_iter(drawn.into_iter().map(scope));
            let allowance = Allowance::of(all.iter().map(|(digest, scope)| (*digest, scope)));
            let each_has = |test: &dyn Fn(&Scope) -> bool| {
                all.iter().all(|(real, _)| all.iter().any(|(own, scope)| own == real && test(scope)))
            };
            for name in ["a", "b", "c"] {
                prop_assert_eq!(allowance.covers_tool(name), each_has(&|scope| scope.covers_tool(name)));
                prop_assert_eq!(allowance.grants.contains(name), each_has(&|scope| scope.grants.contains(name)));
            }
        }
    }
}
