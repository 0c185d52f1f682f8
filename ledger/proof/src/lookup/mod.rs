//! Lookups: what the ledger answers, and how a client checks it.
//!
//! Nothing in an answer is signed for the request, so a copy of the log with no key can serve one.

mod answer;
mod exhibit;
mod identity;
mod profile;
mod standing;
mod trust;

pub use self::{
    answer::{
        Anchor, Answer, Answers, MemberProof, Names, Proven, Receipt, ServerProof, Since, View,
    },
    exhibit::{Exhibit, Shown},
    identity::IdentityAnswer,
    profile::{Profile, ProfileAnswer},
    standing::{Caller, Purpose, Standing},
    trust::{Trust, Untrusted, VerifiedHead},
};
