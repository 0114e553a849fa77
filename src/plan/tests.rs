//! Tests the reading of plans.

use serde_json::{Value, json};

use super::stored::Step;
use super::{Content, Details, Summary, read};
use crate::api::ResourceAction;

fn summary(changes: &[(&str, &[&str])], rest: Value) -> Result<Summary, serde_json::Error> {
    let changes = changes.iter().map(|(address, actions)| {
        let before = (*actions != ["create"]).then_some(json!({}));
        let mode = if address.starts_with("data.") { "data" } else { "managed" };
        json!({"address": address, "mode": mode, "type": "t", "change": {"actions": actions, "before": before}})
    });
    let mut plan = rest;
    plan["format_version"] = "1.2".into();
    plan["resource_changes"] = changes.collect();
    read(plan.to_string().as_bytes()).map(|(summary, _)| summary)
}

fn plan_of(changes: impl IntoIterator<Item = (String, Value)>) -> (Summary, Details) {
    let resource = |(address, change)| json!({"address": address, "mode": "managed", "type": "t", "change": change});
    let changes: Value = changes.into_iter().map(resource).collect();
    let plan = json!({"format_version": "1.2", "resource_changes": changes});
    read(plan.to_string().as_bytes()).unwrap()
}

fn one_change(address: &str, change: Value) -> (Summary, Details) {
    plan_of([(address.to_owned(), change)])
}

/// Returns each changed attribute of a resource as `PATH: BEFORE -> AFTER`, with a `!` if it forces
/// a replacement.
fn attributes(change: Value) -> Vec<String> {
    let text = |content: &Content| match content {
        Content::Value(value) => value.to_string(),
        Content::Sensitive => "sensitive".to_owned(),
        Content::Unknown => "unknown".to_owned(),
        Content::TooLarge => "large".to_owned(),
    };
    let (_, details) = one_change("t.a", change);
    let lines = details.resources[0].attributes.iter().map(|it| {
        let forces = if it.forces_replacement { "!" } else { "" };
        format!(
            "{}: {} -> {}{forces}",
            it.path,
            text(&it.before),
            text(&it.after)
        )
    });
    lines.collect()
}

#[test]
fn each_changed_attribute_is_found_with_what_forces_the_replacement() {
    let change = json!({
        "actions": ["delete", "create"],
        "before": {
            "id": "1", "engine": "pg", "same": 1, "zones": ["a"], "unset": [],
            "tags": {"a b": "x", "Name": "n"}, "rule": [{"port": 1}, {"port": 2}],
        },
        "after": {
            "engine": "my", "same": 1, "zones": ["a", "b"], "unset": null, "big": "x".repeat(20_000),
            "tags": {"Name": "n"}, "rule": [{"port": 1}, {"port": 3}],
        },
        "after_unknown": {"id": true, "rule": [{}, {}]},
        "replace_paths": [["engine"], ["rule"], ["zones", 1]],
    });
    assert_eq!(
        attributes(change),
        [
            "big: null -> large",
            r#"engine: "pg" -> "my"!"#,
            r#"id: "1" -> unknown"#,
            "rule[1].port: 2 -> 3!",
            r#"tags["a b"]: "x" -> null"#,
            r#"zones: ["a"] -> ["a","b"]!"#,
        ]
    );
}

#[test]
fn a_mark_on_either_side_hides_both_values_and_the_keys_below_it() {
    let change = json!({
        "actions": ["update"],
        "before": {"password": "old-one", "data": {"key-1": "a"}, "list": ["x", "hidden"]},
        "after": {"password": "new-one", "data": {"key-2": "b"}, "list": ["y", "hidden"]},
        "before_sensitive": {"data": true, "list": [false, true]},
        "after_sensitive": {"password": true},
    });
    let hidden = ["data", "list", "password"].map(|it| format!("{it}: sensitive -> sensitive"));
    assert_eq!(attributes(change.clone()), hidden);
    let (summary, details) = one_change("t.a", change);
    assert_eq!(
        details.secrets.all().unwrap().collect::<Vec<_>>(),
        ["hidden", "new-one"]
    );
    let changes = summary.changes_for_rules(&details).unwrap();
    assert_eq!(
        changes[2],
        json!({"address": "t.a", "type": "t", "action": "update", "path": "password", "forcesReplacement": false})
    );
}

