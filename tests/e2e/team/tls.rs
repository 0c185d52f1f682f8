//! TLS, private CAs and proxies.

use std::{
    fs,
    io::{self, BufRead as _, BufReader, Write as _},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    thread,
};

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

use super::{address, serve};
use crate::support::{Ca, Run, User, http};

fn join(admin: &User, address: &str, more: &[&str]) -> Run {
    admin.run(&[&["join", address, "--key", "id"], more].concat())
}

#[test]
fn a_certificate_must_come_from_a_trusted_ca() {
    let (host, admin, ca) = (User::new(), User::new(), Ca::new());
    let service = serve(&host, &admin, &ca.issue(&host, &["127.0.0.1"]));
    let address = address(&service);
    join(&admin, &address, &[])
        .exits(1)
        .says("--ca FILE")
        .never_says("start it");
    Ca::new().give(&admin);
    join(&admin, &address, &["--ca", "ca.pem"])
        .exits(1)
        .says("--ca FILE");
    join(&admin, &address, &["--ca", "id.pub"])
        .exits(1)
        .says("no certificate");
    assert!(!admin.consent_home().join("key").exists());

    // The platform's roots, as OpenSSL's variable names them.
    let mut command = admin.command(&["join", &address, "--key", "id"]);
    Run::of(command.env("SSL_CERT_FILE", ca.give(&admin))).exits(0);
}

#[test]
fn a_certificate_must_be_in_date_and_for_the_host() {
    let mut expired = CertificateParams::new(["127.0.0.1".into()]).unwrap();
    expired.not_after = date_time_ymd(2001, 1, 1);
    let elsewhere = CertificateParams::new(["elsewhere.test".into()]).unwrap();
    for (params, cause) in [
        (expired, "clock"),
        (elsewhere, "a name that the certificate is for"),
    ] {
        let (host, admin, ca) = (User::new(), User::new(), Ca::new());
        ca.give(&admin);
        let service = serve(&host, &admin, &ca.issue_with(&host, params));
        join(&admin, &address(&service), &["--ca", "ca.pem"])
            .exits(1)
            .says(cause);
    }
}

#[test]
fn a_self_signed_certificate_serves_as_its_own_ca_and_its_key_never_travels() {
    for (host_name, year, code) in [
        ("127.0.0.1", 4000, 0),
        ("other.test", 4000, 1),
        ("127.0.0.1", 2001, 1),
    ] {
        let (host, admin, key) = (User::new(), User::new(), KeyPair::generate().unwrap());
        let mut params = CertificateParams::new([host_name.into()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = date_time_ymd(year, 1, 1);
        let both = key.serialize_pem() + &params.self_signed(&key).unwrap().pem();
        let file = host.write("both.pem", both).display().to_string();
        let service = serve(&host, &admin, &["--tls-cert", &file, "--tls-key", &file]);
        join(&admin, &address(&service), &["--ca", &file]).exits(code);
        if code == 0 {
            let saved = fs::read_to_string(admin.invite("bob").consent_home().join("ca.pem"));
            assert!(!saved.unwrap().contains("PRIVATE"));
        }
    }
}

#[test]
fn off_loopback_the_service_needs_tls_or_a_stated_proxy() {
    let host = User::new();
    let refused = |args: &[&str]| host.run(&[&["serve"], args].concat());
    refused(&["--listen", "0.0.0.0:0"])
        .exits(2)
        .says("--behind-tls-proxy");
    refused(&["--behind-tls-proxy"])
        .exits(2)
        .says("--public-url");
    refused(&["--public-url", "http://ledger.test"])
        .exits(2)
        .says("must use https");
    let flags = Ca::new().issue(&host, &["ledger.test"]);
    refused(&[&["--listen", "0.0.0.0:0"], &flags[..]].concat())
        .exits(2)
        .says("--public-url");
    host.write("key.pem", KeyPair::generate().unwrap().serialize_pem());
    refused(&flags).exits(1).says("not a usable key for");
    assert!(!host.data().exists());
}

#[test]
fn behind_a_tls_proxy_tokens_are_for_the_public_url() {
    let (host, admin) = (User::new(), User::new());
    let flags = [
        "--behind-tls-proxy",
        "--public-url",
        "https://Ledger.test:443/",
    ];
    let service = serve(&host, &admin, &flags);
    let home = consent_ledger::Home::at(admin.consent_home());
    let key = consent_ledger::keyfile::load(&admin.project().join("id")).unwrap();
    for (url, status) in [("https://ledger.test", 200), ("https://other.test", 401)] {
        let (ledger, principal) = (consent_proof::Digest::ZERO, "admin".parse().unwrap());
        let settings = consent_ledger::Settings {
            url: url.into(),
            ledger,
            principal,
        };
        let client = consent_ledger::Ledger::with_key(
            home.clone(),
            settings,
            key.clone(),
            &Default::default(),
        );
        let token = client.unwrap().token(60);
        assert_eq!(
            http::get(&format!("{}/v1/head", service.url), Some(&token)).status,
            status
        );
    }
}

/// A proxy that tunnels every `CONNECT` to `service`. Returns its URL, and each request's head.
fn tunnel_to(service: String) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://me:secret@{}", listener.local_addr().unwrap());
    let (sender, heads) = mpsc::channel();
    thread::spawn(move || {
        for mut near in listener.incoming().flatten() {
            let lines = BufReader::new(&near).lines().map_while(Result::ok);
            _ = sender.send(Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n"));
            let far = TcpStream::connect(&service).unwrap();
            near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let back = (far.try_clone().unwrap(), near.try_clone().unwrap());
            for (mut from, mut to) in [(near, far), back] {
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    (url, heads)
}

#[test]
fn the_client_goes_through_the_proxy_that_the_environment_names() {
    let (host, admin, ca) = (User::new(), User::new(), Ca::new());
    ca.give(&admin);
    let flags = [
        &ca.issue(&host, &["ledger.test"])[..],
        &["--public-url", "https://ledger.test"],
    ];
    let service = serve(&host, &admin, &flags.concat());
    let (proxy, heads) = tunnel_to(service.url.replace("https://", ""));
    let mut command = admin.command(&["join", &address(&service), "--key", "id", "--ca", "ca.pem"]);
    Run::of(command.env("HTTPS_PROXY", proxy))
        .exits(0)
        .says("joined");
    let head = heads.try_recv().unwrap();
    assert!(head.starts_with("CONNECT ledger.test:443 "), "{head}");
    assert!(
        head.contains("Basic bWU6c2VjcmV0") && !head.contains("Bearer"),
        "{head}"
    );
}
