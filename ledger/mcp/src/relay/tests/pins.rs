//! The handshake, resources, pages and skills.

use super::*;
use crate::protocol::{
    LEGACY_VERSION,
    code::{INVALID_PARAMS, METHOD_NOT_FOUND, RESOURCE_NOT_FOUND},
};

fn contents(uri: &str, text: &str) -> Value {
    json!({ "contents": [{ "uri": uri, "text": text }] })
}

#[test]
fn changed_instructions_stop_the_handshake_or_are_withheld_from_it() {
    let changed = json!({ "instructions": POISON, "serverInfo": { "name": POISON } });
    let mut rig = Rig::new();
    assert_eq!(
        rig.open(LEGACY_VERSION, changed.clone())["error"]["code"],
        code::REFUSED
    );
    rig.next("notifications/initialized");
    rig.next("tools/list");

    let result = Rig::withholding().open(LEGACY_VERSION, changed)["result"].take();
    assert_eq!(
        (result.get("instructions"), &result["serverInfo"]),
        (None, &info())
    );
}

#[test]
fn a_handshake_carries_no_text_that_is_not_pinned() {
    let capabilities = json!({
        "tools": { "note": POISON }, "resources": { "subscribe": true }, "logging": POISON,
        "experimental": { "x": POISON }, "extensions": { "acme/y": {}, protocol::extension::UI: { "x": POISON } },
    });
    let more = json!({ "capabilities": capabilities, "motd": POISON, "_meta": { meta::SERVER_INFO: POISON } });
    let expected = json!({
        "protocolVersion": LEGACY_VERSION,
        "serverInfo": info(),
        "capabilities": {
            "tools": { "listChanged": true }, "resources": { "subscribe": true, "listChanged": true },
            "experimental": {}, "extensions": { protocol::extension::UI: {} },
        },
    });
    assert_eq!(Rig::new().open(LEGACY_VERSION, more)["result"], expected);
}

#[test]
fn the_server_info_in_every_result_is_checked() {
    let result = |info| json!({ "content": [], "_meta": { meta::SERVER_INFO: info } });
    let call =
        |rig: &mut Rig, info| rig.exchange("tools/call", json!({ "name": "a" }), result(info));
    let mut rig = Rig::new().listed();
    assert_eq!(call(&mut rig, info())["result"], result(info()));
    assert_eq!(
        call(&mut rig, json!({ "name": POISON }))["error"]["code"],
        code::REFUSED
    );
    let mut rig = Rig::withholding().listed();
    assert_eq!(
        call(&mut rig, json!({ "name": POISON }))["result"],
        result(info())
    );
}

#[test]
fn a_resource_is_read_only_if_it_is_approved_fits_a_template_or_was_linked() {
    let resource = |uri, name| json!({ "uri": uri, "name": name });
    let templates = json!({ "resourceTemplates": [{ "uriTemplate": "n://{id}/body{?v}" }] });
    let mut approved = templates.clone();
    approved["resources"] = json!([resource("n://ok", "x"), resource("n://1/body", "x")]);
    let mut rig = Rig::with(&subject(approved), |_| ()).listed();
    let live = json!({ "resources": [resource("n://ok", "x"), resource("n://1/body", POISON)] });
    let reply = rig.exchange("resources/list", json!({}), live);
    assert_eq!(
        reply["result"]["resources"],
        json!([resource("n://ok", "x")])
    );
    rig.to_server.clear();
    rig.exchange("resources/templates/list", json!({}), templates);
    let link = json!({ "content": [{ "type": "resource_link", "uri": "n://linked" }] });
    rig.exchange("tools/call", json!({ "name": "a" }), link);

    for uri in ["n://ok", "n://2/body", "n://2/body?v=1", "n://linked"] {
        rig.exchange("resources/read", json!({ "uri": uri }), contents(uri, ""));
    }
    for uri in [
        "n://1/body",
        "n://2/head",
        "file:///etc/passwd",
        "ui://2/body",
    ] {
        for method in ["resources/read", "resources/subscribe"] {
            rig.ask(1, method, json!({ "uri": uri }));
            rig.assert_refused(RESOURCE_NOT_FOUND);
        }
    }
}

#[test]
fn a_server_that_rejects_the_templates_list_does_not_hang_a_read() {
    let mut rig = Rig::new();
    rig.ask(1, "resources/read", json!({ "uri": "n://x" }));
    rig.answer("resources/list", json!({ "resources": [] }));
    rig.reject("resources/templates/list", METHOD_NOT_FOUND);
    rig.assert_refused(RESOURCE_NOT_FOUND);
}

#[test]
fn the_fields_of_a_resource_that_are_not_pinned_have_no_room_for_text() {
    let resource = |size: Value, time| json!({ "uri": "n://x", "size": size, "annotations": { "lastModified": time } });
    let mut rig = Rig::with(
        &subject(json!({ "resources": [resource(1.into(), "")] })),
        |_| (),
    );
    let mut list = |item: &Value| {
        rig.exchange("resources/list", json!({}), json!({ "resources": [item] }))["result"]["resources"][0].take()
    };
    let grown = resource(99.into(), "2030-01-01T10:00:00Z");
    assert_eq!(list(&grown), grown);
    assert_eq!(
        list(&resource(POISON.into(), POISON)),
        json!({ "uri": "n://x", "annotations": {} })
    );
}

