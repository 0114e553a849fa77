//! Takes each entry of `compositions/` to Ready, through an approved replacement, and through
//! deletion. Each is installed as its README says.

use serde_json::{Value, json};

use crate::entry::{Entry, TOOLS, connection, destroy, install_flux_kinds, kubectl};
use crate::moto::Moto;
use crate::node::shell;
use crate::support::{Object, stdout_of};

/// Returns the arguments that name a claim on claimform's command line.
fn arguments(claim: &Object) -> String {
    let claim = claim.get();
    let [namespace, kind, name] = ["/metadata/namespace", "/kind", "/metadata/name"]
        .map(|field| claim.pointer(field).unwrap().as_str().unwrap());
    format!("-n {namespace} {}/{name}", kind.to_lowercase())
}

/// Waits for a plan that replaces this resource, approves it, and returns the claim once it is
/// Ready.
#[track_caller]
fn approve_replacement(claim: &Object, address: &str) -> Value {
    let plan = claim.until_plan();
    claim.until_reason("AwaitingApproval");
    let replacement = json!({"address": address, "action": "replace"});
    let resources = plan["resources"].as_array().unwrap();
    assert!(resources.contains(&replacement), "{plan:#}");
    let (named, id) = (arguments(claim), &plan["id"]);
    shell(&format!("claimform approve {named} --yes --plan {id}"));
    claim.until_ready()
}

/// Replaces a resource of this stage with `claimform replace`.
#[track_caller]
fn replace(claim: &Object, stage: &str, address: &str) -> Value {
    let named = arguments(claim);
    shell(&format!(
        "claimform replace {named} {address} --stage {stage}"
    ));
    approve_replacement(claim, address)
}

fn uid(object: &Object) -> Value {
    object.get()["metadata"]["uid"].take()
}

#[test]
fn hello() {
    let entry = Entry::new("hello").install();
    let claim = Object::apply(&entry.example());
    assert_eq!(claim.until_ready()["status"]["message"], "Hello, platform!");
    let replaced = replace(&claim, "greeting", "terraform_data.message");
    assert_eq!(replaced["status"]["message"], "Hello, platform!");
    destroy(&claim);
}

#[test]
fn app_token() {
    let entry = Entry::new("app-token");
    stdout_of(
        entry
            .section("Install")
            .env("MIRROR", TOOLS.join("providers")),
    );
    let claim = Object::apply(&entry.example());
    claim.until_ready();
    assert_eq!(connection(&claim, "token").len(), 48);

    claim.patch(json!({"spec": {"length": 64}}));
    approve_replacement(&claim, "random_password.token");
    assert_eq!(connection(&claim, "token").len(), 64);
    destroy(&claim);
}

#[test]
fn postgres_database() {
    let entry = Entry::new("postgres-database").install();
    let claim = Object::apply(&entry.example());
    let database = claim.until_ready()["status"]["database"].take();
    let first = connection(&claim, "url");
    shell(&format!(
        "psql '{first}' -c 'create table kept as select 42'"
    ));

    replace(&claim, "database", "random_password.owner");
    let second = connection(&claim, "url");
    assert_eq!(shell(&format!("psql '{second}' -Atc 'table kept'")), "42\n");
    let refusal = shell(&format!("! psql '{first}' -c 'table kept' 2>&1"));
    assert!(refusal.contains("authentication failed"), "{refusal}");

    destroy(&claim);
    let databases = shell("psql -Atc 'select datname from pg_database'");
    assert!(!databases.contains(database.as_str().unwrap()));
}

#[test]
fn s3_bucket() {
    let entry = Entry::new("s3-bucket").install();
    let mut moto = Moto::start(&entry.env.name);
    entry.adapt(|spec| {
        let env = &mut spec["terraform"]["runnerPodTemplate"]["spec"]["env"];
        env.as_array_mut().unwrap().extend(moto.runner_env());
    });
    let (claim, keys) = moto.claim_bucket(&entry, ["development", "222222222222", "us-east-2"]);
    let bucket = claim.until_ready()["status"]["bucket"].take();
    assert_eq!(moto.buckets(&keys), std::slice::from_ref(&bucket));

    replace(&claim, "bucket", "aws_s3_bucket_policy.tls_only");
    let policy = moto.call(&keys, "s3 get_bucket_policy", json!({"Bucket": bucket}));
    assert!(policy["Policy"].is_string(), "{policy}");

    destroy(&claim);
    assert_eq!(moto.buckets(&keys), [Value::Null; 0]);
}

#[test]
fn tenant() {
    let entry = Entry::new("tenant").install();
    let claim = Object::apply(&entry.example());
    let ready = claim.until_ready();
    let name = ready["status"]["namespace"].as_str().unwrap();
    kubectl(&format!(
        "--as=someone --as-group=payments-developers -n {name} get pods"
    ));

    let policy = Object::at(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        Some(name),
        "same-namespace",
    );
    let before = uid(&policy);
    replace(
        &claim,
        "contents",
        "kubernetes_network_policy_v1.same_namespace",
    );
    assert_ne!(uid(&policy), before);

    destroy(&claim);
    assert_eq!(Object::at("v1", "Namespace", None, name).find(), None);
}

#[test]
fn flux_sync() {
    let entry = Entry::new("flux-sync");
    install_flux_kinds();
    let entry = entry.install();
    let mut example = entry.example();
    // It is suspended, so that source-controller does not try to fetch it.
    let web = json!({"name": "web", "url": "https://127.0.0.1/web.git", "suspend": true});
    example["spec"]["repositories"] = json!([web]);
    let claim = Object::apply(&example);
    let name = claim.until_ready()["status"]["kustomizations"][0].take();
    let kustomization = Object::at(
        "kustomize.toolkit.fluxcd.io/v1",
        "Kustomization",
        Some(&entry.env.name),
        name.as_str().unwrap(),
    );

    let before = uid(&kustomization);
    replace(&claim, "sync/web", "kubernetes_manifest.kustomization");
    assert_ne!(uid(&kustomization), before);

    claim.delete();
    claim.until_gone();
    assert_eq!(kustomization.find(), None);
}
