//! Tests that a stage never has objects on two engines, and changes its engine only when it may.

use serde_json::{Value, json};

use super::world::{World, claim_key, identity, parse, terraform_key};
use crate::api::{Engine, labels};
use crate::engine::report::{Failure, Outcome, REPORT_KEY, Report, report_name};
use crate::objects::{Key, Kind};

const OPERATOR: Kind = Kind::Terraform(Engine::TerraformOperator);

fn on_operator(stage: &str) -> Key {
    Key {
        kind: OPERATOR,
        ..terraform_key(stage)
    }
}

fn record_key() -> Key {
    Kind::ClaimRecord.key("", identity().id())
}

fn one_stage(spec: &mut Value) {
    spec["stages"].as_array_mut().unwrap().pop();
    spec["stages"][0]["files"] = json!({"note.txt": "an input Secret holds this"});
    spec.as_object_mut().unwrap().remove("connectionSecret");
}

impl World {
    /// Returns a Ready claim with one stage, whose Composition has just been given the other engine.
    fn changing_engine() -> Self {
        let mut world = Self::ready_with(one_stage);
        world.use_operator();
        world
    }

    fn use_operator(&mut self) {
        self.compose(|spec| {
            one_stage(spec);
            spec["engine"] = "terraform-operator".into();
        });
    }

    fn annotate(&mut self, key: &Key, name: &str, value: &str) {
        self.edit(key, |it| it["metadata"]["annotations"][name] = value.into());
    }

    /// Returns whether the stage has an object on tofu-controller, and on terraform-operator.
    fn objects_by_engine(&self) -> [bool; 2] {
        [terraform_key("network"), on_operator("network")].map(|it| self.objects.contains_key(&it))
    }

    /// Does what a task does when it reports.
    fn report(&mut self, outcome: Outcome) {
        let (key, now) = (on_operator("network"), self.now);
        let meta: kube::core::ObjectMeta = parse(&self.objects[&key]["metadata"]);
        let report = Report::on(&meta).then(meta.generation.unwrap(), outcome, now);
        let data = data_encoding::BASE64.encode(json!(report).to_string().as_bytes());
        let secret = Kind::Secret.key(&key.namespace, &report_name(&key.name));
        self.store(
            &secret,
            json!({"metadata": {"name": secret.name}, "data": {REPORT_KEY: data}}),
        );
    }
}

#[test]
fn a_move_waits_for_consent_and_never_has_two_objects_whatever_crashes() {
    let mut stalled = World::changing_engine();
    stalled.settle();
    assert_eq!(stalled.ready_condition()["reason"], "StateMoved");
    assert_eq!(stalled.objects_by_engine(), [true, false]);
    stalled.annotate(&record_key(), labels::STATE_MOVED, "true");
    let inputs = Kind::Secret.key(
        "runners",
        &format!("{}-inputs-1", terraform_key("network").name),
    );

    for writes in 0..8 {
        let mut world = stalled.clone();
        world.crash_after = Some(writes);
        let seen = world.changes.len();
        world.settle();
        let mut exists = [true, false];
        for (_, key, object) in &world.changes[seen..] {
            if let Kind::Terraform(engine) = key.kind {
                exists[usize::from(engine == Engine::TerraformOperator)] = !object.is_null();
                assert_ne!(exists, [true, true], "after {writes} writes");
            }
        }
        assert_eq!(
            world.objects_by_engine(),
            [false, true],
            "after {writes} writes"
        );
        assert_eq!(world.objects[&inputs], stalled.objects[&inputs]);
        assert_eq!(world.journal, ["create network"]);
    }
}

#[test]
fn a_lost_record_is_no_consent() {
    let mut world = World::changing_engine();
    world.objects.remove(&record_key());
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "StateMoved");
    assert_eq!(world.objects_by_engine(), [true, false]);
}

#[test]
fn an_object_that_is_restored_from_before_a_move_is_removed_and_destroys_nothing() {
    for is_deleted in [false, true] {
        let mut world = World::changing_engine();
        let old = world.objects[&terraform_key("network")].clone();
        world.annotate(&record_key(), labels::STATE_MOVED, "true");
        world.settle();
        world.store(&terraform_key("network"), old);
        if is_deleted {
            world.delete(&claim_key());
        }
        world.settle();
        assert_eq!(world.objects_by_engine(), [false, true]);
        assert_eq!(world.journal, ["create network"]);
    }
}

#[test]
fn a_deleted_claim_whose_engine_is_off_keeps_its_record() {
    let mut world = World::changing_engine();
    world.engines = &[Engine::TerraformOperator];
    world.delete(&claim_key());
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "EngineMissing");
    assert_eq!(world.objects_by_engine(), [true, false]);
}

#[test]
fn a_stage_that_was_retained_on_an_engine_that_is_off_is_destroyed_on_the_other() {
    let mut world = World::ready_with(one_stage);
    world.annotate(&claim_key(), labels::DELETION_POLICY, "Retain");
    world.delete(&claim_key());
    world.settle();
    world.use_operator();
    world.engines = &[Engine::TerraformOperator];
    world.annotate(&record_key(), labels::DELETION_POLICY, "Approve");
    world.settle();
    assert_eq!(world.objects_by_engine(), [false, true]);
}

#[test]
fn a_destroy_that_is_no_longer_wanted_is_neither_retried_nor_let_begin() {
    let mut world = World::changing_engine();
    world.annotate(&record_key(), labels::STATE_MOVED, "true");
    world.settle();
    world.delete(&claim_key());
    world.settle();
    // The first failure only has the object repaired.
    for _ in 0..2 {
        world.report(Outcome::Failed(Failure::read("no", false)));
        world.settle();
    }
    assert_eq!(world.ready_condition()["reason"], "StageFailed");

    world.annotate(&claim_key(), labels::DELETION_POLICY, "retian");
    let before = world.objects[&on_operator("network")].clone();
    world.now += k8s_openapi::jiff::SignedDuration::from_hours(1);
    world.settle();
    world.report(Outcome::Applying);
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "InvalidDeletionPolicy");
    assert_eq!(world.objects[&on_operator("network")], before);

    world.annotate(&claim_key(), labels::DELETION_POLICY, "Destroy");
    world.settle();
    assert!(
        world.observed().terraforms[&on_operator("network")]
            .applying_since
            .is_some()
    );
}
