//! Driving a relay between our own standard streams and a remote server.

use std::{
    io,
    sync::{Arc, Weak},
    thread,
    time::{Duration, Instant},
};

use super::{Ending, Event, Events, GRACE, LAST_MESSAGES, Pump, Side, TICK, WINDOW_BYTES};
use crate::{
    relay::{Judge, Relay},
    remote::{self, Endpoint, Fault, Listener, OnExpiry, Remote, Source},
    wire::Line,
};

struct Ear<J> {
    pump: Weak<Pump<J>>,
    name: String,
}

impl<J: Judge + Send + 'static> Pump<J> {
    /// Relays until the client ends, or the server `name` has ended the session for good. Nothing
    /// is sent to `endpoint` until the judge permits it.
    pub fn run_remote(
        self: &Arc<Self>,
        Events(events): Events,
        name: &str,
        endpoint: Endpoint,
    ) -> io::Result<Ending> {
        let (pump, name) = (Arc::downgrade(self), name.into());
        self.update(|relay, _| relay.mirror_arguments());
        let runtime = remote::runtime()?;
        let remote = Remote::new(
            endpoint.into(),
            Ear { pump, name },
            runtime,
            OnExpiry::Renew,
        );
        let remote = self.remote.get_or_init(|| remote);
        self.spawn(|pump| pump.read(Side::Client, io::stdin()));
        self.spawn(|pump| pump.client.help());
        let ending = loop {
            match events.recv_timeout(TICK) {
                Ok(Event::Start) => {}
                Ok(Event::Ended(Side::Server)) => break Ending::ServerLeft(None),
                Ok(Event::Ended(Side::Client)) => break Ending::ClientLeft,
                Err(_) if consent_platform::input_has_ended() => break Ending::ClientLeft,
                Err(_) => self.update(Relay::tick),
            }
        };
        let ended = Instant::now();
        let is_busy = || self.update(|relay, _| relay.is_busy() || remote.is_busy());
        while matches!(ending, Ending::ClientLeft) && is_busy() && ended.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(2));
        }
        self.update(|relay, now| relay.server_ended("was disconnected", now));
        remote.close_and_wait();
        self.client.wait_for_room(0, LAST_MESSAGES);
        Ok(ending)
    }
}

impl<J: Judge + Send + 'static> Listener for Ear<J> {
    fn hear(&self, source: Source, line: Line) -> bool {
        self.pump.upgrade().is_some_and(|pump| {
            pump.update(|relay, now| {
                relay.from_server(line, now);
                source.request.is_some_and(|id| relay.awaits(id))
            })
        })
    }

    fn failed(&self, id: u64, fault: &Fault) {
        self.hear(
            Source::ASIDE,
            Line::Whole(fault.reply(&self.name, id).as_bytes()),
        );
    }

    fn renewed(&self, request: &[u8]) {
        if let Some(pump) = self.pump.upgrade() {
            pump.update(|relay, now| relay.ask_again(request, now));
        }
    }

    fn ended(&self, fault: &Fault) {
        if let Some(pump) = self.pump.upgrade() {
            pump.update(|relay, now| relay.server_ended(&fault.to_string(), now));
            _ = pump.events.send(Event::Ended(Side::Server));
        }
    }

    fn is_congested(&self, _request: Option<u64>) -> bool {
        (self.pump.upgrade()).is_some_and(|pump| pump.client.unwritten() > WINDOW_BYTES)
    }
}
