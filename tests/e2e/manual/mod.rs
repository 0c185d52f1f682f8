//! The commands that the README and the docs show, run as they are written.
//!
//! The few that cannot run here are still parsed, in `cli/manual_tests.rs`.

mod one_user;
mod page;
mod team;

use std::{fs, path::Path};

pub use self::page::Page;
use crate::support::files_under;

#[test]
fn each_page_that_shows_a_command_is_played() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let read = |path: &Path| fs::read_to_string(path).unwrap_or_default();
    let sources = files_under(&root.join("tests/e2e"));
    let tests = String::from_iter(sources.iter().map(|path| read(path)));
    for path in files_under(&root.join("docs")) {
        let opening = format!("Page::open({:?})", path.strip_prefix(root).unwrap());
        assert!(
            !read(&path).contains("```sh") || tests.contains(&opening),
            "no test has {opening}"
        );
    }
}
