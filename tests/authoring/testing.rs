//! Tests `claimform test`.

use serde_json::json;

use crate::rendering::Finished;
use crate::support::{User, assert_says, replaced};

const FLEET: &str = include_str!("fixtures/fleet.yaml");
const CLAIM: &str = "claim: {apiVersion: example.com/v1, kind: Fleet, metadata: {name: f}}";
const LOGIN: &str = "{apiVersion: v1, kind: Secret, stringData: {token: t}, \
                     metadata: {name: login, labels: {claimform.dev/readable: 'true'}}}";

/// The lines of its `spec` start on line 5.
fn case(spec: &[&str]) -> String {
    let head = "apiVersion: claimform.dev/v1alpha1\nkind: CompositionTest\nmetadata: {name: t}";
    format!("{head}\nspec:\n  {}\n", spec.join("\n  "))
}

fn run_file(text: &str, flags: &str) -> Finished {
    let user = User::new();
    user.write("fleet.yaml", FLEET);
    user.write("t.yaml", text);
    user.run(&format!("test fleet.yaml t.yaml {flags}"))
}

fn claim_with(spec: &str) -> String {
    replaced(CLAIM, "metadata", &format!("spec: {spec}, metadata"))
}

#[track_caller]
fn assert_passes(spec: &[&str]) {
    let run = run_file(&case(spec), "");
    let expected = (Some(0), "ok    t\n1 test: 1 passed, 0 failed\n", "");
    assert_eq!((run.code, &*run.stdout, &*run.stderr), expected);
}

#[track_caller]
fn assert_fails(spec: &[&str], phrase: &str) {
    let run = run_file(&case(spec), "");
    assert_eq!((run.code, &*run.stderr), (Some(1), ""), "{}", run.stdout);
    assert_says(&run.stdout, &["FAIL  t\n", phrase, "0 passed, 1 failed"]);
}

#[test]
fn every_part_of_a_rendering_can_be_expected() {
    let namespace =
        "{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {team: x}}}";
    assert_passes(&[
        CLAIM,
        &format!("objects: [{LOGIN}, {namespace}]"),
        "outputs: {zone/a: {address: a1}, zone/b-1: {}, balancer: {address: lb}}",
        "expect:",
        "  $.composition: fleet",
        "  $.claim.spec.balanced: true",
        "  $.stages.zone.each['b-1'].vars: {note: b-1 6 x}",
        "  $.stages.zone.each.*.files['motd.txt']: [in a, in b-1]",
        "  $.stages.balancer.vars: {note: a1, token: t}",
        "  $.stages.balancer.terraform.interval: 1h",
        "  $.stages.balancer.deletionPolicy: Destroy",
        "  $.stages.balancer.runnerNamespace: claimform-runners",
        "  $.status: {address: lb}",
        "  $.connectionSecret.name: f-fleet",
        "  $.connectionSecret.data: {address: lb}",
        "expectAbsent: [$.stages.zone.each.c, $.status.password]",
    ]);
    assert_passes(&[
        &claim_with("{balanced: false}"),
        "expectAbsent: [$.stages.balancer]",
    ]);
    let toy = replaced(CLAIM, "name: f", "name: f, namespace: play");
    assert_passes(&[&toy, "expect: {$.composition: toy}"]);
}

#[test]
fn each_failed_expectation_is_shown_at_its_place_in_file_order() {
    let spec = [
        CLAIM,
        "expectAbsent: [$.composition]",
        "expect:",
        "  $.status.address: null",
        "  $.claim.spec.divisor: '1'",
        "  $.claim.spec.balanced: true",
    ];
    let run = run_file(&case(&spec), "");
    assert_eq!(run.code, Some(1));
    assert_eq!(
        run.stdout,
        r#"FAIL  t
  t.yaml:6:18: $.composition
    expected: nothing
    actual:   "fleet"
  t.yaml:8:5: $.status.address
    expected: null
    actual:   nothing
  t.yaml:9:5: $.claim.spec.divisor
    expected: "1"
    actual:   1
1 test: 0 passed, 1 failed
"#
    );
}

