//! Differences that a reviewer has accepted as noise.
//!
//! As text, a tolerance is `RULE:LIST[/ITEM[#POINTER]]`, as in `subset:tools` or
//! `unordered:tools/search#/inputSchema/properties/fields/default`.

use std::{fmt, str::FromStr};

use consent_proof::{Expected, Format, json};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Item, Kind, Manifest, Subject, manifest::SERVER_INFO};

/// The longest version that [`Rule::Live`] lets a server report.
const MAX_VERSION_BYTES: usize = 64;
/// The longest text that [`Rule::Varies`] lets reach a client with no guard.
const MAX_VARYING_BYTES: usize = 128;

/// The fields of `serverInfo` that may vary.
const LABELS: [&str; 3] = ["/name", "/title", VERSION];
const VERSION: &str = "/version";

/// One accepted difference, in one field or list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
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
    /// The server's name, title or version may be another. A guard serves the approved one.
    Varies,
    /// A list other than the tools is not pinned, and a guard serves none of it.
    Unserved,
}

impl Rule {
    /// The rule's name in a subject and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unordered => "unordered",
            Self::Frozen => "frozen",
            Self::Subset => "subset",
            Self::Live => "live",
            Self::Varies => "varies",
            Self::Unserved => "unserved",
        }
    }
}

impl FromStr for Rule {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        serde_json::from_value(text.into())
            .map_err(|_| Expected("a rule: unordered, frozen, subset, live, varies or unserved"))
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

    /// The one for a server that reports another version after each deployment.
    pub fn of_version() -> Self {
        Self {
            list: Kind::Server,
            item: Some(SERVER_INFO.into()),
            field: VERSION.into(),
            rule: Rule::Varies,
        }
    }

    /// The earliest format of a ledger that has its rule.
    pub fn format(&self) -> Format {
        Format::needed(matches!(self.rule, Rule::Varies | Rule::Unserved))
    }

    /// The nearest to it in a ledger of `format`. Format 1 has `live` for a version that varies,
    /// which covers fewer and passes them on, and `frozen` for a name, which needs a guard.
    #[must_use]
    pub fn in_format(self, format: Format) -> Self {
        let rule = match (self.rule, format, self.field.as_str()) {
            (Rule::Live, Format::Two, VERSION) => Rule::Varies,
            (Rule::Varies, Format::One, VERSION) => Rule::Live,
            (Rule::Varies, Format::One, _) => Rule::Frozen,
            (rule, ..) => rule,
        };
        Self { rule, ..self }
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
                (Kind::Resources, None, "") | (Kind::Server, Some(SERVER_INFO), VERSION)
            ),
            Rule::Varies => {
                self.list == Kind::Server && item == Some(SERVER_INFO) && LABELS.contains(&field)
            }
            Rule::Unserved => {
                item.is_none()
                    && field.is_empty()
                    && self.list != Kind::Tools
                    && Kind::LISTED.contains(&self.list)
            }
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
            Rule::Varies if field.is_string() => *field = "".into(),
            Rule::Live | Rule::Subset | Rule::Varies | Rule::Unserved => {}
        }
    }
}

/// A live version reaches the client unreviewed, so it must have no room for a sentence.
fn is_version(text: &str) -> bool {
    text.len() <= MAX_VERSION_BYTES
        && (text.bytes()).all(|b| b.is_ascii_alphanumeric() || b".+-_:".contains(&b))
}

