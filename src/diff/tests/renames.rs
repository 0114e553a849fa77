//! Tests of what `diff` says about a renamed field. It runs the controller's own checks and choice
//! of revision, so these also show which changes are served.

use std::sync::Arc;

use serde_json::{Value, json};

use super::cluster::{SPEC, TestCluster, replaced, revision_of, thing};
use crate::api::Standing;
use crate::blueprint::Readable;
use crate::blueprint::testing::yaml;
use crate::render::{Found, Reference};

type Edit<'e> = (&'e str, &'e str);

const FIELD: &str = "{size: integer | default=20";
const MARKED: &str = "{gb: integer | default=20 renamedFrom=size";
const RENAME: [Edit; 2] = [(FIELD, MARKED), ("spec.size", "spec.gb")];
const UNMARK: Edit = (" renamedFrom=size", "");
const REVERT: [Edit; 2] = [(MARKED, FIELD), ("spec.gb", "spec.size")];

/// Sets the `spec` of the claims `c0`, `c1` and so on, apart from their zones.
fn with_specs(mut cluster: TestCluster, specs: &[&str]) -> TestCluster {
    for (claim, spec) in cluster.stored.claims.values_mut().zip(specs) {
        claim.data["spec"] = yaml(&format!("{{zones: ['x', 'y'], {spec}}}"));
    }
    cluster
}

/// Returns a cluster whose claims have these specs, and have moved to the revision of the rename.
fn renamed(specs: &[&str]) -> TestCluster {
    with_specs(TestCluster::on(replaced(SPEC, &RENAME), specs.len()), specs)
}

fn pin() -> String {
    let revision = revision_of(SPEC);
    format!("rollout: {{pins: [{{when: true, revision: {revision}}}]}}\nlocals:")
}

#[track_caller]
fn assert_harmless(text: &str) {
    assert!(!text.contains('!') && text.contains("\n0 of "), "{text}");
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in\n{text}");
}

#[test]
fn a_marked_rename_changes_no_claim_and_lists_those_with_the_old_spelling() {
    let text = TestCluster::of(8).edited(&RENAME);
    assert_harmless(&text);
    assert_says(
        &text,
        "7 Thing claims still set spec.size, which is now gb:\n  \
         shop/c1 shop/c2 shop/c3 shop/c4 shop/c5\n  shop/c6 shop/c7\n\n0 of 8 claims would change\n",
    );
}

#[test]
fn a_field_that_no_template_names_is_renamed_without_a_revision_unless_it_is_read_whole() {
    let reading = |template| TestCluster::on(replaced(SPEC, &[("claim.spec.size", template)]), 2);
    assert_harmless(&reading("1").edited(&RENAME[..1]));
    assert_says(
        &reading("claim.spec").edited(&RENAME[..1]),
        "`claim.spec.size` is part of a rename, and a template reads it by this name or reads its object whole",
    );
}

#[test]
fn a_retained_claim_that_has_the_old_spelling_keeps_the_marker_too() {
    let mut cluster = renamed(&["gb: 50", "size: 50"]);
    let (key, claim) = cluster.stored.claims.pop_last().unwrap();
    let record = &mut cluster.stored.records.get_mut(&key).unwrap().spec;
    record.standing = Standing::Retained;
    record.last_claim = Some(json!({"claim": claim, "namespace": {}}).to_string());
    assert_says(&cluster.edited(&[UNMARK]), "shop/c1");
}

#[test]
fn the_marker_can_go_only_when_no_claim_sets_the_old_spelling() {
    let settled = ["gb: 50", "size: 20, gb: 50", "size: 20", ""];
    assert_harmless(&renamed(&settled).edited(&[UNMARK]));
    assert_says(
        &renamed(&["gb: 50", "size: 50"]).edited(&[UNMARK]),
        "the controller would refuse it: `claim.spec.size` is a spelling that would no longer be \
         accepted, which changes the inputs of the claim shop/c1;",
    );
}

