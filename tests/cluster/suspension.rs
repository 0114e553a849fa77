//! Tests that a pause, a revoked package or a bad signature stops all runs and destroys nothing.

use serde_json::{Value, json};

use crate::support::{Object, TestEnv, add_package, assert_mentions, condition};

const PAUSED: &str = "claimform.dev/paused";

#[track_caller]
fn until_suspended(terraform: &Object) -> Value {
    terraform.until("it suspended", |found| found["spec"]["suspend"] == true)
}

#[test]
fn a_paused_claim_takes_no_edit_and_is_not_destroyed() {
    let env = TestEnv::new("paused").with_one_stage();
    let claim = env.checked_claim();
    claim.annotate(PAUSED, "true");
    assert_eq!(
        condition(&claim.until_reason("Paused"), "Ready")["status"],
        "True"
    );
    let suspended = until_suspended(&env.terraform("database"));

    claim.patch(json!({"spec": {"size": 21}}));
    let edited = claim.until_reason("Paused");
    assert_eq!(condition(&edited, "Reconciling")["status"], "True");
    assert_eq!(env.terraform("database").get()["spec"], suspended["spec"]);
    claim.annotate(PAUSED, Value::Null);
    assert_eq!(claim.until_ready()["status"]["seen"]["size"], 21);

    claim.annotate(PAUSED, "true");
    claim.delete();
    claim.until_reason("Paused");
    assert_eq!(env.journal(), ["create database"]);
    claim.annotate(PAUSED, Value::Null);
    claim.until_gone();
    assert_eq!(env.journal(), ["create database", "destroy database"]);
}

#[test]
fn nothing_runs_from_a_revoked_package_until_another_is_named() {
    let mut env = TestEnv::new("revoked").with_one_stage();
    let claim = env.checked_claim();
    env.package()
        .patch(json!({"spec": {"deprecated": {"message": "use the next one"}}}));
    let warned = claim.until("the deprecation", |found| {
        condition(found, "PackageDeprecated")["status"] == "True"
    });
    assert_mentions(
        &condition(&warned, "PackageDeprecated")["message"],
        &["use the next one"],
    );
    assert_eq!(condition(&warned, "Ready")["status"], "True");

    env.package()
        .patch(json!({"spec": {"revoked": {"message": "it leaks keys"}}}));
    assert_mentions(
        &condition(&claim.until_reason("PackageRevoked"), "Stalled")["message"],
        &["it leaks keys"],
    );
    until_suspended(&env.terraform("database"));
    let newcomer = env.claim("new", json!({}));
    newcomer.until_reason("PackageRevoked");
    newcomer.delete();
    newcomer.until_gone();

    let next = add_package("revoked-next", json!({}));
    env.spec["package"] = "revoked-next".into();
    env.serve();
    assert_eq!(
        *condition(&claim.until_ready(), "PackageDeprecated"),
        Value::Null
    );
    claim.run_now();
    env.terraform("database")
        .until("it resumed", |found| found["spec"]["suspend"].is_null());

    next.patch(json!({"spec": {"revoked": {"message": "this too"}}}));
    claim.until_reason("PackageRevoked");
    claim.delete();
    claim.until_reason("PackageRevoked");
    assert_eq!(env.journal(), ["create database"]);
    add_package("revoked-last", json!({}));
    env.spec["package"] = "revoked-last".into();
    env.apply_composition();
    claim.until_gone();
    assert_eq!(env.journal(), ["create database", "destroy database"]);
}

#[test]
fn a_signature_that_fails_stops_what_is_running() {
    let env = TestEnv::new("unsigned").with_one_stage();
    let claim = env.checked_claim();
    let verify = json!({"provider": "cosign", "secretRef": {"name": "no-such-key"}});
    env.package().patch(json!({"spec": {"verify": verify}}));
    until_suspended(&env.terraform("database"));
    claim.until_reason("SourceFailed");

    env.package().patch(json!({"spec": {"verify": null}}));
    claim.until_ready();
    assert_eq!(env.journal(), ["create database"]);
}
