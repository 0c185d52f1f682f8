//! Sending requests and replies. The server sees only ids that the relay has minted.

use super::{
    Output, Relay, code,
    pending::{Expect, Origin, Pending},
};
use crate::wire::{self, MAX_MESSAGE_BYTES, Object};

impl Relay {
    pub(super) fn ask(&mut self, method: &str, params: Option<&str>, pending: Pending) {
        self.exchanges.last_id += 1;
        let id = self.exchanges.last_id;
        let route = pending.origin.as_ref().and_then(|origin| origin.route);
        self.out.extend(route.map(Output::Route));
        self.exchanges.pending.insert(id, pending);
        let bridged = self.without_view(params);
        let request = wire::request(id, method, bridged.as_deref().or(params));
        self.out.push_back(Output::Server(request));
    }

    /// Tells the server to drop its request `id`, with whatever else the client's `params` say.
    pub(super) fn cancel_upstream(&mut self, id: u64, params: &Object) {
        if self.forget_subscription(id) {
            return;
        }
        let (id, mut params): (_, Object) = (id.to_string(), params.clone());
        params.set("requestId", &id);
        let cancel = wire::notification("notifications/cancelled", Some(&params.text()));
        self.out.push_back(Output::Server(cancel));
    }

    pub(super) fn respond(&mut self, origin: &Origin, outcome: Result<&str, &str>) {
        let notice = outcome.err().and_then(|_| self.notice_for(origin));
        let outcome = notice.as_deref().map_or(outcome, Ok);
        let mut reply = wire::reply(&origin.id, outcome);
        let batches = &mut self.exchanges.batches;
        let Some(batch) = origin.batch.and_then(|batch| batches.get_mut(&batch)) else {
            return self.finish(origin.route, Some(reply), outcome.err());
        };
        if batch.replies.len() + reply.len() > MAX_MESSAGE_BYTES {
            let message = "consent: the batch's replies are over the limit of 64 MiB";
            reply = wire::reply(&origin.id, Err(&wire::error(code::UNAVAILABLE, message)));
        }
        let separator = if batch.replies.is_empty() { "[" } else { "," };
        batch.replies.extend([separator, &reply]);
        self.settle(origin.batch);
    }

    /// Counts one member of a batch as dealt with, and sends the replies after the last.
    pub(super) fn settle(&mut self, batch: Option<u64>) {
        let batches = &mut self.exchanges.batches;
        let Some((id, mut batch)) = batch.and_then(|id| batches.remove_entry(&id)) else {
            return;
        };
        batch.owed -= 1;
        if batch.owed > 0 {
            batches.insert(id, batch);
        } else {
            let replies = (!batch.replies.is_empty()).then(|| batch.replies + "]");
            self.finish(batch.route, replies, None);
        }
    }

    pub(super) fn fail(&mut self, pending: Pending, error: &str) {
        if let Some(origin) = &pending.origin {
            self.respond(origin, Err(error));
        }
        match pending.expect {
            Expect::Page(walk) => self.walk_failed(&walk, error),
            Expect::Opening if pending.origin.is_none() => self.catching_up_failed(error),
            _ => {}
        }
    }
}
