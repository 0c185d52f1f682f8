//! `/mcp/NAME`: Streamable HTTP, in both eras.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use actix_web::{
    HttpRequest, HttpResponse,
    http::{
        Method, StatusCode,
        header::{self, HeaderMap, HeaderName, HeaderValue},
    },
    web::{Data, Payload},
};
use consent_ledger::random;
use consent_mcp::{mirror, protocol, wire::MAX_NAME_BYTES};
use consent_proof::Digest;
use consent_verdict::filter::{Asker, Context};

use super::{
    admission::share,
    inbound::{Inbound, check_version, read_body, single},
    reply::{self, Exchange, Refusal, no_server, no_session},
};
use crate::{
    caller::Caller,
    gateway::Gateway,
    responses::{Purpose, Request},
    session::Session,
    sessions::{Client, Key, Sessions, Unopened},
};

const RISK: &str = "consent-risk";
const TASK: &str = "consent-task";

type Result<T = HttpResponse> = std::result::Result<T, Refusal>;

/// A request whose caller is known.
struct CallerRequest<'a> {
    gateway: &'a Gateway,
    sessions: &'a Sessions,
    headers: &'a HeaderMap,
    caller: Arc<Caller>,
    asker: Arc<Asker>,
}

pub(super) async fn serve(
    request: HttpRequest,
    body: Payload,
    gateway: Data<Gateway>,
) -> HttpResponse {
    let name = request
        .path()
        .strip_prefix("/mcp/")
        .map(|name| name.trim_end_matches('/'));
    let Some(sessions) = name.and_then(|name| gateway.servers.get(name)) else {
        return no_server().response();
    };
    let (server, began) = (&sessions.server, Instant::now());
    let refuse = |refusal: Refusal| {
        server.meters.count(refusal.outcome());
        refusal.response()
    };
    let origin = match gateway.admit(&request) {
        Ok(origin) => origin,
        Err(refusal) => return refuse(refusal),
    };
    let served = async {
        if request.method() == Method::OPTIONS {
            return Ok(HttpResponse::NoContent().finish());
        }
        let caller = gateway.caller(&request, origin, server).await?;
        let known = CallerRequest {
            gateway: &gateway,
            sessions,
            headers: request.headers(),
            asker: narrowed(&caller.asker, request.headers())?,
            caller,
        };
        match *request.method() {
            Method::POST => known.post(body).await,
            Method::GET if known.is_legacy() => known.get().await,
            Method::DELETE if known.is_legacy() => {
                known.legacy_session()?.close();
                Ok(HttpResponse::Ok().finish())
            }
            _ => Err(Refusal::plain(
                StatusCode::METHOD_NOT_ALLOWED,
                "outside a session, only POST is served",
            )),
        }
    };
    let mut response = served.await.unwrap_or_else(refuse);
    server.meters.seconds.observe(began.elapsed().as_secs_f64());
    share(&request, &mut response);
    response
}

/// `asker`, with the context that the request states.
fn narrowed(asker: &Arc<Asker>, headers: &HeaderMap) -> Result<Arc<Asker>> {
    let (risk, task) = (single(headers, RISK), single(headers, TASK));
    if risk.is_none() && task.is_none() {
        return Ok(asker.clone());
    }
    let wrong = |why: &str| Refusal::plain(StatusCode::BAD_REQUEST, why);
    let risk = risk.map(str::parse).transpose();
    let risk = risk.map_err(|_| wrong("`Consent-Risk` is low, medium or high"))?;
    if task.is_some_and(|task| task.len() > MAX_NAME_BYTES || task.contains('\0')) {
        return Err(wrong(
            "`Consent-Task` is one ASCII text of at most 256 bytes",
        ));
    }
    let given = &asker.context;
    let stated = Context {
        risk: risk.unwrap_or(given.risk),
        task: task.map(Into::into).or(given.task.clone()),
        environment: given.environment.clone(),
    };
    Ok(Arc::new(Asker {
        narrowed: Some(stated).filter(|stated| stated != given),
        ..Asker::clone(asker)
    }))
}

