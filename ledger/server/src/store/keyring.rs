//! The ledger's private keys: the one that it was founded with, and those made to follow it.

use std::{
    collections::BTreeMap,
    io, iter,
    sync::{Mutex, PoisonError},
};

use consent_ledger::keyfile;
use consent_proof::{
    Digest, Time,
    key::{PublicKey, SigningKey},
    log::{Checkpoint, Head, note::Verifier},
    state::{Authority, NOW},
};

use super::Folder;
use crate::StoreError;

/// How many replaced keys still sign heads, so that a backup from their time knows a later head.
const REPLACED_KEYS: usize = 3;

pub(crate) struct Keyring {
    folder: Folder,
    founding: SigningKey,
    successors: Mutex<BTreeMap<PublicKey, SigningKey>>,
}

impl Keyring {
    pub(crate) fn open(folder: &Folder) -> Result<Self, StoreError> {
        Ok(Self {
            founding: keyfile::load(&folder.key()).map_err(StoreError::file(folder.key()))?,
            folder: folder.clone(),
            successors: Mutex::default(),
        })
    }

    fn path(&self, key: &PublicKey) -> std::path::PathBuf {
        self.folder.keys().join(Digest(key.bytes()).hex())
    }

    /// The private half of `key`, which may have been put in the folder since the start.
    pub(crate) fn get(&self, key: &PublicKey) -> Option<SigningKey> {
        if *key == PublicKey::of(&self.founding) {
            return Some(self.founding.clone());
        }
        let mut successors = self
            .successors
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if !successors.contains_key(key) {
            let found = keyfile::load(&self.path(key)).ok();
            successors.insert(*key, found.filter(|found| PublicKey::of(found) == *key)?);
        }
        successors.get(key).cloned()
    }

    /// The notary that `authority` names for the log as it now is.
    pub(crate) fn notary(&self, authority: &Authority) -> Result<Notary, StoreError> {
        let Verifier { name, key } = authority.verifier(NOW);
        let key = self
            .get(&key)
            .ok_or_else(|| StoreError::Key(self.folder.key()))?;
        let replaced = authority.verifiers().skip(1).take(REPLACED_KEYS);
        let replaced = replaced.filter_map(|verifier| self.get(&verifier.key));
        Ok(Notary {
            origin: name,
            head_keys: iter::once(key.clone()).chain(replaced).collect(),
            key,
        })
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

/// Signs notes under one origin.
pub(crate) struct Notary {
    origin: String,
    key: SigningKey,
    head_keys: Vec<SigningKey>,
}

impl Notary {
    pub(crate) fn head(&self, tree: Checkpoint, time: Time) -> Head {
        Head::sign_with_each(tree, time, &self.origin, &self.head_keys)
    }

    pub(crate) fn checkpoint(&self, tree: Checkpoint) -> String {
        tree.sign(&self.origin, &self.key)
    }
}
