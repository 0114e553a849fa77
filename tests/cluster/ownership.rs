//! Tests that the controller changes only the objects that it manages, and never moves or shares a
//! state by accident.

use serde_json::{Value, json};

use crate::support::{
    Object, SANDBOX, TestEnv, assert_mentions, condition, secret_text, spec_without_hold,
    stdout_of, yaml_documents,
};

/// Returns the `Terraform` object that `claimform render` prints for the claim `orders`.
fn rendered_terraform(env: &TestEnv) -> Value {
    let mut package = SANDBOX.package.clone();
    package["metadata"]["name"] = env.name.as_str().into();
    let claim = json!({
        "apiVersion": env.spec["claim"]["apiVersion"], "kind": "Store",
        "metadata": {"name": "orders", "namespace": env.name},
    });
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [package, env.composition_named(&env.name), claim]});
    let file = SANDBOX.directory.join(format!("{}.json", env.name));
    std::fs::write(&file, list.to_string()).unwrap();
    let mut render = SANDBOX.claimform();
    render.args([
        "render",
        "--cluster-name",
        "sandbox",
        "--terraform-defaults",
    ]);
    render
        .arg(SANDBOX.directory.join("terraform-defaults.yaml"))
        .arg(file);
    let mut objects = yaml_documents(&stdout_of(&mut render)).into_iter();
    objects
        .find(|object| object["kind"] == "Terraform")
        .unwrap()
}

#[test]
fn the_controller_writes_what_render_prints() {
    let env = TestEnv::new("same").with_one_stage();
    let printed = rendered_terraform(&env);
    let stored = Object::dry_create(&printed).unwrap();
    env.ready_claim(json!({}));
    let mut written = Object::of(&printed).get();
    // `render` leaves out the wrapper.
    let pod = written["spec"]["runnerPodTemplate"]["spec"]
        .as_object_mut()
        .unwrap();
    for field in ["initContainers", "env", "volumes", "volumeMounts"] {
        assert_mentions(
            &pod.remove(field).unwrap().to_string().to_lowercase().into(),
            &["claimform"],
        );
    }
    // The controller times the drift checks itself, and so moves their interval out of the spec.
    written["spec"]["interval"] =
        written["metadata"]["annotations"]["claimform.dev/interval"].take();
    assert_eq!(spec_without_hold(&written), spec_without_hold(&stored));
    assert_eq!(written["metadata"]["labels"], stored["metadata"]["labels"]);
}

#[test]
fn an_unmanaged_terraform_object_is_not_changed() {
    let env = TestEnv::new("conflict").with_one_stage();
    let name = rendered_terraform(&env)["metadata"]["name"].clone();
    let theirs = Object::apply(&json!({
        "apiVersion": "infra.contrib.fluxcd.io/v1alpha2", "kind": "Terraform",
        "metadata": {"name": name, "namespace": env.runners},
        "spec": {"interval": "1h", "suspend": true, "sourceRef": {"kind": "OCIRepository", "name": "theirs"}},
    }));
    let versions = env.terraform_versions();
    env.serve();

    let claim = env.claim("orders", json!({}));
    assert_mentions(
        &condition(&claim.until_reason("Conflict"), "Stalled")["message"],
        &[&theirs.name],
    );
    claim.delete();
    claim.until_gone();
    assert_eq!(env.terraform_versions(), versions);
    assert_eq!(env.records(), [] as [Value; 0]);
}

#[test]
fn an_unmanaged_secret_is_not_changed() {
    let env = TestEnv::new("their-secret").with_one_stage();
    let theirs = Object::apply(&json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"name": "orders-store", "namespace": env.name},
        "stringData": {"password": "theirs"},
    }));
    let before = theirs.get();
    env.serve();
    let claim = env.claim("orders", json!({}));
    claim.until_reason("Conflict");
    assert_eq!(theirs.get(), before);

    theirs.delete();
    claim.until_ready();
    assert_eq!(secret_text(&theirs.get(), "password"), "password/none");
}

