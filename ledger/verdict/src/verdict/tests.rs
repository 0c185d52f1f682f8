//! The decision, as tables: a history of the log, what is seen, and the verdict.

use std::{collections::HashMap, convert::Infallible, sync::Arc};

use consent_proof::{
    Digest, Record, ServerName,
    key::{PublicKey, SigningKey},
    log::{Head, Tree},
    lookup::{Answer, Caller, Since, Trust, View},
    state::{Recent, State},
    statement::{Authentic, Statement},
};
use serde_json::{Value, json, value::to_raw_value};

use super::*;
use crate::{
    filter::Filter,
    subject::{
        Observation, Subject,
        launch::{Argon2Sealer, Choices, LiveLaunch},
    },
};

fn start() -> Time {
    Time::from_millis(1_900_000_000_000)
}

/// A server as `FLAG TOOL=DESCRIPTION...`. With `-` for its flag it is only a snapshot.
struct Server {
    launch: Option<LiveLaunch>,
    shown: Vec<Observation>,
}

impl Server {
    fn new(text: &str) -> Self {
        let mut words = text.split(' ');
        let flag = words.next().filter(|flag| *flag != "-");
        let tools = Vec::from_iter(words.map(|word| {
            let (name, description) = word.split_once('=').unwrap();
            json!({ "name": name, "description": description })
        }));
        let shown = (!tools.is_empty()).then(|| Observation::of_tools(tools).unwrap());
        Self {
            launch: flag.map(|flag| LiveLaunch::stdio("notes-server", [flag])),
            shown: shown.into_iter().collect(),
        }
    }

    fn subject(&self) -> Subject {
        let launch = self
            .launch
            .as_ref()
            .map(|live| live.record(&Choices::default(), &Argon2Sealer));
        Subject::new(
            "notes-server".into(),
            launch,
            self.shown
                .iter()
                .map(|seen| seen.manifest.clone())
                .collect(),
        )
    }
}

/// A real log with one admin, who also asks.
struct Log {
    state: State,
    recent: Recent,
    tree: Tree,
    records: Vec<Record>,
    contents: HashMap<Digest, Arc<Content>>,
}

fn key(name: &str) -> SigningKey {
    SigningKey::from_bytes(&Digest::of(name).0)
}

fn sign(ledger: Digest, signer: &str, body: Value, count: u8) -> Authentic {
    let body = serde_json::from_value(body).unwrap();
    let statement = Statement::new(ledger, "admin".parse().unwrap(), body, start(), [count; 10]);
    Authentic::check(statement.sign(&key(signer))).unwrap()
}

impl Log {
    /// Plays `history`, whose steps are `VERB NAME SERVER`, or `VERB NAME SERVER | SCOPE`.
    fn play(policy: &Value, history: &[&str]) -> Self {
        let mut whole = serde_json::to_value(consent_proof::statement::Policy::default()).unwrap();
        whole
            .as_object_mut()
            .unwrap()
            .extend(policy.as_object().unwrap().clone());
        let genesis = json!({ "genesis": { "admin": "admin", "key": PublicKey::of(&key("admin")), "policy": whole } });
        let genesis = sign(Digest::ZERO, "ledger", genesis, 0);
        let mut log = Self {
            state: State::found(&genesis).unwrap(),
            recent: Recent::default(),
            tree: Tree::default(),
            records: Vec::new(),
            contents: HashMap::new(),
        };
        log.record(&genesis);
        history.iter().for_each(|step| log.step(step));
        log
    }

