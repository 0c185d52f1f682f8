//! One record with all that it takes to verify it offline, given only the ledger's id.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Anchor, Proven, Since, Trust, Untrusted, VerifiedHead, View, trust::ensure};
use crate::{
    Digest, Record, json,
    log::Entry,
    state::Invitation,
    statement::{Authentic, Body, Statement},
};

const FORMAT: &str = "consent-proof/1";

/// The content of a proof file. Nothing about it has been checked.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Exhibit {
    /// Always `consent-proof/1`.
    pub format: String,
    /// The record.
    pub proven: Proven,
    /// If the signer joined by an invite: that invite, then the join.
    pub enrolment: Vec<Proven>,
    /// A signed head, and every change of authority since the genesis.
    pub anchor: Anchor,
    /// The subject that the record names, unless it was erased.
    #[cfg_attr(
        feature = "schemas",
        schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")
    )]
    pub subject: Option<Box<RawValue>>,
}

/// What an exhibit has been found to prove.
#[derive(Debug)]
pub struct Shown {
    /// The head that covers the entry, and the authority as of that head.
    pub held: VerifiedHead,
    /// The entry.
    pub entry: Entry,
    /// Its statement.
    pub statement: Authentic,
    /// Whether the exhibit holds the content that the statement names.
    pub has_subject: bool,
}

impl View<'_> {
    /// The exhibit of `record`, whose statement is `statement`, without its subject.
    pub fn exhibit<E>(
        &self,
        record: Record,
        statement: &Statement,
        read: impl Fn(u64) -> Result<Record, E>,
    ) -> Result<Exhibit, E> {
        let member = if statement.body.is_decision() {
            None
        } else {
            self.state.member(&statement.principal)
        };
        let joined = member
            .into_iter()
            .flat_map(|member| [member.sponsor.index, member.index]);
        Ok(Exhibit {
            format: FORMAT.into(),
            proven: Proven {
                inclusion: self.inclusion(record.entry.index),
                record,
            },
            enrolment: self.records(joined, &read)?,
            anchor: self.anchor(Since::default(), &read)?,
            subject: None,
        })
    }
}

impl Exhibit {
    /// Checks that the record is in the log of `ledger`, and that its signer could say it there.
    pub fn verify(&self, ledger: Digest) -> Result<Shown, Untrusted> {
        ensure(self.format == FORMAT, "its format is not consent-proof/1")?;
        let held = Trust::pin(ledger).advance(&self.anchor)?;
        let (entry, statement) = (self.proven.record.entry, held.check_record(&self.proven)?);
        let joined = self.joined(&held, &statement, entry.index)?;
        let person = held.authority().people().get(&statement.principal);
        let is_enrolled = match person.and_then(|person| person.keys.get(statement.key())) {
            Some(key) if !joined => key.tenure.covers(entry.index),
            Some(key) => key.tenure.until.is_none_or(|until| entry.index <= until),
            None => joined,
        };
        ensure(
            is_enrolled || entry.index == 0,
            "the key that signed it was not its principal's",
        )?;
        if let Some(subject) = &self.subject {
            let digest = json::parse_nested(subject.get().as_bytes(), json::MAX_SUBJECT_DEPTH)
                .ok()
                .map(|subject| Digest::of(json::canonical(&subject)));
            let is_named = digest.is_some() && digest == statement.body.digest();
            ensure(
                is_named,
                "its subject is not the one that the statement names",
            )?;
        }
        Ok(Shown {
            held,
            entry,
            statement,
            has_subject: self.subject.is_some(),
        })
    }

    /// Whether `statement` is a lawful join, or is signed with the key that one enrolled.
    fn joined(
        &self,
        held: &VerifiedHead,
        statement: &Authentic,
        index: u64,
    ) -> Result<bool, Untrusted> {
        let [invite, join] = self.enrolment.as_slice() else {
            return ensure(
                self.enrolment.is_empty(),
                "it lacks the signer's invite or join",
            )
            .map(|()| false);
        };
        let (invited, joined) = (held.check_record(invite)?, held.check_record(join)?);
        let Body::Invite(terms) = &invited.body else {
            return Err(Untrusted::False("the signer's invite is not an invite"));
        };
        let Entry {
            index: joined_at,
            time,
            ..
        } = join.record.entry;
        let member = Invitation::new(&invited, terms, invite.record.entry.index)
            .admit(&joined, joined_at, time, held.authority())
            .map_err(join.unlawful())?;
        let is_theirs = member.name == statement.principal && member.key == *statement.key();
        Ok(joined_at == index || (joined_at < index && is_theirs))
    }
}
