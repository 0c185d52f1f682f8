//! Driving a relay between our own standard streams and a remote server.

use std::{
    io,
    sync::{Arc, Weak},
    thread,
    time::{Duration, Instant},
};

use super::{Ending, Event, Events, GRACE, Pump, TICK, WINDOW_BYTES};
use crate::{
    relay::Judge,
    remote::{self, Arrival, Endpoint, Fault, Listener, OnExpiry, Remote},
    wire::Line,
};

/// The remote belongs to the pump, so its listener must not keep the pump alive.
struct ServerListener<J> {
    pump: Weak<Pump<J>>,
    name: String,
}

impl<J: Judge + Send + 'static> Pump<J> {
    /// Puts the server `name` at `endpoint`. Nothing is sent there until the judge permits it.
    pub fn connect(self: &Arc<Self>, name: &str, endpoint: Endpoint) -> io::Result<()> {
        let (pump, name) = (Arc::downgrade(self), name.into());
        self.update(|relay, _| relay.mirror_arguments());
        let runtime = remote::runtime()?;
        let remote = Remote::new(
            endpoint.into(),
            ServerListener { pump, name },
            runtime,
            OnExpiry::Renew,
        );
        self.remote.get_or_init(|| remote);
        Ok(())
    }

    /// Relays until the client ends, or the server has ended the session for good.
    pub(super) fn run_remote(self: &Arc<Self>, Events(events): Events, remote: &Remote) -> Ending {
        self.read_client();
        let ending = loop {
            match events.recv_timeout(TICK) {
                Ok(Event::Start) => {}
                Ok(Event::ServerLeft(status)) => break Ending::ServerLeft(status),
                Ok(Event::ClientLeft) => break Ending::ClientLeft,
                Err(_) if consent_platform::input_has_ended() => break Ending::ClientLeft,
                Err(_) => self.update(|relay, now| relay.tick(now)),
            }
        };
        let ended = Instant::now();
        let is_busy = || self.update(|relay, _| relay.is_busy() || remote.is_busy());
        while matches!(ending, Ending::ClientLeft) && is_busy() && ended.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(2));
        }
        self.finish("was disconnected");
        remote.close_and_wait();
        ending
    }
}

impl<J: Judge + Send + 'static> Listener for ServerListener<J> {
    fn hear(&self, arrival: Arrival, line: Line) -> bool {
        self.pump.upgrade().is_some_and(|pump| {
            pump.update(|relay, now| {
                relay.from_server(line, now);
                arrival.request.is_some_and(|id| relay.awaits(id))
            })
        })
    }

    fn failed(&self, id: u64, fault: &Fault) {
        self.hear(
            Arrival::ASIDE,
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
            _ = pump.events.send(Event::ServerLeft(None));
        }
    }

    fn is_congested(&self, _request: Option<u64>) -> bool {
        (self.pump.upgrade()).is_some_and(|pump| pump.client.unwritten() > WINDOW_BYTES)
    }
}
