//! Whether an observation is what a subject records.

use super::{Kind, Observation, Subject};

/// One item that is not as approved.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mismatch {
    /// The item's list.
    pub kind: Kind,
    /// The item's key.
    pub key: String,
    /// How it differs.
    pub how: How,
}

/// How an item differs from the approved ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum How {
    /// No approved item has its key.
    Added,
    /// It differs from each approved item of its key.
    Changed,
    /// Every approved manifest has it, and a complete list did not.
    Missing,
    /// Two items had its key.
    Repeated,
}

impl Subject {
    /// The items of `seen` that are not as approved. `guarded` says that a guard stands between
    /// the server and its client, and serves frozen fields as they were approved.
    pub fn mismatches(&self, seen: &Observation, _guarded: bool) -> Vec<Mismatch> {
        let mut found = Vec::new();
        let mut note = |kind, key: &str, how| {
            let key = key.to_owned();
            found.push(Mismatch { kind, key, how });
        };
        for (kind, key, item) in seen.manifest.items() {
            let versions = self.manifests.iter().filter_map(|m| m.get(kind, key));
            let mut versions = versions.peekable();
            if versions.peek().is_none() {
                note(kind, key, How::Added);
            } else if !versions.any(|approved| approved == item) {
                note(kind, key, How::Changed);
            }
        }
        for (kind, key, _) in self.manifests.iter().take(1).flat_map(|m| m.items()) {
            if seen.complete.contains(&kind)
                && seen.manifest.get(kind, key).is_none()
                && self.manifests.iter().all(|m| m.get(kind, key).is_some())
            {
                note(kind, key, How::Missing);
            }
        }
        for (kind, key) in &seen.repeated {
            note(*kind, key, How::Repeated);
        }
        found
    }
}
