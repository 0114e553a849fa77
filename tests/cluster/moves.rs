//! Tests that a claim keeps its infrastructure under another name or namespace, and that nobody can
//! take a claim that has not consented.

use serde_json::{Value, json};

use crate::support::{
    Object, SANDBOX, TestEnv, add_namespace, assert_mentions, condition, stderr_of, stdout_of,
};

const MOVED_FROM: &str = "claimform.dev/moved-from";
const MOVED_TO: &str = "claimform.dev/moved-to";

/// Applies a claim at `NAMESPACE/NAME`, with these annotations.
fn claim_at(env: &TestEnv, path: &str, annotations: Value) -> Object {
    let (namespace, name) = path.split_once('/').unwrap();
    let mut claim = env.claim_manifest(name, json!({}));
    claim["metadata"]["namespace"] = namespace.into();
    claim["metadata"]["annotations"] = annotations;
    Object::apply(&claim)
}

#[test]
fn a_move_needs_the_consent_of_both_claims_and_keeps_the_id_and_the_history() {
    let env = TestEnv::new("move").with_one_stage();
    add_namespace("move-b");
    let old = env.ready_claim(json!({}));
    let (database, versions) = (old.get()["status"]["id"].take(), env.terraform_versions());
    let record = Object::of(&env.records()[0]);
    let secrets_in_b = || Object::at("v1", "Secret", Some("move-b"), "").list_kind();

    // The old claim consents to one name, and a claim of another name asks.
    let asks = || json!({MOVED_FROM: "move/orders"});
    let stranger = claim_at(&env, "move-b/stranger", asks());
    stranger.until_reason("WaitingForMove");
    old.annotate(MOVED_TO, "move-b/sales");
    old.until("its consent", |it| {
        it["status"]["claimform"]["movingTo"] == "move-b/sales"
    });
    stranger.patch(json!({"spec": {"size": 21}}));
    stranger.until_reason("WaitingForMove");
    stranger.delete();
    stranger.until_gone();
    old.until_ready();
    assert_eq!(record.get()["spec"]["claim"]["name"], "orders");
    assert_eq!(env.terraform_versions(), versions);
    assert_eq!((env.records().len(), secrets_in_b().len()), (1, 0));

    let new = claim_at(&env, "move-b/sales", asks());
    assert_eq!(new.until_ready()["status"]["id"], database);
    assert_eq!(record.get()["spec"]["claim"]["name"], "sales");
    assert_mentions(
        &condition(&old.until_reason("Moved"), "Ready")["message"],
        &["move-b/sales"],
    );
    assert_eq!(
        secrets_in_b()[0]["data"]["password"],
        env.connection_secret().get()["data"]["password"]
    );

    // Without its mark, the old claim still has nothing to destroy.
    old.annotate(MOVED_TO, Value::Null);
    old.delete();
    old.until_gone();
    assert_eq!(env.connection_secret().find(), None);
    assert_eq!((env.terraforms().len(), secrets_in_b().len()), (1, 1));
    let mut history = SANDBOX.claimform();
    history.args(["history", "-n", "move-b", "store.move.example.com/sales"]);
    assert_mentions(
        &stdout_of(&mut history).into(),
        &["applied", "moved", "move/orders"],
    );

    // A new claim of the old name would have the id, and so the state, of the one that has moved.
    let namesake = env.claim("orders", json!({}));
    namesake.until_reason("Moved");
    assert_eq!(env.journal(), ["create database"]);
    namesake.annotate("claimform.dev/id-suffix", "2");
    assert_ne!(namesake.until_ready()["status"]["id"], database);
    assert_eq!(env.records().len(), 2);

    new.annotate(MOVED_FROM, Value::Null);
    new.delete();
    new.until_gone();
    assert_eq!(record.find(), None);
    assert_eq!(
        env.journal(),
        ["create database", "create database", "destroy database"]
    );
    namesake.until_ready();
}

#[test]
fn the_command_stops_at_a_plan_that_changes_something_and_goes_on_once_that_is_approved() {
    let mut env = TestEnv::new("move-cli")
        .with_one_stage()
        .with_auto_approve();
    env.spec["stages"][0]["vars"]["engine"] = "{{ claim.metadata.name }}".into();
    let old = env.ready_claim(json!({}));
    let database = old.get()["status"]["id"].take();
    let command = |env: &TestEnv| {
        let mut command = env.command("move", "orders");
        command.args(["--to", "sales"]);
        command
    };
    assert_mentions(&stderr_of(&mut command(&env)), &["--yes"]);
    assert!(old.get()["metadata"]["annotations"][MOVED_TO].is_null());

    assert_mentions(
        &stderr_of(command(&env).arg("--yes")),
        &["its plan changes something", "claimform plan"],
    );
    let new = Object::of(&env.claim_manifest("sales", json!({})));
    assert_eq!(new.until_plan()["destroy"], 1);
    assert_eq!(env.journal(), ["create database"]);

    // The platform team takes the name from the first claim, which leaves the plan empty.
    env.spec["stages"][0]["vars"]["engine"] = "{{ original.name }}".into();
    env.apply_composition();
    assert_eq!(new.until_ready()["status"]["id"], database);
    assert_mentions(&stdout_of(command(&env).arg("--yes")).into(), &["moved "]);
    old.until_gone();
    assert!(new.get()["metadata"]["annotations"][MOVED_FROM].is_null());
    assert_eq!(env.journal(), ["create database"]);
}

#[test]
fn a_rename_in_a_single_release_destroys_nothing_and_nor_does_a_lost_record_build_again() {
    let env = TestEnv::new("move-hasty")
        .with_one_stage()
        .with_auto_approve();
    let old = env.ready_claim(json!({}));
    let database = old.get()["status"]["id"].take();
    // Helm creates the new claim, and then deletes the old one, which was never marked.
    let new = claim_at(&env, "move-hasty/sales", json!({MOVED_FROM: "orders"}));
    old.delete();
    old.until_gone();
    new.until_reason("WaitingForMove");
    assert_eq!(env.records()[0]["spec"]["standing"], "Retained");

    env.claim("orders", json!({})).until_ready();
    stdout_of(env.command("move", "orders").args(["--to=sales", "--yes"]));
    assert_eq!(new.until_ready()["status"]["id"], database);

    let mut record = env.records().remove(0);
    Object::of(&record).delete();
    assert_mentions(
        &condition(&new.until_reason("RecordMissing"), "Ready")["message"],
        &[record["metadata"]["name"].as_str().unwrap()],
    );
    record["metadata"] = json!({"name": record["metadata"]["name"]});
    Object::apply(&record);
    assert_eq!(new.until_ready()["status"]["id"], database);
    assert_eq!(env.journal(), ["create database"]);
}
