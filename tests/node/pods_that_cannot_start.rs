//! Tests that a runner pod which cannot start shows on its claim, and holds up no other claim.

use serde_json::{Value, json};

use crate::node::{restart_tofu_controller, shell};
use crate::support::{Object, SANDBOX, TestEnv, assert_mentions, eventually};

fn trivial(env: TestEnv, pod: &Value) -> TestEnv {
    let mut env = env.with_module("trivial", &json!({}));
    env.spec["terraform"] = json!({"runnerPodTemplate": {"spec": pod}});
    env
}

/// Takes the Composition's settings off the pod, and does what the claim's message says next.
fn change_the_pod_and_restart(env: &mut TestEnv) {
    env.spec.as_object_mut().unwrap().remove("terraform");
    let terraform = env.terraform("trivial");
    let before = terraform.get()["metadata"]["generation"].take();
    env.serve();
    terraform.until("the new pod's settings", |it| {
        it["metadata"]["generation"] != before
    });
    env.runner("trivial").delete();
    restart_tofu_controller();
}

#[test]
fn thirty_claims_with_a_missing_secret_delay_nobody_else() {
    let secret = json!({"secretRef": {"name": "keys-{{ claim.metadata.name }}"}});
    let env = trivial(
        TestEnv::new("missing-secret"),
        &json!({"envFrom": [secret]}),
    );
    env.serve();
    let add_secret = |claim: &str| {
        let metadata = json!({"name": format!("keys-{claim}"), "namespace": env.runners});
        Object::apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}));
    };
    let claims: Vec<_> = (0..30)
        .map(|n| env.claim(&format!("c{n}"), json!({})))
        .collect();
    for claim in &claims {
        let secret = format!("keys-{}", claim.name);
        assert_mentions(&claim.message_of("PrerequisiteMissing"), &[&secret]);
    }
    assert_eq!(env.pods(), [Value::Null; 0]);

    // Thirty runs that hang would take every one of tofu-controller's workers.
    add_secret("other");
    env.claim("other", json!({})).until_ready();
    add_secret("c0");
    claims[0].until_ready();
}

#[test]
fn a_misspelt_image_shows_on_the_claim() {
    let image = "registry.invalid/runner:1";
    let mut env = trivial(
        TestEnv::exclusive("misspelt-image"),
        &json!({"image": image}),
    );
    env.serve();
    let claim = env.claim("orders", json!({}));
    let remedy = "delete the pod and restart tofu-controller";
    assert_mentions(&claim.message_of("RunnerFailed"), &[image, remedy]);

    change_the_pod_and_restart(&mut env);
    claim.until_ready();
}

#[test]
fn a_run_goes_on_once_a_missing_image_is_pushed() {
    let registry = shell("printf %s $CLAIMFORM_REGISTRY");
    let image = format!("{registry}/late:1");
    let context = json!({
        "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"},
    });
    let container =
        json!({"name": "late", "image": image, "args": ["--version"], "securityContext": context});
    let env = trivial(
        TestEnv::new("late-image"),
        &json!({"initContainers": [container]}),
    );
    env.serve();
    let claim = env.claim("orders", json!({}));
    assert_mentions(
        &claim.message_of("RunnerFailed"),
        &[&image, "cannot be pulled"],
    );

    shell(&format!("crane copy {registry}/claimform:sandbox {image}"));
    claim.until_ready();
}

#[test]
fn a_pod_that_cannot_be_scheduled_shows_on_the_claim() {
    let mut env = trivial(
        TestEnv::exclusive("no-node"),
        &json!({"nodeSelector": {"pool": "absent"}}),
    );
    env.serve();
    let claim = env.claim("orders", json!({}));
    assert_mentions(
        &claim.message_of("RunnerFailed"),
        &["0/1 nodes are available", "delete the pod and restart"],
    );

    change_the_pod_and_restart(&mut env);
    claim.until_ready();
}

#[test]
fn a_pod_that_a_quota_refuses_shows_on_the_claim() {
    let env = trivial(TestEnv::new("no-quota"), &json!({}));
    let quota = Object::apply(&json!({
        "apiVersion": "v1", "kind": "ResourceQuota",
        "metadata": {"name": "no-pods", "namespace": env.runners},
        "spec": {"hard": {"pods": "0"}},
    }));
    quota.until("it in force", |found| found["status"]["used"].is_object());
    env.serve();
    let claim = env.claim("orders", json!({}));
    assert_mentions(&claim.message_of("RunnerFailed"), &["quota"]);

    quota.delete();
    claim.until_ready();
}

#[test]
fn doctor_says_whether_a_runner_namespace_can_pull_the_image() {
    let env = TestEnv::new("doctor");
    let pull_check = |flags: &[&str]| {
        let mut doctor = SANDBOX.claimform();
        doctor.args(["doctor", "-ojson", "--runner-namespace", &env.runners]);
        let output = doctor.args(flags).output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let mut checks = report["checks"].as_array().unwrap().iter();
        let check = checks.find(|check| check["name"] == "image-pull");
        check.unwrap_or_else(|| panic!("{report:#}")).clone()
    };
    let check = pull_check(&[]);
    assert_eq!(check["result"], "passed", "{check:#}");
    let check = pull_check(&["--image=registry.invalid/claimform:1"]);
    assert_eq!(check["result"], "failed", "{check:#}");
    eventually("the probes gone", || env.pods().pop().map_or(Ok(()), Err));
}
