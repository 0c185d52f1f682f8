//! Prometheus metrics, and a log line for each request that deserves one.

use std::{io, path::Path, sync::Arc, time::Instant};

use actix_web::{
    Error, HttpRequest,
    dev::ServiceResponse,
    http::{StatusCode, header::AUTHORIZATION},
};
use consent_ledger::now;
use consent_proof::{Digest, Time, state::Condition, statement::Body};
use consent_verdict::queue::{History, Queue};
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::{
    alerts::{self, Courier, Webhook},
    history::NodeLog,
    node::Node,
};

type Labels<T> = [(&'static str, T); 1];

/// Who may watch the service, and how.
#[derive(Default)]
pub struct Monitoring {
    /// The receivers of alerts.
    pub webhooks: Vec<Webhook>,
    /// A bearer token that may read metrics, and nothing else.
    pub metrics_token: Option<String>,
}

/// What the service knows of its own running.
pub(crate) struct Monitor {
    pub(super) couriers: Vec<Arc<Courier>>,
    /// Of the token that may read metrics. Comparing digests leaks nothing of it.
    token: Option<Digest>,
    requests: Family<[(&'static str, &'static str); 2], Counter>,
    durations: Family<Labels<&'static str>, Histogram>,
}

impl Monitor {
    /// Starts the alerts, which keep their places in `folder` and link to the first of `origins`.
    pub(crate) fn start(
        wanted: Monitoring,
        node: &Arc<Node>,
        folder: &Path,
        origins: &[String],
    ) -> io::Result<Self> {
        let origin = origins.first().map_or("", String::as_str);
        let couriers = alerts::start(wanted.webhooks, node, &folder.join("webhooks"), origin)?;
        let durations = Family::<_, _>::new_with_constructor(|| {
            Histogram::new(exponential_buckets(0.000_25, 4.0, 9))
        });
        Ok(Self {
            couriers,
            token: wanted.metrics_token.map(Digest::of),
            requests: Family::default(),
            durations,
        })
    }

    /// Counts and logs the request to `route` that `answer` answers. A line has the route and not
    /// the URL, whose query can hold a credential.
    pub(super) fn observe<F: Future<Output = std::result::Result<ServiceResponse, Error>>>(
        self: Arc<Self>,
        route: &'static str,
        answer: F,
    ) -> impl Future<Output = F::Output> {
        let started = Instant::now();
        async move {
            let response = answer.await?;
            let (status, seconds) = (response.status(), started.elapsed().as_secs_f64());
            let class = ["1xx", "2xx", "3xx", "4xx"]
                .get(usize::from(status.as_u16() / 100) - 1)
                .unwrap_or(&"5xx");
            self.requests
                .get_or_create(&[("route", route), ("status", class)])
                .inc();
            // A watch is slow on purpose.
            if !response.request().query_string().contains("wait=") {
                self.durations
                    .get_or_create(&[("route", route)])
                    .observe(seconds);
            }
            let (method, code) = (response.request().method().as_str(), status.as_u16());
            match response.response().error().map(ToString::to_string) {
                Some(error) if status.is_server_error() => {
                    tracing::warn!(method, route, status = code, error, "a request failed")
                }
                Some(error) if status != StatusCode::NOT_FOUND => {
                    tracing::info!(method, route, status = code, error, "a request was refused")
                }
                _ => tracing::debug!(
                    method,
                    route,
                    status = code,
                    seconds,
                    "a request was answered"
                ),
            }
            Ok(response)
        }
    }

    pub(super) fn admits(&self, request: &HttpRequest) -> bool {
        let header = request
            .headers()
            .get(AUTHORIZATION)
            .and_then(|value| value.to_str().ok());
        let token = header
            .and_then(|header| header.split_once(' '))
            .map(|(_, token)| Digest::of(token.trim()));
        token.is_some() && token == self.token
    }

    pub(super) fn register(&self, registry: &mut Registry) {
        registry.register("http_requests", "Requests answered", self.requests.clone());
        registry.register(
            "http_request_duration_seconds",
            "Time to answer, watches aside",
            self.durations.clone(),
        );
        let (delivered, failures) = (
            Family::<_, Counter>::default(),
            Family::<_, Counter>::default(),
        );
        let mut delays = Vec::new();
        for courier in &self.couriers {
            let (labels, progress) = (
                [("webhook", courier.name().to_owned())],
                courier.progress().clone(),
            );
            delivered.get_or_create(&labels).inc_by(progress.delivered);
            failures.get_or_create(&labels).inc_by(progress.failures);
            delays.push((
                courier.name(),
                progress.stuck.map_or(0, |(since, _)| now().since(since)),
            ));
        }
        registry.register(
            "webhook_deliveries",
            "Alerts that a receiver accepted",
            delivered,
        );
        registry.register("webhook_failures", "Attempts that failed", failures);
        registry.register(
            "webhook_delay_seconds",
            "Age of the alert that a receiver is refusing",
            gauges("webhook", delays),
        );
    }
}

fn gauges<'a>(
    label: &'static str,
    values: impl IntoIterator<Item = (&'a str, u64)>,
) -> Family<Labels<String>, Gauge> {
    let family = Family::<_, Gauge>::default();
    for (name, value) in values {
        family
            .get_or_create(&[(label, name.to_owned())])
            .inc_by(value.cast_signed());
    }
    family
}

pub(super) fn register_ledger(node: &Node, registry: &mut Registry) {
    let snapshot = node.snapshot.load_full();
    let (state, head) = (&snapshot.state, &snapshot.head);
    let log = NodeLog {
        node,
        state,
        member: None,
    };
    let queues: Vec<_> = state
        .servers()
        .map(|server| {
            // A failing disk must not take the metrics with it. The leaf alone errs towards waiting.
            let history = History::outline(&log, server).unwrap_or_default();
            Queue::of(server, state.authority(), &history, now())
        })
        .collect();
    let conditions = queues.iter().map(|queue| {
        (
            Condition::of(&queue.server, state.authority(), now()).name(),
            1,
        )
    });
    let none = Condition::ALL.map(|condition| (condition.name(), 0));
    registry.register(
        "servers",
        "Servers, by condition",
        gauges("condition", conditions.chain(none)),
    );
    let kinds = node
        .index
        .activity(Time::default())
        .into_iter()
        .map(|((_, kind), count)| (kind, count));
    registry.register(
        "indexed_entries",
        "Entries in the query indexes, by kind",
        gauges("kind", kinds.chain(Body::KINDS.map(|kind| (kind, 0)))),
    );
    let requests = || queues.iter().flat_map(|queue| &queue.items);
    let oldest = requests().map(|item| item.since).min();
    for (name, help, value) in [
        ("log_entries", "Entries under the latest head", head.size),
        (
            "head_age_seconds",
            "Age of the latest signed head",
            now().since(head.time),
        ),
        (
            "writes_halted",
            "1 if a disk failure has stopped writes",
            node.halted.get().is_some().into(),
        ),
        (
            "index_rebuilding",
            "1 while the query indexes are being built",
            node.index.is_rebuilding().into(),
        ),
        (
            "open_requests",
            "Requests, drifts and votes that wait for a reviewer",
            requests().count() as u64,
        ),
        (
            "oldest_request_age_seconds",
            "How long the oldest of those has waited",
            oldest.map_or(0, |time| now().since(time)),
        ),
        (
            "policy_version",
            "The version of the policy in force",
            state.authority().policy_version(),
        ),
        (
            "report_only",
            "1 if the policy tells guards to stop only what is revoked or blocked",
            state.authority().policy().report_only.into(),
        ),
    ] {
        registry.register(name, help, ConstGauge::new(value.cast_signed()));
    }
}
