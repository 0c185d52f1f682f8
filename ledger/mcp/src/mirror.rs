//! The headers in which a modern request repeats parts of its body.

use std::{borrow::Cow, collections::HashSet};

use base64::{Engine as _, prelude::BASE64_STANDARD as BASE64};
use consent_proof::json;
use consent_verdict::subject::Item;
use reqwest::header::HeaderName;
use serde_json::{Map, Value};

use crate::wire::{self, Object};

/// The request's revision.
pub const VERSION: &str = "mcp-protocol-version";
/// Its method.
pub const METHOD: &str = "mcp-method";
/// What it is about: see [`named_by`].
pub const NAME: &str = "mcp-name";
/// A legacy session.
pub const SESSION: &str = "mcp-session-id";
/// The keyword with which a tool's schema asks for an argument to be mirrored.
pub const KEYWORD: &str = "x-mcp-header";

const WRAPPING: (&str, &str) = ("=?base64?", "?=");

/// The parameter of `method` that [`NAME`] repeats.
pub fn named_by(method: &str) -> Option<&'static str> {
    match method {
        "tools/call" | "prompts/get" => Some("name"),
        "resources/read" => Some("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
        _ => None,
    }
}

fn unwrapped(value: &str) -> Option<&str> {
    value.strip_prefix(WRAPPING.0)?.strip_suffix(WRAPPING.1)
}

/// `text` as a header's value.
pub fn encode(text: &str) -> Cow<'_, str> {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    if is_plain && text.trim() == text && unwrapped(text).is_none() {
        return text.into();
    }
    format!("{}{}{}", WRAPPING.0, BASE64.encode(text), WRAPPING.1).into()
}

/// The text that a header's value stands for.
pub fn decode(value: &str) -> Option<Cow<'_, str>> {
    match unwrapped(value) {
        Some(inside) => String::from_utf8(BASE64.decode(inside).ok()?)
            .ok()
            .map(Into::into),
        None => Some(value.into()),
    }
}

/// One argument that a tool wants in a header.
#[derive(Debug, PartialEq)]
pub struct Argument {
    /// The header's name, in lower case.
    pub header: String,
    /// The argument as text; `None` if it is absent, and so must the header be.
    pub text: Option<String>,
    is_number: bool,
}

impl Argument {
    /// Whether a request with this `value` in the header, or with none, agrees with its body.
    pub fn agrees_with(&self, value: Option<&str>) -> bool {
        let (Some(text), Some(value)) = (&self.text, value) else {
            return self.text.is_none() && value.is_none();
        };
        let number = |text: &str| text.parse::<f64>().ok();
        let is_same_number =
            |v: &str| self.is_number && number(v).is_some_and(|n| Some(n) == number(text));
        decode(value).is_some_and(|v| v == *text || is_same_number(&v))
    }
}

/// The arguments to mirror in a call of `tool` with `params`.
pub fn arguments(tool: &Item, params: &Object) -> Vec<Argument> {
    let (tool, mut found) = (tool.value(), Vec::new());
    let mut places = Vec::from_iter(
        tool.get("inputSchema")
            .map(|s| (s, params.get("arguments"))),
    );
    while let Some((schema, given)) = places.pop() {
        let members = given.and_then(|text| Object::parse(text, &[]).ok());
        let properties = schema.get("properties").and_then(Value::as_object);
        for (name, property) in properties.into_iter().flatten() {
            let given = members.as_ref().and_then(|members| members.get(name));
            places.push((property, given));
            let Some(header) = property.get(KEYWORD).and_then(Value::as_str) else {
                continue;
            };
            let given = given.filter(|text| !text.starts_with(['n', '{', '[']));
            found.push(Argument {
                header: format!("mcp-param-{}", header.to_ascii_lowercase()),
                text: given.map(|text| wire::string(text).unwrap_or(text.into()).into()),
                is_number: given.is_some_and(|text| !text.starts_with(['"', 't', 'f'])),
            });
        }
    }
    found
}