    fn step(&mut self, step: &str) {
        let (step, scope) = step.split_once(" | ").unwrap_or((step, "{}"));
        let [verb, name, server] = Vec::from_iter(step.splitn(3, ' '))[..] else {
            panic!("{step}")
        };
        let subject = Server::new(server).subject();
        let digest = subject.digest();
        self.contents.insert(
            digest,
            Content::open(&subject.bytes(), digest).unwrap().into(),
        );
        let authority = self.state.authority();
        match verb {
            "approve" | "replace" => self.say(json!({ "approve": {
                "authority": authority.tip(), "digest": digest, "identity": subject.identity,
                "lifts": self.state.server(&name.parse().unwrap()).and_then(|leaf| leaf.revocation),
                "policy": authority.policy_version(), "profile": subject.profile(), "replace": verb == "replace",
                "scope": serde_json::from_str::<Value>(scope).unwrap(), "server": name,
            }})),
            "revoke" => self.say(json!({ "revoke": { "digest": digest, "server": name } })),
            "deny" => {
                self.say(json!({ "request": { "digest": digest, "identity": subject.identity, "server": name } }));
                let request = self.state.server(&name.parse().unwrap()).unwrap().requests[0].id;
                self.say(json!({ "deny": { "request": request, "server": name } }));
            }
            "block" => self.say(json!({ "block": { "previous": authority.tip(), "specs": [digest] } })),
            "lose" => _ = self.contents.remove(&digest),
            _ => panic!("{verb}"),
        }
    }

    fn say(&mut self, body: Value) {
        let statement = sign(
            self.state.authority().ledger(),
            "admin",
            body,
            self.records.len() as u8,
        );
        self.state
            .apply(&statement, start(), &mut self.recent)
            .unwrap();
        self.record(&statement);
    }

    fn record(&mut self, statement: &Authentic) {
        let (entry, signed) = (
            *self.state.last(),
            to_raw_value(statement.signed()).unwrap(),
        );
        self.tree.push(entry.hash());
        self.records.push(Record { entry, signed });
    }

    fn dossier(&self, name: &str) -> Dossier {
        let (name, authority): (ServerName, _) = (name.parse().unwrap(), self.state.authority());
        let origin = authority.origin(self.tree.size());
        let head = Head::sign(self.tree.checkpoint(), start(), &origin, &key("ledger"));
        let view = View {
            head: &head,
            state: &self.state,
            tree: &self.tree,
        };
        let read = |index: u64| Ok::<_, Infallible>(self.records[index as usize].clone());
        let caller = Caller {
            principal: "admin".parse().unwrap(),
            key: PublicKey::of(&key("admin")),
        };
        let answer = Answer {
            anchor: view.anchor(Since::default(), read).unwrap(),
            member: view.member(&caller.principal, read).unwrap(),
            server: view.server(&name, read).unwrap(),
        };
        let standing =
            Trust::pin(authority.ledger()).verify(&answer, &name, &caller, Purpose::Live, start());
        let fetch = |digest| Ok::<_, Untrusted>(self.contents.get(&digest).cloned());
        Dossier::fetch(
            standing.unwrap().into(),
            Filter::of(authority.policy()).into(),
            fetch,
        )
        .unwrap()
    }

    /// The verdict on `server`, which a config calls `a` and the ledger may know as `b`.
    fn verdict(&self, server: &str, delivery: Delivery, now: Time) -> Result<Verdict, Untrusted> {
        let Server { mut launch, shown } = Server::new(server);
        let mut measure =
            |name| Facts::measure(&self.dossier(name), launch.as_mut(), &Argon2Sealer).unwrap();
        let mut facts = measure("a").labelled(&"a".parse().unwrap(), "notes-server");
        facts.add(measure("b"));
        decide(
            &facts,
            &Question {
                observations: &shown,
                delivery,
                ..Question::default()
            },
            now,
        )
    }

    /// The verdict in words.
    fn says(&self, server: &str) -> String {
        let verdict = self
            .verdict(server, Delivery::Guarded, start().plus(2))
            .unwrap();
        let mut words = verdict
            .reason()
            .map_or("Approved".into(), |reason| format!("{reason:?}"));
        if verdict.reason().is_some() && verdict.permit().is_some() {
            words += ", withholding";
        }
        if !verdict.is_enforced() {
            words += ", waived";
        }
        if verdict.standing().name().as_str() == "b" {
            words += ", as b";
        }
        words
    }
}

#[track_caller]
fn assert_table(policy: &Value, rows: &[(&[&str], &str, &str)]) {
    for (history, server, expected) in rows {
        assert_eq!(
            Log::play(policy, history).says(server),
            *expected,
            "{server} after {history:?}"
        );
    }
}