#[test]
fn editing_a_claims_status_or_unknown_annotations_has_no_effect() {
    let env = TestEnv::new("forged").with_one_stage();
    let claim = env.ready_claim(json!({}));
    let (status, versions) = (claim.get()["status"].clone(), env.terraform_versions());
    claim.patch(
        json!({"metadata": {"annotations": {"break-the-glass.tf-controller/requestedAt": "now"}}}),
    );
    let details = json!({"composition": "other", "stages": [{"phase": "Forged", "unknown": 7}]});
    let forged = json!({"status": {"id": "forged", "claimform": details}});
    let mut patch = SANDBOX.command("kubectl");
    patch.args([
        "patch",
        &env.crd().name,
        "orders",
        "-n",
        &env.name,
        "--subresource=status",
        "--type=merge",
        "-p",
    ]);
    stdout_of(patch.arg(forged.to_string()));

    claim.until("the status put back", |found| found["status"] == status);
    assert_eq!(env.terraform_versions(), versions);
    assert!(!env.terraforms()[0].to_string().contains("break-the-glass"));
    let beside_the_claim = env.connection_secret().list_kind();
    assert_eq!(beside_the_claim.len(), 1, "{beside_the_claim:?}");
}

#[test]
fn a_change_that_would_move_state_stalls_the_claim() {
    let mut env = TestEnv::new("moved").with_one_stage();
    let claim = env.ready_claim(json!({}));
    let (original, versions) = (env.spec.clone(), env.terraform_versions());
    for (field, value, named) in [
        ("terraform", json!({"workspace": "other"}), "`workspace`"),
        (
            "terraform",
            json!({"backendConfig": {"secretSuffix": "other"}}),
            "`backendConfig`",
        ),
        (
            "runnerNamespace",
            json!("claimform-runners"),
            "`runnerNamespace`",
        ),
    ] {
        env.spec[field] = value;
        env.serve();
        assert_mentions(
            &condition(&claim.until_reason("StateMoved"), "Stalled")["message"],
            &[named],
        );
        env.spec = original.clone();
        env.serve();
        claim.until_ready();
    }
    assert_eq!(env.terraform_versions(), versions);
    assert_eq!(env.journal(), ["create database"]);
}

#[test]
fn two_claims_never_share_a_state() {
    let mut env = TestEnv::new("shared").with_one_stage();
    env.spec["terraform"] = json!({"backendConfig": {"secretSuffix": "fixed"}});
    env.ready_claim(json!({}));
    let second = env.claim("second", json!({"engine": "other"}));
    assert_mentions(
        &condition(&second.until_reason("WriteRefused"), "Stalled")["message"],
        &["share one Terraform state", "stage.id"],
    );
    second.delete();
    second.until_gone();
    assert_eq!(env.journal(), ["create database"]);
}

#[test]
fn a_refused_object_is_reported_and_its_runner_namespace_can_still_change() {
    let mut env = TestEnv::new("refused").with_one_stage();
    env.spec["runnerNamespace"] = "refused-nowhere".into();
    env.serve();
    let claim = env.claim("orders", json!({}));
    assert_mentions(
        &condition(&claim.until_reason("WriteRefused"), "Reconciling")["message"],
        &["refused-nowhere"],
    );

    env.spec["runnerNamespace"] = env.runners.as_str().into();
    env.spec["connectionSecret"]["type"] = "kubernetes.io/tls".into();
    env.serve();
    let refused = claim.until("the Secret refused", |found| {
        condition(found, "Stalled")["reason"] == "WriteRefused"
    });
    assert_mentions(
        &condition(&refused, "Ready")["message"],
        &["Secret refused/orders-store", "tls.crt"],
    );

    env.spec["connectionSecret"]["type"] = "Opaque".into();
    env.serve();
    claim.until_ready();
    assert_eq!(env.journal(), ["create database"]);
}

#[test]
fn an_outputs_secret_that_loses_the_label_that_it_is_watched_by_gets_it_back() {
    const LABEL: &str = "claimform.dev/claim-id";
    let env = TestEnv::new("unlabelled").with_one_stage();
    env.ready_claim(json!({}));
    let outputs = env.runner_secret(&format!("{}-outputs", env.terraform("database").name));
    outputs.patch(json!({"metadata": {"labels": {LABEL: null}}}));
    outputs.until("its label", |it| {
        it["metadata"]["labels"][LABEL].is_string()
    });
}
