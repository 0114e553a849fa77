//! Tests that nothing which happens in the middle of an apply or a destroy repeats or loses a resource.

use serde_json::json;

use crate::support::{Cloud, Object, TestEnv, condition};

/// Waits until the object has a later generation than this, and its engine has had the chance to
/// start a run for that. tofu-controller starts none until the last has ended.
fn until_overtaken(terraform: &Object, before: &serde_json::Value) {
    terraform.until("a new generation", |found| {
        let (generation, stage) = (&found["metadata"]["generation"], &found["status"]["stage"]);
        *generation != before["metadata"]["generation"]
            && (stage.is_null()
                || (stage["generation"] == *generation && stage["state"] == "Running"))
    });
}

#[test]
fn an_edit_during_an_apply_waits_for_its_end_and_makes_nothing_twice() {
    let mut env = TestEnv::new("mid-apply");
    let cloud = Cloud::serving(&mut env);
    env.serve();
    let claim = env.claim("orders", json!({"size": 1}));
    let create = cloud.expect("create");
    let terraform = env.terraform("held");
    for size in [2, 3] {
        let before = terraform.get();
        claim.patch(json!({"spec": {"size": size}}));
        until_overtaken(&terraform, &before);
    }

    create.succeed();
    assert_eq!(claim.until_ready()["status"]["size"], 3);
    cloud.expect_nothing();
    // A run that had met the apply's lock would have made the claim wait for a person.
    assert!(
        env.events().iter().all(|it| it["type"] == "Normal"),
        "{:#}",
        json!(env.events())
    );
}

#[test]
fn a_retry_during_a_destroy_builds_nothing_and_a_failed_destroy_is_tried_again() {
    let mut env = TestEnv::new("mid-destroy");
    let cloud = Cloud::serving(&mut env);
    env.serve();
    let claim = env.claim("orders", json!({}));
    cloud.expect("create").succeed();
    claim.until_ready();
    let terraform = env.terraform("held");
    // These are how users ask each engine for a retry. terraform-operator answers its label with the
    // tasks that create, and once those have succeeded it counts the object as destroyed.
    let retry = |token: &str| {
        let labels = json!({"kubernetes.io/change-cause": token});
        let found = terraform.patch(json!({"metadata": {"labels": labels}}));
        terraform.run_now();
        if found["status"]["stage"].is_object() {
            terraform.until("the retry taken", |it| {
                it["status"]["retryEventReason"] == token
            });
        }
    };

    claim.delete();
    let destroy = cloud.expect("destroy");
    retry("first");
    destroy.fail();
    let destroy = cloud.expect("destroy");
    assert_eq!(condition(&claim.get(), "Ready")["status"], "False");
    retry("second");
    destroy.succeed();
    claim.until_gone();
    cloud.expect_nothing();
    assert_eq!(json!([env.terraforms(), env.records()]), json!([[], []]));
}

#[test]
fn a_claim_that_is_retained_during_its_apply_keeps_what_that_makes() {
    let mut env = TestEnv::new("mid-retain");
    env.spec["deletionPolicy"] = "Retain".into();
    let cloud = Cloud::serving(&mut env);
    env.serve();
    let claim = env.claim("orders", json!({}));
    let create = cloud.expect("create");
    claim.until("the apply shown", |it| {
        it["status"]["claimform"]["stages"][0]["phase"] == "Applying"
    });
    claim.delete();
    claim.until("the wait", |it| {
        it["status"]
            .to_string()
            .contains("waiting for its apply to end")
    });

    create.succeed();
    claim.until_gone();
    assert_eq!(
        env.claim("orders", json!({})).until_ready()["status"]["size"],
        20
    );
    cloud.expect_nothing();
}
