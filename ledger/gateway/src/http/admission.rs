//! Whether a request is meant for this gateway, and who sent it.

use std::sync::Arc;

use actix_web::{
    HttpRequest, HttpResponse,
    http::{StatusCode, header},
};
use consent_access::oidc::Rejection;

use super::{inbound, reply::Refusal};
use crate::{caller::Caller, gateway::Gateway, server::Server};

pub(super) const METADATA: &str = "/.well-known/oauth-protected-resource";

pub(super) fn bearer(request: &HttpRequest) -> Option<&str> {
    let (scheme, token) = inbound::single(request.headers(), "authorization")?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

impl Gateway {
    /// The origin that `request` was sent to, unless that or the page it comes from is foreign.
    pub(super) fn admit(&self, request: &HttpRequest) -> Result<&str, Refusal> {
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

    pub(super) async fn caller(
        &self,
        request: &HttpRequest,
        origin: &str,
        server: &Server,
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

/// Lets the page that sent `request`, which has been admitted, read `response`.
pub(super) fn share(request: &HttpRequest, response: &mut HttpResponse) {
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
