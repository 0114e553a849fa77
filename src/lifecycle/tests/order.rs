//! Writes that must not share a step, because a refusal of one would leave the other half done.

use serde_json::{Value, json};

use super::edits::{add_condition, auto_approve, resize};
use super::readers::{read, reading_a};
use super::world::{World, claim_key, terraform_key};
use crate::objects::{Kind, Verb};

#[test]
fn a_stage_is_not_armed_until_the_connection_secret_has_stopped_pointing_at_it() {
    let mut world = World::ready_with(auto_approve);
    world.compose(|spec| {
        auto_approve(spec);
        spec["stages"].as_array_mut().unwrap().pop();
        spec["connectionSecret"]["data"] = json!({"size": "{{ stages.network.outputs.size }}0"});
    });
    let writes = world.writes_from(world.observed());
    let kinds: Vec<_> = writes.iter().map(|write| write.key.kind).collect();
    assert_eq!(kinds, [Kind::Secret, Kind::Claim]);
    assert_eq!(
        writes[1].body["status"]["conditions"][0]["reason"],
        "Deleting"
    );
    world.settle();
    assert_eq!(world.journal[2..], ["destroy database"]);
}

#[test]
fn a_claim_stays_on_record_as_read_until_the_connection_secret_is_written() {
    let mut world = reading_a();
    read(&mut world, "b");
    let secret = Kind::Secret.key("shop", "orders-store");
    world.objects.remove(&secret);
    let edited_at = world.changes.len();
    world.settle();
    let changes = || world.changes[edited_at..].iter();
    let is_released = |record: &Value| {
        record["spec"]["claimsRead"]
            .as_array()
            .is_some_and(|it| it.len() == 1)
    };
    let released = changes().position(|(_, _, object)| is_released(object));
    assert!(changes().position(|(_, key, _)| *key == secret).unwrap() < released.unwrap());
}

#[test]
fn an_interrupted_apply_is_saved_ahead_of_any_other_change_to_the_record() {
    let mut world = World::ready();
    super::edits::run_now(&mut world);
    world.compose(|spec| spec["deletionPolicy"] = "Retain".into());
    resize(&mut world, 2);
    add_condition(
        &mut world,
        "network",
        json!({"type": "Apply", "status": "Unknown"}),
    );
    let writes = world.writes_from(world.observed());
    let saved = writes.iter().take(2).map(|write| {
        let stage = &write.body["spec"]["stages"][0];
        json!([stage["applyInterrupted"], stage["deletionPolicy"]])
    });
    assert_eq!(
        saved.collect::<Value>(),
        json!([[true, "Destroy"], [true, "Retain"]])
    );
}

#[test]
fn an_object_that_was_edited_by_hand_is_repaired_and_deleted_in_one_step() {
    let mut world = World::ready();
    world.edit(&terraform_key("database"), |it| {
        it["spec"]["workspace"] = "theirs".into();
    });
    world.delete(&claim_key());
    let writes = world.writes_from(world.observed());
    let verbs: Vec<_> = writes.iter().map(|write| write.verb).collect();
    assert_eq!(
        verbs,
        [
            Verb::Replace,
            Verb::Replace,
            Verb::Delete,
            Verb::ReplaceStatus
        ]
    );
    assert_eq!(writes[0].body["spec"]["workspace"], Value::Null);
}
