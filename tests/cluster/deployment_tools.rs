//! Tests how deployment tools see a claim: Helm's `--wait`, and Argo CD's health check.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{
    Object, Release, SANDBOX, TestEnv, assert_mentions, condition, eventually, phases, stderr_of,
    stdout_of,
};

/// Returns `helm upgrade --install --wait` for a chart with one claim, which is named after the
/// release.
fn install(env: &TestEnv, name: &str, spec: Value) -> Command {
    let namespace = &env.name;
    Release { namespace, name }.upgrade(&env.claim_manifest(name, spec))
}

/// Makes the API server refuse the connection Secret until the returned object is deleted.
fn block_the_connection_secret(env: &TestEnv) -> Object {
    let api_version = "admissionregistration.k8s.io/v1";
    Object::apply(&json!({
        "apiVersion": api_version, "kind": "ValidatingAdmissionPolicy",
        "metadata": {"name": env.name},
        "spec": {
            "matchConstraints": {
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": env.name}},
                "resourceRules": [{
                    "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"],
                    "resources": ["secrets"], "resourceNames": ["orders-store"],
                }],
            },
            "validations": [{"expression": "false", "reason": "Forbidden"}],
        },
    }));
    let binding = Object::apply(&json!({
        "apiVersion": api_version, "kind": "ValidatingAdmissionPolicyBinding",
        "metadata": {"name": env.name},
        "spec": {"policyName": env.name, "validationActions": ["Deny"]},
    }));
    let metadata = json!({"name": "orders-store", "namespace": env.name});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
    eventually("the policy in force", || {
        Object::dry_create(&secret).err().ok_or("it is allowed")
    });
    binding
}

#[test]
fn helm_waits_for_the_controller_and_the_secret_and_fails_on_a_stall() {
    let mut env = TestEnv::exclusive("waits").with_one_stage();
    env.spec["stages"][0]["vars"]["note"] = "note: {{ claim.spec.note }}".into();
    env.serve();
    let hold = block_the_connection_secret(&env);

    SANDBOX.stop_controller();
    let mut patient = install(&env, "orders", json!({"note": "given"}));
    let mut patient = patient.stdout(Stdio::null()).spawn().unwrap();
    let timed_out = stderr_of(install(&env, "noteless", json!({})).arg("--timeout=2s"));
    assert_mentions(&timed_out, &["not ready", "deadline exceeded"]);
    stdout_of(&mut SANDBOX.line("helm uninstall noteless -n waits"));
    assert_eq!(patient.try_wait().unwrap(), None);

    SANDBOX.start_controller();
    let claim = Object::at("waits.example.com/v1", "Store", Some("waits"), "orders");
    let applied = claim.until_reason("WriteRefused");
    assert_eq!(phases(&applied), ["database Ready"]);
    let stalled = stderr_of(&mut install(&env, "noteless", json!({})));
    assert_mentions(&stalled, &["`claim.spec.note` is absent"]);
    assert!(!stalled.to_string().contains("deadline"), "{stalled}");
    assert_eq!(patient.try_wait().unwrap(), None);

    hold.delete();
    assert!(patient.wait().unwrap().success());
    assert!(env.connection_secret().find().is_some());
}

/// Writes a JSON value as Lua, in the form in which Argo CD passes an object to a script.
fn lua(value: &Value) -> String {
    let table = |items: Vec<String>| format!("{{{}}}", items.join(","));
    let text = |text: &str| format!("[==[{text}]==]");
    match value {
        Value::Null => "nil".to_owned(),
        Value::String(string) => text(string),
        Value::Array(items) => table(items.iter().map(lua).collect()),
        Value::Object(fields) => {
            let field = |(key, value): (&String, _)| format!("[ {} ]={}", text(key), lua(value));
            table(fields.iter().map(field).collect())
        }
        plain => plain.to_string(),
    }
}

#[track_caller]
fn assert_health(claim: &Value, status: &str) {
    let program = format!(
        "local script = assert(loadfile('deploy/argocd/health.lua')) \
         local health = setfenv(script, {{ipairs = ipairs, obj = {}}})() \
         io.write(health.status, ': ', health.message)",
        lua(claim)
    );
    let health = stdout_of(SANDBOX.command("lua").args(["-e", &program]));
    let message = if claim["status"]["observedGeneration"] == claim["metadata"]["generation"] {
        condition(claim, "Ready")["message"].as_str().unwrap()
    } else {
        "Waiting for claimform"
    };
    assert_eq!(health, format!("{status}: {message}"));
}

#[test]
fn argo_cd_s_script_tells_pending_failed_and_ready_claims_apart() {
    let mut env = TestEnv::new("argo").with_one_stage();
    env.spec["stages"][0]["vars"]["note"] = "note: {{ claim.spec.note }}".into();
    env.serve();
    let metadata = json!({"name": "new", "namespace": "argo"});
    let new = json!({"apiVersion": "argo.example.com/v1", "kind": "Store", "metadata": metadata});
    assert_health(&Object::dry_create(&new).unwrap(), "Progressing");

    let claim = env.claim("orders", json!({}));
    assert_health(&claim.until_reason("RenderFailed"), "Degraded");
    let edit = |spec: Value| claim.patch(json!({"spec": spec}));
    edit(json!({"note": "given", "size": 13}));
    assert_health(&claim.until_reason("Progressing"), "Progressing");
    assert_health(&claim.until_reason("StageFailed"), "Degraded");
    edit(json!({"size": 14}));
    assert_health(&claim.until_ready(), "Healthy");

    let ready_for_an_older_spec = edit(json!({"engine": "other"}));
    assert_health(&ready_for_an_older_spec, "Progressing");
    let mut waiting = claim.until_reason("AwaitingApproval");
    assert_health(&waiting, "Suspended");

    // These reasons take long to bring about, and differ from the last only in their name.
    for (reason, health) in [
        ("ResourcesVanished", "Suspended"),
        ("CannotDestroy", "Degraded"),
    ] {
        for condition in waiting["status"]["conditions"].as_array_mut().unwrap() {
            condition["reason"] = reason.into();
        }
        assert_health(&waiting, health);
    }
}
