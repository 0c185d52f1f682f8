//! The HTTP API.

mod app;
mod auth;
mod body;
mod entries;
mod fleet;
mod limits;
mod lookups;
mod metrics;
mod notes;
#[cfg(feature = "schemas")]
mod openapi;
pub mod pages;
mod principals;
mod problem;
mod public;
mod scrape;
mod seals;
mod statements;

use std::{io, net::TcpListener, sync::Arc, time::Duration};

use actix_web::{
    HttpServer, Route,
    dev::Service as _,
    http::StatusCode,
    web::{self, Data},
};

pub use self::limits::Limits;
pub(crate) use self::metrics::Monitor;
pub use self::metrics::Monitoring;
#[cfg(feature = "schemas")]
pub use self::openapi::openapi;
use self::{
    app::App,
    pages::{Backend, Pages},
    problem::{Problem, Result},
};
use crate::node::Node;

const KEEP_ALIVE: Duration = Duration::from_secs(60);
/// For each core. Every running guard holds one.
const MAX_CONNECTIONS: usize = 250_000;
/// Enough for any write in flight. Watchers are cut off, and ask again.
const SHUTDOWN_SECONDS: u64 = 1;

/// Where and how the service answers.
#[derive(Debug)]
pub struct Endpoint {
    /// The bound socket.
    pub listener: TcpListener,
    /// Its certificate, unless it speaks plain HTTP.
    pub tls: Option<rustls::ServerConfig>,
    /// The audiences of valid tokens.
    pub origins: Vec<String>,
    /// How much a member may write.
    pub limits: Limits,
}

fn routes() -> Vec<(&'static str, Route)> {
    vec![
        ("/v1/servers/{name}", web::get().to(lookups::server)),
        ("/v1/statements", web::post().to(statements::append)),
        ("/healthz", web::get().to(public::health)),
        ("/readyz", web::get().to(public::ready)),
        ("/checkpoint", web::get().to(public::checkpoint)),
        ("/openapi.json", web::get().to(public::description)),
        ("/v1/head", web::get().to(lookups::head)),
        ("/v1/notes", web::get().to(notes::latest)),
        ("/v1/later-head", web::post().to(notes::later_head)),
        ("/add-checkpoint", web::post().to(notes::add_checkpoint)),
        ("/v1/lookups", web::post().to(lookups::several)),
        ("/v1/servers", web::get().to(lookups::servers)),
        ("/v1/identities", web::get().to(lookups::identity)),
        ("/v1/subjects/{digest}", web::get().to(lookups::subject)),
        ("/v1/principals/{name}", web::get().to(principals::profile)),
        (
            "/v1/ledger-keys",
            web::post().to(principals::spare_ledger_key),
        ),
        ("/v1/consistency", web::get().to(entries::consistency)),
        ("/v1/entries", web::get().to(entries::list)),
        ("/v1/entries/{index}", web::get().to(entries::one)),
        ("/v1/entries/{index}/proof", web::get().to(entries::proof)),
        ("/v1/fleet", web::get().to(fleet::overview)),
        ("/v1/fleet/exposure", web::get().to(fleet::exposure)),
        ("/v1/fleet/unapproved", web::get().to(fleet::unapproved)),
        ("/metrics", web::get().to(scrape::metrics)),
        ("/tile/{path:.*}", web::get().to(entries::tile)),
    ]
}

pub(crate) fn serve<P: Pages>(
    node: Arc<Node>,
    monitor: Monitor,
    pages: impl FnOnce(Backend) -> P,
    endpoint: Endpoint,
    ready: impl FnOnce(),
) -> io::Result<()> {
    consent_platform::allow_many_files();
    let app = Data::new(App {
        node: node.clone(),
        origins: endpoint.origins,
        meter: limits::Meter::new(endpoint.limits),
        monitor: Arc::new(monitor),
    });
    let pages = Data::new(pages(Backend(app.clone())));
    let worker = move || {
        let base = actix_web::App::new()
            .app_data(app.clone())
            .app_data(pages.clone())
            .app_data(auth::Tokens::default())
            .app_data(
                web::QueryConfig::default()
                    .error_handler(|error, _| Problem::bad_request(error).into()),
            )
            .app_data(
                web::PathConfig::default()
                    .error_handler(|error, _| Problem::bad_request(error).into()),
            )
            .default_service(web::to(|| {
                refuse(StatusCode::NOT_FOUND, "no such route; see /openapi.json")
            }));
        let all = routes().into_iter().chain(P::routes());
        all.fold(base, |base, (path, route)| {
            let app = app.clone();
            let other_method = || {
                refuse(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "not a method of this route; see /openapi.json",
                )
            };
            base.service(
                web::resource(path)
                    .route(route)
                    .default_service(web::to(other_method))
                    .wrap_fn(move |request, next| {
                        app.monitor.clone().observe(path, next.call(request))
                    }),
            )
        })
    };
    actix_web::rt::System::new().block_on(async {
        let server = HttpServer::new(worker)
            .keep_alive(KEEP_ALIVE)
            .max_connections(MAX_CONNECTIONS)
            .tcp_nodelay(true)
            .shutdown_timeout(SHUTDOWN_SECONDS);
        let server = match endpoint.tls {
            Some(tls) => server.listen_rustls_0_23(endpoint.listener, tls),
            None => server.listen(endpoint.listener),
        };
        let server = server?.run();
        let handle = server.handle();
        let running = actix_web::rt::spawn(server);
        actix_web::rt::spawn(async move {
            node.ended.notified().await;
            handle.stop(true).await;
        });
        // The server starts its workers and takes over the signals when it is first polled.
        actix_web::rt::task::yield_now().await;
        ready();
        running.await?
    })
}

async fn refuse(status: StatusCode, detail: &str) -> Result {
    Err(Problem::new(status, detail))
}