impl CallerRequest<'_> {
    fn is_legacy(&self) -> bool {
        let version = single(self.headers, mirror::VERSION);
        self.headers.contains_key(mirror::SESSION) && version != Some(protocol::MODERN_VERSION)
    }

    fn key(&self, client: Client) -> Key {
        let asker = self.asker.clone();
        Key { asker, client }
    }

    fn legacy_session(&self) -> Result<Arc<Session>> {
        check_version(self.headers)?;
        let missing = || {
            Refusal::plain(
                StatusCode::BAD_REQUEST,
                "send `initialize` first, and then its `Mcp-Session-Id`",
            )
        };
        let id = single(self.headers, mirror::SESSION).ok_or_else(missing)?;
        let session = self.sessions.get(&self.key(Client::Legacy(id.into())));
        session.ok_or_else(no_session)
    }

    async fn session(&self, client: Client) -> Result<Arc<Session>> {
        let (sessions, key) = (self.sessions, self.key(client));
        if let Some(session) = sessions.get(&key) {
            return Ok(session);
        }
        Box::pin(sessions.open(key)).await.map_err(|why| match why {
            Unopened::Full => Refusal::plain(
                StatusCode::TOO_MANY_REQUESTS,
                "too many sessions are in use; close one",
            ),
            Unopened::Broken => Refusal::plain(
                StatusCode::BAD_GATEWAY,
                "the server's launch cannot be read",
            ),
        })
    }

    fn check_not_draining(&self) -> Result<()> {
        if self.gateway.is_draining.load(Relaxed) {
            return Err(Refusal::plain(
                StatusCode::SERVICE_UNAVAILABLE,
                "the gateway is shutting down",
            ));
        }
        Ok(())
    }

    fn request(&self, id: String, progress_token: Option<String>, purpose: Purpose) -> Request {
        let mirrored = self
            .headers
            .iter()
            .filter(|(name, _)| name.as_str().starts_with("mcp-param-"));
        let mirrored =
            mirrored.map(|(name, value)| (name.to_string(), value.to_str().unwrap_or("\0").into()));
        Request {
            caller: self.caller.clone(),
            arguments: mirrored.collect(),
            id,
            progress_token,
            purpose,
        }
    }

    async fn get(&self) -> Result {
        self.check_not_draining()?;
        let session = self.legacy_session()?;
        let opened = session.ask(None, self.request("null".into(), None, Purpose::Stream));
        Ok(Exchange::new(session, opened).respond(true).await.0)
    }

    async fn post(&self, body: Payload) -> Result {
        let body = read_body(self.headers, body).await?;
        let Inbound {
            id,
            method,
            view,
            progress_token,
            is_idle,
        } = Inbound::read(self.headers, &body)?;
        let Some(id) = id else {
            if !is_idle {
                self.legacy_session()?.tell(&body);
            }
            return Ok(HttpResponse::Accepted().finish());
        };

        let is_opening = view.is_none() && method == "initialize";
        let new_id = is_opening.then(|| Digest(random()).hex());
        let session = async {
            self.check_not_draining()?;
            match view
                .map(Client::Modern)
                .or(new_id.clone().map(Client::Legacy))
            {
                Some(client) => self.session(client).await,
                None => self.legacy_session(),
            }
        };
        let session = session
            .await
            .map_err(|refusal| refusal.of_request(Some(&id)))?;
        let purpose = if method == "subscriptions/listen" {
            Purpose::Subscription
        } else {
            Purpose::Call
        };
        let opened = session.ask(Some(&body), self.request(id, progress_token, purpose));
        drop(body);
        let accepted = self
            .headers
            .get(header::ACCEPT)
            .and_then(|value| value.to_str().ok());
        let takes_events = accepted
            .is_none_or(|all| all.contains("*/*") || all.to_ascii_lowercase().contains("text/"));
        let (mut response, is_open) = Exchange::new(session, opened)
            .respond(takes_events && !is_opening)
            .await;
        // A request that was cancelled gets no reply, but only a notification may get 202.
        if response.status() == StatusCode::ACCEPTED && !method.is_empty() {
            response = reply::no_events();
        }
        match new_id.map(HeaderValue::try_from) {
            Some(Ok(id)) if is_open => {
                _ = response
                    .headers_mut()
                    .insert(HeaderName::from_static(mirror::SESSION), id)
            }
            // There was no session to lose: the server has failed.
            Some(_) if response.status() == StatusCode::NOT_FOUND => {
                *response.status_mut() = StatusCode::BAD_GATEWAY
            }
            _ => {}
        }
        Ok(response)
    }
}
