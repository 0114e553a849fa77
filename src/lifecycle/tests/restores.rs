//! Tests restores in which the objects come back one by one, and copies that are not restores.

use serde_json::{Value, json};

use super::edits::{annotate, auto_approve, record, recorded_stages, without_database};
use super::for_each::add_site;
use super::world::{World, claim_key, identity, terraform_key};
use crate::api::labels;
use crate::lifecycle::tests::world::TERRAFORM;
use crate::objects::Kind;

const BUILT: [&str; 2] = ["create network", "create database"];

/// Returns a claim that was restored from a backup without any of its other objects.
fn restored_claim_alone() -> World {
    let mut world = World::ready();
    world.restore();
    world.objects.retain(|key, _| key.kind == Kind::Claim);
    world
}

/// Returns a new claim with an optional read of a ConfigMap whose name depends on a stage's output.
fn reading_what_an_output_names(change: impl FnOnce(&mut Value)) -> World {
    let mut world = World::new();
    add_site(&mut world);
    world.compose(|spec| {
        let name = "{{ 'site' if stages.network.outputs.size else 'other' }}";
        spec["reads"]["site"] =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name, "optional": true});
        change(spec);
    });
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
fn a_restored_claim_that_is_deleted_waits_for_its_record_and_for_its_state_to_be_confirmed() {
    for crash_after in 0..32 {
        let mut world = World::ready();
        world.restore();
        let key = Kind::ClaimRecord.key("", identity().id());
        let record = world.objects[&key].clone();
        world.objects.retain(|key, _| key.kind == Kind::Claim);
        world.delete(&claim_key());
        world.settle();
        assert_eq!(world.ready_condition()["reason"], "RecordMissing");

        world.store(&key, record);
        world.settle();
        assert_eq!(world.ready_condition()["reason"], "CannotDestroy");
        assert_eq!(world.objects.len(), 2);

        annotate(&mut world, labels::HELD_AS, Value::Null);
        world.crash_after = Some(crash_after);
        world.settle();
        assert!(!world.objects.contains_key(&claim_key()), "{crash_after}");
        assert_eq!(world.journal[2..], ["destroy database", "destroy network"]);
    }
}

#[test]
fn a_restored_claim_that_is_deleted_ahead_of_its_state_keeps_its_resources_on_record() {
    // Before its object is made, before that has planned, before the plan is read, and after.
    for moment in 0..4 {
        let mut world = World::composed(|spec| {
            without_database(spec);
        });
        world.settle();
        world.restore();
        world.objects.retain(|key, _| key.kind != TERRAFORM);
        world.engine.cloud.states.clear();
        world.run_terraform();
        for turn in 0..moment {
            match turn % 2 {
                0 => _ = world.reconcile(),
                _ => world.run_terraform(),
            }
        }
        world.delete(&claim_key());
        world.settle();
        assert_eq!(recorded_stages(&world)[0]["hasResources"], true);
        match moment {
            3 => assert_eq!(record(&world)["standing"], "Retained"),
            _ => assert_eq!(world.ready_condition()["reason"], "CannotDestroy"),
        }
    }
}

#[test]
fn a_restored_object_is_not_taken_for_one_that_never_ran() {
    let mut world = World::ready_with(auto_approve);
    world.restore();
    annotate(&mut world, labels::HELD_AS, Value::Null);
    world.delete(&claim_key());
    world.settle();
    assert_eq!(world.journal[2..], ["destroy database", "destroy network"]);
}

#[test]
fn a_restored_claim_that_built_nothing_goes_whenever_the_controller_stops() {
    for crash_after in 0..12 {
        let mut world = World::composed(|spec| spec["autoApprove"] = false.into());
        world.settle();
        world.restore();
        world.delete(&claim_key());
        world.crash_after = Some(crash_after);
        world.settle();
        assert!(!world.objects.contains_key(&claim_key()), "{crash_after}");
    }
}

#[test]
fn a_restored_claim_waits_for_an_optional_object_that_only_its_secret_needs() {
    let mut world = reading_what_an_output_names(|spec| {
        spec["stages"].as_array_mut().unwrap().pop();
        spec["connectionSecret"]["data"] = json!({"site": "{{ reads.site is defined }}"});
    });
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "Ready");

    world.restore();
    world.readable.clear();
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "ReadMissing");
}

#[test]
fn a_restored_claim_waits_for_an_optional_object_that_an_output_names() {
    let mut world = reading_what_an_output_names(|spec| {
        spec["stages"][1]["when"] = "has(reads.site)".into();
        spec["connectionSecret"].take();
    });
    world.settle();
    assert_eq!(world.journal, BUILT);

    world.restore();
    world.readable.clear();
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "ReadMissing");
    add_site(&mut world);
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "Ready");
    assert_eq!(world.journal, BUILT);
}

#[test]
fn a_forged_annotation_does_not_get_a_claim_into_a_composition_that_is_being_deleted() {
    let mut world = World::ready();
    world.edit(&Kind::ClaimRecord.key("", identity().id()), |record| {
        record["spec"]["standing"] = "Orphaned".into();
    });
    world.selected.as_mut().unwrap().is_deleting = true;
    annotate(
        &mut world,
        labels::HELD_AS,
        format!("{}/x", identity().id()).into(),
    );
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "CompositionDeleting");
    assert_eq!(record(&world)["standing"], "Orphaned");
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
        let mut world = World::composed(|spec| {
            spec["autoApprove"] = false.into();
            without_database(spec);
        });
        let key = terraform_key("network");
        world.engine.cloud.add_state(&key.name, &json!({"size": 1}));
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
fn no_template_sees_the_annotation_that_a_restore_changes() {
    let mut world = World::composed(|spec| {
        spec["stages"][0]["vars"]["size"] = "{{ claim.metadata.annotations | length }}".into();
    });
    world.settle();
    let network = world
        .engine
        .cloud
        .resource_in(&terraform_key("network").name);
    assert_eq!(network.unwrap().vars["size"], 0);
}
