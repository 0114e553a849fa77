//! Stages under `forEach`, and reads that go missing.

use std::sync::Arc;

use serde_json::{Value, json};

use super::edits::{
    auto_approve, record, recorded_stages, resize, settle_approving, with_each_crash,
};
use super::world::{World, claim_key, identity, terraform_key};
use crate::blueprint::Readable;
use crate::objects::Kind;
use crate::render::{Found, Reference};

/// Returns a new claim with one stage, which has a key for each number below the claim's size.
pub fn keyed(change: impl FnOnce(&mut Value)) -> World {
    World::composed(|spec| {
        spec["stages"] = json!([{
            "name": "network", "module": "network", "vars": {"size": "{{ item }}"},
            "forEach": {"items": "{{ range(claim.spec.size) }}"},
        }]);
        spec["connectionSecret"].take();
        change(spec);
    })
}

/// Returns how many destroys there have been.
fn destroys(world: &World) -> usize {
    world
        .journal
        .iter()
        .filter(|line| line.contains("destroy"))
        .count()
}

/// Returns a reference to the ConfigMap `site`.
fn site() -> Reference {
    Reference {
        readable: Readable::ConfigMap,
        namespace: "shop".to_owned(),
        name: "site".to_owned(),
    }
}

/// Creates the readable ConfigMap `site`.
pub fn add_site(world: &mut World) {
    let object =
        json!({"metadata": {"labels": {"claimform.dev/readable": "true"}}, "data": {"size": "2"}});
    let found = Found::Object(Arc::new(serde_json::from_value(object).unwrap()));
    world.readable.insert(site(), found);
}

/// Returns the `reads` of a Composition that reads the ConfigMap `site`.
fn read_of_site(optional: bool) -> Value {
    json!({"site": {"apiVersion": "v1", "kind": "ConfigMap", "name": "site", "optional": optional}})
}

#[test]
fn a_crash_after_any_write_makes_and_destroys_each_key_once() {
    let live = |crash_after| {
        let mut world = keyed(|_| {});
        world.crash_after = crash_after;
        for size in [3, 1] {
            resize(&mut world, size);
            settle_approving(&mut world);
        }
        let dropped = destroys(&world);
        world.delete(&claim_key());
        world.settle();
        world.journal.sort();
        (
            world.crash_after.is_none(),
            dropped,
            destroys(&world),
            world.journal,
        )
    };
    let undisturbed = live(None);
    assert_eq!((undisturbed.1, undisturbed.2), (2, 3));
    let crashed = with_each_crash(live, |life| life.0);
    assert!(crashed.len() > 20, "only {} crashes fired", crashed.len());
    for (writes, life) in crashed.iter().enumerate() {
        assert_eq!(*life, undisturbed, "after write {writes}");
    }
}

#[test]
fn a_lost_record_gets_its_keys_back() {
    let mut world = keyed(|_| {});
    resize(&mut world, 2);
    world.settle();
    let before = recorded_stages(&world);
    assert_eq!(before[1]["name"], "network/1");
    world
        .objects
        .remove(&Kind::ClaimRecord.key("", identity().id()));
    world.settle();
    let sorted = |stages: &Value| {
        let mut stages = stages.as_array().unwrap().clone();
        stages.sort_by_key(|stage| stage["name"].to_string());
        stages
    };
    assert_eq!(sorted(&recorded_stages(&world)), sorted(&before));
}

#[test]
fn a_new_key_does_not_take_the_state_of_one_that_leaves() {
    let mut world = keyed(|spec| {
        // No approval may hold back the destroy that this test rules out.
        auto_approve(spec);
        spec["stages"][0]["forEach"]["items"] = json!(["{{ claim.spec.size }}"]);
        spec["terraform"] = json!({"backendConfig": {"secretSuffix": "{{ id }}"}});
    });
    world.settle();
    resize(&mut world, 2);
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "StateMoved");
    assert!(!world.objects.contains_key(&terraform_key("network/2")));
    assert_eq!(destroys(&world), 0);
}

#[test]
fn retain_reaches_a_key_that_has_gone_or_is_not_known() {
    let retained_at_zero = |spec: &mut Value| {
        spec["locals"] = json!({"policy": "{{ 'Destroy' if claim.spec.size else 'Retain' }}"});
        spec["deletionPolicy"] = "{{ locals.policy }}".into();
    };
    let mut gone = keyed(retained_at_zero);
    gone.settle();
    resize(&mut gone, 0);
    gone.settle();
    assert_eq!(record(&gone)["stages"][0]["departure"], "Retained");

    let mut unknown = keyed(|spec| {
        retained_at_zero(spec);
        spec["reads"] = read_of_site(false);
        spec["stages"][0]["forEach"]["items"] = json!(["{{ reads.site.data.size | int }}"]);
    });
    add_site(&mut unknown);
    unknown.settle();
    unknown.readable.clear();
    resize(&mut unknown, 0);
    unknown.delete(&claim_key());
    unknown.settle();
    assert_eq!(record(&unknown)["standing"], "Retained");
    assert_eq!(destroys(&gone) + destroys(&unknown), 0);
}

#[test]
fn a_destroy_is_not_repaired_with_the_default_of_a_read_that_went_with_the_claim() {
    let mut world = keyed(|spec| {
        spec["reads"] = read_of_site(true);
        spec["stages"][0]["vars"]["size"] = "{{ reads.site.data.size | default('9') }}".into();
    });
    add_site(&mut world);
    world.settle();
    world.readable.clear();
    world.delete(&claim_key());
    world.reconcile();
    let failed = json!({"type": "Ready", "status": "False", "reason": "TFExecPlanFailed"});
    super::edits::add_condition(&mut world, "network/0", failed);
    world.edit(&terraform_key("network/0"), |object| {
        object["status"]["observedGeneration"] = object["metadata"]["generation"].clone();
    });
    world.reconcile();
    assert_eq!(world.ready_condition()["reason"], "StageFailed");
    let vars = &world.objects[&terraform_key("network/0")]["spec"]["vars"];
    assert_eq!(vars[0]["value"], "2");
}
