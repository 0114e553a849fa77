//! Tests how many runs, writes and live reads a claim costs.

use std::cell::RefCell;

use serde_json::json;

use super::edits::{auto_approve, resize, settle_approving, without_database};
use super::engine_driver::name_of;
use super::for_each::keyed;
use super::world::{World, claim_key, terraform_key};
use crate::objects::{Kind, Write};

/// Returns how many runs it takes to settle after `event`.
fn runs_after(world: &mut World, event: impl FnOnce(&mut World)) -> usize {
    let before = world.runs;
    event(world);
    settle_approving(world);
    world.runs - before
}

#[test]
fn a_gated_change_takes_two_runs_and_a_deletion_one() {
    let mut world = World::composed(without_database);
    assert_eq!(runs_after(&mut world, |_| {}), 2);
    assert_eq!(runs_after(&mut world, |it| resize(it, 2)), 2);
    assert_eq!(runs_after(&mut world, |it| it.delete(&claim_key())), 1);
    assert_eq!(world.journal.last().unwrap(), "destroy network");
    assert!(world.engine.cloud.states.is_empty());
}

/// Returns the writes that it takes to settle, if the controller sees every phase of every run.
fn writes_to_settle(world: &mut World, stage: &str) -> usize {
    let (before, name) = (world.writes, name_of(&terraform_key(stage)));
    world.reconcile();
    while world.step_engine(&name).is_some() {
        world.reconcile();
    }
    assert_eq!(world.ready_condition()["status"], "True");
    world.writes - before
}

#[test]
fn a_gated_claim_takes_ten_writes_until_it_is_ready_and_one_more_key_takes_eight() {
    let mut world = World::composed(|spec| {
        without_database(spec);
        spec["connectionSecret"] = json!({"data": {"token": "{{ stages.network.outputs.token }}"}});
    });
    // The package's source is shared by all claims, and is there for any but the first.
    let mut first = world.clone();
    first.settle();
    let sources = first
        .objects
        .into_iter()
        .filter(|(key, _)| key.kind == Kind::Source);
    world.objects.extend(sources);
    assert_eq!(writes_to_settle(&mut world, "network"), 10);

    let mut world = keyed(|_| {});
    resize(&mut world, 5);
    world.settle();
    resize(&mut world, 6);
    assert_eq!(writes_to_settle(&mut world, "network/5"), 8);
}

#[test]
fn an_armed_object_starts_no_run_before_it_is_deleted() {
    let gates: [fn(&mut serde_json::Value); 2] = [|_| {}, auto_approve];
    for gate in gates {
        let mut world = World::ready_with(gate);
        world.delete(&claim_key());
        let writes = world.writes_from(world.observed());
        let arms = |it: &&Write| it.body["spec"]["destroyResourcesOnDeletion"] == true;
        world.apply(writes.iter().find(arms).unwrap());
        let before = world.runs;
        world.run_terraform();
        assert_eq!(world.runs, before);
    }
}

/// Returns the objects that are read live while this many keys finish one after another.
fn reads_for_keys(keys: u32) -> usize {
    let mut world = keyed(|_| {});
    world.views = Some(RefCell::default());
    resize(&mut world, keys);
    world.reconcile();
    world.run_terraform();
    world.reconcile();
    for key in 0..keys {
        let name = name_of(&terraform_key(&format!("network/{key}")));
        for _ in 0..2 {
            while world.step_engine(&name).is_some() {}
            world.reconcile();
        }
    }
    assert_eq!(world.ready_condition()["status"], "True");
    world.reads
}

#[test]
fn the_reads_for_keys_that_finish_one_by_one_grow_with_their_number_and_no_faster() {
    let [few, more, most] = [3, 6, 12].map(reads_for_keys);
    assert_eq!(most - more, 2 * (more - few), "{few}, {more}, {most}");
}
