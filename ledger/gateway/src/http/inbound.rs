//! Reading a POST: its era, and whether its headers agree with its body.
//!
//! Decisions rest on the body alone. The headers are checked for the sake of whatever routes by them.

use actix_web::{
    http::{StatusCode, header::HeaderMap},
    web::{Bytes, Payload},
};
use consent_mcp::{
    mirror,
    protocol::{self, code, meta},
    wire::{self, MAX_MESSAGE_BYTES, Malformed, Message, Object, Remains},
};

use super::reply::Refusal;

/// What the gateway has to know of a body before the relay sees it.
#[derive(Default)]
pub(super) struct Inbound {
    /// The id of a request, or `null` for a batch; `None` if no reply is due.
    pub id: Option<String>,
    pub method: String,
    /// What a modern client says of itself.
    pub view: Option<String>,
    pub progress_token: Option<String>,
    /// Whether it is a notification of the modern era, which has none over HTTP.
    pub is_idle: bool,
}

const MAX_VIEW_BYTES: usize = 64 << 10;

fn refusal(id: Option<&str>, code: i64, message: &str) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, code, message).of_request(id)
}

fn malformed(why: Malformed, body: &[u8]) -> Refusal {
    let refusal = Refusal::with_error(StatusCode::BAD_REQUEST, why.error());
    match wire::remains(body) {
        Remains::Request(id) => refusal.of_request(Some(&id)),
        _ => refusal,
    }
}

/// The one value of a header. A second or an unreadable one agrees with nothing.
pub(super) fn single<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let mut values = headers.get_all(name);
    let first = values.next()?.to_str().ok();
    match (first, values.next()) {
        (Some(only), None) => Some(only),
        _ => Some("\0"),
    }
}

fn is_legacy(version: &str) -> bool {
    protocol::LEGACY_VERSIONS.contains(&version)
}

/// The whole body, if it is JSON within the limit.
pub(super) async fn read_body(headers: &HeaderMap, body: Payload) -> Result<Bytes, Refusal> {
    let media = single(headers, "content-type").and_then(|value| value.split(';').next());
    if !media.is_some_and(|media| media.trim().eq_ignore_ascii_case("application/json")) {
        return Err(Refusal::plain(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "send `Content-Type: application/json`",
        ));
    }
    let too_large = || {
        Refusal::plain(
            StatusCode::PAYLOAD_TOO_LARGE,
            "the message is over the limit of 64 MiB",
        )
    };
    let length = single(headers, "content-length").and_then(|text| text.parse().ok());
    if length.is_some_and(|length: usize| length > MAX_MESSAGE_BYTES) {
        return Err(too_large());
    }
    let body = body
        .to_bytes_limited(MAX_MESSAGE_BYTES)
        .await
        .map_err(|_| too_large())?;
    body.map_err(|_| Refusal::plain(StatusCode::BAD_REQUEST, "the body was cut short"))
}

/// Refuses a version header that names no revision that we know.
pub(super) fn check_version(headers: &HeaderMap) -> Result<(), Refusal> {
    match single(headers, mirror::VERSION) {
        Some(asked) if !is_legacy(asked) && asked != protocol::MODERN_VERSION => Err(
            Refusal::with_error(StatusCode::BAD_REQUEST, protocol::unsupported(asked)),
        ),
        _ => Ok(()),
    }
}

impl Inbound {
    pub fn read(headers: &HeaderMap, body: &[u8]) -> Result<Self, Refusal> {
        let stated = single(headers, mirror::VERSION);
        if body.trim_ascii_start().starts_with(b"[") {
            let is_mirrored = [mirror::METHOD, mirror::NAME]
                .iter()
                .any(|name| headers.contains_key(*name));
            if is_mirrored || stated.is_some_and(|version| version != protocol::BATCH_VERSION) {
                return Err(refusal(
                    None,
                    code::INVALID_REQUEST,
                    "consent: only protocol 2025-03-26 has batches",
                ));
            }
            let id = Some("null".into());
            return Ok(Self {
                id,
                ..Self::default()
            });
        }
        let (id, method, params) = match Message::parse(body).map_err(|why| malformed(why, body))? {
            Message::Request { id, method, params } => (Some(id), method, params),
            Message::Notification { method, params } => (None, method, params),
            Message::Reply { .. } => return Ok(Self::default()),
        };
        let params = Object::parse(params.unwrap_or("{}"), &[]);
        let params = params.map_err(|why| malformed(why, body))?;
        let fields = params
            .object("_meta", &[])
            .map_err(|why| malformed(why, body))?;
        let version = fields.string(meta::VERSION);
        let is_modern = [stated, version.as_deref()]
            .into_iter()
            .flatten()
            .any(|v| !is_legacy(v));
        let mismatch = |header: &str| {
            let message =
                format!("Header mismatch: `{header}` is missing, or does not agree with the body");
            refusal(id, code::HEADER_MISMATCH, &message)
        };
        let is_required = is_modern && id.is_some();

        let lacks = |key| refusal(id, code::INVALID_PARAMS, &format!("`_meta` lacks `{key}`"));
        if version
            .as_deref()
            .is_some_and(|v| stated.map_or(is_required, |stated| stated != v))
        {
            return Err(mismatch(mirror::VERSION));
        }
        check_version(headers).map_err(|refusal| refusal.of_request(id))?;
        if is_required && version.is_none() {
            return Err(lacks(meta::VERSION));
        }
        let capabilities = fields
            .get(meta::CAPABILITIES)
            .filter(|text| text.starts_with('{'));
        if is_required && capabilities.is_none() {
            return Err(lacks(meta::CAPABILITIES));
        }
        if single(headers, mirror::METHOD).map_or(is_required, |stated| stated != method) {
            return Err(mismatch(mirror::METHOD));
        }
        if let Some(name) = mirror::named_by(&method).and_then(|key| params.string(key)) {
            let differs = |stated| mirror::decode(stated).is_none_or(|stated| stated != name);
            if single(headers, mirror::NAME).map_or(is_required, differs) {
                return Err(mismatch(mirror::NAME));
            }
        }
        let view = [capabilities, fields.get(meta::CLIENT_INFO)]
            .map(Option::unwrap_or_default)
            .concat();
        if view.len() > MAX_VIEW_BYTES {
            return Err(refusal(
                id,
                code::INVALID_PARAMS,
                "consent: the client's capabilities are over 64 KiB",
            ));
        }
        Ok(Self {
            id: id.map(Into::into),
            method: method.into(),
            view: is_modern.then_some(view),
            progress_token: fields.get("progressToken").map(Into::into),
            is_idle: is_modern && id.is_none(),
        })
    }
}
