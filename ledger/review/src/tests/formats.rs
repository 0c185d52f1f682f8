use consent_proof::text::{self, is_hidden};

use super::*;

const HOSTILE: &str =
    "\x1b[2J\r\u{9b}1A\u{202e}\u{e0041}\n```\n</details><img src=x> [a](https://b.test) `@all` {0}";

fn hostile() -> Diff {
    let tool = |name: &str, text: &str| {
        let schema =
            json!({ "properties": { text: { "description": text, "enum": [text], text: text } } });
        json!({ "name": name, "title": text, "description": text, "inputSchema": schema, text: text })
    };
    let old = subject(json!([
        tool("kept", "plain"),
        tool(&format!("gone{HOSTILE}"), &format!("{HOSTILE}."))
    ]));
    let mut new = subject(json!([tool("kept", HOSTILE), tool(HOSTILE, HOSTILE)]));
    new.identity = HOSTILE.into();
    new.launch =
        serde_json::from_value(json!({ "env": { HOSTILE: [{ "text": HOSTILE }] } })).unwrap();
    let context = Context {
        server: HOSTILE,
        scope: Some(HOSTILE),
        others: &[],
    };
    Diff {
        file: Some(HOSTILE.into()),
        ..Diff::between(Some(&old), &new, &context)
    }
}

#[test]
fn no_format_lets_a_hidden_character_through() {
    let diffs = [hostile()];
    for output in [
        plain(&diffs[0]),
        text::json(&diffs),
        render::markdown(&diffs),
        render::sarif(&diffs),
    ] {
        assert_eq!(
            output.chars().find(|&c| c != '\n' && is_hidden(c)),
            None,
            "{output}"
        );
        assert!(output.contains("202e"));
    }
}

#[test]
fn hostile_text_is_never_markup_in_markdown() {
    use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
    let (mut is_fenced, mut outside) = (false, String::new());
    for event in Parser::new_ext(&render::markdown(&[hostile()]), Options::all()) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_fenced = true,
            Event::End(TagEnd::CodeBlock) => is_fenced = false,
            Event::Start(tag @ (Tag::Link { .. } | Tag::Image { .. })) => panic!("{tag:?}"),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) if !is_fenced => {
                outside.push_str(&text)
            }
            _ => {}
        }
    }
    assert!(
        !outside.contains("img") && !outside.contains("@all"),
        "{outside}"
    );
    assert_eq!(outside.matches("</details>").count(), 1);
}

#[test]
fn hostile_text_is_no_link_or_placeholder_in_sarif() {
    let log: Value = serde_json::from_str(&render::sarif(&[hostile()])).unwrap();
    let results = log["runs"][0]["results"].as_array().unwrap();
    let messages: String = results
        .iter()
        .map(|result| result["message"]["text"].as_str().unwrap())
        .collect();
    assert!(messages.contains(r"\[a\](https") && messages.contains("{{0}}"));
    assert!(!messages.contains("[a]") && !messages.contains(" {0}"));
}

#[test]
fn long_text_is_wrapped_behind_the_margin_and_never_cut() {
    let text = format!("{} {} end", "x".repeat(500), "word ".repeat(100));
    let shown = plain(&diff(
        json!([]),
        json!([{ "name": "a", "description": text }]),
    ));
    assert!(shown.lines().all(|line| line.chars().count() <= 101));
    assert!(
        shown
            .lines()
            .filter(|line| line.contains("xx"))
            .all(|line| line.starts_with("+     "))
    );
    assert_eq!(shown.matches("word").count(), 100);
}

#[test]
fn the_same_edit_to_many_descriptions_is_said_once() {
    let tools = |end: &str| {
        (0..5)
            .map(|n| json!({ "name": format!("t{n}"), "description": format!("Does {n}.{end}") }))
            .collect()
    };
    let shown = plain(&diff(tools(""), tools(" May fail.")));
    assert!(
        shown.contains("the same edit to 5 descriptions\n~ medium   t0; t1; t2; t3; t4\n"),
        "{shown}"
    );
    assert_eq!(shown.matches("May fail.").count(), 1);
}

