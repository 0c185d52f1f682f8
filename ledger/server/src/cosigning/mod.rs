//! The thread that takes checkpoints to the policy's witnesses and mirrors.

mod peer;

use std::{
    collections::BTreeMap,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use consent_ledger::tls::Roots;
use consent_proof::{Digest, log::CosignerKey, state::NOW, statement::Cosigner};

use self::peer::{Outcome, Peer};
use crate::{
    node::Node,
    store::{LossEvidence, ShownBy},
};

/// The least time between two rounds, however fast the log grows.
const PAUSE: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(1);
/// The most time between two rounds, in seconds.
const MAX_INTERVAL: u64 = 10;

pub(crate) struct Cosigning {
    node: Arc<Node>,
    roots: Roots,
    /// By cosigner and origin.
    peers: BTreeMap<(Cosigner, String), Peer>,
    /// The size in the last round, and when the next is due if the log does not grow.
    last: (u64, Instant),
}

impl Cosigning {
    pub(crate) fn new(node: Arc<Node>, roots: Roots) -> Self {
        Self {
            node,
            roots,
            peers: BTreeMap::new(),
            last: (0, Instant::now()),
        }
    }

    pub(crate) fn run(mut self) {
        while self.node.published.wait() {
            if self.round() {
                thread::sleep(PAUSE);
            }
        }
    }

    /// Asks every cosigner at once, if it is time, and serves the head as soon as it has enough.
    pub(crate) fn round(&mut self) -> bool {
        let (node, snapshot) = (&*self.node, self.node.snapshot.load_full());
        let (authority, tree) = (snapshot.state.authority(), snapshot.head.checkpoint());
        let policy = authority.policy();
        let is_due = tree.size != self.last.0 || Instant::now() >= self.last.1;
        let halt = node.halted.get().filter(|halt| halt.refuses_lookups);
        let claim = halt.as_ref().and_then(|halt| halt.claim.as_ref());
        let claimant = claim.map(|(key, _)| key);
        if policy.cosigners().next().is_none() || !is_due || (halt.is_some() && claimant.is_none())
        {
            return false;
        }
        let origin = authority.origin(NOW);
        let mut known = std::mem::take(&mut self.peers);
        let keys = policy
            .cosigners()
            .map(|cosigner| (cosigner.clone(), origin.clone()));
        self.peers = keys
            .map(|key| known.remove_entry(&key).unwrap_or((key, Peer::default())))
            .collect();

        let (roots, mut lines, mut is_enough) = (&self.roots, String::new(), false);
        thread::scope(|threads| {
            let (sender, answers) = mpsc::channel();
            for ((cosigner, origin), peer) in &mut self.peers {
                let (sender, snapshot) = (sender.clone(), &snapshot);
                threads.spawn(move || {
                    peer.visit(node, cosigner, origin, snapshot, roots)
                        .map(|line| sender.send(line))
                });
            }
            drop(sender);
            for line in answers {
                lines += &line;
                is_enough = policy
                    .cosigned_at(&lines, &origin, tree, snapshot.head.time)
                    .is_ok();
                if is_enough {
                    node.serve(snapshot.cosigned(lines.clone()));
                }
            }
        });
        // Silence takes nothing back, so only a larger claim replaces a silent cosigner's.
        let stands = claim.filter(|(key, _)| self.is_silent(key));
        let word = self
            .word(tree.size, claimant)
            .filter(|word| stands.is_none_or(|(_, size)| word.size > *size));
        let is_settled = is_enough && word.is_none() && claimant.is_none();
        if word.is_some() {
            _ = node.queue.refresh(word).blocking_recv();
        }
        let interval =
            Duration::from_millis((policy.head_age.saturating_mul(250)).min(MAX_INTERVAL * 1000));
        let pause = if is_settled {
            interval
        } else {
            RETRY.min(interval)
        };
        self.last = (tree.size, Instant::now() + pause);
        true
    }

    fn is_silent(&self, key: &CosignerKey) -> bool {
        self.peers.iter().any(|((cosigner, _), peer)| {
            cosigner.key == *key && matches!(peer.outcome, Outcome::Nothing)
        })
    }

    /// What the sequencer must weigh: the largest claim, or else that `claimant` has cosigned after
    /// all. A claim is unsigned, so it counts only from one that has not cosigned since the start.
    fn word(&self, size: u64, claimant: Option<&CosignerKey>) -> Option<LossEvidence> {
        let words =
            self.peers
                .iter()
                .filter_map(
                    |((Cosigner { key, .. }, origin), peer)| match peer.outcome {
                        Outcome::Cosigned if claimant == Some(key) => {
                            Some(LossEvidence::withdrawn(origin.clone(), key.clone()))
                        }
                        Outcome::Holds(held) if !peer.has_cosigned => Some(LossEvidence {
                            origin: origin.clone(),
                            size: held,
                            // A tree that is no larger has another root.
                            root: (held <= size).then_some(Digest::ZERO),
                            shown: ShownBy::Word(key.clone()),
                        }),
                        _ => None,
                    },
                );
        words.max_by_key(|loss| loss.size)
    }
}
