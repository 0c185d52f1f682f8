//! The verifying client of the consent ledger for MCP servers.
