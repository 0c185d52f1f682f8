//! The ledger's private keys: the one that it was founded with, and those made to follow it.

use std::{
    collections::BTreeMap,
    fs, io,
    sync::{Mutex, PoisonError},
};

use consent_core::{
    Digest,
    key::{PublicKey, SigningKey},
};
use consent_ledger::keyfile;

use super::Folder;
use crate::StoreError;

pub(crate) struct Keyring {
    folder: Folder,
    founding: SigningKey,
    later: Mutex<BTreeMap<PublicKey, SigningKey>>,
}

impl Keyring {
    pub(crate) fn open(folder: &Folder) -> Result<Self, StoreError> {
        Ok(Self {
            founding: keyfile::load(&folder.key()).map_err(StoreError::file(folder.key()))?,
            folder: folder.clone(),
            later: Mutex::default(),
        })
    }

    fn path(&self, key: &PublicKey) -> std::path::PathBuf {
        self.folder.keys().join(Digest(key.0).hex())
    }

    /// The public half of each key on disk.
    pub(crate) fn list(&self) -> Vec<PublicKey> {
        let files = fs::read_dir(self.folder.keys())
            .into_iter()
            .flatten()
            .flatten();
        let later = files.filter_map(|file| keyfile::public(&file.path()).ok());
        later.chain([PublicKey::of(&self.founding)]).collect()
    }

    /// The private half of `key`, which may have been put in the folder since the start.
    pub(crate) fn get(&self, key: &PublicKey) -> Option<SigningKey> {
        if *key == PublicKey::of(&self.founding) {
            return Some(self.founding.clone());
        }
        let mut later = self.later.lock().unwrap_or_else(PoisonError::into_inner);
        if !later.contains_key(key) {
            let found = keyfile::load(&self.path(key)).ok();
            later.insert(*key, found.filter(|found| PublicKey::of(found) == *key)?);
        }
        later.get(key).cloned()
    }

    /// [`Keyring::get`], for a key that is known to be here. Were it not, clients would refuse
    /// what the founding key signs in its place.
    pub(crate) fn signing(&self, key: &PublicKey) -> SigningKey {
        self.get(key).unwrap_or_else(|| self.founding.clone())
    }

    /// Makes and stores a key, which signs nothing until the admins vote for it.
    pub(crate) fn create(&self) -> io::Result<PublicKey> {
        let private = keyfile::generate();
        let key = PublicKey::of(&private);
        keyfile::save(&self.path(&key), &private)?;
        consent_ledger::files::sync_dir(self.folder.root())?;
        Ok(key)
    }
}
