//! What Cedar text allows, and which text is refused.

#![cfg(test)]

use std::{collections::BTreeSet, sync::Arc};

use consent_proof::statement::Policy;
use consent_verdict::{
    filter::{Action, Answer, Asker, BoundFilter, Context, Filter, Object, Risk},
    subject::{Item, Kind},
};
use serde_json::{Value, json};

const ALL: &str = "permit (principal, action, resource);";

fn filter(text: &str) -> Filter {
    consent_cedar::install();
    Filter::of(&Policy {
        cedar: Some(text.into()),
        ..Policy::default()
    })
}

fn asker(risk: Risk) -> Asker {
    Asker {
        principal: "sam".parse().unwrap(),
        groups: ["support".into()].into(),
        context: Context {
            risk,
            ..Context::default()
        },
        narrowed: None,
    }
}

fn decide(text: &str, asker: &Asker, action: Action, annotations: Value) -> Answer {
    let item = Item::new(
        Kind::Tools,
        json!({ "name": "t", "annotations": annotations }),
    );
    let object = Object {
        server: "crm",
        kind: Kind::Tools,
        key: "t",
        approved: Some(&item),
    };
    filter(text).decide(asker, action, &object)
}

#[test]
fn text_that_does_not_fit_the_schema_is_refused_with_its_line_and_allows_nothing() {
    for bad in [
        "permit (principal, action, resource)",
        r#"forbid (principal in Team::"x", action, resource);"#,
        r#"forbid (principal, action == Action::"delete", resource);"#,
        r#"forbid (principal, action, resource) when { context.risk == Risk::"hihg" };"#,
        r#"forbid (principal, action, resource) when { context.risk == "high" };"#,
        "forbid (principal, action, resource) when { resource.destructive };",
        "forbid (principal, action, resource) when { context.arguments.id == 1 };",
    ] {
        let text = format!("{ALL}\n{bad}");
        let error = filter(&text).validity().expect_err(bad).to_string();
        assert!(error.contains("line 2"), "{bad}: {error}");
        assert!(!decide(&text, &asker(Risk::Low), Action::List, json!({})).allows());
    }
    assert!(
        filter("permit (principal == ?principal, action, resource);")
            .validity()
            .is_err()
    );
}

#[test]
fn a_policy_that_is_too_deep_or_too_long_is_refused_and_one_at_the_limit_is_not() {
    let when = |test: String| {
        filter(&format!(
            "permit (principal, action, resource) when {{ {test} }};"
        ))
    };
    let nested = |depth| when("(".repeat(depth) + "true" + &")".repeat(depth));
    assert!(nested(31).validity().is_ok());
    assert!(when("true && ".repeat(1300) + "true").validity().is_ok());
    assert!(nested(20_000).validity().is_err());
    assert!(when("true && ".repeat(5000) + "true").validity().is_err());
}

#[test]
fn a_policy_that_errors_denies_even_if_another_permits() {
    let text = format!(
        "{ALL} forbid (principal, action, resource) when {{ 9223372036854775807 + 1 < 0 }};"
    );
    assert!(filter(&text).validity().is_ok());
    let answer = decide(&text, &asker(Risk::Low), Action::List, json!({}));
    assert!(matches!(answer, Answer::Failed(_)), "{answer}");
}

#[test]
fn a_tool_is_destructive_unless_its_approved_annotations_say_otherwise() {
    let text = "permit (principal, action, resource is Tool) unless { resource.destructive };";
    for (annotations, allowed) in [
        (json!(null), false),
        (json!({ "destructiveHint": "false" }), false),
        (
            json!({ "readOnlyHint": true, "destructiveHint": true }),
            false,
        ),
        (json!({ "destructiveHint": false }), true),
        (json!({ "readOnlyHint": true }), true),
    ] {
        let answer = decide(text, &asker(Risk::Low), Action::Call, annotations.clone());
        assert_eq!(answer.allows(), allowed, "{annotations}");
    }
}

