//! Tests that edits and outputs flow through the stages, and that the controller restores what it
//! rendered.

use serde_json::{Value, json};

use crate::support::{
    Object, TestEnv, add_package, assert_mentions, condition, phases, secret_text,
    spec_without_hold,
};

#[test]
fn what_is_edited_or_deleted_by_hand_is_put_back() {
    let env = TestEnv::new("by-hand").with_one_stage();
    let claim = env.ready_claim(json!({}));
    let (terraform, id) = (
        env.terraform("database"),
        claim.get()["status"]["id"].clone(),
    );
    let original = terraform.get();

    terraform.patch(json!({"spec": {"suspend": true, "destroyResourcesOnDeletion": true, "vars": [], "targets": ["x.y"]}}));
    terraform.until("the spec put back", |found| {
        spec_without_hold(found) == spec_without_hold(&original)
    });
    terraform.patch(json!({"metadata": {"labels": null}}));
    terraform.until("the labels put back", |found| {
        found["metadata"]["labels"] == original["metadata"]["labels"]
    });

    terraform.delete();
    terraform.until("a new object that has applied", |found| {
        found["metadata"]["uid"] != original["metadata"]["uid"]
            && condition(found, "Output")["status"] == "True"
    });
    assert_eq!(claim.until_ready()["status"]["id"], id);

    let outputs = env.runner_secret(&format!("{}-outputs", terraform.name));
    for object in [
        outputs,
        env.connection_secret(),
        Object::of(&env.sources()[0]),
    ] {
        let uid = object.until("it to exist", |_| true)["metadata"]["uid"].clone();
        object.delete();
        object.until("it made again", |found| found["metadata"]["uid"] != uid);
    }
    let secret = env.connection_secret();
    secret.patch(json!({"stringData": {"password": "guess", "extra": "x"}}));
    secret.until("the data put back", |found| {
        found["data"]["extra"].is_null() && secret_text(found, "password") == "password/none"
    });
    claim.until_ready();
    assert_eq!(env.journal(), ["create database"]);
}

#[test]
fn a_failed_render_changes_nothing_in_any_stage() {
    let mut env = TestEnv::new("bad-render");
    env.spec["stages"][1]["vars"]["note"] = "note: {{ claim.spec.note }}".into();
    let claim = env.ready_claim(json!({"note": "a"}));
    let versions = env.terraform_versions();

    env.claim("orders", json!({"subnets": ["new"]}));
    let stalled = claim.until_reason("RenderFailed");
    assert_mentions(
        &condition(&stalled, "Stalled")["message"],
        &[
            "spec.stages[1].vars.note",
            "`claim.spec.note` is absent",
            "default(",
        ],
    );
    assert_eq!(*condition(&stalled, "Reconciling"), Value::Null);
    assert_eq!(env.terraform_versions(), versions);

    env.claim("orders", json!({"note": "a"}));
    claim.until_ready();
    assert_eq!(env.terraform_versions(), versions);
}

#[test]
fn a_stage_comes_and_goes_with_its_condition() {
    let mut env = TestEnv::new("when");
    env.spec["stages"][0]["when"] = "has(claim.spec.subnets)".into();
    let claim = env.ready_claim(json!({}));
    assert_eq!(phases(&claim.get()), ["network Skipped", "database Ready"]);

    env.claim("orders", json!({"subnets": []}));
    assert_eq!(claim.until_ready()["status"]["seen"]["mtu"], 1400);

    env.claim("orders", json!({}));
    env.approve(&claim.until_plan());
    let ready = claim.until_ready();
    assert_eq!(phases(&ready), ["network Skipped", "database Ready"]);
    assert_eq!(ready["status"]["seen"]["mtu"], 0);
    assert_eq!(
        env.journal(),
        ["create database", "create network", "destroy network"]
    );
    assert_eq!(env.terraforms().len(), 1);
}

#[test]
fn a_namespaces_labels_reach_its_claims() {
    let mut env = TestEnv::new("labels").with_one_stage();
    env.spec["stages"][0]["vars"]["note"] = "{{ ns.labels.tier }}".into();
    env.spec["connectionSecret"]["name"] = "{{ ns.labels.tier | default('orders-store') }}".into();
    let claim = env.ready_claim(json!({}));

    Object::at("v1", "Namespace", None, &env.name)
        .patch(json!({"metadata": {"labels": {"tier": "gold"}}}));
    claim.until("the label applied", |found| {
        found["status"]["seen"]["note"] == "gold"
    });
    Object::at("v1", "Secret", Some(&env.name), "gold").get();
    assert_eq!(env.connection_secret().find(), None);
}

#[test]
fn only_a_fetched_and_verified_package_runs() {
    let mut env = TestEnv::new("vetted").with_one_stage();
    add_package(
        "vetted-absent",
        json!({"digest": format!("sha256:{}", "0".repeat(64))}),
    );
    add_package(
        "vetted-unsigned",
        json!({"verify": {"provider": "cosign", "secretRef": {"name": "no-such-key"}}}),
    );
    env.spec["package"] = "vetted-absent".into();
    env.serve();
    let claim = env.claim("orders", json!({}));
    let fails_on = |package: &str| {
        claim.until(package, |found| {
            let ready = condition(found, "Ready");
            ready["reason"] == "SourceFailed"
                && ready["message"].as_str().unwrap().contains(package)
        })
    };
    fails_on("vetted-absent");
    assert_eq!(env.terraforms(), [] as [Value; 0]);

    env.spec["package"] = "vetted".into();
    env.serve();
    claim.until_ready();
    let versions = env.terraform_versions();
    env.spec["package"] = "vetted-unsigned".into();
    env.serve();
    fails_on("vetted-unsigned");
    assert_eq!(env.terraform_versions(), versions);
}
