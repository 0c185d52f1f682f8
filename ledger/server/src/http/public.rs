//! The routes that need no credential.

use actix_web::{
    HttpResponse,
    http::{
        StatusCode,
        header::{CACHE_CONTROL, ContentType, HeaderValue},
    },
    web::Data,
};

use consent_ledger::now;

use super::{
    app::App,
    problem::{Problem, Result},
};

/// The seconds after which a node that signs no head, for whatever reason, is not ready.
const MAX_HEAD_AGE: u64 = 30;

pub(super) async fn health() -> HttpResponse {
    text("ok\n".into())
}

/// The cause stays in the log, as it can name the database or a path.
pub(super) async fn ready(app: Data<App>) -> Result {
    if app.node.halted.get().is_some()
        || now().since(app.node.snapshot.load().head.time) > MAX_HEAD_AGE
    {
        return Err(unavailable("this node is not ready; see its log"));
    }
    Ok(health().await)
}

pub(super) async fn checkpoint(app: Data<App>) -> Result {
    let snapshot = app.node.snapshot.load();
    let note = snapshot
        .checkpoint
        .as_deref()
        .ok_or_else(|| unavailable("this mirror has not reached its ledger yet"))?;
    let mut response = text(note.into());
    response
        .headers_mut()
        .insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    Ok(response)
}

fn unavailable(detail: &str) -> Problem {
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)
}

pub(super) async fn description() -> HttpResponse {
    HttpResponse::Ok()
        .content_type(ContentType::json())
        .body(include_str!("../../../../schemas/openapi.json"))
}

fn text(body: String) -> HttpResponse {
    HttpResponse::Ok()
        .content_type(ContentType::plaintext())
        .body(body)
}