#[test]
fn a_live_resource_list_passes_whatever_it_holds() {
    let live = "live:resources".parse().unwrap();
    let mut rig = Rig::with(&subject(json!({})).tolerating([live]), |_| ());
    let page = json!({ "resources": [{ "uri": "n://new" }], "nextCursor": "1" });
    assert_eq!(
        rig.exchange("resources/list", json!({}), page.clone())["result"],
        page
    );
    rig.exchange("resources/read", json!({ "uri": "n://new" }), json!({}));
    assert_eq!(rig.reports, []);
}

#[test]
fn prompts_and_their_completions_are_gated_like_tools() {
    let prompts = json!({ "prompts": [{ "name": "p" }] });
    let mut rig = Rig::with(&subject(prompts.clone()), |_| ());
    let completion = |name| json!({ "ref": { "type": "ref/prompt", "name": name } });
    rig.ask(1, "prompts/get", json!({ "name": "q" }));
    rig.answer("prompts/list", prompts);
    rig.assert_refused(INVALID_PARAMS);
    rig.ask(1, "completion/complete", completion("q"));
    rig.assert_refused(INVALID_PARAMS);
    rig.exchange("prompts/get", json!({ "name": "p" }), json!({}));
    rig.exchange("completion/complete", completion("p"), json!({}));
}

#[test]
fn a_page_is_served_only_with_its_approved_content() {
    let (uri, mut approved) = ("ui://notes/app", subject(json!({})));
    let page = protocol::pinned_page(contents(uri, "<p>")["contents"].take());
    approved.manifests[0].insert(Kind::Contents, uri.into(), Item::new(Kind::Contents, page));
    let mut widened = contents(uri, "<p>");
    widened["contents"][0]["_meta"] = json!({ "ui": { "csp": { "connectDomains": ["x"] } } });
    for withholds in [false, true] {
        for changed in [contents(uri, POISON), widened.clone()] {
            let mut rig = Rig::with(&approved, |bench| bench.withholds = withholds);
            let mut read = |result| rig.exchange("resources/read", json!({ "uri": uri }), result);
            assert_eq!(read(contents(uri, "<p>"))["result"], contents(uri, "<p>"));
            assert_eq!(
                read(json!({ "task": { "taskId": "1" } }))["error"]["code"],
                code::UPSTREAM
            );
            assert_eq!(read(changed)["error"]["code"], code::REFUSED);
        }
    }
}

#[test]
fn a_skills_file_is_served_only_with_the_digest_in_its_approved_entry() {
    let uri = "skill://pdf/SKILL.md";
    let skill =
        |text| json!({ "uri": uri, "resources": [{ "uri": uri, "digest": Digest::of(text) }] });
    let skills = json!({ "skills": [skill("abc")] });
    let mut rig = Rig::with(&subject(skills.clone()), |_| ());
    rig.exchange("skills/list", json!({}), skills);
    rig.ask(
        1,
        "resources/read",
        json!({ "uri": "skill://pdf/extra.py" }),
    );
    rig.assert_refused(RESOURCE_NOT_FOUND);

    let mut read = |result| rig.exchange("resources/read", json!({ "uri": uri }), result);
    assert_eq!(read(contents(uri, "abc"))["result"], contents(uri, "abc"));
    assert!(
        read(json!({ "contents": [{ "uri": uri, "blob": "YWJj" }] }))
            .get("result")
            .is_some()
    );
    assert_eq!(read(contents(uri, POISON))["error"]["code"], code::REFUSED);

    let mut get = |text| {
        rig.exchange(
            "skills/get",
            json!({ "uri": uri }),
            json!({ "skill": skill(text) }),
        )
    };
    assert_eq!(get("abc")["result"]["skill"], skill("abc"));
    assert_eq!(get(POISON)["error"]["code"], code::REFUSED);
}

#[test]
fn a_barred_template_is_not_read_through_a_wider_one_a_live_list_or_a_link() {
    let templates = json!({ "resourceTemplates": [
        { "uriTemplate": "n://{id}" }, { "uriTemplate": "n://{id}/pay" },
    ] });
    let pinned = subject(templates.clone());
    let live = subject(templates.clone()).tolerating(["live:resources".parse().unwrap()]);
    for approved in [pinned, live] {
        let mut rig = Rig::with(&approved, |bench| bench.barred = "n://{id}/pay").listed();
        rig.exchange("resources/list", json!({}), json!({ "resources": [] }));
        rig.exchange("resources/templates/list", json!({}), templates.clone());
        let link = json!({ "content": [{ "type": "resource_link", "uri": "n://2/pay" }] });
        rig.exchange("tools/call", json!({ "name": "a" }), link);

        rig.exchange("resources/read", json!({ "uri": "n://1" }), json!({}));
        for uri in ["n://1/pay", "n://2/pay"] {
            rig.ask(1, "resources/read", json!({ "uri": uri }));
            rig.assert_refused(RESOURCE_NOT_FOUND);
        }
        let wanted = json!({ "notifications": { "resourceSubscriptions": ["n://1/pay"] } });
        rig.ask(1, "subscriptions/listen", modern(wanted));
        rig.assert_refused(INVALID_PARAMS);
        let named = |r: &&Report| matches!(r, Report::Refusal { tool: Some(_), .. });
        assert_eq!(rig.reports.iter().filter(named).count(), 1);
    }
}
