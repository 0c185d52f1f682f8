//! Reading a file that a user names.

use std::{fs::File, io::Read as _, path::Path};

use crate::exit::{Failure, Result};

/// The text of `path`, which is `what` and may have `most` bytes. No more than that is read.
pub fn text(path: &Path, what: &str, most: usize) -> Result<String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(most as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(Failure::file(path))? > most {
        let limit = format!("over the limit of {} MiB for {what}", most >> 20);
        return Err(Failure::file(path)(limit));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into())
}
