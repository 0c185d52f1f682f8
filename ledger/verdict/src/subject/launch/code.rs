//! A server's own code in a recorded launch, and how it is compared with what was measured.
//!
//! `Launch::files` has one digest for each path. Format 2 adds [`Code`], whose trees list each file
//! of a folder, so that a difference can name the file.

use std::collections::{BTreeMap, BTreeSet};

use consent_proof::{Digest, Principal};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Launch, LiveLaunch};

/// A switch of branches can change thousands of files, and a report has no room for them all.
const MAX_NAMED_IN_A_TREE: usize = 20;

/// The digest of each source in a folder, by its path from there.
pub type Tree = BTreeMap<String, Digest>;

/// What format 2 records of a server's own code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
    /// The files that each start writes differently, which are not compared.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub volatile: BTreeSet<String>,
    /// Who is writing the server, and may run it with other code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<Author>,
}

/// The one principal for whom a server's code may change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Author {
    /// Their name.
    pub principal: Principal,
    /// The config files, which stay bound for them too.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub except: BTreeSet<String>,
}

/// Whose rules an env file is read by.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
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
    /// Whether format 1 can hold it.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The path by which differences, reviews and [`Code::generated`] name a file of a tree.
pub fn path_in_tree(root: &str, name: &str) -> String {
    format!("{}{name}", root.strip_prefix("./").unwrap_or(root))
}

impl Launch {
    /// The digest at each bound path, with the files of the trees among them.
    pub fn bound_files(&self) -> BTreeMap<String, Digest> {
        let mut all = self.files.clone();
        for (root, tree) in &self.code.trees {
            all.extend((tree.iter()).map(|(name, digest)| (path_in_tree(root, name), *digest)));
        }
        all
    }

    /// Whether `field`, one of [`Launch::differences`], is code that `principal` may change.
    pub fn tolerates(&self, principal: &Principal, field: &str) -> bool {
        match (&self.code.author, field.strip_prefix("files.")) {
            (Some(author), Some(path)) => {
                author.principal == *principal && !author.except.contains(path)
            }
            _ => false,
        }
    }

    /// The fields of the files that were changed, added or removed.
    pub(super) fn changed_files(&self, live: &LiveLaunch) -> Vec<String> {
        let mut changed = BTreeSet::new();
        let mut unapproved = live.files.clone();
        for (path, approved) in &self.files {
            let here = live.places.expand(path).unwrap_or_default();
            let found = unapproved.remove(&here).map(Some);
            match found.or(live.measured.files.get(&here).copied()) {
                Some(found) if self.accepts(path, Some(approved), found.as_ref()) => {}
                _ => _ = changed.insert(path.clone()),
            }
        }
        let added = unapproved.keys().map(|path| live.places.abbreviate(path));
        changed.extend(added.filter(|path| !self.code.volatile.contains(path)));

        for path in &self.code.absent {
            let here = live.places.expand(path).unwrap_or_default();
            if live.measured.files.get(&here) != Some(&None) {
                changed.insert(path.clone());
            }
        }
        for (root, approved) in &self.code.trees {
            let here = live.places.expand(root).unwrap_or_default();
            let Some(found) = live.measured.trees.get(&here) else {
                changed.insert(root.clone());
                continue;
            };
            let added = found.keys().filter(|name| !approved.contains_key(*name));
            let mut differing = (approved.keys().chain(added))
                .filter(|name| approved.get(*name) != found.get(*name))
                .map(|name| {
                    (
                        path_in_tree(root, name),
                        approved.get(name),
                        found.get(name),
                    )
                })
                .filter(|(path, approved, found)| !self.accepts(path, *approved, *found))
                .map(|(path, ..)| path);
            changed.extend(differing.by_ref().take(MAX_NAMED_IN_A_TREE));
            if differing.next().is_some() {
                changed.insert(root.clone());
            }
        }
        changed.iter().map(|path| format!("files.{path}")).collect()
    }

    fn accepts(&self, path: &str, approved: Option<&Digest>, found: Option<&Digest>) -> bool {
        approved == found
            || self.code.volatile.contains(path)
            || found.is_none() && self.code.generated.contains(path)
    }
}
