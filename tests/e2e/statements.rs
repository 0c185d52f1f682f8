//! The HTTP API, as another program would use it.

use std::fs;

use consent_ledger::{Home, keyfile, now, random};
use consent_proof::{
    Digest, Time, json,
    log::{Head, merkle},
    lookup::Receipt,
    state::NOW,
    statement::{Body, Load, Request, Revoke, Signed, Statement},
};
use consent_verdict::{
    Submission,
    subject::{Observation, Subject},
};
use serde_json::{Value, json};

use crate::support::{
    Run, Service, User, files_under,
    http::{self, Reply},
    liar::Signer,
    tool, weather,
};

fn send(service: &Service, body: &impl serde::Serialize) -> Reply {
    http::post(
        &format!("{}/v1/statements", service.url),
        &serde_json::to_vec(body).unwrap(),
    )
}

pub fn load(number: u64) -> Body {
    Body::Load(Load {
        caller: None,
        seen: None,
        digest: Digest::of(number.to_be_bytes()),
        server: "weather".parse().unwrap(),
    })
}

fn request(reason: String) -> (Body, Subject) {
    let subject = Subject::new(
        "weather".into(),
        None,
        vec![Observation::of_tools([tool("a", "A.")]).unwrap().manifest],
    );
    let request = Request {
        automatic: false,
        version: None,
        digest: subject.digest(),
        identity: "weather".into(),
        reason,
        server: "weather".parse().unwrap(),
    };
    (Body::Request(request), subject)
}

#[test]
fn a_receipt_proves_its_entry_and_a_retry_gets_the_same_one() {
    let (user, service) = User::with_ledger();
    let client = user.client();
    let signed = client.sign(load(1));
    let receipt: Receipt = serde_json::from_value(send(&service, &signed).json()).unwrap();
    let head = Head::open(
        &receipt.head,
        &client.sync().unwrap().authority().verifier(NOW),
    )
    .unwrap();
    assert_eq!(receipt.entry.statement, Digest::of(json::record(&signed)));
    assert!(merkle::check_inclusion(
        &receipt.inclusion,
        receipt.entry.hash(),
        1,
        head.size,
        head.root
    ));

    assert_eq!(
        send(&service, &signed).json()["entry"],
        json!(receipt.entry)
    );
    drop(service);
    assert_eq!(
        send(&user.serve(), &signed).json()["entry"],
        json!(receipt.entry)
    );
}

