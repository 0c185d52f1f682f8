//! Reading what a server showed from a file.

use consent_proof::{json, text::visible};
use consent_verdict::subject::{
    self, Kind, Observation, Subject, SubjectError,
    manifest::{Tally, TooLarge, Unnamed},
};
use serde_json::Value;

use crate::protocol;

/// The largest snapshot file.
pub const MAX_BYTES: usize = subject::MAX_BYTES;

/// How far a snapshot may nest around its items.
const WRAPPING_DEPTH: usize = 6;

/// One server of a snapshot file.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    /// Its key, in a file of several servers.
    pub name: Option<String>,
    /// What the file holds of it.
    pub content: Content,
}

/// What a snapshot file holds of one server.
#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// Some of its lists.
    Observed {
        /// The package that the file names, if any.
        package: Option<String>,
        /// The lists.
        seen: Observation,
    },
    /// Our own output.
    Subject(Box<Subject>),
}

/// Why bytes are not a snapshot.
#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    /// Past [`MAX_BYTES`].
    #[error("the snapshot is over the limit of 64 MiB")]
    FileTooLarge,
    /// Nothing, as when the command that wrote it failed.
    #[error("the snapshot is empty; capture it again")]
    Empty,
    /// Not text.
    #[error("the snapshot is not valid UTF-8; save it as UTF-8")]
    Encoding,
    /// Not strict JSON.
    #[error("the snapshot is not valid JSON: {0}; it can have no comments or code fence")]
    Json(#[from] serde_json::Error),
    /// JSON of no known shape.
    #[error(
        "the snapshot has no `tools` list; save the result of `tools/list`, or run `consent capture`"
    )]
    Shape,
    /// A JSON-RPC error.
    #[error("the snapshot is an error reply, not a list; capture it again")]
    ErrorReply,
    /// One page of several.
    #[error("the snapshot has a `nextCursor`, so it is only one page; run `consent capture`")]
    Partial,
    /// A list that is not an array.
    #[error("`{}` is not an array", .0.name())]
    NotList(Kind),
    /// An item with no name.
    #[error(transparent)]
    Unnamed(#[from] Unnamed),
    /// Past the limits of a manifest.
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    /// A damaged subject.
    #[error(transparent)]
    Subject(#[from] SubjectError),
    /// A fault in one server of several.
    #[error("in the server `{}`: {}", visible(.0), .1)]
    Server(String, Box<SnapshotError>),
}

impl Snapshot {
    /// What each client saw.
    pub fn observations(&self) -> Vec<Observation> {
        match &self.content {
            Content::Observed { seen, .. } => vec![seen.clone()],
            Content::Subject(subject) => {
                (subject.manifests.iter().cloned().map(Observation::from)).collect()
            }
        }
    }

    /// The subject that the file holds or amounts to. `name` is its identity if it states none.
    pub fn subject(&self, name: &str) -> Subject {
        match &self.content {
            Content::Observed { package, seen } => {
                let identity = package.as_deref().unwrap_or(name).to_owned();
                Subject::new(identity, None, vec![seen.manifest.clone()])
            }
            Content::Subject(subject) => (**subject).clone(),
        }
    }
}

/// Reads a snapshot file: a `tools/list` result or its bare array, a whole JSON-RPC reply, an
/// object with several lists and an `initialize` result, a subject, or a map of names to these.
pub fn read(bytes: &[u8]) -> Result<Vec<Snapshot>, SnapshotError> {
    if bytes.len() > MAX_BYTES {
        return Err(SnapshotError::FileTooLarge);
    }
    let (text, _, damaged) = encoding_rs::UTF_8.decode(bytes);
    if damaged {
        return Err(SnapshotError::Encoding);
    } else if text.trim().is_empty() {
        return Err(SnapshotError::Empty);
    }
    let mut file = json::parse_nested(text.as_bytes(), json::MAX_DEPTH + WRAPPING_DEPTH)?;
    if is_one_server(&file) {
        let content = server(file)?;
        return Ok(vec![Snapshot {
            name: None,
            content,
        }]);
    }
    let wrapper = ["servers", "mcpServers"]
        .into_iter()
        .find(|&key| file.get(key).is_some_and(|inner| !is_one_server(inner)));
    let servers = wrapper.and_then(|key| file.get_mut(key).map(Value::take));
    match servers.unwrap_or(file) {
        Value::Object(servers) if servers.values().any(is_one_server) => (servers.into_iter())
            .map(|(name, value)| match server(value) {
                Ok(content) => Ok(Snapshot {
                    name: Some(name),
                    content,
                }),
                Err(error) => Err(SnapshotError::Server(name, error.into())),
            })
            .collect(),
        _ => Err(SnapshotError::Shape),
    }
}

fn is_one_server(value: &Value) -> bool {
    let has = |key, test: fn(&Value) -> bool| value.get(key).is_some_and(test);
    value.is_array()
        || has("jsonrpc", Value::is_string)
        || has("manifests", Value::is_array)
        || (Kind::LISTED.iter()).any(|kind| has(kind.name(), Value::is_array))
}

fn server(mut value: Value) -> Result<Content, SnapshotError> {
    if !is_one_server(&value) {
        return Err(SnapshotError::Shape);
    }
    if value.get("manifests").is_some() {
        let subject = Subject::parse(json::canonical(&value).as_bytes())?;
        return Ok(Content::Subject(subject.into()));
    }
    if value.is_array() {
        value = serde_json::json!({ "tools": value });
    } else if value.get("jsonrpc").is_some() {
        value = (value.get_mut("result").map(Value::take)).ok_or(SnapshotError::ErrorReply)?;
    }
    if value.get("nextCursor").is_some_and(|next| !next.is_null()) {
        return Err(SnapshotError::Partial);
    }
    let mut seen = Observation::default();
    for kind in Kind::LISTED {
        match value.get_mut(kind.name()).map(Value::take) {
            None | Some(Value::Null) => continue,
            Some(Value::Array(items)) => {
                (items.into_iter()).try_for_each(|item| seen.see(kind, item))?;
            }
            Some(_) => return Err(SnapshotError::NotList(kind)),
        }
        seen.complete.insert(kind);
    }
    if seen.complete.is_empty() {
        return Err(SnapshotError::Shape);
    }
    if let Some(opening) = value.get("initialize") {
        protocol::see_introduction(&mut seen, opening);
        // It records a whole session, so a list that it lacks is one that the server lacked.
        seen.complete.extend(Kind::LISTED);
    } else if value
        .get("serverInfo")
        .or(value.get("instructions"))
        .is_some()
    {
        protocol::see_introduction(&mut seen, &value);
    }
    let mut tally = Tally::default();
    (seen.manifest.items()).try_for_each(|(.., item)| tally.add(item.text().len()))?;
    let package = value.get("package").and_then(Value::as_str).map(Into::into);
    Ok(Content::Observed { package, seen })
}
