//! Whether a dropped bound is still kept by what remains of a schema.

use std::cmp::Ordering;

use serde_json::{Number, Value};

use super::View;

/// Orders two numbers, exactly if both are integers.
pub(super) fn order(left: &Number, right: &Number) -> Option<Ordering> {
    match (left.as_i128(), right.as_i128()) {
        (Some(left), Some(right)) => Some(left.cmp(&right)),
        _ => left.as_f64().partial_cmp(&right.as_f64()),
    }
}

/// The only values that `schema` takes, if it lists them.
pub(super) fn choices<'a>(schema: &View<'a>) -> Option<&'a [Value]> {
    let listed = || Some(schema.get("enum")?.as_array()?.as_slice());
    let only = schema.get("const").map(std::slice::from_ref);
    only.or_else(listed)
}

/// Whether all that `schema` takes is within the `limit` of `keyword`: by the bound of the other
/// kind, as when `exclusiveMinimum: 0` becomes `minimum: 1`, or because it lists its values.
pub(super) fn is_implied(keyword: &str, limit: &Number, schema: &View<'_>) -> bool {
    let (inward, twin) = match keyword {
        "maximum" => (Ordering::Less, Some("exclusiveMaximum")),
        "exclusiveMaximum" => (Ordering::Less, Some("maximum")),
        "maxLength" => (Ordering::Less, None),
        "minimum" => (Ordering::Greater, Some("exclusiveMinimum")),
        "exclusiveMinimum" => (Ordering::Greater, Some("minimum")),
        "minLength" => (Ordering::Greater, None),
        _ => return false,
    };
    let is_within = |number: &Number| match order(number, limit) {
        Some(Ordering::Equal) => !keyword.starts_with("exclusive"),
        side => side == Some(inward),
    };
    let is_kept = |value: &Value| match (value, twin) {
        (Value::Number(number), Some(_)) => is_within(number),
        (Value::String(text), None) => is_within(&text.chars().count().into()),
        _ => true,
    };
    let other = twin.and_then(|twin| schema.get(twin)?.as_number());
    other.is_some_and(is_within) || choices(schema).is_some_and(|all| all.iter().all(is_kept))
}
