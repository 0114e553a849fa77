//! Tests what the wrapper in the runner gives, with real OpenTofu behind it.

use std::fs;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{
    Object, SANDBOX, TestEnv, assert_mentions, condition, eventually, may, stderr_of, stdout_of,
    use_the_stand_in,
};

/// Replaces the stages with one that runs this module. It gets the journal if it `has_journal`.
fn with_module(mut env: TestEnv, module: &str, mut vars: Value, has_journal: bool) -> TestEnv {
    if has_journal {
        vars["journal"] = env.spec["stages"][0]["vars"]["journal"].take();
    }
    env.spec["stages"] = json!([{"name": module, "module": module, "vars": vars}]);
    env.spec["status"] = json!({});
    env.spec["connectionSecret"] = json!({"data": {"a": "b"}});
    env
}

#[test]
fn files_written_while_planning_reach_the_apply_as_they_were_approved() {
    let original = json!({"original": "{{ claim.spec.note }}"});
    let mut env = with_module(TestEnv::new("bundle"), "bundle", original, true);
    env.spec["autoApprove"] = false.into();
    env.serve();

    // A small file travels with its plan, so a later change to its source does not reach it.
    let small = SANDBOX.directory.join("bundle.small");
    fs::write(&small, "approved\n").unwrap();
    let claim = env.claim("orders", json!({"note": small}));
    let plan = claim.until_plan();
    fs::write(&small, "swapped\n").unwrap();
    env.approve(&plan);
    claim.until_ready();
    assert_eq!(env.journal(), ["approved"]);

    // A large one is built again, and must come out the same.
    let large = SANDBOX.directory.join("bundle.large");
    let write_large = |line: &str| fs::write(&large, line.repeat(200_000)).unwrap();
    write_large("large\n");
    env.claim("orders", json!({"note": large}));
    let plan = claim.until_plan();
    write_large("other\n");
    env.approve(&plan);
    let refused = claim.until_reason("StageFailed");
    assert_mentions(
        &condition(&refused, "Ready")["message"],
        &[
            "the apply failed: A file differs from the approved one",
            "code.zip",
        ],
    );
    assert_eq!(env.journal(), ["approved"]);

    let next = eventually("a new plan", || {
        Some(claim.until_plan())
            .filter(|it| it["id"] != plan["id"])
            .ok_or("the old one")
    });
    env.approve(&next);
    claim.until_ready();
    assert_eq!(env.journal(), ["approved", "other"]);
}

#[test]
fn var_files_win_and_a_resource_is_replaced_once_and_its_log_is_masked() {
    use_the_stand_in();
    let size = json!({"size": 3});
    let mut env = with_module(TestEnv::new("preset"), "preset", size, false);
    env.spec["stages"][0]["varFiles"] = json!(["envs/large.tfvars"]);
    env.spec["status"] = json!({"login": "$.stages.preset.outputs.login"});
    let pod = json!({"spec": {"envFrom": [{"secretRef": {"name": "login"}}]}});
    env.spec["terraform"] = json!({"runnerPodTemplate": pod});
    Object::apply(&json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"namespace": env.runners, "name": "login"},
        "stringData": {"username": "ada", "password": "hunter2"},
    }));
    let claim = env.ready_claim(json!({}));
    let first = claim.get()["status"]["login"].take();
    assert_eq!(first["kind"], "large/3");

    let logs = eventually("the apply's log", || {
        let output = env.command("logs", "orders").output().unwrap().stdout;
        let text = String::from_utf8(output).unwrap();
        Some(text.clone())
            .filter(|it| it.contains("Apply complete"))
            .ok_or(text)
    });
    assert_mentions(
        &logs.as_str().into(),
        &[
            "preset: the plan succeeded at 20",
            "terraform_data.login will be created",
            "preset: the apply succeeded at 20",
            "logging in as ada with ***",
        ],
    );
    assert!(!logs.contains("hunter2"), "{logs}");
    for role in ["view", "edit"] {
        let bind = format!(
            "kubectl -n preset create rolebinding {role} --clusterrole={role} --user={role}"
        );
        stdout_of(&mut SANDBOX.line(&bind));
    }
    let may_read = |user| may(user, "list", "runlogs.claimform.dev", "preset");
    eventually("an editor's right", || {
        may_read("edit").then_some(()).ok_or("none")
    });
    assert!(!may_read("view"));
    assert!(!may("edit", "patch", "runlogs.claimform.dev", "preset"));

    let refusal = stderr_of(env.command("replace", "orders").arg("login"));
    assert_mentions(&refusal, &["name one managed resource"]);
    stdout_of(env.command("replace", "orders").arg("terraform_data.login"));
    let plan = claim.until_plan();
    let replaced = json!([{"address": "terraform_data.login", "action": "replace"}]);
    assert_eq!(plan["resources"], replaced);
    env.approve(&plan);
    let rotated = claim.until("a new id", |it| it["status"]["login"]["id"] != first["id"]);
    assert_eq!(condition(&rotated, "Ready")["reason"], "Ready");
    let spec = env.terraform("preset").get()["spec"].to_string();
    assert!(!spec.contains("terraform_data.login"), "{spec}");

    // The pod starts without the Secret, so that it holds no worker, and its run fails.
    env.runner_secret("login").delete();
    claim.run_now();
    let failed = claim.until_reason("StageFailed");
    assert_mentions(
        &condition(&failed, "Ready")["message"],
        &["Secret preset-runners/login does not exist"],
    );
}

