//! The consent ledger's service: HTTP API, sequencer and storage.
