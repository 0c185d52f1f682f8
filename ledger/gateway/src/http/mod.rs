//! The routes.

mod inbound;
mod mcp;
mod reply;
mod site;

use std::sync::{Arc, atomic::Ordering::Relaxed};

use actix_web::{
    HttpRequest, HttpResponse,
    http::{StatusCode, header},
    web::{self, Data, ServiceConfig},
};
use consent_access::oidc::Rejection;
use consent_proof::Digest;
use serde_json::json;

use self::reply::Refusal;
pub(crate) use self::site::Site;
use crate::{Gateway, auth::Caller, fronted::Fronted};

const METADATA: &str = "/.well-known/oauth-protected-resource";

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

fn no_server() -> Refusal {
    Refusal::plain(
        StatusCode::NOT_FOUND,
        "no such server; each is at /mcp/NAME",
    )
}

/// Another's session gets the same answer as one that never was.
fn no_session() -> Refusal {
    Refusal::plain(
        StatusCode::NOT_FOUND,
        "no such session; begin another with `initialize`",
    )
}

fn bearer(request: &HttpRequest) -> Option<&str> {
    let (scheme, token) = inbound::single(request.headers(), "authorization")?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

impl Gateway {
    /// The origin that `request` was sent to, unless that or the page it comes from is foreign.
    fn admit(&self, request: &HttpRequest) -> Result<&str, Refusal> {
        let forbidden = |why| Refusal::plain(StatusCode::FORBIDDEN, why);
        if !self.site.welcomes(request) {
            return Err(forbidden(
                "this Origin may not call the gateway; see `origins` in its config",
            ));
        }
        let foreign =
            || forbidden("this Host is not the gateway's; see `public_url` in its config");
        self.site.dialled(request).ok_or_else(foreign)
    }

    async fn caller(
        &self,
        request: &HttpRequest,
        origin: &str,
        server: &Fronted,
    ) -> Result<Arc<Caller>, Refusal> {
        let challenge = |error: &str, why: &str| {
            let mut refusal = Refusal::plain(StatusCode::UNAUTHORIZED, why);
            let scopes = Some(self.site.scopes.join(" ")).filter(|scopes| !scopes.is_empty());
            refusal.challenge = Some(format!(
                r#"Bearer {error}resource_metadata="{origin}{METADATA}/mcp/{}"{}"#,
                server.name,
                scopes
                    .map(|scopes| format!(r#", scope="{scopes}""#))
                    .unwrap_or_default(),
            ));
            refusal
        };
        let unavailable = |why: &str| Refusal::plain(StatusCode::SERVICE_UNAVAILABLE, why);
        let token =
            bearer(request).ok_or_else(|| challenge("", "send `Authorization: Bearer TOKEN`"))?;
        let standing = server.standing.load_full();
        let standing = standing.ok_or_else(|| unavailable("the ledger cannot be reached"))?;
        let caller =
            self.authenticator
                .caller(token, server, &self.site, standing.held().authority());
        caller.await.map_err(|rejection| match rejection {
            Rejection::Invalid(why) => challenge(r#"error="invalid_token", "#, &why),
            Rejection::Unavailable(why) => unavailable(&why),
        })
    }
}

/// Whether it can decide. An upstream that is down is that server's trouble, not the gateway's.
async fn ready(gateway: Data<Gateway>) -> HttpResponse {
    if gateway.is_draining.load(Relaxed) {
        HttpResponse::ServiceUnavailable().body("shutting down\n")
    } else if gateway.servers.values().all(|server| server.is_ready()) {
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
        let server = gateway.servers.values().next().ok_or_else(no_server)?;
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
    let (name, mut all) = (request.match_info().get("name"), gateway.servers.values());
    let server = name.map_or_else(|| all.next(), |name| gateway.servers.get(name));
    let (origin, server) = match (gateway.admit(&request), server) {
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

/// Lets the page that sent `request`, which has been admitted, read `response`.
fn share(request: &HttpRequest, response: &mut HttpResponse) {
    let Some(page) = request.headers().get(header::ORIGIN) else {
        return;
    };
    let (headers, text) = (response.headers_mut(), header::HeaderValue::from_static);
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, page.clone());
    headers.insert(
        header::ACCESS_CONTROL_ALLOW_METHODS,
        text("GET, POST, DELETE"),
    );
    headers.insert(
        header::ACCESS_CONTROL_EXPOSE_HEADERS,
        text("mcp-session-id, www-authenticate"),
    );
    if let Some(wanted) = request
        .headers()
        .get(header::ACCESS_CONTROL_REQUEST_HEADERS)
    {
        headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, wanted.clone());
    }
}
