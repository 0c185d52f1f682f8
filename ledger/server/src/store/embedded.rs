//! The store of a ledger that has one node: its own data folder.

use std::{io, path::PathBuf};

use consent_ledger::{files, now};
use consent_proof::{Time, json, time::MAX_SKEW};

use super::{
    Chain, Folder, Founder, LossEvidence, Role, Sequenced, Store, Tip, founding, reserve::Reserve,
    segments::Durability, takes_trust_away,
};
use crate::{StoreError, error::Result};

pub(crate) struct Embedded {
    /// Where evidence of lost entries is kept.
    path: PathBuf,
    reserve: Reserve,
    loss: Option<LossEvidence>,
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
        let loss = files::read(&path).and_then(|bytes| bytes.map(read).transpose());
        if let Err(error) = folder.reserve().fill() {
            tracing::warn!("no room can be held back for revocations: {error}");
        }
        let store = Self {
            reserve: folder.reserve(),
            loss: loss.map_err(StoreError::file(&path))?,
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
            loss: self.loss.clone(),
        })
    }

    fn commit(&mut self, chain: &mut Chain, batch: &[Sequenced]) -> Result {
        if batch
            .iter()
            .all(|(_, statement)| takes_trust_away(&statement.body))
        {
            return self.reserve.lend(|| chain.write(batch, Durability::Now));
        }
        self.reserve.fill().map_err(StoreError::Unwritten)?;
        chain.write(batch, Durability::Now)
    }

    fn record(&mut self, loss: &LossEvidence) -> Result {
        let mut bytes = Vec::new();
        json::plain(self.loss.insert(loss.clone()), &mut bytes);
        self.reserve.lend(|| {
            files::replace_durably(&self.path, &bytes).map_err(StoreError::file(&self.path))
        })
    }
}

/// The time for the next head. When the clock is set back a little, that time stands still, since
/// an older head must not seem the later one. When it is set back further than clients tolerate,
/// the time follows it, since clients refuse every head from that future.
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
