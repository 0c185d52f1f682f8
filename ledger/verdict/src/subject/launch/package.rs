//! The package that a launch runs: as recorded, as it is asked for, and how the two are compared.

use serde::{Deserialize, Serialize};

use super::lock::Lock;

/// Begins the override which says that a launch means the project's own copy, by its path.
pub const LOCAL_COPY: &str = "a local copy at ";
/// Begins an override that is never recorded, so that a launch with no guard always fails on it.
pub const NEVER_APPROVED: &str = "the project's ";

/// A package, at the exact version that was reviewed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Package {
    /// `npm`, `pypi` or `oci`.
    pub registry: String,
    /// Its name there.
    pub name: String,
    /// Its version, or an image's digest.
    pub version: String,
    /// The project's settings and local copies that change where it comes from, sorted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<String>,
    /// The bytes of this release. An image needs none, and a request or a subject of the profile
    /// `consent/1` has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<Lock>,
}

/// The package that a live launch asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LivePackage {
    /// `npm`, `pypi` or `oci`.
    pub registry: String,
    /// Its name there.
    pub name: String,
    /// The version that would run; `None` while a floating one is unresolved.
    pub version: Option<String>,
    /// Whoever starts it will ask for the approved version, so a floating one needs no resolving.
    pub held: bool,
    /// The settings and local copies that change where it comes from, sorted. What a guard
    /// starts has none, as none applies.
    pub overrides: Vec<String>,
    /// What its lock must answer beyond its name and version; see [`Lock::extras`].
    pub extras: Vec<String>,
    /// The index of the argument that names it, and that argument without a version. There is
    /// none for a range, or for a package inside a script.
    pub spelling: Option<(usize, String)>,
    /// The folder in which its runner starts, from the working directory.
    pub folder: String,
    /// The lock that it is being reviewed with.
    pub lock: Option<Lock>,
}

impl Package {
    /// The path of the project's own copy, if that is what was approved.
    pub fn local_copy(&self) -> Option<&str> {
        self.overrides
            .iter()
            .find_map(|line| line.strip_prefix(LOCAL_COPY))
    }

    /// The field in which `live` is not this package.
    pub(super) fn difference(&self, live: &LivePackage) -> Option<&'static str> {
        let is_approved = |line: &String| self.overrides.contains(line);
        if (&self.registry, &self.name) != (&live.registry, &live.name) {
            Some("package")
        } else if !live.overrides.iter().all(is_approved) {
            Some("package.overrides")
        } else if !live
            .version
            .as_ref()
            .map_or(live.held, |version| *version == self.version)
        {
            Some("package.version")
        } else if live.lock.is_some() && live.lock != self.lock {
            Some("package.lock")
        } else {
            None
        }
    }

    /// Whether the approved argument `text` is `bare`, or that with `@latest` or this version.
    pub(super) fn is_spelled(&self, bare: &str, text: &str) -> bool {
        let version = &self.version;
        let endings = [
            "",
            "@latest",
            &format!("@{version}"),
            &format!("=={version}"),
        ];
        let mut written = endings
            .iter()
            .filter_map(|ending| text.strip_suffix(ending));
        written
            .any(|it| it == bare || self.registry == "pypi" && python_name(it) == python_name(bare))
    }
}

/// A Python package's name, as PEP 503 normalises it.
pub fn python_name(name: &str) -> String {
    let words = name.split(['-', '_', '.']).filter(|word| !word.is_empty());
    Vec::from_iter(words).join("-").to_ascii_lowercase()
}

impl LivePackage {
    /// What follows its name and any extras in `text`, if that begins with it, in any spelling.
    pub(super) fn after_name<'t>(&self, text: &'t str) -> Option<&'t str> {
        if self.registry != "pypi" {
            return text.strip_prefix(&self.name);
        }
        let (name, rest) = text.split_at(text.find(['[', '@', '=']).unwrap_or(text.len()));
        if !name.starts_with(char::is_alphanumeric) || python_name(name) != self.name {
            return None;
        }
        Some(rest.split_once(']').map_or(rest, |(_, rest)| rest))
    }

    /// Whether the runner would choose its version at each start.
    pub fn floats(&self) -> bool {
        self.version.is_none() && !self.held
    }

    /// What an approval of it leaves open, if its runner and no guard will start it.
    pub fn caveat(&self) -> Option<&'static str> {
        let is_bound = self.held || self.registry == "oci" || self.is_local_copy();
        (!is_bound).then_some("version approved, bytes not held")
    }

    /// Whether it is the project's own copy, and no registry's.
    pub fn is_local_copy(&self) -> bool {
        self.overrides
            .iter()
            .any(|line| line.starts_with(LOCAL_COPY))
    }

    /// The lock of `approved`, if that is for this very release.
    pub fn lock_in<'a>(&self, approved: &'a Package) -> Option<&'a Lock> {
        let is_same = (&self.registry, &self.name) == (&approved.registry, &approved.name)
            && self
                .version
                .as_ref()
                .map_or(self.held, |version| *version == approved.version);
        approved
            .lock
            .as_ref()
            .filter(|lock| is_same && lock.extras == self.extras)
    }

    /// Records this package, as `approved` has it if that still fits.
    pub(super) fn record(&self, approved: Option<&Package>) -> Package {
        let approved = approved.filter(|ours| ours.name == self.name);
        let lock = self
            .lock
            .as_ref()
            .or(approved.and_then(|ours| self.lock_in(ours)));
        let held = match approved {
            Some(ours) if self.held => Some(&ours.version),
            _ => None,
        };
        let recorded = self
            .overrides
            .iter()
            .filter(|line| !line.starts_with(NEVER_APPROVED));
        Package {
            registry: self.registry.clone(),
            name: self.name.clone(),
            version: self
                .version
                .as_ref()
                .or(held)
                .map_or("unresolved", String::as_str)
                .into(),
            overrides: match approved.filter(|ours| ours.difference(self).is_none()) {
                Some(ours) => ours.overrides.clone(),
                None => recorded.cloned().collect(),
            },
            lock: lock.cloned(),
        }
    }
}
