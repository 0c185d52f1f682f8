//! Reading everything that a server shows, as a client would.
//!
//! The protocol is spoken over a [`Connection`], and [`StdioServer`] is one way to open one.
//!
//! Capture carries on wherever a client would. It begins as the most capable client, and steps down
//! if the server refuses that. A list other than the tools that fails is left unknown, and so
//! unapproved. It stops only where it cannot tell what a client would have been shown.

mod connection;
mod error;
mod http;
mod session;
mod stdio;
mod view;

use std::{
    collections::BTreeSet,
    mem,
    time::{Duration, Instant},
};

use crate::protocol::extension;
use consent_proof::text::{clip, visible};
use consent_verdict::subject::{
    Kind, Manifest, Observation, Tolerance, launch::Scrubber, proposal::propose, tolerance::Rule,
};
use serde_json::{Map, Value};

pub use self::{
    connection::{Connection, Server},
    error::{CaptureError, Cause},
    stdio::StdioServer,
};
use self::{
    session::{Reading, Session},
    view::{Declares, View},
};
use crate::{protocol::Era, remote::Fault};

/// How long after the handshake a server may still be adding its tools.
const SETTLING: Duration = Duration::from_secs(2);
/// How long a server that has met the first handshake with silence gets for a simpler one.
const SECOND_CHANCE: Duration = Duration::from_secs(5);

/// How to capture.
#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    /// The longest that one session may take.
    pub timeout: Duration,
    /// The secrets to remove from the manifest and from errors.
    pub secrets: &'a Scrubber,
    /// Those that are accepted already. A list that they leave unpinned is not read to its end.
    pub tolerances: &'a [Tolerance],
    /// The one era to speak, or none for each that the server speaks.
    pub era: Option<Era>,
}

/// What a server shows to any client.
#[derive(Clone, Debug, Default)]
pub struct Capture {
    /// Each distinct manifest.
    pub manifests: Vec<Manifest>,
    /// The narrowest tolerances that cover what differed between two runs. None is accepted yet:
    /// see `Subject::tolerating`.
    pub proposed: Vec<Tolerance>,
    /// Whether the resources cannot be pinned, and so are in no manifest.
    pub has_unpinnable_resources: bool,
    /// What was left out and why, for a person.
    pub notes: BTreeSet<String>,
}

/// A review names this many capabilities that need a grant, at most.
const MOST_GRANTS: usize = 20;

/// One session's result.
struct Sighting {
    view: View,
    reading: Reading,
    /// What it showed at first, if it had other tools a moment later.
    early: Option<Observation>,
    /// How long the server took to its first answer.
    start: Duration,
}

/// What the server shows to one capable client.
pub fn once(server: &dyn Server, options: Options) -> Result<Observation, CaptureError> {
    Ok(expecting(server, options, 0)?.1)
}

/// The same, but a server that lists fewer than `tools` is given time for the rest, as it was when
/// they were captured. If others then come, what it showed at first is returned too.
pub fn expecting(
    server: &dyn Server,
    options: Options,
    tools: usize,
) -> Result<(Option<Observation>, Observation), CaptureError> {
    let Sighting { reading, early, .. } =
        Observer::new(server, options, Waiting::For(tools)).first()?;
    let is_live = options
        .tolerances
        .contains(&Tolerance::of_list(Rule::Live, Kind::Resources));
    match reading.unpinnable {
        Some(cause) if !is_live => Err(Cause::InList(Kind::Resources.name(), cause.into()).into()),
        _ => Ok((early, reading.seen)),
    }
}

