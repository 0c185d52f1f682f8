//! Reading everything that a server shows, as a client would.
//!
//! The protocol is spoken over a [`Connection`], and [`StdioServer`] is one way to open one.

mod http;
mod session;
mod stdio;

use std::{
    collections::BTreeSet,
    fmt, io,
    time::{Duration, Instant},
};

use consent_proof::text::visible;
use consent_verdict::subject::{
    Kind, Manifest, Observation, Tolerance,
    launch::Scrubber,
    manifest::{TooLarge, Unnamed},
    proposal::propose,
    tolerance::Rule,
};

use self::session::Session;
pub use self::stdio::StdioServer;
use crate::{protocol::Era, remote::Fault, wire::Malformed};

/// How long one session may take by default. A first `npx` run downloads.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// A server that can be connected to afresh.
pub trait Server {
    /// Opens a connection. With `elsewhere`, the server runs in another time zone and locale if
    /// that is ours to choose.
    fn connect(&self, elsewhere: bool) -> Result<Box<dyn Connection>, Cause>;
}

/// Carries messages to and from one server.
pub trait Connection {
    /// Sends one message, without waiting for the server to read it.
    fn send(&mut self, message: String);

    /// The next message.
    fn receive(&mut self, deadline: Instant) -> Result<Vec<u8>, Cause>;

    /// The end of the server's log, without secrets.
    fn log(&self) -> Vec<String>;
}

/// How to capture.
#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    /// The longest that one session may take.
    pub timeout: Duration,
    /// The secrets to remove from the manifest and from errors.
    pub secrets: &'a Scrubber,
}

/// What a server shows to any client.
#[derive(Clone, Debug, Default)]
pub struct Capture {
    /// Each distinct manifest.
    pub manifests: Vec<Manifest>,
    /// The narrowest tolerances that cover what differed between two runs. None is accepted yet:
    /// see `Subject::tolerating`.
    pub proposed: Vec<Tolerance>,
}

/// Why a server could not be read.
#[derive(Debug, thiserror::Error)]
pub struct CaptureError {
    /// What went wrong.
    pub cause: Cause,
    /// The end of the server's log, without secrets, and fit for a terminal.
    pub log: Vec<String>,
}

/// What went wrong in a capture.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    /// It could not be started or reached.
    #[error("could not start the server: {0}; check its command and its folder")]
    Connect(io::Error),
    /// A remote server failed.
    #[error("the server {0}")]
    Remote(#[from] Fault),
    /// It hung.
    #[error("the server did not answer in time; if it is only slow to start, raise --timeout")]
    Timeout,
    /// It went away.
    #[error("the server {0} before it had answered; run its command by hand to see why")]
    Gone(String),
    /// It wrote without end.
    #[error("the server wrote over 128 MiB or 100,000 lines without finishing its lists")]
    Flood,
    /// It sent a reply that cannot be read safely.
    #[error("the server's reply was refused: {0}")]
    Malformed(#[from] Malformed),
    /// It answered with an error.
    #[error("the server answered `{method}` with the error {code}: {message}")]
    Refused {
        /// What was asked.
        method: &'static str,
        /// The error's code.
        code: i64,
        /// Its message, without secrets.
        message: String,
    },
    /// It speaks a revision that we do not know.
    #[error("the server speaks no protocol version that this consent knows; upgrade consent")]
    Version,
    /// Its pages loop.
    #[error("the server's `{}` list never ends: its cursors repeat or run on", .0.name())]
    Endless(Kind),
    /// An item has no name.
    #[error(transparent)]
    Unnamed(#[from] Unnamed),
    /// Its manifest is past the limits.
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    /// Two items share a name, so no approval could ever match.
    #[error("the server lists `{}` twice in `{}`, so it cannot be approved", visible(.1), .0.name())]
    Repeated(Kind, String),
}

impl fmt::Display for CaptureError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.cause)?;
        if !self.log.is_empty() {
            f.write_str("\nThe end of its stderr:")?;
        }
        self.log
            .iter()
            .try_for_each(|line| write!(f, "\n  | {line}"))
    }
}

impl From<Cause> for CaptureError {
    fn from(cause: Cause) -> Self {
        let log = Vec::new();
        Self { cause, log }
    }
}

/// The client that a session plays.
#[derive(Clone, Copy)]
struct View {
    era: Era,
    /// Whether it declares every capability, or none.
    capable: bool,
}

/// One session's result.
struct Sighting {
    view: View,
    seen: Observation,
    /// How long the server took to its first answer.
    start: Duration,
}

