//! The names under which the gateway is reached.

use std::net::SocketAddr;

use actix_web::{HttpRequest, http::header};
use consent_ledger::origin;
use consent_proof::ServerName;

use crate::config::{Config, ConfigError};

pub(crate) struct Site {
    /// Its own origins, the public one first.
    own: Vec<String>,
    /// The origins of the other pages that may call it.
    guests: Vec<String>,
    pub scopes: Vec<String>,
}

impl Site {
    /// `listening` is the URL of `address`.
    pub fn new(config: &Config, address: SocketAddr, listening: &str) -> Result<Self, ConfigError> {
        let checked = |key: &str, url: &str| {
            let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"));
            let host = rest
                .map(|rest| rest.trim_end_matches('/'))
                .unwrap_or_default();
            let is_plain = |b: u8| b.is_ascii_alphanumeric() || b".-_:[]".contains(&b);
            let wrong =
                format!("`{key}` takes an origin with no path, such as https://mcp.example.com");
            let is_origin = !host.is_empty() && host.bytes().all(is_plain);
            is_origin
                .then(|| origin(url))
                .ok_or(ConfigError::new(wrong))
        };
        let public = config
            .public_url
            .as_deref()
            .map(|url| checked("public_url", url));
        let mut own = Vec::from_iter(public.transpose()?);
        if address.ip().is_loopback() {
            let (scheme, _) = listening.split_once(':').unwrap_or_default();
            own.push(origin(listening));
            own.push(origin(&format!("{scheme}://localhost:{}", address.port())));
        } else if !own
            .first()
            .is_some_and(|public| public.starts_with("https://"))
        {
            return Err(ConfigError::new(format!(
                "{address} is not a loopback address, and tokens must not cross a network in the \
                 clear: set an https `public_url`, with `tls_cert` and `tls_key` or behind a TLS proxy"
            )));
        }
        let is_token = |b: u8| b.is_ascii_graphic() && b != b'"' && b != b'\\';
        if !config
            .scopes
            .iter()
            .all(|scope| scope.bytes().all(is_token))
        {
            return Err(ConfigError::new(
                "`scopes` takes words with no spaces or quotes",
            ));
        }
        let guests = config.origins.iter().map(|url| checked("origins", url));
        Ok(Self {
            own,
            guests: guests.collect::<Result<_, _>>()?,
            scopes: config.scopes.clone(),
        })
    }

    /// The origin that `request` was sent to, if it is one of ours. Any other may be a rebound name.
    pub fn dialled(&self, request: &HttpRequest) -> Option<&str> {
        let stated = request
            .headers()
            .get(header::HOST)
            .and_then(|host| host.to_str().ok());
        let host = stated.or(request
            .uri()
            .authority()
            .map(|authority| authority.as_str()))?;
        let found = self.own.iter().find(|own| {
            let (scheme, own) = own.split_once("://").unwrap_or_default();
            let default_port = if scheme == "https" { ":443" } else { ":80" };
            own.eq_ignore_ascii_case(host.strip_suffix(default_port).unwrap_or(host))
        });
        found.map(String::as_str)
    }

    /// Whether the page that `request` comes from, if any, may call.
    pub fn welcomes(&self, request: &HttpRequest) -> bool {
        (request.headers().get_all(header::ORIGIN)).all(|page| {
            let mut known = self.own.iter().chain(&self.guests);
            known.any(|known| known.as_bytes().eq_ignore_ascii_case(page.as_bytes()))
        })
    }

    /// The audiences that a token for the server `name` may have: the gateway, or that one path.
    pub fn audiences(&self, name: &ServerName) -> Vec<String> {
        let each = |own: &String| [own.clone(), format!("{own}/"), format!("{own}/mcp/{name}")];
        self.own.iter().flat_map(each).collect()
    }
}
