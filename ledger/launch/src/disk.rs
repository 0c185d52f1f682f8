//! The digests of files, and of the sources in a folder.

use std::{
    fs::File,
    io::{self, BufRead as _, BufReader},
    path::Path,
};

use consent_proof::Digest;
use consent_verdict::subject::launch::Tree;
use rayon::prelude::*;
use sha2::{Digest as _, Sha256};

use super::{text, tree};

/// Fewer files than this are hashed before a pool of threads would have started.
const WORTH_THREADS: usize = 200;

/// The digest of a file's bytes, or of the list of a root's sources.
pub(super) fn digest(path: &Path, is_root: bool) -> io::Result<Digest> {
    if !is_root {
        return hash(path);
    }
    let mut listing = String::new();
    for (name, digest) in hash_each(path, tree::sources_in_format_1(path)?)? {
        listing.extend([&digest.hex(), " ", &name, "\0"]);
    }
    Ok(Digest::of(listing))
}

/// The digest of each source in the folder at `path`, or of the one file there.
pub(super) fn tree(path: &Path) -> io::Result<Tree> {
    match path.file_name() {
        Some(name) if path.is_file() => Ok([(text(name.as_ref()), hash(path)?)].into()),
        _ => hash_each(path, tree::sources(path)?),
    }
}

fn hash_each(root: &Path, names: Vec<String>) -> io::Result<Tree> {
    let entry = |name: String| match hash(&root.join(&name)) {
        Ok(digest) => Ok((name, digest)),
        Err(error) => Err(io::Error::other(format!("{name}: {error}"))),
    };
    if names.len() < WORTH_THREADS {
        names.into_iter().map(entry).collect()
    } else {
        names.into_par_iter().map(entry).collect()
    }
}

/// Reads the whole file each time. Its size and times prove nothing, as a write through a shared
/// mapping changes neither.
pub(super) fn hash(path: &Path) -> io::Result<Digest> {
    let meta = path.metadata()?;
    if meta.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    // Opening a pipe would wait for a writer.
    if !meta.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let mut reader = BufReader::with_capacity(1 << 16, File::open(path)?);
    let mut hasher = Sha256::new();
    loop {
        let bytes = reader.fill_buf()?;
        if bytes.is_empty() {
            return Ok(Digest(hasher.finalize().into()));
        }
        hasher.update(bytes);
        let count = bytes.len();
        reader.consume(count);
    }
}
