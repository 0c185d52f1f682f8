//! A state as bytes, which spares a restart the folding of a long log. It is no public format.

use std::{collections::BTreeSet, sync::Arc};

use super::{Authority, Leaf, Map, State};
use crate::{Digest, json, log::Entry};

impl State {
    /// The state as lines of JSON.
    pub fn save(&self, out: &mut Vec<u8>) {
        json::plain(&(&self.authority, self.last), out);
        for (key, leaf) in self.map.entries() {
            out.push(b'\n');
            json::plain(
                &(key, leaf, leaf.server().map(|server| &server.identities)),
                out,
            );
        }
    }

    /// Reads what [`State::save`] wrote, if it has the root that its last entry names.
    pub fn load(bytes: &[u8]) -> Option<Self> {
        let mut lines = bytes.split(|byte| *byte == b'\n');
        let (authority, last): (Arc<Authority>, Entry) =
            serde_json::from_slice(lines.next()?).ok()?;
        let mut map = Map::Empty;
        for line in lines {
            let (key, mut leaf, identities): (Digest, Leaf, Option<BTreeSet<String>>) =
                serde_json::from_slice(line).ok()?;
            if let Leaf::Server(server) = &mut leaf {
                server.identities = identities?;
            }
            map.insert(key, leaf);
        }
        Some(Self {
            authority,
            map,
            last,
        })
        .filter(|state| state.root() == last.state)
    }
}
