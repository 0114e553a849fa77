//! Tests what a claim does and shows when its runner cannot start or finish.

use std::time::Duration;

use k8s_openapi::jiff::SignedDuration;
use serde_json::json;

use super::edits::{add_condition, without_database};
use super::world::{World, terraform_key};
use crate::lifecycle::Entries;
use crate::objects::Write;

fn message(world: &World) -> &str {
    world.ready_condition()["message"].as_str().unwrap()
}

#[test]
fn no_object_is_written_until_its_secret_has_the_key() {
    let mut world = World::composed(|spec| {
        let origin = json!({"secretKeyRef": {"name": "cloud", "key": "token"}});
        let pod = json!({"spec": {"env": [{"name": "TOKEN", "valueFrom": origin}]}});
        spec["terraform"] = json!({"runnerPodTemplate": pod});
    });
    for (entries, cause) in [
        (None, "does not exist"),
        (Some(Entries::new()), "has no key token"),
    ] {
        world
            .prerequisites
            .extend(entries.map(|it| ("cloud".to_owned(), it)));
        world.settle();
        assert_eq!(world.ready_condition()["reason"], "PrerequisiteMissing");
        assert!(message(&world).contains(cause), "{}", message(&world));
        assert!(!world.objects.contains_key(&terraform_key("network")));
        assert_eq!(world.reconcile(), Some(Duration::from_secs(15)));
    }
    let entries = Entries::from([("token".to_owned(), "hunter2".to_owned())]);
    world.prerequisites.insert("cloud".to_owned(), entries);
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "Ready");
}

#[test]
fn a_periodic_run_that_has_lost_its_pod_shows_within_a_minute() {
    let mut world = World::ready_with(without_database);
    let at = format!("{:.0}", world.now);
    for (kind, status) in [("Reconciling", "True"), ("Ready", "Unknown")] {
        let condition = json!({
            "type": kind, "status": status, "reason": "Progressing", "message": "Initializing",
            "lastTransitionTime": at,
        });
        add_condition(&mut world, "network", condition);
    }
    let pod = world.observed().terraforms[&terraform_key("network")]
        .pod_key()
        .unwrap();
    let metadata = json!({"namespace": pod.namespace, "name": pod.name});
    world.apply(&Write::create(pod.clone(), json!({"metadata": metadata})));
    let mut lost = world.clone();
    world.now += SignedDuration::from_mins(5);
    world.reconcile();
    assert_eq!(world.ready_condition()["reason"], "Ready");

    lost.delete(&pod);
    assert_eq!(lost.reconcile(), Some(Duration::from_secs(30)));
    assert_eq!(lost.ready_condition()["reason"], "Ready");
    lost.now += SignedDuration::from_secs(30);
    lost.reconcile();
    assert_eq!(lost.ready_condition()["reason"], "RunnerFailed");
    assert!(message(&lost).contains("has gone"), "{}", message(&lost));
}
