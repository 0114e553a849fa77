//! What people and the engine do to a claim in the tests, and what the tests read back.

use std::time::Duration;

use k8s_openapi::jiff::SignedDuration;
use serde_json::{Value, json};

use super::world::{World, claim_key, identity, terraform_key};
use crate::lifecycle::record::RecordDraft;
use crate::lifecycle::snapshot::Snapshot;
use crate::objects::{Kind, Write};

/// Gives the claim a new size, which replaces its resources.
pub fn resize(world: &mut World, size: u32) {
    world.edit(&claim_key(), |claim| claim["spec"]["size"] = size.into());
}

/// Returns the spec of the claim's record.
pub fn record(world: &World) -> &Value {
    &world.objects[&Kind::ClaimRecord.key("", identity().id())]["spec"]
}

/// Returns the record's stages as a step reads them.
pub fn recorded_stages(world: &World) -> Value {
    let Some(observed) = world.observed_of(&claim_key()) else {
        return record(world)["stages"].clone();
    };
    json!(
        RecordDraft::new(&Snapshot::new(&observed, world.now))
            .spec()
            .stages
    )
}

/// Puts a condition of the present generation at the front of a stage's status. An object that is
/// suspended after its apply has no runs to report on, so it is first asked for one.
pub fn add_condition(world: &mut World, stage: &str, mut condition: Value) {
    if world.observed().terraforms[&terraform_key(stage)].is_at_rest() {
        run_now(world);
    }
    world.edit(&terraform_key(stage), |object| {
        condition["observedGeneration"] = object["metadata"]["generation"].clone();
        object["status"]["conditions"]
            .as_array_mut()
            .unwrap()
            .insert(0, condition);
    });
}

/// Returns the id of the first plan that the claim shows as waiting.
pub fn waiting_plan(world: &World) -> Option<String> {
    let mut stages = world.objects.get(&claim_key())?["status"]["claimform"]["stages"]
        .as_array()?
        .iter();
    stages.find_map(|stage| stage["plan"]["id"].as_str().map(str::to_owned))
}

/// Creates the approval of this plan.
pub fn approve(world: &mut World, plan: &str) {
    approve_as(world, plan, &json!({"plan": plan}));
}

/// Creates an approval with this name and these fields of its spec.
pub fn approve_as(world: &mut World, name: &str, spec: &Value) {
    let mut approval = json!({"metadata": {"namespace": "shop", "name": name}, "spec": spec});
    approval["spec"]["claimRef"] =
        json!({"apiVersion": "example.com/v1", "kind": "Store", "name": "orders"});
    world.apply(&Write::create(
        Kind::PlanApproval.key("shop", name),
        approval,
    ));
}

/// Settles, approving each plan that waits, and returns how many approvals that took.
pub fn settle_approving(world: &mut World) -> usize {
    world.settle();
    let Some(plan) = waiting_plan(world) else {
        return 0;
    };
    approve(world, &plan);
    1 + settle_approving(world)
}

/// Advances the clock by this much, and settles.
pub fn wait(world: &mut World, time: Duration) {
    world.now += SignedDuration::try_from(time).unwrap();
    world.settle();
}

/// Asks for a run of every stage, and settles.
pub fn run_now(world: &mut World) {
    let token = world.version.to_string();
    world.edit(&claim_key(), |claim| {
        claim["metadata"]["annotations"]["reconcile.fluxcd.io/requestedAt"] = token.into();
    });
    world.settle();
}

/// Plays a claim's life with a crash after each of its writes in turn, and returns how each ended.
/// `play` gets the number of writes before the crash.
pub fn with_each_crash<T>(
    play: impl Fn(Option<usize>) -> T,
    has_crashed: impl Fn(&T) -> bool,
) -> Vec<T> {
    let mut results = Vec::new();
    loop {
        let result = play(Some(results.len()));
        if !has_crashed(&result) {
            return results;
        }
        results.push(result);
    }
}

/// Makes the Composition's plans apply without being read.
pub fn auto_approve(spec: &mut Value) {
    spec["autoApprove"] = true.into();
}

/// Leaves only the stage `network` in the Composition.
pub fn without_database(spec: &mut Value) {
    spec["stages"].as_array_mut().unwrap().pop();
    spec["connectionSecret"].take();
}

/// Sets an annotation on the claim, or removes it if `value` is null.
pub fn annotate(world: &mut World, key: &str, value: Value) {
    world.edit(&claim_key(), |claim| {
        let annotations = claim["metadata"]["annotations"].as_object_mut().unwrap();
        match value {
            Value::Null => annotations.remove(key),
            value => annotations.insert(key.to_owned(), value),
        };
    });
}
