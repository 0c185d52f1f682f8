//! The consent ledger's service: HTTP API, sequencer and storage.

pub mod store;

mod alerts;
mod cosigning;
mod error;
mod http;
mod index;
mod keeper;
mod mirror;
mod node;
mod queue;
mod sequencer;
mod service;
mod status;

pub use self::{
    alerts::Webhook,
    error::StoreError,
    http::{Endpoint, Limits, Monitoring, openapi, pages},
    mirror::Cosigner,
    service::Service,
    store::Founder,
};
