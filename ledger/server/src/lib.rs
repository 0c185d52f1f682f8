//! The consent ledger's service: HTTP API, sequencer and storage.

pub mod store;

mod alerts;
mod cosigner;
mod cosigning;
mod error;
mod fleet;
mod history;
mod http;
mod index;
mod keeper;
mod mirror;
mod node;
mod queue;
mod sequencer;
mod service;
mod snapshot;
mod status;

#[cfg(feature = "schemas")]
pub use self::http::openapi;
pub use self::{
    alerts::Webhook,
    cosigner::Cosigner,
    error::StoreError,
    http::{Endpoint, Limits, Monitoring, pages},
    service::Service,
    store::Founder,
};
