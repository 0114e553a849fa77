//! Backups whose objects come back one by one, and copies that are no restore.

use serde_json::{Value, json};

use super::record;
use super::world::{World, claim_key, identity, terraform_key};
use crate::api::labels;
use crate::lifecycle::Kind;

const BUILT: [&str; 2] = ["create network", "create database"];

fn annotate(world: &mut World, key: &str, value: Value) {
    world.edit(&claim_key(), |claim| {
        let marks = claim["metadata"]["annotations"].as_object_mut().unwrap();
        match value {
            Value::Null => marks.remove(key),
            value => marks.insert(key.to_owned(), value),
        };
    });
}

fn restored_claim_alone() -> World {
    let mut world = World::ready();
    world.restore();
    world.objects.retain(|key, _| key.kind == Kind::Claim);
    world
}

#[test]
fn a_restored_claim_makes_nothing_until_its_record_comes_or_is_given_up() {
    let mut world = restored_claim_alone();
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "RecordMissing");
    assert_eq!(world.objects.len(), 1);

    annotate(&mut world, labels::HELD_AS, Value::Null);
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "Ready");
    assert_eq!(world.journal, BUILT);
}

#[test]
fn a_copy_of_another_claim_is_a_new_claim() {
    let mut world = restored_claim_alone();
    annotate(&mut world, labels::HELD_AS, "another-id/uid-1".into());
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "Ready");
}

#[test]
fn a_restored_claim_that_is_paused_is_no_orphan() {
    let mut world = World::ready();
    annotate(&mut world, labels::PAUSED, "true".into());
    world.restore();
    world.edit(&Kind::ClaimRecord.key("", identity().id()), |record| {
        record["spec"]["standing"] = "Orphaned".into();
    });
    world.settle();
    assert_eq!(record(&world)["standing"], "Claimed");
}

/// An object that has only ever had its first spec is at generation 1, as every restored one is.
#[test]
fn an_object_restored_while_suspended_or_set_to_destroy_is_written_again() {
    type Interruption = fn(&mut World);
    let interruptions: [(&str, Interruption); 2] = [
        ("suspend", |it| annotate(it, labels::PAUSED, "true".into())),
        ("destroyResourcesOnDeletion", |it| it.delete(&claim_key())),
    ];
    for (field, interrupt) in interruptions {
        let mut world = World::new();
        world.compose(|spec| {
            spec["autoApprove"] = false.into();
            spec["stages"].as_array_mut().unwrap().pop();
            spec["connectionSecret"].take();
        });
        let key = terraform_key("network");
        world.built.insert(key.name.clone(), json!(1));
        world.settle();
        assert_eq!(world.objects[&key]["metadata"]["generation"], 1);
        interrupt(&mut world);
        world.reconcile();
        assert_eq!(world.objects[&key]["spec"][field], true);

        for object in world.objects.values_mut() {
            object["metadata"]["deletionTimestamp"].take();
        }
        world.restore();
        annotate(&mut world, labels::PAUSED, Value::Null);
        world.settle();
        assert_ne!(world.objects[&key]["spec"][field], true, "{field}");
        assert_eq!(world.ready_condition()["reason"], "Ready");
    }
}

#[test]
fn no_template_sees_the_note_that_a_restore_changes() {
    let mut world = World::new();
    world.compose(|spec| {
        spec["stages"][0]["vars"]["size"] = "{{ claim.metadata.annotations | length }}".into();
    });
    world.settle();
    assert_eq!(world.built[&terraform_key("network").name], 0);
}
