//! Signed notes: those that a mirror fetches, those that it cosigns, and those that show a loss.

use actix_web::{
    HttpResponse,
    http::{StatusCode, header::ContentType},
    web::{Data, Payload},
};
use consent_core::{
    api::{Cosigned, LaterHead, Notes},
    log::{AddCheckpoint, Checkpoint},
    state::NOW,
};

use super::{App, Problem, Result, auth::Reader, body, reply};
use crate::{node::Node, store::Later};

const MAX_BYTES: usize = 32 << 10;

pub(super) async fn latest(_: Reader, app: Data<App>) -> Result {
    // In this order, the cosigned head is never the later.
    let served = app
        .node
        .served
        .load_full()
        .filter(|served| !served.cosignatures.is_empty());
    let tip = app.node.snapshot.load();
    reply(&Notes {
        checkpoint: tip.checkpoint().unwrap_or_default().into(),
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
    let head = app.node.snapshot.load().state.authority().open_head(&note);
    weigh(&app.node, head.ok_or_else(unsigned)?.checkpoint(), note).await;
    app.node.halted.allow_lookups()?;
    reply(&())
}

/// A witness's route. A mirror has the whole log, so it needs neither the old size nor the proof.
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
    let tree = node
        .snapshot
        .load()
        .state
        .authority()
        .open_checkpoint(&request.checkpoint);
    let tree = tree.ok_or_else(unsigned)?;
    let is_audited = weigh(node, tree, request.checkpoint).await;
    node.halted.allow_lookups()?;
    if !is_audited {
        return Err(Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the mirror has not audited this tree",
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

/// Whether this node has the `tree` of a signed `note`, once it has had the chance to catch up.
async fn weigh(node: &Node, tree: Checkpoint, note: String) -> bool {
    let is_known = || {
        tree.size <= node.snapshot.load().head.size
            && node.tree().root(tree.size) == Some(tree.root)
    };
    if !is_known() {
        let tip = node.snapshot.load_full();
        let authority = tip.state.authority();
        let signer = authority.verifier(tree.size);
        // A replaced key may be a thief's, who must not be able to stop the ledger or a mirror.
        if signer == authority.verifier(NOW) {
            let later = Later::signed(signer.name, tree, note);
            node.refresh(Some(later)).await;
        }
    }
    is_known()
}

fn unsigned() -> Problem {
    Problem::new(StatusCode::FORBIDDEN, "this ledger did not sign that note")
}

fn too_large() -> Problem {
    Problem::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        "the body is over the limit of 32 KiB",
    )
}
