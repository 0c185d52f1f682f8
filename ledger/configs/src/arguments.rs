//! What a client's own command line adds to the configs that are found for it.

use std::path::{Path, PathBuf};

use consent_launch::{Machine, listed};

use self::Effect::{Agents, File, FileOrText, Folder, Profile, Settings, Unchecked, UncheckedWith};
use super::{CLIENTS, clients::CODEX_HOME, locate, source::ParsedFile};

/// The flag with which Claude Code is given any number of further configs.
const CONFIGS_FLAG: &str = "--mcp-config";
/// The programs that take the folder to work in with no flag.
const OPENERS: &str = "code code-insiders cursor windsurf zed opencode";

/// What a flag's value is to its client.
#[derive(Clone, Copy)]
enum Effect {
    /// A further config, or a plugin's folder.
    File,
    /// The same after `@`, and otherwise a config's text.
    FileOrText,
    /// A folder whose agents are loaded.
    Agents,
    /// The name of a further config in Codex's folder.
    Profile,
    /// Further settings of Claude Code, as a file or as text.
    Settings,
    /// The folder to work in.
    Folder,
    /// A server, or another place for configs.
    Unchecked,
    /// The same, if it has this word.
    UncheckedWith(&'static str),
}

/// Programs, and their flags that bear on which servers start.
const FLAGS: [(&str, &str, Effect); 19] = [
    ("claude claude-code", "--settings", Settings),
    (
        "claude claude-code copilot cursor-agent",
        "--plugin-dir",
        File,
    ),
    ("claude claude-code", "--plugin-url", Unchecked),
    ("claude claude-code", "--add-dir", Agents),
    ("copilot", "--additional-mcp-config", FileOrText),
    ("copilot", "--config-dir", Unchecked),
    ("amp", "--settings-file", File),
    (
        "claude claude-code",
        "--agents",
        UncheckedWith("mcpServers"),
    ),
    ("codex", "-c --config", UncheckedWith("mcp_servers")),
    ("codex", "-p --profile", Profile),
    ("codex", "-C --cd", Folder),
    ("opencode", "--dir", Folder),
    ("cursor-agent", "--workspace", Folder),
    (
        "code code-insiders cursor windsurf zed",
        "--add-mcp --user-data-dir",
        Unchecked,
    ),
    ("cline", "--config --data-dir", Unchecked),
    ("cn", "--config", File),
    ("cn", "--mcp", Unchecked),
    ("goose", "--recipe --sub-recipe --with-extension", Unchecked),
    (
        "goose",
        "--with-remote-extension --with-streamable-http-extension",
        Unchecked,
    ),
];

/// The further configs that the client started by `command` would read.
///
/// It is an error, which quotes no value, if `command` could bring a server that no file here shows.
pub fn named_by(command: &[String], machine: &Machine) -> Result<Vec<PathBuf>, String> {
    let mut files = listed_configs(command)?;
    // The client may stand behind `env` or a package runner.
    let is_client = |name: &str| FLAGS.iter().any(|(programs, ..)| listed(programs, name));
    let client = command.iter().position(|word| is_client(program(word)));
    let (before, rest) = command.split_at(client.unwrap_or(command.len()));
    let mut assigned = before
        .iter()
        .filter_map(|word| Some(word.split_once('=')?.0));
    if let Some(name) = assigned.find(|name| moves_configs(name)) {
        return Err(format!(
            "{name} changes the client's configs; set it before `consent exec`"
        ));
    }
    let Some((name, args)) = rest.split_first() else {
        return Ok(files);
    };
    let name = program(name);
    let stays = |folder: &str| {
        let folder = machine.cwd.join(folder);
        if folder.is_dir() && machine.real(&folder) != machine.real(&machine.cwd) {
            return Err(format!(
                "{name} is given another folder to work in; run `consent exec` there"
            ));
        }
        Ok(())
    };
    if listed(OPENERS, name) {
        args.iter().try_for_each(|arg| stays(arg))?;
        files.extend(
            args.iter()
                .filter(|arg| arg.ends_with(".code-workspace"))
                .map(PathBuf::from),
        );
    }
    for (_, flags, effect) in FLAGS.iter().filter(|(programs, ..)| listed(programs, name)) {
        for (flag, value) in flags.split(' ').flat_map(|flag| values(flag, args)) {
            match effect {
                File => files.push(value.into()),
                FileOrText if value.starts_with('@') => {
                    files.extend(value.get(1..).map(PathBuf::from))
                }
                Agents => files.extend(locate::matching(
                    &machine.cwd.join(value),
                    ".claude/agents/**/*.md",
                )),
                Profile => files.extend(
                    (locate::starts(CODEX_HOME, machine).iter())
                        .map(|folder| folder.join(format!("{value}.config.toml")))
                        .filter(|file| has_servers(file)),
                ),
                Folder => stays(value)?,
                UncheckedWith(word) if !value.contains(word) => {}
                Settings if !bear_on_servers(value, machine) => {}
                FileOrText | Settings | Unchecked | UncheckedWith(_) => {
                    return Err(format!(
                        "{name}'s {flag} can bring servers that cannot be checked; put them in its usual config"
                    ));
                }
            }
        }
    }
    Ok(files)
}

/// The ids of the clients whose configs `command` reads, if that is known. An editor's extensions
/// are clients too, and a script may start any.
pub fn started_by(command: &[String]) -> Option<&'static [&'static str]> {
    let is_before = |word: &&String| listed("env npx bunx pnpx -y --yes", program(word));
    let mut words = command
        .iter()
        .filter(|word| word.starts_with('-') || !word.contains('='));
    Some(match program(words.find(|word| !is_before(word))?) {
        "claude" | "claude-code" => &["claude-code"],
        "codex" => &["codex"],
        "gemini" | "gemini-cli" => &["gemini"],
        "opencode" | "opencode-ai" => &["opencode"],
        "copilot" => &["copilot", "vscode-copilot"],
        _ => return None,
    })
}

