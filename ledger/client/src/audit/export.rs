//! An export: a C2SP tile folder with `checkpoint` and `vkey`, `statements.jsonl` with a line for
//! each entry, and `subjects/HEX.json`.

use std::{
    fs::{self, File},
    io::{self, BufRead as _, BufReader, BufWriter, Read as _, Write as _},
    path::{Path, PathBuf},
};

use consent_proof::{
    Digest,
    audit::{Audit, Flaw, Frame},
    log::{
        Entry, Tree,
        note::Verifier,
        tile::{self, Tile, WIDTH},
    },
    state::NOW,
    statement::{self, Authentic},
};

use super::{Frames, Source};
use crate::{Error, Result, files};

const CHECKPOINT: &str = "checkpoint";
const VKEY: &str = "vkey";
const STATEMENTS: &str = "statements.jsonl";

fn subject_name(digest: Digest) -> String {
    format!("subjects/{}.json", digest.hex())
}

/// The files of an export.
pub(super) struct Export(PathBuf);

impl Export {
    pub(super) fn new(path: &Path) -> Self {
        Self(path.into())
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let path = self.0.join(name);
        files::read(&path).map_err(Error::file(&path))
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.0.join(name);
        files::replace(&path, bytes).map_err(Error::file(&path))
    }

    fn statements_error(&self) -> impl FnOnce(io::Error) -> Error {
        |cause| Error::file(self.0.join(STATEMENTS))(cause)
    }

    /// Other tools rely on the key and the hash tiles, so they must be right too.
    pub(super) fn check_derived_files(&self, audit: &Audit) -> Result<()> {
        let verifier = audit.state().map(|state| state.authority().verifier(NOW));
        for (name, bytes) in verifier
            .iter()
            .flat_map(|verifier| derived_files(audit.tree(), verifier))
        {
            if self.read(&name)? != Some(bytes) {
                return Err(Error::Unsound(format!(
                    "the export fails verification: {name} is missing or does not fit the entries"
                )));
            }
        }
        Ok(())
    }

    fn bundle(&self, tile: Tile, statements: &mut impl io::BufRead) -> Result<Frames> {
        let bytes = self.read(&tile.to_string())?.unwrap_or_default();
        let (entries, rest) = tile::unbundle(&bytes);
        let mut batch = Frames::new();
        for entry in &entries {
            let mut signed = Vec::new();
            statements
                .take(statement::MAX_BYTES as u64 + 1)
                .read_until(b'\n', &mut signed)
                .map_err(self.statements_error())?;
            batch.push(match (Entry::from_bytes(entry), signed.pop()) {
                (Some(entry), Some(b'\n')) => Ok(Frame { entry, signed }),
                (None, _) => Err(Flaw::Unreadable(format!(
                    "{tile} does not hold an entry there"
                ))),
                _ => Err(Flaw::Unreadable(format!(
                    "{STATEMENTS} has no whole line for it"
                ))),
            });
        }
        if entries.len() as u64 != tile.width || !rest.is_empty() {
            batch.push(Err(Flaw::Unreadable(format!(
                "{tile} does not hold exactly {} entries",
                tile.width
            ))));
        }
        Ok(batch)
    }
}

fn derived_files(tree: &Tree, verifier: &Verifier) -> impl Iterator<Item = (String, Vec<u8>)> {
    let tiles = Tile::of_hashes(tree.size())
        .map(|tile| (tile.to_string(), tile.hashes(tree).unwrap_or_default()));
    tiles.chain([(VKEY.into(), format!("{verifier}\n").into_bytes())])
}

impl Source for Export {
    fn note(&self) -> Result<String> {
        let bytes = self.read(CHECKPOINT)?;
        let bytes = bytes.ok_or_else(|| {
            Error::file(&self.0)(io::Error::other(
                "it is neither a finished export nor a data folder",
            ))
        })?;
        Ok(String::from_utf8(bytes).unwrap_or_default())
    }

    fn batches(&self, size: u64) -> Result<Box<dyn Iterator<Item = Result<Frames>> + '_>> {
        let path = self.0.join(STATEMENTS);
        let mut statements = BufReader::new(File::open(&path).map_err(Error::file(&path))?);
        Ok(Box::new(Tile::row(None, size).map(move |tile| {
            let mut batch = self.bundle(tile, &mut statements)?;
            if tile.span(size).is_some_and(|span| span.end == size)
                && !statements
                    .fill_buf()
                    .map_err(self.statements_error())?
                    .is_empty()
            {
                batch.push(Err(Flaw::Unreadable(format!(
                    "{STATEMENTS} goes on past the checkpoint"
                ))));
            }
            Ok(batch)
        })))
    }

    fn subject(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        self.read(&subject_name(digest))
    }
}

/// Writes an export as its entries are verified.
pub struct Exporter {
    export: Export,
    statements: BufWriter<File>,
    /// The entries of the bundle that is being filled.
    entries: Vec<[u8; Entry::LEN]>,
    bundles: u64,
}

impl Exporter {
    /// Starts an export in the folder `path`, which must be new or empty.
    pub fn create(path: &Path) -> Result<Self> {
        files::create_dir(path).map_err(Error::file(path))?;
        if fs::read_dir(path)
            .map_err(Error::file(path))?
            .next()
            .is_some()
        {
            let why = "it is not empty; export to a new folder";
            return Err(Error::file(path)(io::Error::new(
                io::ErrorKind::DirectoryNotEmpty,
                why,
            )));
        }
        let statements = files::options()
            .open(path.join(STATEMENTS))
            .map_err(Error::file(path))?;
        Ok(Self {
            export: Export::new(path),
            statements: BufWriter::new(statements),
            entries: Vec::new(),
            bundles: 0,
        })
    }

    pub(super) fn record(&mut self, entry: &Entry, statement: &Authentic) -> Result<()> {
        for bytes in [statement.signed_bytes(), b"\n"] {
            self.statements
                .write_all(bytes)
                .map_err(self.export.statements_error())?;
        }
        self.entries.push(entry.bytes());
        if self.entries.len() as u64 == WIDTH {
            self.write_bundle()
        } else {
            Ok(())
        }
    }

    fn write_bundle(&mut self) -> Result<()> {
        let tile = Tile {
            level: None,
            number: self.bundles,
            width: self.entries.len() as u64,
        };
        self.bundles += 1;
        self.export
            .write(&tile.to_string(), &tile::bundle(self.entries.drain(..)))
    }

    pub(super) fn subject(&self, digest: Digest, bytes: &[u8]) -> Result<()> {
        self.export.write(&subject_name(digest), bytes)
    }

    /// The checkpoint comes last, so that only a whole export has one.
    pub(super) fn finish(
        mut self,
        tree: &Tree,
        verifier: &Verifier,
        checkpoint: &str,
    ) -> Result<()> {
        if !self.entries.is_empty() {
            self.write_bundle()?;
        }
        self.statements
            .flush()
            .map_err(self.export.statements_error())?;
        derived_files(tree, verifier)
            .try_for_each(|(name, bytes)| self.export.write(&name, &bytes))?;
        self.export.write(CHECKPOINT, checkpoint.as_bytes())
    }
}
