//! Event streams: a request's own, its resumption, the one beside all requests, and HTTP+SSE's.

use std::{sync::Arc, time::Duration};

use hyper::{
    Method, StatusCode,
    body::Bytes,
    header::{self, HeaderName, HeaderValue},
};
use tokio::time::{sleep, timeout};

use super::{
    Arrival, Fault, Shared,
    endpoint::target_of,
    events::{Event, Events},
    exchange::{EVENTS, Headers, Sink},
    pool::Answer,
};

/// How long a stream that has brought its reply is read on, so that its connection can be reused.
const LINGER: Duration = Duration::from_secs(1);
/// How long an HTTP+SSE server has to say where it takes messages.
const INBOX_TIMEOUT: Duration = Duration::from_secs(30);
const CONGESTION_PAUSE: Duration = Duration::from_millis(5);
const MIN_RETRY: Duration = Duration::from_millis(50);
const DEFAULT_RETRY: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(60);

struct Stream {
    answer: Answer,
    events: Events,
    unread: Bytes,
}

impl Stream {
    fn new(answer: Answer, mut events: Events) -> Self {
        events.restart();
        Self {
            answer,
            events,
            unread: Bytes::new(),
        }
    }

    async fn next(&mut self) -> Result<Option<Event>, Fault> {
        loop {
            let mut rest = &*self.unread;
            let event = self.events.read(&mut rest)?;
            self.unread = self.unread.slice_ref(rest);
            if event.is_some() {
                return Ok(event);
            }
            let Some(chunk) = self.answer.chunk().await? else {
                return Ok(None);
            };
            self.unread = chunk;
        }
    }
}

/// How long to wait before reconnecting: never less than the server has asked for.
fn pause(asked: Option<Duration>, failures: u32) -> Duration {
    let asked = asked.unwrap_or(DEFAULT_RETRY).max(MIN_RETRY);
    let backed_off = asked.saturating_mul(1 << failures.min(6));
    backed_off.min(MAX_BACKOFF).max(asked)
}

impl Shared {
    /// Passes messages on until `sink` has had enough, which it says, or the stream ends.
    async fn pass_on(
        &self,
        stream: &mut Stream,
        arrival: Arrival,
        sink: Sink<'_>,
    ) -> Result<bool, Fault> {
        while let Some(Event { name, data }) = stream.next().await? {
            if matches!(&*name, b"" | b"message") && !sink(arrival, &data) {
                return Ok(true);
            }
            while self.listener.is_congested(arrival.request) {
                sleep(CONGESTION_PAUSE).await;
            }
        }
        Ok(false)
    }

    async fn pass_on_aside(&self, stream: &mut Stream) {
        let sink: Sink = &mut |arrival, bytes| {
            self.hear(arrival, bytes);
            true
        };
        _ = self.pass_on(stream, Arrival::ASIDE, sink).await;
    }

    /// Reads a request's stream to its reply. A legacy server may break off, and go on in another.
    pub(super) async fn read_reply(
        &self,
        answer: Answer,
        arrival: Arrival,
        is_resumable: bool,
        sink: Sink<'_>,
    ) -> Result<(), Fault> {
        let mut stream = Stream::new(answer, Events::default());
        loop {
            let fault = match self.pass_on(&mut stream, arrival, sink).await {
                Ok(true) => {
                    _ = timeout(LINGER, self.pass_on_aside(&mut stream)).await;
                    return Ok(());
                }
                Ok(false) => Fault::NoReply,
                Err(fault) => fault,
            };
            if !is_resumable || stream.events.last_id.is_none() || fault == Fault::TooLarge {
                return Err(fault);
            }
            sleep(pause(stream.events.retry, 0)).await;
            // Whatever the cause, the request has been acted on and must not be sent again.
            let answer = self.get(&stream.events).await.map_err(|_| fault)?;
            stream = Stream::new(answer, stream.events);
        }
    }

