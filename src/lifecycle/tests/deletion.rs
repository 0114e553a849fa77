//! Cancelled destroys, lost objects and stale caches, none of which may destroy or leak anything.

use std::sync::Arc;

use serde_json::{Value, json};

use super::edits::{auto_approve, record};
use super::world::{World, claim_key, identity, terraform_key};
use crate::api::{Composition, CompositionSpec, labels};
use crate::lifecycle::step::{Decision, step};
use crate::lifecycle::tests::world::TERRAFORM;
use crate::objects::{Kind, Refusal, Verb, Write};

const BUILT: [&str; 2] = ["create network", "create database"];

/// Deletes the claim, and settles.
fn delete_claim(world: &mut World) {
    world.delete(&claim_key());
    world.settle();
}

/// Returns whether the write is a merge patch of the claim.
fn is_claim_patch(write: &Write) -> bool {
    (write.key.kind, write.verb) == (Kind::Claim, Verb::MergePatch)
}

/// Makes the claim's Composition invalid.
fn break_composition(world: &mut World) {
    world.selected.as_mut().unwrap().blueprint = None;
}

#[test]
fn undoing_an_edit_cancels_its_destroy() {
    let mut world = World::ready_with(auto_approve);
    world.compose(|spec| {
        auto_approve(spec);
        spec["stages"][1]["when"] = false.into();
    });
    world.reconcile();
    assert!(world.objects[&terraform_key("database")]["metadata"]["deletionTimestamp"].is_string());
    world.compose(auto_approve);
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "Ready");
    assert_eq!(world.journal, BUILT);
}

#[test]
fn a_stage_whose_destroy_was_cancelled_too_late_is_built_again() {
    let mut world = World::ready_with(auto_approve);
    world.compose(|spec| {
        auto_approve(spec);
        spec["stages"][1]["when"] = false.into();
    });
    world.reconcile();
    world.run_terraform();
    world.compose(auto_approve);
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "Ready");
    assert_eq!(world.journal[2..], ["destroy database", "create database"]);
}

#[test]
fn a_stage_that_is_retained_instead_of_destroyed_still_reports_a_missing_state() {
    let mut world = World::ready();
    let claim = world.objects[&claim_key()].clone();
    world.delete(&claim_key());
    world.reconcile();
    assert_eq!(record(&world)["stages"][1]["departure"], "Destroying");
    world.edit(&claim_key(), |claim| {
        claim["metadata"]["annotations"][labels::DELETION_POLICY] = "Retain".into();
    });
    world.settle();

    world
        .engine
        .cloud
        .states
        .remove(&terraform_key("database").name);
    let metadata = json!({"namespace": "shop", "name": "orders"});
    let mut again = claim;
    (again["metadata"], again["status"]) = (metadata, Value::Null);
    world.apply(&Write::create(claim_key(), again));
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "StateMissing");
    assert_eq!(world.journal, BUILT);
}

#[test]
fn a_claim_that_cannot_be_patched_is_still_stopped_and_says_why() {
    for lost in ["annotations", "finalizers"] {
        let mut world = World::ready();
        super::edits::run_now(&mut world);
        world.edit(&claim_key(), |claim| {
            claim["metadata"][lost].take();
            claim["metadata"]["annotations"][labels::PAUSED] = "true".into();
        });
        let (message, lasting) = ("too long".to_owned(), true);
        world.last_write_error.get_or_insert_default().refusal = Some(Refusal { message, lasting });
        let writes = world.writes_from(world.observed());
        let patches = writes.iter().filter(|it| is_claim_patch(it)).count();
        assert_eq!(patches, usize::from(lost == "finalizers"));
        for write in writes.iter().take_while(|it| !is_claim_patch(it)) {
            world.apply(write);
        }
        assert_eq!(
            world.objects[&terraform_key("network")]["spec"]["suspend"],
            true
        );
        assert_eq!(world.ready_condition()["reason"], "Paused");
    }
}

#[test]
fn a_new_order_counts_for_deletion_only_once_it_is_applied() {
    for network_needs in [json!([]), json!(["database"])] {
        for (is_applied, first) in [(false, "destroy database"), (true, "destroy network")] {
            let mut world = World::ready();
            world.compose(|spec| {
                spec["stages"][0]["dependsOn"] = network_needs.clone();
                spec["stages"][1]["vars"] = json!({"size": 1});
                spec["stages"].as_array_mut().unwrap().reverse();
            });
            world.reconcile();
            if is_applied {
                world.settle();
            }
            delete_claim(&mut world);
            assert_eq!(world.journal[2], first, "{network_needs}");
        }
    }
}

