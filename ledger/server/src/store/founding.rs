//! Creating a ledger, so that a crash at any step leaves either all of one or none.

use std::{fs, io, path::Path};

use consent_ledger::{files, keyfile, now, random};
use consent_proof::{
    Digest, Principal,
    key::{PublicKey, SigningKey},
    log::{self, Checkpoint, Head},
    state::State,
    statement::{Authentic, Body, Genesis, Policy, Statement},
};

use super::{
    Folder,
    scan::{self, HEADER, segment_path},
};
use crate::{StoreError, error::Result};

/// The first admin of a new ledger.
#[derive(Clone, Debug)]
pub struct Founder {
    /// Their name.
    pub principal: Principal,
    /// Their public key.
    pub key: PublicKey,
}

/// Creates the ledger if the folder has none and there is a `founder`, or finishes creating it.
pub(super) fn ensure(folder: &Folder, founder: Option<Founder>) -> Result {
    // A failure to look must never pass for an empty folder.
    let exists = |path: &Path| path.try_exists().map_err(StoreError::file(path));
    let (key, new_key) = (folder.key(), folder.key().with_extension("new"));
    if !exists(&folder.log())? {
        let (Some(founder), false) = (founder, exists(&key)?) else {
            return Err(StoreError::Missing(folder.log()));
        };
        let signer = keyfile::create(&new_key).map_err(StoreError::file(&new_key))?;
        let body = Body::Genesis(Genesis {
            admin: founder.principal.clone(),
            key: founder.key,
            policy: Policy::founding(),
        });
        let statement = Statement::new(Digest::ZERO, founder.principal, body, now(), random());
        start_log(
            folder,
            &Authentic::check(statement.sign(&signer))?,
            Some(&signer),
        )?;
    }
    match (exists(&key)?, exists(&new_key)?) {
        (true, _) => Ok(()),
        (false, true) => fs::rename(&new_key, &key).map_err(StoreError::file(key)),
        (false, false) => Err(StoreError::Missing(key)),
    }
}

/// Writes a log of one entry, with a head if there is a key to sign it.
pub(super) fn start_log(folder: &Folder, genesis: &Authentic, key: Option<&SigningKey>) -> Result {
    let entry = *State::found(genesis)?.last();
    let (mut segment, new) = (HEADER.to_vec(), folder.log().with_extension("new"));
    scan::encode(&entry, genesis.signed_bytes(), &mut segment);
    let write = || -> io::Result<()> {
        if new.try_exists()? {
            fs::remove_dir_all(&new)?;
        }
        files::replace_durably(&segment_path(&new, 0), &segment)?;
        if let Some(key) = key {
            let tree = Checkpoint {
                size: 1,
                root: entry.hash(),
            };
            let head = Head::sign(tree, now(), &log::origin(genesis.digest()), key);
            files::replace_durably(&new.join("head"), head.note.as_bytes())?;
        }
        // Up to this rename a crash leaves no ledger, and the next start begins again.
        fs::rename(&new, folder.log())?;
        files::sync_dir(folder.root())
    };
    write().map_err(StoreError::file(folder.log()))
}
