//! What a server shows a client: every item that can reach the model.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
};

use consent_proof::json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

/// The largest manifest, in bytes of canonical items.
pub const MAX_BYTES: usize = 16 << 20;
/// The most items in a manifest.
pub const MAX_ITEMS: usize = 10_000;

/// The key of a server's instructions in [`Kind::Server`].
pub const INSTRUCTIONS: &str = "instructions";
/// The key of a server's name and version in [`Kind::Server`].
pub const SERVER_INFO: &str = "serverInfo";

/// A list of a manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    /// What the server says of itself, under the keys `instructions` and `serverInfo`.
    Server,
    /// Tools, by name.
    Tools,
    /// Prompts, by name.
    Prompts,
    /// Resources, by URI.
    Resources,
    /// Resource templates, by URI template.
    ResourceTemplates,
    /// Skills with their files' digests, by URI.
    Skills,
    /// The digests of the `ui://` resources that tools name, by URI.
    Contents,
}

impl Kind {
    /// The kinds that a server lists, page by page.
    pub const LISTED: [Self; 5] = [
        Self::Tools,
        Self::Prompts,
        Self::Resources,
        Self::ResourceTemplates,
        Self::Skills,
    ];

    /// The list's name in a subject, and in the protocol where it has one.
    pub fn name(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources => "resources",
            Self::ResourceTemplates => "resourceTemplates",
            Self::Skills => "skills",
            Self::Contents => "contents",
        }
    }

    /// The field that tells the items of a protocol list apart.
    pub fn key_field(self) -> &'static str {
        match self {
            Self::Server | Self::Tools | Self::Prompts => "name",
            Self::Resources | Self::Skills | Self::Contents => "uri",
            Self::ResourceTemplates => "uriTemplate",
        }
    }
}

/// One whole item, held in canonical form, so that comparing two is comparing bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Item(#[cfg_attr(feature = "schemas", schemars(with = "Value"))] Box<RawValue>);

impl Item {
    /// Makes `value` canonical, without the volatile fields of its kind.
    #[expect(clippy::expect_used, reason = "canonical text is JSON")]
    pub fn new(kind: Kind, mut value: Value) -> Self {
        match (kind, value.as_object_mut()) {
            (Kind::Tools, Some(tool)) => each_schema_of(tool, sort_required),
            (Kind::Resources, Some(resource)) => {
                resource.remove("size");
                if let Some(Value::Object(annotations)) = resource.get_mut("annotations") {
                    annotations.remove("lastModified");
                }
            }
            _ => {}
        }
        // serde_json refuses an object that opens with its reserved key, however that is spelled.
        let quoted = |_| serde_json::value::to_raw_value(&json::canonical(&value));
        let text = RawValue::from_string(json::canonical(&value)).or_else(quoted);
        Self(text.expect("canonical JSON"))
    }

    /// The canonical text.
    pub fn text(&self) -> &str {
        self.0.get()
    }

    /// The item as a JSON value.
    pub fn value(&self) -> Value {
        json::parse(self.text().as_bytes()).unwrap_or_default()
    }
}

