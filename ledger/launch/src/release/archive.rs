//! npm's archives: hashing one, and unpacking it as npm would. An archive is a stranger's.

use std::{
    fs::{self, File},
    io::{self, Read as _},
    path::{Component, Path, PathBuf},
};

use flate2::read::MultiGzDecoder;
use sha2::{Digest, Sha512};

/// The most that one archive may unpack to.
const MAX_BYTES: u64 = 4 << 30;
const MAX_FILES: usize = 200_000;

/// The hash of the file at `path`, as a lock spells it.
pub(super) fn hash(path: &Path) -> io::Result<String> {
    Ok(format!("sha512:{}", hash_with::<Sha512>(path)?))
}

/// The hash of the file at `path`, in hex.
pub(crate) fn hash_with<H: Digest>(path: &Path) -> io::Result<String> {
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, H::new(), [0; 1 << 16]);
    while let Some(read @ [_, ..]) = file.read(&mut buffer).map(|count| buffer.get(..count))? {
        hasher.update(read);
    }
    Ok(faster_hex::hex_string(&hasher.finalize()))
}

/// Whether the file at `path` begins as an archive does.
pub(super) fn is_archive(path: &Path) -> bool {
    let mut start = [0; 2];
    File::open(path)
        .and_then(|mut file| file.read_exact(&mut start))
        .is_ok()
        && start == [0x1f, 0x8b]
}

/// Writes the files of `archive` under `folder`, less the one folder that holds them all.
///
/// npm installs no links, so none is made here, and no later file can be written through one.
pub(super) fn unpack(archive: &Path, folder: &Path) -> io::Result<()> {
    let mut tar = tar::Archive::new(MultiGzDecoder::new(File::open(archive)?).take(MAX_BYTES));
    let (mut made, mut total) = (PathBuf::new(), 0_u64);
    for (count, entry) in tar.entries()?.enumerate() {
        let mut entry = entry?;
        total = total.saturating_add(entry.size());
        if count >= MAX_FILES || total > MAX_BYTES {
            return Err(io::Error::other(format!(
                "it unpacks to over {MAX_FILES} files or 4 GiB"
            )));
        }
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let inner = inside(&name).ok_or_else(|| {
            io::Error::other(format!(
                "it holds `{name}`, which reaches outside its folder; do not use this release"
            ))
        })?;
        let kind = entry.header().entry_type();
        if !(kind.is_file() || kind.is_contiguous())
            || name.ends_with('/')
            || inner.as_os_str().is_empty()
        {
            continue;
        }
        let path = folder.join(inner);
        if let Some(parent) = path.parent().filter(|parent| *parent != made) {
            fs::create_dir_all(parent)?;
            made = parent.into();
        }
        let is_program = entry.header().mode().is_ok_and(|mode| mode & 0o111 != 0);
        io::copy(
            &mut entry,
            &mut consent_platform::create_file(&path, is_program)?,
        )?;
    }
    Ok(())
}

/// Where the entry `name` goes in its package's folder, unless it would leave it on some system.
fn inside(name: &str) -> Option<PathBuf> {
    if name.starts_with(['/', '\\']) || name.split(['/', '\\']).any(|part| part == "..") {
        return None;
    }
    let (_, inner) = name.split_once('/').unwrap_or_default();
    let inner = Path::new(inner.trim_start_matches('/'));
    let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    inner.components().all(is_plain).then(|| inner.into())
}
