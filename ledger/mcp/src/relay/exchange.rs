//! Requests in flight. The server sees only ids that the relay has minted.

use std::collections::{BTreeMap, HashMap};

use super::{
    Judge, Output, Relay, code, lists::Walk, resources::Pinned, subscriptions::Subscription,
};
use crate::wire::{self, MAX_MESSAGE_BYTES, Object};

/// The most requests in flight, in each direction.
const MAX_IN_FLIGHT: usize = 10_000;

/// The client's request that a reply is owed to.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    /// Its id, as the client spelled it.
    pub id: String,
    pub batch: Option<u64>,
    pub modern: bool,
    pub route: Option<u64>,
    /// Its progress token, if the server has been given another.
    pub progress: Option<String>,
}

impl Origin {
    pub fn new(id: String, batch: Option<u64>, route: Option<u64>) -> Self {
        Self {
            id,
            batch,
            modern: false,
            route,
            progress: None,
        }
    }
}

/// What a reply must be checked as.
pub(super) enum Expect {
    Opening,
    Page(Box<Walk>),
    Skill,
    /// A list of tasks, some of which may be another principal's.
    Tasks,
    Pinned(Pinned),
    Listen(Subscription),
    /// A result that cannot be pinned, from this tool if it is one's.
    Result(Option<String>),
}

pub(super) struct Pending {
    /// None for the relay's own requests.
    pub origin: Option<Origin>,
    pub expect: Expect,
}

struct Batch {
    owed: usize,
    replies: String,
    route: Option<u64>,
}

#[derive(Default)]
pub(super) struct Exchanges {
    last_id: u64,
    pub pending: BTreeMap<u64, Pending>,
    batches: HashMap<u64, Batch>,
    /// The server's requests that the client has yet to answer, with their ids as spelled.
    asked: HashMap<String, String>,
}

/// Equal for two spellings of one id.
pub(super) fn id_key(id: &str) -> String {
    wire::string(id).map_or_else(|| id.into(), |text| wire::quote(&text))
}

impl Exchanges {
    pub fn is_full(&self) -> bool {
        self.pending.len() >= MAX_IN_FLIGHT
    }

    pub fn next_id(&self) -> u64 {
        self.last_id + 1
    }

    /// The client's request that the server knows as `id`.
    pub fn origin(&self, id: &str) -> Option<&Origin> {
        self.pending.get(&wire::own_id(id)?)?.origin.as_ref()
    }

    pub fn take(&mut self, id: &str) -> Option<(u64, Pending)> {
        self.pending.remove_entry(&wire::own_id(id)?)
    }

    /// The client's requests whose results could not be checked when they came.
    pub fn take_calls(&mut self) -> Vec<(u64, Pending)> {
        self.take_entries(|pending| matches!(pending.expect, Expect::Result(_)))
    }

    pub fn take_entries(&mut self, chosen: impl Fn(&Pending) -> bool) -> Vec<(u64, Pending)> {
        let ids = self.pending.iter().filter(|(_, pending)| chosen(pending));
        let ids: Vec<_> = ids.map(|(&id, _)| id).collect();
        (ids.iter().filter_map(|id| self.pending.remove_entry(id))).collect()
    }

    /// Opens a batch, which stays open until it has been [`Relay::settle`]d once more than it has
    /// been [`Exchanges::owe`]d.
    pub fn open_batch(&mut self, route: Option<u64>) -> u64 {
        self.last_id += 1;
        let replies = String::new();
        (self.batches).insert(
            self.last_id,
            Batch {
                owed: 1,
                replies,
                route,
            },
        );
        self.last_id
    }

    pub fn owe(&mut self, batch: Option<u64>) {
        if let Some(batch) = batch.and_then(|batch| self.batches.get_mut(&batch)) {
            batch.owed += 1;
        }
    }

    /// Notes a request of the server's, if there is room for it.
    pub fn note_asked(&mut self, id: &str) -> bool {
        let has_room = self.asked.len() < MAX_IN_FLIGHT;
        if has_room {
            self.asked.insert(id_key(id), id.into());
        }
        has_room
    }

    pub fn take_asked(&mut self, id: &str) -> Option<String> {
        self.asked.remove(&id_key(id))
    }
}

impl<J: Judge> Relay<J> {
    pub(super) fn ask(&mut self, method: &str, params: Option<&str>, pending: Pending) {
        self.exchanges.last_id += 1;
        let id = self.exchanges.last_id;
        let route = pending.origin.as_ref().and_then(|origin| origin.route);
        self.out.extend(route.map(Output::Route));
        self.exchanges.pending.insert(id, pending);
        let request = wire::request(id, method, params);
        self.out.push_back(Output::Server(request));
    }

    /// Tells the server to drop its request `id`, with whatever else the client's `params` say.
    pub(super) fn cancel_upstream(&mut self, id: u64, params: &Object) {
        let (id, mut params): (_, Object) = (id.to_string(), params.clone());
        params.set("requestId", &id);
        let cancel = wire::notification("notifications/cancelled", Some(&params.text()));
        self.out.push_back(Output::Server(cancel));
    }

    pub(super) fn respond(&mut self, origin: &Origin, outcome: Result<&str, &str>) {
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
        if let Expect::Page(walk) = pending.expect {
            self.walk_failed(&walk, error);
        }
    }
}
