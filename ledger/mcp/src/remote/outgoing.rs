//! A message on its way to a remote server.

use bytes::Bytes;
use consent_verdict::subject::Item;
use reqwest::header::{self, HeaderName, HeaderValue};

use super::{endpoint::Headers, http::JSON};
use crate::{
    mirror,
    protocol::{self, meta},
    wire::{self, Object},
};

/// A message, with what the transport has to know of it.
pub(super) struct Outgoing {
    pub id: Option<u64>,
    pub kind: Kind,
    pub is_modern: bool,
    pub headers: Headers,
    pub body: Bytes,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Initialize,
    Initialized,
    Cancel(u64),
    Other,
}

impl Outgoing {
    pub fn read(line: String, tool: Option<&Item>) -> Option<Self> {
        let envelope = Object::parse(&line, &[]).ok()?;
        let method = envelope.string("method");
        let params = envelope.object("params", &[]).unwrap_or_default();
        let version = params
            .object("_meta", &[])
            .ok()
            .and_then(|m| m.string(meta::VERSION));
        let is_modern = version.as_deref() == Some(protocol::MODERN_VERSION);
        let mut headers = Headers::with_capacity(6);
        headers.push((header::CONTENT_TYPE, HeaderValue::from_static(JSON)));
        if is_modern && let Some(method) = method.as_deref() {
            let mut add = |name, text: &str| {
                headers.extend(HeaderValue::from_str(&mirror::encode(text)).map(|v| (name, v)));
            };
            add(
                HeaderName::from_static(mirror::VERSION),
                protocol::MODERN_VERSION,
            );
            add(HeaderName::from_static(mirror::METHOD), method);
            if let Some(name) = mirror::named_by(method).and_then(|key| params.string(key)) {
                add(HeaderName::from_static(mirror::NAME), &name);
            }
            for argument in tool
                .into_iter()
                .flat_map(|tool| mirror::arguments(tool, &params))
            {
                if let (Ok(name), Some(text)) = (argument.header.try_into(), argument.text) {
                    add(name, &text);
                }
            }
        }
        let kind = match method.as_deref() {
            Some("initialize") if !is_modern => Kind::Initialize,
            Some("notifications/initialized") => Kind::Initialized,
            Some("notifications/cancelled") => {
                Kind::Cancel(wire::own_id(params.get("requestId")?)?)
            }
            _ => Kind::Other,
        };
        let id = method.and(envelope.get("id")).and_then(wire::own_id);
        Some(Self {
            id,
            kind,
            is_modern,
            headers,
            body: line.into(),
        })
    }
}
