//! Tests a kind whose claims are in no namespace.

use serde_json::json;

use crate::support::{
    Object, SANDBOX, TestEnv, assert_mentions, eventually, may, secret_text, stdout_of,
};

#[test]
fn a_cluster_scoped_claim_is_approved_read_renamed_and_destroyed() {
    let mut env = TestEnv::new("scope").with_one_stage();
    env.spec["claim"]["scope"] = "Cluster".into();
    env.spec["connectionSecret"]["namespace"] = "scope".into();
    env.spec["autoApprove"] = false.into();
    let composition = env.serve();
    assert_eq!(env.crd().get()["spec"]["scope"], "Cluster");
    let refusal = composition.try_patch(json!({"spec": {"claim": {"scope": null}}}));
    assert_mentions(&refusal.unwrap_err().into(), &["the scope is immutable"]);

    // A role that is bound in one namespace, or to edit in all, must not give a right to write these.
    let bind =
        "kubectl create clusterrolebinding scope-edit --clusterrole=edit --user=scope-editor";
    stdout_of(&mut SANDBOX.line(bind));
    let (editor, stores) = ("scope-editor", "stores.scope.example.com");
    eventually("the role of the kind", || {
        may(editor, "get", stores, "")
            .then_some(())
            .ok_or("no right")
    });
    assert!(!may(editor, "create", stores, ""));

    // An approval in a namespace that anyone may own does not count.
    let claim = env.claim("orders", json!({}));
    let plan = claim.until_plan();
    let misplaced = env.approve(&plan);
    let shown = |verb| stdout_of(&mut env.command(verb, "orders")).into();
    assert_mentions(&shown("plan"), &["terraform_data.database"]);
    assert_mentions(&shown("status"), &["AwaitingApproval"]);
    assert_mentions(&shown("logs"), &["terraform_data.database"]);
    assert!(env.journal().is_empty() && misplaced.get()["status"]["used"] == false);
    env.approve_by_command("orders", &plan);
    let database = claim.until_ready()["status"]["id"].take();
    assert_eq!(
        secret_text(&env.connection_secret().get(), "password"),
        "password/none"
    );
    assert_mentions(&shown("history"), &["approved by"]);

    let mut readers = TestEnv::without_lock("scope-reader").with_one_stage();
    readers.spec["reads"] = json!({"shared": {
        "apiVersion": "scope.example.com/v1", "kind": "Store", "name": "orders", "scope": "Cluster",
        "optional": true,
    }});
    readers.spec["stages"][0]["vars"]["note"] =
        "{{ reads.shared.status.id | default('none') }}".into();
    let reader = readers.ready_claim(json!({}));
    assert_eq!(reader.get()["status"]["seen"]["note"], database);

    stdout_of(env.command("move", "orders").args(["--to=sales", "--yes"]));
    let renamed = Object::of(&env.claim_manifest("sales", json!({})));
    assert_eq!(renamed.until_ready()["status"]["id"], database);
    env.connection_secret().until_gone();
    let secret = Object::at("v1", "Secret", Some("scope"), "sales-store");
    secret.get();

    // The reader knows it by its former name. It waits, and still holds back the destroy.
    assert_mentions(
        &reader.until_reason("ReadMissing")["status"],
        &["has been moved"],
    );
    renamed.delete();
    renamed.until_reason("InUse");
    readers.spec["stages"][0]["vars"]["note"] = "none".into();
    readers.spec.as_object_mut().unwrap().remove("reads");
    readers.serve();
    renamed.until_gone();
    assert_eq!(env.journal(), ["create database", "destroy database"]);
    assert_eq!((secret.find(), env.records().len()), (None, 0));
}
