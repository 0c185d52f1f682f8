//! The local files that a script loads, as far as its text tells.
//!
//! This reads no grammar. Finding too much only binds a file that sits beside the code.

use std::{
    collections::BTreeSet,
    fs::File,
    io::Read as _,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use super::{paths, text, tree::CODE};

/// Larger files are bundles, which load nothing beside them.
const MAX_BYTES: u64 = 8 << 20;
const JS_ENDINGS: [&str; 12] = [
    "",
    ".js",
    ".mjs",
    ".cjs",
    ".ts",
    ".tsx",
    ".mts",
    ".json",
    ".node",
    ".rb",
    "/index.js",
    "/index.ts",
];

/// The files that `file` loads. Paths are relative to `base`, and Python looks for modules in `top`.
pub(super) fn of(base: &Path, file: &Path, top: &Path) -> Vec<PathBuf> {
    let Some(source) = read(&base.join(file)) else {
        return Vec::new();
    };
    let folder = file.parent().unwrap_or(file);
    let mut found = of_source(base, &source, is_python(file, &source), folder, top);
    found.retain(|path| path != file);
    found
}

/// The files that `source` loads, as if it were a script in `folder`.
pub(super) fn of_source(
    base: &Path,
    source: &str,
    is_python: bool,
    folder: &Path,
    top: &Path,
) -> Vec<PathBuf> {
    let candidates = if is_python {
        let joined = joined_imports(source);
        source
            .lines()
            .chain(joined.iter().map(String::as_str))
            .flat_map(|line| python(line, folder, top))
            .collect()
    } else {
        by_path(source, folder)
    };
    let mut found: Vec<PathBuf> = candidates.iter().map(|path| paths::clean(path)).collect();
    found.sort();
    found.dedup();
    found.retain(|path| base.join(path).is_file());
    found
}

/// The missing files that Node would load in place of what `source` in `folder` requires.
pub(super) fn node_shadows(base: &Path, source: &str, folder: &Path) -> Vec<PathBuf> {
    const ORDER: [&str; 5] = ["", ".js", ".json", ".node", "/index.js"];
    let lines = source.lines().filter(|line| line.contains("require"));
    let words = lines
        .flat_map(quoted)
        .filter(|word| word.starts_with("./") || word.starts_with("../"));
    let shadows = words.flat_map(|word| {
        let tried = ORDER.map(|end| paths::clean(&folder.join(format!("{word}{end}"))));
        let missing = tried.iter().position(|path| base.join(path).is_file());
        tried.into_iter().take(missing.unwrap_or(0))
    });
    shadows.filter(|path| !base.join(path).exists()).collect()
}

/// The missing files in `top` that Python would load in place of what `statements` import.
pub(super) fn python_shadows(base: &Path, statements: &str, top: &Path) -> Vec<PathBuf> {
    let is_name =
        |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    let shadows = statements.lines().flat_map(modules).flat_map(|module| {
        let path = module
            .split('.')
            .next()
            .filter(is_name)
            .map(|name| top.join(name));
        path.into_iter()
            .flat_map(|path| [path.with_extension("py"), path.join("__init__.py")])
            .collect::<Vec<_>>()
    });
    shadows
        .map(|path| paths::clean(&path))
        .filter(|path| !base.join(path).exists())
        .collect()
}

/// A script's text; `None` for what is too large or is not text.
pub(super) fn read(path: &Path) -> Option<String> {
    let is_small = path
        .metadata()
        .is_ok_and(|meta| meta.is_file() && meta.len() <= MAX_BYTES);
    let mut file = File::open(is_small.then_some(path)?).ok()?;
    let mut bytes = Vec::new();
    file.by_ref().take(512).read_to_end(&mut bytes).ok()?;
    if bytes.contains(&0) && encoding_rs::Encoding::for_bom(&bytes).is_none() {
        return None;
    }
    file.read_to_end(&mut bytes).ok()?;
    Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

pub(super) fn is_python(file: &Path, source: &str) -> bool {
    let first = source.lines().next().unwrap_or_default();
    paths::extension(&text(file)) == "py" || first.starts_with("#!") && first.contains("python")
}

/// Each Python import as one line, though brackets or backslashes spread it over several.
fn joined_imports(source: &str) -> Vec<String> {
    let mut imports = Vec::new();
    let (mut joined, mut is_bracketed) = (String::new(), false);
    for line in source.lines() {
        let code = line.split('#').next().unwrap_or_default().trim();
        if code.starts_with("from ") {
            // Prose in a docstring may have begun one that never ends.
            joined.clear();
            is_bracketed = false;
        } else if joined.is_empty() && !code.starts_with("import ") {
            continue;
        }
        joined.push_str(code.trim_end_matches('\\'));
        joined.push(' ');
        is_bracketed = (is_bracketed || code.contains('(')) && !code.contains(')');
        if !is_bracketed && !code.ends_with('\\') {
            imports.push(std::mem::take(&mut joined));
        }
    }
    imports
}

/// The modules that a line of Python imports, with any leading dots.
pub(super) fn modules(line: &str) -> Vec<String> {
    let names = |list: &str| -> Vec<String> {
        let first_words = list
            .split(',')
            .filter_map(|item| item.trim_matches([' ', '(', ')']).split([' ', '#']).next());
        first_words
            .filter(|name| !name.is_empty())
            .map(Into::into)
            .collect()
    };
    let statements = line.split([';', ':']).map(str::trim);
    (statements.flat_map(|statement| {
        let from = statement
            .strip_prefix("from ")
            .and_then(|rest| rest.split_once(" import"));
        match (from, statement.strip_prefix("import ")) {
            (Some((module, list)), _) => {
                let module = module.trim();
                let dot = if module.ends_with('.') { "" } else { "." };
                let members = names(list)
                    .into_iter()
                    .map(|name| format!("{module}{dot}{name}"));
                members.chain([module.into()]).collect()
            }
            (None, Some(list)) => names(list),
            (None, None) => Vec::new(),
        }
    }))
    .collect()
}

fn python(line: &str, folder: &Path, top: &Path) -> Vec<PathBuf> {
    let mut candidates = Vec::new();
    for module in modules(line) {
        let name = module.trim_start_matches('.');
        let mut path = match module.len() - name.len() {
            0 => top.to_owned(),
            dots => folder.join("../".repeat(dots - 1)),
        };
        for part in name.split('.').filter(|part| !part.is_empty()) {
            path.push(part);
            candidates.extend([path.with_extension("py"), path.join("__init__.py")]);
        }
    }
    candidates
}

/// Each word that could be a path from the script's folder: a JavaScript import, a shell's `source`,
/// a wrapper's `python -m`.
fn by_path(source: &str, folder: &Path) -> Vec<PathBuf> {
    let mut candidates = Vec::new();
    let mut is_continued = false;
    for line in source.lines() {
        let loads = line.contains("require") || line.contains("import") || line.contains("from");
        // A formatter moves a long path to the line after its `require(`.
        let imports = loads || is_continued;
        is_continued = loads && line.trim_end().ends_with('(');
        if line.contains("python")
            && let Some(module) = line
                .split_whitespace()
                .skip_while(|word| *word != "-m")
                .nth(1)
        {
            let module = module.trim_matches(['"', '\'', ';']);
            candidates.extend(python(&format!("import {module}.__main__"), folder, folder));
        }
        if !line.contains('.') {
            continue;
        }
        let is_edge = |c: char| c.is_whitespace() || "\"'`(){};,=".contains(c);
        for word in line.split(is_edge).filter(|word| word.len() < 256) {
            if imports && (word.starts_with("./") || word.starts_with("../")) {
                // TypeScript names a `.ts` file by the `.js` that it will become.
                let stems = [Some(word), word.strip_suffix(".js")].into_iter().flatten();
                candidates
                    .extend(stems.flat_map(|stem| {
                        JS_ENDINGS.map(|end| folder.join(format!("{stem}{end}")))
                    }));
            } else if has_ending_of_code(word) {
                let after_variable = word.strip_prefix('$').and_then(|rest| rest.split_once('/'));
                let path = after_variable.map_or(word, |(_, path)| path);
                candidates.push(folder.join(path.trim_start_matches('/')));
            }
        }
    }
    candidates
}

/// The lines of Python `source` that may import something, for a second reading that is quick.
pub(super) fn python_statements(source: &str) -> String {
    let lines = source
        .lines()
        .filter(|line| line.contains("import"))
        .map(String::from);
    Vec::from_iter(lines.chain(joined_imports(source))).join("\n")
}

/// This is asked of each word of each source, so the list is not searched from its start.
fn has_ending_of_code(word: &str) -> bool {
    static ENDINGS: LazyLock<BTreeSet<&str>> = LazyLock::new(|| CODE.split(' ').collect());
    word.contains('.') && ENDINGS.contains(paths::extension(word).as_str())
}

/// The text between quotes on `line`.
fn quoted(line: &str) -> impl Iterator<Item = &str> {
    line.split(['"', '\'']).skip(1).step_by(2)
}

/// Each quoted path with the ending of code, from each of `folders`: what a spawn or a loader takes.
pub(super) fn named(source: &str, folders: &[&Path]) -> BTreeSet<PathBuf> {
    let words = source
        .lines()
        .flat_map(quoted)
        .flat_map(str::split_whitespace);
    let paths = words.filter(|word| word.len() < 256 && has_ending_of_code(word));
    paths
        .flat_map(|word| {
            folders
                .iter()
                .map(move |folder| paths::clean(&folder.join(word)))
        })
        .collect()
}

/// The packages that JavaScript `source` imports by name.
pub(super) fn packages(source: &str) -> BTreeSet<String> {
    let loads =
        |line: &&str| line.contains("require") || line.contains("import") || line.contains("from");
    let is_name = |word: &&str| {
        word.len() < 256
            && word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '@')
            && word
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "@/._-".contains(c))
    };
    let names = source
        .lines()
        .filter(loads)
        .flat_map(quoted)
        .filter(is_name);
    let package = |name: &str| {
        Vec::from_iter(name.split('/').take(1 + usize::from(name.starts_with('@')))).join("/")
    };
    names.map(package).collect()
}

/// The folders that Python `source` in `folder` may add to `sys.path`.
pub(super) fn added_to_sys_path(source: &str, folder: &Path) -> Vec<PathBuf> {
    let mut added = Vec::new();
    for line in source.lines().filter(|line| line.contains("sys.path")) {
        let named = PathBuf::from_iter(quoted(line));
        added.extend(["", "..", "../.."].map(|up| paths::clean(&folder.join(up).join(&named))));
    }
    added
}

/// Whether `source` loads a `.env` file through one of the usual libraries.
pub(super) fn reads_dotenv(source: &str) -> bool {
    source.lines().any(|line| {
        let imports = line.contains("import") || line.contains("require(");
        imports && line.contains("dotenv")
            || line.contains("loadEnvFile(")
            || line.contains("env_file") && quoted(line).any(|word| word == ".env")
    })
}
