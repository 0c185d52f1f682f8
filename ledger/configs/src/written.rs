//! An entry as its file has it.

use std::path::PathBuf;

use crate::document::Node;

/// An entry before anything in it is expanded.
#[derive(Clone)]
pub(super) struct Written {
    pub label: String,
    /// Where it begins.
    pub at: usize,
    pub node: Node,
    /// The one project that a user's file lists it for.
    pub project: Option<PathBuf>,
    /// Its `command` is a whole command line, whatever the client does elsewhere.
    pub is_line: bool,
    /// Another entry of its list has the same label.
    pub is_repeated: bool,
    /// It is in opencode's `mcp.servers`, where the older switch may not count.
    pub is_nested: bool,
}

impl Written {
    pub fn new(label: &str, at: usize, node: &Node) -> Self {
        Self {
            label: label.into(),
            at,
            node: node.clone(),
            project: None,
            is_line: false,
            is_repeated: false,
            is_nested: false,
        }
    }
}
