//! This user's name, and the key that signs their decisions.

use std::{env, path::Path};

use consent_ledger::{Home, keyfile};
use consent_proof::Principal;

use crate::{exit::Result, output::note};

/// The name of whoever runs this, if it can be a principal's.
pub fn login() -> Option<Principal> {
    let mut variables = ["USER", "USERNAME"].into_iter();
    variables.find_map(|name| env::var(name).ok()?.parse().ok())
}

/// Records `file` as the key for this user's decisions.
pub fn adopt(home: &Home, file: &Path) -> Result<()> {
    if keyfile::is_unprotected(file) {
        note!(
            "warning: {} has no passphrase, so any program that runs as you can sign with it; set one with `ssh-keygen -p -f FILE`",
            file.display()
        );
    }
    Ok(home.save_signing_key(file)?)
}
