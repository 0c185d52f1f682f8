//! The gateway, with tokens checked and 100 Cedar policies set, beside nginx as a plain proxy.

use std::{
    fs,
    io::{Read as _, Write as _},
    net::{TcpListener, TcpStream},
    process::Stdio,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use consent_mcp::{
    protocol::{MODERN_VERSION, meta},
    wire::{self, Object},
};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};

use crate::{
    harness::{Figure, Goal, compare, load, medians, resident, sized, state},
    support::{Service, User, eventually, gateway::Caller, session::Era, tool},
};

const CONNECTIONS: usize = 64;

/// How many calls have reached an upstream, as a refusal would be quick too.
static CALLS: AtomicUsize = AtomicUsize::new(0);

pub fn run() {
    consent_platform::allow_many_files();
    let (small, large) = (upstream(20), upstream(sized(1000)));
    let [(user, _ledger, gateway), (open_user, _open_ledger, open)] =
        [true, false].map(|is_filtered| {
            let (user, ledger) = User::with_ledger();
            let mut config = String::new();
            for (name, url) in [("small", &small), ("large", &large)] {
                user.agree(&["approve", name, "--url", url]).exits(0);
                config += &format!("[servers.{name}]\nurl = \"{url}\"\n");
            }
            if is_filtered {
                user.write("policy.cedar", policies(""));
                user.agree(&["policy", "set", "policy.cedar"]).exits(0);
            }
            let gateway = user.gateway(&config);
            (user, ledger, gateway)
        });
    calls(&user, &gateway, &small);

    let lists = [(&user, &gateway), (&open_user, &open)].map(|(user, gateway)| {
        let list = request(
            gateway,
            &user.token_for(&gateway.url),
            "large",
            "tools/list",
            json!({}),
        );
        move || _ = load::run(&[&gateway.url], 1, vec![list.clone()], 1)
    });
    let [mut filtered, mut unfiltered] = lists;
    let [first] = medians(1, [&mut filtered]);
    let [filtered, unfiltered] = medians(sized(200), [&mut filtered, &mut unfiltered]);
    assert_eq!(
        user.caller(&gateway, "large", Era::Modern)
            .names("tools")
            .len(),
        sized(1000)
    );
    state(
        "Listing 1,000 tools under 100 policies, a caller's first time",
        first,
    );
    state("The same once warm", filtered);
    let limit = ("limit", Duration::from_millis(5));
    compare(
        "Of which the policies add",
        filtered.saturating_sub(unfiltered),
        limit,
        Goal::AtMost(1.0),
    );

    policy_change(&user, &gateway);
    for era in [Era::Modern, Era::Legacy] {
        streams(&user, &small, era);
    }
}

/// 100 policies that all have to be looked at, and that permit every tool here, then `more`.
fn policies(more: &str) -> String {
    let forbid = |number| {
        format!(
            "forbid (principal, action, resource is Tool) when {{ resource.name like \"secret_{number}_*\" \
             || (principal in Group::\"team-{number}\" && context.risk == Risk::\"high\") }};\n"
        )
    };
    String::from_iter((1..100).map(forbid)) + "permit (principal, action, resource);\n" + more
}

fn request(
    gateway: &Service,
    token: &str,
    server: &str,
    method: &str,
    mut params: Value,
) -> Vec<u8> {
    params["_meta"] = json!({ meta::VERSION: MODERN_VERSION, meta::CAPABILITIES: {} });
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string();
    let head = [
        format!("POST /mcp/{server} HTTP/1.1"),
        format!("host: {}", gateway.url.trim_start_matches("http://")),
        format!("authorization: Bearer {token}"),
        format!(
            "content-type: application/json\r\ncontent-length: {}",
            body.len()
        ),
        format!(
            "mcp-protocol-version: {MODERN_VERSION}\r\nmcp-method: {method}\r\nmcp-name: tool_1"
        ),
    ];
    format!(
        "{}\r\naccept: application/json, text/event-stream\r\n\r\n{body}",
        head.join("\r\n")
    )
    .into()
}

