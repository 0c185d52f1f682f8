//! In a build without Cedar, no Cedar text is valid, and so such a policy allows nothing.

use super::{Action, Answer, Asker, Context, Invalid, Mentions, Object};

pub(super) enum Rules {}

impl Rules {
    pub fn parse(_: &str) -> Result<Self, Invalid> {
        Err(Invalid("this program was built without Cedar".into()))
    }

    pub fn evaluate(&self, _: &Asker, _: &Context, _: Action, _: &Object) -> Answer {
        match *self {}
    }

    pub fn mentions(&self) -> &Mentions {
        match *self {}
    }
}
