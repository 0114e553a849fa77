//! The order of a claim's writes and stages, and what a stale cache or a crash can do to them.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::SignedDuration;
use serde_json::{Value, json};

use super::edits::{
    add_condition, annotate, auto_approve, record, resize, settle_approving, with_each_crash,
};
use super::engine_driver::outputs_key;
use super::world::{World, claim_key, identity, terraform_key};
use crate::api::labels;
use crate::lifecycle::observed::LastWriteError;
use crate::lifecycle::tests::world::TERRAFORM;
use crate::objects::{Kind, Refusal, Verb, Write};

/// Returns the verb and the kind of each write.
fn summary(writes: &[Write]) -> Vec<(Verb, Kind)> {
    writes
        .iter()
        .map(|write| (write.verb, write.key.kind))
        .collect()
}

#[test]
fn a_crash_after_any_write_changes_nothing_in_the_end() {
    for policy in ["Destroy", "Retain"] {
        let live = |crash_after| {
            let mut world = World::new();
            world.crash_after = crash_after;
            world.compose(|spec| {
                auto_approve(spec);
                spec["deletionPolicy"] = policy.into();
            });
            world.settle();
            resize(&mut world, 2);
            world.settle();
            world.delete(&claim_key());
            world.settle();
            let left = world
                .objects
                .keys()
                .filter(|key| !key.name.ends_with("-outputs"));
            (
                world.crash_after.is_none(),
                world.journal.clone(),
                left.cloned().collect::<Vec<_>>(),
            )
        };
        let undisturbed = live(None);
        assert_eq!(undisturbed.1.len(), if policy == "Destroy" { 8 } else { 6 });
        let crashed = with_each_crash(live, |life| life.0);
        assert!(crashed.len() > 20, "only {} crashes fired", crashed.len());
        for (writes, life) in crashed.iter().enumerate() {
            assert_eq!(*life, undisturbed, "{policy}, after write {writes}");
        }
    }
}

#[test]
fn the_record_says_may_have_applied_before_the_object_exists() {
    let mut world = World::composed(auto_approve);
    world.reconcile();
    assert_eq!(record(&world)["stages"][0]["mayHaveApplied"], Value::Null);
    let shown = &world.objects[&claim_key()]["status"]["claimform"]["stages"][0];
    assert_eq!(
        (&shown["phase"], &shown["resourceRef"]),
        (&json!("Waiting"), &Value::Null)
    );
    world.run_terraform();
    let writes = world.writes_from(world.observed());
    assert_eq!(
        summary(&writes)[..2],
        [
            (Verb::Replace, Kind::ClaimRecord),
            (Verb::Create, TERRAFORM)
        ]
    );
    assert_eq!(writes[0].body["spec"]["stages"][0]["mayHaveApplied"], true);
}

/// Every later release must be able to read the records that are stored today.
#[test]
fn the_records_format_is_frozen() {
    let stage = |name: &str| {
        json!({
            "name": name, "namespace": "runners", "object": identity().stage_object(name),
            "package": "data", "deletionPolicy": "Destroy", "mayHaveApplied": true, "hasResources": true,
        })
    };
    let (world, mut last) = (World::ready(), stage("database"));
    last.as_object_mut().unwrap().remove("hasResources");
    last["firstApplyBy"] = world.objects[&terraform_key("database")]["metadata"]["uid"].clone();
    assert_eq!(
        *record(&world),
        json!({
            "clusterName": "local",
            "claim": {"group": "example.com", "kind": "Store", "namespace": "shop", "name": "orders"},
            "composition": "store",
            "standing": "Claimed",
            "stages": [stage("network"), last],
        })
    );
}

#[test]
fn an_old_copy_of_a_deleted_claim_destroys_nothing() {
    let world = World::ready();
    let mut earlier = world.clone();
    earlier.delete(&claim_key());
    let mut view = world.observed();
    view.claim = earlier.observed().claim;
    assert_eq!(summary(&world.writes_from(view)), []);
}

