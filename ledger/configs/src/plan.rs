//! The changes planned for one config file, and writing them.

use std::{
    fs,
    io::{self, Write as _},
    path::PathBuf,
};

use super::{Problem, source::ParsedFile};

/// What would be written to one file.
pub struct Plan {
    /// The file.
    pub path: PathBuf,
    /// The entries that change.
    pub changes: Vec<Change>,
    /// The entries that cannot, each by its label and with the reason.
    pub skipped: Vec<(String, String)>,
    /// The entries that could not be read.
    pub faults: Vec<Problem>,
    before: Vec<u8>,
    pub(super) after: Vec<u8>,
}

/// A change to one entry. It holds none of the entry's values, so it can be shown.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Change {
    /// The entry's label.
    pub label: String,
    /// The line on which it begins.
    pub line: usize,
    /// The words that will stand before its command; none if the guard is taken out.
    pub guard: Vec<String>,
}

impl Plan {
    pub(super) fn new(source: &ParsedFile) -> Self {
        Self {
            path: source.path.clone(),
            changes: Vec::new(),
            skipped: Vec::new(),
            faults: Vec::new(),
            before: source.bytes(),
            after: Vec::new(),
        }
    }

    /// Replaces the file in one step, keeping its permissions and any link to it.
    pub fn apply(&self) -> Result<(), Problem> {
        self.write().map_err(|error| {
            Problem::new(&self.path, None, format!("could not be written: {error}"))
        })
    }

    fn write(&self) -> io::Result<()> {
        if self.after == self.before {
            return Ok(());
        }
        let path = dunce::canonicalize(&self.path)?;
        let meta = path.metadata()?;
        if meta.permissions().readonly() {
            return Err(io::Error::other("it is read-only"));
        }
        let mut temporary = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        temporary.write_all(&self.after)?;
        consent_platform::copy_access(&meta, temporary.as_file())?;
        temporary.as_file().sync_all()?;
        if fs::read(&path)? != self.before {
            return Err(io::Error::other(
                "it changed after it was read; run the command again",
            ));
        }
        consent_platform::put_in_place(temporary, &path)
    }
}
