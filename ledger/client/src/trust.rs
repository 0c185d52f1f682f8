//! The largest head that this user has verified, shared by all their processes.

use std::{
    io,
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use consent_proof::{
    Digest, json,
    log::Head,
    lookup::{Held, Trust, Untrusted},
};

use crate::{Error, Home, Result, files};

pub(crate) struct TrustStore {
    path: PathBuf,
    /// The file as last read, so that an unchanged one is not parsed again.
    last: Mutex<(Vec<u8>, Trust)>,
}

impl TrustStore {
    pub(crate) fn new(home: &Home, ledger: Digest) -> Self {
        let path = home
            .data
            .join("trust")
            .join(format!("{}.v1.json", ledger.hex()));
        Self {
            path,
            last: Mutex::new((Vec::new(), Trust::pin(ledger))),
        }
    }

    pub(crate) fn load(&self) -> Result<Trust> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let bytes = files::read(&self.path).map_err(Error::file(&self.path))?;
        // An empty file is one that a power cut caught before its content was written.
        if let Some(bytes) = bytes.filter(|bytes| !bytes.is_empty() && *bytes != last.0) {
            let held = serde_json::from_slice::<Held>(&bytes).ok();
            let held = held
                .filter(|held| held.authority().ledger() == last.1.ledger)
                .ok_or_else(|| {
                    let remedy =
                        "the trust state is damaged; delete it, and the ledger is verified afresh";
                    Error::file(&self.path)(io::Error::other(remedy))
                })?;
            (last.0, last.1.held) = (bytes, Some(held));
        }
        Ok(last.1.clone())
    }

    /// Keeps `new`, which was verified against `before`. If another process has kept a head
    /// meanwhile, `agree` must show that the two are of one log.
    pub(crate) fn keep(
        &self,
        before: &Trust,
        new: &Held,
        agree: impl Fn(&Head, &Head) -> Result<()>,
    ) -> Result<()> {
        let size = new.head().size;
        if size == before.since().size {
            return Ok(());
        }
        let _lock = self.lock().map_err(Error::file(&self.path))?;
        let present = self.load()?;
        if present.held.is_none() {
            self.check_first(new)?;
        }
        if let Some(other) = present
            .held
            .as_ref()
            .filter(|_| present.since() != before.since())
        {
            agree(other.head(), new.head())?;
        }
        if size > present.since().size {
            self.write(new)
        } else {
            Ok(())
        }
    }

    /// Makes `link` one that the first head's authority must have.
    pub(crate) fn require_link(&self, link: Digest) -> Result<()> {
        let path = self.link_path();
        files::replace_durably(&path, &link.0).map_err(Error::file(path))
    }

    fn check_first(&self, first: &Held) -> Result<()> {
        let path = self.link_path();
        let has = |link: Vec<u8>| {
            link.try_into()
                .is_ok_and(|link| first.authority().has_link(Digest(link)))
        };
        let link = files::read(&path).map_err(Error::file(path))?;
        Ok(link
            .is_none_or(has)
            .then_some(())
            .ok_or(Untrusted::BeforeInvite)?)
    }

    fn link_path(&self) -> PathBuf {
        self.path.with_extension("link")
    }

    /// Keeps `new` in place of a head whose entries the admins have given up.
    pub(crate) fn resume(&self, new: &Held) -> Result<()> {
        let _lock = self.lock().map_err(Error::file(&self.path))?;
        let start = |held: &Held| held.authority().resumed_at();
        if self
            .load()?
            .held
            .is_some_and(|held| start(&held) >= start(new))
        {
            Ok(())
        } else {
            self.write(new)
        }
    }

    fn write(&self, held: &Held) -> Result<()> {
        let mut bytes = Vec::new();
        json::plain(held, &mut bytes);
        files::replace(&self.path, &bytes).map_err(Error::file(&self.path))
    }

    fn lock(&self) -> io::Result<std::fs::File> {
        self.path.parent().map(files::create_dir).transpose()?;
        let file = files::options().open(self.path.with_extension("lock"))?;
        file.lock()?;
        Ok(file)
    }

    /// Saves the two heads of a fork or a rollback, which prove it without the ledger's help.
    pub(crate) fn save_evidence(&self, [first, second]: &[Head; 2]) -> io::Result<()> {
        files::replace(
            &self.path.with_extension("evidence"),
            format!("{}\n{}", first.note, second.note).as_bytes(),
        )
    }
}