#[test]
fn a_typo_or_a_waiting_stage_does_not_count_as_absent() {
    for (path, phrase) in [
        ("$.stage.zone", "did you mean `stages`?"),
        ("$.stages.zones", "did you mean `zone`?"),
        ("$.stages.zone.vars", "under `forEach` has no `vars`"),
        ("$.stages.zone.each.a.var", "did you mean `vars`?"),
        ("$.stages.zone.each.a.vars.tokn", "did you mean `token`?"),
        ("$.status.adress", "did you mean `address`?"),
        ("$.connectionSecret.data.adress", "did you mean `address`?"),
        ("$.claim.spec.zone", "did you mean `zones`?"),
        (
            "$.stages.balancer.vars.token",
            "Secret default/login does not exist",
        ),
        ("$.stages.*.vars.token", "is not rendered"),
        ("$.connectionSecret", "needs the outputs of `balancer`"),
    ] {
        assert_fails(
            &[CLAIM, &format!("expectAbsent: [{}]", json!(path))],
            phrase,
        );
    }
}

#[test]
fn an_error_passes_only_if_it_is_the_expected_one() {
    let (refused, failing) = (claim_with("{divisor: x}"), claim_with("{divisor: 0}"));
    assert_passes(&[&refused, "expectError: spec.divisor"]);
    assert_passes(&[&failing, "expectError: vars.note"]);
    assert_passes(&[CLAIM, "expectError: not labelled as readable"]);
    assert_fails(
        &[&refused, "expectError: t.yaml"],
        "actual:   spec.divisor: ",
    );
    assert_fails(&[&refused, "expect: {$.composition: fleet}"], "t.yaml:5:");
    assert_fails(
        &[&failing, "expect: {$.composition: fleet}"],
        "fleet.yaml:31:",
    );
    let objects = format!("objects: [{LOGIN}]");
    assert_fails(
        &[CLAIM, &objects, "expectError: login"],
        "actual:   no error",
    );
}

#[test]
fn a_fault_in_the_test_itself_is_never_the_expected_error() {
    let namespace = "objects: [{apiVersion: v1, kind: Namespace, metadata: {name: a, labels: 1}}]";
    assert_fails(&[CLAIM, namespace, "expectError: labels"], "t.yaml:6:");
    assert_fails(
        &[CLAIM, "outputs: {zone/b1: {}}", "expectError: b1"],
        "did you mean `zone/b-1`?",
    );
    let outputs = "outputs: {balancer: {adress: a}}";
    assert_fails(
        &[CLAIM, outputs, "expectError: adress"],
        "did you mean `address`?",
    );
    assert_fails(
        &[&replaced(CLAIM, "Fleet", "Flet"), "expectError: serves"],
        "no Composition here",
    );
}

#[test]
fn a_test_sees_only_its_own_objects() {
    let beside = format!(
        "{}---\n{LOGIN}",
        case(&[CLAIM, "expectError: does not exist"])
    );
    assert_eq!(run_file(&beside, "").code, Some(0));
}

#[test]
fn a_malformed_test_is_refused_before_any_runs() {
    let good = case(&[CLAIM, "expect: {$.composition: fleet}"]);
    for (text, place, remedy) in [
        (
            case(&[CLAIM, "expects: {$.id: a}"]),
            "6:3",
            "did you mean `expect`?",
        ),
        (case(&[CLAIM]), "4:1", "expects nothing"),
        (case(&[CLAIM, "expect: {}"]), "4:1", "expects nothing"),
        (case(&["expectError: a"]), "4:1", "a whole claim"),
        (
            case(&[CLAIM, "expectError: ''"]),
            "6:3",
            "a part of the error's message",
        ),
        (
            case(&[CLAIM, "expectAbsent: $.id"]),
            "6:3",
            "a list of JSONPaths",
        ),
        (
            case(&[CLAIM, "objects: [a]", "expectError: a"]),
            "6:3",
            "whole objects",
        ),
        (
            case(&[CLAIM, "expect: {status.a: 1}"]),
            "6:12",
            "is not a JSONPath",
        ),
        (
            format!("{good}  expectError: a"),
            "7:3",
            "make it two tests",
        ),
        (
            format!("{good}expectError: a"),
            "7:1",
            "has no field `expectError`",
        ),
        (
            replaced(&good, "CompositionTest", "CompositionTests"),
            "2:1",
            "`CompositionTest`?",
        ),
        (
            replaced(&good, "claimform.dev", "claimform.io"),
            "1:1",
            "claimform.dev/v1alpha1",
        ),
    ] {
        run_file(&format!("{text}\n---\n{good}"), "")
            .assert_refused(&format!("t.yaml:{place}"), remedy);
    }
}

