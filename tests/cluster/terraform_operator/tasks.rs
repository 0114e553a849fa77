//! Tests the task that runs in the operator's pods: what it pulls, what it applies, and its death.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    Cloud, Object, SANDBOX, TestEnv, add_package, assert_mentions, condition, eventually,
    report_of, stdout_of, use_engines,
};

fn new_env(name: &str) -> TestEnv {
    use_engines("terraform-operator");
    TestEnv::new(name)
}

#[track_caller]
fn message(claim: &Object, reason: &str) -> Value {
    condition(&claim.until_reason(reason), "Ready")["message"].clone()
}

/// Returns the pod in which a stage's present generation is at work.
fn pod(env: &TestEnv, stage: &str) -> Object {
    let found = env
        .terraform(stage)
        .until("its pod", |it| it["status"]["stage"]["state"] == "Running");
    Object::at(
        "v1",
        "Pod",
        Some(&env.runners),
        found["status"]["stage"]["podName"].as_str().unwrap(),
    )
}

#[test]
fn only_the_package_with_its_digest_runs_and_no_signature_is_skipped() {
    let mut env = new_env("digests").with_one_stage();
    let claim = env.ready_claim(json!({}));
    // The copy on the volume is enough for a registry that is down.
    env.package()
        .patch(json!({"spec": {"url": "oci://127.0.0.1:1/nothing"}}));
    claim.patch(json!({"spec": {"size": 21}}));
    assert_eq!(claim.until_ready()["status"]["seen"]["size"], 21);

    let verify = json!({"provider": "cosign", "secretRef": {"name": "key"}});
    env.package().patch(json!({"spec": {"verify": verify}}));
    let invalid = env.apply_composition().until_reason("Invalid");
    assert_mentions(&invalid["status"], &["`verify`", "engine: tofu-controller"]);
    env.terraform("database").until("it suspended", |it| {
        it["metadata"]["annotations"]["claimform.dev/order"]
            .as_str()
            .unwrap()
            .contains("suspended")
    });

    add_package(
        "digests-other",
        json!({"digest": format!("sha256:{}", "0".repeat(64))}),
    );
    env.spec["package"] = "digests-other".into();
    env.serve();
    assert_mentions(
        &message(&claim, "StageFailed"),
        &["cannot be pulled or verified", "sha256:000"],
    );
    assert_eq!(env.journal(), ["create database"]);
}

#[test]
fn a_saved_plan_that_changes_after_it_was_read_is_not_applied() {
    let mut env = new_env("swapped").with_one_stage();
    env.spec["autoApprove"] = false.into();
    env.serve();
    let claim = env.claim("orders", json!({}));
    let plan = claim.until_plan();
    // Any module in the namespace may write this Secret. The plan in it is the same, in other bytes.
    let saved = env.runner_secret(&format!(
        "tfplan-default-{}",
        env.terraform("database").name
    ));
    let mut zipped = data_encoding::BASE64
        .decode(saved.get()["data"]["tfplan"].as_str().unwrap().as_bytes())
        .unwrap();
    zipped[4] ^= 1;
    saved.patch(json!({"data": {"tfplan": data_encoding::BASE64.encode(&zipped)}}));

    env.approve(&plan);
    assert_mentions(&message(&claim, "StageFailed"), &["not the approved one"]);
    assert_eq!(env.journal(), [""; 0]);
}

#[test]
fn a_task_that_is_killed_in_an_apply_leaves_a_lock_and_the_next_plan_waits() {
    let mut env = new_env("task-killed").with_auto_approve();
    let cloud = Cloud::serving(&mut env);
    env.serve();
    let claim = env.claim("orders", json!({}));
    let _create = cloud.expect("create");
    pod(&env, "held").annotate("sandbox.claimform.dev/fault", "kill");

    claim.until_reason("StateLocked");
    stdout_of(env.command("unlock", "orders").arg("--yes"));
    let plan = claim.until_plan();
    assert_mentions(
        &message(&claim, "AwaitingApproval"),
        &["without saving its state"],
    );
    cloud.expect_nothing();
    env.approve(&plan);
    cloud.expect("create").succeed();
    claim.until_ready();
}

#[test]
fn a_task_whose_pod_is_deleted_saves_its_state_and_the_next_pod_applies_nothing() {
    let mut env = new_env("task-drained");
    let cloud = Cloud::serving(&mut env);
    env.serve();
    let claim = env.claim("orders", json!({}));
    let _create = cloud.expect("create");
    pod(&env, "held").delete();

    let replacement = json!({"address": "terraform_data.server", "action": "replace"});
    assert_eq!(claim.until_plan()["resources"], json!([replacement]));
    cloud.expect_nothing();
}

#[test]
fn secrets_stay_out_of_the_object_its_config_maps_and_its_pods() {
    let mut env = new_env("task-secrets").with_one_stage();
    env.spec["reads"] = json!({"login": {"apiVersion": "v1", "kind": "Secret", "name": "login"}});
    env.spec["stages"][0]["vars"]["token"] = "{{ reads.login.data.token }}".into();
    Object::apply(&json!({
        "apiVersion": "v1", "kind": "Secret", "stringData": {"token": "hunter2-s3cret"},
        "metadata": {"name": "login", "namespace": env.name, "labels": {"claimform.dev/readable": "true"}},
    }));
    env.serve();
    let claim = env.claim("orders", json!({"size": 13}));
    assert_mentions(&message(&claim, "StageFailed"), &["holder of ***"]);
    let terraform = env.terraform("database").get();
    assert_mentions(&report_of(&terraform), &["holder of ***"]);

    let all = |kind| Object::at("v1", kind, Some(&env.runners), "").list_kind();
    let logs = eventually("the log of a pod that has failed", || {
        let files = fs::read_dir(SANDBOX.directory.join("logs/pods"))
            .unwrap()
            .map(|it| it.unwrap().path());
        let ours = files.filter(|it| it.to_str().unwrap().contains(&env.runners));
        let text: String = ours.map(|it| fs::read_to_string(it).unwrap()).collect();
        if text.contains("the run has failed") {
            Ok(text)
        } else {
            Err(text)
        }
    });
    let visible = json!([terraform, all("ConfigMap"), all("Pod"), logs]).to_string();
    assert!(!visible.contains("s3cret"), "{visible}");
}
