//! Tests that deleting a claim destroys its stages in order, unless they are retained.

use serde_json::json;

use crate::support::{Object, TestEnv, assert_mentions, condition, phases};

const BUILT: [&str; 2] = ["create network", "create database"];
pub const BUILT_AND_DESTROYED: [&str; 4] = [
    "create network",
    "create database",
    "destroy database",
    "destroy network",
];

#[track_caller]
pub fn assert_nothing_left(env: &TestEnv) {
    let left = json!([
        env.terraforms(),
        env.input_secrets(),
        env.records(),
        env.connection_secret().find()
    ]);
    assert_eq!(left, json!([[], [], [], null]));
}

pub fn annotate_policy(claim: &Object, policy: &str) {
    claim.patch(json!({"metadata": {"annotations": {"claimform.dev/deletion-policy": policy}}}));
}

#[test]
fn stages_are_destroyed_in_reverse_even_if_the_composition_is_invalid() {
    let mut env = TestEnv::new("reverse");
    let claim = env.ready_claim(json!({}));
    for terraform in env.terraforms() {
        assert_ne!(terraform["spec"]["destroyResourcesOnDeletion"], true);
    }
    env.spec["stages"][0]["vars"]["subnets"] = "{{ claim.spec.".into();
    env.apply_composition().until_reason("Invalid");

    claim.delete();
    let going = claim.until_reason("Deleting");
    assert_eq!(phases(&going), ["network Waiting", "database Deleting"]);
    claim.until_gone();
    assert_eq!(env.journal(), BUILT_AND_DESTROYED);
    assert_nothing_left(&env);
}

#[test]
fn a_retained_claim_comes_back_to_its_state() {
    let mut env = TestEnv::new("retain");
    env.spec["deletionPolicy"] = "Retain".into();
    let claim = env.ready_claim(json!({}));
    let (id, secret) = (
        claim.get()["status"]["id"].clone(),
        env.connection_secret().get(),
    );

    // The annotation can only make the policy safer.
    annotate_policy(&claim, "Destroy");
    claim.delete();
    claim.until_gone();
    assert_eq!(
        json!([env.terraforms(), env.input_secrets()]),
        json!([[], []])
    );
    assert_eq!(env.records()[0]["spec"]["standing"], "Retained");

    env.spec["deletionPolicy"] = "Destroy".into();
    assert_eq!(env.ready_claim(json!({})).get()["status"]["id"], id);
    assert_eq!(env.connection_secret().get()["data"], secret["data"]);
    assert_eq!(env.records()[0]["spec"]["standing"], "Claimed");
    assert_eq!(env.journal(), BUILT);

    claim.delete();
    claim.until_gone();
    assert_eq!(env.journal(), BUILT_AND_DESTROYED);
}

#[test]
fn editing_the_claim_fixes_a_failing_destroy() {
    let env = TestEnv::new("fix-destroy");
    let claim = env.ready_claim(json!({}));
    env.claim("orders", json!({"size": 13}));
    claim.until_reason("StageFailed");
    claim.delete();
    let failing = claim.until_reason("StageFailed");
    assert_eq!(phases(&failing), ["network Waiting", "database Deleting"]);
    assert_mentions(
        &condition(&failing, "Ready")["message"],
        &["unlucky for the holder of ***"],
    );
    assert_eq!(env.journal(), BUILT);

    claim.patch(json!({"spec": {"size": 14}}));
    claim.until_gone();
    assert_eq!(env.journal(), BUILT_AND_DESTROYED);
    assert_nothing_left(&env);
}

#[test]
fn a_failing_destroy_can_be_cancelled() {
    let env = TestEnv::new("call-off").with_one_stage();
    let claim = env.ready_claim(json!({}));
    env.claim("orders", json!({"size": 13}));
    claim.until_reason("StageFailed");
    claim.delete();
    claim.until_reason("StageFailed");
    annotate_policy(&claim, "Retain");
    claim.until_gone();
    assert_eq!(env.records()[0]["spec"]["standing"], "Retained");
    assert_eq!(env.journal(), ["create database"]);
}
