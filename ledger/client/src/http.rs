//! Authenticated requests to one ledger.

use std::{
    convert::Infallible,
    net::IpAddr,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use consent_core::{
    Digest, Principal, Time,
    api::Problem,
    key::{PublicKey, Signature, SigningKey},
    log,
    lookup::Untrusted,
    subject,
    token::Claims,
};
use serde::de::DeserializeOwned;
use ureq::{
    Agent, Body,
    http::{Response, Uri},
};

use crate::{Error, Result, Settings, now};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(120);
const TOKEN_LIFETIME: u64 = 900;
const MAX_ANSWER: u64 = 2 * subject::MAX_BYTES as u64;

pub(crate) struct Http {
    agent: Agent,
    url: String,
    origin: String,
    local: bool,
    ledger: Digest,
    principal: Principal,
    key: SigningKey,
    /// An `Authorization` header, and when it was made.
    bearer: Mutex<Option<(Arc<str>, Time)>>,
}

impl Http {
    pub(crate) fn new(settings: &Settings, key: SigningKey) -> Result<Self> {
        let url = settings.url.trim().trim_end_matches('/').to_owned();
        let unusable = |why| Error::Settings(format!("the ledger's URL {why}"));
        let uri = url.parse::<Uri>().unwrap_or_default();
        let (Some(scheme @ ("http" | "https")), Some(authority)) =
            (uri.scheme_str(), uri.authority())
        else {
            return Err(unusable("must start with http:// or https:// and a host"));
        };
        let host = authority.host().trim_matches(['[', ']']);
        let local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        if authority.as_str().contains('@') {
            return Err(unusable("must not hold a user or a password"));
        } else if scheme == "http" && !local {
            return Err(unusable("must use https, as it is not on this machine"));
        }
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_recv_response(Some(ANSWER_TIMEOUT))
            .timeout_send_body(Some(TRANSFER_TIMEOUT))
            .timeout_recv_body(Some(TRANSFER_TIMEOUT))
            .user_agent(concat!("consent/", env!("CARGO_PKG_VERSION")));
        if local {
            config = config.proxy(None);
        }
        Ok(Self {
            agent: config.build().new_agent(),
            origin: format!("{scheme}://{authority}").to_ascii_lowercase(),
            url,
            local,
            ledger: settings.ledger,
            principal: settings.principal.clone(),
            key,
            bearer: Mutex::default(),
        })
    }

    pub(crate) fn token(&self, lifetime: u64) -> String {
        let exp = now().plus(lifetime).since(Time::default());
        let claims = Claims {
            aud: self.origin.clone(),
            exp,
            sub: self.principal.clone(),
        };
        let sign = |input: &[u8]| Ok::<_, Infallible>(Signature::new(&self.key, input));
        let Ok(token) = claims.sign(PublicKey::of(&self.key), sign);
        token
    }

    fn bearer(&self) -> Arc<str> {
        let mut bearer = self.bearer.lock().unwrap_or_else(PoisonError::into_inner);
        let now = now();
        bearer.take_if(|(_, made)| now < *made || now.since(*made) > TOKEN_LIFETIME / 2);
        let make = || (format!("Bearer {}", self.token(TOKEN_LIFETIME)).into(), now);
        bearer.get_or_insert_with(make).0.clone()
    }

    pub(crate) fn get(&self, path: &str) -> Result<Vec<u8>> {
        self.get_slowly(path, Duration::ZERO)
    }

    /// A GET that the ledger may hold for `wait` before it answers.
    pub(crate) fn get_slowly(&self, path: &str, wait: Duration) -> Result<Vec<u8>> {
        self.exchange(|| {
            let request = self
                .agent
                .get(format!("{}{path}", self.url))
                .header("authorization", &*self.bearer());
            if wait.is_zero() {
                return request.call();
            }
            request
                .config()
                .timeout_recv_response(Some(wait + ANSWER_TIMEOUT))
                .build()
                .call()
        })
    }

    pub(crate) fn post(&self, path: &str, json: &[u8]) -> Result<Vec<u8>> {
        self.exchange(|| {
            let request = self
                .agent
                .post(format!("{}{path}", self.url))
                .header("authorization", &*self.bearer());
            request.content_type("application/json").send(json)
        })
    }

    fn exchange(&self, send: impl Fn() -> Result<Response<Body>, ureq::Error>) -> Result<Vec<u8>> {
        // A pooled connection may have been closed, and every request of ours is safe to repeat.
        let response = match send() {
            Err(ureq::Error::Io(_)) => send(),
            other => other,
        };
        let mut response = response.map_err(|error| self.unreachable(error))?;
        let body = response
            .body_mut()
            .with_config()
            .limit(MAX_ANSWER)
            .read_to_vec();
        let body = body.map_err(|error| self.unreachable(error))?;
        match response.status().as_u16() {
            200..=299 => Ok(body),
            400 | 401 if self.is_other_ledger() => Err(Untrusted::OtherLedger(self.ledger).into()),
            status => {
                let detail = decode::<Problem>(&body).map(|problem| problem.detail);
                let detail = detail.unwrap_or_else(|_| {
                    format!("no reason given; is {} a consent ledger?", self.url)
                });
                Err(Error::Rejected { status, detail })
            }
        }
    }

    /// Another ledger does not know our key, and "unknown key" would hide the real cause.
    fn is_other_ledger(&self) -> bool {
        let response = self.agent.get(format!("{}/checkpoint", self.url)).call();
        let checkpoint = response.and_then(|mut response| response.body_mut().read_to_string());
        checkpoint.is_ok_and(|text| {
            text.starts_with("consent-ledger/") && !text.starts_with(&log::origin(self.ledger))
        })
    }

    fn unreachable(&self, error: ureq::Error) -> Error {
        let cause = match error {
            ureq::Error::Io(error) => error.to_string(),
            other => other.to_string(),
        };
        Error::Unreachable {
            url: self.url.clone(),
            local: self.local,
            cause,
        }
    }
}

pub(crate) fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|error| Error::Garbled(error.to_string()))
}
