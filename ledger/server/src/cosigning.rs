//! The thread that takes checkpoints to the policy's witnesses and mirrors (c2sp.org/tlog-witness).

use std::{
    collections::BTreeMap,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use consent_core::{
    Digest,
    log::AddCheckpoint,
    state::NOW,
    statement::Cosigner,
    text::{clip, visible},
};
use consent_ledger::tls::{self, Roots};
use ureq::Agent;

use crate::{
    node::{Node, Snapshot},
    store::Later,
};

const TIMEOUT: Duration = Duration::from_secs(3);
/// The least time between two rounds, however fast the log grows.
const PAUSE: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(1);
/// The most time between two rounds, in seconds.
const MAX_INTERVAL: u64 = 10;
const MAX_ANSWER: u64 = 64 << 10;

pub(crate) struct Cosigning {
    node: Arc<Node>,
    roots: Roots,
    /// By cosigner and origin.
    peers: BTreeMap<(Cosigner, String), Peer>,
    /// The size in the last round, and when the next is due if the log does not grow.
    last: (u64, Instant),
}

#[derive(Default)]
struct Peer {
    agent: Option<Agent>,
    /// The size that it is thought to hold.
    size: u64,
    has_cosigned: bool,
    complaint: Option<String>,
}

enum Refusal {
    /// It holds a tree of this size, which ours does not extend.
    Holds(u64),
    Other(String),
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
        if policy.cosigners().next().is_none() || !is_due || node.halted.allow_lookups().is_err() {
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
        let interval =
            Duration::from_millis((policy.head_age.saturating_mul(250)).min(MAX_INTERVAL * 1000));
        self.last = (
            tree.size,
            Instant::now()
                + if is_enough {
                    interval
                } else {
                    RETRY.min(interval)
                },
        );
        true
    }
}

impl Peer {
    fn visit(
        &mut self,
        node: &Node,
        cosigner: &Cosigner,
        origin: &str,
        snapshot: &Snapshot,
        roots: &Roots,
    ) -> Option<String> {
        let name = cosigner.key.name();
        let complaint = match self.ask(node, cosigner, origin, snapshot, roots) {
            Ok(line) => {
                if self.complaint.take().is_some() {
                    tracing::info!("{} cosigns again", visible(name));
                }
                self.has_cosigned = true;
                return Some(line);
            }
            Err(Refusal::Holds(size)) => {
                // Its word is unsigned, so it counts only until it has cosigned this process's log.
                let root = (size <= snapshot.head.size).then_some(Digest::ZERO);
                let later = Later {
                    origin: origin.into(),
                    size,
                    root,
                    shown: name.into(),
                };
                _ = node
                    .queue
                    .refresh(Some(later).filter(|_| !self.has_cosigned))
                    .blocking_recv();
                if root.is_none() && size <= node.snapshot.load().head.size {
                    return None;
                }
                self.size = 0;
                format!("it holds a tree of {size} entries that this log does not extend")
            }
            Err(Refusal::Other(why)) => why,
        };
        if self.complaint.as_ref() != Some(&complaint) {
            tracing::warn!("{} does not cosign: {}", visible(name), visible(&complaint));
        }
        self.complaint = Some(complaint);
        None
    }

    fn ask(
        &mut self,
        node: &Node,
        cosigner: &Cosigner,
        origin: &str,
        snapshot: &Snapshot,
        roots: &Roots,
    ) -> Result<String, Refusal> {
        let tree = snapshot.head.checkpoint();
        // The first try may only learn its size, and another node may get in before the second.
        for _ in 0..3 {
            if self.size > tree.size {
                return Err(Refusal::Holds(self.size));
            }
            let request = AddCheckpoint {
                old: self.size,
                proof: node
                    .tree()
                    .prove_consistency(self.size, tree.size)
                    .unwrap_or_default(),
                checkpoint: snapshot.checkpoint().unwrap_or_default().into(),
            };
            let (status, body) = self
                .post(&cosigner.url, &request, roots)
                .map_err(Refusal::Other)?;
            match (status, body.trim_end().parse()) {
                (200, _) => {
                    self.size = tree.size;
                    let line = cosigner
                        .key
                        .find(&body, origin, tree)
                        .map(|(line, _)| line.to_owned());
                    return line.ok_or_else(|| {
                        Refusal::Other(
                            "its answer has no cosignature by the key in the policy".into(),
                        )
                    });
                }
                (409, Ok(size)) if size != self.size => self.size = size,
                (409 | 422, _) if self.size > 0 => return Err(Refusal::Holds(self.size)),
                (403 | 404, _) => {
                    let key = snapshot.state.authority().verifier(NOW);
                    return Err(Refusal::Other(format!(
                        "it does not know this log; give it the key {key}"
                    )));
                }
                _ => {
                    return Err(Refusal::Other(format!(
                        "it answered {status}: {}",
                        clip(body.trim(), 200)
                    )));
                }
            }
        }
        Err(Refusal::Other("its size keeps changing".into()))
    }

    fn post(
        &mut self,
        url: &str,
        request: &AddCheckpoint,
        roots: &Roots,
    ) -> Result<(u16, String), String> {
        let url = format!("{}/add-checkpoint", url.trim_end_matches('/'));
        let agent = match &mut self.agent {
            Some(agent) => agent,
            none => {
                let config = Agent::config_builder()
                    .http_status_as_error(false)
                    .max_redirects(0)
                    .timeout_global(Some(TIMEOUT));
                let uri = url.parse().map_err(|_| "its URL cannot be read")?;
                none.insert(tls::agent(config, &uri, roots).map_err(|error| error.to_string())?)
            }
        };
        let mut response = agent
            .post(&url)
            .send(request.to_string())
            .map_err(|error| error.to_string())?;
        let body = response
            .body_mut()
            .with_config()
            .limit(MAX_ANSWER)
            .read_to_string();
        Ok((
            response.status().as_u16(),
            body.map_err(|error| error.to_string())?,
        ))
    }
}
