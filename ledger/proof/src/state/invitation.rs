//! An invite, and who may join by it.

use serde::{Deserialize, Serialize};

use super::{Authority, Violation, authority::require_software};
use super::{Member, Sponsor};
use crate::violation::require;
use crate::{
    Format, Time,
    statement::{Authentic, Body, Invite, Role},
};

/// An invite, and how often it has been used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Invitation {
    /// Who signed it.
    pub sponsor: Sponsor,
    /// Its terms.
    pub terms: Invite,
    /// How many have joined by it.
    pub used: u64,
}

impl Invitation {
    pub(crate) fn new(statement: &Authentic, terms: &Invite, index: u64) -> Self {
        let (key, principal) = (*statement.key(), statement.principal.clone());
        Self {
            sponsor: Sponsor {
                index,
                key,
                principal,
            },
            terms: terms.clone(),
            used: 0,
        }
    }

    /// The member that the join `statement`, at `index` and `time`, makes. A theft that is declared
    /// later does not make the join unlawful: see [`Member::is_sponsored`].
    pub(crate) fn admit(
        &mut self,
        statement: &Authentic,
        index: u64,
        time: Time,
        authority: &Authority,
    ) -> Result<Member, Violation> {
        let (terms, name) = (&self.terms, &statement.principal);
        let Body::Join(join) = &statement.body else {
            return Err(Violation::UnknownInvite);
        };
        require(
            *statement.key() == terms.key && self.sponsor.index < index,
            || Violation::UnknownInvite,
        )?;
        let cancelled = authority
            .cancelled_invites
            .get(&terms.key)
            .is_some_and(|at| *at < index);
        // Whoever made an invite knows its secret, so it ends with their role.
        let is_backed = authority.holds(&self.sponsor.principal, Role::Admin, index);
        let in_force = time < terms.expires && !cancelled && is_backed;
        require(in_force, || Violation::InviteEnded)?;
        require(self.used < terms.uses, || Violation::InviteSpent)?;
        if let Some(only) = terms.name.as_ref().filter(|only| *only != name) {
            return Err(Violation::InviteFor(only.clone()));
        }
        if terms.name.is_none() && authority.format_at(index) == Format::Two {
            // Nothing says who has seen a fleet's invite, so any removal ends it.
            let mut removals = authority
                .people
                .values()
                .filter_map(|person| person.removed);
            require(
                !removals.any(|at| self.sponsor.index < at && at < index),
                || Violation::InviteOutdated,
            )?;
            require(name.is_plain(), || {
                Violation::Impossible(
                    "a name that a joiner picks has only letters, digits and `._@+-`; ask an admin for an invite in your name",
                )
            })?;
        }
        let mut enrolled = authority
            .people
            .get(name)
            .into_iter()
            .flat_map(|person| person.keys.values());
        require(!enrolled.any(|key| key.tenure.from < index), || {
            Violation::NameTaken(name.clone())
        })?;
        require(!join.key.is_weak(), || Violation::WeakKey(join.key))?;
        require_software(&join.key)?;
        self.used += 1;
        Ok(Member {
            groups: terms.groups.clone(),
            index,
            key: join.key,
            name: name.clone(),
            sponsor: self.sponsor.clone(),
        })
    }
}
