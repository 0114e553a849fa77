//! Moves and imports, at moments that a real cluster cannot be held in.

use serde_json::{Value, json};

use super::edits::{
    annotate, auto_approve, record, resize, settle_approving, waiting_plan, with_each_crash,
};
use super::world::{World, claim_key};
use crate::api::labels::{MOVED_FROM, MOVED_TO, PAUSED};
use crate::lifecycle::preview::{ClaimChange, ClaimPreview, Next};
use crate::objects::{Key, Kind, Write};

const BUILT: [&str; 2] = ["create network", "create database"];

fn new_key() -> Key {
    Kind::Claim.key("sales", "orders")
}

fn add_new_claim(world: &mut World, spec: &Value) {
    let annotations = json!({MOVED_FROM: "shop/orders"});
    let metadata = json!({"namespace": "sales", "name": "orders", "annotations": annotations});
    let claim = json!({"apiVersion": "example.com/v1", "kind": "Store", "metadata": metadata, "spec": spec});
    world.apply(&Write::create(new_key(), claim));
}

fn new_reason(world: &World) -> &Value {
    &world.objects[&new_key()]["status"]["conditions"][0]["reason"]
}

#[test]
fn the_new_claim_may_come_and_the_old_one_go_in_any_order_whatever_crashes() {
    // The mark, the new claim and the deletion. A dot lets the controller see what came before it.
    for order in ["m.n.d.", "m.d.n.", "mdn.", "mnd.", "n.m.d.", "n.md."] {
        let play = |crash_after| {
            let mut world = World::ready_with(auto_approve);
            world.crash_after = crash_after;
            for event in order.chars() {
                match event {
                    'm' => annotate(&mut world, MOVED_TO, "sales/orders".into()),
                    'n' => add_new_claim(&mut world, &json!({})),
                    'd' => world.delete(&claim_key()),
                    _ => world.settle(),
                }
            }
            world.settle();
            world
        };
        let worlds = with_each_crash(play, |world| world.crash_after.is_none());
        assert!(worlds.len() > 5, "{order}");
        for world in worlds {
            assert_eq!(world.journal, BUILT, "{order}");
            assert_eq!(new_reason(&world), "Ready", "{order}");
            assert!(!world.objects.contains_key(&claim_key()), "{order}");
            assert!(record(&world)["stages"][1]["unreviewed"].is_null());
        }
    }
}

#[test]
fn consent_can_be_withdrawn_even_by_a_paused_claim() {
    let mut world = World::ready();
    annotate(&mut world, MOVED_TO, "sales/orders".into());
    world.settle();
    annotate(&mut world, PAUSED, "true".into());
    annotate(&mut world, MOVED_TO, Value::Null);
    world.settle();
    add_new_claim(&mut world, &json!({}));
    world.settle();
    assert_eq!(new_reason(&world), "WaitingForMove");
    assert_eq!(record(&world)["claim"]["namespace"], "shop");
}

#[test]
fn a_changed_claim_waits_after_a_move_and_is_retained_if_it_is_deleted_then() {
    let mut world = World::ready_with(auto_approve);
    annotate(&mut world, MOVED_TO, "sales/orders".into());
    world.settle();
    add_new_claim(&mut world, &json!({"size": 2}));
    world.settle();
    assert_eq!(new_reason(&world), "AwaitingApproval");
    world.edit(&new_key(), |claim| {
        claim["metadata"]["annotations"] = json!({});
    });
    world.delete(&new_key());
    world.settle();
    assert_eq!(record(&world)["standing"], "Retained");
    assert_eq!(world.journal, BUILT);
}

#[test]
fn a_move_that_would_weaken_the_deletion_policy_is_refused() {
    let policy = "{{ 'Retain' if claim.metadata.namespace == 'shop' else 'Destroy' }}";
    let mut world = World::ready_with(|spec| spec["deletionPolicy"] = policy.into());
    annotate(&mut world, MOVED_TO, "sales/orders".into());
    world.settle();
    add_new_claim(&mut world, &json!({}));
    world.settle();
    assert_eq!(new_reason(&world), "MoveRefused");
    assert_eq!(record(&world)["claim"]["namespace"], "shop");
}

#[test]
fn the_name_that_a_claim_has_left_previews_nothing_of_its_state() {
    let mut world = World::ready();
    annotate(&mut world, MOVED_TO, "sales/orders".into());
    world.settle();
    add_new_claim(&mut world, &json!({}));
    world.settle();
    annotate(&mut world, MOVED_TO, Value::Null);
    resize(&mut world, 2);
    let change = ClaimChange {
        proposed: world.observed(),
        current: None,
    };
    let next = ClaimPreview::default().next(&change, world.now);
    assert!(matches!(next, Ok(Next::Done(report)) if report.not_planned.is_some()));
}

#[test]
fn a_copy_of_a_record_from_before_consent_was_withdrawn_moves_nothing() {
    let mut world = World::ready();
    annotate(&mut world, MOVED_TO, "sales/orders".into());
    world.settle();
    add_new_claim(&mut world, &json!({}));
    let stale = world.observed_of(&new_key()).unwrap();
    annotate(&mut world, MOVED_TO, Value::Null);
    world.reconcile_claim(&claim_key());
    let writes = world.writes_from(stale);
    assert!(writes.iter().all(|it| it.key.kind != Kind::ClaimRecord));
}

#[test]
fn an_import_holds_back_every_stage_and_is_used_once_whatever_crashes() {
    let key = Kind::ClaimImport.key("", "orders");
    let play = |crash_after| {
        let mut world = World::composed(auto_approve);
        let claim =
            json!({"group": "example.com", "kind": "Store", "namespace": "shop", "name": "orders"});
        let resources = json!([{"address": "t.n", "id": "theirs"}]);
        let spec = json!({"claim": claim, "stage": "database", "resources": resources});
        world.apply(&Write::create(
            key.clone(),
            json!({"metadata": {"name": "orders"}, "spec": spec}),
        ));
        world.crash_after = crash_after;
        world.settle();
        assert!(waiting_plan(&world).is_some() && world.journal.is_empty());
        assert_eq!(settle_approving(&mut world), 2);
        world
    };
    for world in with_each_crash(play, |world| world.crash_after.is_none()) {
        assert_eq!(world.journal, BUILT);
        assert_eq!(world.ready_condition()["reason"], "Ready");
        assert_eq!(world.objects[&key]["status"]["used"], true);
    }
}

#[test]
fn a_moved_claim_is_destroyed_once_and_goes_whatever_crashes() {
    let play = |crash_after| {
        let mut world = World::ready_with(auto_approve);
        annotate(&mut world, MOVED_TO, "sales/orders".into());
        add_new_claim(&mut world, &json!({}));
        world.delete(&claim_key());
        world.settle();
        world.settle();
        world.edit(&new_key(), |claim| {
            claim["metadata"]["annotations"]
                .as_object_mut()
                .unwrap()
                .remove(MOVED_FROM);
        });
        world.crash_after = crash_after;
        world.delete(&new_key());
        world.settle();
        world
    };
    for world in with_each_crash(play, |world| world.crash_after.is_none()) {
        assert_eq!(world.journal[2..], ["destroy database", "destroy network"]);
        assert!(!world.objects.contains_key(&new_key()));
    }
}
