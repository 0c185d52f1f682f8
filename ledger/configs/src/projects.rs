//! The user's projects, by the lists that their clients keep. The disk is not searched.

use std::{collections::BTreeSet, path::PathBuf};

use consent_launch::Machine;
use url::Url;

use super::{
    clients::{
        Base::{self, AppConfig, Home, Variable},
        CLAUDE_STATE, CODEX_HOME, COPILOT_HOME, GEMINI_HOME,
    },
    locate,
    source::ParsedFile,
};

/// Files, and the key at which each has a folder, a list of folders, or a map by folder.
const LISTS: [(Base, &str, Option<&str>); 9] = [
    (CLAUDE_STATE, ".claude.json", Some("projects")),
    (CODEX_HOME, "config.toml", Some("projects")),
    (GEMINI_HOME, ".gemini/projects.json", Some("projects")),
    (GEMINI_HOME, ".gemini/trustedFolders.json", None),
    (COPILOT_HOME, "config.json", Some("trustedFolders")),
    (COPILOT_HOME, "config.json", Some("trusted_folders")),
    // VS Code, and the editors that are made from it.
    (
        AppConfig,
        "*/User/workspaceStorage/*/workspace.json",
        Some("folder"),
    ),
    (
        Home,
        ".cursor/projects/*/.workspace-trusted",
        Some("workspacePath"),
    ),
    (
        Variable("XDG_DATA_HOME", Some(".local/share")),
        "opencode/storage/project/*.json",
        Some("worktree"),
    ),
];

/// The folders that any client has been used in and that still exist, and the current one.
pub fn projects(machine: &Machine) -> Vec<PathBuf> {
    let mut folders = vec![machine.cwd.clone()];
    for (base, pattern, key) in LISTS {
        // A file that cannot be read is reported if it is a config, and otherwise names no project.
        let files = locate::files(base, pattern, machine);
        for source in files.iter().filter_map(|file| ParsedFile::read(file).ok()) {
            let Some(list) = key.map_or(Some(&source.root), |key| source.root.get(key)) else {
                continue;
            };
            let keys = list.members().iter().map(|member| &*member.key);
            let texts = list.elements().iter().chain([list]);
            let written = keys.chain(texts.filter_map(|node| node.text()));
            folders.extend(written.filter_map(folder_of));
        }
    }
    let existing = folders.iter().filter(|folder| folder.is_dir());
    let real = BTreeSet::from_iter(existing.map(|folder| machine.real(folder)));
    Vec::from_iter(real.into_iter().filter(|it| machine.may_be_project(it)))
}

/// A folder on this machine, from its path or its `file:` URL.
fn folder_of(written: &str) -> Option<PathBuf> {
    if written.starts_with("file:") {
        return Url::parse(written).ok()?.to_file_path().ok();
    }
    Some(PathBuf::from(written)).filter(|path| path.is_absolute())
}
