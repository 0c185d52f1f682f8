//! Differences that a reviewer has accepted as noise.
//!
//! As text, a tolerance is `RULE:LIST[/ITEM[#POINTER]]`, as in `subset:tools` or
//! `unordered:tools/search#/inputSchema/properties/fields/default`.

use std::{fmt, str::FromStr};

use consent_proof::{Expected, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Item, Kind, Manifest, Subject, manifest::SERVER_INFO};

/// The longest version that [`Rule::Live`] lets a server report.
const MAX_VERSION_BYTES: usize = 64;

/// One accepted difference, in one field or list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tolerance {
    /// The list.
    pub list: Kind,
    /// The item's key, or none for the whole list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
    /// A JSON pointer to the field within the item.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub field: String,
    /// What may differ.
    pub rule: Rule,
}

/// What a tolerance lets differ.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// The same array elements or comma-separated items, in any order.
    Unordered,
    /// A guard serves the approved value in place of the live one.
    Frozen,
    /// Items may be missing.
    Subset,
    /// Not pinned. Only for the resource list and the version that the server reports.
    Live,
}

impl Rule {
    /// The rule's name in a subject and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unordered => "unordered",
            Self::Frozen => "frozen",
            Self::Subset => "subset",
            Self::Live => "live",
        }
    }
}

impl FromStr for Rule {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        serde_json::from_value(text.into())
            .map_err(|_| Expected("a rule: unordered, frozen, subset or live"))
    }
}

impl Tolerance {
    /// `rule` for the whole of `list`.
    pub fn of_list(rule: Rule, list: Kind) -> Self {
        Self {
            list,
            item: None,
            field: String::new(),
            rule,
        }
    }

    /// Whether its rule may be used where it points. One that may not has no effect.
    pub fn is_valid(&self) -> bool {
        let (item, field) = (self.item.as_deref(), self.field.as_str());
        match self.rule {
            Rule::Unordered | Rule::Frozen => {
                item.is_some()
                    && self.list != Kind::Contents
                    && (field.is_empty() || field.starts_with('/'))
            }
            Rule::Subset => field.is_empty(),
            Rule::Live => matches!(
                (self.list, item, field),
                (Kind::Resources, None, "") | (Kind::Server, Some(SERVER_INFO), "/version")
            ),
        }
    }

    /// Takes out of `item` whatever this tolerance lets differ.
    pub(super) fn erase(&self, item: &mut Value) {
        let Some(field) = item.pointer_mut(&self.field) else {
            return;
        };
        match self.rule {
            Rule::Unordered => sort(field),
            Rule::Frozen => *field = Value::Null,
            Rule::Live if field.as_str().is_some_and(is_version) => *field = "".into(),
            Rule::Live | Rule::Subset => {}
        }
    }
}

/// A live version reaches the client unreviewed, so it must have no room for a sentence.
fn is_version(text: &str) -> bool {
    text.len() <= MAX_VERSION_BYTES
        && (text.bytes()).all(|b| b.is_ascii_alphanumeric() || b".+-_:".contains(&b))
}

/// Sorts an array's elements, or a string's comma-separated items.
pub(super) fn sort(field: &mut Value) {
    match field {
        Value::Array(elements) => elements.sort_by_cached_key(json::canonical),
        Value::String(text) => {
            let spaced = text.split(',').skip(1).all(|item| item.starts_with(' '));
            let separator = if spaced { ", " } else { "," };
            let mut items: Vec<_> = text.split(separator).collect();
            items.sort_unstable();
            *text = items.join(separator);
        }
        _ => {}
    }
}

impl fmt::Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.rule.name(), self.list.name())?;
        match &self.item {
            Some(item) if self.field.is_empty() && !item.contains('#') => write!(f, "/{item}"),
            Some(item) => {
                let field = self.field.replace('#', "~2");
                write!(f, "/{item}#{field}")
            }
            None => Ok(()),
        }
    }
}

impl FromStr for Tolerance {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        let shape = Expected("a tolerance: RULE:LIST[/ITEM[#POINTER]], such as subset:tools");
        let (rule, place) = text.split_once(':').ok_or(shape)?;
        let (place, field) = place.rsplit_once('#').unwrap_or((place, ""));
        let (list, item) = match place.split_once('/') {
            Some((list, item)) => (list, Some(item.to_owned())),
            None => (place, None),
        };
        let tolerance = Self {
            list: serde_json::from_value(list.into()).map_err(|_| shape)?,
            item,
            field: field.replace("~2", "#"),
            rule: rule.parse()?,
        };
        tolerance.is_valid().then_some(tolerance).ok_or(Expected(
            "`unordered` or `frozen` on an item's field, `subset` on a list or an item, \
             `live:resources` or `live:server/serverInfo#/version`",
        ))
    }
}

impl Subject {
    /// Adds `tolerances`, and takes the noise that they accept out of the manifests, so that
    /// capturing the same server again gives the same digest.
    #[must_use]
    pub fn tolerating(mut self, tolerances: impl IntoIterator<Item = Tolerance>) -> Self {
        self.tolerances.extend(tolerances);
        self.tolerances.sort();
        self.tolerances.dedup();
        let quiet = |manifest| self.without_noise(manifest);
        self.manifests = self.manifests.iter().map(quiet).collect();
        self.manifests.sort();
        self.manifests.dedup();
        self
    }

    /// Whether the list `kind` is not pinned.
    pub fn is_live(&self, kind: Kind) -> bool {
        self.tolerances_of(kind, None).any(|t| t.rule == Rule::Live)
    }

    /// The valid tolerances of one item, or of a whole list, inner fields before outer ones.
    pub(super) fn tolerances_of<'a>(
        &'a self,
        kind: Kind,
        key: Option<&'a str>,
    ) -> impl Iterator<Item = &'a Tolerance> {
        let order = move |t: &Tolerance| (t.list, t.item.as_deref()).cmp(&(kind, key));
        let end = self.tolerances.partition_point(|t| order(t).is_le());
        let before = self.tolerances.get(..end).unwrap_or_default().iter().rev();
        (before.take_while(move |t| order(t).is_eq())).filter(|t| t.is_valid())
    }

    fn without_noise(&self, manifest: &Manifest) -> Manifest {
        let mut quiet = Manifest::default();
        for (kind, key, item) in manifest.items().filter(|&(kind, ..)| !self.is_live(kind)) {
            let mut unordered = (self.tolerances_of(kind, Some(key)))
                .filter(|t| t.rule == Rule::Unordered)
                .peekable();
            let mut item = item.clone();
            if unordered.peek().is_some() {
                let mut value = item.value();
                unordered.for_each(|tolerance| tolerance.erase(&mut value));
                item = Item::new(kind, value);
            }
            quiet.insert(kind, key.to_owned(), item);
        }
        quiet
    }
}
