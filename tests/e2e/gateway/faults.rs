//! Bad requests, bad configs, and upstreams and ledgers that fail.

use std::{
    io::{Read as _, Write as _},
    net::TcpStream,
    sync::{Mutex, mpsc},
    thread,
};

use super::*;
use crate::support::{http, web_lab::response};

#[test]
fn a_missing_or_wrong_token_gets_a_challenge_that_leads_to_the_metadata() {
    let company = Company::new();
    let gateway = company.gateway("scopes = [\"mcp\"]", "");
    let (sam, own) = (&company.sam, company.sam.token_for(&gateway.url));
    let call =
        |token: &str| Caller::new(&gateway, "crm", token, Era::Modern).call("list_customers");
    let before = company.crm.received().len();

    let metadata = format!(
        "{}/.well-known/oauth-protected-resource/mcp/crm",
        gateway.url
    );
    let missing = Caller::new(&gateway, "crm", "", Era::Modern)
        .with("authorization", "")
        .call("x");
    missing.is_refusal(401, "Bearer");
    assert_eq!(
        missing.header("www-authenticate"),
        format!(r#"Bearer resource_metadata="{metadata}", scope="mcp""#)
    );
    assert_eq!(
        http::get(&metadata, None).json(),
        json!({
            "resource": format!("{}/mcp/crm", gateway.url),
            "bearer_methods_supported": ["header"],
            "scopes_supported": ["mcp"],
        })
    );

    let (stranger, _other_ledger) = User::with_ledger();
    let forged = format!("{}.{}", own.rsplit_once('.').unwrap().0, "A".repeat(86));
    for (token, cause) in [
        ("nonsense".into(), "not a JWT"),
        (forged, "signature"),
        (sam.client().token(60), "another audience"),
        (
            sam.token_for(&format!("{}/mcp/other", gateway.url)),
            "another audience",
        ),
        (sam.client().token_for(&gateway.url, 0), "expired"),
        (stranger.token_for(&gateway.url), "not enrolled"),
    ] {
        let answer = call(&token);
        answer.is_refusal(401, cause);
        assert!(
            answer
                .header("www-authenticate")
                .starts_with(r#"Bearer error="invalid_token", resource_metadata="#)
        );
    }
    assert_eq!(company.crm.received().len(), before);
    assert_eq!(
        call(&sam.token_for(&format!("{}/mcp/crm", gateway.url))).status,
        200
    );
    assert_eq!(
        http::get(&format!("{}/v1/head", company.ledger.url), Some(&own)).status,
        401
    );
}

#[test]
fn a_foreign_origin_or_host_is_forbidden() {
    let company = Company::new();
    let gateway = company.gateway("origins = [\"https://chat.example.com\"]", "");
    let sam = company.sam.caller(&gateway, "crm", Era::Modern);
    for origin in [
        "https://evil.example.com",
        "null",
        "http://127.0.0.1:1",
        "https://chat.example.com.evil.test",
    ] {
        sam.with("origin", origin)
            .call("list_customers")
            .is_refusal(403, "Origin");
    }
    sam.with("host", "evil.example.com")
        .call("list_customers")
        .is_refusal(403, "Host");
    for origin in ["https://chat.example.com", &gateway.url] {
        let answer = sam.with("origin", origin).call("list_customers");
        assert_eq!(
            (answer.status, answer.header("access-control-allow-origin")),
            (200, origin)
        );
    }
}

#[test]
fn a_header_that_disagrees_with_the_body_is_refused_before_the_server_hears_of_it() {
    let company = Company::new();
    let mut server = crm_server();
    server["tools"][0]["inputSchema"]["properties"]["city"]["x-mcp-header"] = json!("City");
    company.admin.lab("mirrored", server);
    let mirrored = WebLab::start(&company.admin, "mirrored", Style::Json);
    company
        .admin
        .agree(&["approve", "mirrored", "--url", &mirrored.url])
        .exits(0);
    let gateway = company.gateway(
        "",
        &format!("[servers.mirrored]\nurl = \"{}\"", mirrored.url),
    );
    let sam = company
        .sam
        .caller(&gateway, "mirrored", Era::Modern)
        .with("mcp-param-city", "an-argument");
    for (header, value) in [
        ("mcp-name", "delete_customer"),
        ("mcp-name", ""),
        ("mcp-name", "=?base64?!?="),
        ("mcp-method", "tools/list"),
        ("mcp-method", ""),
        ("mcp-protocol-version", "2025-11-25"),
        ("mcp-protocol-version", ""),
        ("mcp-param-city", "another"),
        ("mcp-param-city", ""),
    ] {
        let reply = sam
            .with(header, value)
            .call("list_customers")
            .is_refusal(400, header);
        assert_eq!(
            (&reply["id"], &reply["error"]["code"]),
            (&json!(1), &json!(-32020))
        );
    }
    let legacy = company.sam.caller(&gateway, "mirrored", Era::Legacy);
    legacy
        .with("mcp-name", "other")
        .call("list_customers")
        .is_refusal(400, "mcp-name");
    assert!(mirrored.asked("tools/call").is_empty());
    assert!(
        sam.with("mcp-name", "=?base64?bGlzdF9jdXN0b21lcnM=?=")
            .can_call("list_customers")
    );
    assert_eq!(
        mirrored.asked("tools/call")[0].headers["mcp-param-city"],
        "an-argument"
    );
}

#[test]
fn a_request_of_the_wrong_form_is_told_why_and_a_large_one_or_a_batch_passes() {
    let company = Company::with_policy();
    let gateway = company.gateway("", "");
    let sam = company.sam.caller(&gateway, "crm", Era::Legacy);
    let twice = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"list_customers","name":"delete_customer"}}"#;
    sam.send("POST", &[], twice)
        .is_refusal(400, "duplicate key");
    sam.send("POST", &[], "{").is_refusal(400, "not valid JSON");
    sam.send("PUT", &[], "{}").is_refusal(405, "POST");
    sam.with("content-type", "text/plain")
        .call("x")
        .is_refusal(415, "application/json");
    sam.with("mcp-session-id", "")
        .call("x")
        .is_refusal(400, "initialize");
    let ancient = sam.with("mcp-protocol-version", "1999-01-01");
    ancient.call("x").is_refusal(400, "Unsupported");
    let reply = r#"{"jsonrpc":"2.0","id":0,"result":{}}"#;
    for (method, body) in [("GET", ""), ("DELETE", ""), ("POST", reply)] {
        ancient
            .send(method, &[], body)
            .is_refusal(400, "Unsupported");
    }
    sam.with("consent-risk", "none")
        .call("x")
        .is_refusal(400, "low, medium or high");
    Caller::new(&gateway, "other", "x", Era::Legacy)
        .call("x")
        .is_refusal(404, "no such server");

    let large = json!({ "name": "list_customers", "arguments": "x".repeat(1 << 20) });
    assert!(sam.ask("tools/call", large).reply().to_string().len() > 1 << 20);

    let old = sam.with(
        "mcp-session-id",
        sam.initialize("2025-03-26").header("mcp-session-id"),
    );
    let call = |id, name| json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": { "name": name } });
    let batch = json!([call(1, "delete_customer"), call(2, "list_customers")]);
    let replies = old.send("POST", &[], &batch.to_string()).reply();
    assert_eq!(
        (replies[0].get("error").is_some(), &replies[1]["id"]),
        (true, &json!(2)),
        "{replies}"
    );
}