#[test]
fn what_cannot_be_listed_cannot_be_called() {
    let only = |action| format!(r#"permit (principal, action == Action::"{action}", resource);"#);
    let allows = |text: &str, action| decide(text, &asker(Risk::Low), action, json!({})).allows();
    assert!(allows(&only("list"), Action::List));
    assert!(!allows(&only("list"), Action::Call));
    assert!(!allows(&only("call"), Action::Call));
}

#[test]
fn a_stated_context_never_widens_whatever_the_policy() {
    for permitted in Risk::ALL {
        let name = permitted.name();
        let text = format!(
            r#"permit (principal, action, resource) when {{ context.risk == Risk::"{name}" }};"#
        );
        for (given, stated) in Risk::ALL
            .into_iter()
            .flat_map(|a| Risk::ALL.map(|b| (a, b)))
        {
            let mut narrowed = asker(given);
            narrowed.narrowed = Some(asker(stated).context);
            let allowed = decide(&text, &narrowed, Action::Call, json!({})).allows();
            assert_eq!(allowed, given == permitted && stated == permitted);
        }
    }
}

#[test]
fn a_bound_filter_always_agrees_with_its_policy() {
    for rule in [
        r#"action, resource) when { resource.name == "a" }"#,
        r#"action == Action::"list", resource) when { resource.name == "a" }"#,
        r#"action in [Action::"call"], resource) when { resource.name == "a" }"#,
        r#"action, resource) when { resource.name == "a" && action == Action::"list" }"#,
        r#"action, resource) unless { [{it: action}].contains({it: Action::"call"}) }"#,
    ] {
        check_agreement(&format!(
            "permit (principal, action, resource is Tool) when {{ resource.readOnly }};
            permit (principal, {rule};"
        ));
    }
}

fn check_agreement(text: &str) {
    let bound_filter = BoundFilter::new(
        Arc::new(filter(text)),
        Arc::new(asker(Risk::Low)),
        "crm".parse().unwrap(),
    );
    let mut random = fastrand::Rng::with_seed(7);
    let mut outcomes = BTreeSet::new();
    for _ in 0..300 {
        let action = random.choice([Action::List, Action::Call]).unwrap();
        let kind = random.choice([Kind::Tools, Kind::Prompts]).unwrap();
        let key = random.choice(["a", "b"]).unwrap();
        let item = Item::new(
            kind,
            json!({ "annotations": { "readOnlyHint": random.bool() } }),
        );
        let decided = bound_filter.decide(action, kind, key, Some(&item)).allows();
        assert_eq!(bound_filter.allows(action, kind, key, Some(&item)), decided);
        outcomes.insert(decided);
    }
    assert_eq!(outcomes.len(), 2, "{text}");
}

#[test]
fn askers_share_decisions_only_if_the_policy_cannot_tell_them_apart() {
    let sam = asker(Risk::Low);
    let ada = Asker {
        principal: "ada".parse().unwrap(),
        groups: ["sales".into()].into(),
        ..sam.clone()
    };
    for (rule, is_shared) in [
        (
            r#"principal, action, resource) when { resource.name like "t*" }"#,
            true,
        ),
        (r#"principal in Group::"ops", action, resource)"#, true),
        (r#"principal == Principal::"bob", action, resource)"#, true),
        (r#"principal in Group::"support", action, resource)"#, false),
        (
            r#"principal is Principal in Group::"sales", action, resource)"#,
            false,
        ),
        (
            r#"principal == Principal::"s\u{61}m", action, resource)"#,
            false,
        ),
        (
            r#"principal, action, resource) unless { principal in [Group::"sales"] }"#,
            false,
        ),
        (
            r#"principal, action, resource) when { principal["n\u{61}me"] == "sam" }"#,
            false,
        ),
        (
            r#"principal, action, resource) when { {resource: principal}.resource.name == "sam" }"#,
            false,
        ),
    ] {
        let text = format!("permit ({rule};");
        let filter = filter(&text);
        filter.validity().unwrap();
        let [sams, adas] = [&sam, &ada].map(|one| decide(&text, one, Action::Call, json!({})));
        assert_eq!(sams == adas, is_shared, "{rule}");
        assert_eq!(filter.tells_apart(&sam, &ada), !is_shared, "{rule}");
        assert!(filter.tells_apart(&sam, &asker(Risk::High)));
    }
}

#[test]
fn the_longest_policies_are_decided_and_dropped_on_a_small_stack() {
    let names = Vec::from_iter((0..340).map(|at| format!(r#"resource.name=="t{at}""#)));
    let branches = r#"if resource.name=="u" then true else "#.repeat(250);
    let conditions = [
        format!(r#"resource.name=="t" || {}"#, names.join("||")),
        format!("{branches} true"),
        format!("{}1 > 0", "1+".repeat(4000)),
    ];
    let check = move || {
        for condition in conditions {
            let text = format!("permit (principal, action, resource) when {{ {condition} }};");
            let answer = decide(&text, &asker(Risk::Low), Action::Call, json!({}));
            assert!(answer.allows(), "{answer}");
        }
    };
    let thread = std::thread::Builder::new().stack_size(256 << 10);
    thread.spawn(check).unwrap().join().unwrap();
}

#[test]
fn it_knows_whom_and_which_contexts_a_policy_names() {
    let text = r#"permit (principal in Group::"ops", action, resource) when {
        ["a", "b"].contains(context.task) && context.environment != "prod" && resource.name == "x"
    };"#;
    let named = filter(text).mentions();
    let by_name = r#"permit (principal, action, resource) when { principal.name like "a*" };"#;
    assert!(filter(by_name).mentions().reads_names && !named.reads_names);
    assert_eq!(Vec::from_iter(named.groups), ["ops"]);
    assert_eq!(Vec::from_iter(named.tasks), ["a", "b"]);
    assert_eq!(Vec::from_iter(named.environments), ["prod"]);
}