#[test]
fn old_outputs_beside_a_new_status_are_not_passed_on() {
    let mut world = World::ready_with(auto_approve);
    let outputs = outputs_key(&terraform_key("network"));
    let old = Arc::clone(&world.observed().secrets[&outputs]);
    resize(&mut world, 2);
    world.reconcile();
    world.run_terraform();

    let mut view = world.observed();
    view.secrets.insert(outputs, old);
    let writes = world.writes_from(view);
    // The first write is the input Secret, with the new network's token.
    assert_eq!(
        writes[1].body["spec"]["vars"],
        json!([{"name": "size", "value": 2}])
    );
    let status = writes.iter().find(|it| it.verb == Verb::ReplaceStatus);
    assert_eq!(
        status.unwrap().body["status"]["conditions"][0]["status"],
        "False"
    );
}

#[test]
fn a_stage_waits_for_those_that_it_depends_on() {
    let mut world = World::composed(|spec| {
        spec["stages"][0]["dependsOn"] = json!(["database"]);
        spec["stages"][1]["vars"] = json!({"size": 1});
    });
    world.reconcile();
    world.run_terraform();
    world.reconcile();
    assert!(!world.objects.contains_key(&terraform_key("network")));
    world.settle();
    world.delete(&claim_key());
    world.settle();
    assert_eq!(
        world.journal,
        [
            "create database",
            "create network",
            "destroy network",
            "destroy database"
        ]
    );
}

#[test]
fn a_removed_stage_goes_only_once_the_rest_are_ready() {
    let mut world = World::ready_with(auto_approve);
    world.compose(|spec| {
        // With no approval to wait for, only the order of the stages holds the destroy back.
        auto_approve(spec);
        spec["stages"].as_array_mut().unwrap().remove(0);
        spec["stages"][0]["vars"] = json!({"size": 5});
    });
    world.reconcile();
    assert_eq!(
        world.objects[&terraform_key("network")]["metadata"]["deletionTimestamp"],
        Value::Null
    );
    world.settle();
    assert_eq!(
        world.journal[2..],
        ["destroy database", "create database", "destroy network"]
    );
    assert_eq!(record(&world)["stages"].as_array().unwrap().len(), 1);
}

#[test]
fn a_silent_stage_says_so_when_its_time_is_up() {
    let mut world = World::ready();
    resize(&mut world, 2);
    assert_eq!(world.reconcile(), Some(Duration::from_mins(10)));
    assert_eq!(world.ready_condition()["reason"], "Progressing");

    world.now += SignedDuration::from_mins(10);
    assert_eq!(world.reconcile(), None);
    assert_eq!(world.ready_condition()["reason"], "NoProgress");
    let message = world.ready_condition()["message"].as_str().unwrap();
    assert!(
        message.contains("since 2030-01-01T00:00:00Z") && message.contains("check tofu-controller"),
        "{message}"
    );
}

#[test]
fn a_ready_claim_sets_no_timer() {
    assert_eq!(World::ready_with(auto_approve).reconcile(), None);
}

#[test]
fn a_locked_state_says_how_to_release_it() {
    let mut world = World::ready();
    add_condition(
        &mut world,
        "network",
        json!({"type": "Ready", "status": "False", "reason": "TFExecPlanFailed"}),
    );
    add_condition(
        &mut world,
        "network",
        json!({"type": "StateLocked", "status": "True"}),
    );
    world.edit(&terraform_key("network"), |object| {
        object["status"]["lock"]["pending"] = "lock-7".into();
    });
    world.reconcile();
    assert_eq!(world.ready_condition()["reason"], "StateLocked");
    let message = world.ready_condition()["message"].as_str().unwrap();
    assert!(
        message.ends_with("claimform unlock -n shop store.example.com/orders"),
        "{message}"
    );
    let shown = &world.objects[&claim_key()]["status"]["claimform"]["stages"][0];
    assert_eq!(shown["lock"]["id"], "lock-7");
}

