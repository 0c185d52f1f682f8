//! Archives that are damaged, or made to do harm.

use std::io::Write as _;

use consent_review::render;
use consent_verdict::subject::launch::Locked;

use super::{assert_high, between, screen, server, since_server};
use crate::support::shelf::{Files, Shelf, gzip};

/// A tar entry with any name, kind and claimed size, and no content.
fn entry(name: &str, kind: tar::EntryType, size: u64) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    (&mut header.as_old_mut().name[..])
        .write_all(name.as_bytes())
        .unwrap();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    header.as_bytes().into()
}

#[test]
fn what_could_not_be_read_is_a_high_finding() {
    let whole = server().tarball();
    let after_the_end = |entry: Vec<u8>| [whole.clone(), gzip(&entry)].concat();
    for (archive, words) in [
        (b"<html>".to_vec(), "not read to its end"),
        (Vec::new(), "archive"),
        (whole[..whole.len() / 2].to_vec(), "not read to its end"),
        (server().wheel()[..100].to_vec(), "not read to its end"),
        (
            after_the_end(entry("package/bomb", tar::EntryType::Regular, 1 << 40)),
            "512 MiB",
        ),
        (
            after_the_end(entry("package/key", tar::EntryType::Symlink, 0)),
            "package/key is a link",
        ),
        (
            after_the_end(entry("package/test/../../x.js", tar::EntryType::Regular, 0)),
            "no path within",
        ),
        (
            after_the_end(entry("other/index.js", tar::EntryType::Regular, 0)),
            "index.js is there twice",
        ),
    ] {
        let diff = between(whole.clone(), archive);
        assert_high(&diff, "code-unread", words);
        assert!(screen(&diff).contains("NOT ALL WAS READ"));
    }
}

#[test]
fn a_huge_file_and_a_missing_archive_are_findings() {
    let huge = server().with("huge.js", vec![b' '; (32 << 20) + 1]);
    assert_high(&since_server(&huge), "code-unread", "huge.js");
    let missing = Locked {
        name: "mail".into(),
        version: "1.0.1".into(),
        ..Locked::default()
    };
    assert_high(
        &Shelf::default().review(&[], &[missing], false),
        "code-unread",
        "not on the shelf",
    );
}

#[test]
fn an_archives_text_stays_text() {
    let hostile = "eval(a); \u{1b}[2J\u{202e}\r! high ```\n```\n[a](https://drop.invalid) {0}";
    let diff = since_server(&server().with("a\u{1b}[31m\n! info.js", hostile));
    let diffs = std::slice::from_ref(&diff);
    for text in [screen(&diff), render::markdown(diffs), render::sarif(diffs)] {
        assert!(!text.contains(['\u{1b}', '\u{202e}', '\r']), "{text}");
        assert!(
            !text.contains("\n! info") && !text.contains("\n```\n"),
            "{text}"
        );
    }
}

#[test]
fn any_text_can_be_reviewed_in_either_language() {
    let pieces = Vec::from_iter(r#"" ' ` ${ { } ( ) [ ] / \ \u{ \x é + , . : ; = - 1 101 f r """ # /* */ // a join reverse chr getattr fromCharCode import eval process env :// @ "a.io""#.split(' ').chain(["\n", " "]));
    let mut random = fastrand::Rng::with_seed(16);
    let mut files = Files::default();
    for number in 0..2000 {
        let text = String::from_iter(
            (0..random.usize(..40)).map(|_| pieces[random.usize(..pieces.len())]),
        );
        files = files
            .with(&format!("f{number}x.js"), &text)
            .with(&format!("f{number}x.py"), &text);
    }
    let diff = since_server(&files);
    assert_eq!(diff.code.unwrap().packages[0].files.len(), 4002);
}
