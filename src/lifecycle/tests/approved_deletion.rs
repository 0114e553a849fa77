//! Deletions under the policy `Approve`, whose claims go before their stages.

use serde_json::{Value, json};

use super::edits::{annotate, approve, auto_approve, record, with_each_crash};
use super::world::{World, claim_key, identity, terraform_key};
use crate::api::labels;
use crate::objects::{Kind, Write};

const BUILT: [&str; 2] = ["create network", "create database"];

fn ready() -> World {
    World::ready_with(|spec| {
        auto_approve(spec);
        spec["deletionPolicy"] = "Approve".into();
    })
}

/// Returns the id of the plan that the record shows as waiting.
fn destroy_plan(world: &World) -> Option<String> {
    let (_, record) = world
        .objects
        .iter()
        .find(|(key, _)| key.kind == Kind::ClaimRecord)?;
    let mut stages = record["status"]["claim"]["claimform"]["stages"]
        .as_array()?
        .iter();
    stages.find_map(|it| Some(it["plan"]["id"].as_str()?.to_owned()))
}

fn apply_the_claim(world: &mut World) {
    world.apply(&Write::create(
        claim_key(),
        World::new().objects[&claim_key()].clone(),
    ));
}

#[test]
fn each_stage_is_destroyed_once_and_only_after_its_approval_whatever_crashes() {
    let play = |crash_after| {
        let mut world = ready();
        world.crash_after = crash_after;
        world.delete(&claim_key());
        for destroyed in 0..2 {
            world.settle();
            assert!(!world.objects.contains_key(&claim_key()));
            assert_eq!(world.journal.len(), BUILT.len() + destroyed);
            let plan = destroy_plan(&world).unwrap();
            approve(&mut world, &plan);
        }
        world.settle();
        world
    };
    for world in with_each_crash(play, |world| world.crash_after.is_none()) {
        assert_eq!(world.journal[2..], ["destroy database", "destroy network"]);
        assert!(world.objects.keys().all(|it| it.kind != Kind::ClaimRecord));
    }
}

#[test]
fn a_claim_that_comes_back_takes_everything_back_whatever_crashes() {
    let play = |crash_after| {
        let mut world = ready();
        world.crash_after = crash_after;
        world.delete(&claim_key());
        world.settle();
        // An approval that the controller has not acted on yet is too late.
        let plan = destroy_plan(&world).unwrap();
        approve(&mut world, &plan);
        apply_the_claim(&mut world);
        world.settle();
        world
    };
    for world in with_each_crash(play, |world| world.crash_after.is_none()) {
        assert_eq!(world.journal, BUILT);
        assert_eq!(world.ready_condition()["reason"], "Ready");
        assert_eq!(
            (destroy_plan(&world), &record(&world)["lastClaim"]),
            (None, &Value::Null)
        );
    }
}

#[test]
fn an_object_that_is_deleted_by_hand_meanwhile_destroys_nothing() {
    let mut world = ready();
    world.delete(&claim_key());
    world.settle();
    for stage in ["database", "network"] {
        world.delete(&terraform_key(stage));
        world.settle();
    }
    assert_eq!(world.journal, BUILT);
    assert!(destroy_plan(&world).is_some());
}

#[test]
fn a_claims_author_cannot_weaken_the_policy_and_a_protected_claim_is_retained() {
    for (name, value, standing) in [
        (labels::DELETION_POLICY, "Destroy", "Deleting"),
        (labels::DELETION_POLICY, "Retain", "Retained"),
        (labels::PROTECTED, "yes", "Retained"),
    ] {
        let mut world = ready();
        annotate(&mut world, name, json!(value));
        world.delete(&claim_key());
        world.settle();
        assert_eq!(record(&world)["standing"], standing);
        assert_eq!(world.journal, BUILT);
    }
}

#[test]
fn a_claim_that_has_gone_is_never_destroyed_unapproved_whatever_its_policy_becomes() {
    let mut world = World::ready_with(auto_approve);
    annotate(&mut world, labels::PROTECTED, "true".into());
    world.delete(&claim_key());
    world.settle();
    let key = Kind::ClaimRecord.key("", identity().id());
    for annotations in [json!({labels::DELETION_POLICY: "Approve"}), json!({})] {
        world.edit(&key, |record| {
            record["metadata"]["annotations"] = annotations;
        });
        world.settle();
        assert!(destroy_plan(&world).is_some());
    }
    assert_eq!(world.journal, BUILT);
}
