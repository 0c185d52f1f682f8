//! A mirror's copy of the log: which heads it accepts, and the evidence for those that it refuses.

use std::ops::Range;

use consent_ledger::{Error, Ledger, files, now};
use consent_proof::{
    Digest,
    api::Filter,
    audit::{Finding, Flaw},
    evidence::{Evidence, Misbehaviour},
    json,
    log::{self, Head},
    lookup::{Proven, Untrusted},
    time::MAX_SKEW,
};

use crate::{
    StoreError,
    error::Result,
    store::{Chain, Folder, Frame, LogSource, Role},
};

/// A chain, and the ledger that it follows.
pub(crate) struct Replica {
    pub(crate) chain: Chain,
    upstream: Upstream,
}

impl Replica {
    /// A new copy takes the whole log first. One that has a head opens with or without its ledger.
    pub(super) fn open(folder: &Folder, ledger: Ledger) -> Result<(Self, Head)> {
        if folder.evidence().exists() {
            let why = "its ledger misbehaved earlier".into();
            return Err(StoreError::Misbehaviour {
                why,
                evidence: folder.evidence(),
            });
        }
        let (pinned, mut upstream) = (ledger.settings().ledger, Upstream(ledger));
        if !folder.has_log() {
            upstream.0.sync()?;
        }
        let chain = Chain::open_copy(folder, &[Role::Mirror], &mut upstream)?;
        if chain.state.authority().ledger() != pinned {
            return Err(Error::from(Untrusted::OtherLedger(pinned)).into());
        }
        let mut copy = Self { chain, upstream };
        let head = match copy.chain.head.clone() {
            Some(head) => head,
            None => {
                let note = copy.ledger().notes()?.head;
                copy.accept(None, &note)?
                    .ok_or_else(|| copy.upstream.withholds())?
            }
        };
        Ok((copy, head))
    }

    pub(super) fn ledger(&self) -> &Ledger {
        &self.upstream.0
    }

    /// Audits and stores the log up to the head in `note`. Returns it, unless it lags `accepted`.
    pub(super) fn accept(&mut self, accepted: Option<&Head>, note: &str) -> Result<Option<Head>> {
        let size =
            log::claimed_size(note).ok_or_else(|| Error::Garbled("its head is no head".into()))?;
        match self.chain.follow(&mut self.upstream, size) {
            Err(StoreError::False(Finding {
                flaw: Flaw::Missing | Flaw::Order(_),
                ..
            })) => return Err(self.upstream.withholds()),
            Err(StoreError::False(finding)) => {
                // The evidence needs every entry before the false one.
                self.chain.follow(&mut self.upstream, finding.index)?;
                let record = self.upstream.0.proven(finding.index, size).ok();
                let why = match finding.flaw {
                    Flaw::Chain => Misbehaviour::Fork(finding.index, size),
                    _ => Misbehaviour::FalseEntry(finding),
                };
                return Err(self.alert(accepted, note, record, &why));
            }
            other => other?,
        }
        let Some(head) = self.chain.state.authority().open_head(note) else {
            let why = "its head is not signed as this copy of the log requires, as after `consent resume`";
            return Err(self.alert(accepted, note, None, &why));
        };
        if self.chain.tree().root(head.size) != Some(head.root) {
            return Err(self.alert(
                accepted,
                note,
                None,
                &Misbehaviour::Fork(self.chain.size(), head.size),
            ));
        } else if head.time > now().plus(MAX_SKEW) {
            return Err(Error::from(Untrusted::Future(head.time)).into());
        }
        match accepted {
            Some(accepted) if Untrusted::is_rollback(accepted, &head) => Err(self.alert(
                Some(accepted),
                note,
                None,
                &Misbehaviour::Rollback(accepted.size, head.size),
            )),
            Some(accepted) if head.size < accepted.size => {
                Ok(self.upstream.0.show(accepted).map(|()| None)?)
            }
            _ if head.size < self.chain.size() => Ok(None),
            Some(accepted) if head.size == accepted.size => {
                // A head that was accepted while the clocks ran ahead is of no use once they are
                // corrected, and must not keep out the heads that follow.
                let is_from_the_future = accepted.time > now().plus(MAX_SKEW);
                Ok((head.time >= accepted.time || is_from_the_future).then_some(head))
            }
            _ => {
                self.chain.complete(&mut self.upstream)?;
                self.chain.save(&head).map(|()| Some(head))
            }
        }
    }

    /// Writes the evidence, and shows the ledger its own head in case it was restored from a backup.
    pub(super) fn alert(
        &self,
        accepted: Option<&Head>,
        refused: &str,
        record: Option<Proven>,
        why: &dyn ToString,
    ) -> StoreError {
        _ = accepted.map(|head| self.upstream.0.show(head));
        let accepted = accepted.map(|head| head.note.clone()).unwrap_or_default();
        let (mut bytes, evidence) = (Vec::new(), self.chain.folder.evidence());
        json::plain(
            &Evidence {
                accepted,
                refused: refused.into(),
                record,
            },
            &mut bytes,
        );
        let written = self
            .chain
            .log
            .sync_from(0)
            .and_then(|()| files::replace_durably(&evidence, &bytes));
        if let Err(error) = written {
            tracing::error!(
                "the evidence cannot be saved ({error}): {}",
                String::from_utf8_lossy(&bytes)
            );
        }
        StoreError::Misbehaviour {
            why: why.to_string(),
            evidence,
        }
    }
}

struct Upstream(Ledger);

impl Upstream {
    fn withholds(&self) -> StoreError {
        StoreError::Refused(format!(
            "the ledger does not give every entry under its head; a mirror needs the auditor role: `consent role grant {} auditor`",
            self.0.settings().principal.as_argument()
        ))
    }
}

impl LogSource for Upstream {
    fn frames(&mut self, indexes: Range<u64>) -> Result<Vec<Frame>> {
        let limit = (indexes.end - indexes.start) as usize;
        let filter = Filter {
            from: Some(indexes.start),
            before: Some(indexes.end),
            limit: Some(limit),
            ..Filter::default()
        };
        Ok(self
            .0
            .entries(&filter)?
            .records
            .into_iter()
            .take(limit)
            .map(Frame::from)
            .collect())
    }

    fn subject(&mut self, digest: Digest) -> Result<Option<Vec<u8>>> {
        Ok(self.0.stored_subject(digest)?)
    }
}
