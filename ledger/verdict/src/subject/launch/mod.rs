//! How a server starts, as recorded: everything that decides what runs, and no secret.

mod code;
mod code_matching;
mod connection;
mod credential;
mod escapes;
mod live;
mod lock;
mod login;
mod matching;
mod measure;
mod names;
mod package;
mod personal;
mod places;
mod plain;
mod record;
mod record_code;
mod scrub;
mod seal;
mod secrets;
mod slot;
mod spelling;
mod sweep;
mod syntax;
#[cfg(test)]
mod tests;
mod unseen;
mod value;

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

pub use self::{
    code::{Author, Code, DEPENDENCY_MARK, EnvReader, Tree, path_in_tree},
    live::{
        Configs, Exported, LiveLaunch, Measured, Own, Proposal, Roots, ServedFolder, Target,
        Unreadable, Variables, View, redact,
    },
    lock::{Lock, Locked},
    names::{decides_code, words},
    package::{LOCAL_COPY, LivePackage, NEVER_APPROVED, Package, python_name},
    personal::may_hold_code,
    places::Places,
    record::Choices,
    record_code::ENTRY_UNBOUND,
    scrub::Scrubber,
    seal::{Argon2Sealer, Salt, Sealer},
    slot::{NarrowError, Slot, SlotKind},
    unseen::SEALED_UNASKED,
    value::{LiveValue, Piece, Reference, State},
};
use consent_proof::Digest;

/// The source of an open part that each user writes out in their own config.
const LITERAL: &str = "literal";
/// Begins the source of an open part that stands for a reference with no value.
const UNSET_MARK: &str = "unset ";
/// Comes between an open part's source and the seal of that reference's default.
const DEFAULT_MARK: &str = " else ";

/// A recorded launch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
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
    /// The code and config files that it names, by path. A path that ends in `/` is a root.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, Digest>,
    /// Each file of its own code, in format 2.
    #[serde(skip_serializing_if = "Code::is_empty")]
    pub code: Code,
    /// The package that it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<Package>,
    /// The URLs from which its runner fetches code, and the packages that they held at its review,
    /// as `npm:NAME@VERSION`, sorted. Only blocks read this.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fetches: Vec<String>,
    /// The tools that a client may call without asking; `*` stands for all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub auto_approve: Vec<String>,
    /// What can still change without changing this launch.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unpinned: Vec<String>,
}

/// How client and server talk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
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

impl Transport {
    /// The transport of a URL that comes with none.
    pub fn of_url(url: &str) -> Self {
        let path = url.split('?').next().unwrap_or_default();
        match path.trim_end_matches('/').ends_with("/sse") {
            true => Self::Sse,
            false => Self::Http,
        }
    }
}

/// A recorded value. With no parts, it is a variable that is declared to be unset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Parts(pub Vec<Part>);

/// A piece of a recorded value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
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
    /// Matches what each person fills in, and has pinned on their machine.
    Slot(Slot),
}

/// A folder that differs from machine to machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// The user's home.
    Home,
    /// The project's root.
    Project,
}

/// Where a value stands in a launch. It is shown as the field's path, such as `args[1]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Position<'a> {
    /// The program.
    Command,
    /// An argument.
    Arg(usize),
    /// A declared variable.
    Env(&'a str),
    /// The working directory.
    Cwd,
    /// The endpoint.
    Url,
    /// A header.
    Header(&'a str),
    /// A helper.
    Helper(&'a str),
}

/// Lists the values of a [`Launch`] or a [`LiveLaunch`], which name their fields alike.
macro_rules! positions {
    ($launch:expr) => {{
        let launch = $launch;
        let args = launch.args.iter().enumerate();
        (launch
            .command
            .iter()
            .map(|value| (Position::Command, value)))
        .chain(args.map(|(index, value)| (Position::Arg(index), value)))
        .chain(
            launch
                .env
                .iter()
                .map(|(k, value)| (Position::Env(k), value)),
        )
        .chain(launch.cwd.iter().map(|value| (Position::Cwd, value)))
        .chain(launch.url.iter().map(|value| (Position::Url, value)))
        .chain(launch.headers.iter().map(|(k, v)| (Position::Header(k), v)))
        .chain(launch.helpers.iter().map(|(k, v)| (Position::Helper(k), v)))
    }};
}

impl Launch {
    /// Every value, with its position.
    pub fn values(&self) -> impl Iterator<Item = (Position<'_>, &Parts)> {
        positions!(self)
    }

    /// Whether it holds the seal of a secret, or of a reference's default.
    pub fn has_seals(&self) -> bool {
        let mut parts = self.values().flat_map(|(_, parts)| &parts.0);
        parts.any(|part| match part {
            Part::Open(source) => source.contains(DEFAULT_MARK),
            _ => matches!(part, Part::Sealed(_)),
        })
    }
}

impl LiveLaunch {
    /// Every value, with its position.
    pub fn values(&self) -> impl Iterator<Item = (Position<'_>, &LiveValue)> {
        positions!(self)
    }
}

impl Part {
    /// Whether the record leaves this part's text out.
    pub fn is_hidden(&self) -> bool {
        matches!(self, Self::Sealed(_) | Self::Open(_) | Self::Slot(_))
    }
}

impl Position<'_> {
    /// Whether a guard cannot see this position.
    fn is_only_in_config(self) -> bool {
        matches!(self.reading(), Self::Helper(_))
    }

    /// The kind of position whose rules apply: a helper named `env.NAME` is read as that variable.
    fn reading(self) -> Self {
        match self {
            Self::Helper(name) => name.strip_prefix("env.").map_or(self, Self::Env),
            _ => self,
        }
    }
}

impl fmt::Display for Position<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command => f.write_str("command"),
            Self::Arg(index) => write!(f, "args[{index}]"),
            Self::Env(name) => write!(f, "env.{name}"),
            Self::Cwd => f.write_str("cwd"),
            Self::Url => f.write_str("url"),
            Self::Header(name) => write!(f, "headers.{name}"),
            Self::Helper(name) => write!(f, "helpers.{name}"),
        }
    }
}

impl fmt::Display for Parts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("<unset>");
        }
        self.0.iter().try_for_each(|part| match part {
            Part::Text(text) => f.write_str(text),
            Part::Sealed(hash) => write!(f, "<sealed {hash:.8}>"),
            Part::Open(source) => match source.split_once(DEFAULT_MARK) {
                Some((source, hash)) => write!(f, "<open {source}, else sealed {hash:.8}>"),
                None => write!(f, "<open {source}>"),
            },
            Part::Slot(slot) => slot.fmt(f),
            Part::Place(place) => f.write_str(place.mark()),
        })
    }
}