fn calls(user: &User, gateway: &Service, upstream: &str) {
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {kind};"));
    let config = user.write(
        "nginx.conf",
        format!(
            "daemon off; worker_processes auto; pid nginx.pid; error_log stderr; events {{}}
             http {{
               access_log off; keepalive_requests 100000000; {}
               upstream mcp {{ server {}; keepalive 128; keepalive_requests 100000000; }}
               server {{
                 listen {address} reuseport;
                 location / {{ proxy_pass http://mcp; proxy_http_version 1.1; proxy_set_header Connection \"\"; }}
               }}
             }}",
            folders.concat(),
            upstream.trim_start_matches("http://"),
        ),
    );
    let program = ["/usr/sbin/nginx"]
        .into_iter()
        .find(|path| fs::exists(path).unwrap());
    let mut command = user.program(program.unwrap_or("nginx"));
    command
        .args(["-e", "stderr", "-p"])
        .arg(user.project())
        .arg("-c")
        .arg(config);
    let mut nginx = command
        .stdout(Stdio::null())
        .spawn()
        .unwrap_or_else(|error| panic!("this benchmark needs nginx: {error}"));
    eventually("nginx listens", || TcpStream::connect(address).is_ok());

    let params = json!({ "name": "tool_1", "arguments": { "city": "Lisbon" } });
    let call = request(
        gateway,
        &user.token_for(&gateway.url),
        "small",
        "tools/call",
        params,
    );
    let (count, rounds, proxy) = (sized(30_000), 7, format!("http://{address}"));
    let [mut ours, mut theirs, mut direct] = [&gateway.url, &proxy, upstream]
        .map(|url| (url, &call))
        .map(|(url, call)| move || _ = load::run(&[url], CONNECTIONS, vec![call.clone()], count));
    let times = medians(rounds, [&mut ours, &mut theirs, &mut direct]);
    // Its workers end only if it is asked to, and not killed.
    user.shell(&format!("kill {}", nginx.id())).exits(0);
    nginx.wait().unwrap();
    assert_eq!(CALLS.load(Relaxed), 3 * rounds * count);
    let [ours, theirs, direct] = times.map(|time| Figure::rate(count, time));
    compare(
        "Calls, over 64 connections",
        ours,
        ("nginx", theirs),
        Goal::AtLeast(0.5),
    );
    state("The same, straight to the upstream", direct);
}

fn policy_change(user: &User, gateway: &Service) {
    let caller = user.caller(gateway, "small", Era::Modern);
    assert!(caller.can_call("tool_1"));
    user.write(
        "policy.cedar",
        policies("forbid (principal, action, resource == Tool::\"small/tool_1\");"),
    );
    user.agree(&["policy", "set", "policy.cedar"]).exits(0);
    let start = Instant::now();
    while caller.can_call("tool_1") {}
    let limit = ("limit", Duration::from_secs(1));
    compare(
        "From the end of `policy set` to a refusal",
        start.elapsed(),
        limit,
        Goal::AtMost(1.0),
    );
}

/// In a gateway of its own, so that nothing earlier counts. Each legacy stream has its own session.
fn streams(user: &User, upstream: &str, era: Era) {
    let gateway = user.gateway(&format!("[servers.small]\nurl = \"{upstream}\""));
    let token = user.token_for(&gateway.url);
    let address = gateway.url.trim_start_matches("http://");
    let open = |_| {
        let caller = Caller::new(&gateway, "small", &token, era).opened();
        assert!(!caller.names("tools").is_empty());
        let filter = json!({ "notifications": { "toolsListChanged": true } });
        let request = match caller.headers.get("mcp-session-id") {
            None => request(&gateway, &token, "small", "subscriptions/listen", filter),
            Some(id) => {
                let head = format!(
                    "host: {address}\r\nauthorization: Bearer {token}\r\nmcp-session-id: {id}"
                );
                format!("GET /mcp/small HTTP/1.1\r\n{head}\r\n\r\n").into()
            }
        };
        let (mut stream, mut start) = (TcpStream::connect(address).unwrap(), [0; 1024]);
        stream.write_all(&request).unwrap();
        let length = stream.read(&mut start).unwrap();
        assert!(String::from_utf8_lossy(&start[..length]).contains("text/event-stream"));
        stream
    };
    let _streams = Vec::from_iter((0..sized(1000)).map(open));
    let work = format!("Memory with 1,000 open streams, {era:?} clients");
    compare(
        &work,
        resident(gateway.id()),
        ("limit", Figure::Megabytes(150.0)),
        Goal::AtMost(1.0),
    );
}

/// Starts a server that does as little as one can, and returns its URL.
fn upstream(tools: usize) -> String {
    let tools = (0..tools).map(|number| {
        let mut tool = tool(&format!("tool_{number}"), &"Looks a record up. ".repeat(10));
        tool["annotations"] = json!({ "readOnlyHint": number % 2 == 0 });
        tool
    });
    let list = json!({ "tools": Vec::from_iter(tools), "resultType": "complete" });
    let list: &str = list.to_string().leak();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build();
        runtime.unwrap().block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, list));
            }
        });
    });
    url
}

async fn serve(mut stream: tokio::net::TcpStream, list: &str) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut buffer = Vec::with_capacity(4096);
    loop {
        stream
            .read_buf(&mut buffer)
            .await
            .ok()
            .filter(|&count| count > 0)?;
        let Some((head, body)) = str::from_utf8(&buffer).ok()?.split_once("\r\n\r\n") else {
            continue;
        };
        let response = match Object::parse(body, &[]) {
            Ok(message) => respond(&message, list),
            Err(_) if head.starts_with("POST") => continue,
            Err(_) => format!("{EVENTS}:\n\n"),
        };
        stream.write_all(response.as_bytes()).await.ok()?;
        buffer.clear();
    }
}

const EVENTS: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n";

fn respond(message: &Object, list: &str) -> String {
    let Some(id) = message.get("id") else {
        return "HTTP/1.1 202 Accepted\r\ncontent-length: 0\r\n\r\n".into();
    };
    let result = match &*message.string("method").unwrap() {
        "tools/call" => {
            CALLS.fetch_add(1, Relaxed);
            r#"{"content":[{"type":"text","text":"Sunny"}],"resultType":"complete"}"#
        }
        "tools/list" => list,
        "initialize" => r#"{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}"#,
        "server/discover" => r#"{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}"#,
        _ => {
            let params = format!(r#"{{"_meta":{{"{}":{id}}}}}"#, meta::SUBSCRIPTION);
            let agreed =
                wire::notification("notifications/subscriptions/acknowledged", Some(&params));
            return format!("{EVENTS}data: {agreed}\n\n");
        }
    };
    let reply = wire::reply(id, Ok(result));
    format!(
        "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{reply}",
        reply.len()
    )
}