#[test]
fn an_upstream_that_is_down_or_slow_fails_cleanly_and_leaves_the_others_alone() {
    let company = Company::new();
    let shaky = WebLab::start(&company.admin, "crm", Style::Json);
    company
        .admin
        .agree(&["approve", "shaky", "--url", &shaky.url])
        .exits(0);
    let gateway = company.gateway(
        "",
        &format!(
            "[servers.shaky]\nurl = \"{}\"\ntimeout_seconds = 2",
            shaky.url
        ),
    );
    let [sam, other] = ["shaky", "crm"].map(|name| company.sam.caller(&gateway, name, Era::Modern));

    shaky.intercept(|_, stream| stream.shutdown(std::net::Shutdown::Both).is_ok());
    sam.call("list_customers")
        .is_refusal(502, "could not be reached");
    let legacy = Caller {
        era: Era::Legacy,
        ..sam.clone()
    };
    legacy
        .initialize("2025-11-25")
        .is_refusal(502, "could not be reached");
    shaky.answer("tools/call", |_| {
        response(401, "www-authenticate: Bearer\r\n", "")
    });
    assert_eq!(sam.call("list_customers").header("www-authenticate"), "");

    shaky.intercept(|request, _| request.body["method"] == "tools/call");
    thread::scope(|scope| {
        let slow = Vec::from_iter((0..20).map(|_| scope.spawn(|| sam.call("list_customers"))));
        assert!(other.can_call("list_customers"));
        slow.into_iter()
            .for_each(|call| _ = call.join().unwrap().is_refusal(504, "silent for 2 s"));
    });
    shaky.intercept(|_, _| false);
    eventually("it recovers", || sam.can_call("list_customers"));

    let legacy = legacy.opened();
    shaky.forget_sessions();
    assert_eq!(legacy.call("list_customers").status, 404);
}

