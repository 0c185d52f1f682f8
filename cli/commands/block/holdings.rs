//! What the ledger's approvals and requests are made of.

use std::{collections::BTreeMap, fmt};

use consent_ledger::Ledger;
use consent_proof::{Digest, ServerName};
use consent_verdict::block::Component;

use crate::exit::Result;

/// One subject that is approved, or waits to be.
pub struct Holding {
    pub server: ServerName,
    pub digest: Digest,
    is_approved: bool,
    pub components: Vec<Component>,
}

impl fmt::Display for Holding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.is_approved {
            "an approval of"
        } else {
            "a review of"
        };
        write!(f, "{what} {}", self.server)
    }
}

pub fn read(ledger: &Ledger) -> Result<Vec<Holding>> {
    let mut holdings = Vec::new();
    for summary in ledger.servers(None)? {
        let mut digests = BTreeMap::new();
        if !summary.requests.is_empty() || !summary.short_of_quorum.is_empty() {
            let standing = ledger.lookup(&summary.name)?;
            let asked = standing
                .server()
                .requests
                .iter()
                .filter_map(|open| open.digest);
            let begun = standing.approvals().iter().filter(|it| !it.is_quorate());
            digests.extend(
                asked
                    .chain(begun.map(|it| it.digest()))
                    .map(|digest| (digest, false)),
            );
        }
        digests.extend(summary.approved.iter().map(|digest| (*digest, true)));
        for (digest, is_approved) in digests {
            if let Some(content) = ledger.subject(digest)? {
                holdings.push(Holding {
                    server: summary.name.clone(),
                    digest,
                    is_approved,
                    components: Component::of_subject(content.subject()),
                });
            }
        }
    }
    Ok(holdings)
}
