//! JSON with comments and trailing commas, and no other liberty.

use jsonc_parser::{CollectOptions, ParseOptions, ast::Value, common::Ranged as _};

use super::{Fault, Kind, MAX_DEPTH, Member, Node};

const OPTIONS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub(super) fn parse(text: &str) -> Result<Node, Fault> {
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &OPTIONS);
    let parsed = parsed.map_err(|error| {
        Fault::new(error.range().start, error.kind().to_string().to_lowercase())
    })?;
    parsed
        .value
        .map_or(Ok(Node::default()), |value| node(value, 0))
}

fn node(value: Value<'_>, depth: usize) -> Result<Node, Fault> {
    let span = value.start()..value.end();
    let kind = match value {
        _ if depth > MAX_DEPTH => return Err(Fault::too_deep(span.start)),
        Value::NullKeyword(_) => Kind::Null,
        Value::StringLit(text) => Kind::Text(text.value.into()),
        Value::NumberLit(number) => Kind::Text(number.value.into()),
        Value::BooleanLit(switch) => Kind::Text(switch.value.to_string()),
        Value::Array(array) => {
            let elements = array
                .elements
                .into_iter()
                .map(|element| node(element, depth + 1));
            Kind::List(elements.collect::<Result<_, _>>()?)
        }
        Value::Object(object) => {
            let members = object.properties.into_iter().map(|property| {
                Ok(Member {
                    at: property.name.start(),
                    key: property.name.into_string(),
                    value: node(property.value, depth + 1)?,
                })
            });
            Kind::Map(members.collect::<Result<_, _>>()?)
        }
    };
    Ok(Node { span, kind })
}
