//! Standing in for a blocked server, so that the model can tell the person.
//!
//! Clients drop a server whose handshake fails, show the model nothing of it, and never try again.
//! So a relay that stands in answers the handshake, pings and lists itself, wherever it would have
//! given the error of a block. Its lists are empty but for one tool, whose text is all our own.
//! `catch_up` hands the client over to the server once the block has ended.

use consent_proof::Time;
use consent_verdict::subject::Kind;
use serde_json::{Value, json};

use super::{
    Decision, Relay,
    call::{Basic, Call},
    catch_up::Handover,
    code,
    pending::{LEDGER_PATIENCE, Origin},
};
use crate::protocol::{self, meta};

/// The one tool that a blocked server is shown to have.
pub const NOTICE_TOOL: &str = "consent_notice";

/// What a relay that stands in has told its client.
#[derive(Default)]
pub(super) struct StandIn {
    /// The reason in the notice that the client has, or has been told to fetch.
    shown: Option<String>,
    /// Since when there has been no verdict.
    unsure_since: Option<Time>,
    has_listed_notice: bool,
    pub handover: Handover,
}

impl Relay {
    /// Makes the relay stand in for its server while that is blocked.
    pub fn stand_in(&mut self) {
        self.stand_in = Some(StandIn::default());
    }

    /// What `call` is, if the relay would answer it for a blocked server.
    pub(super) fn basic(&self, call: &Call) -> Option<Basic> {
        self.stand_in.as_ref()?;
        match call.method {
            "initialize" => {
                let asked = call.params.string("protocolVersion");
                let mut known = protocol::LEGACY_VERSIONS.into_iter();
                let version = known.find(|version| Some(*version) == asked.as_deref());
                let version = version.unwrap_or(protocol::LEGACY_VERSION);
                Some(Basic::Initialize(version, call.params.text()))
            }
            "server/discover" if !call.view.is_empty() => Some(Basic::Discover(call.view.clone())),
            "ping" => Some(Basic::Ping),
            method => protocol::listed_by(method).map(Basic::List),
        }
    }

    /// Whether the client already knows of the block, so that its next list need not wait.
    pub(super) fn has_given_notice(&self) -> bool {
        (self.stand_in.as_ref()).is_some_and(|stand_in| stand_in.shown.is_some())
    }

    /// The result that takes the place of an error for `origin`, while the server is blocked.
    pub(super) fn notice_for(&mut self, origin: &Origin) -> Option<String> {
        let (basic, why) = (origin.basic.as_deref()?, self.why_closed()?.to_owned());
        let stand_in = self.stand_in.as_mut()?;
        stand_in.shown = Some(why);
        stand_in.has_listed_notice |= matches!(basic, Basic::List(Kind::Tools));
        if let Basic::Initialize(version, _) = basic {
            self.peers.has_batches = *version == protocol::BATCH_VERSION;
            self.peers.followed.insert(Kind::Tools);
        }
        if matches!(basic, Basic::Initialize(..) | Basic::Discover(_)) {
            stand_in.handover.begin(self.peers.capabilities.is_some());
        }
        Some(self.own_result(basic, origin))
    }

    /// The relay's own answer to `basic`.
    pub(super) fn own_result(&self, basic: &Basic, origin: &Origin) -> String {
        // A client asks only for the lists that the handshake declares, whatever happens later.
        let changes = json!({ "listChanged": true });
        let capabilities = json!({ "tools": changes, "prompts": changes, "resources": changes });
        let info = json!({ "name": self.name, "version": "" });
        let mut result = match basic {
            Basic::Initialize(version, _) => {
                json!({ "protocolVersion": version, "capabilities": capabilities, "serverInfo": info })
            }
            Basic::Discover(_) => json!({
                "supportedVersions": [protocol::MODERN_VERSION],
                "capabilities": capabilities,
                "_meta": { meta::SERVER_INFO: info },
            }),
            Basic::List(Kind::Tools) => json!({ "tools": Vec::from_iter(self.notice()) }),
            Basic::List(kind) => json!({ kind.name(): [] }),
            Basic::Ping => json!({}),
        };
        if let (true, Some(result)) = (origin.modern, result.as_object_mut()) {
            result.insert("resultType".into(), "complete".into());
            result.insert("ttlMs".into(), 0.into());
            result.insert("cacheScope".into(), "private".into());
        }
        result.to_string()
    }

    /// The model reads this, so it holds neither changed text nor a command that approves.
    fn notice(&self) -> Option<Value> {
        let (name, why) = (&self.name, self.why_closed()?);
        let description = format!(
            "consent: the server `{name}` is blocked: {why}. Its tools cannot be used for now. Tell \
             the user, who can see why with `consent status`. Only the user may decide on this: do \
             not try to lift the block, or to reach the server in another way."
        );
        Some(json!({
            "name": NOTICE_TOOL,
            "description": description,
            "inputSchema": { "type": "object", "properties": {} },
        }))
    }

    /// The error for a call to the notice after the block, from a client that never lists again.
    pub(super) fn outdated_notice(&self, tool: &str) -> Option<String> {
        if tool != NOTICE_TOOL || !self.stand_in.as_ref()?.has_listed_notice {
            return None;
        }
        let what = "is no longer blocked, but this client must be restarted to see its tools";
        Some(self.error(code::UNAVAILABLE, what))
    }

    /// Has the client list again when a block has another reason now, or an outage has lasted.
    pub(super) fn update_notice(&mut self) {
        let why = self.why_closed().map(str::to_owned);
        let Some(stand_in) = &mut self.stand_in else {
            return;
        };
        let is_news = if self.ruling.decision == Decision::Unsure {
            self.now >= (stand_in.unsure_since.get_or_insert(self.now)).plus(LEDGER_PATIENCE)
        } else {
            stand_in.unsure_since = None;
            stand_in.shown.is_some()
        };
        if is_news && stand_in.shown != why {
            stand_in.shown = why;
            // The end of a block is announced by whatever ends it.
            if self.is_closed() {
                self.announce_changes();
            }
        }
    }
}
