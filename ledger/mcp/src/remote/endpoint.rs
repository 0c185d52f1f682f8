//! A remote launch: its URL, its headers and its sign-in.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use consent_access::login::{Access, Login};
use consent_launch::{LaunchError, Machine};
use consent_ledger::Home;
use consent_proof::text::visible;
use consent_verdict::subject::launch::{LiveLaunch, LiveValue, Piece, Scrubber, Transport, View};
use http_body_util::Full;
use hyper::{
    HeaderMap, Method, Request, StatusCode, Uri,
    body::Bytes,
    header::{self, HeaderName, HeaderValue},
};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::{
    Fault,
    pool::{Answer, Origin},
};

/// Headers that the transport sets. A launch that set one could change what a message means.
const RESERVED: [&str; 6] = [
    "host",
    "connection",
    "content-length",
    "transfer-encoding",
    "accept-encoding",
    "last-event-id",
];

/// A remote launch as typed: `--url URL [--transport T] [--header H]... [--bearer VARIABLE]`.
#[derive(Clone, Default)]
pub struct RemoteLine {
    /// The endpoint.
    pub url: String,
    /// By default, [`Transport::of_url`] the URL.
    pub transport: Option<Transport>,
    /// `Name: value`, or `Name` for the value of the variable of that name.
    pub headers: Vec<String>,
    /// The variable that holds a bearer token.
    pub bearer: Option<String>,
}

fn unusable(why: impl Into<String>) -> LaunchError {
    LaunchError::Remote(why.into())
}

impl RemoteLine {
    /// The launch that this is on `machine`. Nothing is contacted.
    pub fn live(&self, machine: &Machine, view: View) -> Result<LiveLaunch, LaunchError> {
        let transport = self
            .transport
            .unwrap_or_else(|| Transport::of_url(&self.url));
        let mut live = LiveLaunch::remote(transport, &self.url);
        live.view = view;
        let typed = self.headers.iter().map(|line| match line.split_once(':') {
            Some((name, value)) => (name.trim(), LiveValue::from(value.trim())),
            None => (line.as_str(), machine.inherited(line)),
        });
        let bearer = self.bearer.iter().map(|variable| {
            let mut token = machine.inherited(variable);
            token.pieces.insert(0, Piece::literal("Bearer "));
            ("authorization", token)
        });
        for (name, value) in typed.chain(bearer) {
            // What is not a name may be a value, and so is not shown.
            let name = HeaderName::try_from(name)
                .map_err(|_| unusable("a header is given as `Name: value`, or as `Name`"))?;
            if live.headers.insert(name.to_string(), value).is_some() {
                return Err(unusable(format!("the header `{name}` is given twice")));
            }
        }
        Endpoint::new(&live, None).map(|_| live)
    }
}

/// Where a remote server is, and what every request to it carries.
pub struct Endpoint {
    pub(super) url: Url,
    pub(super) transport: Transport,
    origin: Origin,
    target: Uri,
    headers: HeaderMap,
    login: Option<Arc<Login>>,
    /// The login's token, once it has been looked for.
    access: Mutex<Option<Option<Access>>>,
    credentials: Mutex<Credentials>,
}

/// The latest credentials that were sent and are not written in the launch, so that its secrets do
/// not cover them.
#[derive(Default)]
struct Credentials {
    latest: Vec<String>,
    scrubber: Arc<Scrubber>,
}

impl Credentials {
    /// A token may outlive its successors for a while.
    const KEPT: usize = 8;

    fn add(&mut self, credential: &str) {
        self.latest.retain(|earlier| earlier != credential);
        self.latest.insert(0, credential.into());
        self.latest.truncate(Self::KEPT);
        self.scrubber = Arc::new(Scrubber::new(&self.latest));
    }
}

