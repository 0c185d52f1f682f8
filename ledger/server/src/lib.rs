//! The consent ledger's service: HTTP API, sequencer and storage.

pub mod store;

mod error;
mod http;
mod index;
mod node;
mod sequencer;
mod service;

pub use self::{error::StoreError, http::openapi, service::Service, store::Founder};
