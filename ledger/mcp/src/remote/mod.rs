//! The client's side of a remote server: Streamable HTTP in both eras, and the older HTTP+SSE.
//!
//! A [`Remote`] only carries messages. Whichever body or stream one comes in, it goes to the one
//! [`Listener`], which decides what it means.

mod endpoint;
mod events;
mod exchange;
pub mod mirror;
mod pool;
mod streams;

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use consent_verdict::subject::{Item, launch::Transport};
use hyper::{Method, body::Bytes, header::HeaderValue};
use tokio::{
    runtime::{Builder, Handle},
    sync::Semaphore,
    task::{AbortHandle, JoinHandle},
    time::timeout,
};

pub use self::endpoint::{Endpoint, RemoteLine};
use self::exchange::{Kind, Outgoing};
use crate::{
    relay::code,
    wire::{self, Line},
};

/// How long a server has to take note that a session is over.
pub const FAREWELL: Duration = Duration::from_secs(1);

/// Takes what a [`Remote`] receives. No method may wait.
pub trait Listener: Send + Sync {
    /// Takes one message, and says whether the request in `arrival` still lacks its reply.
    fn hear(&self, arrival: Arrival, line: Line) -> bool;

    /// The request `id` will get no reply.
    fn failed(&self, id: u64, fault: &Fault);

    /// The server has ended the session, and no other has taken its place.
    fn ended(&self, fault: &Fault);

    /// The server had forgotten the session, and so has not acted on `request`. There is a new one,
    /// under [`OnExpiry::Renew`].
    fn renewed(&self, _request: &[u8]) {}

    /// Whether reading for `request` should pause, as what came earlier has not been passed on.
    fn is_congested(&self, request: Option<u64>) -> bool;
}

/// Where a message came in.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    /// The request whose response carried it.
    pub request: Option<u64>,
    /// That response's status.
    pub status: u16,
}

/// Why a message did not get through. It completes the sentence "the server", and quotes neither
/// the URL nor anything that the server wrote.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// No connection, or one that broke.
    #[error("could not be reached: {0}")]
    Unreachable(String),
    /// 401.
    #[error(
        "needs a sign-in or another credential (401); run `consent login`, or check its headers"
    )]
    Unauthorized,
    /// 3xx.
    #[error(
        "answered with a redirect ({0}), which is never followed; use the URL that it leads to"
    )]
    Redirect(u16),
    /// Another status that is not a success, with no JSON-RPC error.
    #[error("answered with the status {0}")]
    Status(u16),
    /// Neither JSON nor an event stream.
    #[error("answered with neither JSON nor an event stream; check its URL")]
    ContentType,
    /// A body past the limit.
    #[error("sent a message over the limit of 64 MiB")]
    TooLarge,
    /// A response that ended early.
    #[error("ended its response without a reply")]
    NoReply,
    /// 404 for a session that it had issued, or the end of an HTTP+SSE stream.
    #[error("has ended the session")]
    SessionEnded,
    /// An HTTP+SSE server that wants messages, and so the credentials, sent elsewhere.
    #[error("named no message endpoint on its own origin")]
    ForeignEndpoint,
}

impl Fault {
    /// The reply that tells a relay of this fault in its request `id` to the server `name`.
    pub fn reply(&self, name: &str, id: u64) -> String {
        let message = format!("consent: the server `{name}` {self}.");
        wire::reply(&id.to_string(), Err(&wire::error(code::UPSTREAM, &message)))
    }
}

/// What to do when a legacy server has forgotten the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnExpiry {
    /// Repeat the handshake, for a client that cannot be told to.
    Renew,
    /// Tell the [`Listener`].
    End,
}

/// One client's connection to a remote server.
#[derive(Clone)]
pub struct Remote(Arc<Shared>);

struct Shared {
    endpoint: Arc<Endpoint>,
    listener: Box<dyn Listener>,
    runtime: Handle,
    on_expiry: OnExpiry,
    state: Mutex<State>,
    /// Held while a handshake is repeated.
    renewal: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    session: Option<HeaderValue>,
    version: Option<HeaderValue>,
    /// The `initialize` request, to be repeated.
    handshake: Option<Bytes>,
    /// Where an HTTP+SSE server takes messages, once it has said.
    inbox: Option<hyper::Uri>,
    is_sse: bool,
    /// When the handshake was lately repeated.
    renewals: Vec<Instant>,
    /// Closes when the last step of the handshake has been taken, which no message may overtake.
    barrier: Option<Arc<Semaphore>>,
    /// The requests in flight, and whether each is modern.
    requests: HashMap<u64, (AbortHandle, bool)>,
    stream: Option<AbortHandle>,
    is_closed: bool,
}

