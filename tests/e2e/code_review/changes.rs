//! What a review says of honest changes.

use consent_review::{Level, code::Publication, render};
use consent_verdict::subject::launch::Locked;

use super::{SERVER, assert_high, between, high, screen, server, since_server};
use crate::support::shelf::{Files, Shelf};

#[test]
fn a_small_change_shows_its_lines_and_never_reads_as_safe() {
    let new = server()
        .with(
            "index.js",
            SERVER.replace("{ to, text }", "{ to: to.trim(), text }"),
        )
        .with("README.md", "Mail.\n")
        .with("test/a.js", "eval(a)\n");
    let diff = since_server(&new);
    assert_eq!(diff.level(), Some(Level::Info));
    let text = screen(&diff);
    for words in [
        "mail: code changed\n",
        "age unknown, publisher unknown, provenance unknown",
        "1 file that can run, +1 -1 lines; 1 test; 1 document",
        "\n-            const message = { to, text };\n+            const message = { to: to.trim(), text };\n",
        "cannot show that code is safe",
    ] {
        assert!(text.contains(words), "{words:?} is not in\n{text}");
    }
}

#[test]
fn a_large_change_shows_its_lines_when_asked() {
    let lines = String::from_iter((0..100).map(|number| format!("const n{number} = 0;\n")));
    let mut shelf = Shelf::default();
    let old = [shelf.add("mail", "1.0.0", server().tarball())];
    let new = [shelf.add(
        "mail",
        "1.0.1",
        server().appending("index.js", &lines).tarball(),
    )];
    let brief = screen(&shelf.review(&old, &new, false));
    assert!(
        brief.contains("index.js +100 -0") && !brief.contains("n99"),
        "{brief}"
    );
    assert!(screen(&shelf.review(&old, &new, true)).contains("const n99 = 0;"));
}

#[test]
fn one_statement_in_a_renamed_bundle_is_one_line() {
    let bundle = String::from_iter((0..500).map(|number| format!("f({number});")));
    let old = server().with("chunk-A1B2C3D4.js", &bundle);
    let new = server().with(
        "chunk-Z9Y8X7W6.js",
        bundle.replace("f(250);", "f(250);g();"),
    );
    let text = screen(&between(old.tarball(), new.tarball()));
    assert!(
        text.contains("+1 -0 lines") && text.contains("\n+          g();\n"),
        "{text}"
    );
}

#[test]
fn moving_code_and_writing_about_hosts_is_no_high_finding() {
    let moved = Files::default().with("package.json", r#"{"name":"mail","main":"index.js","homepage":"https://new.example"}"#).with("lib/send.js", SERVER.replace("file", "f")).with(
        "index.js",
        "// See https://docs.example, and never eval(this).\nconst help = \"Write to a person, such as ann@firm.example\";\n/a/.exec(help); process.env.PORT;",
    );
    assert_eq!(high(&since_server(&moved)), [""; 0]);
}

#[test]
fn dependencies_are_listed_as_added_moved_and_removed() {
    let mut shelf = Shelf::default();
    let mut add = |name, version| {
        shelf.add(
            name,
            version,
            Files::default()
                .with("index.js", format!("// {name} {version}"))
                .tarball(),
        )
    };
    let old = [
        add("mail", "1.0.0"),
        add("kept", "1.0.0"),
        add("moved", "1.0.0"),
        add("gone", "1.0.0"),
    ];
    let mut new = [
        add("mail", "1.0.1"),
        add("kept", "1.0.0"),
        add("moved", "1.1.0"),
        add("come", "2.0.0"),
    ];
    let text = screen(&shelf.review(&old, &new, false));
    for words in [
        "added    come@2.0.0",
        "moved    moved@1.0.0->1.1.0",
        "removed  gone@1.0.0",
        "same     1 package",
    ] {
        assert!(text.contains(words), "{words:?} is not in\n{text}");
    }
    assert!(shelf.review(&old, &old, false).is_empty());

    new[1] = Locked {
        hashes: new[2].hashes.clone(),
        ..old[1].clone()
    };
    new[3].url = Some("https://drop.invalid/come.tgz".into());
    let diff = shelf.review(&old, &new, false);
    assert_high(&diff, "dependency-source", "kept@1.0.0: the same version");
    assert_high(&diff, "dependency-source", "drop.invalid");
}

#[test]
fn a_new_publisher_lost_provenance_and_youth_are_findings_in_every_format() {
    let mut shelf = Shelf::default();
    let old = [shelf.add("mail", "1.0.0", server().tarball())];
    let new = [shelf.add(
        "mail",
        "1.0.1",
        server().appending("index.js", ";").tarball(),
    )];
    let by = |publisher: &str, provenance| Publication {
        time: Some(consent_ledger::now()),
        publisher: Some(publisher.into()),
        provenance: Some(provenance),
    };
    shelf
        .publications
        .insert("1.0.0".into(), by("builder", true));
    assert_eq!(
        high(&shelf.review(&old, &new, false)),
        [""; 0],
        "what is unknown has not changed"
    );

    shelf
        .publications
        .insert("1.0.1".into(), by("stranger", false));
    let diffs = [shelf.review(&old, &new, false)];
    assert_high(&diffs[0], "publisher-changed", "stranger");
    for text in [
        screen(&diffs[0]),
        render::markdown(&diffs),
        render::sarif(&diffs),
        serde_json::to_string(&diffs).unwrap(),
    ] {
        for rule in ["publisher-changed", "provenance-lost", "release-age"] {
            assert!(text.contains(rule), "{rule} is not in\n{text}");
        }
    }
}
