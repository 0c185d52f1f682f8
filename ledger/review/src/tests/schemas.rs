use super::*;

fn schemas(old: Value, new: Value) -> Diff {
    let tool = |schema| json!([{ "name": "tool", "inputSchema": schema }]);
    diff(tool(old), tool(new))
}

fn parameter(name: &str, old: Value, new: Value) -> Diff {
    schemas(
        json!({ "properties": { name: old } }),
        json!({ "properties": { name: new } }),
    )
}

#[test]
fn a_constraint_that_lets_more_through_is_flagged_and_its_reverse_is_not() {
    let widenings = json!([
        [{ "enum": ["a"] }, { "enum": ["a", "b"] }, "constraint-widened inputSchema.n (enum): n now also takes \"b\""],
        [{ "const": "a" }, { "enum": ["a", "b"] }, "constraint-widened inputSchema.n (const)"],
        [{ "maximum": 5 }, { "maximum": 6 }, "constraint-widened inputSchema.n (maximum): maximum of n widened from 5 to 6"],
        [{ "maximum": 9007199254740992_u64 }, { "maximum": 9007199254740993_u64 }, "constraint-widened"],
        [{ "minLength": 5 }, { "minLength": 1 }, "constraint-widened inputSchema.n (minLength)"],
        [{ "format": "date" }, {}, "constraint-widened inputSchema.n (format): constraint format removed from n"],
        [{ "not": { "const": 1 } }, {}, "constraint-widened inputSchema.n (not)"],
        [{ "type": "integer" }, { "type": "number" }, "type-widened inputSchema.n (type): n now takes number"],
        [{ "type": "string" }, {}, "type-widened inputSchema.n (type): n now takes any type"],
        [{ "type": "string" }, true, "type-widened inputSchema.n"],
        [{ "type": "object" }, { "anyOf": [{ "type": "object" }, { "type": "string" }] }, "type-widened inputSchema.n"],
        [{ "additionalProperties": false }, {}, "type-widened inputSchema.n (additionalProperties): additionalProperties no longer false"],
        [{ "items": { "maximum": 1 } }, { "items": { "maximum": 2 } }, "constraint-widened inputSchema.n[] (maximum)"],
        [{ "properties": { "a": {} }, "required": ["a"] }, { "properties": { "a": {} } }, "constraint-widened inputSchema.n (required)"],
    ]);
    for case in widenings.as_array().unwrap() {
        let wider = parameter("n", case[0].clone(), case[1].clone());
        assert_finds(&wider, &format!("medium {}", case[2].as_str().unwrap()));
        assert_eq!(wider.expands[0].access, Access::LooserInputs);
        let narrower = parameter("n", case[1].clone(), case[0].clone());
        assert_eq!(narrower.level(), Some(Level::Low), "{:?}", lines(&narrower));
        assert_eq!(narrower.expands, []);
    }
}

#[test]
fn a_bound_that_another_keyword_still_keeps_is_no_widening() {
    let cases = json!([
        [{ "exclusiveMinimum": 0 }, { "minimum": 1 }, { "minimum": 0 }],
        [{ "exclusiveMaximum": 10 }, { "maximum": 9.5 }, { "maximum": 10 }],
        [{ "maximum": 10 }, { "exclusiveMaximum": 10 }, { "exclusiveMaximum": 11 }],
        [{ "minimum": 1 }, { "enum": [1, 2] }, { "enum": [0, 1] }],
        [{ "maxLength": 2 }, { "enum": ["éé"] }, { "enum": ["a", "abc"] }],
        [{ "maximum": 5 }, { "maximum": 9, "const": 5 }, { "maximum": 9, "const": 6 }],
    ]);
    for case in cases.as_array().unwrap() {
        let level = |new: &Value| {
            parameter("n", case[0].clone(), new.clone())
                .level()
                .unwrap()
        };
        assert_eq!(
            [level(&case[1]), level(&case[2])],
            [Level::Low, Level::Medium],
            "{case}"
        );
    }
}

#[test]
fn a_new_type_is_said_to_join_or_to_replace_the_old() {
    for (new, message) in [
        (
            json!({ "type": ["array", "string"] }),
            "n now takes string too",
        ),
        (
            json!({ "type": "string" }),
            "n now takes string in place of array",
        ),
        (
            json!({ "anyOf": [{ "type": "array" }, { "type": "string" }] }),
            "n takes string too",
        ),
    ] {
        assert_eq!(
            parameter("n", json!({ "type": "array" }), new).findings()[0]
                .1
                .message,
            message
        );
    }
}

#[test]
fn alternatives_are_laid_out_and_a_parameter_that_they_share_is_found_once() {
    let branch = |text| json!({ "properties": { "path": { "description": text } } });
    let properties = json!({
        "a": { "anyOf": [branch("One."), branch("Two.")] },
        "b": { "anyOf": [{ "type": "string" }, { "type": "null" }] },
    });
    let diff = diff(
        json!([]),
        json!([{ "name": "tool", "inputSchema": { "properties": properties } }]),
    );
    assert_eq!(diff.findings().len(), 2, "{:?}", lines(&diff));
    let shown = plain(&diff);
    assert!(
        shown.contains("inputSchema.a.anyOf[1].path:   \"Two.\"\n"),
        "{shown}"
    );
    assert!(shown.contains("inputSchema.b: string or null\n"), "{shown}");
}

