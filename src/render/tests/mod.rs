//! Tests of rendering whole claims, and the helpers that the other test files share.

mod files;
mod for_each;
mod providers;
mod reads;
mod selection;

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::ByteString;
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::{Found, Outcome, Outputs, Reference, Rendering, Subject, render};
use crate::api::JsonMap;
use crate::base::identity::{ClaimKey, Identity};
use crate::blueprint::testing::{assert_sole_fault, compile, map, yaml};
use crate::engine::DesiredStage;

const OUTPUTS: &str = "a: {host: db, ids: [1, 2], password: hunter2, unlisted: x}";

/// The input of one rendering. Each string is the inside of a YAML flow map.
#[derive(Default)]
struct Case<'c> {
    /// The fields that replace those of the test Composition's `spec`.
    composition: &'c str,
    defaults: &'c str,
    spec: &'c str,
    earlier_status: &'c str,
    outputs: &'c str,
    /// The objects that the claim can read, by `KIND NAMESPACE/NAME`.
    objects: &'c str,
    /// Whether a stage gives its outputs only once it has been rendered, as in a cluster.
    observed: bool,
}

fn identity() -> Identity {
    Identity::new(
        "test",
        ClaimKey::parse("Thing.example.com/shop/orders").unwrap(),
    )
}

impl Case<'_> {
    fn render(&self) -> Value {
        let blueprint = compile(self.composition, self.defaults).unwrap();
        let claim = json!({
            "apiVersion": "example.com/v1", "kind": "Thing", "spec": map(self.spec),
            "metadata": {"name": "orders", "namespace": "shop", "labels": {"app": "web"}},
        });
        let mut claim = blueprint.schema.admit(&claim).unwrap();
        claim["status"] = map(self.earlier_status).into();
        let subject = Subject {
            adoptions: Vec::new(),
            identity: &identity(),
            claim: &serde_json::from_value(claim).unwrap(),
            namespace: Some(&yaml::<ObjectMeta>("labels: {team: red}")),
        };
        let given: BTreeMap<String, JsonMap> = yaml(&format!("{{{}}}", self.outputs));
        let mut observe = |desired: &DesiredStage| given.get(&desired.stage).cloned();
        let outputs = if self.observed {
            Outputs::Observed(&mut observe)
        } else {
            Outputs::Given(&given)
        };
        let objects = map(self.objects);
        let find = |reference: &Reference| match objects.get(&reference.to_string()) {
            Some(object) => {
                Found::Object(Arc::new(serde_json::from_value(object.clone()).unwrap()))
            }
            None => Found::Absent,
        };
        summary(&render(&blueprint, &subject, &find, outputs))
    }
}

/// Returns the rendering as JSON, with one key for each stage.
fn summary(rendering: &Rendering) -> Value {
    let faults: Vec<_> = rendering.faults.iter().map(ToString::to_string).collect();
    let mut summary = json!({"status": rendering.status, "faults": faults});
    for rendered in &rendering.stages {
        summary[&rendered.name] = match &rendered.outcome {
            Outcome::Skipped => json!("skipped"),
            Outcome::Faulty => json!("faulty"),
            Outcome::Waiting(stages) => json!({"waits": stages}),
            Outcome::Rendered(desired) => json!({
                "vars": desired.plain_vars, "secrets": desired.sensitive_vars, "settings": desired.settings,
                "namespace": desired.namespace, "policy": rendered.deletion_policy,
                "spec": desired.terraform(Some("inputs"), desired.mode)["spec"],
                "inputs": desired.inputs().map(texts), "providers": rendered.providers,
            }),
        };
    }
    summary["missing"] = rendering
        .missing
        .iter()
        .map(|missing| missing.fault.to_string())
        .collect();
    summary["secret"] = match &rendering.connection {
        Some(Ok(secret)) => json!(secret),
        Some(Err(stages)) => json!({"waits": stages}),
        None => Value::Null,
    };
    summary
}

fn texts(data: BTreeMap<String, ByteString>) -> JsonMap {
    let text = |bytes: ByteString| String::from_utf8(bytes.0).unwrap().into();
    data.into_iter()
        .map(|(key, bytes)| (key, text(bytes)))
        .collect()
}

/// Asserts that each row of the table has exactly the one fault that it describes, either when the
/// Composition is compiled or when a claim with this `spec` is rendered. A row is `FIELDS => FIELD
/// AT FAULT => WORDS IN THE MESSAGE`, where the field is relative to `spec`.
#[track_caller]
fn assert_refused(spec: &str, table: &str) {
    for row in table.trim().lines() {
        let [fields, field, words] = row.trim().split(" => ").collect::<Vec<_>>()[..] else {
            panic!("{row} lacks a column");
        };
        let faults = compile(fields, "").err().unwrap_or_else(|| {
            serde_json::from_value(rendered(fields, spec, "")["faults"].take()).unwrap()
        });
        assert_sole_fault(fields, &faults, &format!("spec.{field}"), words);
    }
}