#[test]
fn hints_are_gathered_by_tool_and_bare_removals_share_a_line() {
    let tool = |name, flag| json!({ "name": name, "annotations": { "destructiveHint": flag, "idempotentHint": flag } });
    let old = ["a", "b", "c", "x", "y"].map(|name| json!({ "name": name }));
    let shown = plain(&diff(
        json!(old),
        json!([tool("a", true), tool("b", false), tool("c", true)]),
    ));
    let expected = "\
~ the hints of 3 tools
~ low      b
~            destructiveHint false, idempotentHint false
~ low      a, c
~            destructiveHint true, idempotentHint true

- 2 tools: x, y  (removed)
";
    assert!(shown.contains(expected), "{shown}");
}

#[test]
fn a_review_leads_with_the_risk_and_ends_with_the_totals() {
    let tool = |text: &str, properties| json!({ "name": "send", "description": text, "inputSchema": { "properties": properties } });
    let old = subject(
        json!([tool("Sends one short message to a colleague, and waits until it has been delivered to them.", json!({})), { "name": "same" }]),
    );
    let new = subject(
        json!([tool("Sends one short message to anyone, and waits until it has been delivered to them.", json!({ "bcc": { "type": "string" } })), { "name": "same" }]),
    );
    let context = Context {
        server: "mail",
        scope: Some("everyone"),
        others: &[],
    };
    let expected = format!(
        "\
mail: changed, highest risk high
  identity lab
  scope    everyone
  old      {}
  new      {}

Expands access: yes
  new high-privilege inputs: send

! high     privileged-parameter  send: new parameter bcc (recipient-like)
! medium   text-changed  send: description changed

~ tool send  (side effects not declared)
+ high     inputSchema.bcc: string
~ medium   description
-            Sends one short message to [-a colleague-], and waits until it has been delivered to
-              them.
+            Sends one short message to {{+anyone+}}, and waits until it has been delivered to them.

Items: 1 changed, 1 unchanged. Fields changed: 2. Findings: 1 high, 1 medium.
",
        old.digest(),
        new.digest()
    );
    assert_eq!(plain(&Diff::between(Some(&old), &new, &context)), expected);
}

#[test]
fn prose_keeps_its_lines_behind_the_margin() {
    let tool = |end: &str| {
        let schema =
            json!({ "properties": { "q": { "description": format!("One.\nTwo{end}.") } } });
        json!([{ "name": "a", "description": format!("Finds notes.\nBy their title{end}."), "inputSchema": schema }])
    };
    for shown in [diff(json!([]), tool("")), diff(tool(""), tool(" too"))].map(|diff| plain(&diff))
    {
        assert!(!shown.contains("\\n"), "{shown}");
        assert!(
            shown
                .lines()
                .any(|line| line.starts_with("+      ") && line.contains("Two")),
            "{shown}"
        );
    }
}

#[test]
fn a_first_approval_has_no_finding_above_low_for_an_ordinary_tool_and_none_high_for_a_shared_name()
{
    let path = json!({ "properties": { "path": { "type": "string" } } });
    let new = subject(json!([{ "name": "write_file", "inputSchema": path }, { "name": "search" }]));
    let other = subject(json!([{ "name": "search" }]));
    let context = Context {
        others: &[("wiki", &other)],
        ..Context::default()
    };
    let mut found = lines(&Diff::nearest([], &new, &context));
    found.retain(|line| !line.starts_with("low"));
    assert_eq!(found, ["medium shadowing : shadows wiki/search"]);
    assert_finds(
        &Diff::nearest([&subject(json!([]))], &new, &context),
        "high shadowing",
    );
}

#[test]
fn a_table_shows_a_finding_of_every_row_that_has_one_and_lets_no_hidden_character_through() {
    let alarms = render::alarms(&hostile());
    let row = render::Row {
        name: HOSTILE.into(),
        cells: vec![HOSTILE.into()],
        alarms,
        warnings: Vec::new(),
    };
    let shown = render::table(&["server", "starts"], &[&row; 30], None);
    assert!(!shown.contains(['\r', '\u{202e}']) && !shown.contains("\x1b[2J"));
    assert_eq!(shown.lines().count(), 1 + 30 + 1 + 30);
}
