//! Clients' config files, with the commands, env files and scripts that they name. Nothing is started.
//!
//! The first byte picks the file's name, and with it the client and the syntax.
#![no_main]

mod machine;

use std::fs;

use consent_configs as config;
use consent_proof::Digest;
use consent_verdict::subject::launch::{Choices, Salt, Sealer};
use machine::{machine, write};

const NAMES: [&str; 10] = [
    ".mcp.json",
    ".vscode/mcp.json",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".zed/settings.json",
    "opencode.jsonc",
    ".codex/config.toml",
    ".config/goose/config.yaml",
    ".continue/config.yaml",
    ".claude.json",
];
/// Each gets what follows the input's first NUL.
const NAMED: [&str; 3] = [".env", "server.js", "server.py"];

/// Stands in for Argon2id.
struct Quick;

impl Sealer for Quick {
    fn seal(&self, salt: Salt, secret: &str) -> String {
        Digest::of_parts(&[&salt.0, secret.as_bytes()]).hex()
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((choice, bytes)) = bytes.split_first() else {
        return;
    };
    let mut parts = bytes.splitn(2, |byte| *byte == 0);
    let name = NAMES[usize::from(*choice) % NAMES.len()];
    let path = write(name, parts.next().unwrap_or_default());
    let named = parts.next().unwrap_or_default();
    NAMED.iter().for_each(|name| _ = write(name, named));
    let machine = machine();
    let entries = config::read(&path, &machine).entries;
    for live in entries
        .iter()
        .filter_map(|entry| entry.launch.as_ref().ok())
    {
        let recorded = live.record(&Choices::default(), &Quick);
        let mut live = live.clone();
        live.measure([&recorded]).unwrap();
        let mut differences = recorded.differences(&live.identity(), &live, &Quick);
        // A floating version matches nothing until a registry has been asked.
        differences.retain(|path| path != "package.version");
        assert!(
            differences.is_empty(),
            "a launch differs from its own record: {differences:?}"
        );
    }
    fs::remove_file(path).unwrap();
});
