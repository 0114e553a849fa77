//! Tests that each change waits at the gate if it should, and that only the approved plan is applied.

use std::fs;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{
    Object, SANDBOX, TestEnv, add_package, assert_mentions, condition, eventually, phases,
    stdout_of,
};

fn id_of(claim: &Object) -> Value {
    claim.get()["status"]["id"].clone()
}

#[test]
fn an_edit_in_place_applies_and_each_replacement_waits() {
    let env = TestEnv::new("gate");
    let claim = env.ready_claim(json!({}));
    let id = id_of(&claim);

    env.claim("orders", json!({"size": 30, "subnets": ["a"]}));
    let edited = claim.until_ready();
    assert_eq!(edited["status"]["seen"]["subnet_ids"], json!(["subnet-a"]));
    assert_eq!(
        (&edited["status"]["seen"]["size"], &edited["status"]["id"]),
        (&json!(30), &id)
    );

    claim.patch(json!({"spec": {"engine": "mysql-8675309"}}));
    let waiting = claim.until_reason("AwaitingApproval");
    let plan = claim.until_plan();
    assert_eq!(
        plan,
        json!({
            "id": plan["id"], "cause": "update", "add": 1, "change": 0, "destroy": 1, "forget": 0,
            "imports": 0, "vanished": 0,
            "triggers": ["edit"], "shape": "co7xnpvpl5mgmtqj", "since": plan["since"],
            "resources": [{"address": "terraform_data.database", "action": "replace"}],
        })
    );
    assert_eq!(
        phases(&waiting),
        ["network Ready", "database AwaitingApproval"]
    );
    assert_mentions(
        &condition(&waiting, "Reconciling")["message"],
        &[
            "replaces 1 resource",
            "claimform approve -n gate store.gate.example.com/orders",
        ],
    );
    assert!(!waiting["status"].to_string().contains("8675309"));
    assert_eq!((id_of(&claim), env.journal().len()), (id.clone(), 3));

    let approval = env.approve(&plan);
    let replaced = claim.until_ready()["status"]["id"].clone();
    assert_ne!(replaced, id);
    assert_eq!(env.journal()[3..], ["destroy database", "create database"]);
    assert_eq!(approval.get()["status"]["used"], true);

    // This plan has the same digest, so tofu-controller's own approval would let it through.
    claim.patch(json!({"spec": {"engine": "oracle"}}));
    assert_ne!(claim.until_plan()["id"], plan["id"]);
    assert_eq!((id_of(&claim), env.journal().len()), (replaced, 5));

    // Deleting the claim needs no approval, even while a plan is waiting.
    claim.delete();
    claim.until_gone();
    assert_eq!(env.journal()[5], "destroy database");
    assert_eq!(approval.find(), None);
}

#[test]
fn a_removed_stage_gets_a_destroy_plan_that_waits_for_approval() {
    let mut env = TestEnv::new("leaving");
    env.spec["stages"][0]["when"] = "has(claim.spec.subnets)".into();
    let claim = env.ready_claim(json!({"subnets": []}));
    let leave = || {
        env.claim("orders", json!({}));
        claim.until_plan()
    };
    let plan = leave();
    assert_eq!(
        (&plan["cause"], &plan["destroy"]),
        (&json!("remove"), &json!(1))
    );
    assert_eq!(
        phases(&claim.get()),
        ["network AwaitingApproval", "database Ready"]
    );

    env.claim("orders", json!({"subnets": []}));
    claim.until_ready();
    assert_eq!(env.journal(), ["create network", "create database"]);

    env.approve(&leave());
    assert_eq!(
        phases(&claim.until_ready()),
        ["network Skipped", "database Ready"]
    );
    assert_eq!(env.journal()[2..], ["destroy network"]);
    assert_eq!(env.terraforms().len(), 1);
}

