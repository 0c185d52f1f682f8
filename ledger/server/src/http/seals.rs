//! Who may read a subject that has seals. Whoever has a seal can guess at its secret.

use consent_proof::{
    Digest, Format,
    api::Filter,
    statement::{Body, Signed},
};

use super::{Result, auth::Reader};
use crate::node::Node;

impl Reader {
    /// Whether they hold a role, or an approval of this subject covers them or once did. Having
    /// requested it is not enough, as anyone can request a digest.
    pub(super) fn may_read_subject(&self, node: &Node, digest: Digest) -> Result<bool> {
        let snapshot = node.snapshot.load_full();
        let authority = snapshot.state.authority();
        // A client of format 1 takes a missing subject for a lie.
        if self.reads_everything || authority.format() == Format::One {
            return Ok(true);
        }
        let facts = match node.subjects.known_facts(digest) {
            Some(facts) => Some(facts),
            None => node.subjects.facts(digest)?,
        };
        if facts.is_none_or(|facts| !facts.has_seals) {
            return Ok(true);
        }
        let groups = authority.groups(&self.principal, snapshot.state.member(&self.principal));
        let mut filter = Filter {
            kind: Some("approve".into()),
            digest: Some(digest),
            ..Filter::default()
        };
        loop {
            let page = node.index.page(&filter, None)?;
            for record in &page.records {
                if let Body::Approve(terms) = Signed::parse(record.signed.get().as_bytes())?
                    .statement
                    .body
                    && terms.scope.covers_principal(&self.principal, &groups)
                {
                    return Ok(true);
                }
            }
            if page.next.is_none() {
                return Ok(false);
            }
            filter.from = page.next;
        }
    }
}