/// Renders a claim with this `spec`, and returns the [`summary`].
fn rendered(composition: &str, spec: &str, outputs: &str) -> Value {
    Case {
        composition,
        spec,
        outputs,
        ..Case::default()
    }
    .render()
}

/// Returns the plain variables of a stage whose variable `v` is `value`.
fn vars_of(value: &str, spec: &str) -> Value {
    let result = rendered(
        &format!("stages: [{{name: a, vars: {{v: {value}}}}}]"),
        spec,
        "",
    );
    assert_eq!(result["faults"], json!([]), "{value}");
    result["a"]["vars"].clone()
}

#[test]
fn one_expression_keeps_its_type_and_anything_else_is_text() {
    for (value, spec, expected) in [
        ("'{{ claim.spec.size }}'", "", json!(20)),
        ("'{{ claim.spec.size }}'", "size: 0", json!(0)),
        ("'{{ claim.spec.flag }}'", "flag: false", json!(false)),
        ("'{{ claim.spec.text }}'", "text: ''", json!("")),
        ("'{{ claim.spec.text }}'", "text: '007'", json!("007")),
        ("'{{ claim.spec.list }}'", "list: []", json!([])),
        ("'{{ claim.spec.tags }}'", "tags: {}", json!({})),
        ("'{{ claim.spec.size }}GB'", "", json!("20GB")),
        (
            "'{{ claim.spec.flag }} {{ claim.spec.list }}'",
            "flag: true, list: [a]",
            json!(r#"true ["a"]"#),
        ),
        (
            "[1, {k: '{{ claim.spec.size }}'}, null]",
            "",
            json!([1, {"k": 20}, null]),
        ),
        ("'$.claim'", "", json!("$.claim")),
    ] {
        assert_eq!(vars_of(value, spec), json!({"v": expected}), "{value}");
    }
}

#[test]
fn an_absent_whole_value_leaves_its_key_or_item_out() {
    for (value, expected) in [
        ("'{{ claim.spec.text }}'", json!({})),
        (
            "{k: '{{ claim.spec.tags.k }}', m: 1}",
            json!({"v": {"m": 1}}),
        ),
        ("[a, '{{ claim.spec.text }}']", json!({"v": ["a"]})),
        ("'a{{ claim.spec.text | default(1) }}'", json!({"v": "a1"})),
    ] {
        assert_eq!(vars_of(value, ""), expected, "{value}");
    }
}

#[test]
fn text_from_a_claim_is_never_evaluated() {
    let stages = "locals: {p: '{{ claim.spec.text }}'}, status: {s: '{{ locals.p }}'},
                  stages: [{name: a, vars: {v: '{{ locals.p }}', w: '<{{ locals.p }}>'}}]";
    for text in [
        "{{ id }}",
        "{% if",
        "${file(\"x\")}",
        "a\nw: 1",
        "\", \"w\": 1",
        "$.id",
        "[1]",
    ] {
        let result = rendered(stages, &format!("text: {}", json!(text)), "");
        assert_eq!(
            result["a"]["vars"],
            json!({"v": text, "w": format!("<{text}>")})
        );
        assert_eq!(result["status"], json!({"s": text}));
    }
}

#[test]
fn the_builtin_names_hold_the_claim_its_namespace_and_its_stage() {
    let expected = json!([
        {
            "apiVersion": "example.com/v1", "kind": "Thing", "spec": {"size": 20, "tier": "dev"},
            "metadata": {"name": "orders", "namespace": "shop", "labels": {"app": "web"}, "annotations": {}},
        },
        {"name": "shop", "labels": {"team": "red", "kubernetes.io/metadata.name": "shop"}, "annotations": {}},
        identity().id(),
        {"name": "a", "id": identity().stage_object("a")},
    ]);
    assert_eq!(vars_of("'{{ [claim, ns, id, stage] }}'", "")["v"], expected);
}

#[test]
fn a_failure_is_a_fault_at_its_field() {
    let table = "\
        stages: [{name: a, vars: {v: 'a{{ claim.spec.text }}'}}] => stages[0].vars.v => `claim.spec.text` is absent
        stages: [{name: a, module: strict, vars: {name: '{{ claim.spec.text }}'}}] => stages[0].vars.name => requires
        stages: [{name: a, when: claim.spec.flag}] => stages[0].when => `flag` is absent
        stages: [{name: a, when: claim.spec.size + 1}] => stages[0].when => not a boolean
        locals: {p: '{{ 1 // 0 }}'}, stages: [{name: a, vars: {v: '{{ locals.p }}'}}] => locals.p => divides by zero
        stages: [{name: a}, {name: b, vars: {v: '{{ stages.a.outputs.host }}', w: '{{ 1 // 0 }}'}}] => stages[1].vars.w => zero
        deletionPolicy: '{{ claim.spec.tier }}' => deletionPolicy => it gives \"dev\"
        runnerNamespace: '{{ ns.labels.other }}' => runnerNamespace => it gives nothing
        terraform: {interval: '{{ claim.spec.size }}d'} => terraform.interval => not a duration
        terraform: {workspace: '{{ none }}'} => terraform.workspace => null
        status: {s: 'a{{ claim.spec.text }}'} => status.s => absent
        connectionSecret: {name: '{{ claim.kind }}', data: {}} => connectionSecret.name => not a valid name
        connectionSecret: {labels: {k: '{{ claim.apiVersion }}'}, data: {}} => connectionSecret.labels.k => not a valid value
        stages: [{name: a, vars: {v: '{{ id * 40000 }}', w: '{{ id * 40000 }}'}}] => stages[0] => limit of 1 MiB
        terraform: {backendConfig: {secretSuffix: '{{ id }}'}}, stages: [{name: a}, {name: b}] => stages[1] => state with the stage `a`";
    for row in table.lines() {
        let [fields, field, words] = row.trim().split(" => ").collect::<Vec<_>>()[..] else {
            panic!("{row} lacks a column");
        };
        let faults: Vec<String> =
            serde_json::from_value(rendered(fields, "", "")["faults"].take()).unwrap();
        assert_sole_fault(fields, &faults, &format!("spec.{field}"), words);
    }
}

#[test]
fn a_backend_key_with_the_stages_id_shares_no_state() {
    let fields = "terraform: {backendConfig: {customConfiguration: 'key = {{ stage.id }}'}},
                  stages: [{name: a}, {name: b}]";
    assert_eq!(rendered(fields, "", "")["faults"], json!([]));
}

#[test]
fn what_is_not_known_waits_and_never_counts_as_false_or_absent() {
    for stage in [
        "vars: {v: '{{ stages.a.outputs.host }}'}",
        "vars: {v: '{{ stages.a.outputs.host | default(1) }}'}",
        "vars: {v: '{{ locals.host is defined }}'}",
        "when: has(stages.a.outputs.host)",
    ] {
        let fields = format!(
            "locals: {{host: '{{{{ stages.a.outputs.host }}}}'}}, stages: [{{name: a}}, {{name: b, {stage}}}]"
        );
        assert_eq!(
            rendered(&fields, "", "")["b"],
            json!({"waits": ["a"]}),
            "{stage}"
        );
        assert_eq!(
            rendered(&fields, "", OUTPUTS)["b"]["namespace"],
            "runners",
            "{stage}"
        );
    }
}

#[test]
fn depends_on_waits_only_in_a_cluster() {
    let composition = "stages: [{name: a}, {name: b, dependsOn: [a]}]";
    for (observed, outputs, waits) in [
        (true, "", json!(["a"])),
        (true, "a: {}", json!(null)),
        (false, "", json!(null)),
    ] {
        let result = Case {
            composition,
            outputs,
            observed,
            ..Case::default()
        }
        .render();
        assert_eq!(result["b"]["waits"], waits);
        assert_eq!(result["b"]["vars"].is_object(), waits.is_null());
    }
}

#[test]
fn a_skipped_stage_has_no_outputs_and_blocks_no_other_stage() {
    let composition = "locals: {broken: '{{ 1 // 0 }}'}, status: {host: $.stages.a.outputs.host},
        stages: [{name: a, when: claim.spec.size > 20, vars: {v: '{{ locals.broken }}'}},
                 {name: b, dependsOn: [a], vars: {v: '{{ stages.a.outputs.host }}', w: 1}},
                 {name: c, when: false}]";
    for observed in [true, false] {
        let result = Case {
            composition,
            outputs: OUTPUTS,
            observed,
            ..Case::default()
        }
        .render();
        assert_eq!([&result["a"], &result["c"]], ["skipped", "skipped"]);
        assert_eq!(result["b"]["vars"], json!({"w": 1}));
        assert_eq!(
            [&result["status"], &result["faults"]],
            [&json!({}), &json!([])]
        );
    }
    assert_eq!(rendered(composition, "size: 21", "")["a"], "faulty");
}

#[test]
fn sensitive_values_are_separated_and_left_out_of_the_status() {
    let result = rendered(
        "locals: {p: '{{ stages.a.outputs.password }}', q: 1},
         stages: [{name: a}, {name: b, vars: {v: '{{ stages.a.outputs.ids }}', w: 'x{{ locals.p }}', token: t}}],
         status: {all: $.stages.a.outputs, each: '$.stages.a.outputs.*', locals: '{{ locals }}'}",
        "",
        OUTPUTS,
    );
    assert_eq!(result["b"]["vars"], json!({"v": [1, 2]}));
    assert_eq!(
        result["b"]["secrets"],
        json!({"w": "xhunter2", "token": "t"})
    );
    let public =
        json!({"all": {"host": "db", "ids": [1, 2]}, "each": ["db", [1, 2]], "locals": {"q": 1}});
    assert_eq!(result["status"], public);
}

#[test]
fn layers_merge_from_our_defaults_up_to_the_stage() {
    let result = Case {
        defaults: "interval: 2h, targets: [x], pod: {image: i, env: [{name: A, value: site}, {name: B, value: site}]}",
        composition: "terraform: {targets: [z], pod: {env: [{name: B, value: '{{ stage.name }}'}]}},
            stages: [{name: a, terraform: {interval: 5m, targets: '{{ ns.labels.other }}', pod: {env: [{name: C}]}}}, {name: b}]",
        ..Case::default()
    }
    .render();
    let expected = map("interval: 5m, upgradeOnInit: false, targets: [z],
         pod: {image: i, env: [{name: A, value: site}, {name: B, value: a}, {name: C}]}");
    assert_eq!(result["a"]["settings"], json!(expected));
    assert_eq!(result["b"]["settings"]["interval"], "2h");
}

#[test]
fn the_policy_and_the_runner_namespace_follow_the_claim() {
    let fields = r#"deletionPolicy: '{{ "Retain" if claim.spec.tier == "prod" else "Destroy" }}',
        locals: {team: '{{ ns.labels.team }}'}, runnerNamespace: '{{ locals.team }}-{{ claim.spec.tier }}',
        stages: [{name: a}, {name: b, deletionPolicy: Destroy}]"#;
    for (spec, policy, namespace) in [
        ("", "Destroy", "red-dev"),
        ("tier: prod", "Retain", "red-prod"),
    ] {
        let result = rendered(fields, spec, "");
        assert_eq!(
            [&result["a"]["policy"], &result["b"]["policy"]],
            [policy, "Destroy"]
        );
        assert_eq!(result["b"]["namespace"], namespace);
    }
}

#[test]
fn the_status_selects_and_keeps_a_field_while_it_is_unknown() {
    let status = |outputs| {
        let composition = "status: {db: {host: $.stages.a.outputs.host, first: '$.stages.a.outputs.ids[0]'},
            big: '$.stages.a.outputs.ids[?@ > 1]', size: '{{ claim.spec.size }}', none: {k: $.claim.spec.text}}";
        let earlier_status = "db: {host: old}, size: 1, none: {k: old}";
        Case {
            composition,
            earlier_status,
            outputs,
            ..Case::default()
        }
        .render()["status"]
            .take()
    };
    assert_eq!(
        status(OUTPUTS),
        json!({"db": {"host": "db", "first": 1}, "big": [2], "size": 20})
    );
    assert_eq!(status(""), json!({"db": {"host": "old"}, "size": 20}));
    assert_eq!(status("a: {host: null}"), json!({"size": 20}));
}

#[test]
fn the_connection_secret_holds_strings_in_the_namespace_of_the_claim() {
    let fields = "connectionSecret: {data: {password: '{{ stages.a.outputs.password }}',
        ids: '{{ stages.a.outputs.ids }}', port: 5432, absent: '{{ claim.spec.text }}'}}";
    assert_eq!(rendered(fields, "", "")["secret"], json!({"waits": ["a"]}));
    let secret = rendered(fields, "", OUTPUTS)["secret"].take();
    let encoded = |text: &str| data_encoding::BASE64.encode(text.as_bytes());
    assert_eq!(
        secret["data"],
        json!({"password": encoded("hunter2"), "ids": encoded("[1,2]"), "port": encoded("5432")})
    );
    let meta = &secret["metadata"];
    assert_eq!(
        [&meta["namespace"], &meta["name"], &secret["type"]],
        ["shop", "orders-thing", "Opaque"]
    );

    let fields =
        "connectionSecret: {name: '{{ claim.metadata.name }}-db', type: example.com/db, data: {},
        labels: {size: '{{ claim.spec.size }}'}, annotations: {note: 'for {{ ns.name }}'}}";
    let secret = rendered(fields, "", "")["secret"].take();
    let meta = &secret["metadata"];
    assert_eq!(
        [
            &meta["name"],
            &secret["type"],
            &meta["labels"]["size"],
            &meta["annotations"]["note"]
        ],
        ["orders-db", "example.com/db", "20", "for shop"]
    );
}
