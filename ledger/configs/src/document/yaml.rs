//! YAML: one document, with anchors and merge keys.

use std::collections::HashMap;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, Span, StrInput};

use super::{Fault, Kind, MAX_DEPTH, Member, Node};

/// How many bytes anchors and aliases may copy, so that a small file cannot ask for all memory.
const MAX_COPIED: usize = 16 << 20;

pub(super) fn parse(text: &str) -> Result<Node, Fault> {
    let wide = text.chars().enumerate().filter(|(_, c)| !c.is_ascii());
    let mut reader = Reader {
        text,
        events: Parser::new_from_str(text),
        widths: (wide.scan(0, |extra, (index, c)| {
            *extra += c.len_utf8() - 1;
            Some((index, *extra))
        }))
        .collect(),
        anchors: HashMap::new(),
        weight: 0,
        copied: 0,
    };
    let mut document = None;
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => return Ok(document.unwrap_or_default()),
            (Event::DocumentStart(_), span) => match (reader.node(0)?, &document) {
                (Some(node), _) if node.is_null() => {}
                (node, None) => document = node,
                _ => return Err(Fault::new(reader.byte(span.start), "a second document")),
            },
            _ => {}
        }
    }
}

struct Reader<'t> {
    text: &'t str,
    events: Parser<'t, StrInput<'t>>,
    /// The parser counts characters. For each that is not ASCII: its index, and the extra bytes so far.
    widths: Vec<(usize, usize)>,
    /// Each anchor's value, weight and depth.
    anchors: HashMap<usize, (Node, usize)>,
    /// Roughly the memory that the nodes read so far take.
    weight: usize,
    copied: usize,
}

impl<'t> Reader<'t> {
    fn byte(&self, marker: Marker) -> usize {
        let before = self
            .widths
            .partition_point(|(index, _)| *index < marker.index());
        let last = before.checked_sub(1).and_then(|last| self.widths.get(last));
        (marker.index() + last.map_or(0, |(_, extra)| *extra)).min(self.text.len())
    }

    fn next(&mut self) -> Result<(Event<'t>, Span), Fault> {
        let event = self
            .events
            .next()
            .ok_or_else(|| Fault::new(self.text.len(), "it ends too soon"))?;
        event.map_err(|error| Fault::new(self.byte(*error.marker()), error.info()))
    }

    fn charge(&mut self, weight: usize, at: usize) -> Result<(), Fault> {
        self.copied += weight;
        if self.copied > MAX_COPIED {
            return Err(Fault::new(
                at,
                "its aliases repeat over the limit of 16 MiB",
            ));
        }
        Ok(())
    }

    /// The next value; `None` at the end of a list or map.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, Fault> {
        let (event, span) = self.next()?;
        let mut span = self.byte(span.start)..self.byte(span.end);
        let weight_before = self.weight;
        self.weight += size_of::<Member>();
        let (kind, anchor) = match event {
            _ if depth > MAX_DEPTH => return Err(Fault::too_deep(span.start)),
            Event::Alias(anchor) => {
                let unknown = || Fault::new(span.start, "an alias of no finished anchor");
                let (node, weight) = self.anchors.get(&anchor).cloned().ok_or_else(unknown)?;
                if depth + height(&node) > MAX_DEPTH {
                    return Err(Fault::too_deep(span.start));
                }
                self.weight += weight;
                return self.charge(weight, span.start).map(|()| Some(node));
            }
            Event::Scalar(text, style, anchor, _) => {
                self.weight += text.len();
                span.end =
                    span.start + scalar_length(self.text.get(span.clone()).unwrap_or_default());
                match (&*text, style) {
                    ("" | "~" | "null" | "Null" | "NULL", ScalarStyle::Plain) => {
                        (Kind::Null, anchor)
                    }
                    _ => (Kind::Text(text.into()), anchor),
                }
            }
            Event::SequenceStart(anchor, _) => {
                let elements = std::iter::from_fn(|| self.node(depth + 1).transpose());
                (Kind::List(elements.collect::<Result<_, _>>()?), anchor)
            }
            Event::MappingStart(anchor, _) => (self.map(depth + 1)?, anchor),
            _ => return Ok(None),
        };
        let node = Node { span, kind };
        if anchor != 0 {
            let weight = self.weight - weight_before;
            self.charge(weight, node.span.start)?;
            self.anchors.insert(anchor, (node.clone(), weight));
        }
        Ok(Some(node))
    }

    fn map(&mut self, depth: usize) -> Result<Kind, Fault> {
        let (mut members, mut merged) = (Vec::new(), Vec::new());
        while let Some(key) = self.node(depth)? {
            let value = self.node(depth)?.unwrap_or_default();
            match key.text().unwrap_or_default() {
                "<<" => merged.extend(
                    value
                        .elements()
                        .iter()
                        .chain([&value])
                        .flat_map(Node::members)
                        .cloned(),
                ),
                name => members.push(Member {
                    key: name.into(),
                    at: key.span.start,
                    value,
                }),
            }
        }
        let mut taken: std::collections::HashSet<String> =
            members.iter().map(|member| member.key.clone()).collect();
        members.extend(
            merged
                .into_iter()
                .filter(|member: &Member| taken.insert(member.key.clone())),
        );
        Ok(Kind::Map(members))
    }
}

fn height(node: &Node) -> usize {
    let inner = node
        .members()
        .iter()
        .map(|member| &member.value)
        .chain(node.elements());
    inner.map(|inner| 1 + height(inner)).max().unwrap_or(0)
}

/// The parser's span of a quoted scalar can run on over the comment after it.
fn scalar_length(source: &str) -> usize {
    let mut characters = source.char_indices().peekable();
    let Some((_, quote @ ('"' | '\''))) = characters.next() else {
        return source.trim_end().len();
    };
    while let Some((at, c)) = characters.next() {
        let doubled = quote == '\''
            && c == quote
            && characters.peek().is_some_and(|(_, next)| *next == quote);
        if doubled || quote == '"' && c == '\\' {
            characters.next();
        } else if c == quote {
            return at + 1;
        }
    }
    source.len()
}
