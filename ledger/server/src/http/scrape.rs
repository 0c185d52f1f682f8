//! The route that Prometheus reads.

use std::io;

use actix_web::{HttpRequest, HttpResponse, http::StatusCode, web::Data};
use prometheus_client::{encoding::text::encode, registry::Registry};

use super::{
    app::{App, blocking},
    auth::Reader,
    metrics::register_ledger,
    problem::{Problem, Result},
};

pub(super) async fn metrics(request: HttpRequest, app: Data<App>) -> Result {
    if !app.monitor.admits(&request) && !Reader::of_any(&request).await?.reads_everything {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "metrics need the auditor role, or the token of --metrics-token-file",
        ));
    }
    let mut registry = Registry::with_prefix("consent");
    app.monitor.register(&mut registry);
    let text = blocking(&app, move |node| {
        register_ledger(node, &mut registry);
        let mut text = String::new();
        encode(&mut text, &registry).map_err(io::Error::other)?;
        Ok(text)
    });
    Ok(HttpResponse::Ok()
        .content_type("application/openmetrics-text; version=1.0.0; charset=utf-8")
        .body(text.await?))
}
