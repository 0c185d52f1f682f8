//! Walking two JSON objects side by side.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

/// The keys of either object, in order.
pub(super) fn keys<'a>(
    objects: impl IntoIterator<Item = &'a Map<String, Value>>,
) -> BTreeSet<&'a str> {
    objects
        .into_iter()
        .flat_map(Map::keys)
        .map(String::as_str)
        .collect()
}

/// A key, with its old and new values.
type Member<'a> = (&'a str, Option<&'a Value>, Option<&'a Value>);

/// The members that differ, if both sides are objects, or one is absent and the other has members.
pub(super) fn members<'a>(
    old: Option<&'a Value>,
    new: Option<&'a Value>,
) -> Option<Vec<Member<'a>>> {
    let objects: Option<Vec<_>> = old.into_iter().chain(new).map(Value::as_object).collect();
    let member = |side: Option<&'a Value>, key| side?.get(key);
    let members = keys(objects?)
        .into_iter()
        .map(|key| (key, member(old, key), member(new, key)));
    let differing: Vec<_> = members.filter(|(_, old, new)| old != new).collect();
    (!differing.is_empty()).then_some(differing)
}
