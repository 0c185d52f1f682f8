//! A mirror: it follows a ledger, audits each entry as it arrives, and serves what the ledger signed.

use std::{
    ops::Range,
    sync::{
        Arc, Mutex, PoisonError,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::Duration,
};

use consent_core::{
    Digest,
    api::{Cosigned, Filter, Notes},
    audit::{Finding, Flaw},
    evidence::{Evidence, Misbehaviour},
    json,
    key::{PublicKey, SigningKey},
    log::{self, Checkpoint, CosignerKey, Head},
    lookup::{Proven, Untrusted},
    state::{Recent, State},
    statement::Authentic,
    time::MAX_SKEW,
};
use consent_ledger::{Error, Ledger, files, now};

use crate::{
    StoreError,
    error::Result,
    node::{Node, Snapshot},
    queue::{Job, Rejection},
    status::Halt,
    store::{Chain, Folder, Frame, Later, Role, Source},
};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// A mirror's own key, with which it cosigns the heads whose state it has recomputed.
pub struct Cosigner {
    public: CosignerKey,
    private: SigningKey,
}

impl Cosigner {
    /// The cosigner `name`.
    pub fn new(name: &str, private: SigningKey) -> Result<Self, consent_core::Expected> {
        let public = CosignerKey::new(name, PublicKey::of(&private))?;
        Ok(Self { public, private })
    }

    /// What a policy names it by.
    pub fn key(&self) -> &CosignerKey {
        &self.public
    }
}

/// What a mirror's node has beyond any other.
pub(crate) struct Mirror {
    pub(crate) cosigner: Option<Cosigner>,
    /// The least size that it will still cosign: none before a decision that it knows of, as that
    /// would hide the decision behind a fresh time.
    floor: Mutex<u64>,
}

impl Mirror {
    /// Cosigns `tree`, which it has audited, or returns the least size that it would.
    pub(crate) fn cosign(
        &self,
        cosigner: &Cosigner,
        origin: &str,
        tree: Checkpoint,
    ) -> Result<String, u64> {
        // The time is read first, so that it is before any decision that this misses.
        let time = now();
        match self.raise(tree.size) {
            floor if floor > tree.size => Err(floor),
            _ => Ok(cosigner
                .public
                .cosign(origin, tree, time, &cosigner.private)),
        }
    }

    fn raise(&self, size: u64) -> u64 {
        let mut floor = self.floor.lock().unwrap_or_else(PoisonError::into_inner);
        *floor = size.max(*floor);
        *floor
    }
}

pub(crate) struct Follower {
    pub(crate) node: Arc<Node>,
    pub(crate) copy: Copy,
    /// The state under the latest cosigned head, from which the next one's is folded.
    cosigned: State,
}

/// A chain, and the ledger that it follows.
pub(crate) struct Copy {
    pub(crate) chain: Chain,
    upstream: Upstream,
}

impl Follower {
    /// A new mirror copies the whole log first. One that has a head starts with or without its ledger.
    pub(crate) fn start(
        folder: &Folder,
        ledger: Ledger,
        cosigner: Option<Cosigner>,
    ) -> Result<(Self, Receiver<Job>)> {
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
        let mut copy = Copy { chain, upstream };
        let head = match copy.chain.head.clone() {
            Some(head) => head,
            None => {
                let note = copy.upstream.0.notes()?.head;
                copy.accept(None, &note)?
                    .ok_or_else(|| copy.upstream.withholds())?
            }
        };
        let (state, floor) = (copy.chain.state.clone(), Mutex::new(head.size));
        let (node, jobs) = Node::new(
            &copy.chain,
            Snapshot::new(head, state.clone(), None),
            None,
            Some(Mirror { cosigner, floor }),
        );
        let mut follower = Self {
            node,
            copy,
            cosigned: state,
        };
        follower.step(None)?;
        Ok((follower, jobs))
    }

    /// Runs until it is stopped, or the ledger misbehaves.
    pub(crate) fn run(&mut self, jobs: &Receiver<Job>) -> Result {
        loop {
            let first = match jobs.recv_timeout(POLL_INTERVAL) {
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                other => other.ok(),
            };
            let (mut shown, mut waiting) = (None, Vec::new());
            for job in first.into_iter().chain(jobs.try_iter()) {
                match job {
                    Job::Append(_, reply) => _ = reply.send(Err(Rejection::Mirror)),
                    Job::Refresh(later, done) => {
                        shown = later.or(shown);
                        waiting.push(done);
                    }
                    Job::Stop => return Ok(()),
                }
            }
            self.step(shown)?;
        }
    }

    /// Only misbehaviour is an error. Anything else leaves the mirror not ready, until it passes.
    fn step(&mut self, shown: Option<Later>) -> Result {
        let outcome = self.poll();
        let outcome = shown
            .map_or(Ok(()), |later| self.weigh(&later))
            .and(outcome);
        let failure = outcome.as_ref().err();
        let is_over = matches!(failure, Some(StoreError::Misbehaviour { .. }));
        self.node.halted.set(failure.map(|error| Halt {
            why: error.to_string(),
            refuses_lookups: is_over,
        }));
        if is_over { outcome } else { Ok(()) }
    }

    /// A signed tree that is merely larger proves nothing: the ledger may be out of reach.
    fn weigh(&self, later: &Later) -> Result {
        let accepted = &self.node.snapshot.load().head;
        if later.size <= accepted.size && later.contradicts(&self.copy.chain) {
            let fork = Misbehaviour::Fork(accepted.size, later.size);
            return Err(self.copy.alert(Some(accepted), &later.shown, None, &fork));
        }
        Ok(())
    }

    fn poll(&mut self) -> Result {
        let Notes {
            checkpoint,
            cosigned,
            head,
        } = self.copy.upstream.0.notes()?;
        let last = self.node.snapshot.load_full();
        if let Some(head) = self.copy.accept(Some(&last.head), &head)? {
            let chain = &self.copy.chain;
            let mut next = Snapshot::new(head, chain.state.clone(), None);
            if next.head.size == last.head.size {
                next.parts = last.parts.clone();
            }
            if chain.state.authority().open_checkpoint(&checkpoint) == Some(next.head.checkpoint())
            {
                _ = next.parts.checkpoint.set(checkpoint);
            }
            self.node
                .mirror
                .iter()
                .for_each(|mirror| _ = mirror.raise(chain.decided));
            self.node.publish(next, chain.decided);
        }
        cosigned.map_or(Ok(()), |cosigned| self.serve(cosigned))
    }

    fn serve(&mut self, Cosigned { cosignatures, head }: Cosigned) -> Result {
        let (tip, chain) = (self.node.snapshot.load_full(), &self.copy.chain);
        let is_audited = |head: &Head| {
            (self.cosigned.size()..=tip.head.size).contains(&head.size)
                && chain.tree().root(head.size) == Some(head.root)
        };
        let Some(head) = tip.state.authority().open_head(&head).filter(is_audited) else {
            return Ok(());
        };
        if head.size == tip.head.size {
            self.cosigned = tip.state.clone();
        }
        for index in self.cosigned.size()..head.size {
            let Frame { entry, signed } = chain
                .log
                .frame(index)
                .map_err(StoreError::file(chain.folder.log()))?;
            self.cosigned.restore(
                entry,
                &Authentic::checked_before(signed)?,
                &mut Recent::default(),
            )?;
        }
        let mut next = Snapshot::new(head, self.cosigned.clone(), None);
        if let Some(last) = self
            .node
            .served
            .load_full()
            .filter(|last| last.head.size == next.head.size)
        {
            next.parts = last.parts.clone();
        }
        self.node.serve(next.cosigned(cosignatures));
        Ok(())
    }
}

impl Copy {
    /// Audits and stores the log up to the head in `note`. Returns it, unless it lags `accepted`.
    fn accept(&mut self, accepted: Option<&Head>, note: &str) -> Result<Option<Head>> {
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
                Ok(Some(head).filter(|head| head.time >= accepted.time))
            }
            _ => {
                self.chain.complete(&mut self.upstream)?;
                self.chain.save(&head).map(|()| Some(head))
            }
        }
    }

    /// Writes the evidence, and shows the ledger its own head in case it was restored from a backup.
    fn alert(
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
            self.0.settings().principal
        ))
    }
}

impl Source for Upstream {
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
