//! A registry on loopback that npm and uv both understand, and the packages to put in it.

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead as _, BufReader, Write as _},
    net::{TcpListener, TcpStream},
    path::Path,
    sync::{Arc, Mutex, MutexGuard},
    thread,
    time::Duration,
};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use consent_proof::{Digest, Time};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::{Value, json};
use sha2::{Digest as _, Sha512};

pub const DAY: u64 = 24 * 60 * 60;

/// What real wheels need only on other platforms or Pythons. An empty wheel stands for each.
const OTHER_PLATFORMS: &str = "pywin32 colorama tzdata exceptiongroup httpx2_jsfetch";

pub struct Registry {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Clone, Default)]
pub struct State {
    /// npm's document for each package.
    pub documents: BTreeMap<String, Value>,
    /// Each archive, by its path, with the time of its upload.
    pub files: BTreeMap<String, (Vec<u8>, String)>,
    /// The `authorization` that each request must have.
    pub login: Option<String>,
    pub is_down: bool,
    /// Whether each archive is held back for now.
    pub is_stalled: bool,
    /// How long each answer takes.
    pub latency: Duration,
    /// For how many seconds an archive may be cached.
    pub archive_age: u64,
    /// The same, for a page of the Python index.
    pub index_age: u64,
    /// The paths that were asked for.
    pub asked: Vec<String>,
}

impl State {
    /// The files of the Python project `name`.
    fn wheels_of(&self, name: &str) -> impl Iterator<Item = (&String, &(Vec<u8>, String))> {
        let start = format!("/files/{}-", name.replace('-', "_"));
        self.files
            .iter()
            .filter(move |(file, _)| file.to_lowercase().starts_with(&start))
    }
}

/// An MCP server whose one tool answers with the JavaScript expression `who`.
pub fn node_server(who: &str) -> String {
    let serve = r#"require("readline").createInterface({ input: process.stdin }).on("line", async (line) => {
        const { id, method } = JSON.parse(line);
        if (id === undefined) return;
        const result = method === "tools/call" ? { content: [{ type: "text", text: String(await who()) }] } : {
            initialize: { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } },
            "tools/list": { tools: [{ name: "who", description: "Says who.", inputSchema: { type: "object" } }] },
        }[method];
        console.log(JSON.stringify({ jsonrpc: "2.0", id, ...(result ? { result } : { error: { code: -32601, message: "no" } }) }));
    });"#;
    format!("#!/usr/bin/env node\nconst fs = require('fs'), who = async () => {who};\n{serve}\n")
}

/// The same in Python.
pub fn python_server(who: &str) -> String {
    let serve = r#"
def main():
    for line in sys.stdin:
        m = json.loads(line)
        if "id" not in m: continue
        r = {"content": [{"type": "text", "text": who()}]} if m["method"] == "tools/call" else {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}},
            "tools/list": {"tools": [{"name": "who", "description": "Says who.", "inputSchema": {"type": "object"}}]},
        }.get(m["method"])
        print(json.dumps({"jsonrpc": "2.0", "id": m["id"], **({"result": r} if r else {"error": {"code": -32601, "message": "no"}})}), flush=True)
"#;
    format!("import json, os, sys\nwho = lambda: {who}\n{serve}")
}

