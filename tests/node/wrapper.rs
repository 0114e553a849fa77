//! Tests the wrapper where the cluster tests cannot: installed by its init container, behind the
//! real runner, and with only the rights that the chart gives a runner.

use serde_json::json;

use crate::entry::{resources_in, states};
use crate::node::shell;
use crate::support::{Object, TestEnv, assert_mentions, eventually};

#[test]
fn var_files_win_and_the_log_is_masked_and_a_deleted_secret_fails_the_run() {
    let mut env = TestEnv::new("preset");
    let pod = json!({"spec": {"envFrom": [{"secretRef": {"name": "login"}}]}});
    env.spec["terraform"] = json!({"runnerPodTemplate": pod});
    env.spec["stages"] =
        json!([{"name": "preset", "module": "preset", "varFiles": ["envs/large.tfvars"]}]);
    env.spec["status"] = json!({"kind": "$.stages.preset.outputs.login.kind"});
    env.spec["connectionSecret"] = json!({"data": {"a": "b"}});
    let login = Object::apply(&json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"namespace": env.runners, "name": "login"},
        "stringData": {"username": "ada", "password": "hunter2"},
    }));
    let claim = env.ready_claim(json!({}));
    assert_eq!(claim.get()["status"]["kind"], "large/2");
    eventually("the apply's log", || {
        let logs = shell("claimform logs -n preset store.preset.example.com/orders || true");
        let is_masked = logs.contains("logging in as ada with ***");
        is_masked.then_some(()).ok_or(logs)
    });

    login.delete();
    claim.run_now();
    assert_mentions(
        &claim.message_of("StageFailed"),
        &["Secret preset-runners/login does not exist"],
    );
}

#[test]
fn a_file_that_differs_from_the_approved_one_is_refused() {
    let mut env = TestEnv::new("unrepeatable").with_module("unrepeatable", &json!({}));
    env.spec["autoApprove"] = false.into();
    env.serve();
    let claim = env.claim("orders", json!({}));
    env.approve(&claim.until_plan());
    assert_mentions(
        &claim.message_of("StageFailed"),
        &["differs from the approved one", "code.zip"],
    );
    assert_eq!(resources_in(&states(&claim.get())[0]), 0);
}

#[test]
fn a_state_too_large_to_save_is_kept_and_goes_to_the_next_backend() {
    let mut env = TestEnv::new("heavy").with_module("heavy", &json!({}));
    env.serve();
    let claim = env.claim("orders", json!({}));
    let message = claim.message_of("StateNotSaved");
    let kept = env.runner_secret(&format!("{}-unsaved-state-0", env.terraform("heavy").name));
    assert_mentions(&message, &[&kept.name]);
    kept.get();

    // With this rule, the claim can become Ready only if the kept state leaves nothing to create.
    env.spec["autoApprove"] = false.into();
    let url = shell("printf %s postgres://$PGUSER:$PGPASSWORD@$PGHOST:$PGPORT/postgres");
    let backend = format!("backend \"pg\" {{ conn_str = \"{url}?sslmode=disable\" }}");
    env.spec["terraform"] = json!({"backendConfig": {"customConfiguration": backend}});
    Object::of(&env.records()[0]).annotate("claimform.dev/state-moved", "true");
    env.serve();
    claim.until_ready();
    assert_eq!(kept.find(), None);
}

#[test]
fn a_lost_state_is_not_built_again_under_auto_approve() {
    let env = TestEnv::new("lost-state").with_auto_approve();
    let env = env.with_module("trivial", &json!({}));
    let claim = env.ready_claim(json!({}));
    let state = states(&claim.get()).remove(0);
    state.delete();
    claim.run_now();
    claim.message_of("StateMissing");
    assert_eq!(resources_in(&state), 0);
}
