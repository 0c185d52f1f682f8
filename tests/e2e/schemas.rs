//! The published schemas and vectors.

use std::{env, fs, path::PathBuf};

use consent_proof::{
    Digest, Record,
    api::{Page, Problem},
    audit::{Audit, Finding},
    json,
    log::Entry,
    lookup::{Anchor, Answer, Caller, Purpose, Receipt, Trust},
    state::Invitation,
    statement::{Authentic, Signed},
};
use consent_review::Diff;
use consent_verdict::{Submission, subject::Subject};
use schemars::schema_for;
use serde_json::{Value, from_value};

fn path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "schemas", name]
        .iter()
        .collect()
}

fn vectors(name: &str) -> Value {
    json::parse(&fs::read(path(&format!("vectors/{name}.json"))).unwrap()).unwrap()
}

fn cases<'a>(file: &'a Value, key: &str) -> &'a [Value] {
    file[key]
        .as_array()
        .filter(|cases| !cases.is_empty())
        .unwrap()
}

#[test]
fn the_schemas_are_those_of_the_types() {
    let schemas = [
        ("anchor", schema_for!(Anchor)),
        ("answer", schema_for!(Answer)),
        (
            "attachment",
            schema_for!(consent_proof::attachment::Attachment),
        ),
        ("diff", schema_for!(Diff)),
        ("entry", schema_for!(Entry)),
        ("invitation", schema_for!(Invitation)),
        ("lock", schema_for!(consent_ledger::lockfile::Lock)),
        ("page", schema_for!(Page)),
        ("problem", schema_for!(Problem)),
        ("proof", schema_for!(consent_proof::lookup::Exhibit)),
        ("receipt", schema_for!(Receipt)),
        ("statement", schema_for!(Signed)),
        ("subject", schema_for!(Subject)),
        ("submission", schema_for!(Submission)),
    ];
    let files = schemas.map(|(name, schema)| (format!("{name}.schema.json"), schema.to_value()));
    for (name, mut value) in files
        .into_iter()
        .chain([("openapi.json".into(), consent_server::openapi())])
    {
        value.sort_all_objects();
        let text = format!("{value:#}\n");
        if env::var_os("CONSENT_UPDATE_SCHEMAS").is_some() {
            fs::write(path(&name), &text).unwrap();
        }
        assert!(
            fs::read_to_string(path(&name)).unwrap() == text,
            "{name} is out of date; set CONSENT_UPDATE_SCHEMAS and run this again"
        );
    }
}

#[test]
fn the_json_vectors_hold() {
    for case in cases(&vectors("json"), "cases") {
        let canonical = json::parse(case["input"].as_str().unwrap().as_bytes())
            .map(|value| json::canonical(&value));
        assert_eq!(
            canonical.ok().as_deref(),
            case["canonical"].as_str(),
            "{}",
            case["name"]
        );
    }
}

fn audit(ledger: Digest, records: &[Value]) -> Result<Audit, Finding> {
    let mut audit = Audit::new(ledger);
    for record in records {
        let record: Record = serde_json::from_str(&record.to_string()).unwrap();
        let statement = Authentic::parse(record.signed.get().as_bytes());
        audit.step(
            &record.entry,
            &statement.map_err(|violation| audit.finding(violation.into()))?,
        )?;
    }
    Ok(audit)
}

#[test]
fn the_log_vectors_hold() {
    let file = vectors("log");
    let (ledger, records) = (
        from_value(file["ledger"].clone()).unwrap(),
        cases(&file, "records"),
    );
    assert_eq!(
        audit(ledger, records)
            .unwrap()
            .tree()
            .checkpoint()
            .root
            .to_string(),
        file["root"]
    );
    for case in cases(&file, "bad") {
        let index = case["index"].as_u64().unwrap();
        let log = [
            &records[..index as usize],
            std::slice::from_ref(&case["record"]),
        ]
        .concat();
        let finding = audit(ledger, &log).unwrap_err();
        assert_eq!(finding.index, index, "{}", case["name"]);
        assert!(
            finding
                .to_string()
                .contains(case["error"].as_str().unwrap()),
            "{}: {finding}",
            case["name"]
        );
    }

    let lookup = &file["lookup"];
    let text = |key: &str| lookup[key].as_str().unwrap();
    let answer = serde_json::from_str(&lookup["answer"].to_string()).unwrap();
    let caller = Caller {
        principal: text("principal").parse().unwrap(),
        key: text("key").parse().unwrap(),
    };
    let verify = |time: &str| {
        Trust::pin(ledger).verify(
            &answer,
            &text("server").parse().unwrap(),
            &caller,
            Purpose::Live,
            time.parse().unwrap(),
        )
    };
    assert_eq!(
        verify(text("accepted_at")).unwrap().approvals()[0]
            .digest()
            .to_string(),
        text("approved")
    );
    assert!(verify(text("refused_at")).is_err());
}