/// Whether `live` may stand for `approved` where no guard replaces it: it has no more words, and
/// nothing in it could hide from a reader.
pub(super) fn is_like(live: &str, approved: &str) -> bool {
    let words = |text: &str| text.split_whitespace().count();
    live == approved
        || live.len() <= MAX_VARYING_BYTES
            && words(live) <= words(approved).max(1)
            && live
                .chars()
                .all(|c| c.is_ascii_graphic() || approved.contains(c))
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
             `live:resources`, `varies` on `server/serverInfo#/name`, `#/title` or `#/version`, \
             or `unserved` on a list other than the tools",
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
        if self.is_live(Kind::Resources) {
            let unserved = Tolerance::of_list(Rule::Unserved, Kind::Resources);
            self.tolerances.retain(|tolerance| *tolerance != unserved);
        }
        let quiet = |manifest| self.without_noise(manifest);
        self.manifests = self.manifests.iter().map(quiet).collect();
        let first = self.versions(Kind::Server, SERVER_INFO).next().cloned();
        self.labelled_as(first.as_ref())
    }

    /// With the name and version of `earlier` wherever these may vary, so that a new deployment
    /// alone gives no new digest.
    #[must_use]
    pub fn keeping_labels_of(self, earlier: &Self) -> Self {
        self.labelled_as(earlier.versions(Kind::Server, SERVER_INFO).next())
    }

    fn labelled_as(mut self, model: Option<&Item>) -> Self {
        let model = model.map_or(Value::Null, Item::value);
        let varying = self.tolerances_of(Kind::Server, Some(SERVER_INFO));
        let fields = Vec::from_iter(
            varying
                .filter(|t| t.rule == Rule::Varies)
                .map(|t| t.field.clone()),
        );
        for manifest in &mut self.manifests {
            let Some(mut info) = manifest.get(Kind::Server, SERVER_INFO).map(Item::value) else {
                continue;
            };
            for field in &fields {
                if let (Some(own @ Value::String(_)), Some(text @ Value::String(_))) =
                    (info.pointer_mut(field), model.pointer(field))
                {
                    own.clone_from(text);
                    manifest.insert(
                        Kind::Server,
                        SERVER_INFO.into(),
                        Item::new(Kind::Server, info.clone()),
                    );
                }
            }
        }
        self.manifests.sort();
        self.manifests.dedup();
        self
    }

    /// Why `tolerance` could have no effect on this subject, if so.
    pub fn why_idle(&self, tolerance: &Tolerance) -> Option<&'static str> {
        let Tolerance {
            list,
            item,
            field,
            rule,
        } = tolerance;
        let Some(key) = item else {
            let is_empty = self
                .manifests
                .iter()
                .all(|m| m.list(*list).next().is_none());
            return (*rule == Rule::Subset && is_empty).then_some("that list is empty");
        };
        let items = Vec::from_iter(self.versions(*list, key).map(Item::value));
        let values = Vec::from_iter(items.iter().filter_map(|item| item.pointer(field)));
        let none_is = |fits: fn(&Value) -> bool| !values.iter().copied().any(fits);
        match rule {
            _ if items.is_empty() => Some("the server shows no such item"),
            _ if values.is_empty() => Some("the item has no such field"),
            Rule::Unordered
                if none_is(|v| {
                    v.is_array() || v.as_str().is_some_and(|text| text.contains(','))
                }) =>
            {
                Some("that field is neither an array nor a text with commas")
            }
            Rule::Varies if none_is(Value::is_string) => Some("that field is not a text"),
            Rule::Live if none_is(|v| v.as_str().is_some_and(is_version)) => Some(
                "`live` covers only a version of up to 64 letters, digits and `.+-_:`; in format 2, `varies` covers any",
            ),
            _ => None,
        }
    }

    /// Whether it has `tolerance`, or one that does as well for it.
    pub fn tolerates(&self, tolerance: &Tolerance) -> bool {
        let older = tolerance.clone().in_format(Format::One);
        self.tolerances.contains(tolerance)
            || older.rule == Rule::Live
                && self.tolerances.contains(&older)
                && self.why_idle(&older).is_none()
    }

    /// Whether the list `kind` is not pinned, be it live or unserved.
    pub fn is_unpinned(&self, kind: Kind) -> bool {
        self.tolerances_of(kind, None)
            .any(|t| matches!(t.rule, Rule::Live | Rule::Unserved))
    }

    /// Whether the list `kind` is served, though not pinned.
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
        for (kind, key, item) in manifest
            .items()
            .filter(|&(kind, ..)| !self.is_unpinned(kind))
        {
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