const V1: &str = "approve a --x t=1";
const WITHHOLD: &str = r#"approve a --x t=1 | {"on_mismatch":"withhold"}"#;
const FOR_OTHERS: &str = r#"approve a --x t=1 | {"groups":["others"]}"#;
const EXPIRING: &str = r#"approve a --x t=1 | {"expires":"2030-03-17T17:46:41.000Z"}"#;

#[test]
fn only_content_that_was_compared_with_an_approval_in_force_is_approved() {
    assert_table(
        &json!({}),
        &[
            (&[], "--x t=1", "Unknown"),
            (&[V1], "--x", "Approved"),
            (&[V1], "--x t=1", "Approved"),
            (&[V1], "- t=1", "Approved"),
            (&[V1], "-", "NotCompared"),
            (&[V1], "--y", "Changed"),
            (&[V1], "--x t=2", "Changed"),
            (&[V1], "--x t=1 u=1", "Changed"),
            (&[V1, "approve a --x t=2"], "--x t=1", "Approved"),
            (&["approve a - t=1"], "--x t=1", "SnapshotOnly"),
            (&[FOR_OTHERS], "--x t=1", "OutOfScope"),
            (&[FOR_OTHERS, V1], "--x t=1", "Approved"),
            (&[EXPIRING], "--x t=1", "Expired"),
        ],
    );
}

#[test]
fn what_happened_to_the_content_comes_before_what_happened_to_the_server() {
    assert_table(
        &json!({}),
        &[
            (&[V1, "revoke a --x t=1"], "--x t=1", "Revoked"),
            (&[V1, "revoke a --x t=1"], "--y t=2", "Revoked"),
            (&[V1, "revoke a --x t=1", V1], "--x t=1", "Approved"),
            (
                &[V1, "revoke a --x t=1", FOR_OTHERS],
                "--x t=1",
                "OutOfScope",
            ),
            (
                &[V1, "revoke a --x t=1", "deny a --x t=1"],
                "--x t=1",
                "Revoked",
            ),
            (&[V1, "replace a --x t=2"], "--x t=1", "Revoked"),
            (&[V1, "replace a --x t=2"], "--x t=3", "Changed"),
            (&[V1, "deny a --x t=2"], "--x t=2", "Denied"),
            (&["deny a --x t=2"], "--x t=3", "Unknown"),
            (&[EXPIRING, "approve a --x t=2"], "--x t=1", "Expired"),
        ],
    );
}

#[test]
fn a_guard_withholds_only_items_and_never_for_content_that_may_be_revoked() {
    let revoked = [WITHHOLD, "approve a --x t=2", "revoke a --x t=2"];
    assert_table(
        &json!({}),
        &[
            (&[WITHHOLD], "--x t=2", "Changed, withholding"),
            (&[WITHHOLD], "--y t=1", "Changed"),
            (
                &[WITHHOLD, "deny a --x t=2"],
                "--x t=2",
                "Denied, withholding",
            ),
            (&revoked, "--x t=2", "Revoked"),
            (&revoked, "--x t=3", "Changed, withholding"),
            (
                &[&revoked[..], &["deny a --x t=2"]].concat(),
                "--x t=2",
                "Revoked",
            ),
            (
                &[&revoked[..], &["lose a --x t=2"]].concat(),
                "--x t=2",
                "Changed",
            ),
        ],
    );
}

#[test]
fn another_name_serves_unless_a_reviewer_decided_against_the_label() {
    let other = "approve b --x t=1";
    assert_table(
        &json!({}),
        &[
            (&[other], "--x", "Approved, as b"),
            (&[other], "--y", "Changed, as b"),
            (&[other, "revoke b --x t=1"], "--x", "Revoked, as b"),
            (&[other, "approve a --y t=1"], "--x", "Approved, as b"),
            (&[other, "approve a --y t=1"], "--z", "Changed"),
            (&[other, V1, "revoke a --x t=1"], "--x", "Revoked"),
            (&[other, FOR_OTHERS], "--x", "OutOfScope"),
        ],
    );
}

