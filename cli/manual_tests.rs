//! The manual agrees with the commands, and with itself.

use std::{
    fs,
    path::{Path, PathBuf},
};

use clap::{CommandFactory as _, Parser as _, error::ErrorKind};

use crate::Cli;

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    let docs = fs::read_dir(root.join("docs/reference"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let paths = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths
        .chain(["README.md", "CHANGELOG.md", "docs/guide.md"].map(|name| root.join(name)))
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

#[test]
fn each_command_that_is_shown_is_one_that_the_program_takes() {
    let mut shown = 0;
    for (path, text) in pages() {
        let text = text.replace("\\\n", "");
        let blocks = text
            .split("```sh\n")
            .skip(1)
            .filter_map(|rest| rest.split("```").next());
        for line in blocks
            .flat_map(str::lines)
            .filter(|line| line.starts_with("consent "))
        {
            let words = shlex::split(line).unwrap().into_iter();
            let parsed =
                Cli::try_parse_from(words.take_while(|word| !matches!(&**word, ">" | "|" | "&&")));
            // A placeholder is no valid value, and nor is a file that is read as it is parsed.
            let stands_for_more = ["...", " ID", ".pub"]
                .iter()
                .any(|mark| line.contains(mark));
            let error = parsed
                .err()
                .filter(|error| !stands_for_more || error.kind() != ErrorKind::ValueValidation);
            assert_eq!(
                error.map(|error| error.to_string()),
                None,
                "{}: {line}",
                path.display()
            );
            shown += 1;
        }
    }
    assert!(shown > 50);
}

#[test]
fn each_command_and_flag_that_prose_names_exists() {
    let (mut cli, mut named) = (Cli::command(), 0);
    cli.build();
    for (path, text) in pages() {
        let prose = String::from_iter(text.split("```").step_by(2));
        for span in prose.split('`').skip(1).step_by(2) {
            let mut words = span.split_whitespace().peekable();
            let is_ours = words.next_if_eq(&"consent").is_some();
            let mut command = &cli;
            while let Some(inner) = words.peek().and_then(|word| command.find_subcommand(word)) {
                command = inner;
                words.next();
            }
            let is_lost = command.has_subcommands() && words.peek().is_some();
            assert!(!(is_ours && is_lost), "{}: {span}", path.display());
            if command.has_subcommands() {
                continue;
            }
            let own = words.take_while(|word| *word != "--");
            for flag in own.filter_map(|word| word.trim_matches(['[', ']']).strip_prefix("--")) {
                let exists = command
                    .get_arguments()
                    .any(|it| it.get_long() == Some(flag));
                assert!(exists, "{}: --{flag} in {span}", path.display());
                named += 1;
            }
        }
    }
    assert!(named > 20);
}

/// The fragment by which GitHub links to a heading.
fn anchor(heading: &str) -> String {
    let text = heading.trim_start_matches('#').trim().to_lowercase();
    text.replace(' ', "-")
        .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
}

#[test]
fn each_link_leads_somewhere_and_the_index_lists_each_page_of_the_reference_once() {
    let pages = pages();
    let is_index = |path: &Path| path.ends_with("reference/README.md");
    let (index_path, index) = pages.iter().find(|(path, _)| is_index(path)).unwrap();
    for (path, text) in &pages {
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => path.clone(),
                _ => path.with_file_name(file),
            };
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines()
                    .any(|line| line.starts_with('#') && anchor(line) == fragment)
            };
            assert!(
                target.exists() && (fragment.is_empty() || has_heading()),
                "{}: {link}",
                path.display()
            );
        }
        if path.parent() == index_path.parent() && !is_index(path) {
            let listing = format!("({})", path.file_name().unwrap().display());
            assert_eq!(index.matches(&listing).count(), 1, "{listing}");
        }
    }
}
