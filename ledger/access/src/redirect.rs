//! Which redirects a request with a credential may follow: those that take it to nobody else.

use ureq::http::{HeaderMap, Method, header};
use url::Url;

/// The most redirects that one request follows, as in the official SDKs.
pub const MAX: usize = 5;

/// Where a response with `headers` to a request for `from` points.
pub fn target(from: &Url, headers: &HeaderMap) -> Option<Url> {
    from.join(headers.get(header::LOCATION)?.to_str().ok()?)
        .ok()
}

/// Whether a request may be repeated as it is at `to`.
pub fn is_safe(method: &Method, status: u16, from: &Url, to: &Url) -> bool {
    // After a 302 or a 303 the server may have acted on a POST already.
    let may_repeat =
        matches!(status, 301 | 307 | 308) || (method == Method::GET && matches!(status, 302 | 303));
    let only_adds_tls = (from.scheme(), to.scheme()) == ("http", "https")
        && from.host() == to.host()
        && (from.port(), to.port()) == (None, None);
    let has_user = !to.username().is_empty() || to.password().is_some();
    may_repeat && !has_user && (from.origin() == to.origin() || only_adds_tls)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_is_followed_only_within_its_origin_or_to_the_same_host_with_tls() {
        for (status, from, to, expected) in [
            (307, "https://a.test/mcp", "https://a.test/mcp/", true),
            (301, "http://a.test/mcp", "https://a.test/mcp", true),
            (303, "https://a.test/mcp", "https://a.test/done", false),
            (307, "https://a.test/mcp", "http://a.test/mcp", false),
            (307, "https://a.test/mcp", "https://a.test:8443/mcp", false),
            (307, "http://a.test:81/mcp", "https://a.test/mcp", false),
            (307, "https://a.test/mcp", "https://b.a.test/mcp", false),
            (307, "https://a.test/mcp", "https://me@a.test/mcp", false),
        ] {
            let [from, to] = [from, to].map(|url| Url::parse(url).unwrap());
            assert_eq!(
                is_safe(&Method::POST, status, &from, &to),
                expected,
                "{status} {to}"
            );
        }
    }
}
