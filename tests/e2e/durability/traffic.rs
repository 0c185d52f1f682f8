//! Requests that are slow, huge, idle or nonsense.

use std::{
    fs,
    io::{ErrorKind, Read as _, Write as _},
    net::TcpStream,
    thread,
    time::{Duration, Instant},
};

use consent_proof::Digest;
use consent_server::store::Folder;

use super::Site;
use crate::support::{Run, Service, outside, weather};

const WATCHERS: usize = 10_000;
/// The kernel refuses the service more private memory than this, used or not.
const MEMORY_CAP: &str = "--data=1073741824";

fn status(mut stream: &TcpStream) -> String {
    let mut start = [0; 12];
    stream
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    stream.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).into()
}

fn is_unanswered(stream: &TcpStream) -> bool {
    stream.set_nonblocking(true).unwrap();
    let is_silent = stream
        .peek(&mut [0])
        .is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
    stream.set_nonblocking(false).unwrap();
    is_silent
}

/// The reads never end, so a lookup that waited for one would fail however fast the machine is.
#[test]
fn reads_that_hang_on_the_disk_do_not_starve_lookups() {
    let (site, _service) = Site::with_approval();
    let (client, digest) = (site.user.client(), Digest::of("never written"));
    let pipe = Folder::new(site.user.data()).subject(digest);
    Run::of(site.user.program("mkfifo").arg(pipe)).exits(0);
    let request = format!(
        "GET /v1/subjects/{digest} HTTP/1.1\r\nhost: ledger\r\nauthorization: Bearer {}\r\n\r\n",
        client.token(600)
    );
    // Connections are dealt to the workers in turn, so each gets some.
    let workers = thread::available_parallelism().unwrap().get();
    let reads = Vec::from_iter((0..2 * workers).map(|_| {
        let mut stream = TcpStream::connect(&site.address).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }));
    for _ in 0..2 * workers {
        let standing = site.user.client().lookup(&"weather".parse().unwrap());
        assert_eq!(standing.unwrap().approvals().len(), 1);
    }
    assert!(reads.iter().all(is_unanswered));
}

#[test]
#[ignore = "needs ten thousand connections"]
fn slow_and_huge_requests_and_ten_thousand_watchers_do_not_starve_lookups() {
    let (site, own) = (Site::new(), std::process::id().to_string());
    Run::of(
        site.user
            .program("prlimit")
            .args(["--pid", &own, "--nofile=16000:"]),
    )
    .exits(0);
    let mut command = site.user.program("prlimit");
    let service = Service::start(command.args([
        MEMORY_CAP,
        "--nofile=1024:",
        "consent",
        "serve",
        "--listen",
        &site.address,
    ]));
    site.user.approve_lab("weather", weather("Weather."));
    let (client, name) = (site.user.client(), "weather".parse().unwrap());
    let send = |start: &str, more: &str| {
        let mut stream = TcpStream::connect(&site.address).unwrap();
        stream
            .write_all(format!("{start} HTTP/1.1\r\nhost: ledger\r\n{more}").as_bytes())
            .unwrap();
        stream
    };
    let bearer = format!("authorization: Bearer {}\r\n", client.token(600));
    let post = |length: usize, bearer: &str| {
        send(
            "POST /v1/statements",
            &format!("{bearer}content-length: {length}\r\n\r\n{{"),
        )
    };

    let watch = "GET /v1/servers/weather?since=2&links=1&after=2&wait=30000";
    let watchers = Vec::from_iter((0..WATCHERS).map(|_| send(watch, &format!("{bearer}\r\n"))));
    let endless_heads = Vec::from_iter((0..200).map(|_| send("GET /healthz", "x-slow: ")));
    let endless_bodies = Vec::from_iter((0..200).map(|_| post(100_000, "")));
    assert_eq!(
        [status(&post(1 << 30, &bearer)), status(&post(1 << 20, ""))],
        ["413", "413"]
    );
    // The service gives up on these after ten seconds. A lookup that had to wait for them, or for
    // the room that they hold, would be answered only after they were.
    let hogs = [
        post(60 << 20, &bearer),
        post(20 << 20, &bearer),
        post(100_000, ""),
    ];
    for _ in 0..10 {
        assert_eq!(client.lookup(&name).unwrap().approvals().len(), 1);
    }
    assert!(
        hogs.iter().chain(watchers.last()).all(is_unanswered),
        "lookups waited for other requests"
    );
    drop(hogs);

    let mut slowest = Duration::ZERO;
    thread::scope(|threads| {
        // Together these are more than the cap, and none of them ends.
        for _ in 0..20 {
            threads.spawn(|| {
                let mut stream = post(60 << 20, &bearer);
                stream
                    .set_write_timeout(Some(Duration::from_secs(3)))
                    .unwrap();
                _ = (0..59).try_for_each(|_| stream.write_all(&[b' '; 1 << 20]));
                thread::sleep(Duration::from_secs(2));
            });
        }
        for _ in 0..100 {
            let start = Instant::now();
            assert_eq!(client.lookup(&name).unwrap().approvals().len(), 1);
            slowest = slowest.max(start.elapsed());
            thread::sleep(Duration::from_millis(20));
        }
    });

    site.revoke().exits(0);
    let revoked = Instant::now();
    assert!(watchers.iter().all(|watcher| status(watcher) == "200"));
    let told = revoked.elapsed();
    assert!(
        endless_heads
            .iter()
            .chain(&endless_bodies)
            .all(|stream| status(stream) == "408")
    );
    let memory = fs::read_to_string(format!("/proc/{}/status", service.id())).unwrap();
    let peak = memory
        .lines()
        .find(|line| line.starts_with("VmHWM"))
        .unwrap();
    println!("slowest lookup {slowest:?}; every watcher told within {told:?}; {peak}");
    site.verify();
}

#[test]
#[ignore = "needs schemathesis"]
fn schemathesis_gets_no_server_error_from_any_route() {
    let (site, service) = Site::with_approval();
    // Or most of the time would go on watches.
    site.user
        .write("schemathesis.toml", r#"parameters = { "query.wait" = 1 }"#);
    let bearer = format!("Authorization: Bearer {}", site.user.client().token(3600));
    let mut command = site
        .user
        .program(outside::peer("schemathesis/bin/schemathesis"));
    command.args([
        "run",
        &format!("{}/openapi.json", service.url),
        "--header",
        &bearer,
    ]);
    command.args([
        "--checks=not_a_server_error",
        "--phases=fuzzing",
        "--max-examples=25",
        "--seed=9",
        "--request-timeout=40",
    ]);
    println!(
        "{}",
        Run::of(command.arg("--suppress-health-check=all"))
            .exits(0)
            .stdout
    );
    site.verify();
}
