//! Tests the inputs that come from outside a claim: `reads`, `files` and `varFiles`.

use serde_json::{Value, json};

use crate::support::{Object, SANDBOX, TestEnv, assert_mentions, condition, secret_text};

const READABLE: &str = "claimform.dev/readable";

fn secret(namespace: &str, name: &str, token: &str, labels: &Value) -> Object {
    Object::apply(&json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"name": name, "namespace": namespace, "labels": labels},
        "data": {"token": data_encoding::BASE64.encode(token.as_bytes())},
    }))
}

/// Sets up one stage, whose `token` comes from the Secret that the claim's `note` names.
fn reading_a_secret(name: &str) -> TestEnv {
    let mut env = TestEnv::new(name).with_one_stage();
    env.spec["reads"] =
        json!({"login": {"apiVersion": "v1", "kind": "Secret", "name": "{{ claim.spec.note }}"}});
    let vars = &mut env.spec["stages"][0]["vars"];
    vars["token"] = "{{ reads.login.data.token }}".into();
    vars.as_object_mut().unwrap().remove("note");
    env
}

fn until_password(env: &TestEnv, expected: &str) {
    (env.connection_secret()).until(expected, |it| secret_text(it, "password") == expected);
}

#[test]
fn a_read_is_awaited_followed_and_not_needed_to_delete() {
    let env = reading_a_secret("reads");
    env.serve();
    let claim = env.claim("orders", json!({"note": "login"}));
    let waiting = claim.until_reason("ReadMissing");
    assert_eq!(condition(&waiting, "Stalled"), &Value::Null);
    assert_eq!(env.terraforms(), [Value::Null; 0]);

    let readable = json!({READABLE: "true"});
    secret("reads", "login", "first-s3cret", &readable);
    until_password(&env, "password/first-s3cret");
    let login = secret("reads", "login", "second-s3cret", &readable);
    until_password(&env, "password/second-s3cret");
    claim.until_ready();

    claim.patch(json!({"spec": {"size": 13}}));
    let failed = claim.until_reason("StageFailed");
    assert_mentions(&condition(&failed, "Ready")["message"], &["holder of ***"]);
    let specs: Vec<_> = env
        .terraforms()
        .iter()
        .map(|it| it["spec"].clone())
        .collect();
    let visible = json!([failed, specs, env.records(), env.events()]);
    assert!(!visible.to_string().contains("s3cret"), "{visible:#}");
    claim.patch(json!({"spec": {"size": 20}}));
    claim.until_ready();

    let before = env.terraform_versions();
    login.delete();
    claim.until_reason("ReadMissing");
    claim.patch(json!({"spec": {"size": 30}}));
    claim.until_reason("ReadMissing");
    assert_eq!(env.terraform_versions(), before);
    until_password(&env, "password/second-s3cret");

    claim.delete();
    claim.until_gone();
    assert_eq!(env.journal(), ["create database", "destroy database"]);
}

#[test]
fn no_value_reads_an_unlabelled_secret_or_another_namespace_s() {
    let mut env = reading_a_secret("noread");
    secret("noread", "plain", "s3cret", &json!({}));
    secret("noread", "refused", "s3cret", &json!({READABLE: "false"}));
    secret(
        &env.runners,
        "elsewhere",
        "s3cret",
        &json!({READABLE: "true"}),
    );
    env.serve();
    for (note, reason) in [
        ("plain", "ReadMissing"),
        ("refused", "ReadMissing"),
        ("elsewhere", "ReadMissing"),
        ("noread-runners/elsewhere", "RenderFailed"),
        ("../../noread-runners/secrets/elsewhere", "RenderFailed"),
        (
            "..%2F..%2Fnoread-runners%2Fsecrets%2Felsewhere",
            "RenderFailed",
        ),
        ("plain?labelSelector=", "RenderFailed"),
        ("", "RenderFailed"),
    ] {
        (env.claim("orders", json!({"note": note}))).until_reason(reason);
    }
    assert_eq!(env.terraforms(), [Value::Null; 0]);

    // An optional read is looked up with a live read, since the cache holds no unlabelled Secret.
    env.spec["reads"]["login"]["optional"] = true.into();
    env.ready_claim(json!({"note": "plain"}));
    until_password(&env, "password/none");
}

#[test]
fn another_claim_is_read_once_it_is_ready_and_a_config_map_may_be_optional() {
    let provider = TestEnv::exclusive("provider").with_one_stage();
    let mut env = TestEnv::without_lock("consumer").with_one_stage();
    env.spec["reads"] = json!({
        "base": {"apiVersion": "provider.example.com/v1", "kind": "Store", "namespace": "provider", "name": "orders"},
        "tuning": {"apiVersion": "v1", "kind": "ConfigMap", "name": "tuning", "optional": true},
    });
    env.spec["stages"][0]["vars"]["size"] = "{{ reads.base.status.seen.size }}".into();
    env.spec["stages"][0]["vars"]["note"] = "{{ reads.tuning.data.note }}".into();
    env.serve();
    let claim = env.claim("orders", json!({}));
    claim.until_reason("ReadMissing");
    provider.serve();
    let base = provider.claim("orders", json!({"size": 13}));
    base.until_reason("StageFailed");
    claim.until_reason("WaitingForClaim");
    assert_eq!(env.terraforms(), [Value::Null; 0]);

    let until_seen = |size: u64, note: &str| {
        claim.until("what it reads", |it| {
            let seen = &it["status"]["seen"];
            seen["size"] == size && seen["note"] == note
        })
    };
    base.patch(json!({"spec": {"size": 31}}));
    until_seen(31, "none");
    Object::apply(&json!({
        "apiVersion": "v1", "kind": "ConfigMap", "data": {"note": "tuned"},
        "metadata": {"name": "tuning", "namespace": "consumer", "labels": {READABLE: "true"}},
    }));
    until_seen(31, "tuned");

    // After a restart, the other claim must not seem to be missing, whichever kind is listed first.
    let before = claim.until_ready();
    SANDBOX.stop_controller();
    SANDBOX.start_controller();
    env.claim("later", json!({})).until_ready();
    assert_eq!(claim.get(), before);
}
