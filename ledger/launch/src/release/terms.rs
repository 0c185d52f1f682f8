//! What npm and PyPI have in common: how a lock is made, and what makes one fit to install.

use consent_verdict::subject::launch::{Lock, Locked};
use jiff::Timestamp;

use super::fault::Result;
use crate::package::{self, is_made_of};

/// What a lock may be made of.
#[derive(Clone, Copy, Debug, Default)]
pub struct Locking {
    /// Leaves out what was published later.
    pub as_of: Option<Timestamp>,
    /// The user has agreed that source and git packages may be built, to learn their dependencies.
    pub may_build: bool,
}

/// What a registry says of one release. Each part is `None` where it does not say.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Published {
    /// When it was published.
    pub time: Option<Timestamp>,
    /// By whom.
    pub publisher: Option<String>,
    /// Whether it has an attestation of the source that it was built from.
    pub provenance: Option<bool>,
}

/// Makes sure that nothing in `lock` can become a flag, a line of its own, or a path out of a tree.
pub(super) fn validate(lock: &Lock) -> Result<()> {
    let is_name = |name: &str| {
        let is_part = |part: &str| is_made_of(part, "@._-~!*'()") && !part.starts_with('.');
        let parts = if name.starts_with('@') { 2 } else { 1 };
        name.split('/').all(is_part) && name.split('/').count() == parts && !name.starts_with('-')
    };
    let is_path = |path: &String| {
        path.strip_prefix("node_modules/")
            .is_some_and(|rest| rest.split("/node_modules/").all(is_name))
    };
    let is_url = |url: &String| {
        let schemes = ["https://", "http://", "git+", "git://"];
        schemes.iter().any(|scheme| url.starts_with(scheme)) && !url.contains(char::is_whitespace)
    };
    let is_sound = |locked: &Locked| {
        is_name(&locked.name)
            && package::is_version(&locked.version)
            && !locked.version.contains(':')
            && locked.path.iter().all(is_path)
            && locked.url.iter().all(is_url)
            && locked.hashes.iter().all(|hash| is_made_of(hash, ":"))
            && locked
                .marker
                .iter()
                .all(|marker| is_made_of(marker, " _.*'\"<>=!~()-+") && !marker.contains(" -"))
            && (!locked.hashes.is_empty()
                || locked.bundled
                || locked.is_from_git() && locked.builds)
    };
    if let Some(locked) = lock.packages.iter().find(|locked| !is_sound(locked)) {
        return Err(format!(
            "the lock's entry for {} has no hash, or is not well formed",
            locked.name
        )
        .into());
    }
    if !lock.python.iter().all(|python| is_made_of(python, ".")) {
        return Err("the lock names no version of Python".into());
    }
    Ok(())
}
