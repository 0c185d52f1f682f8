//! What the workers of a running gateway share.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use actix_web::rt;
use consent_proof::Digest;

use crate::{
    auth::Authenticator, metrics::Metrics, server::Server, sessions::Sessions, site::Site,
};

/// How long calls in flight have to finish at shutdown.
const DRAIN: Duration = Duration::from_secs(25);
/// How long servers then have to end, and reports to reach the ledger.
pub(crate) const LAST_WORDS: Duration = Duration::from_secs(4);

pub(crate) struct Gateway {
    pub site: Site,
    /// Each server with its sessions, by name.
    pub servers: BTreeMap<String, Arc<Sessions>>,
    pub authenticator: Authenticator,
    pub metrics: Metrics,
    pub metrics_token: Option<Digest>,
    pub is_draining: AtomicBool,
}

impl Gateway {
    /// The server of this name, or with none the first.
    pub fn server(&self, name: Option<&str>) -> Option<&Server> {
        let sessions = match name {
            Some(name) => self.servers.get(name),
            None => self.servers.values().next(),
        };
        sessions.map(|sessions| &*sessions.server)
    }

    /// Takes no more requests, lets those in flight finish, and ends every session.
    pub async fn drain(&self) {
        tracing::info!("shutting down");
        self.is_draining.store(true, Relaxed);
        let sessions = || self.servers.values().flat_map(|sessions| sessions.all());
        let began = Instant::now();
        while sessions().any(|session| session.has_calls()) && began.elapsed() < DRAIN {
            rt::time::sleep(Duration::from_millis(20)).await;
        }
        let endings = Vec::from_iter(sessions().filter_map(|session| session.close()));
        let all = async {
            for ending in endings {
                _ = ending.await;
            }
        };
        _ = rt::time::timeout(LAST_WORDS, all).await;
    }
}
