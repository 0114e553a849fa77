//! Tests when a stage is checked for drift, and what its claim shows of that.

use std::time::Duration;

use serde_json::{Value, json};

use super::edits::{annotate, auto_approve, record, wait, without_database};
use super::world::{World, claim_key, terraform_key};
use crate::api::labels;
use crate::engine::Activity;
use crate::lifecycle::RetryState;

const HOUR: Duration = Duration::from_hours(1);

/// Returns a Ready claim with one stage, for each way in which an object can be written.
fn each_mode() -> [World; 3] {
    let gated = World::ready_with(without_database);
    let (mut automatic, mut observing) = (World::new(), gated.clone());
    automatic.compose(|spec| {
        without_database(spec);
        auto_approve(spec);
    });
    observing.compose(|spec| {
        without_database(spec);
        spec["stages"][0]["observeOnly"] = true.into();
    });
    [gated, automatic, observing].map(|mut world| {
        world.settle();
        world.runs = 0;
        world
    })
}

fn last_checked_at(world: &World) -> &Value {
    &world.objects[&claim_key()]["status"]["claimform"]["stages"][0]["lastCheckedAt"]
}

#[test]
fn a_stage_is_checked_once_in_each_interval_and_its_claim_says_when() {
    for mut world in each_mode() {
        assert_eq!(last_checked_at(&world), "2030-01-01T00:00:00Z");
        wait(&mut world, Duration::from_mins(53));
        assert_eq!(world.runs, 0);
        wait(&mut world, Duration::from_mins(7));
        wait(&mut world, HOUR);
        assert_eq!(world.runs, 2);
        assert_eq!(last_checked_at(&world), "2030-01-01T02:00:00Z");
        assert_eq!(world.events, ["Ready"].repeat(world.events.len()));
    }
}

#[test]
fn no_check_starts_before_its_turn_or_while_the_claim_is_paused() {
    for mut world in each_mode() {
        world.has_drift_turn = false;
        wait(&mut world, HOUR * 23);
        annotate(&mut world, labels::PAUSED, "true".into());
        world.has_drift_turn = true;
        world.settle();
        assert_eq!(world.runs, 0);
        annotate(&mut world, labels::PAUSED, Value::Null);
        world.settle();
        assert_eq!(world.runs, 1);
    }
}

#[test]
fn an_object_that_applies_its_own_plans_runs_daily_without_the_controller() {
    let [_, mut automatic, _] = each_mode();
    automatic.now += HOUR * 24;
    automatic.run_terraform();
    assert_eq!(automatic.runs, 1);
}

#[test]
fn a_request_that_the_engine_has_dropped_shows_and_is_made_again_after_five_minutes() {
    let [_, mut world, _] = each_mode();
    world.now += HOUR;
    world.reconcile();
    world.edit(&terraform_key("network"), |object| {
        let request = object["metadata"]["annotations"][labels::REQUESTED_AT].clone();
        object["status"]["lastHandledReconcileAt"] = request;
    });
    let starting = json!({
        "type": "Ready", "status": "Unknown", "reason": "Progressing",
        "message": "Reconciliation in progress", "lastTransitionTime": world.now,
    });
    super::edits::add_condition(&mut world, "network", starting);
    wait(&mut world, Duration::from_mins(1));
    assert_eq!(world.ready_condition()["reason"], "RunnerFailed");
    let activity = world.observed().terraforms[&terraform_key("network")].activity();
    assert_eq!((world.runs, activity), (0, Activity::Idle));
    wait(&mut world, Duration::from_mins(4));
    assert_eq!(world.runs, 1);
}

#[test]
fn an_object_on_the_engines_timer_comes_under_the_budget_with_its_next_check_and_no_sooner() {
    for mut world in each_mode() {
        super::edits::run_now(&mut world);
        let object = world.objects.get_mut(&terraform_key("network")).unwrap();
        object["metadata"]["annotations"]
            .as_object_mut()
            .unwrap()
            .remove(labels::INTERVAL);
        object["spec"]["interval"] = "1h".into();
        object["spec"]
            .as_object_mut()
            .unwrap()
            .remove("backendConfig");
        let (runs, before) = (world.runs, record(&world).clone());
        assert!(world.writes_from(world.observed()).is_empty());
        wait(&mut world, Duration::from_millis(3_599_999));
        let spec = &world.objects[&terraform_key("network")]["spec"];
        assert_eq!((world.runs - runs, &spec["interval"]), (1, &json!("24h")));
        // The backend that is spelt out for its label is still the default one.
        assert_eq!(spec["backendConfig"]["labels"]["tfstate"], "claimform");
        assert_eq!(*record(&world), before);
        assert_eq!(world.ready_condition()["reason"], "Ready");
    }
}

#[test]
fn a_health_check_that_fails_after_the_apply_has_ended_is_followed_up() {
    let [mut world, ..] = each_mode();
    let object = world.objects.get_mut(&terraform_key("network")).unwrap();
    object["spec"]["healthChecks"] = json!([{"name": "port"}]);
    let failed = json!({"type": "HealthCheck", "status": "False"});
    object["status"]["conditions"]
        .as_array_mut()
        .unwrap()
        .push(failed);
    world.settle();
    assert_eq!(world.ready_condition()["reason"], "StageFailed");
    // The engine tries it again only after the interval in the spec.
    let runs = world.runs;
    wait(&mut world, HOUR);
    assert_eq!(world.runs, runs + 1);
}

#[test]
fn no_check_is_asked_for_while_a_run_is_queued_or_under_way() {
    let [_, mut world, _] = each_mode();
    world.now += HOUR;
    for _ in 0..2 {
        // The first check also rewrites the object, and the second is only an annotation.
        world.reconcile();
        let asked = world.version;
        world.now += HOUR;
        world.reconcile();
        assert_eq!(world.version, asked);
        world.settle();
        world.now += HOUR;
    }
    assert_eq!(world.runs, 2);
}

#[test]
fn a_check_whose_write_fails_keeps_its_turn_so_that_the_delay_grows() {
    let ([mut world, ..], mut retry) = (each_mode(), RetryState::default());
    world.now += HOUR;
    for failures in 1..=3 {
        assert_eq!(world.reconcile_failing(&mut retry), 1);
        assert_eq!(retry.failures, failures);
        world.has_drift_turn = false;
    }
}
