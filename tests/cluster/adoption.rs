//! Tests `claimform adopt`, on states that OpenTofu and the engine have written.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::catalog::moto::Moto;
use crate::support::{
    Object, SANDBOX, TestEnv, assert_mentions, condition, secret_text, stderr_of, stdout_of,
};

fn adopt(env: &TestEnv, claim: &str) -> Command {
    let mut command = env.command("adopt", claim);
    command.args(["--yes", "--runner-namespace", &env.runners]);
    command
}

/// Returns the settings of a backend in moto's bucket `states`, as HCL.
fn backend(moto: &mut Moto) -> String {
    let (keys, [endpoint, ..]) = (moto.keys_of("111111111111"), moto.runner_env());
    moto.call(&keys, "s3 create_bucket", json!({"Bucket": "states"}));
    format!(
        "bucket = \"states\"\nregion = \"us-east-1\"\naccess_key = {}\nsecret_key = {}\n\
         endpoints = {{ s3 = {} }}\nuse_path_style = true\nskip_metadata_api_check = true\n\
         skip_credentials_validation = true\nskip_requesting_account_id = true\n",
        keys["AccessKeyId"], keys["SecretAccessKey"], endpoint["value"]
    )
}

/// Applies a root module with three databases, as Atlantis would, and keeps its state in a bucket.
/// Returns the flag for the pulled state, and the id of each database.
fn shared_state(env: &TestEnv, backend: &str) -> (String, Value) {
    let root = tempfile::tempdir().unwrap();
    let configuration = json!({
        "module": {"db": {
            "source": concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/modules/database"),
            "for_each": {"orders": 1, "stock": 1, "users": 1},
            "journal": env.spec["stages"][0]["vars"]["journal"], "size": 20,
        }},
        "output": {"ids": {"value": "${{for name, it in module.db : name => it.id}}"}},
    });
    fs::write(root.path().join("main.tf.json"), configuration.to_string()).unwrap();
    let backend = format!("terraform {{\nbackend \"s3\" {{\nkey = \"shop\"\n{backend}}}\n}}\n");
    fs::write(root.path().join("backend.tf"), backend).unwrap();
    let tofu = |words: &str| {
        stdout_of(
            SANDBOX
                .line(&format!("tofu {words}"))
                .current_dir(root.path()),
        )
    };
    tofu("init");
    tofu("apply -auto-approve");
    let (state, file) = (tofu("state pull"), SANDBOX.directory.join("adopt.tfstate"));
    fs::write(&file, &state).unwrap();
    assert!(!root.path().join("terraform.tfstate").exists());
    let ids = serde_json::from_str::<Value>(&state).unwrap()["outputs"]["ids"]["value"].take();
    (format!("--state={}", file.display()), ids)
}

