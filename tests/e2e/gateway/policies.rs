//! Setting and explaining a Cedar policy, and where it is not evaluated.

use consent_proof::statement::{Amendment, Body, Change};
use consent_verdict::{
    subject::launch::{Argon2Sealer, LiveLaunch, Transport},
    verdict::Seen,
};

use super::*;

#[test]
fn explain_says_whether_a_principal_can_use_a_tool_and_why() {
    let company = Company::new();
    let explain = |words: &str| {
        company
            .admin
            .shell(&format!("consent policy explain {words}"))
    };
    explain("crm delete_customer --principal sam")
        .exits(0)
        .says("no Cedar policy is set");
    company.set_cedar(example("cedar"));
    explain("crm list_customers --principal sam")
        .exits(0)
        .says("permitted by `support-reads`");
    explain("crm delete_customer --principal sam")
        .exits(4)
        .says("no policy permits it");
    explain("crm delete_customer --principal ada").exits(0);
    explain("crm prompts/churn_report --principal visitor --group admins").exits(0);
    explain("crm resources/crm://customer/7 --principal ada").exits(0);
    explain("crm resources/crm://customer/7 --principal sam")
        .exits(4)
        .says("through the template");
    explain("crm drop_tables").exits(3).says("not approved");
    explain("other")
        .exits(3)
        .says("nothing is approved under the name other");
    company.admin.write(
        "labels.cedar",
        r#"forbid (principal, action, resource in Server::"sales");
        forbid (principal, action, resource == Tool::"crm2/delete_customer");
        forbid (principal, action, resource == Tool::"crm/delete_customer");
        permit (principal, action, resource in Server::"crm");"#,
    );
    explain("--policy labels.cedar")
        .exits(0)
        .says("no approved server fits sales, crm2/delete_customer, so");
    let risky = explain("crm --principal ada --risk high").exits(0);
    assert!(manual().contains(&risky.stdout), "{}", risky.stdout);
    let json = explain("crm delete_customer --principal ada --risk high --json")
        .exits(4)
        .json();
    assert_eq!(
        (&json["items"][0]["call"], &json["policy_version"]),
        (&json!(false), &json!(2))
    );
    company
        .sam
        .run(&["policy", "explain", "crm", "update_customer"])
        .exits(4)
        .says("sam (in support)");
}

#[test]
fn who_gains_or_loses_what_is_shown_before_a_policy_is_set() {
    let company = Company::new();
    company.admin.write("crm.cedar", example("cedar"));
    let entries = company.admin.entries();
    let preview = company
        .admin
        .run(&["policy", "explain", "--policy", "crm.cedar"])
        .exits(0);
    assert!(manual().contains(&preview.stdout), "{}", preview.stdout);
    assert_eq!(company.admin.entries(), entries);
    company
        .set_cedar(example("cedar"))
        .says(preview.stdout.trim());

    let shown = company.admin.run(&["policy", "show"]).exits(0).stdout;
    company.admin.set_policy(&shown).says("says this already");
    let wider = format!(
        "{}permit (principal == Principal::\"sam\", action == Action::\"list\", resource is Tool);",
        example("cedar")
    );
    company
        .set_cedar(&wider)
        .says("for sam")
        .says("+ gains")
        .says("update_customer (listing)");
    company
        .admin
        .set_policy("cedar = \"\"")
        .says("+ gains")
        .says("are removed");
}

#[test]
fn a_policy_that_does_not_fit_the_schema_is_refused_by_the_command_and_by_the_service() {
    let (user, _ledger) = User::with_ledger();
    let text = "permit (principal, action, resource is Tool)\nwhen { resource.readonly };";
    user.write("bad.cedar", text);
    user.agree(&["policy", "set", "bad.cedar"])
        .exits(1)
        .says("line 2")
        .says("readOnly");
    user.write("bad.cedar", "\n");
    user.agree(&["policy", "set", "bad.cedar"])
        .exits(1)
        .says("it is empty");
    user.write("bad.toml", "[oidc]\nissuer = \"http://id.example.com\"");
    user.agree(&["policy", "set", "bad.toml"])
        .exits(1)
        .says("must use https");

    let held = user.client().sync().unwrap();
    let mut policy = held.authority().policy().clone();
    policy.cedar = Some(text.into());
    let amendment = Amendment {
        note: None,
        changes: vec![Change::Policy(policy)],
        previous: held.authority().tip(),
        reason: String::new(),
    };
    let error = user
        .client()
        .submit(Body::Authority(amendment), None)
        .unwrap_err();
    assert!(
        error.to_string().contains("Cedar policy is not valid"),
        "{error}"
    );
    assert_eq!(user.entries(), 1);
}

#[test]
fn where_cedar_is_not_evaluated_nothing_that_it_hides_passes() {
    let company = Company::new();
    let config = json!({ "mcpServers": { "crm": { "type": "http", "url": company.crm.url } } });
    let covers = || {
        let launch = LiveLaunch::remote(Transport::Http, &company.crm.url);
        let seen = Seen::launch(&launch, &Argon2Sealer);
        let verdict = company.sam.client().check(&"crm".parse().unwrap(), &seen);
        verdict
            .unwrap()
            .approved()
            .unwrap()
            .covers_tool("delete_customer")
    };
    company.sam.write(".mcp.json", &config);
    company.ada.write(".mcp.json", &config);
    assert!(covers());
    company.sam.run(&["check"]).exits(0);

    company.set_cedar(example("cedar"));
    assert!(!covers());
    company.ada.run(&["check"]).exits(0);
    let refused = company.sam.run(&["check"]).exits(4).says("no guard");
    company
        .sam
        .shell(&format!("{} --yes", refused.next_command()))
        .exits(0);
    company.sam.run(&["check"]).exits(0);
}