/// The program that `word` names, without its folder, version or ending.
fn program(word: &str) -> &str {
    let name = match Path::new(word).file_name().and_then(|name| name.to_str()) {
        Some(name) if !word.contains('=') => name,
        _ => "",
    };
    name.split(['@', '.']).next().unwrap_or(name)
}

/// Whether there is a profile at `file` that lists servers, or cannot be read.
fn has_servers(file: &Path) -> bool {
    file.exists()
        && !ParsedFile::read(file).is_ok_and(|source| source.root.get("mcp_servers").is_none())
}

/// Whether Claude Code's `settings` bring plugins or approve a server's tools, or cannot be read.
fn bear_on_servers(settings: &str, machine: &Machine) -> bool {
    let source = match settings.trim_start().starts_with('{') {
        true => ParsedFile::of_variable("settings", settings.into()),
        false => ParsedFile::read(&machine.cwd.join(settings)),
    };
    let Ok(ParsedFile { root, .. }) = source else {
        return true;
    };
    let is_for_plugins =
        |key: &str| listed("enabledPlugins extraKnownMarketplaces pluginConfigs", key);
    root.members()
        .iter()
        .any(|member| is_for_plugins(&member.key))
        || root
            .texts_at("permissions.allow")
            .any(|rule| rule.starts_with("mcp") || rule == "*")
}

fn moves_configs(name: &str) -> bool {
    listed(
        "HOME USERPROFILE XDG_CONFIG_HOME APPDATA CLAUDE_CODE_PLUGIN_CACHE_DIR",
        name,
    ) || CLIENTS.iter().any(|client| client.reads_variable(name))
}

/// Each value of `flag`, given as `--flag V`, `--flag=V` or `-fV`.
fn values<'a>(flag: &'a str, args: &'a [String]) -> impl Iterator<Item = (&'a str, &'a str)> {
    args.iter().enumerate().filter_map(move |(at, arg)| {
        let value = match arg.strip_prefix(flag)? {
            "" => args.get(at + 1)?,
            rest => rest
                .strip_prefix('=')
                .or((flag.len() == 2).then_some(rest))?,
        };
        Some((flag, value))
    })
}

fn listed_configs(args: &[String]) -> Result<Vec<PathBuf>, String> {
    let (mut files, mut is_listing) = (Vec::new(), false);
    for arg in args {
        let joined = arg
            .strip_prefix(CONFIGS_FLAG)
            .and_then(|rest| rest.strip_prefix('='));
        let file = joined.or(Some(&**arg).filter(|arg| is_listing && !arg.starts_with('-')));
        if file.is_some_and(|file| file.trim_start().starts_with('{')) {
            return Err(format!(
                "a config given as text cannot be checked; give {CONFIGS_FLAG} a file"
            ));
        }
        is_listing = arg == CONFIGS_FLAG || file.is_some();
        files.extend(file.map(PathBuf::from));
    }
    Ok(files)
}
