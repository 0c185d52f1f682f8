//! The official conformance suite, and an OIDC provider that is not ours.

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead as _, BufReader},
    path::Path,
    process::Stdio,
};

use super::*;
use crate::support::{Run, files_under, http, outside::peer, session::Session};

/// Starts one of tests/fixtures/http.
fn fixture(user: &User, script: &str, args: &[&str], token_life: u32) -> Service {
    let script = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures/http")
        .join(script);
    let mut command = user.program(peer("node22/bin/node"));
    Service::start(
        command
            .arg(script)
            .args(args)
            .env("TOKEN_LIFE", token_life.to_string()),
    )
}

fn on_packages(user: &User, script: &str, token_life: u32) -> Service {
    fixture(user, script, &[peer("http").to_str().unwrap()], token_life)
}

/// Whether each scored scenario of `revision` passes at `url`.
fn conformance(user: &User, url: &str, revision: &str) -> BTreeMap<String, bool> {
    let suite = peer("http/node_modules/@modelcontextprotocol/conformance");
    let mut command = user.program(peer("node22/bin/node"));
    command.arg(suite.join("dist/index.js")).args([
        "server",
        "--url",
        url,
        "--requirements",
        revision,
    ]);
    let run = Run::of(&mut command).exits(0);
    let required = fs::read_to_string(suite.join(format!("requirements/{revision}.yaml"))).unwrap();
    let (_, scored) = required.split_once("\nserver:\n").unwrap();
    let scored = scored.lines().map_while(|line| line.strip_prefix("  - "));
    scored
        .map(|name| (name.into(), run.stdout.contains(&format!("\n✓ {name}: "))))
        .collect()
}

#[test]
#[ignore = "needs the conformance suite and the official SDK"]
fn the_conformance_suite_passes_through_the_gateway_as_it_does_directly() {
    let (user, _ledger) = User::with_ledger();
    let server = on_packages(&user, "conformance.mjs", 0);
    let direct = format!("{}/mcp", server.url);
    user.agree(&["approve", "suite", "--url", &direct, "--grant", "sampling"])
        .exits(0);
    user.set_policy("cedar = 'permit (principal, action, resource in Server::\"suite\");'");
    let gateway = user.gateway(&format!("[servers.suite]\nurl = \"{direct}\""));
    let fronted = format!("{}/mcp/suite", gateway.url);
    let proxy = fixture(
        &user,
        "bearer.mjs",
        &[&fronted, &user.token_for(&fronted)],
        0,
    );
    for (revision, count) in [("2025-11-25", 30), ("2026-07-28", 37)] {
        for url in [&direct, &proxy.url] {
            let results = conformance(&user, url, revision);
            assert_eq!(
                results.values().filter(|&&passed| passed).count(),
                count,
                "{url}: {results:#?}"
            );
        }
    }
}

/// A company whose policy names a running issuer.
fn with_issuer(token_life: u32) -> (Company, Service) {
    let company = Company::with_policy();
    let issuer = on_packages(&company.admin, "issuer.mjs", token_life);
    company
        .admin
        .set_policy(&format!("[oidc]\nissuer = \"{}\"", issuer.url));
    (company, issuer)
}

fn agent() -> ureq::Agent {
    ureq::Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .build()
        .new_agent()
}

fn mint(issuer: &Service, person: &str, audience: &str, life: u32) -> String {
    let form = [("grant_type", "client_credentials"), ("resource", audience)];
    let url =
        format!("{}/token?life={life}", issuer.url).replace("://", &format!("://{person}:secret@"));
    let body = agent()
        .post(url)
        .send_form(form)
        .unwrap()
        .body_mut()
        .read_to_string()
        .unwrap();
    body.parse::<Value>().unwrap()["access_token"]
        .as_str()
        .unwrap()
        .into()
}

