//! Packages that are made at test time, and a review of their code.

use std::{
    collections::BTreeMap,
    fs,
    io::{Cursor, Write as _},
    path::Path,
};

use consent_proof::Digest;
use consent_review::{
    Context, Diff,
    code::{Comparison, Evidence, Publication, Release},
};
use consent_verdict::subject::launch::{Lock, Locked};
use flate2::{Compression, write::GzEncoder};

use super::files_under;

/// A package's files, by path.
#[derive(Clone, Default)]
pub struct Files(pub BTreeMap<String, Vec<u8>>);

impl Files {
    /// A copy of an installed package, with `prefix` before each path.
    pub fn copied(folder: &Path, prefix: &str) -> Self {
        let files = files_under(folder).into_iter().map(|file| {
            let path = file.strip_prefix(folder).unwrap().to_str().unwrap();
            (format!("{prefix}{path}"), fs::read(&file).unwrap())
        });
        Self(
            files
                .filter(|(path, _)| !path.contains("node_modules/") && !path.ends_with(".pyc"))
                .collect(),
        )
    }

    pub fn with(mut self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.0.insert(path.into(), content.as_ref().into());
        self
    }

    /// Adds `text` to the end of a file.
    pub fn appending(mut self, path: &str, text: &str) -> Self {
        self.0.entry(path.into()).or_default().extend(text.bytes());
        self
    }

    pub fn tarball(&self) -> Vec<u8> {
        let mut tar = tar::Builder::new(Vec::new());
        for (path, content) in &self.0 {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            tar.append_data(&mut header, format!("package/{path}"), &content[..])
                .unwrap();
        }
        gzip(&tar.into_inner().unwrap())
    }

    pub fn wheel(&self) -> Vec<u8> {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (path, content) in &self.0 {
            zip.start_file(path, zip::write::SimpleFileOptions::default())
                .unwrap();
            zip.write_all(content).unwrap();
        }
        zip.finish().unwrap().into_inner()
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Archives by their hashes, and what a registry says of each version.
#[derive(Default)]
pub struct Shelf {
    archives: BTreeMap<String, Vec<u8>>,
    pub publications: BTreeMap<String, Publication>,
}

impl Shelf {
    pub fn add(&mut self, name: &str, version: &str, archive: Vec<u8>) -> Locked {
        let hash = Digest::of(&archive).to_string();
        self.archives.insert(hash.clone(), archive);
        Locked {
            name: name.into(),
            version: version.into(),
            hashes: vec![hash],
            ..Locked::default()
        }
    }

    /// Compares two releases, each with its own package first. With nothing in `old`, a profile.
    pub fn review(&self, old: &[Locked], new: &[Locked], is_whole: bool) -> Diff {
        let [old, new] = [old, new].map(|packages| Lock {
            packages: packages.to_vec(),
            ..Lock::default()
        });
        let [old, new] = [&old, &new].map(|lock| {
            let own = lock.packages.first()?;
            Some(Release {
                registry: "npm",
                name: &own.name,
                version: &own.version,
                lock,
            })
        });
        let review =
            Comparison::new(old, new.unwrap()).review(self, is_whole, consent_ledger::now());
        Diff::of_code(
            review,
            &Context {
                server: "mail",
                ..Context::default()
            },
        )
    }
}

impl Evidence for Shelf {
    fn archive(&self, locked: &Locked) -> Result<Vec<u8>, String> {
        let archive = locked
            .hashes
            .first()
            .and_then(|hash| self.archives.get(hash));
        archive.cloned().ok_or("it is not on the shelf".into())
    }

    fn publication(&self, locked: &Locked) -> Publication {
        self.publications
            .get(&locked.version)
            .cloned()
            .unwrap_or_default()
    }
}
