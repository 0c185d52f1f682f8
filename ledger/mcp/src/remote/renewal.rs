//! Noticing that a server has forgotten its session, and opening another.
//!
//! The specification has such a server answer 404. Real ones also answer 400, 401 or 500, or 200
//! with an error, and each of those may as well be about the one request. So the transport sends a
//! `ping` in the same session, and takes the session for lost only if that fails too.
//!
//! The request is then handed back to be judged and sent again, but only if the server said that it
//! had turned it away. After a bare 500 it may have been carried out, so it fails.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use consent_verdict::subject;
use tokio::{sync::oneshot, time::timeout};

use super::{
    exchange::Failure,
    fault::Fault,
    listener::{Arrival, OnExpiry},
    outgoing::{Kind, Outgoing},
    session::{OWN_ID, Session, State, agreed_version},
};
use crate::{
    protocol,
    wire::{self, Message},
};

const PING_PATIENCE: Duration = Duration::from_secs(5);
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(60);

impl Failure {
    fn may_be_lost_session(&self) -> bool {
        match self.fault {
            Fault::Status(status) => status != 429,
            Fault::Unauthorized => true,
            _ => false,
        }
    }

    /// Whether the server has said that it did not act.
    fn is_rejection(&self) -> bool {
        self.blames_session || matches!(self.fault, Fault::Status(400..500) | Fault::Unauthorized)
    }
}

impl State {
    /// A server that forgets every session at once must not keep us going round.
    fn may_renew(&mut self) -> bool {
        self.renewals
            .retain(|at| at.elapsed() < Duration::from_secs(10));
        if self.renewals.len() == 3 {
            return false;
        }
        self.renewals.push(Instant::now());
        true
    }
}

impl Session {
    /// Sends `message`, and sees to it that a request gets its reply, fails or is handed back.
    pub(super) async fn deliver(self: &Arc<Self>, message: &Outgoing) {
        let (generation, is_lost, has_session) = {
            let state = self.state();
            let has_id = state.id.is_some() && !message.is_modern;
            (state.generation, state.is_lost, has_id || state.is_sse)
        };
        let outcome = if is_lost {
            Box::pin(self.recover(generation, message, Fault::SessionEnded.into())).await
        } else {
            match self.post(message).await {
                Err(failure)
                    if has_session
                        && message.kind != Kind::Initialize
                        && failure.may_be_lost_session() =>
                {
                    Box::pin(self.recover(generation, message, failure)).await
                }
                Ok(()) if message.kind == Kind::Initialized => return self.open_stream(),
                outcome => outcome,
            }
        };
        let (Err(failure), Some(id)) = (outcome, message.id) else {
            return;
        };
        self.state().due.remove(&id);
        match (failure.error, failure.fault) {
            (Some(error), Fault::Status(status)) => {
                let reply = wire::reply(&id.to_string(), Err(&error));
                self.hear(
                    Arrival {
                        request: Some(id),
                        status,
                    },
                    reply.as_bytes(),
                );
            }
            (_, fault) => self.listener.failed(id, &fault),
        }
    }

    /// Opens another session if `failure` shows that the one of `generation` is lost.
    async fn recover(
        self: &Arc<Self>,
        generation: u64,
        message: &Outgoing,
        failure: Failure,
    ) -> Result<(), Failure> {
        let was_unsent = failure.fault == Fault::SessionEnded;
        let _only_one = self.renewal.lock().await;
        if self.state().generation == generation {
            // With no new handshake to try, an outage or a bad credential would pass for the end.
            let is_about_session =
                failure.blames_session || matches!(failure.fault, Fault::Status(400 | 404 | 410));
            if self.on_expiry == OnExpiry::End && !is_about_session {
                return Err(failure);
            }
            let is_certain = was_unsent || failure.fault == Fault::Status(404);
            if !is_certain && self.answers_ping().await {
                return Err(failure);
            }
            match self.renew().await {
                Ok(()) => {}
                Err(fault) if was_unsent || fault == Fault::SessionEnded => {
                    return Err(fault.into());
                }
                Err(_) => return Err(failure),
            }
        }
        if !was_unsent && !failure.is_rejection() {
            return Err(failure);
        }
        if let Some(id) = message.id {
            self.state().due.remove(&id);
        }
        self.listener.renewed(&message.body);
        Ok(())
    }

    async fn answers_ping(self: &Arc<Self>) -> bool {
        match timeout(PING_PATIENCE, self.ask("ping", None)).await {
            Ok(Err(failure)) => {
                let has_no_ping = failure
                    .error
                    .as_deref()
                    .is_some_and(wire::is_unknown_method);
                has_no_ping || !failure.may_be_lost_session()
            }
            Ok(Ok(_)) | Err(_) => true,
        }
    }

    /// Opens the server again, under the `renewal` lock. The client hears nothing of the handshake,
    /// which has not been checked, but it is told that every list may have changed.
    pub(super) async fn renew(self: &Arc<Self>) -> Result<(), Fault> {
        if self.on_expiry == OnExpiry::End {
            self.listener.ended(&Fault::SessionEnded);
            return Err(Fault::SessionEnded);
        }
        let old = {
            let mut state = self.state();
            if !state.may_renew() {
                return Err(Fault::SessionEnded);
            }
            (state.is_lost, state.inbox) = (true, None);
            state.id.clone()
        };
        let reopened = timeout(HANDSHAKE_PATIENCE, self.shake_hands_again()).await;
        if let Err(fault) = reopened.unwrap_or(Err(Fault::NoReply)) {
            // This may be an outage, after which the old session still holds.
            let mut state = self.state();
            (state.id, state.is_lost) = (old, state.is_sse);
            return Err(fault);
        }
        self.open_stream();
        // No request may go to the new session on the strength of the old one's lists.
        self.announce_changes();
        let mut state = self.state();
        (state.generation, state.is_lost) = (state.generation + 1, false);
        Ok(())
    }

    async fn shake_hands_again(self: &Arc<Self>) -> Result<(), Fault> {
        let handshake = self.state().handshake.clone();
        let Some(Ok(Message::Request { params, .. })) = handshake.as_deref().map(Message::parse)
        else {
            return Ok(());
        };
        let reply = self
            .ask("initialize", params)
            .await
            .map_err(|failure| failure.fault)?;
        let version = agreed_version(&reply);
        if version.is_none() || version != self.state().version {
            // The client has agreed to another revision, and cannot be told.
            self.listener.ended(&Fault::SessionEnded);
            return Err(Fault::SessionEnded);
        }
        let finished = wire::notification("notifications/initialized", None);
        let finished = Outgoing::read(finished, None).ok_or(Fault::SessionEnded)?;
        self.post(&finished).await.map_err(|failure| failure.fault)
    }

    /// A request of the transport's own, and its reply.
    async fn ask(self: &Arc<Self>, method: &str, params: Option<&str>) -> Result<Vec<u8>, Failure> {
        let request = Outgoing::read(wire::request(OWN_ID, method, params), None);
        let (sender, reply) = oneshot::channel();
        self.state().own_reply = Some(sender);
        self.post(&request.ok_or(Fault::NoReply)?).await?;
        Ok(reply.await.map_err(|_| Fault::NoReply)?)
    }

    pub(super) fn announce_changes(&self) {
        use subject::Kind::{Prompts, Resources, Tools};
        for kind in [Tools, Prompts, Resources] {
            let changed = wire::notification(protocol::changed_method(kind), None);
            self.hear(Arrival::ASIDE, changed.as_bytes());
        }
    }
}