#[test]
#[ignore = "needs oidc-provider"]
fn an_issuers_token_names_the_caller_their_groups_and_their_risk() {
    let (company, issuer) = with_issuer(600);
    let gateway = company.gateway("audience = \"api://mcp\"", "");
    let own = format!("{}/mcp/crm", gateway.url);
    let caller = |token: &str| Caller::new(&gateway, "crm", token, Era::Modern);
    assert_has(&caller(&mint(&issuer, "sam", &own, 600)), &ALL_TOOLS[..1]);
    assert_has(&caller(&mint(&issuer, "ada", "api://mcp", 600)), &ALL_TOOLS);
    let at_risk = caller(&mint(&issuer, "ada-at-risk", &gateway.url, 600));
    assert_has(&at_risk.with("consent-risk", "low"), &ALL_TOOLS[..2]);

    let other = on_packages(&company.admin, "issuer.mjs", 600);
    let [sams, adas] = ["sam", "ada"].map(|person| mint(&issuer, person, &own, 600));
    let (sams, adas) = (
        Vec::from_iter(sams.split('.')),
        Vec::from_iter(adas.split('.')),
    );
    for (token, cause) in [
        (
            mint(&issuer, "ada", "https://other.example.com", 600),
            "another audience",
        ),
        (mint(&other, "ada", &own, 600), "not from the issuer"),
        ([sams[0], adas[1], sams[2]].join("."), "not signed"),
        // {"alg":"none"}
        (["eyJhbGciOiJub25lIn0", adas[1], ""].join("."), "not signed"),
    ] {
        caller(&token).call("list_customers").is_refusal(401, cause);
    }
    let brief = caller(&mint(&issuer, "sam", &own, 4));
    brief.listen().reply();
    brief.call("list_customers").is_refusal(401, "expired");
}

#[test]
#[ignore = "needs oidc-provider"]
fn the_ledger_reads_for_the_same_issuer_and_both_follow_its_keys() {
    let (company, issuer) = with_issuer(600);
    let gateway = company.gateway("", "");
    let statuses = |[for_ledger, for_gateway]: &[String; 2]| {
        let read = http::get(
            &format!("{}/v1/servers/crm", company.ledger.url),
            Some(for_ledger),
        );
        [
            read.status,
            Caller::new(&gateway, "crm", for_gateway, Era::Modern)
                .call("list_customers")
                .status,
        ]
    };
    let tokens =
        || [&company.ledger.url, &gateway.url].map(|audience| mint(&issuer, "sam", audience, 600));
    let mut old = tokens();
    assert_eq!(statuses(&old), [200; 2]);
    assert_eq!(statuses(&[old[1].clone(), old[0].clone()]), [401; 2]);
    for algorithm in ["ES256", "EdDSA", "PS256"] {
        http::get(&format!("{}/test/rotate?alg={algorithm}", issuer.url), None);
        let new = tokens();
        eventually("the new key is known", || statuses(&new) == [200; 2]);
        assert_eq!(statuses(&old), [401; 2]);
        old = new;
    }
    company.admin.agree(&["remove", "sam"]).exits(0);
    eventually("sam is refused", || statuses(&old) == [401; 2]);
}

/// Runs `consent login ARGS...`, and follows the address that it prints as a browser would.
fn sign_in(user: &User, args: &[&str]) {
    let mut command = user.command(&[&["login"], args].concat());
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let (mut url, mut cookies) = (lines.next().unwrap().unwrap(), Vec::<String>::new());
    assert!(
        url.contains("code_challenge_method=S256") && url.contains("&resource="),
        "{url}"
    );
    let issuer = consent_ledger::origin(&url);
    loop {
        if let Some((callback, _)) = url.split_once("/callback?") {
            assert_eq!(
                http::get(&format!("{callback}/callback?code=x&state=guess"), None).status,
                404
            );
        }
        let response = agent()
            .get(&url)
            .header("cookie", cookies.join("; "))
            .call()
            .unwrap();
        let set = response.headers().get_all("set-cookie").iter();
        cookies
            .extend(set.map(|cookie| cookie.to_str().unwrap().split(';').next().unwrap().into()));
        url = match response
            .headers()
            .get("location")
            .map(|next| next.to_str().unwrap())
        {
            Some(path) if path.starts_with('/') => format!("{issuer}{path}"),
            Some(next) => next.into(),
            None => break,
        };
    }
    assert!(child.wait().unwrap().success());
}