#[test]
fn an_old_copy_of_a_claim_that_has_gone_builds_nothing() {
    for policy in ["Destroy", "Retain"] {
        let mut world = World::composed(|spec| spec["deletionPolicy"] = policy.into());
        world.settle();
        let old = world.objects[&claim_key()].clone();
        delete_claim(&mut world);
        world.objects.insert(claim_key(), old);
        let (mut observed, account) = (
            world.observed(),
            Kind::ServiceAccount.key("runners", "tf-runner"),
        );
        observed
            .prerequisites
            .insert(account.clone(), world.look_up(&account));
        let decision = step(&observed, world.now);
        assert!(matches!(decision, Decision::ReadLive(_)), "{policy}");
    }
}

#[test]
fn a_composition_that_is_not_served_yet_can_still_retain() {
    for policy in [
        "Retain",
        "{{ 'Retain' if ns.name == 'shop' else 'Destroy' }}",
    ] {
        let mut world = World::ready();
        let spec = CompositionSpec {
            deletion_policy: policy.into(),
            ..CompositionSpec::default()
        };
        world.latest = Some(Arc::new(Composition::new("store", spec)));
        delete_claim(&mut world);
        assert_eq!(world.journal, BUILT);
    }
}

#[test]
fn the_stages_before_one_that_was_retained_against_its_policy_are_retained() {
    let mut world = World::ready();
    world.edit(&Kind::ClaimRecord.key("", identity().id()), |record| {
        record["spec"]["stages"][1]["departure"] = "Retained".into();
    });
    world.objects.remove(&terraform_key("database"));
    delete_claim(&mut world);
    assert_eq!(world.journal, BUILT);
}

#[test]
fn ready_does_not_outlast_its_objects_under_a_broken_composition() {
    for key in [
        terraform_key("network"),
        Kind::Secret.key("shop", "orders-store"),
    ] {
        let mut world = World::ready();
        break_composition(&mut world);
        world.reconcile();
        assert_eq!(world.ready_condition()["status"], "True");
        world.objects.remove(&key);
        world.reconcile();
        assert_eq!(world.ready_condition()["reason"], "CompositionInvalid");
    }
}

#[test]
fn a_claim_with_no_record_and_no_composition_leaves_nothing_running_unrecorded() {
    let mut world = World::ready();
    break_composition(&mut world);
    world.objects.retain(|key, _| key.kind != Kind::ClaimRecord);
    delete_claim(&mut world);
    assert!(!world.objects.keys().any(|key| key.kind == TERRAFORM));
    assert_eq!(record(&world)["standing"], "Retained");
    assert_eq!(world.journal, BUILT);
}

#[test]
fn objects_that_lost_their_status_are_still_destroyed() {
    let mut world = World::ready();
    for stage in ["network", "database"] {
        world.edit(&terraform_key(stage), |object| {
            drop(object["status"].take());
        });
    }
    delete_claim(&mut world);
    assert_eq!(world.journal[2..], ["destroy database", "destroy network"]);
}

#[test]
fn stages_whose_objects_are_all_gone_are_still_destroyed_in_order() {
    let mut world = World::ready();
    world.objects.retain(|key, _| key.kind != TERRAFORM);
    delete_claim(&mut world);
    assert_eq!(world.journal[2..], ["destroy database", "destroy network"]);
}

#[test]
fn an_object_pointed_at_another_state_is_not_set_to_destroy() {
    let mut world = World::ready();
    break_composition(&mut world);
    world.edit(&terraform_key("database"), |object| {
        object["spec"]["workspace"] = "theirs".into();
    });
    delete_claim(&mut world);
    assert_eq!(world.ready_condition()["reason"], "CannotDestroy");
    assert_eq!(world.journal, BUILT);
}

#[test]
fn a_copy_of_the_connection_secret_is_left_alone() {
    let mut world = World::ready();
    let mut copy: Value = world.objects[&Kind::Secret.key("shop", "orders-store")].clone();
    copy["metadata"]["name"] = json!("backup");
    let key = Kind::Secret.key("shop", "backup");
    world.apply(&Write::create(key.clone(), copy));
    world.settle();
    assert!(world.objects.contains_key(&key));
}
