//! The digests of files, and of the sources under a root.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use consent_proof::Digest;
use consent_verdict::subject::launch::Roots;

use super::{Machine, cache::Index, listed, paths, roots, text};

/// The most files and folders that are looked at under one root.
const MAX_ENTRIES: usize = 100_000;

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
    fn digest(&self, path: &str) -> Result<Digest, String> {
        digest(&self.machine, &self.folder.join(path), path.ends_with('/'))
            .map_err(|e| e.to_string())
    }

    fn propose(&self) -> Vec<String> {
        roots::propose(self)
    }
}

/// The digest of a file's bytes, or of the list of a root's sources.
pub(super) fn digest(machine: &Machine, path: &Path, is_root: bool) -> io::Result<Digest> {
    let mut index = Index::open(machine.cache.as_deref(), path);
    let digest = if is_root {
        let mut listing = String::new();
        for name in sources(path)? {
            let file = index.digest(&name, &path.join(&name))?;
            listing.extend([&file.hex(), " ", &name, "\0"]);
        }
        Digest::of(listing)
    } else {
        index.digest("", path)?
    };
    index.save();
    Ok(digest)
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
