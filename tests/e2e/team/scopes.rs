//! Content that is approved for some people or some tools.

use serde_json::json;

use crate::support::{User, tool, weather};

#[test]
fn approving_a_change_carries_each_scope_over() {
    let (admin, _service) = User::with_ledger();
    let members = ["one", "two", "three"].map(|name| admin.invite(name));
    admin.lab("w", weather("Old."));
    for name in ["one", "two"] {
        admin
            .on_lab("w", &["approve", "--yes", "--principal", name])
            .exits(0);
    }
    admin.lab("w", weather("New."));
    let digest = admin.on_lab("w", &["digest"]).stdout;
    let digest = digest.split_whitespace().next().unwrap();
    admin
        .on_lab("w", &["approve", "--yes", "--expect", digest])
        .exits(0)
        .says("and also for");
    for (member, exit) in members.iter().zip([0, 0, 4]) {
        member.lab("w", weather("New."));
        member.on_lab("w", &["check"]).exits(exit);
    }
}

#[test]
fn a_request_for_more_tools_is_not_closed_by_granting_nothing() {
    let (admin, _service) = User::with_ledger();
    let member = admin.invite("one");
    for user in [&admin, &member] {
        user.lab("w", json!({ "tools": [tool("a", "A."), tool("b", "B.")] }));
    }
    admin
        .on_lab("w", &["approve", "--yes", "--tool", "a"])
        .exits(0);
    member.on_lab("w", &["request", "--yes"]).exits(0);
    let request = admin.log(&["--kind", "request"]).remove(0);
    let id = request["id"].as_str().unwrap();
    let approve = ["approve", "--request", id, "--principal", "one"];
    let again = ["approve", "--request", id, "--new-scope", "--tool", "a"];
    admin.agree(&again).exits(2).says("grant nothing");
    admin
        .agree(&[&approve[..], &["--new-scope"]].concat())
        .exits(0);
}

#[test]
fn taking_the_guard_out_does_not_lift_a_limit_on_tools() {
    let (user, _service) = User::with_ledger();
    user.lab("w", json!({ "tools": [tool("a", "A."), tool("b", "B.")] }));
    let entry = json!({ "command": "consent", "args": ["lab", "w.lab"] });
    user.write(".mcp.json", json!({ "mcpServers": { "w": entry } }));
    user.agree(&["approve", "w", "--tool", "a"]).exits(0);
    user.agree(&["wrap"]).exits(0).never_says("No approval");
    user.run(&["lock"]).exits(0);
    let checks: [&[&str]; 2] = [&["check"], &["check", "--lock", "consent.lock"]];
    for check in checks {
        user.run(check).exits(0);
    }
    user.write(".mcp.json", json!({ "mcpServers": { "w": entry } }));
    for check in checks {
        user.run(check)
            .exits(4)
            .says("no guard")
            .says("consent wrap");
    }
}
