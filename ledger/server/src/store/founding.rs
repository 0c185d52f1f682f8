//! Creating a ledger, so that a crash at any step leaves either all of one or none.

use std::{fs, io, path::Path};

use consent_core::{
    Digest, Principal,
    key::{PublicKey, SigningKey},
    log::{self, Checkpoint, Head},
    state::State,
    statement::{Authentic, Body, Genesis, Policy, Statement},
};
use consent_ledger::{files, keyfile, now, random};

use super::{AppendError, Folder, Writer};
use crate::StoreError;

/// The first admin of a new ledger.
#[derive(Clone, Debug)]
pub struct Founder {
    /// Their name.
    pub principal: Principal,
    /// Their public key.
    pub key: PublicKey,
}

/// Creates the ledger if the folder has none and there is a `founder`, or finishes creating it.
pub(super) fn ensure(folder: &Folder, founder: Option<Founder>) -> Result<(), StoreError> {
    let (key, log) = (folder.key(), folder.log());
    let (new_key, new_log) = (key.with_extension("new"), log.with_extension("new"));
    if !log.exists() {
        let founder = founder
            .filter(|_| !key.exists())
            .ok_or_else(|| StoreError::Missing(log.clone()))?;
        let signer = keyfile::create(&new_key).map_err(StoreError::file(&new_key))?;
        let body = Body::Genesis(Genesis {
            admin: founder.principal.clone(),
            key: founder.key,
            policy: Policy::default(),
        });
        let statement = Statement::new(Digest::ZERO, founder.principal, body, now(), random());
        let genesis = Authentic::check(statement.sign(&signer))?;
        let state = State::found(&genesis)?;
        // Up to this rename a crash leaves no ledger, and the next start begins again.
        write_log(&new_log, &genesis, &state, &signer)
            .and_then(|()| rename(&new_log, &log, folder))
            .map_err(StoreError::file(&log))?;
    }
    match (key.exists(), new_key.exists()) {
        (true, _) => Ok(()),
        (false, true) => rename(&new_key, &key, folder).map_err(StoreError::file(key)),
        (false, false) => Err(StoreError::Missing(key)),
    }
}

fn write_log(path: &Path, genesis: &Authentic, state: &State, key: &SigningKey) -> io::Result<()> {
    if path.exists() {
        fs::remove_dir_all(path)?;
    }
    let appended = Writer::create(path)?.append(&[(*state.last(), genesis.signed_bytes())]);
    appended.map_err(|(AppendError::RolledBack(error) | AppendError::Unknown(error))| error)?;
    let tree = Checkpoint {
        size: 1,
        root: state.last().hash(),
    };
    let head = Head::sign(tree, now(), &log::origin(genesis.digest()), key);
    files::replace_durably(&path.join("head"), head.note.as_bytes())
}

fn rename(from: &Path, to: &Path, folder: &Folder) -> io::Result<()> {
    fs::rename(from, to)?;
    folder
        .root()
        .ancestors()
        .take(2)
        .filter(|path| path.is_dir())
        .try_for_each(files::sync_dir)
}
