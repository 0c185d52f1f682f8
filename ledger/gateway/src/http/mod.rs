//! The routes.

mod admission;
mod inbound;
mod mcp;
mod reply;

use std::sync::atomic::Ordering::Relaxed;

use actix_web::{
    HttpRequest, HttpResponse,
    http::StatusCode,
    web::{self, Data, ServiceConfig},
};
use consent_proof::Digest;
use serde_json::json;

use self::{
    admission::{METADATA, bearer, share},
    reply::no_server,
};
use crate::gateway::Gateway;

pub(crate) fn routes(config: &mut ServiceConfig) {
    config
        .route("/healthz", web::get().to(async || "ok\n"))
        .route("/readyz", web::get().to(ready))
        .route("/metrics", web::get().to(metrics))
        .route(METADATA, web::get().to(metadata))
        .route(&format!("{METADATA}/mcp/{{name}}"), web::get().to(metadata))
        // Matching a pattern costs more than all that the gateway itself does to find a server.
        .default_service(web::to(mcp::serve));
}

/// Whether it can decide. An upstream that is down is that server's trouble, not the gateway's.
async fn ready(gateway: Data<Gateway>) -> HttpResponse {
    if gateway.is_draining.load(Relaxed) {
        HttpResponse::ServiceUnavailable().body("shutting down\n")
    } else if gateway.servers.values().all(|one| one.server.is_ready()) {
        HttpResponse::Ok().body("ready\n")
    } else {
        HttpResponse::ServiceUnavailable().body("no recent answer from the ledger\n")
    }
}

async fn metrics(request: HttpRequest, gateway: Data<Gateway>) -> HttpResponse {
    let allowed = async {
        if gateway.metrics_token.is_some()
            && bearer(&request).map(Digest::of) == gateway.metrics_token
        {
            return Ok(());
        }
        let server = gateway.server(None).ok_or_else(no_server)?;
        gateway
            .caller(&request, gateway.admit(&request)?, server)
            .await
            .map(drop)
    };
    match allowed.await {
        Ok(()) => HttpResponse::Ok()
            .content_type("application/openmetrics-text; version=1.0.0; charset=utf-8")
            .body(gateway.metrics.text()),
        Err(refusal) => refusal.response(),
    }
}

/// RFC 9728, for the whole gateway or for one server on it.
async fn metadata(request: HttpRequest, gateway: Data<Gateway>) -> HttpResponse {
    let name = request.match_info().get("name");
    let (origin, server) = match (gateway.admit(&request), gateway.server(name)) {
        (Ok(origin), Some(server)) => (origin, server),
        (Err(refusal), _) => return refusal.response(),
        (_, None) => return no_server().response(),
    };
    let standing = server.standing.load();
    let oidc = standing
        .iter()
        .filter_map(|standing| standing.policy().oidc.as_ref());
    let mut document = json!({
        "resource": name.map_or_else(|| origin.into(), |name| format!("{origin}/mcp/{name}")),
        "authorization_servers": Vec::from_iter(oidc.map(|oidc| &oidc.issuer)),
        "bearer_methods_supported": ["header"],
        "scopes_supported": gateway.site.scopes,
    });
    // RFC 9728 has a list with no values left out.
    if let Some(members) = document.as_object_mut() {
        members.retain(|_, value| *value != json!([]));
    }
    let mut response = reply::json(StatusCode::OK, document.to_string());
    share(&request, &mut response);
    response
}
