//! What a ledger, its clients and its auditors read from each other and from disk, and the HTTP
//! framing of a remote server.
#![no_main]

#[expect(dead_code, reason = "only the reader is fuzzed")]
#[path = "../../../ledger/server/src/store/scan.rs"]
mod scan;

#[expect(dead_code, reason = "only the reader is fuzzed")]
#[path = "../../../ledger/mcp/src/remote/events.rs"]
mod events;

#[expect(dead_code, reason = "only the reader is fuzzed")]
#[path = "../../../cli/team/ticket.rs"]
mod ticket;

mod exit;

use std::{fmt::Display, str::FromStr};

use consent_ledger::lockfile::Lock;
use consent_mcp::wire;
use consent_proof::{
    Digest, Principal, ServerName, Time, json,
    key::{PublicKey, Signature, SigningKey},
    log::{
        self, AddCheckpoint, Checkpoint, CosignerKey, Entry, Head, Proof,
        note::{self, Verifier},
        tile::{self, Tile},
    },
    lookup::{Answer, Caller, Exhibit, Purpose, Trust},
    state::State,
    statement::Signed,
    time,
    token::Token,
};

mod fault {
    pub use consent_mcp::remote::Fault;
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    canonical_form(bytes);
    statement(bytes);
    answer(bytes);
    proof_file(bytes);
    assert!(event_stream(bytes, 3) == event_stream(bytes, usize::MAX));
    _ = scan::decode(bytes);
    _ = tile::unbundle(bytes);
    _ = State::load(bytes);
    if let Some(entry) = Entry::from_bytes(bytes) {
        assert_eq!(entry.bytes(), bytes);
    }
    if let Ok(text) = str::from_utf8(bytes) {
        notes(text);
        words(text);
        _ = Token::open(text);
        _ = text.parse::<ticket::Ticket>();
        _ = ticket::only_certificates(text);
        _ = consent_ledger::keyfile::parse_public(text);
        _ = time::length(text);
        if let Ok(value) = text.parse() {
            let headers = [(ureq::http::header::WWW_AUTHENTICATE, value)];
            _ = consent_access::challenge::Challenge::of(&headers.into_iter().collect())
                .lacking_scopes();
        }
        _ = (log::claimed_origin(text), log::claimed_size(text));
        if let Ok(lock) = Lock::parse(text) {
            _ = lock.verify(Digest::ZERO, Time::default());
        }
    }
});

fn canonical_form(bytes: &[u8]) {
    if let Ok(value) = json::parse(bytes) {
        let canonical = json::canonical(&value);
        let again = json::parse(canonical.as_bytes()).unwrap();
        assert_eq!(json::canonical(&again), canonical);
    }
}

fn event_stream(bytes: &[u8], chunk_bytes: usize) -> Vec<events::Event> {
    let (mut reader, mut all) = (events::Events::default(), Vec::new());
    for mut chunk in bytes.chunks(chunk_bytes) {
        all.extend(std::iter::from_fn(|| reader.read(&mut chunk).unwrap()));
    }
    all
}

fn statement(bytes: &[u8]) {
    _ = Signed::parse_sent(bytes);
    if let Ok(signed) = Signed::parse(bytes) {
        let record = json::record(&signed);
        assert_eq!(serde_json::from_slice::<Signed>(&record).unwrap(), signed);
    }
}

/// The answer's own genesis is pinned, so that the checks go past the first.
fn answer(bytes: &[u8]) {
    let Ok(answer) = serde_json::from_slice::<Answer>(bytes) else {
        return;
    };
    let (Some(genesis), Some(leaf)) = (answer.anchor.authority.first(), &answer.server.leaf) else {
        return;
    };
    let trust = Trust::pin(genesis.record.entry.statement);
    let Ok(held) = trust.advance(&answer.anchor) else {
        return;
    };
    for (principal, person) in held.authority().people() {
        for key in person.keys.keys() {
            let caller = Caller {
                principal: principal.clone(),
                key: *key,
            };
            _ = trust.verify(
                &answer,
                &leaf.name,
                &caller,
                Purpose::Live,
                held.head().time,
            );
        }
    }
}

fn proof_file(bytes: &[u8]) {
    if let Ok(exhibit) = serde_json::from_slice::<Exhibit>(bytes)
        && let Some(genesis) = exhibit.anchor.authority.first()
    {
        _ = exhibit.verify(genesis.record.entry.statement);
    }
}

/// The text is also signed, as a fuzzer cannot forge its way to the parsers behind a signature.
fn notes(text: &str) {
    if !text.ends_with('\n') || text.starts_with('{') {
        return;
    }
    let key = SigningKey::from_bytes(&[1; 32]);
    let verifier = Verifier {
        name: "log".into(),
        key: PublicKey::of(&key),
    };
    let tree = Checkpoint {
        size: 1,
        root: Digest::ZERO,
    };
    let cosigner = CosignerKey::new("log", verifier.key).unwrap();
    _ = cosigner.find(text, "log", tree);
    for note in [text, &note::sign(text, "log", &key)] {
        _ = Head::open(note, &verifier);
        _ = Checkpoint::open(note, &verifier);
    }
}

fn words(text: &str) {
    fn reads_back<T: FromStr + Display + PartialEq>(text: &str) {
        if let Ok(value) = text.parse::<T>() {
            assert!(
                value
                    .to_string()
                    .parse()
                    .is_ok_and(|again: T| again == value)
            );
        }
    }
    reads_back::<AddCheckpoint>(text);
    reads_back::<CosignerKey>(text);
    reads_back::<Digest>(text);
    reads_back::<Principal>(text);
    reads_back::<Proof>(text);
    reads_back::<PublicKey>(text);
    reads_back::<ServerName>(text);
    reads_back::<Signature>(text);
    reads_back::<Tile>(text);
    reads_back::<Time>(text);
    reads_back::<Verifier>(text);
}
