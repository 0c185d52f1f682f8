//! What this machine remembers so that an unchanged start is quick: seals and file digests.
//!
//! Losing the cache costs only time, so no failure to read or write it is an error.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Read as _},
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, SystemTime},
};

use consent_ledger::files;
use consent_proof::Digest;
use consent_verdict::subject::launch::{Argon2Sealer, Salt, Sealer};
use sha2::{Digest as _, Sha256};

/// A file that changed this recently could change again within one tick of the disk's clock.
const SETTLING: Duration = Duration::from_secs(2);

/// A [`Sealer`] that computes each seal once on a machine.
#[derive(Debug, Default)]
pub struct CachedSealer {
    folder: Option<PathBuf>,
    known: Mutex<HashMap<Digest, String>>,
}

impl CachedSealer {
    /// Remembers under `cache`, where only this user can read; with none, only while it lives.
    pub fn new(cache: Option<&Path>) -> Self {
        Self {
            folder: cache.map(|cache| cache.join("seals")),
            known: Mutex::default(),
        }
    }
}

impl Sealer for CachedSealer {
    fn seal(&self, salt: Salt, secret: &str) -> String {
        let key = Digest::of_parts(&[&salt.0, secret.as_bytes()]);
        if let Some(seal) = self
            .known
            .lock()
            .ok()
            .and_then(|known| known.get(&key).cloned())
        {
            return seal;
        }
        let file = self.folder.as_ref().map(|folder| folder.join(key.hex()));
        let kept = file.as_ref().and_then(|file| fs::read_to_string(file).ok());
        let is_whole =
            |seal: &String| seal.len() == 64 && seal.bytes().all(|b| b.is_ascii_hexdigit());
        let seal = kept.filter(is_whole).unwrap_or_else(|| {
            let seal = Argon2Sealer.seal(salt, secret);
            _ = file.map(|file| files::replace(&file, seal.as_bytes()));
            seal
        });
        _ = self
            .known
            .lock()
            .map(|mut known| known.insert(key, seal.clone()));
        seal
    }
}

/// The digests of the files under one path, trusted while their stamps stay the same, as in git.
pub(super) struct Index {
    file: Option<PathBuf>,
    kept: HashMap<String, (Stamp, Digest)>,
    fresh: HashMap<String, (Stamp, Digest)>,
}

impl Index {
    pub fn open(cache: Option<&Path>, root: &Path) -> Self {
        let name = Digest::of(root.as_os_str().as_encoded_bytes()).hex();
        let file = cache.map(|cache| cache.join("digests").join(name));
        let bytes = file.as_ref().and_then(|file| fs::read(file).ok());
        let kept = bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Self {
            file,
            kept: kept.unwrap_or_default(),
            fresh: HashMap::new(),
        }
    }

    /// The digest of the file at `path`, which this index calls `name`.
    pub fn digest(&mut self, name: &str, path: &Path) -> io::Result<Digest> {
        let meta = path.metadata()?;
        if !meta.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        let stamp = stamp(&meta);
        let digest = match self.kept.get(name) {
            Some((kept, digest)) if *kept == stamp => *digest,
            _ => hash(path)?,
        };
        let [_, modified, changed, _] = stamp;
        if modified.max(changed) < nanoseconds(SystemTime::now() - SETTLING) {
            self.fresh.insert(name.into(), (stamp, digest));
        }
        Ok(digest)
    }

    pub fn save(self) {
        if let (Some(file), true) = (&self.file, self.fresh != self.kept) {
            _ = serde_json::to_vec(&self.fresh).map(|bytes| files::replace(file, &bytes));
        }
    }
}

fn hash(path: &Path) -> io::Result<Digest> {
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), [0; 1 << 16]);
    while let Some(read @ [_, ..]) = file.read(&mut buffer).map(|count| buffer.get(..count))? {
        hasher.update(read);
    }
    Ok(Digest(hasher.finalize().into()))
}

/// What changes whenever a file's content does: its size, two times, and its inode.
type Stamp = [u64; 4];

fn stamp(meta: &fs::Metadata) -> Stamp {
    let modified = meta.modified().map_or(u64::MAX, nanoseconds);
    // With no time that a writer cannot set, the file never counts as settled, and is always read.
    let (changed, inode) = consent_platform::change_mark(meta).unwrap_or((u64::MAX, 0));
    [meta.len(), modified, changed, inode]
}

fn nanoseconds(time: SystemTime) -> u64 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH);
    (since.unwrap_or_default().as_nanos().try_into()).unwrap_or(u64::MAX)
}
