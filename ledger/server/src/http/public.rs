//! The routes that need no credential.

use actix_web::{
    HttpResponse,
    http::{StatusCode, header::ContentType},
    web::Data,
};

use super::{App, Problem, Result, openapi, reply};

pub(super) async fn health() -> HttpResponse {
    text("ok\n".into())
}

pub(super) async fn ready(app: Data<App>) -> Result {
    match app.node.halted.get() {
        Some(_) => Err(Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the ledger takes no writes; see its log",
        )),
        None => Ok(health().await),
    }
}

pub(super) async fn checkpoint(app: Data<App>) -> HttpResponse {
    let snapshot = app.node.snapshot.load();
    let sign = || {
        app.notary
            .checkpoint(snapshot.head.checkpoint(), snapshot.state.authority())
    };
    text(snapshot.parts.checkpoint.get_or_init(sign).clone())
}

pub(super) async fn description() -> Result {
    reply(&openapi())
}

fn text(body: String) -> HttpResponse {
    HttpResponse::Ok()
        .content_type(ContentType::plaintext())
        .body(body)
}
