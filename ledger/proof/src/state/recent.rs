//! The ids of the statements that are recent enough to be accepted again.

use std::collections::BTreeMap;

use uuid::{Uuid, fmt::Hyphenated};

use crate::time::time_of;
use crate::{Time, log::Entry, time::MAX_SKEW};

/// Recent statements' ids and indexes. An id starts with its statement's time, and the rules refuse
/// an old time, so an old id can be forgotten.
#[derive(Clone, Debug, Default)]
pub struct Recent(BTreeMap<Uuid, u64>);

impl Recent {
    /// The index of the statement that has `id`.
    pub fn get(&self, id: &Uuid) -> Option<u64> {
        self.0.get(id).copied()
    }

    /// Forgets the statements from `index` on, whose entries could not be stored.
    pub fn truncate(&mut self, index: u64) {
        self.0.retain(|_, at| *at < index);
    }

    /// Notes the id in the canonical bytes `signed`, which `entry` holds, without parsing the rest.
    /// An id that is too old to be repeated after `latest` is passed over.
    pub fn restore(&mut self, entry: &Entry, signed: &[u8], latest: Time) -> Option<()> {
        const FIELD: &[u8] = br#","id":""#;
        if latest.since(entry.time) <= 2 * MAX_SKEW {
            // Quotes within strings are escaped, and only plain fields come after this one.
            let start = signed
                .windows(FIELD.len())
                .rposition(|bytes| bytes == FIELD)?
                + FIELD.len();
            let id = Uuid::try_parse_ascii(signed.get(start..start + Hyphenated::LENGTH)?).ok()?;
            self.insert(id, entry.index, entry.time);
        }
        Some(())
    }

    pub(super) fn insert(&mut self, id: Uuid, index: u64, now: Time) {
        self.0.insert(id, index);
        while let Some(oldest) = self.0.first_entry()
            && now.since(time_of(oldest.key())) > MAX_SKEW
        {
            oldest.remove();
        }
    }
}
