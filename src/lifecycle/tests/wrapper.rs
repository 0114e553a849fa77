//! Tests when an object takes its wrapper, and the requests that the wrapper carries out.

use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::edits::{
    annotate, approve, auto_approve, record, resize, run_now, settle_approving, wait, waiting_plan,
    with_each_crash, without_database,
};
use super::world::{World, claim_key, terraform_key};
use crate::engine::Terraform;

fn network(world: &World) -> std::sync::Arc<Terraform> {
    world.observed().terraforms[&terraform_key("network")].clone()
}

fn image(world: &World) -> Option<String> {
    network(world).wrapper.image.as_deref().map(str::to_owned)
}

/// Returns a Ready claim whose object was written by a controller with no wrapper.
fn unwrapped(change: impl FnOnce(&mut Value)) -> World {
    let mut world = World::composed(|spec| {
        without_database(spec);
        change(spec);
    });
    let image = world.wrapper_image.take();
    world.settle();
    world.wrapper_image = image;
    world
}

#[test]
fn an_object_at_rest_takes_the_wrapper_with_its_next_drift_check() {
    for change in [auto_approve, |_: &mut Value| {}] {
        let mut world = unwrapped(change);
        assert!(world.writes_from(world.observed()).is_empty());
        wait(&mut world, Duration::from_mins(53));
        assert_eq!(image(&world), None);
        wait(&mut world, Duration::from_mins(7));
        assert_eq!(image(&world).unwrap(), "claimform:1");
        assert_eq!(world.ready_condition()["reason"], "Ready");
        assert_eq!(world.journal, ["create network"]);

        world.wrapper_image = None;
        run_now(&mut world);
        assert_eq!(image(&world), None);
    }
}

#[test]
fn a_new_wrapper_waits_until_the_waiting_plan_has_been_applied() {
    let mut world = unwrapped(|_| {});
    let image_to_come = world.wrapper_image.take();
    resize(&mut world, 2);
    world.settle();
    let plan = waiting_plan(&world).unwrap();
    world.wrapper_image = image_to_come;
    wait(&mut world, Duration::from_hours(2));
    assert_eq!(
        (waiting_plan(&world), image(&world)),
        (Some(plan.clone()), None)
    );

    approve(&mut world, &plan);
    world.reconcile();
    assert_eq!(image(&world), None);
    world.settle();
    wait(&mut world, Duration::from_hours(1));
    assert_eq!(image(&world).unwrap(), "claimform:1");
    assert_eq!(world.ready_condition()["reason"], "Ready");
    assert_eq!(world.applies, 2);
}

#[test]
fn an_object_without_the_wrapper_is_destroyed_as_it_is() {
    let mut world = unwrapped(|_| {});
    world.delete(&claim_key());
    world.reconcile();
    assert_eq!(image(&world), None);
    world.settle();
    assert_eq!(world.journal, ["create network", "destroy network"]);
}

#[test]
fn only_a_stages_first_run_may_apply_by_itself_to_a_new_state() {
    let mut world = World::ready_with(|spec| {
        without_database(spec);
        auto_approve(spec);
    });
    let needs_state_from = |world: &World| network(world).wrapper.needs_state_from;
    let before_the_next_run = world.now + SignedDuration::from_mins(30);
    assert_eq!(needs_state_from(&world), Some(before_the_next_run));
    let mut edited = world.clone();
    resize(&mut edited, 2);
    edited.settle();
    run_now(&mut world);
    for world in [world, edited] {
        assert_eq!(needs_state_from(&world), Some(Timestamp::UNIX_EPOCH));
    }
    assert_eq!(needs_state_from(&World::ready()), None);
}

fn ask_to_replace(world: &mut World, id: &str, address: &str) {
    let request = json!({"stage": "network", "address": address, "id": id});
    annotate(world, "claimform.dev/replace", request.to_string().into());
}

#[test]
fn a_request_replaces_once_whatever_crashes_and_only_through_the_gate() {
    for (change, approvals) in [(auto_approve as fn(&mut Value), 0), (|_| {}, 1)] {
        let play = |crash_after| {
            let mut world = World::ready_with(|spec| {
                without_database(spec);
                change(spec);
            });
            world.crash_after = crash_after;
            ask_to_replace(&mut world, "1", "t.this");
            assert_eq!(settle_approving(&mut world), approvals);
            let has_crashed = world.crash_after.take().is_none();
            wait(&mut world, Duration::from_hours(3));
            world.restore();
            assert_eq!(settle_approving(&mut world), 0);
            assert_eq!(world.ready_condition()["reason"], "Ready");
            assert_eq!(
                world.journal,
                ["create network", "destroy network", "create network"]
            );
            has_crashed
        };
        assert!(with_each_crash(play, |has_crashed| *has_crashed).len() > 5);
    }
}

#[test]
fn a_request_can_be_withdrawn_and_one_for_no_resource_is_reported_and_dropped() {
    let mut world = World::ready_with(without_database);
    ask_to_replace(&mut world, "1", "t.this");
    world.settle();
    assert!(waiting_plan(&world).is_some());
    annotate(&mut world, "claimform.dev/replace", Value::Null);
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "Ready");

    ask_to_replace(&mut world, "2", "t.other");
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "Ready");
    let reports = world.events.iter().filter(|it| *it == "NothingReplaced");
    assert_eq!(reports.count(), 1);
    assert!(record(&world)["stages"][0]["replaced"][0].is_string());

    ask_to_replace(&mut world, "3", "-destroy");
    assert!(world.writes_from(world.observed()).is_empty());
    assert_eq!(world.journal, ["create network"]);
}

#[test]
fn an_earlier_request_that_comes_back_replaces_nothing() {
    let mut world = World::ready_with(without_database);
    for (id, approvals) in [("in Git", 1), ("by hand", 1), ("in Git", 0)] {
        ask_to_replace(&mut world, id, "t.this");
        assert_eq!(settle_approving(&mut world), approvals, "{id}");
    }
}
