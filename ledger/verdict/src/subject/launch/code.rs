//! A server's own code in a recorded launch.
//!
//! `Launch::files` has one digest for each path. Format 2 adds [`Code`], whose trees list each file
//! of a folder, so that a difference can name the file.

use std::collections::{BTreeMap, BTreeSet};

use consent_proof::{Digest, Principal};
use serde::{Deserialize, Serialize};

/// In `FOLDER<dependency NAME>`, a bound path that stands for where that folder's import of NAME leads.
pub const DEPENDENCY_MARK: &str = "<dependency ";

/// The digest of each source in a folder, by its path from there.
pub type Tree = BTreeMap<String, Digest>;

/// What format 2 records of a server's own code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Code {
    /// The folders that must hold exactly these sources, by a path that ends in `/`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub trees: BTreeMap<String, Tree>,
    /// The files that an import would find first, and that must not appear.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub absent: BTreeSet<String>,
    /// The env files that the code reads. Their variables are among the launch's helpers.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env_files: BTreeMap<String, EnvReader>,
    /// The files that a start writes, which may be missing before it.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub generated: BTreeSet<String>,
    /// The files that each start writes differently, and the folders that the server works on, which are not compared.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub volatile: BTreeSet<String>,
    /// Who is writing the server, and may run it with other code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<Author>,
}

/// The one principal for whom a server's code may change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Author {
    /// Their name.
    pub principal: Principal,
    /// The config files, which stay bound for them too.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub except: BTreeSet<String>,
}

/// Whose rules an env file is read by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum EnvReader {
    /// Node's `--env-file` and the `dotenv` package, which the clients use too.
    Node,
    /// uv's `--env-file`.
    Uv,
    /// A container engine, for which quotes and `#` are part of a value.
    Container,
    /// Any other program. Whatever some reader could act on is kept.
    Other,
}

impl Code {
    /// Whether the file of a tree at `path` is left out of each comparison.
    pub(super) fn excuses(&self, path: &str) -> bool {
        let holds = |it: &String| it == path || it.ends_with('/') && path.starts_with(it);
        self.volatile.iter().any(holds)
    }

    /// Whether format 1 can hold it.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The path by which differences, reviews and [`Code::generated`] name a file of a tree.
pub fn path_in_tree(root: &str, name: &str) -> String {
    format!("{}{name}", root.strip_prefix("./").unwrap_or(root))
}
