//! The store of a ledger that has one node: its own data folder.

use std::{io, path::PathBuf};

use consent_ledger::{files, now};
use consent_proof::{Time, json, time::MAX_SKEW};

use super::{
    Chain, Folder, Founder, Later, Role, Sequenced, Store, Tip, founding, segments::Durability,
};
use crate::{StoreError, error::Result};

pub(crate) struct Embedded {
    path: PathBuf,
    later: Option<Later>,
    time: Time,
}

impl Embedded {
    /// Opens the ledger in `folder`. If there is none, `founder` becomes a new one's first admin.
    pub(crate) fn open(folder: &Folder, founder: Option<Founder>) -> Result<(Self, Chain)> {
        let lock = folder.claim(&[Role::Truth])?;
        founding::ensure(folder, founder)?;
        let chain = Chain::open(folder, lock)?;
        let path = folder.root().join("later-head");
        let read = |bytes: Vec<u8>| serde_json::from_slice(&bytes).map_err(io::Error::other);
        let later = files::read(&path).and_then(|bytes| bytes.map(read).transpose());
        let store = Self {
            later: later.map_err(StoreError::file(&path))?,
            time: chain
                .head
                .as_ref()
                .map(|head| head.time)
                .unwrap_or_default(),
            path,
        };
        Ok((store, chain))
    }
}

impl Store for Embedded {
    fn begin(&mut self, _: &mut Chain) -> Result<Tip> {
        self.time = steady(self.time, now());
        Ok(Tip {
            time: self.time,
            later: self.later.clone(),
        })
    }

    fn commit(&mut self, chain: &mut Chain, batch: &[Sequenced]) -> Result {
        chain.write(batch, Durability::Now)
    }

    fn record(&mut self, later: &Later) -> Result {
        let mut bytes = Vec::new();
        json::plain(self.later.insert(later.clone()), &mut bytes);
        files::replace_durably(&self.path, &bytes).map_err(StoreError::file(&self.path))
    }
}

/// A clock that is set back a little stands still instead, or an older head would seem the later.
/// After a long way back it starts afresh: clients refuse the heads from that future.
fn steady(last: Time, now: Time) -> Time {
    if last > now.plus(MAX_SKEW) {
        now
    } else {
        last.max(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_of_heads_goes_back_only_from_a_future_that_clients_refuse() {
        let at = |seconds| Time::default().plus(seconds);
        assert_eq!(steady(at(1000), at(1001)), at(1001));
        assert_eq!(steady(at(1000), at(700)), at(1000));
        assert_eq!(steady(at(1000), at(699)), at(699));
    }
}
