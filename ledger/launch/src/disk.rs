//! The digests of files, and of the sources under a root.

use std::{
    fs::{self, File},
    io::{self, BufRead as _, BufReader},
    path::{Path, PathBuf},
};

use consent_proof::Digest;
use consent_verdict::subject::launch::{Roots, Unreadable};
use rayon::prelude::*;
use sha2::{Digest as _, Sha256};

use super::{Machine, listed, paths, roots, text};

/// The most files and folders that are looked at under one root.
const MAX_ENTRIES: usize = 100_000;
/// Fewer files than this are hashed before a pool of threads would have started.
const WORTH_THREADS: usize = 200;

/// The endings of files that hold code.
pub(super) const CODE: &str = "js mjs cjs jsx ts mts cts tsx node wasm py pyw pyz pyc pyd pth so \
    dylib dll sh bash zsh fish ps1 psm1 bat cmd rb php pl pm lua r jl ex exs go rs c cc cpp h java \
    kt kts scala groovy gradle class jar cs fs csproj fsproj swift dart";
/// The files that make a folder a package.
pub(super) const MANIFESTS: &str = "package.json pyproject.toml setup.py requirements.txt Pipfile \
    deno.json deno.jsonc Cargo.toml go.mod Gemfile composer.json pom.xml build.gradle \
    build.gradle.kts";
pub(super) const LOCKFILES: &str = "package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock \
    bun.lock bun.lockb deno.lock uv.lock poetry.lock pdm.lock Pipfile.lock Cargo.lock go.sum \
    Gemfile.lock composer.lock packages.lock.json";
const BUILD_SETTINGS: &str = "tsconfig.json bunfig.toml uv.toml setup.cfg Makefile";
/// Folders of installed dependencies and build leftovers. Hidden folders are left out too.
const LEFT_OUT: &str = "node_modules __pycache__ site-packages target obj coverage htmlcov";

/// Reads the paths of one launch, which are relative to its working directory.
#[derive(Debug)]
pub(super) struct Disk {
    pub machine: Machine,
    pub folder: PathBuf,
    /// The scripts that it runs, as it names them.
    pub scripts: Vec<PathBuf>,
    /// The folders that it runs or imports from.
    pub folders: Vec<PathBuf>,
}

impl Roots for Disk {
    fn digest(&self, path: &str) -> Result<Option<Digest>, Unreadable> {
        use io::ErrorKind::{IsADirectory, NotADirectory, NotFound};
        match digest(&self.folder.join(path), path.ends_with('/')) {
            Ok(digest) => Ok(Some(digest)),
            Err(error) if matches!(error.kind(), NotFound | NotADirectory | IsADirectory) => {
                Ok(None)
            }
            Err(error) => Err(Unreadable {
                path: path.into(),
                cause: error.to_string(),
            }),
        }
    }

    fn propose(&self) -> Vec<String> {
        roots::propose(self)
    }
}

/// The digest of a file's bytes, or of the list of a root's sources.
pub(super) fn digest(path: &Path, is_root: bool) -> io::Result<Digest> {
    if !is_root {
        return hash(path);
    }
    let names = sources(path)?;
    let line = |name: &String| Ok(format!("{} {name}\0", hash(&path.join(name))?.hex()));
    let listing: io::Result<String> = if names.len() < WORTH_THREADS {
        names.iter().map(line).collect()
    } else {
        names.par_iter().map(line).collect()
    };
    Ok(Digest::of(listing?))
}

/// Reads the whole file each time. Its size and times prove nothing, as a write through a shared
/// mapping changes neither.
fn hash(path: &Path) -> io::Result<Digest> {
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

/// The paths of the sources, manifests and lockfiles under `root`, sorted. A package inside it is
/// another root.
pub(super) fn sources(root: &Path) -> io::Result<Vec<String>> {
    let (mut found, mut pending, mut seen) = (Vec::new(), vec![String::new()], 0);
    while let Some(prefix) = pending.pop() {
        let entries = match fs::read_dir(root.join(&prefix)) {
            // The server could not load from it either.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && seen > 0 => continue,
            entries => entries?,
        };
        let mut named = Vec::new();
        for entry in entries {
            let entry = entry?;
            seen += 1;
            if seen > MAX_ENTRIES {
                return Err(io::Error::other(format!(
                    "it holds over {MAX_ENTRIES} files; name narrower folders with --root"
                )));
            }
            named.push((text(entry.file_name().as_ref()), entry.file_type()?));
        }
        let is_apart = |name: &str| listed(MANIFESTS, name) || name == "pyvenv.cfg";
        if !prefix.is_empty() && named.iter().any(|(name, _)| is_apart(name)) {
            continue;
        }
        for (name, kind) in named {
            let path = format!("{prefix}{name}");
            if kind.is_dir() && !name.starts_with('.') && !listed(LEFT_OUT, &name) {
                pending.push(path + "/");
            } else if is_source(&name) && (kind.is_file() || root.join(&path).is_file()) {
                found.push(path);
            }
        }
    }
    found.sort();
    Ok(found)
}

fn is_source(name: &str) -> bool {
    listed(CODE, &paths::extension(name))
        || [MANIFESTS, LOCKFILES, BUILD_SETTINGS]
            .iter()
            .any(|list| listed(list, name))
}
