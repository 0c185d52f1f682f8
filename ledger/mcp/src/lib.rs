//! MCP client configs, launching, capture and the relay.
