//! Tests `claimform import`, and plans that have an import or ephemeral values as real OpenTofu
//! writes them.

use serde_json::{Value, json};

use crate::support::{
    Object, SANDBOX, TestEnv, assert_mentions, condition, secret_text, stderr_of, stdout_of,
};

/// Creates what Crossplane keeps for a resource that it has made, without running Crossplane.
fn managed_resource(external_name: &str) -> Object {
    let (group, anything) = (
        "ec2.import.example.com",
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
    );
    Object::apply(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("vpcs.{group}")},
        "spec": {
            "group": group, "scope": "Cluster", "names": {"kind": "VPC", "plural": "vpcs"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": anything}}],
        },
    }));
    stdout_of(&mut SANDBOX.line(&format!(
        "kubectl wait --for=condition=Established crd/vpcs.{group}"
    )));
    Object::apply(&json!({
        "apiVersion": format!("{group}/v1"), "kind": "VPC",
        "metadata": {"name": "main", "annotations": {"crossplane.io/external-name": external_name}},
        "spec": {"deletionPolicy": "Delete"},
    }))
}

/// Returns the import that a command has created.
fn created(printed: &str) -> Object {
    let name = printed
        .lines()
        .find_map(|it| it.strip_prefix("created claimimport/"));
    Object::at("claimform.dev/v1alpha1", "ClaimImport", None, name.unwrap())
}

#[test]
fn an_import_from_crossplane_waits_for_approval_and_until_then_nothing_is_built_or_destroyed() {
    let mut env = TestEnv::new("import").with_auto_approve();
    env.spec["stages"].as_array_mut().unwrap().pop();
    env.spec["status"] = json!({});
    env.spec["connectionSecret"] = json!({"data": {"token": "{{ stages.network.outputs.token }}"}});
    env.serve();
    // OpenTofu would read this id as a template.
    let (id, address) = ("vpc-${1}", r#"terraform_data.this["network"]"#);
    let managed = managed_resource(id);
    let import = || {
        let mut command = env.command("import", "orders");
        command.arg(format!(
            "--from-crossplane={address}=vpc.ec2.import.example.com/main"
        ));
        command
    };
    assert_mentions(&stderr_of(&mut import()), &["deletionPolicy: Orphan"]);
    managed.patch(json!({"spec": {"deletionPolicy": "Orphan"}}));

    let misspelt = created(&stdout_of(import().arg("--stage=netwrok")));
    let claim = env.claim("orders", json!({}));
    assert_mentions(
        &condition(&claim.until_reason("ImportRefused"), "Ready")["message"],
        &[&misspelt.name, "no stage of that name and key (network)"],
    );
    assert_eq!(env.terraforms(), [Value::Null; 0]);
    let request = created(&stdout_of(import().arg("--stage=network")));
    misspelt.delete();
    assert_eq!(claim.until_plan()["imports"], 1);
    claim.delete();
    claim.until_gone();
    assert_eq!(request.get()["status"]["used"], false);

    env.claim("orders", json!({}));
    let plan = claim.until_plan();
    let counts = ["imports", "add", "destroy"].map(|it| plan[it].as_u64().unwrap_or(0));
    assert_eq!(counts, [1, 0, 0]);
    env.approve(&plan);
    request.until("the import used", |it| it["status"]["used"] == true);
    claim.until_ready();
    let token = secret_text(&env.connection_secret().get(), "token");
    assert_eq!((token, env.journal().len()), (format!("token-{id}"), 0));

    claim.delete();
    claim.until_gone();
    assert_eq!(env.journal(), ["destroy network"]);
}

#[test]
fn an_ephemeral_block_needs_no_approval_and_an_updated_import_does() {
    let mut env = TestEnv::new("imports").with_probe();
    env.spec["claim"]["schema"] = json!({"imports": "boolean"});
    env.spec["autoApprove"] = "!plan.resources.exists(r, r.action == 'import')".into();
    env.spec["status"] = json!({});
    let vars = json!({"imports": "{{ claim.spec.imports }}", "token": "short-lived"});
    env.spec["stages"] = json!([{"name": "main", "module": "importer", "vars": vars}]);
    let claim = env.ready_claim(json!({}));
    let stored = env.terraform("main").get().to_string();
    assert!(!stored.contains("short-lived"), "{stored}");

    env.claim("orders", json!({"imports": true}));
    let plan = claim.until_plan();
    let address = r#"terraform_data.theirs["a"]"#;
    assert_eq!(
        plan["resources"],
        json!([{"address": address, "action": "update"}, {"address": address, "action": "import"}])
    );
    assert_eq!((&plan["change"], &plan["imports"]), (&json!(1), &json!(1)));
    env.approve(&plan);
    claim.until_ready();
}