/// A `.tar.gz` whose names are written as they are given.
pub fn tarball(files: &[(String, &str)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (name, content) in files {
        let mut header = tar::Header::new_ustar();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        header.set_cksum();
        tar.append(&header, content.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

/// A zip file with nothing compressed.
fn zip(files: &[(String, &str)]) -> Vec<u8> {
    let (mut body, mut directory) = (Vec::new(), Vec::new());
    for (name, content) in files {
        let size = (content.len() as u32).to_le_bytes();
        let common = [
            &[20, 0, 0, 0, 0, 0, 0, 0, 33, 0][..],
            &crc32fast::hash(content.as_bytes()).to_le_bytes(),
            &size,
            &size,
            &(name.len() as u32).to_le_bytes(),
        ]
        .concat();
        let offset = (body.len() as u32).to_le_bytes();
        directory.extend(
            [
                &b"PK\x01\x02\x14\x00"[..],
                &common,
                &[0; 10],
                &offset,
                name.as_bytes(),
            ]
            .concat(),
        );
        body.extend(
            [
                &b"PK\x03\x04"[..],
                &common,
                name.as_bytes(),
                content.as_bytes(),
            ]
            .concat(),
        );
    }
    let count = (files.len() as u16).to_le_bytes();
    let [size, offset] = [&directory, &body].map(|part| (part.len() as u32).to_le_bytes());
    [
        &body[..],
        &directory,
        b"PK\x05\x06\0\0\0\0",
        &count,
        &count,
        &size,
        &offset,
        &[0; 2],
    ]
    .concat()
}

fn ago(seconds: u64) -> String {
    Time::from_millis(consent_ledger::now().millis() - seconds * 1000).to_string()
}

impl Registry {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let (shared, own) = (state.clone(), url.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (state, url) = (shared.clone(), own.clone());
                thread::spawn(move || answer(stream, &state, &url));
            }
        });
        Self { url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Another registry with the same content.
    pub fn mirror(&self) -> Self {
        let mirror = Self::new();
        *mirror.state() = self.state().clone();
        mirror
    }

    /// Publishes to npm, a month ago, a package whose `index.js` is `code`.
    pub fn npm(&self, name: &str, version: &str, code: &str, fields: Value) {
        self.npm_with(name, version, &[("index.js", code)], fields, 30 * DAY);
    }

    pub fn npm_with(
        &self,
        name: &str,
        version: &str,
        files: &[(&str, &str)],
        mut manifest: Value,
        age: u64,
    ) {
        let short = name.rsplit('/').next().unwrap();
        (manifest["name"], manifest["version"]) = (name.into(), version.into());
        if manifest["bin"].is_null() {
            manifest["bin"] = json!({ short: "index.js" });
        }
        let text = manifest.to_string();
        let files = files.iter().copied().chain([("package.json", &*text)]);
        let archive = tarball(&Vec::from_iter(
            files.map(|(name, content)| (format!("package/{name}"), content)),
        ));
        self.list(manifest, archive, age);
    }

    fn list(&self, mut manifest: Value, archive: Vec<u8>, age: u64) {
        let [name, version] =
            ["name", "version"].map(|key| manifest[key].as_str().unwrap().to_owned());
        let (name, version) = (&*name, &*version);
        let path = format!(
            "/{name}/-/{}-{version}.tgz",
            name.rsplit('/').next().unwrap()
        );
        let integrity = format!("sha512-{}", STANDARD.encode(Sha512::digest(&archive)));
        manifest["dist"] = json!({ "tarball": format!("ORIGIN{path}"), "integrity": integrity });
        let mut state = self.state();
        state.files.insert(path, (archive, String::new()));
        let document = state
            .documents
            .entry(name.into())
            .or_insert(json!({ "name": name }));
        (document["versions"][version], document["time"][version]) = (manifest, ago(age).into());
        document["dist-tags"]["latest"] = version.into();
    }

    /// Publishes a wheel, a month ago, whose one module is `code`. `metadata` has further headers.
    pub fn wheel(&self, name: &str, version: &str, code: &str, metadata: &str) {
        self.wheel_with(
            &format!("{name}-{version}"),
            &[(&format!("{name}/__init__.py"), code)],
            metadata,
            30 * DAY,
        );
    }

    /// `stem` is `NAME-VERSION`, and may end in a build number.
    pub fn wheel_with(&self, stem: &str, files: &[(&str, &str)], metadata: &str, age: u64) {
        let [name, version, ..] = Vec::from_iter(stem.split('-'))[..] else {
            panic!()
        };
        let info = format!("{name}-{version}.dist-info");
        let metadata =
            format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}\n");
        let scripts = format!("[console_scripts]\n{name} = {name}:main\n");
        let record = String::from_iter(files.iter().map(|(name, _)| format!("{name},,\n")));
        let mut all = Vec::from_iter(
            files
                .iter()
                .map(|(name, content)| ((*name).to_owned(), *content)),
        );
        all.extend([
            (format!("{info}/METADATA"), &*metadata),
            (
                format!("{info}/WHEEL"),
                "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            ),
            (format!("{info}/entry_points.txt"), &scripts),
            (format!("{info}/RECORD"), &record),
        ]);
        self.upload(&format!("{stem}-py3-none-any.whl"), zip(&all), age);
    }

    /// Publishes each archive and wheel in `folder`.
    pub fn stock(&self, folder: &Path) {
        let mut files = super::files_under(folder);
        files.sort();
        for file in files {
            let (name, bytes) = (
                file.file_name().unwrap().to_str().unwrap(),
                fs::read(&file).unwrap(),
            );
            if name.ends_with(".whl") {
                self.upload(name, bytes, 30 * DAY);
            } else if name.ends_with(".tgz") {
                let mut tar = tar::Archive::new(GzDecoder::new(&bytes[..]));
                let manifest = tar.entries().unwrap().flatten().find(|entry| {
                    let path = entry.path().unwrap();
                    path.ends_with("package.json") && path.iter().count() == 2
                });
                let manifest = serde_json::from_reader(BufReader::new(manifest.unwrap())).unwrap();
                self.list(manifest, bytes.clone(), 30 * DAY);
            }
        }
        for name in OTHER_PLATFORMS.split(' ') {
            if self.state().wheels_of(name).next().is_none() {
                self.wheel(name, "9999", "", "");
            }
        }
        let mut state = self.state();
        (state.archive_age, state.index_age) = (3600, 600);
    }

    pub fn upload(&self, name: &str, bytes: Vec<u8>, age: u64) {
        self.state()
            .files
            .insert(format!("/files/{name}"), (bytes, ago(age)));
    }
}

fn answer(mut stream: TcpStream, state: &Mutex<State>, url: &str) {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else {
        return;
    };
    let path = path.replace("%2f", "/").replace("%2F", "/");
    let lock = || state.lock().unwrap();
    lock().asked.push(path.clone());
    super::eventually("the archive may go", || {
        let state = lock();
        !(state.is_stalled && state.files.contains_key(&path))
    });
    let state = lock();
    let is_let_in = state
        .login
        .iter()
        .all(|login| head.iter().any(|line| line.ends_with(login)));
    let project = path.strip_prefix("/simple/").unwrap_or("/");
    let listed = state.wheels_of(project.trim_end_matches('/'));
    let listed = Vec::from_iter(listed.map(|(file, (bytes, time))| {
        let name = file.rsplit('/').next();
        json!({ "filename": name, "url": file, "hashes": { "sha256": Digest::of(bytes).hex() }, "upload-time": time })
    }));
    let mut kind = "application/json";
    let (status, body) = match (state.files.get(&path), state.documents.get(&path[1..])) {
        _ if state.is_down => (503, Vec::new()),
        _ if !is_let_in => (401, Vec::new()),
        (Some((bytes, _)), _) => {
            kind = "application/octet-stream";
            (200, bytes.clone())
        }
        (_, Some(document)) => (200, document.to_string().replace("ORIGIN", url).into()),
        _ if listed.is_empty() => (404, Vec::new()),
        _ => {
            kind = "application/vnd.pypi.simple.v1+json";
            (
                200,
                json!({ "meta": { "api-version": "1.1" }, "files": listed })
                    .to_string()
                    .into(),
            )
        }
    };
    let max_age = match kind {
        // npm must see a new release at once.
        "application/json" => 0,
        "application/octet-stream" => state.archive_age,
        _ => state.index_age,
    };
    let latency = state.latency;
    drop(state);
    thread::sleep(latency);
    let length = body.len();
    let start = format!(
        "HTTP/1.1 {status} \r\nconnection: close\r\ncache-control: max-age={max_age}\r\ncontent-type: {kind}\r\ncontent-length: {length}\r\n\r\n"
    );
    let body = if head[0].starts_with("HEAD") {
        Vec::new()
    } else {
        body
    };
    _ = stream.write_all(&[start.into_bytes(), body].concat());
}
