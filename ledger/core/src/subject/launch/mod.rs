//! How a server starts, as recorded: everything that decides what runs, and no secret.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Digest;

/// A recorded launch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Launch {
    /// How client and server talk.
    pub transport: Transport,
    /// The program.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Parts>,
    /// Its arguments, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<Parts>,
    /// The declared variables.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, Parts>,
    /// The declared working directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<Parts>,
    /// A remote server's endpoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<Parts>,
    /// The headers sent to it, by lower-case name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, Parts>,
    /// Anything else in the config that runs code or carries a credential, by its key there.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub helpers: BTreeMap<String, Parts>,
    /// The code and config files that it names, by path.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, Digest>,
    /// The package that it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<Package>,
    /// The tools that a client may call without asking; `*` stands for all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub auto_approve: Vec<String>,
    /// What can still change without changing this launch.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unpinned: Vec<String>,
}

/// How client and server talk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    /// A child process's standard input and output.
    #[default]
    Stdio,
    /// Streamable HTTP.
    Http,
    /// The older HTTP with server-sent events.
    Sse,
}

/// A package, at the exact version that was reviewed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Package {
    /// `npm`, `pypi` or `oci`.
    pub registry: String,
    /// Its name there.
    pub name: String,
    /// Its version, or an image's digest.
    pub version: String,
}

/// A recorded value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Parts(pub Vec<Part>);

/// A piece of a recorded value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Part {
    /// Matches equal text.
    Text(String),
    /// Matches the one secret that has this Argon2id hash.
    Sealed(String),
    /// Matches each user's own credential, from this source: a reference's name, or `literal`.
    Open(String),
    /// Matches that folder on each machine.
    Place(Place),
}

/// A folder that differs from machine to machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// The user's home.
    Home,
    /// The project's root.
    Project,
}

impl fmt::Display for Parts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| match part {
            Part::Text(text) => f.write_str(text),
            Part::Sealed(hash) => write!(f, "<sealed {hash:.8}>"),
            Part::Open(source) => write!(f, "<open {source}>"),
            Part::Place(Place::Home) => f.write_str("<home>"),
            Part::Place(Place::Project) => f.write_str("<project>"),
        })
    }
}