#[test]
fn a_retained_stage_needs_no_runner_but_lets_an_apply_end() {
    let mut world = World::ready();
    world.compose(|spec| spec["deletionPolicy"] = "Retain".into());
    let applying =
        json!({"type": "Apply", "status": "Unknown", "lastTransitionTime": world.now.to_string()});
    add_condition(&mut world, "database", applying);
    world.delete(&claim_key());
    assert_eq!(world.reconcile(), Some(Duration::from_hours(1)));
    assert!(world.objects.contains_key(&terraform_key("database")));

    world.now += SignedDuration::from_hours(1);
    world.reconcile();
    assert!(
        !world
            .objects
            .keys()
            .any(|key| matches!(key.kind, Kind::Claim | Kind::Terraform(_)))
    );
    assert_eq!(record(&world)["standing"], "Retained");
    assert_eq!(record(&world)["stages"][1]["applyInterrupted"], true);
}

#[test]
fn a_refused_first_run_does_not_tie_a_stage_to_its_state_location() {
    let mut world = World::composed(auto_approve);
    world.reconcile();
    world.run_terraform();
    let writes = world.writes_from(world.observed());
    world.apply(&writes[0]);
    assert!(writes[1].body["metadata"]["annotations"][labels::FIRST_RUN_OF].is_string());
    world.last_write_error = Some(LastWriteError {
        refusal: Some(Refusal {
            message: "unknown field".into(),
            lasting: true,
        }),
        first_runs_not_made: vec![writes[1].key.clone()],
    });
    world.reconcile();
    assert_eq!(world.ready_condition()["reason"], "WriteRefused");

    world.last_write_error = None;
    world.compose(|spec| spec["runnerNamespace"] = "elsewhere".into());
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "Ready");
}

#[test]
fn a_restored_claim_settles_without_rebuilding() {
    let mut world = World::ready();
    resize(&mut world, 2);
    settle_approving(&mut world);
    let journal = world.journal.clone();
    world.restore();
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "Ready");
    assert_eq!(world.journal, journal);
}

#[test]
fn only_a_write_that_keeps_the_claim_or_stops_an_object_is_protective() {
    type Edit = fn(&mut World);
    let cases: [(&str, Edit, bool); 5] = [
        (
            "suspend",
            |it| {
                super::edits::run_now(it);
                annotate(it, labels::PAUSED, "true".into());
            },
            true,
        ),
        (
            "add the finalizer",
            |it| {
                it.edit(&claim_key(), |claim| {
                    claim["metadata"]["finalizers"] = json!([]);
                });
            },
            true,
        ),
        (
            "record the UID",
            |it| annotate(it, labels::HELD_AS, Value::Null),
            false,
        ),
        ("arm a destroy", |it| it.delete(&claim_key()), false),
        (
            "cancel a destroy",
            |it| {
                it.delete(&claim_key());
                it.reconcile();
                annotate(it, labels::DELETION_POLICY, "Retain".into());
            },
            true,
        ),
    ];
    for (name, edit, is_protective) in cases {
        let mut world = World::ready();
        edit(&mut world);
        let writes = world.writes_from(world.observed());
        let patch = writes.iter().find(|it| it.verb == Verb::MergePatch);
        assert_eq!(patch.unwrap().is_protective, is_protective, "{name}");
    }
}

#[test]
fn a_destroy_is_enabled_then_recorded_then_started() {
    let mut world = World::ready();
    world.delete(&claim_key());
    let expected = [
        (Verb::MergePatch, TERRAFORM),
        (Verb::Replace, Kind::ClaimRecord),
        (Verb::Delete, TERRAFORM),
        (Verb::MergePatch, TERRAFORM),
        (Verb::ReplaceStatus, Kind::Claim),
    ];
    assert_eq!(summary(&world.writes_from(world.observed())), expected);
}

#[test]
fn a_status_with_an_unknown_phase_is_put_back_as_it_was() {
    let mut world = World::ready();
    let status = world.objects[&claim_key()]["status"].clone();
    world.now += SignedDuration::from_mins(1);
    world.edit(&claim_key(), |claim| {
        claim["status"]["claimform"]["stages"][0]["phase"] = "Forged".into();
    });
    world.reconcile();
    assert_eq!(world.objects[&claim_key()]["status"], status);
}
