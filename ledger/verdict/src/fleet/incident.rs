//! The answer to an incident, as the service sends it. `exposure` works it out.

use std::{collections::BTreeSet, fmt};

use consent_proof::{Principal, Time};
use serde::{Deserialize, Serialize};

use super::record::{Stamp, Who};

/// The most that happened on a machine, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Contact {
    /// A guard started it.
    Ran,
    /// It had no guard, or its version or its dependencies were the runner's choice.
    MayHaveRun,
    /// It was in a config, and its guard has reported no start.
    NotStarted,
    /// It has another version, but with no guard, or it has since gone silent.
    OtherVersion,
}

/// What can still happen there, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Risk {
    /// Its guard would start it.
    Exposed,
    /// Nothing shows that it cannot start.
    PossiblyExposed,
    /// Its guard refuses it, on hearing from the ledger.
    Stopped,
    /// Its configs no longer have it.
    Gone,
}

impl fmt::Display for Contact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ran => "ran it",
            Self::MayHaveRun => "may have run it",
            Self::NotStarted => "had it, with no start reported",
            Self::OtherVersion => "has another version",
        })
    }
}

impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Exposed => "exposed",
            Self::PossiblyExposed => "possibly exposed",
            Self::Stopped => "stopped",
            Self::Gone => "gone",
        })
    }
}

impl Risk {
    /// Whether it may yet start there.
    pub fn is_open(self) -> bool {
        self <= Self::PossiblyExposed
    }
}

/// One machine that the suspect has reached, or may have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Exposed {
    /// Which.
    #[serde(flatten)]
    pub who: Who,
    /// What happened there.
    pub contact: Contact,
    /// What still can.
    pub risk: Risk,
    /// The reason for that, in a few words.
    pub why: String,
    /// The servers concerned, each with its version or its digest if that is known.
    pub releases: Vec<String>,
    /// Those of them that a guard has started there.
    pub ran: Vec<String>,
    /// The suspect's parts that are within those, as dependencies or files.
    pub through: Vec<String>,
    /// The first entry that shows it there.
    pub first: Stamp,
    /// The time of the last.
    pub last: Time,
    /// The time from which it could no longer start, if there is one. A guard reports only the
    /// first start of a release, so it may have run at any time until then.
    pub until: Option<Time>,
}

/// Someone who requested or approved the suspect. Reading a server's tools starts it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Review {
    /// Who.
    pub principal: Principal,
    /// What.
    pub release: String,
    /// Their first entry about it.
    pub first: Stamp,
}

/// How many machines could have the suspect, though no row says that they still can.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Blind {
    /// They have not listed their servers lately.
    pub silent: usize,
    /// They never have.
    pub unlisted: usize,
    /// They have a config that could not be read, or servers that no lock holds.
    pub unheld: usize,
}

/// Nothing, if there are none.
impl fmt::Display for Blind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = [
            (self.silent, "silent"),
            (self.unlisted, "never listed"),
            (self.unheld, "with servers whose dependencies no lock holds"),
        ];
        let some = all.iter().filter(|(count, _)| *count > 0);
        f.write_str(&Vec::from_iter(some.map(|(count, what)| format!("{count} {what}"))).join(", "))
    }
}

/// The answer to an incident.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Exposure {
    /// The worst first.
    pub rows: Vec<Exposed>,
    /// The earliest first.
    pub reviews: Vec<Review>,
    /// What the rows cannot show.
    pub blind: Blind,
    /// The machines that `blind` counts as unheld.
    pub unheld: Vec<Who>,
    /// Until when a guard that cannot reach the ledger may miss the latest block or revocation of it.
    pub missed_until: Option<Time>,
}

impl Exposure {
    /// The people who ran it, and the others who may have.
    pub fn people(&self) -> (BTreeSet<&str>, BTreeSet<&str>) {
        let [ran, may_have] = [Contact::Ran, Contact::MayHaveRun].map(|contact| {
            let rows = self.rows.iter().filter(|row| row.contact == contact);
            BTreeSet::from_iter(rows.map(|row| row.who.person()))
        });
        let others = &may_have - &ran;
        (ran, others)
    }

    /// Those who requested or approved it. A request that a guard made adds nothing to that guard's row.
    pub fn reviewers(&self) -> Vec<&str> {
        let all = BTreeSet::from_iter(self.reviews.iter().map(|it| it.principal.as_str()));
        Vec::from_iter(&all - &self.people().0)
    }

    /// How many rows have `risk`.
    pub fn count(&self, risk: Risk) -> usize {
        self.rows.iter().filter(|row| row.risk == risk).count()
    }
}