#[test]
fn a_bad_statement_gets_its_cause_and_nothing_is_written() {
    let (user, service) = User::with_ledger();
    let client = user.client();
    let (id, key) = (
        client.settings().ledger,
        keyfile::load(&Home::at(user.consent_home()).key_path()).unwrap(),
    );
    let first = client.sign(load(0));
    assert_eq!(send(&service, &first).status, 200);
    let (body, subject) = request(String::new());
    let at = |time| Statement::new(id, "admin".parse().unwrap(), body.clone(), time, random());
    let good = || at(now());
    let with_subject = |signed: Signed| Submission::new(signed, Some(&subject));
    let refused =
        |signed, status, cause| send(&service, &with_subject(signed)).is_problem(status, cause);

    refused(
        Signed {
            signature: first.signature,
            ..good().sign(&key)
        },
        401,
        "signature",
    );
    refused(
        Signer::new("admin").sign(id, body.clone()),
        401,
        "key is unknown",
    );
    refused(
        Signer::new("stranger").sign(id, body.clone()),
        401,
        "key is unknown",
    );
    refused(
        at(Time::from_millis(now().millis() - 600_000)).sign(&key),
        400,
        "clock",
    );
    refused(at(now().plus(600)).sign(&key), 400, "clock");
    refused(
        Statement {
            ledger: Digest::of("other"),
            ..good()
        }
        .sign(&key),
        400,
        "another ledger",
    );
    refused(
        Statement {
            version: 3,
            ..good()
        }
        .sign(&key),
        400,
        "version 3",
    );
    refused(
        Statement {
            id: first.statement.id,
            ..good()
        }
        .sign(&key),
        400,
        "UUID",
    );
    refused(client.sign(request("x".repeat(70_000)).0), 413, "64 KiB");
    send(&service, &good().sign(&key)).is_problem(400, "does not have the subject");
    let other = Subject {
        identity: "other".into(),
        ..subject.clone()
    };
    send(&service, &Submission::new(good().sign(&key), Some(&other))).is_problem(400, "digest");
    send(
        &service,
        &Statement {
            body: load(1),
            ..first.statement.clone()
        }
        .sign(&key),
    )
    .is_problem(409, "already at index 1");
    let revoke = Revoke {
        digest: None,
        reason: String::new(),
        server: "weather".parse().unwrap(),
    };
    send(&service, &client.sign(Body::Revoke(revoke))).is_problem(409, "no such approval");

    let (url, text) = (
        format!("{}/v1/statements", service.url),
        json!(first).to_string(),
    );
    let edits = [
        (r#""version":1"#, r#""version":1,"version":1"#, "duplicate"),
        ("client", "extra", "unknown field"),
        ("weather", r"\ud800", "malformed"),
    ];
    for (old, new, cause) in edits {
        http::post(&url, text.replace(old, new).as_bytes()).is_problem(400, cause);
    }
    for bytes in [&b""[..], b"\xff", &[b'['; 100_000]] {
        http::post(&url, bytes).is_problem(400, "malformed");
    }
    http::post(&url, &[b' '; 140_000]).is_problem(413, "limit");

    assert_eq!(client.sync().unwrap().head().size, 2);
    assert!(files_under(&user.data().join("subjects")).is_empty());
    assert_eq!(send(&service, &with_subject(good().sign(&key))).status, 200);
}

#[test]
fn only_health_the_checkpoint_and_the_description_are_public() {
    let (user, service) = User::with_ledger();
    let digest = user
        .approve_lab("weather", weather("Weather."))
        .stdout
        .split(' ')
        .find(|w| w.starts_with("sha256:"))
        .unwrap()
        .to_owned();
    let token = user.run(&["token"]).exits(0).stdout;
    let get = |path: &str, token| http::get(&format!("{}{path}", service.url), token);
    for path in ["/healthz", "/readyz", "/checkpoint", "/openapi.json"] {
        assert_eq!(get(path, None).status, 200);
    }
    let subject = format!("/v1/subjects/{digest}");
    for path in [
        "/v1/servers/weather",
        "/v1/servers",
        "/v1/head",
        "/v1/entries",
        "/v1/entries/1",
        "/v1/consistency?from=1&to=2",
        "/tile/0/000.p/2",
        "/tile/entries/000.p/2",
        &subject,
    ] {
        get(path, None).is_problem(401, "consent token");
        assert_eq!(get(path, Some(token.trim())).status, 200, "{path}");
    }
    for (path, status, cause) in [
        ("/v1/entries?kind=x", 400, "kind"),
        ("/v1/entries?frm=1", 400, "frm"),
        ("/v1/entries/9", 404, "entry 9"),
        ("/v1/subjects/x", 400, "digest"),
        ("/tile/0/000", 404, "tile"),
        ("/x", 404, "route"),
        ("/v1/statements", 405, "method"),
    ] {
        get(path, Some(token.trim())).is_problem(status, cause);
    }
}

#[test]
fn a_token_must_be_whole_in_date_and_for_this_origin() {
    let (user, service) = User::with_ledger();
    let get = |token: &str| http::get(&format!("{}/v1/head", service.url), Some(token.trim()));
    let (client, elsewhere) = (user.client(), "http://127.0.0.1:1");
    get(&client.token(0)).is_problem(401, "expired");
    get(&client.token(3 * 86_400)).is_problem(401, "a day");
    get(&Run::of(user.command(&["token"]).env("CONSENT_LEDGER", elsewhere)).stdout)
        .is_problem(401, "another origin");
    let (one, other) = (client.token(60), client.token(120));
    get(&format!(
        "{}.{}",
        one.rsplit_once('.').unwrap().0,
        other.rsplit_once('.').unwrap().1
    ))
    .is_problem(401, "signature");
    get("a.b.c").is_problem(401, "JWT");
}

#[test]
fn the_url_can_be_overridden_but_never_the_identity() {
    let ((user, _own), (_, other)) = (User::with_ledger(), User::with_ledger());
    Run::of(user.command(&["status"]).env("CONSENT_LEDGER", &other.url))
        .exits(5)
        .says("not the pinned ledger");
}

#[test]
#[ignore = "needs ssh-keygen"]
fn ssh_keygen_verifies_a_statement_and_signs_one_that_is_accepted() {
    let (user, service) = User::with_ledger();
    let signed = user.client().sign(load(1));
    user.write("signers", format!("admin {}\n", signed.key));
    user.write("ours.sig", signed.signature.armored(&signed.key));
    let verify = |bytes: &[u8]| {
        fs::write(user.project().join("statement"), bytes).unwrap();
        user.shell(
            "ssh-keygen -Y verify -f signers -I admin -n consent-ledger -s ours.sig < statement",
        )
    };
    verify(b"other").exits(255);
    verify(&signed.statement.bytes()).exits(0);

    let theirs = user.shell(r#"ssh-keygen -q -Y sign -f "$CONSENT_HOME/key" -n consent-ledger -O hashalg=sha256 < statement | grep -v '^-' | base64 -d | tail -c 64 | base64 -w0"#);
    let body = json!({ "key": signed.key, "signature": Value::from(theirs.stdout), "statement": signed.statement });
    assert_eq!(send(&service, &body).status, 200);
}
