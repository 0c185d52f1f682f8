//! Paths as launches write them, which may be those of another system.

use std::path::{Component, Path, PathBuf};

/// A path as text.
pub fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// Whether `path` is absolute on any system.
pub(super) fn is_absolute(path: &str) -> bool {
    matches!(
        path.as_bytes(),
        [b'/' | b'\\', ..] | [_, b':', b'/' | b'\\', ..]
    )
}

/// Whether `command` is a name to look up in `PATH`.
pub(super) fn is_bare(command: &str) -> bool {
    !command.contains(['/', '\\'])
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// The lower-case text after the last dot of the file's name.
pub(super) fn extension(path: &str) -> String {
    let (_, extension) = file_name(path).rsplit_once('.').unwrap_or_default();
    extension.to_ascii_lowercase()
}

/// What a program is known as: `C:\Python\Python3.12.exe` is `python`.
pub fn tool_name(command: &str) -> String {
    let name = file_name(command).to_ascii_lowercase();
    let stem = [".exe", ".cmd"]
        .iter()
        .find_map(|end| name.strip_suffix(end));
    let is_version = |c: char| c.is_ascii_digit() || c == '.';
    stem.unwrap_or(&name).trim_end_matches(is_version).into()
}

/// `path` without `.` and inner `..`, by its text alone.
pub(super) fn clean(path: &Path) -> PathBuf {
    let mut cleaned = PathBuf::new();
    for component in path.components() {
        match (component, cleaned.components().next_back()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => _ = cleaned.pop(),
            _ => cleaned.push(component),
        }
    }
    cleaned
}

/// How a record names `folder` as a root.
pub(super) fn root_name(folder: &Path) -> String {
    match text(&clean(folder)).trim_end_matches('/') {
        "" if folder.is_relative() => "./".into(),
        name => format!("{name}/"),
    }
}
