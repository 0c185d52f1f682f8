//! An HTTP gateway that fronts approved MCP servers, each at `/mcp/NAME`.
//!
//! Every session has a relay and an upstream connection of its own, and belongs to one asker. What
//! may pass is the relay's to say; this crate says who is asking, and carries the messages.
//!
//! A request passes these in order, and any of them can turn it away:
//!
//! 1. `site`: its `Host` must be ours, and its `Origin` one that may call.
//! 2. `auth`: its token gives the caller, under the authority that `server` last verified.
//! 3. `http::inbound`: its headers must agree with its body.
//! 4. `sessions`: the caller's own session is found, or opened if there is room.
//! 5. `session`: the relay decides, and `responses` takes each message back to its HTTP response.

mod auth;
mod caller;
mod config;
mod gateway;
mod http;
mod lock;
mod metrics;
mod responses;
mod server;
mod session;
mod sessions;
mod site;

use std::{
    collections::BTreeMap,
    io,
    net::TcpListener,
    sync::{Arc, atomic::AtomicBool},
    thread,
    time::Duration,
};

use actix_web::{HttpServer, rt, web::Data};
use consent_enforce::{Reporter, Spool};
use consent_launch::{CachedSealer, Machine};
use consent_ledger::{Ledger, files, tls};
use consent_proof::Digest;

pub use self::config::{Config, ConfigError};
use self::{
    auth::Authenticator,
    gateway::{Gateway, LAST_WORDS},
    metrics::Metrics,
    server::{Common, Server},
    sessions::Sessions,
    site::Site,
};

const TICK: Duration = Duration::from_millis(250);
const KEEP_ALIVE: Duration = Duration::from_secs(75);

/// Why the gateway does not start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Its config cannot be used.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A certificate, a key or the ledger's settings cannot.
    #[error(transparent)]
    Ledger(#[from] consent_ledger::Error),
    /// The system refused something.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Serves until SIGTERM or SIGINT, as the principal of `ledger`. `ready` gets the URL on which it
/// listens.
pub fn run(
    config: &Config,
    ledger: Ledger,
    machine: Machine,
    ready: impl FnOnce(&str),
) -> Result<(), Error> {
    consent_platform::allow_many_files();
    let tls = config
        .tls()?
        .map(|(cert, key)| tls::server_config(cert, key))
        .transpose()?;
    let listener = TcpListener::bind(&config.listen).map_err(|cause| {
        ConfigError::new(format!(
            "cannot listen on {}: {cause}; change `listen`",
            config.listen
        ))
    })?;
    let address = listener.local_addr()?;
    let own = format!(
        "{}://{address}",
        if tls.is_some() { "https" } else { "http" }
    );
    let site = Site::new(config, address, &own)?;
    let metrics_token = config.metrics_token_file.as_ref().map(|path| {
        let token = files::read_text(path)
            .ok()
            .filter(|token| !token.trim().is_empty());
        let unusable = || {
            format!(
                "`metrics_token_file`: {} is unreadable or empty",
                path.display()
            )
        };
        token
            .map(|token| Digest::of(token.trim()))
            .ok_or_else(|| ConfigError::new(unusable()))
    });
    let common = Arc::new(Common {
        reporter: Reporter::start(Spool::new(&ledger)),
        sealer: Arc::new(CachedSealer::new(Some(ledger.home()))),
        machine,
        ledger: ledger.clone(),
    });
    let metrics = Metrics::default();
    let mut servers = BTreeMap::new();
    for name in config.servers.keys() {
        let upstream = config.upstream(name, &common.machine)?;
        let most = upstream.max_sessions;
        let sessions = Arc::new(Sessions::new(
            Server::new(upstream, &common, &metrics)?,
            most,
        ));
        let told = sessions.clone();
        sessions.server.follow(move || told.review());
        servers.insert(name.clone(), sessions);
    }
    let gateway = Data::new(Gateway {
        site,
        servers,
        authenticator: Authenticator::new(ledger, config.audience.clone()),
        metrics,
        metrics_token: metrics_token.transpose()?,
        is_draining: AtomicBool::new(false),
    });
    let ticking = gateway.clone();
    thread::spawn(move || {
        loop {
            thread::sleep(TICK);
            ticking
                .servers
                .values()
                .for_each(|sessions| sessions.tick());
        }
    });

    rt::System::new().block_on(async {
        let shared = gateway.clone();
        let server = HttpServer::new(move || {
            actix_web::App::new()
                .app_data(shared.clone())
                .configure(http::routes)
        });
        let server = server
            .keep_alive(KEEP_ALIVE)
            .tcp_nodelay(true)
            // A modern client cancels by closing its connection.
            .h1_allow_half_closed(false)
            .disable_signals()
            .shutdown_timeout(1);
        let server = match tls {
            Some(tls) => server.listen_rustls_0_23(listener, tls)?,
            None => server.listen(listener)?,
        };
        let (server, signal) = (server.run(), consent_platform::stop_signal()?);
        let handle = server.handle();
        let running = rt::spawn(server);
        rt::task::yield_now().await;
        ready(&own);
        signal.await;
        gateway.drain().await;
        handle.stop(true).await;
        running.await.map_err(io::Error::other)?
    })?;
    common.reporter.finish(LAST_WORDS);
    Ok(())
}
