//! The seals that this machine has computed, each of which takes tens of milliseconds.
//!
//! Losing them costs only time, so no failure to read or write one is an error.

use std::{collections::HashMap, fs, path::PathBuf, sync::Mutex};

use consent_ledger::{Home, files};
use consent_proof::Digest;
use consent_verdict::subject::launch::{Argon2Sealer, Salt, Sealer};

/// A [`Sealer`] that computes each seal once on a machine.
#[derive(Debug, Default)]
pub struct CachedSealer {
    folder: Option<PathBuf>,
    known: Mutex<HashMap<Digest, String>>,
}

impl CachedSealer {
    /// Remembers in `home`; with none, only while it lives. Nothing could verify a remembered seal
    /// short of computing it, so seals are kept with the trusted data, and not in the cache.
    pub fn new(home: Option<&Home>) -> Self {
        Self {
            folder: home.map(|home| home.data.join("seals")),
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
