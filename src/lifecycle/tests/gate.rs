//! Tests how plans are approved and applied over time, and through crashes and restores.

use std::time::Duration;

use serde_json::{Value, json};

use super::edits::{
    approve, auto_approve, record, recorded_stages, resize, settle_approving, wait, waiting_plan,
    with_each_crash, without_database,
};
use super::world::{World, claim_key, terraform_key};
use crate::lifecycle::tests::world::TERRAFORM;
use crate::objects::Write;

const HOUR: Duration = Duration::from_hours(1);

/// Returns a claim with one stage whose replacement awaits approval, and the id of that plan.
fn awaiting_approval() -> (World, String) {
    let mut world = World::composed(without_database);
    world.settle();
    resize(&mut world, 2);
    world.settle();
    let plan = waiting_plan(&world).unwrap();
    (world, plan)
}

#[test]
fn an_apply_that_ends_while_the_claim_is_stalled_is_still_recorded() {
    let mut world = World::composed(|spec| {
        without_database(spec);
        spec["autoApprove"] = false.into();
    });
    world.settle();
    let plan = waiting_plan(&world).unwrap();
    approve(&mut world, &plan);
    world.reconcile();
    let selected = world.selected.take();
    world.settle();
    assert_eq!(world.journal, ["create network"]);

    world.selected = selected;
    world.settle();
    assert_eq!(recorded_stages(&world)[0]["hasResources"], true);
}

#[test]
fn a_crash_after_any_write_costs_no_run_and_no_approval() {
    let live = |crash_after| {
        let mut world = World::new();
        world.crash_after = crash_after;
        let mut approvals = vec![settle_approving(&mut world)];
        resize(&mut world, 2);
        approvals.push(settle_approving(&mut world));
        world.compose(without_database);
        approvals.push(settle_approving(&mut world));
        world.delete(&claim_key());
        world.settle();
        let left: Vec<_> = world.objects.keys().map(|key| key.kind).collect();
        (
            world.crash_after.is_none(),
            approvals,
            world.applies,
            world.journal,
            left,
        )
    };
    let undisturbed = live(None);
    assert_eq!(
        (&undisturbed.1, undisturbed.2, undisturbed.3.len()),
        (&vec![0, 2, 1], 5, 8)
    );
    let crashed = with_each_crash(live, |life| life.0);
    assert!(crashed.len() > 50, "only {} crashes fired", crashed.len());
    for (writes, life) in crashed.iter().enumerate() {
        assert_eq!(*life, undisturbed, "after write {writes}");
    }
}

#[test]
fn a_perpetual_diff_applies_once_an_interval() {
    let mut world = World::composed(without_database);
    world.engine.cloud.perpetual_diff = true;
    world.settle();
    for applies in 1..=3 {
        wait(&mut world, HOUR / 2);
        assert_eq!(world.applies, applies);
        assert_eq!(world.ready_condition()["reason"], "Ready");
        // Undoing an edit by hand makes a plan, which is not applied ahead of its time either.
        world.edit(&terraform_key("network"), |it| {
            it["spec"]["targets"] = json!(["a.b"]);
        });
        world.settle();
        assert_eq!(world.applies, applies);
        wait(&mut world, HOUR);
    }
}

#[test]
fn a_failing_apply_waits_twice_as_long_each_time_up_to_its_interval() {
    let mut world = World::composed(without_database);
    world.engine.cloud.failing_applies = u8::MAX;
    world.settle();
    for (tries, seconds) in [15, 30, 60, 120, 240, 480, 960, 1920, 3600, 3600]
        .into_iter()
        .enumerate()
    {
        let delay = Duration::from_secs(seconds);
        assert_eq!((world.applies, world.reconcile()), (tries + 1, Some(delay)));
        assert_eq!(world.ready_condition()["reason"], "StageFailed");
        wait(&mut world, delay);
    }
    world.engine.cloud.failing_applies = 0;
    wait(&mut world, HOUR);
    assert_eq!(world.ready_condition()["reason"], "Ready");
}

#[test]
fn a_plan_that_has_waited_a_day_is_made_again() {
    let (mut world, old) = awaiting_approval();
    wait(&mut world, 24 * HOUR);
    approve(&mut world, &old);
    world.settle();
    assert_ne!(waiting_plan(&world).unwrap(), old);
    assert_eq!(world.journal, ["create network"]);
}

#[test]
fn an_approval_seen_before_a_later_edit_applies_nothing() {
    let (mut world, plan) = awaiting_approval();
    approve(&mut world, &plan);
    let before_the_edit = world.observed();
    resize(&mut world, 3);
    let writes = world.writes_from(before_the_edit);
    assert!(
        writes
            .iter()
            .all(|write| write.body["spec"]["approvePlan"] != "auto")
    );
}

#[test]
fn an_approved_apply_restored_from_a_backup_is_ended_even_with_the_composition_broken() {
    let (mut world, plan) = awaiting_approval();
    approve(&mut world, &plan);
    world.reconcile();
    assert_eq!(
        world.objects[&terraform_key("network")]["spec"]["approvePlan"],
        "auto"
    );

    world.restore();
    world.selected.as_mut().unwrap().blueprint = None;
    world.settle();
    assert_eq!(
        world.objects[&terraform_key("network")]["spec"]["interval"],
        "24h"
    );
    world.compose(without_database);
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "AwaitingApproval");
    assert_eq!(world.journal, ["create network"]);
}

#[test]
fn a_removed_stage_that_had_its_own_gate_keeps_one() {
    let mut world =
        World::composed(|spec| spec["stages"][1]["autoApprove"] = "plan.destroy == 0".into());
    world.settle();
    world.compose(|spec| {
        without_database(spec);
        spec["autoApprove"] = true.into();
    });
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "AwaitingApproval");
    assert_eq!(world.journal.len(), 2);
}