/// What the server shows to one capable client, which is enough to check it.
pub fn once(server: &dyn Server, options: Options) -> Result<Observation, CaptureError> {
    Ok(first(server, options)?.seen)
}

/// What the server shows in each era that it speaks, with client capabilities off and on, and
/// what differs when it is started again in another time zone and locale.
///
/// Each session has a process of its own, as some servers keep to the era of their first request.
/// They run one after another, as some servers hold a port or a lock.
pub fn all(server: &dyn Server, options: Options) -> Result<Capture, CaptureError> {
    let look = |view, elsewhere| observe(server, options, view, elsewhere, options.timeout);
    let capable = first(server, options)?;
    let plain = |view| View {
        capable: false,
        ..view
    };
    let second = look(plain(capable.view), false)?;
    // Some legacy servers meet `server/discover` with silence.
    let patience = (second.start * 3 + Duration::from_secs(2)).min(options.timeout);
    let mut sightings = vec![capable, second];
    if sightings.iter().all(|one| one.view.era == Era::Legacy) {
        match observe(server, options, MODERN, false, patience) {
            Ok(modern) => sightings.extend([modern, look(plain(MODERN), false)?]),
            Err(Failure::Opening(_)) => {}
            Err(Failure::Later(error)) => return Err(error),
        }
    }

    let (mut proposed, mut repeated) = (BTreeSet::new(), BTreeSet::new());
    let mut manifests: Vec<Manifest> = Vec::new();
    for Sighting { view, seen, .. } in sightings {
        if let Some((kind, key)) = seen.repeated.into_iter().next() {
            return Err(Cause::Repeated(kind, key).into());
        }
        // Two runs may shuffle a short list alike, and the other views are more runs for free.
        let shuffles = manifests.iter().flat_map(|m| propose(m, &seen.manifest));
        proposed.extend(shuffles.filter(|t| t.rule == Rule::Unordered));
        let own = keys(&seen.manifest);
        if !own.is_subset(&repeated) {
            let again = look(view, true)?.seen.manifest;
            proposed.extend(propose(&seen.manifest, &again));
            let mut varying = own
                .symmetric_difference(&keys(&again))
                .cloned()
                .collect::<Vec<_>>();
            varying.retain(|(kind, _)| *kind != Kind::Resources);
            manifests.extend((!varying.is_empty()).then_some(again));
            repeated.extend(own);
        }
        manifests.push(seen.manifest);
    }
    manifests.sort();
    manifests.dedup();
    let proposed = proposed.into_iter().collect();
    Ok(Capture {
        manifests,
        proposed,
    })
}

const LEGACY: View = View {
    era: Era::Legacy,
    capable: true,
};
const MODERN: View = View {
    era: Era::Modern,
    capable: true,
};

fn keys(manifest: &Manifest) -> BTreeSet<(Kind, String)> {
    let keys = manifest.items().map(|(kind, key, _)| (kind, key.into()));
    keys.collect()
}

/// Legacy goes first, as a modern server refuses it at once while an old one may say nothing.
fn first(server: &dyn Server, options: Options) -> Result<Sighting, CaptureError> {
    let look = |view| observe(server, options, view, false, options.timeout);
    match look(LEGACY) {
        Err(Failure::Opening(error))
            if matches!(
                error.cause,
                Cause::Refused { .. } | Cause::Version | Cause::Remote(Fault::Status(400 | 404))
            ) =>
        {
            look(MODERN).map_err(|failure| match failure {
                Failure::Opening(_) => error,
                Failure::Later(error) => error,
            })
        }
        other => Ok(other?),
    }
}

enum Failure {
    /// Before the server had agreed to the era.
    Opening(CaptureError),
    Later(CaptureError),
}

impl From<Failure> for CaptureError {
    fn from((Failure::Opening(error) | Failure::Later(error)): Failure) -> Self {
        error
    }
}

fn observe(
    server: &dyn Server,
    options: Options,
    view: View,
    elsewhere: bool,
    patience: Duration,
) -> Result<Sighting, Failure> {
    let began = Instant::now();
    let connection = server.connect(elsewhere);
    let connection = connection.map_err(|cause| Failure::Later(cause.into()))?;
    let mut session = Session::new(connection, view, options.secrets, began + patience);
    let opening = session.open();
    let opening = opening.map_err(|cause| Failure::Opening(session.explain(cause)))?;
    let start = began.elapsed();
    let seen = session.read(opening, began + options.timeout);
    let seen = seen.map_err(|cause| Failure::Later(session.explain(cause)))?;
    Ok(Sighting { view, seen, start })
}
