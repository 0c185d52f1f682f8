//! Signing decisions with a key that other programs on this machine cannot simply read.

mod agent;

use std::{
    env, fmt,
    io::{self, IsTerminal as _},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use consent_proof::{
    key::{PublicKey, Signature, SigningKey},
    statement::{Signed, Statement},
};
use zeroize::Zeroizing;

use crate::{Error, Result, keyfile};

/// An OpenSSH Ed25519 key that is ready to sign.
pub struct Signer {
    path: PathBuf,
    key: PublicKey,
    /// `None` if ssh-agent holds it.
    private: Option<SigningKey>,
}

impl Signer {
    /// The key whose private or `.pub` file is at `path`: through ssh-agent if that holds it, or
    /// else from the private file, whose passphrase is asked for.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let key = keyfile::public(path)?;
            let private = match path.extension() {
                _ if agent::holds(&key) => None,
                Some(extension) if extension == "pub" => Some(path.with_extension("")),
                _ => Some(path.to_owned()),
            };
            let private = private.map(|file| unlock(&file)).transpose()?;
            if private
                .as_ref()
                .is_some_and(|own| PublicKey::of(own) != key)
            {
                return Err(io::Error::other("its private file holds another key"));
            }
            let path = path.to_owned();
            Ok(Self { path, key, private })
        };
        open().map_err(Error::file(path))
    }

    /// Its public half.
    pub fn key(&self) -> PublicKey {
        self.key
    }

    /// Signs a statement.
    pub fn sign(&self, statement: Statement) -> Result<Signed> {
        Ok(Signed {
            key: self.key,
            signature: self.sign_bytes(&statement.signing_input())?,
            statement,
        })
    }

    pub(crate) fn sign_bytes(&self, input: &[u8]) -> Result<Signature> {
        match &self.private {
            Some(private) => Ok(Signature::new(private, input)),
            None => agent::sign(&self.key, input).map_err(Error::file(&self.path)),
        }
    }
}

impl fmt::Debug for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Signer").field(&self.key).finish()
    }
}

fn unlock(file: &Path) -> io::Result<SigningKey> {
    if !file.exists() {
        return Err(io::Error::other(
            "ssh-agent does not hold this key, and its private file is not beside it; add it with `ssh-add -c`",
        ));
    }
    keyfile::unlock(file, || {
        passphrase(&format!("Passphrase for {}: ", file.display()))
    })
}

/// Asks at the terminal, or as OpenSSH does when there is none.
fn passphrase(prompt: &str) -> io::Result<Zeroizing<Vec<u8>>> {
    if io::stdin().is_terminal() {
        return Ok(rpassword::prompt_password(prompt)?.into_bytes().into());
    }
    let program = env::var_os("SSH_ASKPASS").ok_or_else(|| {
        io::Error::other(
            "it has a passphrase, and there is no terminal to ask for it; run this in a terminal, or add the key with `ssh-add -c`",
        )
    })?;
    let asked = Command::new(program)
        .arg(prompt)
        .stdin(Stdio::null())
        .output();
    let asked = asked.map_err(|error| io::Error::other(format!("SSH_ASKPASS: {error}")))?;
    let mut answer = Zeroizing::new(asked.stdout);
    while answer
        .pop_if(|last| matches!(last, b'\r' | b'\n'))
        .is_some()
    {}
    Ok(answer)
}