#[test]
fn a_modern_client_cancels_by_closing_its_connection() {
    let company = Company::new();
    let (closed, was_closed) = mpsc::channel();
    company.crm.intercept(move |request, stream| {
        request.body["method"] == "tools/call"
            && closed.send(stream.read(&mut [0]).unwrap_or(0)).is_ok()
    });
    let gateway = company.gateway("", "");
    let (address, token) = (
        gateway.url.trim_start_matches("http://"),
        company.sam.token_for(&gateway.url),
    );
    let meta = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {} });
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "list_customers", "_meta": meta } }).to_string();
    let mut stream = TcpStream::connect(address).unwrap();
    let mirrored =
        "mcp-protocol-version: 2026-07-28\r\nmcp-method: tools/call\r\nmcp-name: list_customers";
    let head = format!(
        "host: {address}\r\nauthorization: Bearer {token}\r\ncontent-type: application/json\r\n{mirrored}"
    );
    write!(
        stream,
        "POST /mcp/crm HTTP/1.1\r\n{head}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
    .unwrap();
    eventually("the call has arrived", || {
        !company.crm.asked("tools/call").is_empty()
    });
    drop(stream);
    assert_eq!(was_closed.recv_timeout(crate::support::PATIENCE), Ok(0));
    assert!(company.crm.asked("notifications/cancelled").is_empty());
}

#[test]
fn a_legacy_call_that_is_cancelled_ends_as_a_stream_with_no_reply() {
    let company = Company::new();
    company
        .crm
        .intercept(|request, _| request.body["method"] == "tools/call");
    let gateway = company.gateway("", "");
    let sam = company.sam.caller(&gateway, "crm", Era::Legacy);
    thread::scope(|scope| {
        let call = scope.spawn(|| sam.call("list_customers"));
        eventually("the call has arrived", || {
            !company.crm.asked("tools/call").is_empty()
        });
        let cancel =
            r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}"#;
        assert_eq!(sam.send("POST", &[], cancel).status, 202);
        let answer = call.join().unwrap();
        assert_eq!(
            (answer.status, answer.header("content-type"), answer.next()),
            (200, "text/event-stream", None)
        );
    });
}