/// Whether each [`KEYWORD`] in the JSON text `tool` names a header of its own, for a string, an
/// integer or a boolean that is reached through `properties` alone.
pub fn is_possible(tool: &str) -> bool {
    let tool = tool
        .contains(KEYWORD)
        .then(|| json::parse(tool.as_bytes()).ok());
    let root = tool
        .iter()
        .flatten()
        .filter_map(|tool| tool.get("inputSchema"));
    let mut places = Vec::from_iter(root.map(|schema| (schema, true)));
    let mut headers = HashSet::new();
    while let Some((schema, is_reached)) = places.pop() {
        places.extend(
            schema
                .as_array()
                .into_iter()
                .flatten()
                .map(|one| (one, false)),
        );
        for (key, value) in schema.as_object().into_iter().flatten() {
            let named = value.as_object().into_iter().flat_map(Map::values);
            match key.as_str() {
                KEYWORD => {
                    let name = value
                        .as_str()
                        .and_then(|name| HeaderName::try_from(name).ok());
                    if !(is_reached
                        && is_primitive(schema)
                        && name.is_some_and(|n| headers.insert(n)))
                    {
                        return false;
                    }
                }
                "properties" => places.extend(named.map(|one| (one, is_reached))),
                "$defs" | "definitions" | "patternProperties" | "dependentSchemas" => {
                    places.extend(named.map(|one| (one, false)));
                }
                "const" | "default" | "enum" | "examples" => {}
                _ => places.push((value, false)),
            }
        }
    }
    true
}

fn is_primitive(schema: &Value) -> bool {
    let is_one = |kind: &Value| matches!(kind.as_str(), Some("string" | "integer" | "boolean"));
    match schema.get("type") {
        Some(Value::Array(kinds)) => kinds.iter().all(|kind| is_one(kind) || kind == "null"),
        kind => kind.is_some_and(is_one),
    }
}

#[cfg(test)]
mod tests {
    use consent_verdict::subject::Kind;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #[test]
        fn any_text_survives_a_header(text in "(=\\?base64\\?)?[ -~\\n\\té]{0,6}(\\?=)?") {
            let value = encode(&text);
            prop_assert!(value.bytes().all(|b| (b' '..=b'~').contains(&b)) && value.trim() == value);
            prop_assert_eq!(decode(&value).unwrap(), text.as_str());
        }
    }

    #[test]
    fn a_mark_needs_a_name_of_its_own_on_a_primitive_that_properties_lead_to() {
        let marked = |name, kind| json!({ KEYWORD: name, "type": kind });
        let good = marked("A", "string");
        for (properties, expected) in [
            (json!({ "a": { "properties": { "b": good } } }), true),
            (json!({ KEYWORD: { "default": good }, "a": good }), true),
            (json!({ "a": good, "b": marked("a", "integer") }), false),
            (json!({ "a": marked("", "string") }), false),
            (json!({ "a": marked("A b", "string") }), false),
            (json!({ "a": marked("A", "number") }), false),
            (json!({ "a": { "items": good } }), false),
            (
                json!({ "a": { "anyOf": [{ "properties": { "b": good } }] } }),
                false,
            ),
        ] {
            let tool = json!({ "inputSchema": { "properties": properties } });
            assert_eq!(is_possible(&tool.to_string()), expected, "{tool}");
        }
    }

    #[test]
    fn marked_arguments_are_found_at_any_depth_of_properties() {
        let marked = |name| json!({ KEYWORD: name });
        let properties = json!({ "a": marked("A"), "b": { "properties": { "c": marked("C") } }, "d": marked("D") });
        let tool = Item::new(
            Kind::Tools,
            json!({ "inputSchema": { "properties": properties } }),
        );
        let params = r#"{"arguments":{"a":"42","b":{"c":42},"d":null}}"#;
        let mut found = arguments(&tool, &Object::parse(params, &[]).unwrap());
        found.sort_by(|a, b| a.header.cmp(&b.header));
        let agree = |value| Vec::from_iter(found.iter().map(|one| one.agrees_with(value)));
        assert_eq!(agree(Some("42")), [true, true, false]);
        assert_eq!(agree(Some("42.0")), [false, true, false]);
        assert_eq!(agree(None), [false, false, true]);
    }
}
