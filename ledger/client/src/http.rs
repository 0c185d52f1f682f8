//! Authenticated requests to one ledger.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use consent_proof::{
    Digest, Principal, Time,
    api::Problem,
    key::{PublicKey, Signature, SigningKey},
    log,
    lookup::Untrusted,
    token::Claims,
};
use consent_verdict::subject;
use serde::de::DeserializeOwned;
use ureq::{
    Agent, Body,
    http::{Response, Uri},
};

use crate::{
    Error, Result, Settings, Signer, lock, now,
    on_demand::OnDemand,
    tls::{self, Roots},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(120);
/// How long one request waits in all when the ledger says `Retry-After`, or is about to restart.
const PATIENCE: Duration = Duration::from_secs(5);
const TOKEN_LIFETIME: u64 = 900;
/// Each connection clears and keeps two buffers.
const BUFFER_BYTES: usize = 32 << 10;
const MAX_ANSWER: u64 = 2 * subject::MAX_BYTES as u64;

pub(crate) struct Http {
    agent: Agent,
    url: Mutex<String>,
    /// Set for a ledger of the user's own, whose URL can change.
    pub(crate) on_demand: Option<OnDemand>,
    local: bool,
    ledger: Digest,
    principal: Principal,
    key: SigningKey,
    /// An `Authorization` header, and when it was made.
    bearer: Mutex<Option<(Arc<str>, Time)>>,
}

impl Http {
    pub(crate) fn new(settings: &Settings, key: SigningKey, roots: &Roots) -> Result<Self> {
        let (url, uri) = ledger_url(&settings.url)?;
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .max_response_header_size(BUFFER_BYTES / 2)
            .input_buffer_size(BUFFER_BYTES)
            .output_buffer_size(BUFFER_BYTES)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_recv_response(Some(ANSWER_TIMEOUT))
            .timeout_send_body(Some(TRANSFER_TIMEOUT))
            .timeout_recv_body(Some(TRANSFER_TIMEOUT))
            .user_agent(concat!("consent/", env!("CARGO_PKG_VERSION")));

        Ok(Self {
            agent: tls::agent(config, &uri, roots)?,
            url: Mutex::new(url),
            on_demand: None,
            // A team's ledger has TLS, even where a tunnel brings it to this machine.
            local: tls::is_loopback(&uri) && uri.scheme_str() == Some("http"),
            ledger: settings.ledger,
            principal: settings.principal.clone(),
            key,
            bearer: Mutex::default(),
        })
    }

    pub(crate) fn url(&self) -> String {
        lock(&self.url).clone()
    }

    /// Has a ledger of the user's own running, and follows it to its present port.
    fn wake(&self) -> Result<()> {
        let Some(on_demand) = &self.on_demand else {
            return Ok(());
        };
        let woken = on_demand.wake().map_err(|cause| Error::Unreachable {
            url: self.url(),
            local: false,
            cause,
        })?;
        let (url, _) = ledger_url(&woken)?;
        if std::mem::replace(&mut *lock(&self.url), url.clone()) != url {
            *lock(&self.bearer) = None;
        }
        Ok(())
    }

    fn claims(&self, lifetime: u64) -> Claims {
        Claims {
            aud: origin(&self.url()),
            exp: now().plus(lifetime).since(Time::default()),
            sub: self.principal.clone(),
        }
    }

    pub(crate) fn read_with(&self, signer: &Signer) -> Result<()> {
        let claims = self.claims(TOKEN_LIFETIME);
        let token = claims.sign(signer.key(), |input| signer.sign_token(input))?;
        let bearer = (format!("Bearer {token}").into(), now());
        *lock(&self.bearer) = Some(bearer);
        Ok(())
    }

    pub(crate) fn token(&self, lifetime: u64) -> String {
        // Whoever uses the token learns of it if the ledger could not be started.
        _ = self.wake();
        self.token_for(&origin(&self.url()), lifetime)
    }

    pub(crate) fn token_for(&self, audience: &str, lifetime: u64) -> String {
        let mut claims = self.claims(lifetime);
        claims.aud = audience.into();
        let sign = |input: &[u8]| Ok::<_, Infallible>(Signature::new(&self.key, input));
        let Ok(token) = claims.sign(PublicKey::of(&self.key), sign);
        token
    }

    fn bearer(&self) -> Arc<str> {
        let mut bearer = lock(&self.bearer);
        let now = now();
        bearer.take_if(|(_, made)| now < *made || now.since(*made) > TOKEN_LIFETIME / 2);
        let make = || {
            let token = self.token_for(&origin(&self.url()), TOKEN_LIFETIME);
            (format!("Bearer {token}").into(), now)
        };
        bearer.get_or_insert_with(make).0.clone()
    }

    pub(crate) fn get(&self, path: &str) -> Result<Vec<u8>> {
        self.get_slowly(path, Duration::ZERO)
    }

    /// A GET that the ledger may hold for `wait` before it answers.
    pub(crate) fn get_slowly(&self, path: &str, wait: Duration) -> Result<Vec<u8>> {
        let response = self.send(|| {
            let request = self
                .agent
                .get(format!("{}{path}", self.url()))
                .header("authorization", &*self.bearer());
            if wait.is_zero() {
                return request.call();
            }
            request
                .config()
                .timeout_recv_response(Some(wait + ANSWER_TIMEOUT))
                .build()
                .call()
        })?;
        self.read(response)
    }

    /// A POST that waits out a short `Retry-After`. Nothing is remembered of a long one, since
    /// each kind of statement has an allowance of its own.
    pub(crate) fn post(&self, path: &str, json: &[u8]) -> Result<Vec<u8>> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let response = self.send(|| {
                let request = self
                    .agent
                    .post(format!("{}{path}", self.url()))
                    .header("authorization", &*self.bearer());
                request.content_type("application/json").send(json)
            })?;
            match retry_after(&response) {
                Some(wait) if Instant::now() + wait <= deadline => thread::sleep(wait),
                _ => return self.read(response),
            }
        }
    }

    fn send(
        &self,
        send: impl Fn() -> Result<Response<Body>, ureq::Error>,
    ) -> Result<Response<Body>> {
        self.wake()?;
        // A pooled connection may have been closed, and every request of ours is safe to repeat.
        let mut response = match send() {
            Err(ureq::Error::Io(_)) => send(),
            other => other,
        };
        // A service that is ending has closed its port, and still holds its folder for a moment.
        let deadline = Instant::now() + PATIENCE;
        while self.on_demand.is_some()
            && matches!(response, Err(ureq::Error::Io(_)))
            && Instant::now() < deadline
        {
            thread::sleep(Duration::from_millis(50));
            self.wake()?;
            response = send();
        }
        response.map_err(|error| self.unreachable(error))
    }

    fn read(&self, mut response: Response<Body>) -> Result<Vec<u8>> {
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
                    format!("no reason given; is {} a consent ledger?", self.url())
                });

                Err(Error::Rejected { status, detail })
            }
        }
    }

    /// Another ledger does not know our key, and "unknown key" would hide the real cause.
    fn is_other_ledger(&self) -> bool {
        let response = self.agent.get(format!("{}/checkpoint", self.url())).call();
        let checkpoint = response.and_then(|mut response| response.body_mut().read_to_string());
        checkpoint.is_ok_and(|text| {
            text.starts_with("consent-ledger/") && !text.starts_with(&log::origin(self.ledger))
        })
    }

    fn unreachable(&self, error: ureq::Error) -> Error {
        // Something that fails a handshake is running, so starting it is no remedy.
        let is_running = matches!(&error, ureq::Error::Io(error) if error.kind() == std::io::ErrorKind::InvalidData);
        let cause = match error {
            ureq::Error::Io(error) => error.to_string(),
            other => other.to_string(),
        };
        let cause = match &self.on_demand {
            Some(on_demand) => on_demand.explain(&cause),
            None => cause,
        };
        Error::Unreachable {
            url: self.url(),
            local: self.local && !is_running && self.on_demand.is_none(),
            cause,
        }
    }
}