#[test]
fn finding_no_test_is_a_failure() {
    run_file("", "").assert_refused("there is no CompositionTest here", "write one");
    let good = case(&[CLAIM, "expect: {$.composition: fleet}"]);
    let foreign = replaced(&good, "claimform.dev", "other.example.org");
    run_file(&foreign, "").assert_refused("there is no CompositionTest here", "write one");
    run_file(&good, "--run other").assert_refused("no test's name holds `other`", "--run");
    let both = format!("{good}---\n{}", replaced(&good, "name: t", "name: other"));
    assert_says(
        &run_file(&both, "--run oth").stdout,
        &["ok    other\n1 test:"],
    );
}

#[test]
fn a_fault_in_a_composition_stops_the_run() {
    let user = User::new();
    user.write(
        "fleet.yaml",
        replaced(FLEET, "claim.spec.balanced", "claim.spec.balance"),
    );
    user.write("t.yaml", case(&[CLAIM, "expectError: balance"]));
    user.run("test .")
        .assert_refused("./fleet.yaml:34:", "did you mean `balanced`?");
}

#[test]
fn rules_are_tried_on_plans_that_a_test_writes_or_names() {
    let user = User::new();
    let rules = "  autoApprove: plan.cause != 'drift' && plan.destroy == 0\n  deny:\n    \
                 - when: plan.changes.exists(c, c.path == 'size' && c.after < c.before)\n      \
                 message: it cannot shrink\n  reads:\n";
    user.write("fleet.yaml", replaced(FLEET, "  reads:\n", rules));
    let plan = |actions: &[&str], size: u8| {
        let change = json!({"actions": actions, "before": {"size": 5}, "after": {"size": size}});
        json!({"resource_changes": [{"address": "t.a", "mode": "managed", "type": "t", "change": change}]})
    };
    // This is how PowerShell saves the output of `tofu show -json`.
    user.write(
        "grows.json",
        format!("\u{feff}{}\r\n", plan(&["update"], 9)),
    );
    let run = |lines: &[&str]| {
        user.write("t.yaml", case(&[&[CLAIM], lines].concat()));
        user.run("test fleet.yaml t.yaml").stdout
    };
    let expect =
        |key: &str, result: &str| format!("\"$.stages.zone.each['{key}'].plan.result\": {result}");
    for (plan, cause, result) in [
        (json!("grows.json"), "update", "Automatic"),
        (json!("grows.json"), "drift", "NeedsApproval"),
        (plan(&["delete", "create"], 9), "update", "NeedsApproval"),
        (plan(&["update"], 1), "update", "Denied"),
    ] {
        let (plans, cause) = (
            format!("plans: {{zone/a: {plan}}}"),
            format!("planCause: {cause}"),
        );
        let said = run(&[
            &plans,
            &cause,
            &format!("expect: {{{}}}", expect("a", result)),
        ]);
        assert!(said.contains("1 passed"), "{plan} {said}");
    }
    let expectation = format!("expect: {{{}}}", expect("a", "Denied"));
    for (plans, phrase) in [
        ("plans: {zone/a: grows.json}", "Automatic"),
        ("plans: {zone/c: grows.json}", "no stage `zone/c`"),
        ("plans: {zone/a: absent.json}", "absent.json"),
        ("plans: {zone/a: {resources: []}}", "it is not a plan"),
    ] {
        let said = run(&[plans, &expectation]);
        assert!(said.contains("1 failed") && said.contains(phrase), "{said}");
    }
}
