//! MCP client configs, launching, capture and the relay.

pub mod capture;
pub mod config;
pub mod guard;
pub mod lab;
pub mod launch;
pub mod process;
pub mod protocol;
pub mod pump;
pub mod relay;
pub mod remote;
pub mod snapshot;
pub mod wire;
