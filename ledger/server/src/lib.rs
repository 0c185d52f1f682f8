//! The consent ledger's service: HTTP API, sequencer and storage.

pub mod store;

mod alerts;
mod error;
mod http;
mod index;
mod node;
mod sequencer;
mod service;

pub use self::{
    alerts::Webhook,
    error::StoreError,
    http::{Endpoint, Limits, Monitoring, openapi},
    service::Service,
    store::Founder,
};
