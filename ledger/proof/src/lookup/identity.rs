//! Looking up an identity, so that the service cannot hide a revocation under another name.

use serde::{Deserialize, Serialize};

use super::{Anchor, Since, Trust, Untrusted, VerifiedHead, View, standing::check_leaf};
use crate::{
    Record,
    state::{Identity, MapProof, identity_key},
};

/// The answer to the lookup of an identity.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct IdentityAnswer {
    /// The head and the authority.
    pub anchor: Anchor,
    /// The identity's leaf in the map.
    pub leaf: Option<Identity>,
    /// The path to that leaf.
    pub proof: MapProof,
}

impl View<'_> {
    /// The answer about `identity`, for a client that holds `since`.
    pub fn identity<E>(
        &self,
        identity: &str,
        since: Since,
        read: impl Fn(u64) -> Result<Record, E>,
    ) -> Result<IdentityAnswer, E> {
        Ok(IdentityAnswer {
            anchor: self.anchor(since, read)?,
            leaf: self.state.identity(identity).cloned(),
            proof: self.state.prove(&identity_key(identity)),
        })
    }
}

impl Trust {
    /// Verifies `answer` as that to the lookup of `identity`. Its age is not checked, so it is only
    /// as recent as the head that was held. In format 1 every identity's leaf is empty.
    pub fn verify_identity(
        &self,
        answer: &IdentityAnswer,
        identity: &str,
    ) -> Result<(VerifiedHead, Identity), Untrusted> {
        let held = self.advance(&answer.anchor)?;
        let IdentityAnswer {
            anchor,
            leaf,
            proof,
        } = answer;
        check_leaf(proof, identity_key(identity), leaf.as_ref(), anchor.map)?;
        Ok((
            held,
            leaf.clone().unwrap_or_else(|| Identity::new(identity)),
        ))
    }
}
