//! Tests a module whose provider only the Composition configures.

use serde_json::json;

use crate::support::{Object, SANDBOX, TestEnv, add_package, stdout_of, yaml_documents};

const ROLE: &str = "made_without_a_provider_block";

fn role_exists() -> bool {
    let query = format!("select count(*) from pg_roles where rolname = '{ROLE}'");
    stdout_of(SANDBOX.command("psql").args(["-Atc", &query])).trim() == "1"
}

#[test]
fn a_composition_configures_a_provider_from_a_secret_for_the_apply_and_the_destroy() {
    let mut env = TestEnv::new("providers").with_auto_approve();
    let url = SANDBOX.package["spec"]["url"].as_str().unwrap();
    let push = format!("package push tests/fixtures/no-provider-block {url}-providers:1");
    let package = stdout_of(SANDBOX.claimform().args(push.split(' ')));
    add_package("providers-role", yaml_documents(&package)[0]["spec"].take());
    let admin = Object::at("v1", "Secret", Some("claimform-runners"), "postgres-admin");
    Object::apply(&json!({
        "apiVersion": "v1", "kind": "Secret", "data": admin.get()["data"],
        "metadata": {"name": "login", "namespace": env.runners, "labels": {"claimform.dev/readable": "true"}},
    }));
    env.spec["package"] = "providers-role".into();
    env.spec["reads"] = json!({"login": {"apiVersion": "v1", "kind": "Secret", "namespace": env.runners, "name": "login"}});
    env.spec["providers"] = json!({"postgresql": {
        "host": "{{ reads.login.data.host }}",
        "port": "{{ reads.login.data.port | int }}",
        "username": "{{ reads.login.data.username }}",
        "password": "{{ reads.login.data.password }}",
        "sslmode": "require",
    }});
    env.spec["stages"] = json!([{
        "name": "role", "vars": {"name": ROLE}, "providers": {"postgresql": {"sslmode": "disable"}},
    }]);
    let spec = env.spec.as_object_mut().unwrap();
    spec.retain(|field, _| !["status", "connectionSecret"].contains(&field.as_str()));

    let claim = env.ready_claim(json!({}));
    assert!(role_exists());
    claim.delete();
    claim.until_gone();
    assert!(!role_exists());
}
