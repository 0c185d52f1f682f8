//! Restoring a ledger from a copy, and moving it between a folder and a database.
//!
//! Each only ever appends what the destination lacks, and each can be run again after a crash.
//! They return the number of entries that the destination then has.

use super::{Chain, Database, Folder, Keyring, Postgres, Role, recovery::Replayed};
use crate::{StoreError, error::Result};

/// Brings the folder `to`, which may be new or an old backup, up to date from the folder `from`.
pub fn restore_folder(from: &Folder, to: &Folder) -> Result<u64> {
    let mut source = read(from)?;
    let head = source
        .head
        .clone()
        .ok_or_else(|| StoreError::Missing(from.head()))?;
    let mut chain = Chain::open_copy(to, &[Role::Restoring, Role::Truth], &mut source)?;
    let common = chain.size().min(source.tree.size());
    if chain.tree().root(common) != source.tree.root(common) {
        return Err(StoreError::diverged(&to.root().display().to_string()));
    }
    let size = source.tree.size();
    chain.follow(&mut source, size)?;
    chain.complete(&mut source)?;
    chain.save(&head)?;
    to.set_role(Role::Truth)?;
    Ok(chain.size())
}

/// Brings `database`, which may be empty or an old backup, up to date from the folder `from`.
pub fn restore_database(from: &Folder, database: &Database) -> Result<u64> {
    Postgres::connect(database)?.upload(&mut read(from)?, false)
}

/// Makes `database` the truth of the ledger in `folder`, which becomes its first node's.
pub fn move_to_database(folder: &Folder, database: &Database) -> Result<u64> {
    require_log(folder)?;
    let _lock = folder.claim(&[Role::Truth, Role::Node])?;
    let (mut source, mut store) = (read(folder)?, Postgres::connect(database)?);
    store.check_fits(&source)?;
    // From here on the folder cannot be served alone, so there are never two truths.
    folder.set_role(Role::Node)?;
    store.upload(&mut source, true)
}

/// Makes `folder`, which has the ledger's key, the truth of the ledger in `database`.
pub fn move_to_folder(database: &Database, folder: &Folder) -> Result<u64> {
    let (mut store, mut chain) = Postgres::open(database, folder, None)?;
    let keyring = Keyring::open(folder)?;
    store.catch_up(&mut chain)?;
    keyring.notary(chain.state.authority())?;
    // From here on no node can append or sign, so there are never two truths.
    store.seal()?;
    store.catch_up(&mut chain)?;
    let (notary, tree) = (
        keyring.notary(chain.state.authority())?,
        chain.tree().checkpoint(),
    );
    chain.save(&notary.head(tree, chain.state.last().time))?;
    folder.set_role(Role::Truth)?;
    Ok(chain.size())
}

fn require_log(folder: &Folder) -> Result {
    if folder.has_log() {
        return Ok(());
    }
    let path = folder.root().display();
    Err(StoreError::Refused(format!("{path} is not a data folder")))
}

fn read(folder: &Folder) -> Result<Replayed> {
    require_log(folder).and_then(|()| Replayed::read(folder))
}
