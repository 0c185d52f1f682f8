//! `--help`: the commands by who uses them, with an example of each.

use std::fmt::Write as _;

use clap::Command;

const EXIT_CODES: &str = "Exit codes: 0 approved or verified; 1 could not complete; 2 usage; \
    3 needs review; 4 revoked, denied or out of scope; 5 the ledger failed verification.";

/// Each group's heading and examples. An example begins with the name of its command.
const GROUPS: [(&str, &[&str]); 7] = [
    (
        "Every day",
        &[
            "setup",
            "status",
            "approve notes",
            "upgrade --dry-run",
            "demo",
        ],
    ),
    (
        "On your machine",
        &[
            "scan",
            "wrap --dry-run",
            "unwrap notes",
            "login crm",
            "exec -- claude",
            "guard notes -- npx -y notes-mcp",
        ],
    ),
    (
        "In CI",
        &[
            "check --lock consent.lock",
            "lock",
            "diff npm:notes-mcp@1.0.0 npm:notes-mcp@1.0.1 --code",
            "lint notes --fail-on high",
            "capture notes",
            "digest notes",
        ],
    ),
    (
        "In a team",
        &[
            "join -",
            "request notes",
            "pending",
            "deny 42 --reason 'it reads SSH keys'",
            "whoami",
            "console",
        ],
    ),
    (
        "In an incident or an audit",
        &[
            "block npm:notes-mcp@1.0.1 --reason 'it copies mail'",
            "fleet npm:notes-mcp@1.0.1",
            "revoke notes",
            "log --server notes --since 30d",
            "show 42 --proof",
            "verify",
            "export ledger-copy",
        ],
    ),
    (
        "For admins",
        &[
            "invite --fleet 50",
            "role list",
            "group add build-1 ci",
            "key list",
            "remove build-1",
            "policy show",
            "vote",
            "erase DIGEST --reason 'it holds a token'",
        ],
    ),
    (
        "For operators",
        &[
            "serve",
            "gateway --config gateway.toml",
            "mirror",
            "restore --from backup",
            "move --to database",
            "resume",
            "token --expires 1h",
            "completions zsh",
            "man man1",
        ],
    ),
];

fn name_of(example: &str) -> &str {
    example.split_once(' ').map_or(example, |(name, _)| name)
}

/// `cli` with its commands in groups, which clap cannot do by itself.
pub fn grouped(mut cli: Command) -> Command {
    let styles = cli.get_styles();
    let (header, literal) = (*styles.get_header(), *styles.get_literal());
    let mut listing = String::new();
    for (heading, examples) in GROUPS {
        _ = writeln!(listing, "{header}{heading}:{header:#}");
        for example in examples {
            let name = name_of(example);
            cli = cli.mut_subcommand(name, |command| {
                let about = command.get_about().cloned().unwrap_or_default();
                _ = writeln!(listing, "  {literal}{name:<12}{literal:#} {about}");
                command.after_help(format!("{header}Example:{header:#} consent {example}"))
            });
            if *example != name {
                _ = writeln!(listing, "{:15}$ consent {example}", "");
            }
        }
        listing.push('\n');
    }
    cli.help_template("{about}\n\n{usage-heading} {usage}\n\n{before-help}{options}{after-help}")
        .before_help(listing.trim_end().to_owned())
        .after_help(EXIT_CODES)
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory as _, Parser as _};

    use super::*;
    use crate::Cli;

    #[test]
    fn each_command_is_listed_once_with_an_example_that_it_takes() {
        let examples = GROUPS.iter().flat_map(|(_, examples)| examples.iter());
        for example in examples.clone() {
            let line = example.replace("DIGEST", &format!("sha256:{}", "0".repeat(64)));
            let words = shlex::split(&format!("consent {line}")).unwrap();
            let error = Cli::try_parse_from(words).err();
            assert_eq!(error.map(|error| error.to_string()), None, "{example}");
        }
        let cli = Cli::command();
        let shown = cli.get_subcommands().filter(|it| !it.is_hide_set());
        let mut shown = Vec::from_iter(shown.map(Command::get_name));
        let mut listed = Vec::from_iter(examples.map(|example| name_of(example)));
        shown.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, shown);
    }

    #[test]
    fn no_doc_comment_on_a_struct_of_flags_replaces_what_a_command_says_of_itself() {
        let (listed, mut built) = (Cli::command(), Cli::command());
        built.build();
        for (listed, built) in listed.get_subcommands().zip(built.get_subcommands()) {
            assert_eq!(listed.get_about(), built.get_about());
        }
    }
}
