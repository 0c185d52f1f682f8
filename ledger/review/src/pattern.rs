//! The regular expressions of the rules.

use regex::bytes::{Regex, RegexBuilder};

/// A case-blind ASCII pattern, compiled when first used so that a guard's start pays nothing.
macro_rules! pattern {
    ($($piece:expr),+ $(,)?) => {{
        static PATTERN: std::sync::LazyLock<regex::bytes::Regex> =
            std::sync::LazyLock::new(|| $crate::pattern::compile(&[$($piece),+].concat()));
        &*PATTERN
    }};
}

#[expect(
    clippy::expect_used,
    reason = "the patterns are constants, and tests use each"
)]
pub(crate) fn compile(pattern: &str) -> Regex {
    let mut builder = RegexBuilder::new(pattern);
    builder
        .unicode(false)
        .case_insensitive(true)
        .build()
        .expect("a valid pattern")
}
