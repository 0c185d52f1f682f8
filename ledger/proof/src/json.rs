//! Strict JSON, and its canonical form.
//!
//! Reading refuses whatever lets two readers see two documents: repeated keys, invalid UTF-8 and
//! lone surrogates. Writing follows RFC 8785, except that an integer that fits 64 bits keeps its
//! exact digits.

use std::fmt;

use serde::{
    Serialize,
    de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Number, Value};

/// How deep arrays and objects may nest.
pub const MAX_DEPTH: usize = 128;

/// How deep a subject may nest: it has four levels around its items.
pub const MAX_SUBJECT_DEPTH: usize = MAX_DEPTH + 4;

/// Reads one JSON document strictly. Errors give a line and a column, and never quote a value.
pub fn parse(bytes: &[u8]) -> Result<Value, serde_json::Error> {
    parse_nested(bytes, MAX_DEPTH)
}

/// [`parse`] for a document that wraps others, and so may nest `depth` deep.
pub fn parse_nested(bytes: &[u8], depth: usize) -> Result<Value, serde_json::Error> {
    let mut input = serde_json::Deserializer::from_slice(bytes);
    input.disable_recursion_limit();
    let value = Strict { room: depth }.deserialize(&mut input)?;
    input.end()?;
    Ok(value)
}

/// Writes `value` in canonical form.
#[expect(clippy::expect_used, reason = "only whole strings are written")]
pub fn canonical(value: &Value) -> String {
    let mut out = Vec::with_capacity(128);
    write(value, &mut out);
    String::from_utf8(out).expect("JSON is UTF-8")
}

/// The canonical bytes of one of our own records.
///
/// Records hold no floats and declare their fields in sorted order, so serde's plain output is
/// already canonical, at a fraction of the cost. Debug builds check that on every call.
pub fn record(record: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::with_capacity(640);
    plain(record, &mut out);
    debug_assert_eq!(
        parse(&out).ok().map(|value| canonical(&value)).as_deref(),
        std::str::from_utf8(&out).ok()
    );
    out
}

/// The body of a reply that holds `value`.
pub fn reply(value: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::with_capacity(4096);
    plain(value, &mut out);
    out
}

/// Appends serde's plain output for `value` to `out`.
#[expect(
    clippy::expect_used,
    reason = "our types have string keys, and writing to a Vec cannot fail"
)]
pub fn plain(value: &(impl Serialize + ?Sized), out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("serialising to memory");
}

fn write(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Number(number)
            if number.is_f64()
                && let Some(float) = number.as_f64() =>
        {
            out.extend(ryu_js::Buffer::new().format_finite(float).bytes());
        }
        Value::Array(elements) => {
            out.push(b'[');
            for (position, element) in elements.iter().enumerate() {
                if position > 0 {
                    out.push(b',');
                }
                write(element, out);
            }
            out.push(b']');
        }
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16()));
            out.push(b'{');
            for (position, (key, member)) in members.into_iter().enumerate() {
                if position > 0 {
                    out.push(b',');
                }
                plain(key, out);
                out.push(b':');
                write(member, out);
            }
            out.push(b'}');
        }
        scalar => plain(scalar, out),
    }
}

#[derive(Clone, Copy)]
struct Strict {
    room: usize,
}

impl Strict {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        let too_deep = || E::custom(format_args!("nested over the limit of {MAX_DEPTH} levels"));
        let room = self.room.checked_sub(1).ok_or_else(too_deep)?;
        Ok(Self { room })
    }
}

impl<'de> DeserializeSeed<'de> for Strict {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Strict {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    // `1.0` becomes `1`, so that values are equal exactly when their canonical forms are.
    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        let number: Result<Number, _> = ryu_js::Buffer::new().format(value).parse();
        number.map(Value::Number).map_err(E::custom)
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut elements = Vec::new();
        while let Some(element) = input.next_element_seed(inner)? {
            elements.push(element);
        }
        Ok(Value::Array(elements))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut members = Map::new();
        while let Some(key) = input.next_key::<String>()? {
            let serde_json::map::Entry::Vacant(slot) = members.entry(key) else {
                return Err(de::Error::custom("duplicate key"));
            };
            slot.insert(input.next_value_seed(inner)?);
        }
        Ok(Value::Object(members))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn canonical_of(text: &str) -> String {
        canonical(&parse(text.as_bytes()).unwrap())
    }

    #[test]
    fn ambiguous_documents_are_refused() {
        let ambiguous: [&[u8]; 5] = [
            br#"{"a":1,"\u0061":2}"#,
            br#"["\ud800"]"#,
            br#"{"\udc00":1}"#,
            b"\"\xff\"",
            b"{} {}",
        ];
        for bytes in ambiguous {
            assert!(parse(bytes).is_err(), "{bytes:?}");
        }
    }

    #[test]
    fn nesting_stops_at_the_limit() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(parse(nested(MAX_DEPTH).as_bytes()).is_ok());
        let error = parse(nested(1_000_000).as_bytes()).unwrap_err();
        assert!(error.to_string().contains("limit of 128"));
    }

    #[test]
    fn integers_keep_their_digits_and_floats_take_their_shortest_form() {
        assert_eq!(
            canonical_of("[9007199254740993, -9223372036854775807, 1.0, -0.0, 1E30, 0.50]"),
            "[9007199254740993,-9223372036854775807,1,0,1e+30,0.5]"
        );
        assert_eq!(parse(b"1.0").unwrap(), parse(b"1").unwrap());
    }

    #[test]
    fn keys_that_serde_json_reserves_are_ordinary_keys() {
        let text = r#"{"$serde_json::private::RawValue":"1"}"#;
        assert_eq!(canonical_of(text), text);
    }
}
