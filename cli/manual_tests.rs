//! The manual agrees with the commands, and with itself.

use std::{
    fs,
    path::{Path, PathBuf},
};

use clap::{Parser as _, error::ErrorKind};

use crate::Cli;

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let paths = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths
        .chain([root.join("README.md")])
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
fn each_link_leads_to_a_file_and_the_readme_lists_each_page() {
    let pages = pages();
    let (readme_path, readme) = pages.last().unwrap();
    for (path, text) in &pages {
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next());
        for link in links.filter(|link| !link.starts_with("http")) {
            assert!(
                path.parent().unwrap().join(link).exists(),
                "{}: {link}",
                path.display()
            );
        }
        let listing = format!("(docs/{})", path.file_name().unwrap().display());
        assert!(
            path == readme_path || readme.contains(&listing),
            "the README lacks {listing}"
        );
    }
}
