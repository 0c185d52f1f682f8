//! Private keys on disk, in OpenSSH's format.

use std::{io, path::Path};

use consent_core::key::{PublicKey, SigningKey};
use ssh_key::{
    LineEnding, PrivateKey,
    private::{Ed25519Keypair, Ed25519PrivateKey},
    public::Ed25519PublicKey,
};
use zeroize::Zeroizing;

use crate::{files, random};

/// Makes a key and stores it at `path`.
pub fn create(path: &Path) -> io::Result<SigningKey> {
    let seed = Zeroizing::new(random());
    let key = SigningKey::from_bytes(&seed);
    let pair = Ed25519Keypair {
        public: Ed25519PublicKey(PublicKey::of(&key).0),
        private: Ed25519PrivateKey::from_bytes(&seed),
    };
    let text = PrivateKey::from(pair)
        .to_openssh(LineEnding::LF)
        .map_err(invalid)?;
    files::replace_durably(path, text.as_bytes())?;
    Ok(key)
}

/// Reads a key that has no passphrase.
pub fn load(path: &Path) -> io::Result<SigningKey> {
    let text = Zeroizing::new(std::fs::read(path)?);
    let key = PrivateKey::from_openssh(&*text).map_err(invalid)?;
    let pair = key.key_data().ed25519();
    let pair = pair.ok_or_else(|| invalid("it has a passphrase, or is of another type"))?;
    Ok(SigningKey::from_bytes(pair.private.as_ref()))
}

fn invalid(cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("not a usable OpenSSH Ed25519 private key: {cause}"),
    )
}
