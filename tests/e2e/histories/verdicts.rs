//! What each of the five commands that decide says about one server, for one principal.

use std::collections::BTreeSet;

use super::*;
use crate::support::gateway::Caller;

pub const SERVERS: [&str; 2] = ["crm", "wiki"];
const TOOLS: [&str; 2] = ["read", "write"];

type Tools = BTreeSet<&'static str>;

/// `None` is no answer at all, which the ledger's absence can excuse.
#[derive(Debug)]
pub struct Answers {
    check: Option<bool>,
    /// `check --no-start`, which knows as little as `scan` does.
    launch: Option<bool>,
    scan: Option<bool>,
    /// The tools that can be called, unless the whole server is refused.
    pub guard: Option<Tools>,
    gateway: Option<Tools>,
    explain: Option<Tools>,
}

/// The admin's gateway to both servers, unless it will not start.
pub fn gateway(team: &Team) -> Option<Service> {
    let servers = SERVERS.map(|name| format!("[servers.{name}]\ncommand = {:?}\n", launch(name)));
    team.admin.write(
        "gateway.toml",
        format!("listen = \"127.0.0.1:0\"\n{}", servers.concat()),
    );
    Service::try_start(&mut team.admin.command(&["gateway", "--config", "gateway.toml"])).ok()
}

fn verdict(run: &Run) -> Option<bool> {
    match run.code {
        Some(0) => Some(true),
        Some(3 | 4) => Some(false),
        Some(1) => None,
        _ => panic!("{}", run.text()),
    }
}

fn through_gateway(user: &User, gateway: &Service, server: &str) -> Option<Tools> {
    let caller = Caller::new(gateway, server, &user.token_for(&gateway.url), Era::Modern);
    caller.ask("tools/list", json!({})).reply().get("result")?;
    Some(
        TOOLS
            .into_iter()
            .filter(|tool| caller.can_call(tool))
            .collect(),
    )
}

fn through_guard(user: &User, server: &str) -> Option<Tools> {
    let mut session = guard(user, server);
    let is_listed = session.list("tools").is_ok();
    let tools = TOOLS
        .into_iter()
        .filter(|tool| session.call(tool).is_ok())
        .collect();
    session.end();
    is_listed.then_some(tools)
}

fn scan(user: &User, server: &str) -> Option<bool> {
    // An entry with no guard is also refused for whatever only a guard could withhold.
    let (command, args) = (
        "consent",
        [&["guard", server, "--"], launch(server)].concat(),
    );
    user.write(
        "servers.json",
        json!({ "mcpServers": { server: { "command": command, "args": args } } }),
    );
    let run = user.run(&["scan", "--json", "--config", "servers.json"]);
    match text(&run.json()["servers"][0]["verdict"]) {
        "unchecked" => None,
        verdict => Some(verdict == "approved"),
    }
}

fn explain(user: &User, server: &str) -> Option<Tools> {
    let run = user.run(&["policy", "explain", server, "--json"]);
    verdict(&run)?;
    let items = run.json()["items"].take();
    let is_allowed = |tool: &&str| {
        items
            .as_array()
            .unwrap()
            .iter()
            .any(|one| one["item"] == *tool && one["call"] == true)
    };
    Some(TOOLS.into_iter().filter(is_allowed).collect())
}

impl Answers {
    pub fn of(user: &User, gateway: Option<&Service>, server: &str) -> Self {
        Self {
            check: verdict(&on(user, server, &["check"])),
            launch: verdict(&on(user, server, &["check", "--no-start"])),
            scan: scan(user, server),
            guard: through_guard(user, server),
            gateway: gateway.and_then(|gateway| through_gateway(user, gateway, server)),
            explain: explain(user, server),
        }
    }

    /// `scan` and `explain` start nothing, so they can only equal the rest if `is_unambiguous`: the
    /// server shows the one version that has votes. Otherwise they must allow at least as much.
    #[track_caller]
    pub fn agree(&self, is_unambiguous: bool) {
        let is_served = self.guard.is_some();
        assert_eq!(self.check, Some(is_served), "{self:?}");
        assert_eq!(self.gateway, self.guard, "{self:?}");
        assert_eq!(self.scan, self.launch, "{self:?}");
        let (callable, explained) = (
            self.guard.clone().unwrap_or_default(),
            self.explain.as_ref().unwrap(),
        );
        assert!(callable.is_subset(explained), "{self:?}");
        assert!(
            self.scan == Some(true) || (!is_served && explained.is_empty()),
            "{self:?}"
        );
        if is_unambiguous {
            assert_eq!(
                (self.scan, explained),
                (Some(is_served), &callable),
                "{self:?}"
            );
        }
    }

    /// While the ledger is away, a grace keeps the answers of `before`, and without one nothing starts.
    #[track_caller]
    pub fn agree_offline(&self, before: &Self, has_grace: bool) {
        let both = format!("{self:?} after {before:?}");
        let kept = |answer: Option<bool>| has_grace && answer == Some(true);
        assert_eq!(
            self.guard,
            if has_grace {
                before.guard.clone()
            } else {
                None
            },
            "{both}"
        );
        assert_eq!(self.check == Some(true), kept(before.check), "{both}");
        assert_eq!(self.launch == Some(true), kept(before.launch), "{both}");
        // These three need more of the ledger than a saved answer holds, so they may give none.
        assert!(self.scan != Some(true) || kept(before.scan), "{both}");
        assert!(
            self.gateway.is_none() || self.gateway == self.guard,
            "{both}"
        );
        assert!(
            self.explain.is_none() || (has_grace && self.explain == before.explain),
            "{both}"
        );
    }
}
