//! Compositions become kinds, and a bad one changes nothing.

use serde_json::{Value, json};

use crate::support::{Object, Scene, assert_mentions, condition};

fn faults(composition: &Value) -> Vec<(&str, &Value)> {
    let faults = composition["status"]["faults"].as_array().unwrap().iter();
    faults
        .map(|fault| (fault["field"].as_str().unwrap(), &fault["message"]))
        .collect()
}

fn spec_schema(crd: &Value) -> &Value {
    &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
}

#[test]
fn a_bad_edit_lists_every_fault_and_changes_nothing() {
    let mut scene = Scene::new("faults");
    let claim = scene.ready_claim(json!({}));
    let before = json!([scene.crd().get(), claim.get(), scene.terraform_versions()]);
    let good = scene.spec.clone();

    let spec = &mut scene.spec;
    spec["claim"]["schema"]["size"] = "intger".into();
    spec["autoApprove"] = "plan.destry == 0".into();
    spec["stages"][0]["dependsOn"] = json!(["database"]);
    spec["stages"][0]["package"] = "no-such-package".into();
    spec["stages"][1]["when"] = "claim.spec.size >".into();
    spec["stages"][1]["vars"]["note"] = "{{ claim.spec.note".into();
    spec["status"]["id"] = "$.stages.my-stage".into();
    let composition = scene.apply_composition();
    let invalid = composition.until_reason("Invalid");
    assert_eq!(condition(&invalid, "Stalled")["status"], "True");
    let expected = [
        ("spec.autoApprove", "`destroy`"),
        ("spec.claim.schema.size", "integer"),
        ("spec.stages[0].dependsOn", "cycle"),
        ("spec.stages[0].package", "claimform package push"),
        ("spec.stages[1].vars.note", "does not parse"),
        ("spec.stages[1].when", ""),
        ("spec.status.id", "JSONPath"),
    ];
    let found = faults(&invalid);
    assert_eq!(
        found.iter().map(|(field, _)| *field).collect::<Vec<_>>(),
        expected.map(|(field, _)| field)
    );
    for ((_, message), (_, words)) in found.iter().zip(expected) {
        assert_mentions(message, &[words]);
    }
    let newcomer = scene.claim("new", json!({}));
    newcomer.until_reason("CompositionInvalid");
    assert_eq!(
        json!([scene.crd().get(), claim.get(), scene.terraform_versions()]),
        before
    );

    newcomer.delete();
    scene.spec = good;
    assert!(scene.serve().get()["status"]["faults"].is_null());
}

#[test]
fn a_composition_is_served_once_its_package_arrives() {
    let mut scene = Scene::new("late-package");
    scene.spec["package"] = "late-package-2".into();
    let composition = scene.apply_composition();
    composition.until_reason("Invalid");
    assert_eq!(scene.crd().find(), None);
    scene.add_package("late-package-2", json!({}));
    composition.until_reason("Served");
}

#[test]
fn a_schema_change_never_loses_or_breaks_stored_claims() {
    let mut scene = Scene::new("schema").with_one_stage();
    scene.spec["claim"]["schema"]["owner"] = "string".into();
    let claim = scene.ready_claim(json!({"owner": "sales"}));

    scene.spec["claim"]["schema"]
        .as_object_mut()
        .unwrap()
        .remove("owner");
    scene.spec["claim"]["schema"]["note"] = "string | default=new".into();
    scene.serve();
    let defaulted = claim.until("the new default applied", |found| {
        found["status"]["seen"]["note"] == "new"
    });
    assert_eq!(defaulted["spec"]["owner"], "sales");
    assert_mentions(
        &spec_schema(&scene.crd().get())["owner"]["description"],
        &["longer used"],
    );

    scene.spec["claim"]["schema"]["size"] = "integer | default=20 minimum=15".into();
    let composition = scene.apply_composition();
    let refused = composition.until_reason("Invalid");
    assert_mentions(
        faults(&refused)[0].1,
        &["claimform.dev/allow-breaking-changes"],
    );
    assert!(spec_schema(&scene.crd().get())["size"]["minimum"].is_null());
    composition.patch(
        json!({"metadata": {"annotations": {"claimform.dev/allow-breaking-changes": "true"}}}),
    );
    composition.until_reason("Served");
    assert_eq!(spec_schema(&scene.crd().get())["size"]["minimum"], 15);
}

#[test]
fn a_new_api_version_keeps_claims_and_their_state() {
    let mut scene = Scene::new("version").with_one_stage();
    let claim = scene.ready_claim(json!({}));
    let versions = scene.terraform_versions();
    scene.spec["claim"]["apiVersion"] = "version.example.com/v2".into();
    scene.serve();
    scene
        .claim("second", json!({"size": 13}))
        .until_reason("StageFailed");
    claim.until_ready();
    assert_eq!(scene.terraform_versions()[..1], versions);
}

#[test]
fn a_kind_has_one_owner() {
    let mut scene = Scene::new("owner");
    let first = scene.serve();
    let crd = scene.crd().get();
    scene.spec["claim"]["schema"]["extra"] = "string".into();
    let second = Object::apply(&scene.composition_named("owner-second"));
    assert_mentions(
        faults(&second.until_reason("Invalid"))[0].1,
        &["older Composition `owner`"],
    );
    assert_eq!(scene.crd().get(), crd);

    first.delete();
    second.until_reason("Served");
}

#[test]
fn a_crd_of_anothers_stays_intact() {
    let scene = Scene::new("their-crd");
    let theirs = Object::apply(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": scene.crd().name},
        "spec": {
            "group": "their-crd.example.com", "scope": "Namespaced",
            "names": {"kind": "Store", "plural": "stores"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    }));
    let before = theirs.until("it established", |crd| {
        condition(crd, "Established")["status"] == "True"
    });
    assert_mentions(
        faults(&scene.apply_composition().until_reason("Invalid"))[0].1,
        &["already exists"],
    );
    assert_eq!(theirs.get()["spec"], before["spec"]);
}

#[test]
fn what_names_a_state_or_pins_code_is_immutable() {
    let scene = Scene::new("immutable");
    let composition = scene.serve();
    let digest = format!("sha256:{}", "1".repeat(64));
    for (object, change) in [
        (&composition, json!({"claim": {"kind": "Other"}})),
        (
            &composition,
            json!({"claim": {"apiVersion": "other.example.com/v1"}}),
        ),
        (&scene.package(), json!({"digest": digest})),
        (&scene.package(), json!({"modules": {"network": null}})),
    ] {
        assert_mentions(
            &object
                .try_patch(json!({"spec": change}))
                .unwrap_err()
                .into(),
            &["immutable"],
        );
    }
    composition.patch(json!({"spec": {"claim": {"plural": "storez"}}}));
    assert_eq!(
        faults(&composition.until_reason("Invalid"))[0].0,
        "spec.claim.plural"
    );
}

#[test]
fn a_claim_starts_out_unobserved_and_its_rules_are_enforced() {
    let mut scene = Scene::new("rules").with_one_stage();
    scene.spec["claim"]["rules"] =
        json!([{"rule": "self.size >= oldSelf.size", "message": "a disk cannot shrink"}]);
    let claim = scene.ready_claim(json!({}));
    assert_mentions(
        &claim
            .try_patch(json!({"spec": {"size": 10}}))
            .unwrap_err()
            .into(),
        &["a disk cannot shrink"],
    );
    let new = json!({"apiVersion": "rules.example.com/v1", "kind": "Store", "metadata": {"name": "new", "namespace": "rules"}});
    assert_eq!(
        Object::dry_create(&new).unwrap()["status"],
        json!({"observedGeneration": -1})
    );
}
