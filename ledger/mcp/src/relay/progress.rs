//! Progress tokens, which must be unique among the requests that a server has in flight.
//!
//! Modern clients of one caller share a relay, and each picks its tokens alone. So the server gets
//! the request's own id as its token.

use super::{
    Relay,
    call::{Call, PROGRESS_TOKEN},
    pending::Origin,
};
use crate::wire::{self, Object};

impl Relay {
    pub(super) fn mints_tokens(&self) -> bool {
        self.is_shared && !self.peers.view.is_empty()
    }

    /// The `params` to send for `call`, which is the next request, if its token has to change.
    pub(super) fn with_own_token(&self, call: &Call, origin: &mut Origin) -> Option<String> {
        if !self.mints_tokens() {
            return None;
        }
        origin.progress = Some(call.progress?.into());
        let id = self.exchanges.next_id().to_string();
        let mut fields = call.params.object("_meta", &[]).ok()?;
        fields.set(PROGRESS_TOKEN, &id);
        let (fields, mut params): (_, Object) = (fields.text(), call.params.clone());
        params.set("_meta", &fields);
        Some(params.text())
    }

    /// Passes progress on under the client's own token, if its request is in flight.
    pub(super) fn progressed(&mut self, method: &str, params: &Object) -> Option<()> {
        let origin = self.exchanges.origin(params.get(PROGRESS_TOKEN)?)?;
        let mut params: Object = params.clone();
        params.set(PROGRESS_TOKEN, origin.progress.as_deref()?);
        let notification = wire::notification(method, Some(&params.text()));
        self.notify(origin.route, notification);
        Some(())
    }
}
