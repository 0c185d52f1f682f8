//! The headers in which a modern request repeats parts of its body.

use std::borrow::Cow;

use base64::{Engine as _, prelude::BASE64_STANDARD as BASE64};
use consent_core::subject::Item;
use serde_json::Value;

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
        let number = |text: &str| text.parse::<f64>().ok().filter(|_| self.is_number);
        decode(value)
            .is_some_and(|v| v == *text || number(&v).is_some_and(|n| Some(n) == number(text)))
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

#[cfg(test)]
mod tests {
    use consent_core::subject::Kind;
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
