//! The bytes of a release: each package that it installs, on any platform, by its hash.

use serde::{Deserialize, Serialize};

/// Everything that one release installs. All of it is in the registry of the package that holds
/// the lock.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Lock {
    /// The URL of the registry that the package was locked from, without credentials. It is for
    /// the reviewer: any mirror may supply the bytes.
    pub source: String,
    /// The package itself and all its dependencies, sorted.
    pub packages: Vec<Locked>,
    /// What the launch asked for beyond the package, sorted: other packages, extras in brackets,
    /// and the flags that change what is resolved. A lock is reused only for the same.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extras: Vec<String>,
    /// For PyPI, the oldest Python that the lock covers, such as `3.10`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub python: Option<String>,
    /// The reviewer's yes to running the code of each package that [`Locked::builds`].
    #[serde(default, skip_serializing_if = "is_false")]
    pub runs_builds: bool,
}

/// One package at one version.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Locked {
    /// Its name in the registry. A PyPI name is normalised.
    pub name: String,
    /// Its exact version.
    pub version: String,
    /// The hash of each archive that may stand for it, sorted: `sha512:HEX` for npm's one, and
    /// `sha256:HEX` for each of PyPI's. What is bundled, or pinned to a commit, has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hashes: Vec<String>,
    /// Where it comes from, if not the registry: an archive's URL, or `git+URL` with its commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Installing it runs its own code: an install script, or a build from source.
    #[serde(default, skip_serializing_if = "is_false")]
    pub builds: bool,
    /// For npm, its folder, if that is not `node_modules/NAME`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// For npm, it comes inside the archive of the package in whose folder it is.
    #[serde(default, skip_serializing_if = "is_false")]
    pub bundled: bool,
    /// For npm, it is left out on the platforms that it is not for.
    #[serde(default, skip_serializing_if = "is_false")]
    pub optional: bool,
    /// For npm, the systems that it is for, or with `!` is not for. None means all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub os: Vec<String>,
    /// For npm, the processors likewise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cpu: Vec<String>,
    /// For npm, the C libraries likewise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub libc: Vec<String>,
    /// For PyPI, the environment marker under which it is installed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub marker: Option<String>,
}

impl Lock {
    /// The packages whose own code would run at an install.
    pub fn builds(&self) -> impl Iterator<Item = &Locked> {
        self.packages.iter().filter(|locked| locked.builds)
    }
}

impl Locked {
    /// Whether it is built from a git commit, and so has no archive to hash.
    pub fn is_from_git(&self) -> bool {
        self.url.as_ref().is_some_and(|url| url.starts_with("git"))
    }
}

fn is_false(value: &bool) -> bool {
    !value
}