impl PartialEq for Item {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl Eq for Item {}

impl PartialOrd for Item {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Item {
    fn cmp(&self, other: &Self) -> Ordering {
        self.text().cmp(other.text())
    }
}

type Keywords = serde_json::Map<String, Value>;

fn sort_required(schema: &mut Keywords) {
    if let Some(Value::Array(names)) = schema.get_mut("required")
        && names.iter().all(Value::is_string)
    {
        names.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
    }
}

/// Sorts each `enum` of `tool`, as many servers make one from a set. One that has a list of labels
/// beside it, such as `enumNames`, keeps its order.
pub(super) fn sort_enums(tool: &mut Keywords) {
    each_schema_of(tool, |schema| {
        let related = schema
            .keys()
            .filter(|key| key.to_ascii_lowercase().contains("enum"));
        if related.count() == 1
            && let Some(Value::Array(values)) = schema.get_mut("enum")
        {
            values.sort_by_cached_key(json::canonical);
        }
    });
}

fn each_schema_of(tool: &mut Keywords, change: fn(&mut Keywords)) {
    for field in ["inputSchema", "outputSchema"] {
        if let Some(schema) = tool.get_mut(field) {
            each_schema(schema, change);
        }
    }
}

/// Applies `change` to `schema` and its subschemas, but never to data such as a `default`.
fn each_schema(schema: &mut Value, change: fn(&mut Keywords)) {
    let descend = |inner: &mut Value| each_schema(inner, change);
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(descend),
        Value::Object(keywords) => {
            change(keywords);
            for (keyword, value) in keywords {
                match (keyword.as_str(), value) {
                    (
                        "properties" | "patternProperties" | "$defs" | "definitions"
                        | "dependentSchemas" | "dependencies",
                        Value::Object(schemas),
                    ) => schemas.values_mut().for_each(descend),
                    (
                        "items"
                        | "prefixItems"
                        | "additionalItems"
                        | "unevaluatedItems"
                        | "contains"
                        | "additionalProperties"
                        | "unevaluatedProperties"
                        | "propertyNames"
                        | "allOf"
                        | "anyOf"
                        | "oneOf"
                        | "not"
                        | "if"
                        | "then"
                        | "else"
                        | "contentSchema",
                        inner,
                    ) => descend(inner),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

/// Every item of a server, by list and key. An empty list is left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Manifest(BTreeMap<Kind, BTreeMap<String, Item>>);

impl Manifest {
    /// Adds an item, and returns the one that had its key.
    pub fn insert(&mut self, kind: Kind, key: String, item: Item) -> Option<Item> {
        self.0.entry(kind).or_default().insert(key, item)
    }

    /// The item of `kind` that has `key`.
    pub fn get(&self, kind: Kind, key: &str) -> Option<&Item> {
        self.0.get(&kind)?.get(key)
    }

    /// The items of one list, by key.
    pub fn list(&self, kind: Kind) -> impl Iterator<Item = (&str, &Item)> {
        let items = self.0.get(&kind).into_iter().flatten();
        items.map(|(key, item)| (key.as_str(), item))
    }

    /// Every item, by list and key.
    pub fn items(&self) -> impl Iterator<Item = (Kind, &str, &Item)> {
        let kinds = self.0.keys();
        kinds.flat_map(|&kind| self.list(kind).map(move |(key, item)| (kind, key, item)))
    }

    /// Puts `items` in place of the list `kind`, and returns what was there.
    pub fn replace(&mut self, kind: Kind, items: BTreeMap<String, Item>) -> BTreeMap<String, Item> {
        let old = self.0.remove(&kind);
        if !items.is_empty() {
            self.0.insert(kind, items);
        }
        old.unwrap_or_default()
    }

    pub(super) fn make_canonical(&mut self) -> Result<(), serde_json::Error> {
        self.0.retain(|_, items| !items.is_empty());
        for (&kind, items) in &mut self.0 {
            for item in items.values_mut() {
                *item = Item::new(kind, json::parse(item.text().as_bytes())?);
            }
        }
        Ok(())
    }
}

/// What one client has seen of a server, which may be only a part.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observation {
    /// The items seen.
    pub manifest: Manifest,
    /// The lists that were seen to their end, so that an item not in them is missing.
    pub complete: BTreeSet<Kind>,
    /// The keys that two different items of one list shared.
    pub repeated: BTreeSet<(Kind, String)>,
}

impl From<Manifest> for Observation {
    /// What a client sees when it reads every list of a server that shows `manifest`.
    fn from(manifest: Manifest) -> Self {
        let lists = Kind::LISTED.into_iter().chain([Kind::Server]);
        Self {
            manifest,
            complete: lists.collect(),
            repeated: BTreeSet::new(),
        }
    }
}

/// Counts items against the limits of a manifest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    items: usize,
    bytes: usize,
}

/// A manifest past [`MAX_ITEMS`] or [`MAX_BYTES`].
#[derive(Debug, thiserror::Error)]
#[error("the manifest is over the limit of 10,000 items or 16 MiB")]
pub struct TooLarge;

impl Tally {
    /// Counts one item of `bytes`.
    pub fn add(&mut self, bytes: usize) -> Result<(), TooLarge> {
        self.items += 1;
        self.bytes += bytes;
        let fits = self.items <= MAX_ITEMS && self.bytes <= MAX_BYTES;
        if fits { Ok(()) } else { Err(TooLarge) }
    }
}

/// An item that lacks the field that names it.
#[derive(Debug, thiserror::Error)]
#[error("an item in `{}` has no string `{}`", .0.name(), .0.key_field())]
pub struct Unnamed(pub Kind);

impl Observation {
    /// Notes one item of a protocol list.
    pub fn see(&mut self, kind: Kind, value: Value) -> Result<(), Unnamed> {
        let key = value.get(kind.key_field()).and_then(Value::as_str);
        let key = key.ok_or(Unnamed(kind))?.to_owned();
        self.note(kind, key, Item::new(kind, value));
        Ok(())
    }

    /// Notes `item` under `key`.
    pub fn note(&mut self, kind: Kind, key: String, item: Item) {
        match self.manifest.get(kind, &key) {
            // A client that takes either copy has the same item.
            Some(first) if *first == item => return,
            Some(_) => _ = self.repeated.insert((kind, key.clone())),
            None => {}
        }
        self.manifest.insert(kind, key, item);
    }

    /// Exchanges all that it and `other` hold of the list `kind`.
    pub fn swap(&mut self, other: &mut Self, kind: Kind) {
        let own = self.manifest.replace(kind, BTreeMap::new());
        (self.manifest).replace(kind, other.manifest.replace(kind, own));
        let (own, theirs) = (self.complete.remove(&kind), other.complete.remove(&kind));
        self.complete.extend(theirs.then_some(kind));
        other.complete.extend(own.then_some(kind));
        let split = |seen: &mut Self| -> (BTreeSet<_>, BTreeSet<_>) {
            let repeated = std::mem::take(&mut seen.repeated).into_iter();
            repeated.partition(|(list, _)| *list == kind)
        };
        let ((own, own_rest), (theirs, their_rest)) = (split(self), split(other));
        (self.repeated, other.repeated) = (&own_rest | &theirs, &their_rest | &own);
    }

    /// The complete list `tools`, as in a `tools/list` result.
    pub fn of_tools(tools: impl IntoIterator<Item = Value>) -> Result<Self, Unnamed> {
        let mut observation = Self::default();
        for tool in tools {
            observation.see(Kind::Tools, tool)?;
        }
        observation.complete.insert(Kind::Tools);
        Ok(observation)
    }
}