#[test]
fn the_marker_stays_while_a_revision_in_use_reads_the_old_name() {
    let cluster = with_specs(TestCluster::of(1).after(&RENAME), &["gb: 50"]);
    assert_says(
        &cluster.edited(&[UNMARK]),
        "`claim.spec.size` is part of a rename",
    );
    assert_says(
        &cluster.edited(&[UNMARK, ("locals:", &pin())]),
        "it reads `claim.spec.size`, which has been renamed",
    );
}

#[test]
fn a_pin_to_the_old_revision_changes_no_input_in_either_spelling() {
    let mut cluster = with_specs(
        TestCluster::of(3).after(&RENAME),
        &["gb: 50", "size: 50", ""],
    );
    for record in cluster.stored.records.values_mut() {
        record.spec.revision = Some(revision_of(&replaced(SPEC, &RENAME)));
    }
    let text = cluster.edited(&[("locals:", &pin())]);
    assert_harmless(&text);
    assert_says(&text, "3 kept by a pin");
}

#[test]
fn a_claim_that_cannot_be_converted_for_its_revision_stalls() {
    let one_way = r#"{size: integer | default=20, gb: integer | renamedFrom=size convert="self""#;
    let pin = pin();
    let cluster = TestCluster::of(1).after(&[(FIELD, one_way), RENAME[1], ("locals:", &pin)]);
    let text = cluster.given(&[thing("c0", &yaml("{gb: 50}"))]);
    assert_says(
        &text,
        "would not render: spec.gb: the claim's revision needs `size`",
    );
    assert!(!text.contains("vars.v"), "{text}");
}

#[test]
fn a_rename_is_undone_with_a_marker_or_while_no_claim_has_the_new_spelling() {
    let mixed = renamed(&["gb: 50", "size: 20, gb: 50", "size: 50", ""]);
    let back = "{size: integer | default=20 renamedFrom=gb";
    assert_harmless(&mixed.edited(&[(MARKED, back), REVERT[1]]));
    assert_says(
        &mixed.edited(&REVERT),
        "`claim.spec.gb` is a spelling that would no longer be accepted, which changes the inputs \
         of the claims shop/c0, shop/c1;",
    );
    assert_harmless(&renamed(&["size: 50", "size: 20", ""]).edited(&REVERT));
}

#[test]
fn a_default_or_a_conversion_cannot_change_under_the_claims_that_rely_on_it() {
    let cluster = renamed(&["gb: 50", "", "size: 50"]);
    let old = "{size: integer | default=20, gb: integer | renamedFrom=size";
    assert_says(
        &cluster.edited(&[(MARKED, &format!("{old} default=30"))]),
        "`claim.spec.gb` is part of a rename and gets another value, which changes the inputs of \
         the claim shop/c1;",
    );
    for (convert, effect) in [
        ("self+1", "gets another value"),
        ("self/0", "could not be converted"),
    ] {
        assert_says(
            &cluster.edited(&[(MARKED, &format!("{old} default=20 convert={convert}"))]),
            &format!("{effect}, which changes the inputs of the claim shop/c2;"),
        );
    }
}

#[test]
fn another_claim_reads_the_field_by_either_name_and_keeps_the_marker_in_place() {
    let reads = "reads: {peer: {apiVersion: example.com/v1, kind: Thing, name: peer}}\nlocals:";
    let reader = [
        ("locals:", reads),
        ("{v: 1}", "{v: '{{ reads.peer.spec.size }}'}"),
    ];
    let spec = replaced(&replaced(SPEC, &RENAME), &reader);
    let mut cluster = with_specs(TestCluster::on(spec, 1), &["gb: 50"]);
    let mut peer = thing("peer", &yaml("{gb: 70}"));
    peer["status"] = yaml::<Value>("{conditions: [{type: Ready, status: 'True'}]}");
    let reference = Reference {
        readable: Readable::of("example.com/v1", "Thing").unwrap(),
        namespace: "shop".into(),
        name: "peer".into(),
    };
    let peer = Found::Object(Arc::new(serde_json::from_value(peer).unwrap()));
    cluster.stored.objects.insert(reference, peer);
    assert_says(
        &cluster.edited(&[("peer.spec.size", "peer.spec.gb + 1")]),
        "vars.v: 70 → 71",
    );
    assert_says(
        &cluster.edited(&[UNMARK]),
        "`claim.spec.size` is part of a rename",
    );
}
