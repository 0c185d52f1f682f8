//! Which drifts replace one another, and which the ledger has no more use for.
//!
//! A guard reports changed items twice: at once by their names, since it may be killed before it
//! learns more, and then with the whole manifest. A changed launch is reported by names only.

use consent_ledger::{Ledger, Result};
use consent_proof::{Digest, json, state::Ending, statement::Drift};
use consent_verdict::subject::{Kind, Subject};
use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Launch,
    ItemNames,
    Manifest,
}

impl Shape {
    fn of(drift: &Drift) -> Self {
        if drift.digest.is_some() {
            Self::Manifest
        } else if drift.fields.iter().any(|field| item(field).is_some()) {
            Self::ItemNames
        } else {
            Self::Launch
        }
    }

    fn lane(self, drift: &Drift) -> Digest {
        Digest::of(json::record(&(&drift.server, drift.approved, self as u8)))
    }
}

/// The item that a field of the form `LIST/KEY` names.
fn item(field: &str) -> Option<(Kind, &str)> {
    let (list, key) = field.split_once('/')?;
    Some((serde_json::from_value(Value::from(list)).ok()?, key))
}

pub(super) fn lane(drift: &Drift) -> Digest {
    Shape::of(drift).lane(drift)
}

/// The lanes in which `drift` replaces whatever waits.
pub(super) fn superseded_lanes(drift: &Drift) -> Vec<Digest> {
    match Shape::of(drift) {
        Shape::Manifest => vec![lane(drift), Shape::ItemNames.lane(drift)],
        Shape::Launch | Shape::ItemNames => vec![lane(drift)],
    }
}

/// Whether `drift` neither waits for review nor has been decided. The ledger is asked now, since
/// much may have happened while the report waited.
pub fn is_news(ledger: &Ledger, drift: &Drift) -> Result<bool> {
    let standing = ledger.lookup(&drift.server)?;
    let server = standing.server();
    let is_open = server.requests.iter().any(|open| {
        open.stale == Some(drift.approved)
            && (drift.digest.is_none() || open.digest == drift.digest)
    });
    if is_open {
        return Ok(false);
    }
    let mut denied = server
        .ended
        .iter()
        .filter(|ended| ended.how == Ending::Denied);
    match Shape::of(drift) {
        Shape::Launch => Ok(true),
        Shape::Manifest => Ok(!denied.any(|denied| Some(denied.digest) == drift.digest)),
        // Names alone cannot tell a denied change from another to the same items. So they are held
        // back, and the manifest that follows them is reported if it is new.
        Shape::ItemNames => {
            for denied in denied {
                if let Some(approved) = ledger.subject(drift.approved)?
                    && let Some(denied) = ledger.subject(denied.digest)?
                    && differ_in_all(approved.subject(), denied.subject(), &drift.fields)
                {
                    return Ok(false);
                }
            }
            Ok(true)
        }
    }
}

fn differ_in_all(approved: &Subject, other: &Subject, fields: &[String]) -> bool {
    fields.iter().all(|field| {
        item(field).is_some_and(|(kind, key)| {
            let is_approved = |new| approved.versions(kind, key).any(|old| old == new);
            match other.versions(kind, key).next() {
                Some(new) => !is_approved(new),
                None => approved.versions(kind, key).next().is_some(),
            }
        })
    })
}