/// How long to wait, if the ledger has had too many requests.
fn retry_after(response: &Response<Body>) -> Option<Duration> {
    if response.status() != 429 {
        return None;
    }
    let seconds = response.headers().get("retry-after");
    let seconds = seconds.and_then(|value| value.to_str().ok()?.parse().ok());
    Some(Duration::from_secs(
        seconds.unwrap_or(1).clamp(1, 24 * 3600),
    ))
}

/// Checks that `text` can be a ledger's URL, and returns it tidied and parsed.
pub fn ledger_url(text: &str) -> Result<(String, Uri)> {
    let url = text.trim().trim_end_matches('/').to_owned();
    let uri = url.parse::<Uri>().unwrap_or_default();
    let fault = match (uri.scheme_str(), uri.authority()) {
        (_, Some(host)) if host.as_str().contains('@') => "must not hold a user or a password",
        (Some("http"), Some(_)) if !tls::is_loopback(&uri) => {
            "must use https, as it is not on this machine"
        }
        (Some("http" | "https"), Some(_)) => return Ok((url, uri)),
        _ => "must start with http:// or https:// and a host",
    };
    Err(Error::Settings(format!("the ledger's URL {fault}")))
}

/// The origin of `url` as a token's audience spells it: lower-case, and with no default port.
pub fn origin(url: &str) -> String {
    let url = url.to_ascii_lowercase();
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let host = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let default_port = if scheme == "https" { ":443" } else { ":80" };
    format!("{scheme}://{}", host.trim_end_matches(default_port))
}

pub(crate) fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|error| Error::Garbled(error.to_string()))
}
