//! The names of servers and principals.

use std::{fmt, str::FromStr, sync::Arc};

use crate::{
    text::is_hidden,
    textual::{Expected, textual},
};

macro_rules! name {
    ($(#[$doc:meta])* $type:ident, $pattern:literal, $valid:ident, $expected:literal) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(Arc<str>);

        textual!($type, $pattern);

        impl $type {
            /// The name as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl FromStr for $type {
            type Err = Expected;

            fn from_str(text: &str) -> Result<Self, Expected> {
                $valid(text).then(|| Self(text.into())).ok_or(Expected($expected))
            }
        }
    };
}

name!(
    /// The ledger's index for a server. It is outside the digest, and approves nothing.
    ServerName,
    r"^[^\s-].{0,199}$",
    is_server_name,
    "a server name: 1 to 200 bytes of visible text, with no leading `-` and no space at an end"
);

name!(
    /// Who signs. Only ASCII, so that no name can be drawn to look like another.
    Principal,
    "^[A-Za-z0-9_][A-Za-z0-9._@+-]{0,127}$",
    is_principal,
    "a principal: 1 to 128 ASCII letters, digits or `._@+-`, starting with a letter or digit"
);

fn is_server_name(text: &str) -> bool {
    (1..=200).contains(&text.len())
        && !text.starts_with('-')
        && !matches!(text, "." | "..")
        && text.trim() == text
        && !text.chars().any(is_hidden)
}

fn is_principal(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.len() <= 128
        && text.starts_with(plain)
        && text.chars().all(|c| plain(c) || ".@+-".contains(c))
}
