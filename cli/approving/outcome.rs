//! What became of one approval.

use consent_proof::{Digest, ServerName, state::Approval, statement::Scope};
use serde::Serialize;

use crate::output::out;

#[derive(Serialize)]
pub struct Outcome {
    pub server: ServerName,
    digest: Digest,
    index: u64,
    pub scope: Scope,
    reviewers: usize,
    quorum: u32,
}

impl Outcome {
    pub fn of(approval: &Approval) -> Self {
        Self {
            server: approval.latest.terms.server.clone(),
            digest: approval.digest(),
            index: approval.latest.index,
            scope: approval.scope().clone(),
            reviewers: approval.reviewers.len(),
            quorum: approval.quorum,
        }
    }

    pub fn print(&self) {
        let Self {
            server,
            digest,
            index,
            reviewers,
            quorum,
            ..
        } = self;
        if *reviewers >= *quorum as usize {
            out!("{server} is approved as {digest} (entry {index})");
        } else {
            out!(
                "{server} has {reviewers} of the {quorum} approvals that it needs as {digest} (entry {index})"
            );
        }
    }
}
