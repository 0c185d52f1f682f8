//! Finding the narrowest tolerances that cover what differs between captures of one server.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    Kind, Manifest, Tolerance,
    tolerance::{Rule, sort},
};

/// The tolerances under which `second`, a repeat of the capture `first`, shows no change in the
/// items that both have, nor in which resources there are.
pub fn propose(first: &Manifest, second: &Manifest) -> BTreeSet<Tolerance> {
    let mut found = BTreeSet::new();
    let uris = |manifest| Manifest::list(manifest, Kind::Resources).map(|(uri, _)| uri);
    let live = !uris(first).eq(uris(second));
    if live {
        found.insert(Tolerance::of_list(Rule::Live, Kind::Resources));
    }
    for (list, key, old) in first.items() {
        let Some(new) = second.get(list, key).filter(|&new| new != old) else {
            continue;
        };
        if live && list == Kind::Resources {
            continue;
        }
        let mut note = |rule, field: &str| {
            let with = |rule| Tolerance {
                list,
                item: Some(key.to_owned()),
                field: field.to_owned(),
                rule,
            };
            // A name or version has a rule of its own, as a frozen one would fail every `check`.
            found.extend(
                [Rule::Varies, rule]
                    .map(with)
                    .into_iter()
                    .find(Tolerance::is_valid),
            );
        };
        compare(&old.value(), &new.value(), "", &mut note);
    }
    found
}

fn compare(old: &Value, new: &Value, field: &str, note: &mut impl FnMut(Rule, &str)) {
    let sorted = |value: &Value| {
        let mut value = value.clone();
        sort(&mut value);
        value
    };
    match (old, new) {
        _ if old == new => {}
        (Value::Object(old), Value::Object(new)) if old.keys().eq(new.keys()) => {
            for ((key, old), new) in old.iter().zip(new.values()) {
                let key = key.replace('~', "~0").replace('/', "~1");
                compare(old, new, &format!("{field}/{key}"), note);
            }
        }
        _ if sorted(old) == sorted(new) => note(Rule::Unordered, field),
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (position, (old, new)) in old.iter().zip(new).enumerate() {
                compare(old, new, &format!("{field}/{position}"), note);
            }
        }
        _ => note(Rule::Frozen, field),
    }
}
