//! What every handler is given, and the ways in which they all answer.

use std::{io, sync::Arc};

use actix_web::{
    HttpRequest, HttpResponse,
    http::header::ContentType,
    web::{self, Data},
};
use consent_proof::{json, statement::Oidc};
use serde::Serialize;

use super::{limits::Meter, metrics::Monitor, problem::Result};
use crate::node::Node;

/// What handlers share.
pub(crate) struct App {
    pub(crate) node: Arc<Node>,
    /// The audiences of valid tokens.
    pub(crate) origins: Vec<String>,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) meter: Meter,
}

impl App {
    /// The issuer that the policy names now.
    pub(super) fn oidc(&self) -> Option<Oidc> {
        let state = &self.node.snapshot.load().state;
        state.authority().policy().oidc.clone()
    }
}

pub(super) fn reply(value: &impl Serialize) -> Result {
    reply_with(json::reply(value))
}

/// Answers with a `body` that is JSON already.
pub(super) fn reply_with(body: Vec<u8>) -> Result {
    Ok(HttpResponse::Ok()
        .content_type(ContentType::json())
        .body(body))
}

/// Runs work that may wait on the disk away from the threads that answer lookups.
pub(super) async fn blocking<T: Send + 'static>(
    app: &Data<App>,
    work: impl FnOnce(&Node) -> Result<T> + Send + 'static,
) -> Result<T> {
    let node = app.node.clone();
    web::block(move || work(&node))
        .await
        .map_err(io::Error::other)?
}

pub(super) fn app_of(request: &HttpRequest) -> Result<&App> {
    let app = request.app_data::<Data<App>>().map(|app| app.get_ref());
    Ok(app.ok_or_else(|| io::Error::other("the service has no state"))?)
}