#[test]
fn report_only_waives_all_but_a_revocation() {
    assert_table(
        &json!({ "report_only": true }),
        &[
            (&[], "--x", "Unknown, waived"),
            (&[V1], "--y", "Changed, waived"),
            (
                &[V1, "approve b --y t=1", "revoke b --y t=1"],
                "--y",
                "Revoked, as b",
            ),
            (&[V1, "revoke a --x t=1"], "--x", "Revoked"),
        ],
    );
}

#[test]
fn only_a_tool_that_was_approved_and_is_in_scope_is_covered() {
    let covered = |history: &[&str], server| {
        let verdict = Log::play(&json!({}), history).verdict(server, Delivery::Unknown, start());
        let approved = verdict.unwrap().approved().unwrap();
        String::from_iter(
            ["t", "u", "z"]
                .into_iter()
                .filter(|tool| approved.covers_tool(tool)),
        )
    };
    let both = "approve a --x t=1 u=1";
    assert_eq!(covered(&[both], "--x"), "tu");
    assert_eq!(
        covered(&[r#"approve a --x t=1 u=1 | {"tools":["u","z"]}"#], "--x"),
        "u"
    );
    assert_eq!(covered(&[V1, both], "--x"), "t");
    assert_eq!(covered(&[V1, both], "--x t=1 u=1"), "tu");
}

#[test]
fn with_no_parser_a_cedar_policy_allows_no_tool_and_only_a_guard_can_hide_one() {
    let log = Log::play(
        &json!({ "cedar": "permit (principal, action, resource);" }),
        &[V1],
    );
    let verdict = |delivery| log.verdict("--x", delivery, start()).unwrap().approved();
    assert!(!verdict(Delivery::Guarded).unwrap().covers_tool("t"));
    assert_eq!(
        verdict(Delivery::Unguarded).unwrap_err().exposed,
        Some((Kind::Tools, "t".into()))
    );
}

#[test]
fn an_answer_that_is_too_old_decides_nothing() {
    let verdict =
        Log::play(&json!({}), &[V1]).verdict("--x", Delivery::Guarded, start().plus(86_400));
    assert!(matches!(verdict, Err(Untrusted::Stale { .. })));
}

#[test]
fn a_block_beats_every_approval_under_every_name_and_nothing_else() {
    const BLOCK: &str = "block a --x t=1";
    assert_table(
        &json!({ "format": 2 }),
        &[
            (&[V1, BLOCK], "--x", "Blocked"),
            (&[WITHHOLD, BLOCK], "--x t=1", "Blocked"),
            (&[BLOCK, V1], "- t=1", "Blocked"),
            (&[WITHHOLD, BLOCK], "--x t=2", "Unknown"),
            (
                &["approve a --y t=1", "approve b --x t=1", BLOCK],
                "--x t=1",
                "Blocked, as b",
            ),
            (&[V1, "approve a --x t=2", BLOCK], "--x t=1", "Blocked"),
            (&[V1, "approve a --x t=2", BLOCK], "--x t=2", "Approved"),
        ],
    );
    assert_table(
        &json!({ "format": 2, "report_only": true }),
        &[(&[V1, BLOCK], "--x t=1", "Blocked")],
    );
}

#[test]
fn a_tool_that_is_out_of_scope_needs_a_guard_to_hide_it() {
    let exposed = |tools: &str| {
        let approval = format!(r#"approve a --x t=1 u=1 | {{"tools":{tools}}}"#);
        let log = Log::play(&json!({}), &[&approval]);
        let verdict = |delivery| log.verdict("--x", delivery, start()).unwrap().approved();
        verdict(Delivery::Guarded).unwrap();
        verdict(Delivery::Unguarded).err().map(|it| it.exposed)
    };
    assert_eq!(exposed(r#"["t"]"#), Some(Some((Kind::Tools, "u".into()))));
    assert_eq!(exposed(r#"["t","u"]"#), None);
}
