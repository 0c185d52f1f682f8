//! Long text, in the user's pager.

use std::{
    env,
    io::{self, Write as _},
    process::{Command, Stdio},
};

use crate::output;

/// Shows `styled` in `PAGER`, or else in `less`. If that does not work it is printed, since a person
/// is about to sign what they asked to read.
pub fn show(styled: &str) {
    if !page(styled).unwrap_or(false) {
        output::styled_aside(styled);
    }
}

fn page(styled: &str) -> io::Result<bool> {
    let chosen = env::var("PAGER").ok();
    // Only `less -R` is known to understand colours.
    let has_colours = chosen.is_none() && env::var_os("NO_COLOR").is_none();
    let text = if has_colours {
        styled.to_owned()
    } else {
        anstream::adapter::strip_str(styled).to_string()
    };
    let mut words = chosen.as_deref().unwrap_or("less -R").split_whitespace();
    let Some(program) = words.next() else {
        return Ok(false);
    };
    let mut pager = Command::new(program)
        .args(words)
        .stdin(Stdio::piped())
        .stdout(io::stderr())
        .spawn()?;
    if let Some(mut input) = pager.stdin.take() {
        // A reader may quit before the end.
        _ = input.write_all(text.as_bytes());
    }
    Ok(pager.wait()?.success())
}
