//! Looking up a principal, so that an admin never gives a role to a key on the service's word.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Anchor, MemberProof, Trust, Untrusted, VerifiedHead, standing::check_member};
use crate::{
    Principal,
    key::PublicKey,
    state::{Enrolment, Member},
};

/// The answer to the lookup of a principal.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ProfileAnswer {
    /// The head and the authority.
    pub anchor: Anchor,
    /// How the principal joined.
    pub member: MemberProof,
}

/// What the ledger holds of one name, verified.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The head and authority that it was verified under.
    pub held: VerifiedHead,
    /// The name.
    pub name: Principal,
    /// Its membership, if it came by an invite.
    pub member: Option<Member>,
}

impl Trust {
    /// Verifies `answer` as that to the lookup of the principal `name`.
    pub fn verify_profile(
        &self,
        answer: &ProfileAnswer,
        name: &Principal,
    ) -> Result<Profile, Untrusted> {
        let held = self.advance(&answer.anchor)?;
        let member = check_member(&held, answer.anchor.map, &answer.member, name)?.cloned();
        let name = name.clone();
        Ok(Profile { held, name, member })
    }
}

impl Profile {
    /// The groups.
    pub fn groups(&self) -> BTreeSet<String> {
        self.held
            .authority()
            .groups(&self.name, self.member.as_ref())
    }

    /// Whether `key` speaks for this principal now.
    pub fn has_key(&self, key: &PublicKey) -> bool {
        let authority = self.held.authority();
        authority
            .authenticate(&self.name, key, self.member.as_ref())
            .is_ok()
    }

    /// Each key that it has had, oldest first. There is none if the name is free.
    pub fn keys(&self) -> Vec<(PublicKey, Enrolment)> {
        (self.held.authority()).keys_of(&self.name, self.member.as_ref())
    }
}
