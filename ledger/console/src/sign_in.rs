//! The page for someone who is not signed in, and the links that sign them in.

use actix_web::{
    HttpRequest, HttpResponse,
    http::StatusCode,
    web::{Data, Query},
};
use serde::Deserialize;

use super::{Console, html, layout, parts, session};

/// A cookie holds about 4,000 bytes.
const LONGEST_PAGE: usize = 2000;

#[derive(Deserialize)]
pub(super) struct SignIn {
    code: Option<String>,
}

pub(super) async fn sign_in(
    request: HttpRequest,
    query: Query<SignIn>,
    console: Data<Console>,
) -> HttpResponse {
    match query
        .code
        .as_ref()
        .map(|code| session::redeem(code, &console))
    {
        Some(Some(reader)) => session::open(reader, &request, &console, "/console").finish(),
        Some(None) => welcome(
            &request,
            &console,
            StatusCode::UNAUTHORIZED,
            Some("This link has been used, or has expired."),
        ),
        None => welcome(&request, &console, StatusCode::OK, None),
    }
}

/// The page for someone who is not signed in.
pub(super) fn welcome(
    request: &HttpRequest,
    console: &Console,
    status: StatusCode,
    trouble: Option<&str>,
) -> HttpResponse {
    let issuer = single_sign_on_link(request, console);
    html(status, layout::welcome(trouble, issuer.as_deref())).into()
}

/// Where a sign-in starts that comes back to the page of `request`, if there is single sign-on.
fn single_sign_on_link(request: &HttpRequest, console: &Console) -> Option<String> {
    let page = request
        .uri()
        .path_and_query()
        .map_or("", |page| page.as_str());
    (console.single_sign_on.is_some() && console.backend.oidc().is_some())
        .then(|| parts::with_query("/console/sign-in/start", [("then", own_page(page))]))
}

/// `page` if it is one of the console's own, and else the overview.
pub(super) fn own_page(page: &str) -> &str {
    let is_own = page.starts_with("/console/") && !page.starts_with("/console/sign-");
    let is_plain = page.len() <= LONGEST_PAGE && page.bytes().all(|byte| byte.is_ascii_graphic());
    if is_own && is_plain { page } else { "/console" }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_sign_in_comes_back_only_to_a_page_of_the_console() {
        assert_eq!(
            super::own_page("/console/log?kind=drift"),
            "/console/log?kind=drift"
        );
        for page in [
            "//a.example",
            "https://a.example/console/",
            "/console.a.example",
            "/console/\r\nx: y",
            "/console/sign-in?code=1",
            "",
        ] {
            assert_eq!(super::own_page(page), "/console");
        }
    }
}
