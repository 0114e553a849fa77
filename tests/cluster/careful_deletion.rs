//! Tests the policy `Approve`, protected claims, and the commands for the records of deleted claims.

use serde_json::{Value, json};

use crate::support::{
    Object, Release, SANDBOX, TestEnv, assert_mentions, eventually, may, stderr_of, stdout_of,
};

/// Waits until the only record shows a plan for this stage, and returns the plan.
#[track_caller]
fn until_destroy_plan(env: &TestEnv, stage: &str) -> Value {
    eventually(&format!("a plan to destroy {stage}"), || {
        let status = env.records().remove(0)["status"].take();
        let stages = status["claim"]["claimform"]["stages"].as_array();
        let mut stages = stages.into_iter().flatten();
        let found = stages.find(|it| it["name"] == stage && it["plan"]["id"].is_string());
        found.map(|it| it["plan"].clone()).ok_or(status.clone())
    })
}

/// Returns the kubeconfig of a user who has only the two roles that the docs ask for.
fn approver_of_deleted_claims(record: &Value) -> String {
    let namespace = &record["status"]["claim"]["claimform"]["reviewNamespace"];
    let (user, namespace) = ("deletion-approver", namespace.as_str().unwrap());
    for (binding, role) in [
        ("rolebinding", "approver"),
        ("clusterrolebinding", "record-viewer"),
    ] {
        let flags = format!("-n {namespace} --user={user} --clusterrole=claimform:{role}");
        stdout_of(&mut SANDBOX.line(&format!("kubectl create {binding} {user} {flags}")));
    }
    eventually("the roles in force", || {
        let is_allowed = may(user, "list", "claimrecords.claimform.dev", "");
        is_allowed.then_some(()).ok_or("no right")
    });
    SANDBOX.kubeconfig_as(user, namespace)
}

#[test]
fn a_mistaken_uninstall_loses_nothing_and_a_destroy_is_approved_after_its_namespace_has_gone() {
    let mut env = TestEnv::new("approve-deletion").with_auto_approve();
    env.spec["deletionPolicy"] = "Approve".into();
    env.serve();
    let (namespace, name) = (env.name.as_str(), "shop");
    let release = Release { namespace, name };
    let manifest = env.claim_manifest("orders", json!({}));
    let (claim, built) = (Object::of(&manifest), ["create network", "create database"]);
    stdout_of(&mut release.upgrade(&manifest));
    let database = claim.get()["status"]["id"].take();
    let secret = env.connection_secret().get()["data"].take();

    stdout_of(&mut release.uninstall());
    assert_eq!((claim.find(), env.connection_secret().find()), (None, None));
    let first_plan = until_destroy_plan(&env, "database");
    assert_eq!(first_plan["destroy"], 1);
    let record = Object::of(&env.records()[0]);
    assert_eq!(record.get()["spec"]["standing"], "Deleting");
    for terraform in env.terraforms() {
        assert_ne!(terraform["spec"]["destroyResourcesOnDeletion"], true);
    }

    stdout_of(&mut release.upgrade(&manifest));
    assert_eq!(claim.until_ready()["status"]["id"], database);
    assert_eq!(env.connection_secret().get()["data"], secret);
    assert_eq!(record.get()["spec"]["standing"], "Claimed");
    assert_eq!(env.journal(), built);

    let namespace = Object::at("v1", "Namespace", None, namespace);
    namespace.delete();
    namespace.until_gone();
    let plan = until_destroy_plan(&env, "database");
    assert_ne!(plan["id"], first_plan["id"]);
    assert_eq!(env.journal(), built);
    let mut approve = env.command("approve", "orders");
    approve.args(["--kubeconfig", &approver_of_deleted_claims(&record.get())]);
    approve.args(["--yes", "--plan", plan["id"].as_str().unwrap()]);
    assert_mentions(
        &stdout_of(&mut approve).into(),
        &["terraform_data.database", "cause: the stage is removed"],
    );
    let plan = until_destroy_plan(&env, "network");
    assert_eq!(env.journal()[2..], ["destroy database"]);
    env.approve_by_command("orders", &plan);
    record.until_gone();
    assert_eq!(env.journal()[2..], ["destroy database", "destroy network"]);
    assert_eq!(
        json!([env.terraforms(), env.input_secrets()]),
        json!([[], []])
    );
    assert_mentions(
        &stdout_of(&mut env.command("history", "orders")).into(),
        &["database", "network", "approved by"],
    );
}

#[test]
fn a_protected_claim_refuses_to_be_deleted_and_once_retained_is_destroyed_or_forgotten() {
    let mut env = TestEnv::new("protected").with_one_stage();
    env.spec["deletionPolicy"] = "Retain".into();
    env.serve();
    let (namespace, name) = (env.name.as_str(), "shop");
    let release = Release { namespace, name };
    let mut manifest = env.claim_manifest("orders", json!({}));
    manifest["metadata"]["annotations"] = json!({"claimform.dev/protected": "true"});
    let (claim, other) = (Object::of(&manifest), env.claim("other", json!({})));
    stdout_of(&mut release.upgrade(&manifest));
    other.until_ready();

    stderr_of(&mut release.uninstall());
    let delete = "kubectl delete -n protected stores.protected.example.com other orders";
    assert_mentions(
        &stderr_of(&mut SANDBOX.line(delete)),
        &["it is protected", "claimform.dev/protected"],
    );
    assert!(claim.get()["metadata"]["deletionTimestamp"].is_null());
    assert_mentions(
        &stderr_of(&mut env.command("records destroy", "orders")),
        &["still exists"],
    );

    other.until_gone();
    let list = || {
        stdout_of(
            SANDBOX
                .claimform()
                .args(["records", "list", "-n", namespace]),
        )
    };
    assert_mentions(&list().into(), &["example.com/other", "Retained"]);
    stdout_of(env.command("records forget", "other").arg("--yes"));
    assert_eq!(list(), "");

    claim.annotate("claimform.dev/protected", "false");
    claim.delete();
    claim.until_gone();
    let record = Object::of(&env.records()[0]);
    stdout_of(&mut env.command("records destroy", "orders"));
    until_destroy_plan(&env, "database");
    assert_mentions(
        &stderr_of(env.command("records forget", "orders").arg("--yes")),
        &["is under way"],
    );
    stdout_of(&mut env.command("records retain", "orders"));
    assert_eq!(record.get()["spec"]["standing"], "Retained");
    assert_eq!(env.journal(), ["create database"; 2]);

    stdout_of(&mut env.command("records destroy", "orders"));
    env.approve_by_command("orders", &until_destroy_plan(&env, "database"));
    record.until_gone();
    assert_eq!(env.journal()[2..], ["destroy database"]);
}
