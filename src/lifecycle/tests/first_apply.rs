//! Tests the applies that are recorded by fewer writes: a stage's first, and routine ones.

use std::time::Duration;

use serde_json::json;

use super::edits::{annotate, resize, run_now, settle_approving, wait, without_database};
use super::engine::Event;
use super::engine_driver::name_of;
use super::world::{World, claim_key, terraform_key};
use crate::api::labels;
use crate::objects::Write;

/// Returns a world whose one stage has just been given its first plan to apply.
fn approved() -> World {
    let mut world = World::composed(without_database);
    while !world.objects.contains_key(&terraform_key("network")) {
        world.run_terraform();
        world.reconcile();
    }
    world.run_terraform();
    world.reconcile();
    assert_eq!(
        world.objects[&terraform_key("network")]["spec"]["approvePlan"],
        "auto"
    );
    world
}

/// Does the same, and lets that apply begin.
fn applying() -> World {
    let (mut world, name) = (approved(), name_of(&terraform_key("network")));
    while !matches!(world.step_engine(&name).unwrap(), Event::ApplyStarted) {}
    world.reconcile();
    world
}

fn retain_and_apply_again(world: &mut World) {
    let mut claim = world.objects[&claim_key()].clone();
    annotate(world, labels::DELETION_POLICY, "Retain".into());
    world.delete(&claim_key());
    world.reconcile();
    world.settle();
    assert!(!world.objects.contains_key(&claim_key()));
    claim["metadata"] = json!({"namespace": claim_key().namespace, "name": claim_key().name});
    claim.as_object_mut().unwrap().remove("status");
    world.apply(&Write::create(claim_key(), claim));
}

fn results(world: &World) -> Vec<Option<bool>> {
    world
        .history
        .entries
        .iter()
        .map(|it| it.succeeded)
        .collect()
}

#[test]
fn a_state_that_is_lost_after_the_first_apply_is_missed_whatever_becomes_of_the_object() {
    let events: [fn(&mut World); 3] = [
        run_now,
        |world| resize(world, 2),
        |world| drop(world.objects.remove(&terraform_key("network"))),
    ];
    for is_seen in [true, false] {
        for event in events {
            let mut world = approved();
            world.run_terraform();
            if is_seen {
                world.settle();
            }
            world.engine.cloud.states.clear();
            event(&mut world);
            world.settle();
            run_now(&mut world);
            assert_eq!(world.ready_condition()["reason"], "StateMissing");
            assert_eq!(world.journal, ["create network"]);
        }
    }
}

#[test]
fn a_state_is_missed_too_if_its_claim_was_retained_during_the_first_apply() {
    let mut world = applying();
    retain_and_apply_again(&mut world);
    world.engine.cloud.states.clear();
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "StateMissing");
    assert_eq!(world.journal, ["create network"]);
}

#[test]
fn a_state_is_missed_too_if_its_claim_was_paused_while_the_runner_started() {
    let (mut world, name) = (approved(), name_of(&terraform_key("network")));
    world.step_engine(&name).unwrap();
    assert!(world.objects[&terraform_key("network")]["status"]["lastAppliedRevision"].is_null());
    annotate(&mut world, labels::PAUSED, "true".into());
    world.reconcile();
    world.reconcile();
    world.settle();
    world.engine.cloud.states.clear();
    annotate(&mut world, labels::PAUSED, "false".into());
    world.settle();
    run_now(&mut world);
    assert_eq!(world.ready_condition()["reason"], "StateMissing");
    assert_eq!(world.journal, ["create network"]);
}

#[test]
fn a_first_apply_that_makes_nothing_leaves_no_state_to_be_missed() {
    let events: [fn(&mut World); 4] = [
        |world| {
            world.engine.cloud.failing_applies = 1;
            world.settle();
            world.objects.remove(&terraform_key("network"));
        },
        |world| resize(world, 2),
        retain_and_apply_again,
        |world| {
            annotate(world, labels::PAUSED, "true".into());
            world.engine.cloud.failing_applies = 1;
            world.run_terraform();
            world.settle();
            world.objects.remove(&terraform_key("network"));
            annotate(world, labels::PAUSED, "false".into());
        },
    ];
    for event in events {
        let mut world = approved();
        event(&mut world);
        world.reconcile();
        settle_approving(&mut world);
        assert_eq!(world.ready_condition()["status"], "True");
        assert_eq!(world.journal, ["create network"]);
    }
}

#[test]
fn a_routine_apply_is_shown_and_entered_once_it_has_run_for_five_seconds() {
    let phase = |world: &World| {
        world.objects[&claim_key()]["status"]["claimform"]["stages"][0]["phase"].clone()
    };
    let mut queued = approved();
    queued.now += Duration::from_mins(1);
    queued.reconcile();
    assert_eq!(
        (phase(&queued), results(&queued)),
        ("Applying".into(), vec![None])
    );

    let mut world = applying();
    assert_eq!(
        (phase(&world), results(&world)),
        ("Planning".into(), vec![])
    );
    world.now += Duration::from_secs(5);
    world.reconcile();
    assert_eq!(
        (phase(&world), results(&world)),
        ("Applying".into(), vec![None])
    );
    wait(&mut world, Duration::ZERO);
    assert_eq!(
        (phase(&world), results(&world)),
        ("Ready".into(), vec![Some(true)])
    );
}

#[test]
fn a_routine_apply_is_entered_before_its_object_is_changed_or_goes() {
    let events: [fn(&mut World); 4] = [
        World::restore,
        |world| resize(world, 2),
        |world| world.delete(&claim_key()),
        |world| world.delete(&terraform_key("network")),
    ];
    for event in events {
        let mut world = applying();
        event(&mut world);
        world.reconcile();
        assert_eq!(results(&world).first(), Some(&None));
        assert!(world.history.entries[0].plan.is_some());
    }
}
