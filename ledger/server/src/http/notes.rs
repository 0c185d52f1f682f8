//! Signed notes: those that a mirror fetches, those that it cosigns, and those that show a loss.

use actix_web::{
    HttpResponse,
    http::{StatusCode, header::ContentType},
    web::{Data, Payload},
};
use consent_ledger::now;
use consent_proof::{
    api::{Cosigned, LaterHead, Notes},
    log::{self, AddCheckpoint, Checkpoint},
    state::NOW,
};

use super::{
    app::{App, reply},
    auth::Reader,
    body,
    problem::{Problem, Result},
};
use crate::{node::Node, store::LossEvidence};

/// Room for sixteen post-quantum signatures, which every reader of notes must allow.
const MAX_BYTES: usize = 128 << 10;

pub(super) async fn latest(_: Reader, app: Data<App>) -> Result {
    // In this order, the cosigned head is never the later.
    let served = app
        .node
        .served
        .load_full()
        .filter(|served| !served.cosignatures.is_empty());
    let tip = app.node.snapshot.load();
    reply(&Notes {
        checkpoint: tip.checkpoint.clone().unwrap_or_default(),
        cosigned: served.map(|served| Cosigned {
            cosignatures: served.cosignatures.clone(),
            head: served.head.note.clone(),
        }),
        head: tip.head.note.clone(),
    })
}

/// The ledger's own signature is the credential, as a restored ledger may not know who shows it.
pub(super) async fn later_head(payload: Payload, app: Data<App>) -> Result {
    let bytes = body::read(payload, MAX_BYTES, too_large).await?;
    let LaterHead { head: note } = serde_json::from_slice(&bytes).map_err(Problem::bad_request)?;
    let tip = app.node.snapshot.load_full();
    let authority = tip.state.authority();
    match authority.open_own_head(&note, now()) {
        Some((origin, head)) => weigh(&app.node, origin, head.checkpoint(), note).await,
        None => _ = authority.open_head(&note).ok_or_else(unsigned)?,
    }
    app.node.halted.allow_lookups()?;
    reply(&())
}

/// A witness's route. A mirror has the whole log, so it takes a proof from any old size.
pub(super) async fn add_checkpoint(payload: Payload, app: Data<App>) -> Result {
    let node = &app.node;
    let cosigning = node
        .mirror
        .as_ref()
        .and_then(|mirror| Some((mirror, mirror.cosigner.as_ref()?)));
    let (mirror, cosigner) = cosigning
        .ok_or_else(|| Problem::not_found("only a mirror with a key of its own cosigns"))?;
    let bytes = body::read(payload, MAX_BYTES, too_large).await?;
    let request: AddCheckpoint = String::from_utf8_lossy(&bytes)
        .parse()
        .map_err(Problem::bad_request)?;
    let tip = node.snapshot.load_full();
    let authority = tip.state.authority();
    let tree = authority
        .open_checkpoint(&request.checkpoint)
        .ok_or_else(|| {
            match log::claimed_origin(&request.checkpoint).and_then(|name| authority.start_of(name))
            {
                Some(_) => unsigned(),
                None => Problem::not_found("this mirror does not follow that log"),
            }
        })?;
    if request.old > tree.size {
        return Err(Problem::bad_request(
            "the old size is above the checkpoint's",
        ));
    }
    let signer = authority.verifier(tree.size);
    // A replaced key may be a thief's, who must not be able to stop a mirror.
    if signer == authority.verifier(NOW) {
        weigh(node, signer.name, tree, request.checkpoint).await;
    }
    node.halted.allow_lookups()?;
    if !has(node, tree) {
        return Err(Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the mirror has not audited this tree",
        ));
    }
    let proof = node.tree().prove_consistency(request.old, tree.size);
    if request.proof != proof.unwrap_or_default() {
        return Err(Problem::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            "the proof does not lead from the old size to the checkpoint",
        ));
    }
    let origin = node.snapshot.load().state.authority().origin(tree.size);
    Ok(match mirror.cosign(cosigner, &origin, tree) {
        Ok(line) => HttpResponse::Ok()
            .content_type(ContentType::plaintext())
            .body(line),
        Err(size) => HttpResponse::Conflict()
            .content_type("text/x.tlog.size")
            .body(format!("{size}\n")),
    })
}

/// Has the node catch up if it lacks the `tree` of a signed `note`, and stop if it still does.
async fn weigh(node: &Node, origin: String, tree: Checkpoint, note: String) {
    if !has(node, tree) {
        node.refresh(Some(LossEvidence::signed(origin, tree, note)))
            .await;
    }
}

fn has(node: &Node, tree: Checkpoint) -> bool {
    tree.size <= node.snapshot.load().head.size && node.tree().root(tree.size) == Some(tree.root)
}

fn unsigned() -> Problem {
    Problem::new(StatusCode::FORBIDDEN, "this ledger did not sign that note")
}

fn too_large() -> Problem {
    Problem::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        "the body is over the limit of 128 KiB",
    )
}
