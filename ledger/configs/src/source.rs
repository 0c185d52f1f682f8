//! A config file's text, and its way back to the same bytes.

use std::{
    fs::File,
    io::{self, Read as _},
    path::{Path, PathBuf},
};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::{Problem, plist};
use crate::document::{Fault, Format, Node};

const MAX_BYTES: u64 = 64 << 20;

/// A file that has been read and parsed.
pub(super) struct ParsedFile {
    pub path: PathBuf,
    pub format: Format,
    pub text: String,
    pub root: Node,
    /// The encoding that a byte-order mark announced.
    marked: Option<&'static Encoding>,
    line_ends: Vec<usize>,
}

impl ParsedFile {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        Self::read_part(path, plist::CODEX_CONFIG)
    }

    /// The same, but of a property list that holds whole files, the one under `key`.
    pub fn read_part(path: &Path, key: &str) -> Result<Self, Problem> {
        let bytes = read(path)
            .map_err(|error| Problem::new(path, None, format!("could not be read: {error}")))?;
        if bytes.starts_with(b"PK\x03\x04") {
            return Err(Problem::new(
                path,
                None,
                "it is an archive; unpack it, and name that folder",
            ));
        }
        if plist::is_plist(path) {
            let (format, text) =
                plist::settings(&bytes, key).map_err(|cause| Problem::new(path, None, cause))?;
            return Self {
                format,
                ..Self::unparsed(path, text, None)
            }
            .parsed();
        }
        let (text, _, damaged) = UTF_8.decode(&bytes);
        let marked = Encoding::for_bom(&bytes).map(|(encoding, _)| encoding);
        let source = Self::unparsed(path, text.into_owned(), marked);
        let cause = "it is not UTF-8, nor UTF-16 with a byte-order mark; save it as UTF-8";
        match (source.format.part(&source.text))
            .find(|c| c == '\0' || damaged && c == char::REPLACEMENT_CHARACTER)
        {
            Some(at) => Err(source.problem(Fault::new(at, cause))),
            None => source.parsed(),
        }
    }

    /// The JSON that the variable `name` holds.
    pub fn of_variable(name: &str, text: String) -> Result<Self, Problem> {
        Self::unparsed(Path::new(&format!("${name}")), text, None).parsed()
    }

    /// The same file with another text.
    pub fn edited(&self, text: String) -> Result<Self, Problem> {
        Self::unparsed(&self.path, text, self.marked).parsed()
    }

    fn unparsed(path: &Path, text: String, marked: Option<&'static Encoding>) -> Self {
        Self {
            path: path.into(),
            format: Format::of(path),
            line_ends: text.match_indices('\n').map(|(at, _)| at).collect(),
            root: Node::default(),
            text,
            marked,
        }
    }

    fn parsed(mut self) -> Result<Self, Problem> {
        // An editor puts up with a fault in its settings, so one counts only where it could hide a server.
        let may_hide = |text: String| {
            ["mcp", "servers", "plugins", "\\u"]
                .iter()
                .any(|word| text.contains(word))
        };
        match self.format.parse(&self.text) {
            Ok(root) => self.root = root,
            Err(_) if is_general(&self.path) && !may_hide(self.text.to_ascii_lowercase()) => {}
            Err(fault) => return Err(self.problem(fault)),
        }
        Ok(self)
    }

    pub fn line(&self, at: usize) -> usize {
        1 + self.line_ends.partition_point(|end| *end < at)
    }

    /// The line that holds the byte `at`, without its ending.
    pub fn line_around(&self, at: usize) -> std::ops::Range<usize> {
        let index = self.line(at) - 1;
        let before = index
            .checked_sub(1)
            .and_then(|index| self.line_ends.get(index));
        let end = self
            .line_ends
            .get(index)
            .map_or(self.text.len(), |end| *end);
        let has_return = self
            .text
            .get(..end)
            .is_some_and(|text| text.ends_with('\r'));
        before.map_or(0, |end| end + 1)..end - usize::from(has_return)
    }

    pub fn problem(&self, fault: Fault) -> Problem {
        Problem::new(&self.path, Some(self.line(fault.at)), fault.cause)
    }

    /// The text in the encoding that it came in.
    pub fn bytes(&self) -> Vec<u8> {
        let text = self.marked.map_or("", |_| "\u{feff}").to_owned() + &self.text;
        match self.marked {
            Some(encoding) if encoding == UTF_16LE => {
                text.encode_utf16().flat_map(u16::to_le_bytes).collect()
            }
            Some(encoding) if encoding == UTF_16BE => {
                text.encode_utf16().flat_map(u16::to_be_bytes).collect()
            }
            _ => text.into_bytes(),
        }
    }
}

/// Whether `path` is a file of general settings, most of which have nothing to do with MCP.
pub(super) fn is_general(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name == "settings.json"
        || name.ends_with("devcontainer.json")
        || name.ends_with(".code-workspace")
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other("it is over the limit of 64 MiB");
    let meta = path.metadata()?;
    if !meta.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    if meta.len() > MAX_BYTES {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