#[test]
fn a_shape_follows_addresses_actions_paths_and_causes_but_not_values() {
    let shape = |address: &str, actions: Value, after: Value, forced: Value| {
        let before = json!({"size": 1, "tags": {}});
        let change =
            json!({"actions": actions, "before": before, "after": after, "replace_paths": forced});
        one_change(address, change).0.shape
    };
    let replace = || json!(["delete", "create"]);
    let after = |size: u8, tag: &str| json!({"size": size, "tags": {tag: size}});
    let base = shape(r#"t.a["x"]"#, replace(), after(2, "a"), json!([["size"]]));
    assert_eq!(
        base,
        shape(r#"t.a["x"]"#, replace(), after(3, "a"), json!([["size"]]))
    );
    // Approvals in advance hold this value.
    assert_eq!(base.exact, "cukqwsf3dt5qbem3");
    for other in [
        shape(r#"t.b["x"]"#, replace(), after(2, "a"), json!([["size"]])),
        shape(
            r#"t.a["x"]"#,
            json!(["update"]),
            after(2, "a"),
            json!([["size"]]),
        ),
        shape(
            r#"t.a["x"]"#,
            json!(["forget", "create"]),
            after(2, "a"),
            json!([["size"]]),
        ),
        shape(r#"t.a["x"]"#, replace(), after(1, "a"), json!([["size"]])),
        shape(r#"t.a["x"]"#, replace(), after(2, "a"), json!([["tags"]])),
    ] {
        assert!(other.exact != base.exact && other.without_keys != base.without_keys);
    }
    let other_keys = shape(
        r#"t.a["y\"]"]"#,
        replace(),
        after(2, "b"),
        json!([["size"]]),
    );
    assert_ne!(other_keys.exact, base.exact);
    assert_eq!(other_keys.without_keys, base.without_keys);
}

#[test]
fn many_new_resources_leave_room_for_a_replacement_and_keep_rules_from_judging() {
    let create = json!({"actions": ["create"], "after": {"text": "x".repeat(10_000)}});
    let creates = (0..300).map(|index| (format!("t.new[{index}]"), create.clone()));
    let replace = json!({"actions": ["delete", "create"], "before": {"a": 1}, "after": {"a": 2}});
    let (summary, details) = plan_of(creates.chain([("t.old".to_owned(), replace)]));
    assert_eq!(details.resources[0].attributes.len(), 1);
    let kept = details.resources.iter().flat_map(|it| &it.attributes);
    assert!(
        kept.map(super::attributes::AttributeChange::size)
            .sum::<usize>()
            < 3 << 20
    );
    assert!(summary.changes_for_rules(&details).is_none());
}

#[test]
fn every_way_of_losing_a_resource_is_counted() {
    let changes: &[(&str, &[&str])] = &[
        ("kept", &["no-op"]),
        ("new", &["create"]),
        ("edited", &["update"]),
        ("swapped", &["create", "delete"]),
        ("replaced", &["delete", "create"]),
        ("left", &["forget"]),
        ("left-and-made", &["forget", "create"]),
        ("gone", &["delete"]),
        ("data.read", &["read"]),
    ];
    let summary = summary(changes, json!({})).unwrap();
    let counts =
        [Step::Create, Step::Update, Step::Delete, Step::Forget].map(|step| summary.count(step));
    assert_eq!(counts, [4, 1, 3, 2]);
    let order: Vec<_> = summary
        .resources
        .iter()
        .map(|resource| resource.address.as_str())
        .collect();
    assert_eq!(
        order,
        [
            "gone",
            "left-and-made",
            "replaced",
            "swapped",
            "left",
            "edited",
            "new"
        ]
    );
}

#[test]
fn a_move_shows_beside_an_update_and_an_ephemeral_resource_does_not_show() {
    let changes = json!([
        {"address": "t.new", "previous_address": "t.old", "mode": "managed", "type": "t", "change": {"actions": ["update"]}},
        {"address": "ephemeral.t.a", "mode": "ephemeral", "type": "t", "change": {"actions": ["open"]}},
    ]);
    let plan = json!({"format_version": "1.2", "resource_changes": changes});
    let summary = read(plan.to_string().as_bytes()).unwrap().0;
    let actions: Vec<_> = summary.resources.iter().map(|it| it.action).collect();
    assert_eq!(actions, [ResourceAction::Update, ResourceAction::Move]);
    assert_eq!(summary.count(Step::Update), 1);
}

#[test]
fn an_unknown_action_is_not_judged() {
    assert!(summary(&[("a", &["obliterate"])], json!({})).is_err());
}

#[test]
fn a_missing_state_is_told_from_resources_that_vanished() {
    let creates: &[(&str, &[&str])] = &[("a", &["create"]), ("data.b", &["no-op"])];
    let had_state = |rest| summary(creates, rest).unwrap().had_state;
    assert!(!had_state(
        json!({"output_changes": {"x": {"before": null}}})
    ));
    let gone =
        json!({"address": "a", "mode": "managed", "type": "t", "change": {"actions": ["delete"]}});
    assert!(had_state(json!({"resource_drift": [gone]})));
    assert!(had_state(
        json!({"output_changes": {"x": {"before": "old"}}})
    ));
}

#[test]
fn an_empty_block_is_a_change_and_an_unknown_item_hides_no_other() {
    let change = json!({
        "actions": ["update"],
        "before": {"action": [{"allow": [], "block": [{}]}], "ingress": [], "cidrs": ["10.0.0.0/8"]},
        "after": {
            "action": [{"allow": [{}], "block": []}], "ingress": [{"from": []}],
            "cidrs": ["0.0.0.0/0", null],
        },
        "after_unknown": {"cidrs": [false, true]},
    });
    assert_eq!(
        attributes(change),
        [
            "action[0].allow[0]: null -> {}",
            "action[0].block[0]: {} -> null",
            r#"cidrs: ["10.0.0.0/8"] -> ["0.0.0.0/0","(known after apply)"]"#,
            r#"ingress[0]: null -> {"from":[]}"#,
        ]
    );
}

#[test]
fn the_sensitive_values_of_data_sources_are_found_in_any_module() {
    let module = |secret: &str, children: Value| {
        let resource =
            json!({"values": {"id": "plain", "key": secret}, "sensitive_values": {"key": true}});
        json!({"resources": [resource], "child_modules": children})
    };
    let root = module("outer", json!([module("inner", json!([]))]));
    let plan = json!({"format_version": "1.2", "prior_state": {"values": {"root_module": root}}});
    let (_, details) = read(plan.to_string().as_bytes()).unwrap();
    let found: Vec<_> = details.secrets.all().unwrap().collect();
    assert_eq!(found, ["inner", "outer"]);
}
