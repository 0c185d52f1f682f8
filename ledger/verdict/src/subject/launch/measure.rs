//! Reading the paths that an approval names, which are not known until it has been looked up.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use consent_proof::{Digest, text::visible};

use super::{Code, EnvReader, Launch, LiveLaunch, LiveValue, Tree};

/// The files of the machine that a launch would run on. Paths start from its working directory.
pub trait Roots: fmt::Debug + Send + Sync {
    /// The digest of the file, or of the sources in the folder, at `path`, if there is one.
    fn digest(&self, path: &str) -> Result<Option<Digest>, Unreadable>;

    /// The sources at `path`. A folder that is not there has none.
    fn tree(&self, path: &str) -> Result<Tree, Unreadable>;

    /// The variables in the env file at `path`. A file that is not there has none.
    fn variables(&self, path: &str, reader: EnvReader) -> Result<Variables, Unreadable>;

    /// Follows `live` to its code. The `kept` paths are bound in any case, and with `only_kept`
    /// they are the only folders.
    fn propose(&self, live: &LiveLaunch, kept: &[String], only_kept: bool) -> Proposal;
}

/// Names and values, in a file's order.
pub type Variables = Vec<(String, LiveValue)>;

/// What a new record should bind, beside the files that the launch itself names.
#[derive(Clone, Debug, Default)]
pub struct Proposal {
    /// The paths that get one digest.
    pub files: BTreeSet<String>,
    /// The folders that get a digest for each file.
    pub trees: BTreeSet<String>,
    /// The files that would take the place of an import.
    pub absent: BTreeSet<String>,
    /// The env files that scripts or the code read.
    pub env_files: BTreeMap<String, EnvReader>,
    /// The bound files that are configuration rather than code.
    pub configs: BTreeSet<String>,
    /// What was seen and cannot be bound.
    pub unpinned: Vec<String>,
}

/// What has been read, by path on this machine.
#[derive(Clone, Debug, Default)]
pub struct Measured {
    pub(super) files: BTreeMap<String, Option<Digest>>,
    pub(super) trees: BTreeMap<String, Tree>,
    env_files: BTreeMap<(String, EnvReader), Variables>,
}

/// A path that an approval must cover is there, but could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("could not read {}: {}", visible(.path), visible(.cause))]
pub struct Unreadable {
    /// The path, as the launch or its approval names it.
    pub path: String,
    /// What went wrong.
    pub cause: String,
}

impl LiveLaunch {
    /// Reads the paths that the `approved` launches name, each once in this launch's life. Call it
    /// before [`Launch::differences`], which takes a path that was never measured for a change.
    pub fn measure<'a>(
        &mut self,
        approved: impl IntoIterator<Item = &'a Launch>,
    ) -> Result<(), Unreadable> {
        let approved = Vec::from_iter(approved);
        for launch in &approved {
            self.measure_credentials(launch);
        }
        let Some(disk) = &self.disk else {
            return Ok(());
        };
        let (known, here) = (&mut self.measured, |path: &String| self.places.expand(path));
        for launch in approved {
            for path in launch.files.keys().chain(&launch.code.absent).filter_map(here) {
                if !self.files.contains_key(&path) && !known.files.contains_key(&path) {
                    known.files.insert(path.clone(), disk.digest(&path)?);
                }
            }
            for root in launch.code.trees.keys().filter_map(here) {
                if !known.trees.contains_key(&root) {
                    known.trees.insert(root.clone(), disk.tree(&root)?);
                }
            }
            for (path, reader) in &launch.code.env_files {
                if let Some(path) = here(path)
                    && !known.env_files.contains_key(&(path.clone(), *reader))
                {
                    let variables = disk.variables(&path, *reader)?;
                    known.env_files.insert((path, *reader), variables);
                }
            }
        }
        Ok(())
    }

    /// This launch with the variables of the env files in `code`, if it names any, in place of those
    /// that it has; `None` unless each of those files was measured.
    pub(super) fn with_env_files(&self, code: &Code) -> Option<Cow<'_, Self>> {
        let mut live = Cow::Borrowed(self);
        if !code.env_files.is_empty() {
            live.to_mut()
                .helpers
                .retain(|name, _| !name.starts_with("env."));
        }
        for (path, reader) in &code.env_files {
            let file = (self.places.expand(path)?, *reader);
            for (name, value) in self.measured.env_files.get(&file)? {
                let helper = live.to_mut().helpers.entry(format!("env.{name}"));
                let held = helper.or_insert_with(|| value.clone());
                // Which of two files wins is up to the code, so both values are bound.
                if held.expose() != value.expose() {
                    held.pieces.extend(LiveValue::from("\n").pieces);
                    held.pieces.extend(value.pieces.iter().cloned());
                }
            }
        }
        Some(live)
    }
}