    async fn get(&self, after: &Events) -> Result<Answer, Fault> {
        let mut headers: Headers = self.state().session_headers();
        headers.push((header::ACCEPT, HeaderValue::from_static(EVENTS)));
        let last = after
            .last_id
            .as_deref()
            .and_then(|id| HeaderValue::from_bytes(id).ok());
        headers.extend(last.map(|id| (HeaderName::from_static("last-event-id"), id)));
        let answer = self
            .endpoint
            .request(Method::GET, None, &headers, Bytes::new())
            .await?;
        match answer.status() {
            StatusCode::OK if answer.is(EVENTS) => Ok(answer),
            StatusCode::OK => Err(Fault::ContentType),
            status => Err(Fault::Status(status.as_u16())),
        }
    }

    /// Listens for what a legacy server says outside any request, for as long as it offers that.
    pub(super) fn open_stream(self: &Arc<Self>) {
        if self.state().is_sse {
            return;
        }
        let shared = self.clone();
        self.keep(async move {
            let (mut events, mut failures) = (Events::default(), 0);
            loop {
                match shared.get(&events).await {
                    Ok(answer) => {
                        if failures > 0 {
                            shared.announce_changes();
                        }
                        let mut stream = Stream::new(answer, events);
                        shared.pass_on_aside(&mut stream).await;
                        (events, failures) = (stream.events, 0);
                    }
                    Err(
                        Fault::Unreachable(_)
                        | Fault::Unauthorized
                        | Fault::Status(409 | 429 | 500..),
                    ) => {
                        failures += 1;
                    }
                    Err(_) => return,
                }
                sleep(pause(events.retry, failures)).await;
            }
        });
    }

    fn keep(&self, stream: impl Future<Output = ()> + Send + 'static) {
        let mut state = self.state();
        if !state.is_closed {
            let earlier = state.stream.replace(self.spawn(stream).abort_handle());
            earlier.inspect(|task| task.abort());
        }
    }

    /// Sends a message to an HTTP+SSE server, which answers everything on its one stream.
    pub(super) async fn post_to_inbox(
        self: &Arc<Self>,
        headers: &Headers,
        body: Bytes,
    ) -> Result<(), Fault> {
        let only_one = self.renewal.lock().await;
        let known = self.state().inbox.clone();
        let inbox = match known {
            Some(inbox) => inbox,
            None => timeout(INBOX_TIMEOUT, self.find_inbox())
                .await
                .or(Err(Fault::ForeignEndpoint))??,
        };
        drop(only_one);
        let mut answer = self
            .endpoint
            .request(Method::POST, Some(&inbox), headers, body)
            .await?;
        answer.bytes().await?;
        let status = answer.status();
        status
            .is_success()
            .then_some(())
            .ok_or(Fault::Status(status.as_u16()))
    }

    async fn find_inbox(self: &Arc<Self>) -> Result<hyper::Uri, Fault> {
        let mut stream = Stream::new(self.get(&Events::default()).await?, Events::default());
        let first = stream
            .next()
            .await?
            .filter(|event| event.name == b"endpoint");
        let own = &self.endpoint.url;
        let url = first.and_then(|event| own.join(str::from_utf8(&event.data).ok()?).ok());
        let inbox = url
            .filter(|url| url.origin() == own.origin())
            .and_then(|url| target_of(&url));
        let inbox = inbox.ok_or(Fault::ForeignEndpoint)?;
        let shared = self.clone();
        self.keep(async move {
            shared.pass_on_aside(&mut stream).await;
            shared.listener.ended(&Fault::SessionEnded);
        });
        let mut state = self.state();
        (state.is_sse, state.inbox) = (true, Some(inbox.clone()));
        Ok(inbox)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backing_off_has_a_limit_but_the_servers_own_retry_is_respected() {
        let seconds = |asked, failures| pause(Some(Duration::from_secs(asked)), failures).as_secs();
        assert_eq!([seconds(2, 0), seconds(2, 2), seconds(2, 99)], [2, 8, 60]);
        assert_eq!([seconds(300, 0), seconds(300, 3)], [300, 300]);
    }
}