/// What the server shows in each era that it speaks, with client capabilities off and on, and
/// what differs when it is started again in another time zone and locale.
///
/// Each session has a process of its own, as some servers keep to the era of their first request.
/// They run one after another, as some servers hold a port or a lock.
pub fn all(server: &dyn Server, options: Options) -> Result<Capture, CaptureError> {
    let mut observer = Observer::new(server, options, Waiting::IfLikely);
    let sightings = observer.each_view()?;

    let (mut proposed, mut repeated) = (BTreeSet::new(), BTreeSet::new());
    let mut manifests: Vec<Manifest> = Vec::new();
    for Sighting {
        view,
        reading: Reading { seen, .. },
        early,
        ..
    } in sightings
    {
        if let Some((kind, key)) = seen
            .repeated
            .into_iter()
            .find(|(kind, _)| *kind != Kind::Resources)
        {
            return Err(match kind {
                Kind::Tools => Cause::Repeated(kind, key).into(),
                _ => Cause::InList(kind.name(), Cause::Repeated(kind, key).into()).into(),
            });
        }
        // Two runs may shuffle a short list alike, and the other views are more runs for free.
        let shuffles = manifests.iter().flat_map(|m| propose(m, &seen.manifest));
        proposed.extend(shuffles.filter(|t| t.rule == Rule::Unordered));
        let own = keys(&seen.manifest);
        if !own.is_subset(&repeated) {
            let again = observer
                .observe(view, true, options.timeout)?
                .reading
                .seen
                .manifest;
            proposed.extend(propose(&seen.manifest, &again));
            if own
                .symmetric_difference(&keys(&again))
                .any(|(kind, _)| *kind != Kind::Resources)
            {
                manifests.push(again);
            }
            repeated.extend(own);
        }
        manifests.extend(early.map(|seen| seen.manifest));
        manifests.push(seen.manifest);
    }
    if observer.has_unpinnable_resources {
        for manifest in &mut manifests {
            manifest.replace(Kind::Resources, Default::default());
        }
        proposed.retain(|tolerance| tolerance.list != Kind::Resources);
    }
    manifests.sort();
    manifests.dedup();
    Ok(Capture {
        manifests,
        proposed: proposed.into_iter().collect(),
        has_unpinnable_resources: observer.has_unpinnable_resources,
        notes: observer.notes,
    })
}

fn keys(manifest: &Manifest) -> BTreeSet<(Kind, String)> {
    let keys = manifest.items().map(|(kind, key, _)| (kind, key.into()));
    keys.collect()
}

enum Failure {
    /// Before the server had agreed to the era.
    Opening(CaptureError),
    Reading(CaptureError),
}

impl From<Failure> for CaptureError {
    fn from((Failure::Opening(error) | Failure::Reading(error)): Failure) -> Self {
        error
    }
}

/// Whether a session waits for tools that come late.
#[derive(Clone, Copy)]
enum Waiting {
    /// If the server lists fewer than so many.
    For(usize),
    /// If the server says that its tools can change, or has none.
    IfLikely,
    Always,
}

/// Holds the sessions of one capture, and takes what each has learnt into the next.
struct Observer<'a> {
    server: &'a dyn Server,
    options: Options<'a>,
    tolerances: Vec<Tolerance>,
    waiting: Waiting,
    has_unpinnable_resources: bool,
    notes: BTreeSet<String>,
}

impl<'a> Observer<'a> {
    fn new(server: &'a dyn Server, options: Options<'a>, waiting: Waiting) -> Self {
        Self {
            server,
            options,
            tolerances: options.tolerances.into(),
            waiting,
            has_unpinnable_resources: false,
            notes: BTreeSet::new(),
        }
    }

    fn each_view(&mut self) -> Result<Vec<Sighting>, CaptureError> {
        let timeout = self.options.timeout;
        let first = self.first()?;
        let (view, mut start) = (first.view, first.start);
        let mut sightings = vec![first];
        if view.declares != Declares::Nothing {
            let plain = self.observe(view.without_capabilities(), false, timeout)?;
            start = plain.start;
            sightings.push(plain);
        }
        if view != View::LEGACY || self.options.era.is_some() {
            return Ok(sightings);
        }
        // Some legacy servers meet `server/discover` with silence.
        let patience = (start * 3 + Duration::from_secs(2)).min(timeout);
        for view in [View::MODERN, View::MODERN.without_capabilities()] {
            match self.observe(view, false, patience) {
                Ok(modern) => sightings.push(modern),
                Err(Failure::Opening(_)) => break,
                // Legacy clients can use it, and a guard checks what a modern one gets.
                Err(Failure::Reading(CaptureError { cause, .. })) => {
                    self.notes.insert(format!(
                        "what it shows in revision {} is not pinned: {cause}",
                        view.version
                    ));
                    break;
                }
            }
        }
        Ok(sightings)
    }

    /// The most capable session that the server agrees to. Legacy goes first, as a modern server
    /// refuses it at once while an old one may say nothing.
    fn first(&mut self) -> Result<Sighting, CaptureError> {
        let (timeout, era) = (self.options.timeout, self.options.era);
        let view = if era == Some(Era::Modern) {
            View::MODERN
        } else {
            View::LEGACY
        };
        let error = match self.observe(view, false, timeout) {
            Err(Failure::Opening(error)) => error,
            outcome => return Ok(outcome?),
        };
        let (mut others, mut patience) = (Vec::new(), timeout);
        match error.cause {
            Cause::Refused { .. }
            | Cause::Version
            | Cause::Remote(Fault::Status(400 | 404 | 422 | 500)) => {
                others.push(View::MODERN);
                others.extend(View::OLDER);
            }
            // Some servers crash on a field that they do not know, or drop its message.
            Cause::Gone(_) | Cause::Remote(Fault::NoReply) => others.push(View::PLAIN),
            Cause::Timeout => (others, patience) = (vec![View::PLAIN], timeout.min(SECOND_CHANCE)),
            _ => {}
        }
        others.retain(|other| era.is_none_or(|era| other.era() == era));
        for other in others {
            // The server has answered once, so silence now is no slow start.
            let patience = if other == View::MODERN {
                patience.min(SECOND_CHANCE * 4)
            } else {
                patience
            };
            match self.observe(other, false, patience) {
                Err(Failure::Opening(_)) => {}
                outcome => return Ok(outcome?),
            }
        }
        Err(error)
    }

