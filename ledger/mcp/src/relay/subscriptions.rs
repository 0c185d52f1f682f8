//! Telling the client that its lists have changed, which a modern one hears only by subscription.

use super::{
    Output, Relay,
    pending::{Expect, FLAGS, Origin, Pending},
};
use crate::{
    protocol::{self, meta},
    wire::{self, Object},
};

impl Relay {
    /// The client's request behind the subscription that the server knows as `id`.
    pub(super) fn subscriber(&self, id: &str) -> Option<&Origin> {
        let pending = self.exchanges.pending.get(&wire::own_id(id)?)?;
        match pending.expect {
            Expect::Listen(_) => pending.origin.as_ref(),
            _ => None,
        }
    }

    pub(super) fn acknowledge(&mut self, params: &Object) -> Option<()> {
        let id = params.object("_meta", &[]).ok()?.get(meta::SUBSCRIPTION)?;
        self.acknowledge_with(wire::own_id(id)?, params.object("notifications", &[]).ok()?)
    }

    /// Acknowledges every list that was asked for, as the relay has changes of its own to tell.
    pub(super) fn acknowledge_with(&mut self, id: u64, mut filter: Object) -> Option<()> {
        let pending = self.exchanges.pending.get_mut(&id)?;
        let Expect::Listen(subscription) = &mut pending.expect else {
            return None;
        };
        if std::mem::replace(&mut pending.origin.as_mut()?.is_acknowledged, true) {
            return None;
        }
        filter.retain(|key, _| matches!(key, "resourceSubscriptions" | "taskIds"));
        for (_, flag) in &subscription.lists {
            filter.set(flag, "true");
        }
        let (fields, filter) = (fields(pending.origin.as_ref()?), filter.text());
        let params = format!(r#"{{{fields},"notifications":{filter}}}"#);
        let method = "notifications/subscriptions/acknowledged";
        let route = pending.origin.as_ref()?.route;
        self.notify(route, wire::notification(method, Some(&params)));
        Some(())
    }

    /// Keeps open a subscription to lists that the server has no method for. Gives back any other
    /// request that met an `error`.
    pub(super) fn listen_alone(
        &mut self,
        id: u64,
        pending: Pending,
        error: &str,
    ) -> Option<Pending> {
        let is_promised = pending.origin.as_ref().is_some_and(|it| it.is_acknowledged);
        match &pending.expect {
            Expect::Listen(own)
                if !own.lists.is_empty()
                    && (wire::is_unknown_method(error)
                        || is_promised && self.has_answered_handshake()) =>
            {
                self.exchanges.pending.insert(id, pending);
                self.acknowledge_with(id, Object::default());
                None
            }
            _ => Some(pending),
        }
    }

    pub(super) fn announce_changes(&mut self) {
        // A list would wait for the server, perhaps through an install, and the client give up.
        if self.is_catching_up() {
            return;
        }
        let mut announce = |kind, params: Option<&str>, route: Option<u64>| {
            self.out.extend(route.map(Output::Route));
            let notification = wire::notification(protocol::changed_method(kind), params);
            self.out.push_back(Output::Client(notification));
        };
        if self.peers.view.is_empty() {
            let followed = FLAGS
                .iter()
                .filter(|(kind, _)| self.peers.followed.contains(kind));
            followed.for_each(|&(kind, _)| announce(kind, None, None));
        }
        for pending in self.exchanges.pending.values() {
            if let (Expect::Listen(subscription), Some(origin)) = (&pending.expect, &pending.origin)
                && origin.is_acknowledged
            {
                let params = format!("{{{}}}", fields(origin));
                (subscription.lists.iter())
                    .for_each(|&(kind, _)| announce(kind, Some(&params), origin.route));
            }
        }
    }
}

/// The result that ends a subscription.
pub(super) fn closing(origin: &Origin) -> String {
    format!(r#"{{"resultType":"complete",{}}}"#, fields(origin))
}

fn fields(origin: &Origin) -> String {
    format!(r#""_meta":{{"{}":{}}}"#, meta::SUBSCRIPTION, origin.id)
}
