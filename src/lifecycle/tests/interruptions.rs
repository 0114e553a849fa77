//! Vanished resources, interrupted applies and locks, and a destroy that cannot work.

use serde_json::{Value, json};

use super::edits::{
    add_condition, approve, auto_approve, record, resize, run_now, waiting_plan, without_database,
};
use super::world::{World, claim_key, identity, terraform_key};
use crate::objects::Kind;

const DEFAULT_RULE: &str = "plan.destroy == 0 && plan.forget == 0";

/// Returns a Ready claim whose Composition has this `autoApprove` rule.
fn ready_with_rule(rule: impl Into<Value>) -> World {
    let mut world = World::composed(|spec| {
        spec["autoApprove"] = rule.into();
        spec["status"] = json!({"size": "$.stages.database.outputs.size"});
    });
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "Ready");
    world
}

/// Deletes the database outside Terraform and requests a run, whose plan creates it again.
fn drop_database(world: &mut World) {
    let state = world
        .engine
        .cloud
        .states
        .get_mut(&terraform_key("database").name);
    state.unwrap().resource = None;
    let gone = json!({"address": "t.this", "mode": "managed", "type": "t", "change": {"actions": ["delete"]}});
    world.extra_plan_fields = json!({"resource_drift": [gone]});
    run_now(world);
}

#[test]
fn a_resource_that_vanished_is_made_again_only_with_approval() {
    let mut world = ready_with_rule(DEFAULT_RULE);
    let secret = Kind::Secret.key("shop", "orders-store");
    let published = world.objects[&secret].clone();
    drop_database(&mut world);
    assert_eq!(world.journal.len(), 2);
    let status = &world.objects[&claim_key()]["status"];
    assert_eq!(status["conditions"][1]["type"], "Reconciling");
    assert_eq!(world.ready_condition()["reason"], "ResourcesVanished");
    let message = world.ready_condition()["message"].as_str().unwrap();
    assert!(
        message.starts_with("database: t.this was deleted outside"),
        "{message}"
    );
    assert_eq!(
        (&status["size"], &world.objects[&secret]),
        (&json!(1), &published)
    );

    let planned_at = world.changes.len();
    run_now(&mut world);
    let claims = world.changes[planned_at..]
        .iter()
        .filter(|it| it.1 == claim_key());
    for (.., claim) in claims {
        assert_eq!(claim["status"]["conditions"][0]["status"], "False");
    }

    let plan = waiting_plan(&world).unwrap();
    approve(&mut world, &plan);
    world.settle();
    assert_eq!(world.journal[2..], ["create database"]);
    assert_eq!(world.ready_condition()["reason"], "Ready");
}

#[test]
fn only_a_rule_that_names_the_count_lets_a_vanished_resource_be_made_again() {
    for (rule, applies) in [("plan.destroy >= 0", false), ("plan.vanished <= 1", true)] {
        let mut world = ready_with_rule(rule);
        drop_database(&mut world);
        assert_eq!(world.journal.len(), 2 + usize::from(applies), "{rule}");
    }
}

#[test]
fn a_plan_waits_for_what_its_rule_cannot_see() {
    let change = json!({"actions": ["update"], "importing": {"id": "x"}});
    let import = json!({"resource_changes": [{"address": "t.this", "mode": "managed", "type": "t", "change": change}]});
    for (rule, plan, applies) in [
        (DEFAULT_RULE, json!({"complete": true}), true),
        (DEFAULT_RULE, json!({"complete": false}), false),
        (DEFAULT_RULE, json!({"action_invocations": [{}]}), false),
        (DEFAULT_RULE, import.clone(), false),
        ("plan.imports <= 1", import, true),
    ] {
        let mut world = World::composed(|spec| spec["autoApprove"] = rule.into());
        world.extra_plan_fields = plan.clone();
        world.settle();
        assert_eq!(waiting_plan(&world).is_none(), applies, "{rule} {plan}");
    }
}

/// Leaves the object as tofu-controller does when it has restarted during an apply.
fn interrupt_an_apply(world: &mut World) {
    add_condition(
        world,
        "network",
        json!({"type": "Apply", "status": "Unknown"}),
    );
    world.reconcile();
}

#[test]
fn after_an_interrupted_apply_no_rule_approves_the_next_plan_even_of_a_new_object() {
    for rule in [json!(true), json!("plan.destroy >= 0")] {
        let mut world = ready_with_rule(rule.clone());
        resize(&mut world, 2);
        world.reconcile();
        interrupt_an_apply(&mut world);
        world.delete(&terraform_key("network"));
        world.settle();
        assert_eq!(world.journal.len(), 2, "{rule}");

        let plan = waiting_plan(&world).unwrap();
        approve(&mut world, &plan);
        world.settle();
        resize(&mut world, 3);
        world.settle();
        assert_eq!(world.ready_condition()["reason"], "Ready", "{rule}");
    }
}