#[test]
fn the_plan_that_is_applied_is_the_one_that_was_shown() {
    let mut env = TestEnv::new("saved").with_probe();
    env.spec["autoApprove"] = false.into();
    env.spec["stages"] = json!([{"name": "stamp", "module": "stamp"}]);
    env.spec["status"] = json!({"plannedAt": "$.stages.stamp.outputs.planned_at"});
    env.serve();
    let claim = env.claim("orders", json!({}));
    let plan = claim.until_plan();
    let shown_at = Timestamp::now().as_second();
    eventually("the next second", || {
        (Timestamp::now().as_second() > shown_at)
            .then_some(())
            .ok_or("this one")
    });

    env.approve(&plan);
    let planned_at: Timestamp = claim.until_ready()["status"]["plannedAt"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    assert!(
        planned_at.as_second() <= shown_at,
        "it was planned again at {planned_at}"
    );
}

#[test]
fn drift_goes_through_the_gate() {
    let mut env = TestEnv::new("drift").with_probe();
    env.spec["autoApprove"] = "plan.cause != 'drift' || has(claim.metadata.labels.repair)".into();
    env.spec["terraform"] = json!({"interval": "3s"});
    let claim = env.ready_claim(json!({}));
    let repaired = || eventually("the file back", || fs::read_to_string(env.probe_file()));

    fs::remove_file(env.probe_file()).unwrap();
    let plan = claim.until_plan();
    let drifted = claim.until_reason("Drifted");
    assert_eq!((&plan["cause"], &plan["add"]), (&json!("drift"), &json!(1)));
    assert_eq!(phases(&drifted), ["probe Drifted"]);
    assert_eq!(condition(&drifted, "Ready")["status"], "True");
    assert_eq!(drifted["status"]["content"], "first");
    assert!(!env.probe_file().exists());
    env.approve(&plan);
    assert_eq!(repaired(), "first");
    claim.until_ready();

    claim.patch(json!({"metadata": {"labels": {"repair": "yes"}}}));
    fs::remove_file(env.probe_file()).unwrap();
    assert_eq!(repaired(), "first");
}

#[test]
fn a_new_package_rolls_out_and_a_pause_or_a_revocation_holds_an_edit_back() {
    let mut env = TestEnv::new("rolled").with_one_stage();
    let claim = env.ready_claim(json!({}));
    claim.annotate("claimform.dev/paused", "true");
    claim.until_reason("Paused");
    claim.patch(json!({"spec": {"size": 21}}));
    assert_eq!(claim.until_reason("Paused")["status"]["seen"]["size"], 20);
    env.package()
        .patch(json!({"spec": {"revoked": {"message": "it leaks keys"}}}));
    claim.annotate("claimform.dev/paused", Value::Null);
    assert_eq!(
        claim.until_reason("PackageRevoked")["status"]["seen"]["size"],
        20
    );

    add_package("rolled-next", json!({}));
    env.spec["package"] = "rolled-next".into();
    env.serve();
    let status = claim.until_ready()["status"].take();
    assert_eq!(status["seen"]["size"], 21);
    assert_eq!(status["claimform"]["stages"][0]["package"], "rolled-next");
    assert_eq!(env.journal(), ["create database"]);
}

#[test]
fn a_preview_changes_nothing_and_a_waiting_plan_can_be_read() {
    let env = TestEnv::new("readable").with_previews().with_one_stage();
    let claim = env.ready_claim(json!({}));
    let (edited, file) = (
        json!({"size": 77, "engine": "mysql"}),
        env.probe_file().with_extension("json"),
    );
    fs::write(
        &file,
        env.claim_manifest("orders", edited.clone()).to_string(),
    )
    .unwrap();
    let versions = env.terraform_versions();
    let mut preview = SANDBOX.claimform();
    let previewed = stdout_of(preview.args(["plan", "-f"]).arg(&file));
    assert_mentions(
        &previewed.into(),
        &["terraform_data.database", "77", "approval"],
    );
    assert_eq!(env.terraform_versions(), versions);

    env.claim("orders", edited);
    claim.until_plan();
    let shown = stdout_of(&mut env.command("plan", "orders"));
    assert_mentions(&shown.into(), &["terraform_data.database", "20", "77"]);
    assert_eq!(env.journal(), ["create database"]);
}
