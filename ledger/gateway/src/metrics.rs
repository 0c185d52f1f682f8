//! What `/metrics` shows. No label holds anything that a caller chooses.

use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

type Labels = Vec<(&'static str, String)>;

/// How a request ended.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Ok,
    /// With a JSON-RPC error, which is also what a hidden item gets.
    Error,
    /// The server is blocked for this caller.
    Refused,
    /// The server or the ledger is away, slow or full.
    Unavailable,
    Unauthenticated,
    /// It was turned away for its form.
    Invalid,
}

const OUTCOMES: [&str; 6] = [
    "ok",
    "error",
    "refused",
    "unavailable",
    "unauthenticated",
    "invalid",
];

pub(crate) struct Metrics {
    registry: Registry,
    requests: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram, fn() -> Histogram>,
    sessions: Family<Labels, Gauge>,
    streams: Family<Labels, Gauge>,
    ready: Family<Labels, Gauge>,
}

/// One server's own series.
pub(crate) struct Meters {
    requests: [Counter; OUTCOMES.len()],
    pub seconds: Histogram,
    pub sessions: Gauge,
    pub streams: Gauge,
    pub ready: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let histogram: fn() -> Histogram =
            || Histogram::new(exponential_buckets(0.000_25, 4.0, 10));
        let mut all = Self {
            registry: Registry::with_prefix("consent_gateway"),
            requests: Family::default(),
            seconds: Family::new_with_constructor(histogram),
            sessions: Family::default(),
            streams: Family::default(),
            ready: Family::default(),
        };
        let registry = &mut all.registry;
        registry.register(
            "requests",
            "Requests, by how they ended",
            all.requests.clone(),
        );
        registry.register(
            "response_seconds",
            "Time to the start of a response",
            all.seconds.clone(),
        );
        registry.register("sessions", "Open sessions", all.sessions.clone());
        registry.register("streams", "Open event streams", all.streams.clone());
        registry.register(
            "ready",
            "Whether the ledger's word on the server is recent",
            all.ready.clone(),
        );
        all
    }
}

impl Metrics {
    pub fn of(&self, server: &str) -> Meters {
        let labels = vec![("server", server.to_owned())];
        let with = |outcome: &str| [labels.clone(), vec![("outcome", outcome.into())]].concat();
        Meters {
            requests: OUTCOMES.map(|outcome| self.requests.get_or_create_owned(&with(outcome))),
            seconds: self.seconds.get_or_create_owned(&labels),
            sessions: self.sessions.get_or_create_owned(&labels),
            streams: self.streams.get_or_create_owned(&labels),
            ready: self.ready.get_or_create_owned(&labels),
        }
    }

    pub fn text(&self) -> String {
        let mut page = String::new();
        _ = text::encode(&mut page, &self.registry);
        page
    }
}

impl Meters {
    pub fn count(&self, outcome: Outcome) {
        self.requests.get(outcome as usize).map(Counter::inc);
    }
}
