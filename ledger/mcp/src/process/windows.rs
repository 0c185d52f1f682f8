//! A process tree on Windows, which `taskkill` ends.

use std::{
    io,
    process::{Child, Command},
};

pub(super) struct Tree {
    root: u32,
}

impl Tree {
    pub(super) fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        let child = command.spawn()?;
        Ok((Self { root: child.id() }, child))
    }

    /// Windows keeps each process's parent itself.
    pub(super) fn track(&mut self) {}

    pub(super) fn end(&mut self) {
        let mut taskkill = Command::new("taskkill");
        _ = (taskkill.args(["/T", "/F", "/PID", &self.root.to_string()])).output();
    }
}

/// Whether our standard input is known to have ended. Here only reading it can tell.
pub fn input_has_ended() -> bool {
    false
}

/// Windows sets no low limit on sockets.
pub fn allow_many_files() {}
