//! What differs between Unix and Windows, under one set of names.

#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;

pub use self::system::{files::*, process::*, tree::Tree};
