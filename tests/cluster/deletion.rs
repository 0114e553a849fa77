//! Tests what happens to a claim's resources when its namespace, its CRD, its Composition or its
//! finalizer goes.

use serde_json::{Value, json};

use crate::support::{Object, TestEnv, assert_mentions, condition, eventually};

use crate::on_tofu_controller::deletion::{
    BUILT_AND_DESTROYED, annotate_policy, assert_nothing_left,
};

#[test]
fn an_annotation_can_retain_a_claim_and_a_typo_in_it_destroys_nothing() {
    let env = TestEnv::new("annotated").with_one_stage();
    let claim = env.ready_claim(json!({}));
    annotate_policy(&claim, "retian");
    claim.delete();
    claim.until_reason("InvalidDeletionPolicy");
    annotate_policy(&claim, "Retain");
    claim.until_gone();
    assert_eq!(env.journal(), ["create database"]);
}

#[test]
fn deleting_a_namespace_destroys_its_claims() {
    let env = TestEnv::new("namespace");
    env.ready_claim(json!({}));
    let namespace = Object::at("v1", "Namespace", None, &env.name);
    namespace.delete();
    namespace.until_gone();
    assert_eq!(env.journal(), BUILT_AND_DESTROYED);
    assert_nothing_left(&env);
}

#[test]
fn claims_that_go_with_their_crd_are_retained() {
    let env = TestEnv::new("crd-deleted").with_one_stage();
    let claim = env.ready_claim(json!({}));
    let (id, crd_uid) = (
        claim.get()["status"]["id"].clone(),
        env.crd().get()["metadata"]["uid"].clone(),
    );

    env.crd().delete();
    env.crd().until("the CRD made again", |crd| {
        crd["metadata"]["uid"] != crd_uid && condition(crd, "Established")["status"] == "True"
    });
    assert_eq!(env.records()[0]["spec"]["standing"], "Retained");
    assert_eq!(env.ready_claim(json!({})).get()["status"]["id"], id);
    assert_eq!(env.journal(), ["create database"]);
}

#[test]
fn a_claim_that_never_planned_goes_at_once() {
    let env = TestEnv::new("never-ran").with_one_stage();
    env.serve();
    let claim = env.claim("orders", json!({"size": 13}));
    claim.until_reason("StageFailed");
    claim.delete();
    claim.until_gone();
    assert_nothing_left(&env);
}

#[test]
fn a_claim_that_vanishes_is_reported_and_kept() {
    let env = TestEnv::new("orphan").with_one_stage();
    let claim = env.ready_claim(json!({}));
    let versions = env.terraform_versions();
    annotate_policy(&claim, "hold");
    claim.delete();
    claim.until_reason("InvalidDeletionPolicy");
    claim.patch(json!({"metadata": {"finalizers": null}}));

    let record = Object::of(&env.records()[0]);
    record.until("the record orphaned", |found| {
        found["spec"]["standing"] == "Orphaned"
    });
    env.claim("orders", json!({})).until_ready();
    assert_eq!(record.get()["spec"]["standing"], "Claimed");
    assert_eq!(env.terraform_versions(), versions);
    assert_eq!(env.journal(), ["create database"]);
}

#[test]
fn a_composition_and_its_package_wait_for_their_users() {
    let env = TestEnv::new("users").with_one_stage();
    let claim = env.ready_claim(json!({}));
    let composition = env.apply_composition();
    env.package().delete();
    composition.delete();
    assert_mentions(
        &condition(&composition.until_reason("Deleting"), "Ready")["message"],
        &["1 remaining"],
    );

    env.claim("orders", json!({"size": 21}));
    assert_eq!(claim.until_ready()["status"]["seen"]["size"], 21);
    let latecomer = env.claim("late", json!({}));
    latecomer.until_reason("CompositionDeleting");
    env.package().get();

    claim.delete();
    composition.until_gone();
    env.package().until_gone();
    eventually("the source gone", || {
        env.sources().pop().map_or(Ok(()), Err::<(), Value>)
    });
    assert_eq!(env.journal(), ["create database", "destroy database"]);
    assert!(env.crd().get()["metadata"]["deletionTimestamp"].is_null());
    latecomer.until_reason("CompositionMissing");
}