#[test]
fn a_lost_state_is_noticed_after_a_restore() {
    let mut world = World::composed(without_database);
    world.settle();
    world.restore();
    world.engine.cloud.states.clear();
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "StateMissing");
    assert_eq!(world.journal, ["create network"]);
}

#[test]
fn an_approved_apply_is_ended_while_the_composition_is_broken_or_the_claim_paused() {
    let interruptions: [fn(&mut World); 2] = [
        |world| world.selected.as_mut().unwrap().blueprint = None,
        |world| {
            world.edit(&claim_key(), |claim| {
                claim["metadata"]["annotations"]["claimform.dev/paused"] = "true".into();
            });
        },
    ];
    for interrupt in interruptions {
        let mut world = World::composed(without_database);
        while world
            .objects
            .get(&terraform_key("network"))
            .is_none_or(|object| object["spec"]["approvePlan"] != "auto")
        {
            world.run_terraform();
            world.reconcile();
        }
        interrupt(&mut world);
        world.settle();
        let spec = &world.objects[&terraform_key("network")]["spec"];
        assert_eq!(
            (&spec["approvePlan"], &spec["interval"]),
            (&json!("hold-3"), &json!("24h"))
        );
    }
}

#[test]
fn a_lost_state_is_never_ready_and_never_counts_as_destroyed() {
    let mut world = World::new();
    world.settle();
    world
        .engine
        .cloud
        .states
        .remove(&terraform_key("database").name);
    for request in ["first", "second"] {
        world.edit(&claim_key(), |claim| {
            claim["metadata"]["annotations"]["reconcile.fluxcd.io/requestedAt"] = request.into();
        });
        world.reconcile();
        assert!(request == "first" || world.ready_condition()["reason"] == "StateMissing");
        world.settle();
        assert_eq!(world.ready_condition()["reason"], "StateMissing");
    }
    world.delete(&claim_key());
    world.settle();
    assert_eq!(record(&world)["stages"][1]["departure"], "Retained");
    assert_eq!(world.journal.len(), 2);
}

#[test]
fn a_leaving_stage_with_no_state_is_not_forgotten() {
    let mut world = World::new();
    world.settle();
    world
        .engine
        .cloud
        .states
        .remove(&terraform_key("database").name);
    world.compose(without_database);
    world.settle();
    assert_eq!(record(&world)["stages"][1]["departure"], "Retained");
}

#[test]
fn a_stage_that_applies_by_itself_is_not_built_again_when_its_state_is_lost() {
    let mut world = World::ready_with(auto_approve);
    let states = std::mem::take(&mut world.engine.cloud.states);
    world.objects.retain(|key, _| key.kind != TERRAFORM);
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "StateMissing");
    assert_eq!(world.journal.len(), 2);

    // Once the state is back, no trace of the loss keeps it from being destroyed.
    world.engine.cloud.states = states;
    wait(&mut world, HOUR);
    assert_eq!(world.ready_condition()["reason"], "Ready");
    world.delete(&claim_key());
    world.settle();
    assert_eq!(world.journal[2..], ["destroy database", "destroy network"]);
}

#[test]
fn a_stage_that_has_just_been_made_to_observe_is_not_destroyed() {
    let mut world = World::ready();
    world.compose(|spec| spec["stages"][1]["observeOnly"] = true.into());
    world.delete(&claim_key());
    world.settle();
    assert_eq!(world.journal.len(), 2);
}

#[test]
fn a_refused_adoption_builds_nothing() {
    for (namespace, stage) in [("runners", "netwrok"), ("shop", "network")] {
        let mut world = World::new();
        let annotations =
            json!({"claimform.dev/adopt": format!("Store.example.com/shop/orders/{stage}")});
        let metadata =
            json!({"namespace": namespace, "name": "legacy", "annotations": annotations});
        let legacy = json!({"metadata": metadata, "spec": {"suspend": true}});
        world.apply(&Write::create(TERRAFORM.key(namespace, "legacy"), legacy));
        world.settle();
        assert_eq!(world.ready_condition()["reason"], "AdoptionRefused");
        assert_eq!(world.journal.len(), 0);
    }
}

/// Objects keep these annotations across upgrades of claimform. If a later release misread them, it
/// would plan every object again.
#[test]
fn the_annotations_on_an_object_are_frozen() {
    let (mut world, plan) = awaiting_approval();
    approve(&mut world, &plan);
    world.reconcile();
    let meta = &world.objects[&terraform_key("network")]["metadata"];
    let annotation = |key: &str| meta["annotations"][key].as_str().unwrap();
    let approved_apply = json!({"plan": plan, "interval": "24h", "leavesResources": true, "isDeletedByWrapper": true});
    assert_eq!(
        annotation("claimform.dev/runs").parse::<Value>().unwrap(),
        json!({"uid": meta["uid"], "origin": "od5u4vw3/53ig32aq/2", "triggers": ["edit"], "window": approved_apply})
    );
    let (hash, rest) = annotation("claimform.dev/written").split_once('/').unwrap();
    assert_eq!((hash.len(), rest), (16, "5/2030-01-01T00:00:00Z"));

    world.settle();
    let runs =
        &world.objects[&terraform_key("network")]["metadata"]["annotations"]["claimform.dev/runs"];
    let runs: Value = runs.as_str().unwrap().parse().unwrap();
    assert_eq!(
        runs["applied"],
        json!({"hasOutputs": true, "madeResources": true, "at": 1_893_456_000})
    );
}
