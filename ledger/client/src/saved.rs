//! Answers that are kept for the policy's offline grace.
//!
//! An answer lies in the cache, which anything may have written to. It counts only while a pin in
//! the private trust folder has its digest. Whatever supersedes the answer moves the pin first, and
//! if that cannot be written, as on a full disk, deletes it.

use std::{collections::BTreeSet, fs, io, path::PathBuf};

use consent_proof::{
    Digest, ServerName, json,
    lookup::{Answer, Caller, Purpose, Standing, Trust, VerifiedHead},
};
use consent_verdict::verdict::epoch;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Home, files, http::decode, now};

pub(crate) struct SavedAnswers {
    answers: PathBuf,
    pins: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Pin {
    name: ServerName,
    /// No answer from a smaller log may take its place.
    size: u64,
    /// Of the saved file. Zeros if it is withdrawn.
    digest: Digest,
    epoch: Digest,
    /// Those that its approvals have ever had here, by which a server under another label is found.
    identities: BTreeSet<String>,
}

impl SavedAnswers {
    pub fn new(home: &Home, ledger: Digest) -> Self {
        Self {
            answers: home.cache.join("answers"),
            pins: home
                .data
                .join("trust")
                .join(format!("{}.v1.answers", ledger.hex())),
        }
    }

    /// Saves `answer`, which gave `standing` when it was verified against `trust`.
    pub fn keep(&self, trust: &Trust, answer: &impl Serialize, standing: &Standing) {
        let mut bytes = Vec::new();
        json::plain(&(&trust.held, answer), &mut bytes);
        let approved = standing
            .approvals()
            .iter()
            .map(|one| one.latest.terms.identity.clone());
        // A revoked server must still be found under another label.
        let earlier = self
            .pin(standing.name())
            .into_iter()
            .flat_map(|pin| pin.identities);
        let pin = Pin {
            name: standing.name().clone(),
            size: standing.held().head().size,
            digest: Digest::of(&bytes),
            epoch: epoch(standing),
            identities: approved.chain(earlier).collect(),
        };
        self.move_pin(&pin, || {
            files::replace(&self.answers.join(file_name(&pin.name)), &bytes)
        });
    }

    /// Ends the answer for `name`, unless it is from a log of over `size` entries. Returns whether
    /// one was ever saved.
    pub fn withdraw(&self, name: &ServerName, size: u64) -> bool {
        let Some(pin) = self.pin(name) else {
            return false;
        };
        let withdrawn = Pin {
            size,
            digest: Digest::ZERO,
            epoch: Digest::ZERO,
            ..pin
        };
        self.move_pin(&withdrawn, || Ok(()));
        true
    }

    /// Ends each answer for which `is_superseded` holds, given its name and its log's size.
    pub fn withdraw_if(&self, is_superseded: impl Fn(&ServerName, u64) -> bool) {
        for pin in self
            .all_pins()
            .filter(|pin| is_superseded(&pin.name, pin.size))
        {
            self.withdraw(&pin.name, pin.size + 1);
        }
    }

    /// Ends every answer.
    pub fn withdraw_all(&self) {
        // If even that fails, `load` finds the folder read-only.
        _ = fs::remove_dir_all(&self.pins);
    }

    /// The standing of `name` by its saved answer, if that is still within the grace.
    pub fn load(&self, name: &ServerName, caller: &Caller, present: &Trust) -> Option<Standing> {
        let pin = self.pin(name)?;
        // Where no pin can be moved, this machine may have seen a later answer.
        tempfile::tempfile_in(&self.pins).ok()?;
        let bytes = fs::read(self.answers.join(file_name(name))).ok()?;
        if Digest::of(&bytes) != pin.digest {
            return None;
        }
        let (held, answer): (Option<Box<RawValue>>, Answer) = decode(&bytes).ok()?;
        let held = held.map(|held| VerifiedHead::verified_before(held.get().as_bytes()));
        let then = Trust {
            ledger: present.ledger,
            held: held.transpose().ok()?,
        };
        let standing = then
            .verify(&answer, name, caller, Purpose::Offline, now())
            .ok()?;
        // A later change of authority may have ended the grace, or the keys that it relies on.
        let tip = present.held.as_ref()?.authority().tip();
        (standing.held().authority().tip() == tip).then_some(standing)
    }

    /// The names that have had `identity`, each with whether its answer was withdrawn.
    pub fn names(&self, identity: &str) -> BTreeSet<(ServerName, bool)> {
        let namesakes = self
            .all_pins()
            .filter(|pin| pin.identities.contains(identity));
        namesakes
            .map(|pin| (pin.name, pin.digest == Digest::ZERO))
            .collect()
    }

    fn move_pin(&self, new: &Pin, save_answer: impl FnOnce() -> io::Result<()>) {
        let path = self.pins.join(file_name(&new.name));
        let write = || {
            let _lock = files::lock(&self.pins.with_extension("answers.lock"))?;
            let old = self.pin(&new.name);
            if old.as_ref().is_some_and(|old| old.size > new.size) {
                return Ok(());
            }
            save_answer()?;
            let bytes = serde_json::to_vec(new)?;
            // A power cut must not bring back an answer that says something else.
            if old.is_some_and(|old| old.epoch != new.epoch) {
                files::replace_durably(&path, &bytes)
            } else {
                files::replace(&path, &bytes)
            }
        };
        if write().is_err() {
            _ = fs::remove_file(&path);
        }
    }

    fn pin(&self, name: &ServerName) -> Option<Pin> {
        read_pin(self.pins.join(file_name(name)))
    }

    fn all_pins(&self) -> impl Iterator<Item = Pin> {
        let files = fs::read_dir(&self.pins).into_iter().flatten().flatten();
        Vec::from_iter(files.filter_map(|file| read_pin(file.path()))).into_iter()
    }
}

fn read_pin(path: PathBuf) -> Option<Pin> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

fn file_name(name: &ServerName) -> String {
    Digest::of(name.as_str()).hex()
}