    /// One session. The server has `patience` to agree to it.
    fn observe(
        &mut self,
        view: View,
        elsewhere: bool,
        patience: Duration,
    ) -> Result<Sighting, Failure> {
        let began = Instant::now();
        let connection = self.server.connect(elsewhere);
        let connection = connection.map_err(|cause| Failure::Reading(cause.into()))?;
        let mut session = Session::new(connection, view, self.options.secrets, began + patience);
        let opening = session.open();
        let opening = opening.map_err(|cause| Failure::Opening(session.explain(cause)))?;
        let start = began.elapsed();
        session.extend(began + self.options.timeout);
        let reading = session.read(&opening, &self.tolerances);
        let mut reading = reading.map_err(|cause| Failure::Reading(session.explain(cause)))?;
        self.note(&reading);
        self.note_grants(&opening);

        let tools = |reading: &Reading| {
            let all = reading.seen.manifest.list(Kind::Tools);
            Vec::from_iter(all.map(|(name, _)| name.to_owned()))
        };
        let may_change = opening.pointer("/capabilities/tools/listChanged") == Some(&true.into());
        let waits = match mem::replace(&mut self.waiting, Waiting::For(0)) {
            Waiting::For(count) => tools(&reading).len() < count,
            Waiting::IfLikely => may_change || tools(&reading).is_empty(),
            Waiting::Always => true,
        };
        let mut early = None;
        if waits {
            session.extend(began + self.options.timeout + SETTLING);
            let later = session.idle(began + start + SETTLING);
            // A server that has not lasted this long has shown all that it will.
            if let Ok(later) = later.and_then(|()| session.read(&opening, &self.tolerances))
                && tools(&later) != tools(&reading)
            {
                self.waiting = Waiting::Always;
                early = Some(mem::replace(&mut reading, later).seen);
            }
        }
        Ok(Sighting {
            view,
            reading,
            early,
            start,
        })
    }

    /// Notes the capabilities in `opening` that a guard passes on only if they are granted.
    fn note_grants(&mut self, opening: &Value) {
        let groups = ["/capabilities/experimental", "/capabilities/extensions"];
        let declared = groups
            .into_iter()
            .filter_map(|at| opening.pointer(at)?.as_object());
        let known = [extension::UI, extension::TASKS, extension::SKILLS];
        let names = declared
            .flat_map(Map::keys)
            .filter(|name| !known.contains(&name.as_str()));
        for name in names.take(MOST_GRANTS) {
            let name = self.options.secrets.text(name);
            // The name is the server's text, and may be pasted into a shell.
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-:@".contains(c);
            let flag = if name.chars().all(is_plain) {
                &*name
            } else {
                "NAME"
            };
            self.notes.insert(format!(
                "it has the capability `{}`, which a guard passes on only if it is approved with --grant {}",
                visible(&clip(&name, 100)),
                clip(flag, 100)
            ));
        }
    }

    fn note(&mut self, reading: &Reading) {
        // No capability says whether a server with resources has templates too.
        for (kind, cause) in reading
            .failed
            .iter()
            .filter(|(kind, _)| *kind != Kind::ResourceTemplates)
        {
            self.notes.insert(format!(
                "its {} could not be listed, so a guard serves none that it has not shown: {cause}",
                kind.name()
            ));
        }
        let live = Tolerance::of_list(Rule::Live, Kind::Resources);
        let has_repeats = reading
            .seen
            .repeated
            .iter()
            .any(|(kind, _)| *kind == Kind::Resources);
        if (reading.unpinnable.is_some() || has_repeats) && !self.tolerances.contains(&live) {
            self.has_unpinnable_resources = true;
            self.notes.insert(format!(
                "its resources are too many, too slow or too repetitive to pin, so a guard serves none; \
                 to serve them unreviewed, add --tolerate {live}"
            ));
            // The other sessions need not find that out again.
            self.tolerances.push(live);
        }
    }
}