#[test]
fn it_reports_its_health_and_metrics_and_refuses_once_the_ledger_has_been_away_too_long() {
    let company = Company::new();
    company.admin.write("metrics.token", "scrape\n");
    let gateway = company.gateway("metrics_token_file = \"metrics.token\"", "");
    let get = |path: &str, token| http::get(&format!("{}{path}", gateway.url), token);
    let sam = company.sam.caller(&gateway, "crm", Era::Modern);
    assert!(sam.can_call("list_customers") && !sam.can_call("other"));
    assert_eq!(
        ["/healthz", "/readyz", "/metrics"].map(|path| get(path, None).status),
        [200, 200, 401]
    );
    let metrics = String::from_utf8(get("/metrics", Some("scrape")).body).unwrap();
    for outcome in ["ok", "error"] {
        let line =
            format!("consent_gateway_requests_total{{server=\"crm\",outcome=\"{outcome}\"}} 1\n");
        assert!(metrics.contains(&line), "{metrics}");
    }
    let cedar = "forbid (principal, action, resource);";
    (company.admin).shorten_head_age(&format!("cedar = '{cedar}'"));
    eventually("it has that policy", || !sam.can_call("list_customers"));
    company.ledger.stop();
    eventually("it is not ready", || get("/readyz", None).status == 503);
    sam.call("list_customers").is_refusal(503, "ledger");
    assert_eq!(get("/healthz", None).status, 200);
}

#[test]
#[cfg_attr(windows, ignore = "needs a signal to stop")]
fn at_shutdown_a_call_in_flight_finishes_and_sessions_are_ended() {
    let company = Company::new();
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    company.crm.intercept(move |request, _| {
        request.body["method"] == "tools/call" && released.lock().unwrap().recv().is_err()
    });
    let gateway = company.gateway("", "");
    let (sam, ready) = (
        company.sam.caller(&gateway, "crm", Era::Legacy),
        format!("{}/readyz", gateway.url),
    );
    let stream = sam.listen();
    thread::scope(|scope| {
        let call = scope.spawn(|| sam.can_call("list_customers"));
        eventually("the call has arrived", || {
            !company.crm.asked("tools/call").is_empty()
        });
        let stopped = scope.spawn(|| gateway.stop());
        eventually("it is draining", || http::get(&ready, None).status == 503);
        sam.call("list_customers").is_refusal(503, "shutting down");
        release.send(()).unwrap();
        assert!(call.join().unwrap());
        stopped.join().unwrap().exits(0);
    });
    assert_eq!((stream.next(), company.crm.sessions()), (None, 0));
}

#[test]
fn a_config_that_cannot_be_used_is_refused_with_its_cause() {
    let (user, _ledger) = User::with_ledger();
    let server = "[servers.a]\nurl = \"http://127.0.0.1:9\"";
    for (top, rest, cause) in [
        ("", "", "no server"),
        ("prot = 1", server, "line 2: unknown field `prot`"),
        ("risk = \"severe\"", server, "`high`"),
        ("tls_cert = \"cert.pem\"", server, "set both"),
        (
            "public_url = \"mcp.example.com\"",
            server,
            "`public_url` takes an origin",
        ),
        (
            "",
            "[servers.a]\nurl = \"mcp.example.com\"",
            "must start with http",
        ),
        (
            "",
            "[servers.a]\nurl = \"http://127.0.0.1:9\"\ncommand = [\"sh\"]",
            "either",
        ),
        (
            "",
            "[servers.a]\nurl = \"http://127.0.0.1:9\"\nheaders.X-Key = \"${UNSET}\"",
            "UNSET is not set",
        ),
        (
            "",
            "[servers.\"a/b\"]\nurl = \"http://127.0.0.1:9\"",
            "part of a path",
        ),
    ] {
        user.write(
            "gateway.toml",
            format!("\u{feff}listen = \"127.0.0.1:0\"\r\n{top}\r\n{rest}"),
        );
        let start = Service::try_start(&mut user.command(&["gateway", "--config", "gateway.toml"]));
        start
            .err()
            .expect(cause)
            .exits(1)
            .says("gateway.toml")
            .says(cause);
    }
}