#[test]
#[ignore = "needs oidc-provider"]
fn login_registers_signs_in_and_refreshes_for_guards_that_share_its_tokens() {
    let (company, issuer) = with_issuer(2);
    let gateway = company.gateway("scopes = [\"mcp\"]", "");
    let ((user, _ledger), url) = (User::with_ledger(), format!("{}/mcp/crm", gateway.url));
    user.write(
        ".mcp.json",
        json!({ "mcpServers": { "crm": { "type": "http", "url": url } } }),
    );
    user.run(&["capture", "crm"]).exits(1).says("consent login");
    sign_in(&user, &["crm"]);
    user.agree(&["approve", "crm"])
        .exits(0)
        .says("list_customers")
        .never_says("delete_customer");

    let mut guards =
        ERAS.map(|era| Session::start(&mut user.command(&["guard", "crm", "--url", &url]), era));
    guards.iter_mut().for_each(|guard| _ = guard.open());
    let refreshes =
        || http::get(&format!("{}/test/grants", issuer.url), None).json()["refresh_token"].as_u64();
    let before = refreshes().unwrap_or(0);
    eventually("the token has been renewed three times", || {
        guards
            .iter_mut()
            .for_each(|guard| _ = guard.call("list_customers").unwrap());
        refreshes() >= Some(before + 3)
    });

    let files = files_under(&user.consent_home().join("logins"));
    #[cfg(unix)]
    for file in &files {
        let mode = std::os::unix::fs::PermissionsExt::mode(&file.metadata().unwrap().permissions());
        assert_eq!(mode & 0o077, 0, "{}", file.display());
    }
    let saved: Value = fs::read_to_string(&files[0]).unwrap().parse().unwrap();
    let secret = saved["refresh_token"].as_str().unwrap();
    drop(guards);
    user.run(&["login", "crm", "--forget"]).exits(0);
    user.assert_never_stored(secret);
    user.run(&["check", "crm"]).exits(1).says("consent login");
}

#[test]
#[ignore = "needs the official servers"]
fn the_reference_server_is_approved_and_guarded_over_both_of_its_transports() {
    let (user, _ledger) = User::with_ledger();
    for (name, transport, port, path) in [
        ("new", "streamableHttp", "3901", "mcp"),
        ("old", "sse", "3902", "sse"),
    ] {
        let mut command = user.program("node");
        command
            .arg(peer("node/node_modules/everything/dist/index.js"))
            .arg(transport);
        let _server = Session::start(command.env("PORT", port), Era::Legacy);
        eventually("it listens", || {
            std::net::TcpStream::connect(format!("127.0.0.1:{port}")).is_ok()
        });
        let url = format!("http://127.0.0.1:{port}/{path}");
        user.agree(&["approve", name, "--url", &url]).exits(0);
        user.run(&["check", name, "--url", &url]).exits(0);
        let echo = json!({ "name": "echo", "arguments": { "message": "hello" } });
        let mut guard = Session::start(
            &mut user.command(&["guard", name, "--url", &url]),
            Era::Legacy,
        );
        guard.open();
        assert!(
            guard
                .ask("tools/call", echo.clone())
                .to_string()
                .contains("Echo: hello")
        );
        let gateway = user.gateway(&format!("[servers.{name}]\nurl = \"{url}\""));
        let reply = user
            .caller(&gateway, name, Era::Legacy)
            .ask("tools/call", echo)
            .reply();
        assert!(reply.to_string().contains("Echo: hello"), "{reply}");
    }
}