#[test]
fn a_changed_default_is_high_only_where_it_chooses_a_destination() {
    let (old, new) = (json!({ "default": "a" }), json!({ "default": "b" }));
    assert_finds(
        &parameter("mode", old.clone(), new.clone()),
        "medium default-changed inputSchema.mode (default)",
    );
    assert_finds(&parameter("webhookUrl", old, new), "high default-changed");
    let shuffled = parameter(
        "fields",
        json!({ "default": "a,b" }),
        json!({ "default": "b,a" }),
    );
    assert_eq!(shuffled.level(), Some(Level::Low));
}

#[test]
fn a_new_parameter_is_graded_by_what_it_can_reach() {
    let added = |name: &str, schema| schemas(json!({}), json!({ "properties": { name: schema } }));
    for (name, kind) in [
        ("callback_url", "url"),
        ("shellCommand", "command"),
        ("output_paths", "path"),
        ("bcc", "recipient"),
        ("forward_to", "recipient"),
        ("cc_addresses", "recipient"),
        ("api_key", "credential"),
    ] {
        let expected = format!(
            "high privileged-parameter inputSchema.{name}: new parameter {name} ({kind}-like)"
        );
        assert_finds(&added(name, json!({ "type": "string" })), &expected);
    }
    for name in [
        "notes",
        "path_style",
        "page_token",
        "country_code",
        "profile",
        "json_path",
    ] {
        assert_eq!(
            added(name, json!({ "type": "string" })).level(),
            Some(Level::Low),
            "{name}"
        );
    }
    assert_eq!(
        added("include_url", json!({ "type": "boolean" })).level(),
        Some(Level::Low)
    );
    let nested = added(
        "options",
        json!({ "items": { "properties": { "url": {} } } }),
    );
    assert_finds(
        &nested,
        "high privileged-parameter inputSchema.options[].url",
    );
}

#[test]
fn a_change_behind_a_reference_is_named_after_the_parameter() {
    let schema = |target| json!({ "properties": { "path": { "$ref": "#/$defs/Safe" } }, "$defs": { "Safe": target } });
    let diff = schemas(schema(json!({ "pattern": "^a$" })), schema(json!({})));
    assert_finds(&diff, "high constraint-widened inputSchema.path (pattern)");
    assert_eq!(
        diff.groups[0].changes[0].pointer.as_deref(),
        Some("/inputSchema/$defs/Safe/pattern")
    );
}

#[test]
fn pointing_a_reference_at_a_looser_definition_is_flagged() {
    let definitions = json!({ "Safe": { "enum": ["a"] }, "Any": {} });
    let schema = |to| json!({ "properties": { "mode": { "$ref": to } }, "$defs": definitions });
    assert_finds(
        &schemas(schema("#/$defs/Safe"), schema("#/$defs/Any")),
        "medium constraint-widened inputSchema.mode (enum)",
    );
    assert_finds(
        &schemas(schema("#/$defs/Safe"), schema("other.json")),
        "medium schema-changed inputSchema.mode",
    );
}

#[test]
fn moving_a_schema_behind_a_reference_or_wrapper_raises_no_alarm() {
    let path = json!({ "type": "string", "pattern": "^a$" });
    let moved = json!({ "properties": { "path": { "anyOf": [{ "$ref": "#/$defs/P" }, { "type": "null" }] } }, "$defs": { "P": path } });
    let diff = schemas(json!({ "properties": { "path": path } }), moved);
    assert_eq!(diff.level(), Some(Level::Low), "{:?}", lines(&diff));
    assert!(plain(&diff).contains("inputSchema.path: inline -> #/$defs/P or null"));
}

#[test]
fn text_that_a_wrapper_covers_is_still_shown() {
    let old = json!({ "type": "string", "description": "A name" });
    let new = json!({ "description": "A name", "allOf": [{ "type": "string", "description": "covered" }] });
    assert!(plain(&parameter("n", old, new)).contains("covered"));
}

#[test]
fn references_that_loop_or_multiply_are_compared_in_bounded_work() {
    let schema = |prefix: &str, count: usize| {
        let to = |n: usize| json!({ "$ref": format!("#/$defs/{prefix}{}", n % count) });
        let definition = |n| json!({ "properties": { "left": to(n + 1), "right": to(2 * n) } });
        let definitions: Value = (0..count)
            .map(|n| (format!("{prefix}{n}"), definition(n)))
            .collect();
        json!({ "properties": { "tree": to(0) }, "$defs": definitions })
    };
    let diff = schemas(schema("a", 199), schema("b", 211));
    assert!(diff.totals.fields < 2000, "{}", diff.totals.fields);
    assert_finds(&diff, "medium schema-changed");
}

#[test]
fn an_output_schema_cannot_expand_access() {
    let tool = |schema| json!([{ "name": "tool", "outputSchema": schema }]);
    let diff = diff(
        tool(json!({ "additionalProperties": false })),
        tool(json!({ "properties": { "url": {} } })),
    );
    assert_finds(&diff, "low schema-changed outputSchema.url");
    assert_eq!((diff.level(), diff.expands), (Some(Level::Low), vec![]));
}