/// Lets later messages go when it is dropped.
struct Barrier(Arc<Semaphore>);

impl Drop for Barrier {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// A runtime on a thread of its own, for callers that have none.
pub fn runtime() -> io::Result<Handle> {
    static STARTED: Mutex<Option<Handle>> = Mutex::new(None);
    let mut started = STARTED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(handle) = &*started {
        return Ok(handle.clone());
    }
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new().spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(started.insert(handle).clone())
}

impl Remote {
    /// Connects only once there is something to send. Work that does not begin on a runtime goes
    /// to `runtime`.
    pub fn new(
        endpoint: Arc<Endpoint>,
        listener: impl Listener + 'static,
        runtime: Handle,
        on_expiry: OnExpiry,
    ) -> Self {
        let state = State {
            is_sse: endpoint.transport == Transport::Sse,
            ..State::default()
        };
        Self(Arc::new(Shared {
            endpoint,
            listener: Box::new(listener),
            runtime,
            on_expiry,
            state: Mutex::new(state),
            renewal: tokio::sync::Mutex::default(),
        }))
    }

    /// Sends one message in the background. A request's id must be a number. If it calls a `tool`,
    /// the arguments that the tool's schema marks are mirrored in headers.
    pub fn send(&self, line: String, tool: Option<&Item>) {
        let Some(message) = Outgoing::read(line, tool) else {
            return;
        };
        let mut state = self.0.state();
        if state.is_closed {
            return;
        }
        if let Kind::Cancel(id) = message.kind {
            let Some((request, is_modern)) = state.requests.remove(&id) else {
                return self.dispatch(&mut state, message);
            };
            request.abort();
            // For a modern server, closing the response is the cancellation.
            if is_modern && !state.is_sse {
                return;
            }
        }
        self.dispatch(&mut state, message);
    }

    fn dispatch(&self, state: &mut State, message: Outgoing) {
        let earlier = state.barrier.clone().filter(|barrier| !barrier.is_closed());
        let own = matches!(message.kind, Kind::Initialize | Kind::Initialized).then(|| {
            let barrier = state.barrier.insert(Arc::new(Semaphore::new(0)));
            Barrier(barrier.clone())
        });
        let (shared, id, is_modern) = (self.0.clone(), message.id, message.is_modern);
        let task = self.0.spawn(async move {
            if let Some(earlier) = earlier {
                _ = earlier.acquire().await;
            }
            shared.deliver(&message, own).await;
            id.map(|id| shared.state().requests.remove(&id));
        });
        state
            .requests
            .extend(id.map(|id| (id, (task.abort_handle(), is_modern))));
    }

    /// Whether a request is in flight.
    pub fn is_busy(&self) -> bool {
        !self.0.state().requests.is_empty()
    }

    /// Drops what is in flight, and ends the session within [`FAREWELL`].
    pub fn close(&self) -> JoinHandle<()> {
        let mut state = self.0.state();
        state.is_closed = true;
        state
            .requests
            .drain()
            .for_each(|(_, (task, _))| task.abort());
        state.stream.take().inspect(|task| task.abort());
        let headers = state.session_headers();
        let (endpoint, has_session) = (self.0.endpoint.clone(), state.session.take().is_some());
        self.0.spawn(async move {
            if has_session {
                let request = endpoint.request(Method::DELETE, None, &headers, Bytes::new());
                _ = timeout(FAREWELL, request).await;
            }
        })
    }

    /// [`Remote::close`], for a thread that may wait for it.
    pub fn close_and_wait(&self) {
        _ = self.0.runtime.block_on(self.close());
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the listener a message of the server's, without a sign-in's token if it echoes that.
    fn hear(&self, arrival: Arrival, message: &[u8]) -> bool {
        let secrets = self.endpoint.scrubber();
        let text = (!secrets.is_empty()).then(|| str::from_utf8(message).ok());
        let clean = text.flatten().map(|text| wire::scrubbed(text, &secrets));
        let message = clean.as_deref().map_or(message, str::as_bytes);
        self.listener.hear(arrival, Line::Whole(message))
    }

    /// On this thread's runtime if it has one, which spares waking another.
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        match Handle::try_current() {
            Ok(own) => own.spawn(work),
            Err(_) => self.runtime.spawn(work),
        }
    }
}
