//! HTTP/1.1 connections. Each thread keeps its own, so that a request wakes no other.

use std::{
    cell::RefCell,
    collections::HashMap,
    error::Error,
    io,
    ops::Deref,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use consent_ledger::tls::{self, Roots};
use http_body_util::{BodyExt as _, Full};
use hyper::{
    Request, Response, Uri,
    body::{Bytes, Incoming},
    client::conn::http1::{self, SendRequest},
    header,
};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::TlsConnector;
use url::Url;

use super::Fault;
use crate::wire::MAX_MESSAGE_BYTES;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_IDLE: usize = 256;

/// A call that meets a closing connection cannot be repeated, so ours are dropped first: before the
/// 5 s of Node.js and uvicorn, or the 60 s of the proxies that usually serve TLS.
const PLAIN_IDLE: Duration = Duration::from_secs(4);
const TLS_IDLE: Duration = Duration::from_secs(50);

type Sender = SendRequest<Full<Bytes>>;
type Idle = (Sender, Instant);
type Failure = Box<dyn Error + Send + Sync>;

thread_local! {
    static IDLE: RefCell<HashMap<Arc<str>, Vec<Idle>>> = RefCell::default();
}

static TLS: LazyLock<TlsConnector> =
    LazyLock::new(|| Arc::new(Roots::default().client_config()).into());

/// A scheme, a host and a port.
pub(super) struct Origin {
    key: Arc<str>,
    host: String,
    port: u16,
    is_tls: bool,
}

/// A response. Its connection is used again once the body has been read to its end.
pub(super) struct Answer {
    response: Response<Incoming>,
    connection: Option<(Arc<str>, Sender)>,
}

impl Origin {
    pub fn of(url: &Url) -> Option<Self> {
        matches!(url.scheme(), "http" | "https").then_some(())?;
        Some(Self {
            key: url.origin().ascii_serialization().into(),
            host: url.host_str()?.into(),
            port: url.port_or_known_default()?,
            is_tls: url.scheme() == "https",
        })
    }

    pub async fn send(&self, mut request: Request<Full<Bytes>>) -> Result<Answer, Fault> {
        loop {
            let (mut sender, is_reused) = match self.idle() {
                Some(sender) => (sender, true),
                None => match timeout(CONNECT_TIMEOUT, Box::pin(self.connect())).await {
                    Ok(sender) => (sender.map_err(|cause| broken(&*cause))?, false),
                    Err(_) => return Err(Fault::Unreachable("no connection within 10 s".into())),
                },
            };
            if sender.ready().await.is_err() && is_reused {
                continue;
            }
            let mut error = match sender.try_send_request(request).await {
                Ok(response) => {
                    let connection = Some((self.key.clone(), sender));
                    return Ok(Answer {
                        response,
                        connection,
                    });
                }
                Err(error) => error,
            };
            let unsent = error.take_message().filter(|_| is_reused);
            request = unsent.ok_or_else(|| broken(&error.into_error()))?;
        }
    }

    fn idle(&self) -> Option<Sender> {
        let limit = if self.is_tls { TLS_IDLE } else { PLAIN_IDLE };
        IDLE.with_borrow_mut(|all| {
            let idle = all.get_mut(&self.key)?;
            let newest = idle.pop().filter(|(_, since)| since.elapsed() < limit);
            if newest.is_none() {
                idle.clear();
            }
            newest.map(|(sender, _)| sender)
        })
    }

    async fn connect(&self) -> Result<Sender, Failure> {
        let Some(proxy) = tls::proxy(&self.key.parse()?)? else {
            return speak(dial(&self.host, self.port).await?, &self.host, self.is_tls).await;
        };
        let is_tls = proxy.uri().scheme_str() == Some("https");
        let mut sender = speak(
            dial(proxy.host(), proxy.port()).await?,
            proxy.host(),
            is_tls,
        )
        .await?;
        let place = format!("{}:{}", self.host, self.port);
        let mut request = Request::connect(place.parse::<Uri>()?).header(header::HOST, &place);
        if let Some(user) = proxy.username() {
            let pair = format!("{user}:{}", proxy.password().unwrap_or_default());
            let pair = BASE64_STANDARD.encode(pair);
            request = request.header(header::PROXY_AUTHORIZATION, format!("Basic {pair}"));
        }
        let response = sender.send_request(request.body(Full::default())?).await?;
        if !response.status().is_success() {
            return Err(format!("the proxy answered {}", response.status()).into());
        }
        let tunnel = TokioIo::new(hyper::upgrade::on(response).await?);
        speak(tunnel, &self.host, self.is_tls).await
    }
}

fn bare(host: &str) -> &str {
    host.trim_matches(['[', ']'])
}

async fn dial(host: &str, port: u16) -> io::Result<TcpStream> {
    let socket = TcpStream::connect((bare(host), port)).await?;
    socket.set_nodelay(true).map(|()| socket)
}

trait Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Socket for T {}

async fn speak(socket: impl Socket, host: &str, is_tls: bool) -> Result<Sender, Failure> {
    let socket: Box<dyn Socket> = match is_tls {
        true => Box::new(
            TLS.connect(ServerName::try_from(bare(host).to_owned())?, socket)
                .await?,
        ),
        false => Box::new(socket),
    };
    let (sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender)
}

/// The innermost cause. A certificate's names are the server's own text, and are left out.
fn broken(mut error: &(dyn Error + 'static)) -> Fault {
    while let Some(cause) = error.source() {
        error = cause;
    }
    let inner = error
        .downcast_ref::<io::Error>()
        .and_then(io::Error::get_ref);
    Fault::Unreachable(match inner.and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => {
            "its certificate is expired, for another name, or from a CA that this system does not \
             trust (SSL_CERT_FILE names others)"
                .into()
        }
        _ => error.to_string(),
    })
}

impl Deref for Answer {
    type Target = Response<Incoming>;

    fn deref(&self) -> &Self::Target {
        &self.response
    }
}

impl Answer {
    /// Whether the body is of this media type, and not encoded.
    pub fn is(&self, wanted: &str) -> bool {
        let mut stated = self.headers().get_all(header::CONTENT_TYPE).iter();
        let only = stated.next().filter(|_| stated.next().is_none());
        let media = only.and_then(|value| value.to_str().ok()?.split(';').next());
        let encoding = self.headers().get(header::CONTENT_ENCODING);
        media.is_some_and(|media| media.trim().eq_ignore_ascii_case(wanted))
            && encoding.is_none_or(|encoding| encoding == "identity")
    }

    /// The next piece of the body.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        while let Some(frame) = self.response.body_mut().frame().await {
            if let Ok(data) = frame.map_err(|cause| broken(&cause))?.into_data() {
                return Ok(Some(data));
            }
        }
        if let Some((key, sender)) = self.connection.take() {
            IDLE.with_borrow_mut(|all| {
                let idle = all.entry(key).or_default();
                idle.extend((idle.len() < MAX_IDLE).then(|| (sender, Instant::now())));
            });
        }
        Ok(None)
    }

    /// The whole body.
    pub async fn bytes(&mut self) -> Result<Bytes, Fault> {
        let first = self.chunk().await?.unwrap_or_default();
        let mut all = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            if all.is_empty() {
                all.extend_from_slice(&first);
            }
            if all.len() + chunk.len() > MAX_MESSAGE_BYTES {
                return Err(Fault::TooLarge);
            }
            all.extend_from_slice(&chunk);
        }
        Ok(if all.is_empty() { first } else { all.into() })
    }
}
