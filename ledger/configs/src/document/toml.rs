//! TOML, whose parser itself refuses repeated keys and deep nesting.

use std::ops::Range;

use toml::de::{DeTable, DeValue};

use super::{Fault, Kind, Member, Node};

pub(super) fn parse(text: &str) -> Result<Node, Fault> {
    let table = DeTable::parse(text)
        .map_err(|error| Fault::new(error.span().unwrap_or_default().start, error.message()))?;
    Ok(node(
        text,
        table.span(),
        &DeValue::Table(table.into_inner()),
    ))
}

fn node(text: &str, span: Range<usize>, value: &DeValue<'_>) -> Node {
    let kind = match value {
        DeValue::String(string) => Kind::Text(string.to_string()),
        DeValue::Array(array) => Kind::List(
            array
                .iter()
                .map(|element| node(text, element.span(), element.get_ref()))
                .collect(),
        ),
        DeValue::Table(table) => {
            let members = table.iter().map(|(key, value)| Member {
                key: key.get_ref().to_string(),
                at: key.span().start,
                value: node(text, value.span(), value.get_ref()),
            });
            let mut members: Vec<Member> = members.collect();
            members.sort_by_key(|member| member.at);
            Kind::Map(members)
        }
        _ => Kind::Text(text.get(span.clone()).unwrap_or_default().into()),
    };
    Node { span, kind }
}