impl Endpoint {
    /// The endpoint of `live`. Unless that has a credential of its own, it uses the sign-in that is
    /// kept in `home`, if there is one.
    pub fn new(live: &LiveLaunch, home: Option<&Home>) -> Result<Self, LaunchError> {
        let values = live.url.iter().chain(live.headers.values());
        if let Some(unset) = values.flat_map(|v| &v.pieces).find_map(Piece::missing) {
            let name = visible(&unset.source);
            return Err(unusable(format!(
                "the server needs `{name}`, which has no value here"
            )));
        }
        let text = live.url.as_ref().map(LiveValue::expose).unwrap_or_default();
        let no_url = || unusable("the server's URL must start with http:// or https:// and a host");
        // Parsers differ on these, so the host that a reviewer read could be another.
        let is_plain = !text.contains(|c: char| c == '\\' || c.is_control());
        let url = Url::parse(&text)
            .ok()
            .filter(|_| is_plain)
            .ok_or_else(no_url)?;
        let (origin, target) = Origin::of(&url).zip(target_of(&url)).ok_or_else(no_url)?;

        let (mut headers, mut credentials) = (HeaderMap::new(), Credentials::default());
        let mut set = |name: &str, value: &str| {
            let pair = HeaderName::try_from(name)
                .ok()
                .zip(HeaderValue::try_from(value).ok());
            let bad = || {
                unusable(format!(
                    "the header `{}` cannot be sent as it is",
                    visible(name)
                ))
            };
            pair.map(|(name, value)| _ = headers.insert(name, value))
                .ok_or_else(bad)
        };
        set("host", &url[Position::BeforeHost..Position::AfterPort])?;
        set("user-agent", concat!("consent/", env!("CARGO_PKG_VERSION")))?;
        if !url.username().is_empty() || url.password().is_some() {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let pair = BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&pair)));
            set("authorization", &format!("Basic {pair}"))?;
            credentials.add(&pair);
        }
        for (name, value) in &live.headers {
            if RESERVED.contains(&name.as_str()) {
                return Err(unusable(format!(
                    "the header `{name}` is the transport's own; remove it"
                )));
            }
            set(name, value.expose().trim())?;
        }
        set("accept", "application/json, text/event-stream")?;
        let home = home.filter(|_| !headers.contains_key(header::AUTHORIZATION));
        Ok(Self {
            login: home.map(|home| Arc::new(Login::at(home, &text))),
            access: Mutex::default(),
            credentials: Mutex::new(credentials),
            transport: live.transport,
            url,
            origin,
            target,
            headers,
        })
    }

    /// One request, to the endpoint or to another `target` on its origin. After a 401 it is made
    /// once more if there is a newer token.
    pub(super) async fn request(
        &self,
        method: Method,
        target: Option<&Uri>,
        headers: &[(HeaderName, HeaderValue)],
        body: Bytes,
    ) -> Result<Answer, Fault> {
        let build = |token: Option<&str>| {
            let mut request = Request::new(Full::new(body.clone()));
            *request.method_mut() = method.clone();
            *request.uri_mut() = target.unwrap_or(&self.target).clone();
            let all = request.headers_mut();
            all.reserve(self.headers.len() + headers.len() + 2);
            let token = token.and_then(|token| format!("Bearer {token}").try_into().ok());
            all.extend(token.map(|token| (header::AUTHORIZATION, token)));
            for (name, value) in self
                .headers
                .iter()
                .chain(headers.iter().map(|(n, v)| (n, v)))
            {
                all.insert(name, value.clone());
            }
            request
        };
        let token = self.token(None).await?;
        let mut answer = self.origin.send(build(token.as_deref())).await?;
        if answer.status() == StatusCode::UNAUTHORIZED
            && let Some(newer) = self.token(Some(token.unwrap_or_default())).await?
        {
            answer = self.origin.send(build(Some(&newer))).await?;
        }
        match answer.status() {
            StatusCode::UNAUTHORIZED => Err(Fault::Unauthorized),
            status if status.is_redirection() => Err(Fault::Redirect(status.as_u16())),
            _ => Ok(answer),
        }
    }

    fn credentials(&self) -> MutexGuard<'_, Credentials> {
        self.credentials
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Removes the credentials that it has made or fetched itself.
    pub(super) fn scrubber(&self) -> Arc<Scrubber> {
        self.credentials().scrubber.clone()
    }

    async fn token(&self, rejected: Option<String>) -> Result<Option<String>, Fault> {
        let Some(login) = &self.login else {
            return Ok(None);
        };
        let access = || self.access.lock().unwrap_or_else(PoisonError::into_inner);
        let known = access().clone().filter(|_| rejected.is_none());
        let known = match known.filter(|known| !known.as_ref().is_some_and(Access::is_due)) {
            Some(known) => known,
            None => {
                let login = login.clone();
                let read = tokio::task::spawn_blocking(move || login.access(rejected.as_deref()));
                let failed = || Fault::Unreachable("its sign-in could not be renewed".into());
                let read = read.await.ok().and_then(Result::ok).ok_or_else(failed)?;
                read.iter()
                    .for_each(|access| self.credentials().add(&access.token));
                access().insert(read).clone()
            }
        };
        Ok(known.map(|access| access.token))
    }
}

/// The path and query of `url`.
pub(super) fn target_of(url: &Url) -> Option<Uri> {
    url[Position::BeforePath..Position::AfterQuery].parse().ok()
}
