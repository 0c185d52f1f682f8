//! Asking one witness or mirror for its cosignature (c2sp.org/tlog-witness).

use std::time::Duration;

use consent_ledger::tls::{self, Roots};
use consent_proof::{
    log::AddCheckpoint,
    state::NOW,
    statement::Cosigner,
    text::{clip, visible},
};
use ureq::Agent;

use crate::{node::Node, snapshot::Snapshot};

const TIMEOUT: Duration = Duration::from_secs(3);
/// Room for sixteen post-quantum signatures, which every reader of notes must allow.
const MAX_ANSWER: u64 = 128 << 10;

#[derive(Default)]
pub(super) struct Peer {
    agent: Option<Agent>,
    /// The size that it is thought to hold.
    size: u64,
    pub(super) has_cosigned: bool,
    pub(super) outcome: Outcome,
    complaint: Option<String>,
}

/// What came of the last visit.
#[derive(Default)]
pub(super) enum Outcome {
    #[default]
    Nothing,
    Cosigned,
    /// It says that it holds a tree of this size, which ours does not extend.
    Holds(u64),
}

enum Refusal {
    Holds(u64),
    Other(String),
}

impl Peer {
    /// Returns its cosignature, if it gives one.
    pub(super) fn visit(
        &mut self,
        node: &Node,
        cosigner: &Cosigner,
        origin: &str,
        snapshot: &Snapshot,
        roots: &Roots,
    ) -> Option<String> {
        let name = cosigner.key.name();
        self.outcome = Outcome::Nothing;
        let complaint = match self.ask(node, cosigner, origin, snapshot, roots) {
            Ok(line) => {
                if self.complaint.take().is_some() {
                    tracing::info!("{} cosigns again", visible(name));
                }
                (self.has_cosigned, self.outcome) = (true, Outcome::Cosigned);
                return Some(line);
            }
            Err(Refusal::Holds(size)) => {
                // Another node may have taken it a larger tree.
                _ = node.queue.refresh(None).blocking_recv();
                if (snapshot.head.size + 1..=node.snapshot.load().head.size).contains(&size) {
                    return None;
                }
                (self.size, self.outcome) = (0, Outcome::Holds(size));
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
        let Some(checkpoint) = &snapshot.checkpoint else {
            return Err(Refusal::Other("this node has no checkpoint to show".into()));
        };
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
                checkpoint: checkpoint.clone(),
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