#[test]
fn a_state_too_large_to_save_is_kept_and_goes_to_the_next_backend() {
    let ballast = SANDBOX.directory.join("heavy.ballast");
    let noise = (0..45_000_u32).map(|it| Sha256::digest(it.to_be_bytes()));
    let noise: String = noise.map(|it| data_encoding::BASE64.encode(&it)).collect();
    fs::write(&ballast, noise).unwrap();
    let env = TestEnv::new("heavy").with_auto_approve();
    let mut env = with_module(env, "heavy", json!({"ballast": ballast}), true);
    env.serve();
    let claim = env.claim("orders", json!({}));
    let terraform = eventually("its object", || env.terraforms().pop().ok_or("none"));
    let terraform = Object::of(&terraform);
    // The plan that follows the apply is refused too.
    terraform.until("a refused plan", |it| {
        let ready = condition(it, "Ready");
        ready["reason"] == "TFExecPlanFailed" && ready.to_string().contains("is not saved")
    });
    let stalled = claim.until_reason("StateNotSaved");
    let parts =
        [0, 1].map(|it| env.runner_secret(&format!("{}-unsaved-state-{it}", terraform.name)));
    assert_mentions(
        &condition(&stalled, "Stalled")["message"],
        &[&parts[0].name],
    );
    assert!(parts.iter().all(|it| it.find().is_some()));

    let state = SANDBOX.directory.join("heavy.tfstate");
    let _ = fs::remove_file(&state);
    let backend = format!("backend \"local\" {{ path = {} }}", json!(state));
    env.spec["terraform"] = json!({"backendConfig": {"customConfiguration": backend}});
    Object::of(&env.records()[0]).annotate("claimform.dev/state-moved", "true");
    env.serve();
    claim.until_ready();
    assert_eq!(env.journal(), ["create heavy"]);
    assert!(state.metadata().unwrap().len() > 1 << 20);
    assert!(parts.iter().all(|it| it.find().is_none()));
}

#[test]
fn a_lost_state_is_not_built_again_under_auto_approve_even_with_the_controller_down() {
    let mut env = TestEnv::exclusive("lost-auto")
        .with_one_stage()
        .with_auto_approve();
    env.spec["terraform"] = json!({"interval": "8s"});
    let claim = env.ready_claim(json!({}));
    let terraform = env.terraform("database");
    let checked_at = |it: &Value| it["status"]["claimform"]["stages"][0]["lastCheckedAt"].clone();
    let first = checked_at(&claim.get());
    claim.until("a drift check", |found| checked_at(found) != first);
    SANDBOX.stop_controller();
    let state = env.runner_secret(&format!("tfstate-default-{}", terraform.name));
    state.delete();
    // This is the run that the engine would start by itself after a day.
    terraform.run_now();
    terraform.until("a refused plan", |it| {
        condition(it, "Ready")
            .to_string()
            .contains("The state is new")
    });
    SANDBOX.start_controller();
    claim.until_reason("StateMissing");
    assert_eq!(env.journal(), ["create database"]);
}

#[test]
fn a_gated_plan_still_waits_if_the_runner_does_not_find_the_wrapper() {
    use_the_stand_in();
    let mut env = TestEnv::new("unwrapped").with_one_stage();
    let tofu = stdout_of(
        SANDBOX
            .command("sh")
            .args(["-c", "dirname $(command -v tofu)"]),
    );
    let path = json!({"name": "PATH", "value": format!("{}:/usr/bin:/bin", tofu.trim())});
    env.spec["terraform"] = json!({"runnerPodTemplate": {"spec": {"env": [path]}}});
    let claim = env.ready_claim(json!({}));
    env.claim("orders", json!({"engine": "other"}));
    assert_eq!(claim.until_plan()["destroy"], 1);
    assert_mentions(
        &stderr_of(&mut env.command("logs", "orders")),
        &["has no logs"],
    );
    claim.delete();
    claim.until_gone();
    assert_eq!(env.journal(), ["create database", "destroy database"]);
}

#[test]
fn the_wrapper_deletes_the_plan_that_it_applies_without_the_controllers_help() {
    use_the_stand_in();
    let env = TestEnv::new("spent").with_one_stage();
    env.ready_claim(json!({}));
    let saved_plan = format!("tfplan-default-{}", env.terraform("database").name);
    env.runner_secret(&saved_plan).until_gone();
    let audit = SANDBOX.audit().into_iter();
    let requests = audit.filter(|it| it["objectRef"]["name"] == saved_plan);
    let verbs: Vec<_> = requests.map(|it| it["verb"].clone()).collect();
    assert!(verbs.contains(&json!("get")) && !verbs.contains(&json!("delete")));
}