#[test]
fn an_interrupted_apply_stops_automatic_applies_even_with_the_composition_gone() {
    let mut world = World::ready_with(auto_approve);
    world.selected = None;
    interrupt_an_apply(&mut world);
    assert_ne!(
        world.objects[&terraform_key("network")]["spec"]["approvePlan"],
        "auto"
    );
    assert_eq!(record(&world)["stages"][0]["applyInterrupted"], true);
}

#[test]
fn a_stage_that_leaves_after_an_interrupted_apply_waits_and_warns() {
    let mut world = World::ready_with(auto_approve);
    add_condition(
        &mut world,
        "database",
        json!({"type": "Apply", "status": "Unknown"}),
    );
    world.compose(|spec| {
        auto_approve(spec);
        without_database(spec);
    });
    world.settle();
    assert_eq!(world.journal.len(), 2);
    let plan = waiting_plan(&world).unwrap();
    approve(&mut world, &plan);
    world.settle();
    assert_eq!(world.journal[2..], ["destroy database"]);
    assert!(
        world.events.contains(&"ResourcesMayRemain".to_owned()),
        "{:?}",
        world.events
    );
}

#[test]
fn a_saved_plan_is_deleted_if_the_engine_has_restarted_during_its_apply() {
    let mut world = ready_with_rule("plan.destroy >= 0");
    resize(&mut world, 2);
    world.reconcile();
    world.run_terraform();
    world.reconcile();
    let saved = format!("tfplan-default-{}", terraform_key("network").name);
    let key = Kind::Secret.key("runners", &saved);
    world.store(
        &key,
        json!({"metadata": {"namespace": "runners", "name": saved}}),
    );
    world.reconcile();
    assert!(world.objects.contains_key(&key));
    interrupt_an_apply(&mut world);
    assert!(!world.objects.contains_key(&key));
}

#[test]
fn a_lock_is_released_while_another_stage_is_stuck() {
    for (locked, stuck) in [("network", "database"), ("database", "network")] {
        let mut world = World::ready();
        super::edits::run_now(&mut world);
        world.edit(&terraform_key(stuck), |object| {
            drop(object["status"].take());
        });
        add_condition(
            &mut world,
            locked,
            json!({"type": "Ready", "status": "False"}),
        );
        add_condition(
            &mut world,
            locked,
            json!({"type": "StateLocked", "status": "True"}),
        );
        world.edit(&terraform_key(locked), |it| {
            it["status"]["lock"]["pending"] = "l".into();
        });
        world.edit(&Kind::ClaimRecord.key("", identity().id()), |record| {
            record["metadata"]["annotations"]["claimform.dev/unlock"] = "l".into();
        });
        world.reconcile();
        let asked = &world.objects[&terraform_key(locked)]["spec"]["tfstate"];
        assert_eq!(*asked, json!({"forceUnlock": "yes", "lockIdentifier": "l"}));
    }
}

#[test]
fn an_empty_plan_ends_the_wait_after_an_interrupted_apply() {
    let mut world = World::ready_with(auto_approve);
    interrupt_an_apply(&mut world);
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "Ready");
    assert_eq!(
        world.objects[&terraform_key("network")]["spec"]["approvePlan"],
        "auto"
    );
}

#[test]
fn a_destroy_from_an_object_that_is_written_again_is_not_limited_to_its_targets() {
    let mut world = World::composed(|spec| spec["terraform"]["targets"] = json!(["t.this"]));
    world.settle();
    world.edit(&terraform_key("database"), |it| {
        it["spec"]["interval"] = "5m".into();
    });
    world.delete(&claim_key());
    world.reconcile();
    let spec = &world.objects[&terraform_key("database")]["spec"];
    assert_eq!(spec["destroyResourcesOnDeletion"], true);
    assert_eq!(spec["targets"], Value::Null);
}

#[test]
fn destroy_is_refused_where_it_would_destroy_nothing_and_an_earlier_one_retains() {
    let with_policy = |world: &mut World, policy: &str| {
        world.compose(|spec| {
            auto_approve(spec);
            spec["terraform"]["backendConfig"]["disable"] = true.into();
            spec["deletionPolicy"] = policy.into();
        });
        world.settle();
    };
    let mut world = World::new();
    with_policy(&mut world, "{{ 'Destroy' if id else 'Retain' }}");
    assert_eq!(world.ready_condition()["reason"], "RenderFailed");

    with_policy(&mut world, "Retain");
    world.selected = None;
    world.edit(&Kind::ClaimRecord.key("", identity().id()), |record| {
        let stages = record["spec"]["stages"].as_array_mut().unwrap();
        for it in stages.iter_mut() {
            it["deletionPolicy"] = "Destroy".into();
        }
    });
    world.delete(&claim_key());
    world.settle();
    assert_eq!(world.journal, ["create network", "create database"]);
    assert_eq!(record(&world)["standing"], "Retained");
    let because = record(&world)["stages"][1]["retainedBecause"]
        .as_str()
        .unwrap();
    assert!(
        because.contains("destroys nothing with `cloud`"),
        "{because}"
    );
}