#[test]
fn modules_of_a_state_in_s3_come_under_claims_that_are_made_before_or_after() {
    let mut env = TestEnv::new("adopt").with_one_stage();
    env.spec["autoApprove"] = "claim.metadata.name == 'users'".into();
    let mut moto = Moto::start(&env.name);
    let backend = backend(&mut moto);
    let own = format!("backend \"s3\" {{\nkey = \"{{{{ stage.id }}}}\"\n{backend}}}\n");
    env.spec["terraform"] = json!({"backendConfig": {"customConfiguration": own}});
    env.serve();
    let (state, ids) = shared_state(&env, &backend);
    let take = |name: &str| {
        let mut command = adopt(&env, name);
        command.args([&state, &format!("--strip-prefix=module.db[\"{name}\"]")]);
        command
    };
    // One claim waits with a plan to build a second database, and another has built one.
    let (stock, users) = (env.claim("stock", json!({})), env.claim("users", json!({})));
    assert_eq!(stock.until_plan()["add"], 1);
    users.until_ready();
    assert_mentions(&stderr_of(&mut take("users")), &["--destroy-existing"]);

    stdout_of(&mut take("orders"));
    stdout_of(&mut take("stock"));
    stdout_of(take("users").arg("--destroy-existing"));
    let orders = env.claim("orders", json!({}));
    // Only the outputs are new, since the old root module had others.
    for claim in [&orders, &stock] {
        claim.until("a plan with no resources", |it| {
            it["status"]["claimform"]["stages"][0]["plan"]["resources"] == json!([])
        });
        env.approve_by_command(&claim.name, &claim.until_plan());
        assert_eq!(claim.until_ready()["status"]["id"], ids[&claim.name]);
    }
    let plan = users.until_plan();
    let address = "module.claimform_replaced.terraform_data.database";
    assert_eq!(
        plan["resources"],
        json!([{"address": address, "action": "delete"}])
    );
    env.approve_by_command("users", &plan);
    users.until("the adopted id", |it| it["status"]["id"] == ids["users"]);
    assert_eq!(env.journal(), ["create database"; 4]);

    // The copy is pushed once, so it does not undo what is applied later.
    stock.patch(json!({"spec": {"size": 30}}));
    env.approve_by_command("stock", &stock.until_plan());
    assert_eq!(stock.until_ready()["status"]["seen"]["size"], 30);
    stdout_of(take("stock").arg("--destroy-existing"));
    assert_mentions(
        &condition(&stock.until_reason("ImportRefused"), "Ready")["message"],
        &["has adopted a state before"],
    );
}

#[test]
fn a_hand_written_object_is_retired_and_its_resources_gain_a_module_prefix() {
    let mut env = TestEnv::new("adopt-object")
        .with_one_stage()
        .with_auto_approve();
    // The test borrows the source and the runner's settings from the object of another claim.
    let lender = env.ready_claim(json!({}));
    let mut spec = env.terraform("database").get()["spec"].take();
    spec["backendConfig"]["secretSuffix"] = "by-hand".into();
    spec["destroyResourcesOnDeletion"] = true.into();
    spec["writeOutputsToSecret"] = json!({"name": "by-hand", "outputs": ["id"]});
    let by_hand = Object::apply(&json!({
        "apiVersion": "infra.contrib.fluxcd.io/v1alpha2", "kind": "Terraform",
        "metadata": {"name": "by-hand", "namespace": env.runners}, "spec": spec,
    }));
    by_hand.until_reason("TerraformOutputsWritten");
    let id = secret_text(&env.runner_secret("by-hand").get(), "id");

    lender.annotate("claimform.dev/paused", "true");
    let vars = json!({"journal": env.spec["stages"][0]["vars"]["journal"], "size": 20});
    env.spec["stages"] = json!([{"name": "database", "module": "wrapped", "vars": vars}]);
    env.spec["status"] = json!({"id": "$.stages.database.outputs.id"});
    env.spec["connectionSecret"] = json!({"data": {"a": "b"}});
    env.serve();
    let source = format!("--terraform={}/by-hand", env.runners);
    let mut command = adopt(&env, "sales");
    command.args([&source, "--add-prefix=module.inner"]);
    // With a kubeconfig of its own, the state could be in any cluster. Only the sandbox needs one.
    assert_mentions(&stderr_of(&mut command), &["has a backend of its own"]);
    let config_path = by_hand.get()["spec"]["backendConfig"]["configPath"].take();
    by_hand.patch(json!({"spec": {"suspend": true, "backendConfig": {"configPath": null}}}));
    stdout_of(&mut command);
    by_hand
        .patch(json!({"spec": {"suspend": false, "backendConfig": {"configPath": config_path}}}));
    let claim = env.claim("sales", json!({}));
    let plan = claim.until_plan();
    assert_eq!(plan["resources"], json!([]));
    env.approve_by_command("sales", &plan);
    assert_eq!(claim.until_ready()["status"]["id"], id);
    by_hand.delete();
    by_hand.until_gone();
    assert_eq!(env.journal(), ["create database"; 2]);
}
