//! A process tree on Windows, which `taskkill` ends.

use std::{
    io,
    process::{Child, Command},
};

/// A process and its descendants.
pub struct Tree {
    root: u32,
}

impl Tree {
    /// Starts `command` as the root of a tree.
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        let child = command.spawn()?;
        Ok((Self { root: child.id() }, child))
    }

    /// Windows keeps each process's parent itself.
    pub fn track(&mut self) {}

    /// Ends every process of the tree.
    pub fn end(&mut self) {
        let mut taskkill = Command::new("taskkill");
        _ = (taskkill.args(["/T", "/F", "/PID", &self.root.to_string()])).output();
    }
}
