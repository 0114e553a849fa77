//! Tests which sources and states a `Terraform` object may use, and that secrets stay in Secrets.

use serde_json::json;

use super::edits::auto_approve;
use super::engine_driver::outputs_key;
use super::world::{World, claim_key, terraform_key};
use crate::objects::Kind;

#[test]
fn a_source_with_another_digest_is_not_run() {
    let mut world = World::new();
    world.reconcile();
    world.run_terraform();
    let source = world.objects.keys().find(|key| key.kind == Kind::Source);
    let source = source.unwrap().clone();
    for (digest, is_run) in [("sha256:ff", false), ("sha256:00", true)] {
        world.edit(&source, |it| {
            it["status"]["artifact"]["revision"] = digest.into();
        });
        world.reconcile();
        let runs = world.objects.contains_key(&terraform_key("network"));
        assert_eq!(runs, is_run, "{digest}");
    }
}

/// This shows that no other object contains the password, or even a hash of it.
#[test]
fn only_secrets_differ_between_two_passwords() {
    let [one, other] = ["one", "other"].map(|password| {
        let mut world = World::new();
        world.set_password(password);
        world.compose(|spec| {
            spec["autoApprove"] = "plan.destroy == 0".into();
            spec["reads"]["login"] = json!({"apiVersion": "v1", "kind": "Secret", "name": "login"});
            spec["stages"][1]["vars"]["token"] = "{{ reads.login.data.password }}".into();
        });
        world.settle();
        assert_eq!(world.ready_condition()["reason"], "Ready");
        world.changes
    });
    assert_ne!(one, other);
    let [one, other] = [one, other].map(|mut changes| {
        let secrets = changes
            .iter_mut()
            .filter(|(_, key, _)| key.kind == Kind::Secret);
        secrets.for_each(|(.., secret)| drop(secret["data"].take()));
        changes
    });
    assert_eq!(one, other);
}

#[test]
fn a_new_service_account_stalls_the_claim() {
    let mut world = World::ready();
    let before = world.objects[&terraform_key("network")].clone();
    world.compose(|spec| spec["terraform"]["serviceAccountName"] = "other".into());
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "StateMoved");
    assert_eq!(world.objects[&terraform_key("network")], before);
}

#[test]
fn an_observer_never_locks_applies_or_destroys() {
    let mut world = World::new();
    let key = terraform_key("network");
    world.engine.cloud.add_state(&key.name, &json!({"size": 7}));
    world.compose(|spec| {
        // `observeOnly` must win even over this.
        auto_approve(spec);
        spec["stages"][0]["observeOnly"] = true.into();
    });
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "Drifted");
    world.delete(&claim_key());
    world.settle();
    assert_eq!(world.journal, ["create database", "destroy database"]);
    let versions = world.changes.iter().filter(|(_, it, _)| *it == key);
    for spec in versions.filter_map(|(.., object)| object.get("spec")) {
        assert_eq!(
            json!([spec["planOnly"], spec["plan"]["lock"]]),
            json!([true, false])
        );
    }
}

#[test]
fn a_part_of_a_secret_that_comes_back_in_an_output_is_no_key() {
    let mut world = World::new();
    world.set_password("73519");
    world.compose(|spec| {
        spec["reads"]["login"] = json!({"apiVersion": "v1", "kind": "Secret", "name": "login"});
        spec["stages"][0]["vars"]["size"] = "{{ reads.login.data.password }}".into();
        spec["stages"][1]["forEach"] = json!({"items": ["part-{{ stages.network.outputs.size }}"]});
        spec["connectionSecret"].take();
    });
    while !world
        .objects
        .contains_key(&outputs_key(&terraform_key("network")))
    {
        world.reconcile();
        world.run_terraform();
    }
    // The module gives its input back in an output that is not sensitive.
    world.edit(&outputs_key(&terraform_key("network")), |outputs| {
        outputs["data"]["size"] = data_encoding::BASE64.encode(b"73519").into();
    });
    world.reconcile();
    assert_eq!(world.ready_condition()["reason"], "RenderFailed");
    let claim = world.objects[&claim_key()].to_string();
    assert!(
        claim.contains("holds part of a secret") && !claim.contains("73519"),
        "{claim}"
    );
}

#[test]
fn only_a_status_field_that_contains_the_secret_itself_is_left_out() {
    let password = "reads.login.data.password";
    for (input, output, is_shown) in [
        (
            format!("pg://app:{{{{ {password} }}}}@db.example"),
            "db.example",
            true,
        ),
        (
            format!("pg://app:{{{{ {password} }}}}@db.example"),
            "user-QUOKKA",
            false,
        ),
        (
            format!("{{{{ {password} | b64encode }}}}"),
            "cXVva2thLG5hcndoYWw=",
            false,
        ),
        ("{{ reads | list }}".to_owned(), "login", true),
    ] {
        let mut world = World::new();
        world.set_password("quokka,narwhal");
        world.compose(|spec| {
            spec["reads"]["login"] = json!({"apiVersion": "v1", "kind": "Secret", "name": "login"});
            spec["stages"][1]["vars"]["size"] = input.as_str().into();
            spec["status"] = json!({"out": "$.stages.database.outputs.size"});
        });
        world.settle();
        world.edit(&outputs_key(&terraform_key("database")), |outputs| {
            outputs["data"] = json!({"size": data_encoding::BASE64.encode(output.as_bytes())});
        });
        world.reconcile();
        let shown = &world.objects[&claim_key()]["status"]["out"];
        assert_eq!(shown.as_str(), is_shown.then_some(output), "{input}");

        // The output stays as it is until the new password has been applied.
        world.set_password("wombat");
        world.reconcile();
        assert_eq!(
            world.objects[&claim_key()]["status"]["out"].is_string(),
            is_shown,
            "{input}"
        );
    }
}

#[test]
fn a_secret_of_spaces_does_not_bring_source_excerpts_into_view() {
    let mut world = World::new();
    world.set_password("    ");
    world.compose(|spec| {
        spec["reads"]["login"] = json!({"apiVersion": "v1", "kind": "Secret", "name": "login"});
    });
    world.settle();
    let message = "Error: Invalid value\n\n    │ var.admin is \"hunter2\"\n\nIt is too short.";
    let failed = json!({"type": "Ready", "status": "False", "message": message});
    super::edits::add_condition(&mut world, "network", failed);
    world.reconcile();
    assert_eq!(
        world.ready_condition()["message"],
        "network: the plan failed: Invalid value: It is too short."
    );
}
