//! Reading everything that a server shows, as a client would.
//!
//! The protocol is spoken over a [`Connection`], and [`StdioServer`] is one way to open one.

mod connection;
mod error;
mod http;
mod session;
mod stdio;

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use consent_verdict::subject::{
    Kind, Manifest, Observation, Tolerance, launch::Scrubber, proposal::propose, tolerance::Rule,
};

use self::session::{Session, View};
pub use self::{
    connection::{Connection, Server},
    error::{CaptureError, Cause},
    stdio::StdioServer,
};
use crate::{protocol::Era, remote::Fault};

/// How long one session may take by default. A first `npx` run downloads.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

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
