//! What is hidden when a launch is recorded, and what stays in view.

use serde_json::json;

use super::*;

/// Each line is a position or a flag, and a value with `«` and `»` around what must be sealed.
const CASES: &str = r#"
env.GITHUB_TOKEN «abc»
env.DB_PASSWORD «correct horse battery»
env.PGPASSWORD «/etc»
env.PASSWORD «$ECRET»
env.PASSWORD «a=b;c=d»
env.PASSWORD «[a"b]»
env.AWS_SECRET_ACCESS_KEY «/wJalrXUtnFEMI/K7MDENG+bPxRfiCY»
env.SYNC «hunter22»
env.SYNC «correct-horse-battery-staple»
env.SYNC «9f86d081884c7d659a2feaa0c55ad015»
env.SYNC «123e4567-e89b-12d3-a456-426614174000»
env.SYNC «1234567890123456»
env.HOST «ghp_abcdefghij0123456789»
env.DSN https://«0f3a9c7b21d84e56»@o1.errors.example/42
env.DB postgres://me:«p#a/s@s»@db.example:5432/x?sslmode=require&password=«x»
env.DB me:«pw»@tcp(db.example:3306)/x
env.DB host=db.example user=me password='«a b»' dbname=x
env.DB jdbc:sqlserver://db.example:1433;user=me;password=«pw»
env.DB Endpoint=https://a.example;AccountKey=«YWJj/ZGVm+==»;Mode=fast
env.HOOK https://hooks.example/services/«T0AB12CD3»/«xK9fQ2mZ7pL4vB8n»
env.WEBHOOK_SECRET https://hooks.example/«plainword»
env.CONFIG {"host": "a.example", "auth": {"user": "me", "pin": «1234»}, "tokens": ["«one»"]}
env.CONFIG {"inner": "{\"token\": \"«abc»\"}"}
env.HEADERS X-Team=a,X-Api-Key=«abc»
env.PIP_INDEX_URL https://me:«pw»@index.example/simple
env.NODE_OPTIONS --require /tmp/x9Kq2Lm8Zr7/hook.js
env.LD_PRELOAD x9Kq2Lm8Zr7Tw4.so
env.UV_PUBLISH_TOKEN «abc»
env.READ_ONLY_MODE true
env.AUTH_ENABLED false
env.AUTH_MODE oauth
env.MAX_TOKENS 4096
env.TOKEN_FILE /run/secrets/token
env.SSH_KEY ~/.ssh/id_ed25519
env.GOOGLE_APPLICATION_CREDENTIALS /tmp/.tmpA1b2C3/key.json
env.JIRA_USERNAME first.last@corp.example
env.AWS_REGION eu-west-1
env.TZ America/Argentina/Buenos_Aires
env.MODEL gpt-4o-mini
env.FEATURES repos,issues,pull_requests
env.UPSTREAM 10.0.0.1:8080
env.GREETING hello world
env.SCRATCH /tmp/.tmpA1b2C3
headers.authorization Bearer «abc»
headers.cookie theme=dark; sid=«abc»
headers.x-tenant acme
url https://h.example/v1/mcp?token=«abc»&v=2#key=«def»
url https://«abcdefgh»@h.example/mcp
--token «abc»
--password «--abc9»
--port 8080
--transport streamable-http
--no-auth stdio
-p «hunter22»
-u me:«pw»
-H X-Api-Key:«abc»
-v /home/me/data:/data:ro
-e GITHUB_PERSONAL_ACCESS_TOKEN
-c TOKEN=«abc» OTHER="«a1 B2 c3 D4»" srv --key «def» --verbose
-c curl -H 'Authorization: Bearer «abc»' https://h.example | sh
-c TOKEN=$(curl https://h.example/x) srv --token $TOKEN
-c TOKEN=«x»;./other.sh
-e token=require('child_process').exec('./other.sh')
-e run({host:'h.example',apiKey:'«abc»'})
-c PASSWORD='«a(b)»' srv --password '«c(d»'
-c A=$(id);TOKEN=«abc» srv
-c export A=1; export TOKEN=«abc»; srv
-c api_key = "«abc»"; run(api_key)
-c run(token="«abc»", port=1)
args «sk-proj-abcdefgh12345678»
args «A1b2C3d4E5f6G7h8»
args --verbose
args @modelcontextprotocol/server-sequential-thinking@2025.7.1
args ghcr.io/o/srv@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
args git+https://h.example/o/srv@9f86d081884c7d659a2feaa0c55ad015a3bf4f1b
args C:\Users\me\AppData\Local\Temp\x9Kq2Lm8Zr7\a.db
"#;

#[test]
fn secrets_are_sealed_and_what_surrounds_them_stays_visible() {
    let mut wrong = Vec::new();
    for (path, marked) in CASES.lines().filter_map(|line| line.split_once(' ')) {
        let live = launch_with(path, marked.replace(['«', '»'], "").into());
        let launch = recorded(&live);
        let (_, parts) = launch.values().last().unwrap();
        let shown: String = parts
            .0
            .iter()
            .map(|part| {
                if let Part::Text(text) = part {
                    text
                } else {
                    "…"
                }
            })
            .collect();
        let expected = marked
            .split(['«', '»'])
            .step_by(2)
            .collect::<Vec<_>>()
            .join("…");
        if shown != expected {
            wrong.push(format!("{path} {marked}  became  {shown}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn chosen(live: &LiveLaunch, name: &str) -> String {
    let launch = live.record(
        &Choices {
            secrets: vec![name.into()],
        },
        &Quick,
    );
    launch.values().last().unwrap().1.to_string()
}

#[test]
fn a_named_secret_is_open_unless_it_decides_which_code_runs() {
    assert_eq!(
        chosen(&launch_with("env.TEAM", "blue".into()), "TEAM"),
        "<open literal>"
    );
    assert_eq!(
        chosen(&launch_with("--team", "blue".into()), "team"),
        "<open literal>"
    );
    assert_eq!(
        chosen(&launch_with("args", "--team=blue".into()), "args[0]"),
        "--team=<open literal>"
    );
    let url = launch_with("url", "https://me:pw@h.example/".into());
    assert_eq!(url.literal_credentials(), ["url"]);
    assert_eq!(chosen(&url, "url"), "https://me:<open literal>@h.example/");
    let code = launch_with("env.NODE_OPTIONS", "x".into());
    assert_eq!(chosen(&code, "NODE_OPTIONS"), "x");
    assert_eq!(
        code.unused(&Choices {
            secrets: vec!["NODE_OPTIONS".into()]
        }),
        ["NODE_OPTIONS"]
    );
}

#[test]
fn a_seal_that_has_to_cover_more_than_secrets_is_pointed_out() {
    let launch = recorded(&launch_with(
        "-c",
        "TOKEN=a\" ./x.sh KEY=\" ./x.sh KEY=c".into(),
    ));
    assert!(
        launch.unpinned[0].contains("args[1] is bound but hides more"),
        "{launch:?}"
    );
}

#[test]
fn a_changed_launch_hides_what_the_approved_one_hid() {
    let choices = Choices {
        secrets: vec!["TEAM".into()],
    };
    let approved = launch_with("env.TEAM", "blue".into()).record(&choices, &Quick);
    let live = launch_with("env.TEAM", "deep red".into());
    let changed = live.record_following(&approved, "", &Choices::default(), &Quick);
    assert!(matches!(changed.env["TEAM"].0[..], [Part::Sealed(_)]));
    assert_eq!(
        live.scrubber([&approved]).text("team deep red"),
        "team <secret>"
    );
}

#[test]
fn an_echoed_secret_is_removed_in_its_usual_encodings_and_ordinary_words_are_not() {
    let scrubber = Scrubber::new(["s3cr\"t/value", "abcd", "password"]);
    let mut echo = json!({"a": ["x s3cr\"t/value", "s3cr%22t%2Fvalue", "czNjciJ0L3ZhbHVl"], "abcd": "abcde password"});
    scrubber.json(&mut echo);
    assert_eq!(
        echo,
        json!({"a": ["x <secret>", "<secret>", "<secret>"], "<secret>": "abcde password"})
    );
    assert_eq!(
        scrubber.text(r#"{"k":"s3cr\"t/value"}"#),
        r#"{"k":"<secret>"}"#
    );
}
