//! Tests previews of one claim, and the approvals that are given for them in advance.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::edits::{
    approve_as, resize, run_now, settle_approving, wait, waiting_plan, with_each_crash,
    without_database,
};
use super::world::{World, claim_key, terraform_key};
use crate::api::{PlanReportSpec, PlanResult};
use crate::lifecycle::preview::{ClaimChange, ClaimPreview, EndedRun, Next};

/// Previews a change. Each plan is taken from a copy of the world in which the change has been made,
/// with these `outputs` as its `output_changes`.
fn preview(world: &World, change: impl Fn(&mut World), outputs: &Value) -> PlanReportSpec {
    let mut merged = world.clone();
    change(&mut merged);
    let (today, mut proposed) = (world.observed(), merged.observed());
    proposed.terraforms.clone_from(&today.terraforms);
    let change = ClaimChange {
        proposed,
        current: Some((today.claim, today.selected)),
    };
    assert!(change.affects_it(world.now).is_ok_and(|it| it));
    let mut preview = ClaimPreview::default();
    loop {
        let requests = match preview.next(&change, world.now).ok().unwrap() {
            Next::Done(report) => return *report,
            Next::Plan(requests) => requests,
        };
        for request in requests {
            merged.settle();
            let key = request.desired.key();
            let terraform = Arc::clone(&merged.observed().terraforms[&key]);
            merged.extra_plan_fields = json!({"output_changes": outputs});
            let plan = Some(merged.stored_plan(&key, &terraform));
            merged.extra_plan_fields = json!({});
            assert!(
                preview
                    .add(
                        &change,
                        &request,
                        Ok(&EndedRun { terraform, plan }),
                        world.now
                    )
                    .is_ok()
            );
            let waiting = waiting_plan(&merged).unwrap();
            approve_as(&mut merged, &waiting, &json!({"plan": waiting}));
        }
    }
}

fn results(report: &PlanReportSpec) -> Vec<(&str, PlanResult)> {
    report
        .stages
        .iter()
        .map(|it| (it.stage.as_str(), it.result))
        .collect()
}

/// Approves every plan of a preview, until a day from the world's start.
fn approve_in_advance(world: &mut World, report: &PlanReportSpec) {
    for plan in report
        .stages
        .iter()
        .map(|it| it.plan.as_ref().unwrap().id.as_ref().unwrap())
    {
        approve_as(
            world,
            plan,
            &json!({"plan": plan, "expiresAt": "2030-01-02T00:00:00Z"}),
        );
    }
}

/// Returns a claim with one stage, whose change to the size 2 has been approved in advance.
fn approved_for_size_two() -> World {
    let mut world = World::ready_with(without_database);
    let report = preview(&world, |it| resize(it, 2), &json!({}));
    approve_in_advance(&mut world, &report);
    world
}

#[test]
fn a_later_stage_is_planned_only_if_the_outputs_that_it_uses_are_known() {
    let world = World::ready();
    let unknown = json!({"after_unknown": true});
    let report = preview(
        &world,
        |it| resize(it, 2),
        &json!({"size": {"after": 2}, "token": unknown}),
    );
    assert_eq!(
        results(&report),
        [
            ("network", PlanResult::NeedsApproval),
            ("database", PlanResult::NotPlanned)
        ]
    );
    assert!(!report.is_complete());

    let outputs = json!({"size": {"after": 2}, "token": {"after": "t"}, "unused": unknown});
    let report = preview(&world, |it| resize(it, 2), &outputs);
    assert_eq!(
        results(&report),
        [
            ("network", PlanResult::NeedsApproval),
            ("database", PlanResult::NeedsApproval)
        ]
    );
}

#[test]
fn a_stage_that_is_dropped_gets_a_destroy_plan_which_can_be_approved_in_advance() {
    let mut world = World::ready();
    let report = preview(&world, |it| it.compose(without_database), &json!({}));
    assert_eq!(results(&report), [("database", PlanResult::NeedsApproval)]);
    approve_in_advance(&mut world, &report);
    world.compose(without_database);
    assert_eq!(settle_approving(&mut world), 0);
    assert_eq!(world.journal[2..], ["destroy database"]);
}

#[test]
fn a_change_that_leaves_the_inputs_alone_affects_no_claim() {
    let mut world = World::ready();
    let today = world.observed();
    world.compose(|spec| spec["status"] = json!({"note": "new"}));
    let change = ClaimChange {
        proposed: world.observed(),
        current: Some((today.claim, today.selected)),
    };
    assert!(change.affects_it(world.now).is_ok_and(|it| !it));
}

#[test]
fn an_approval_in_advance_covers_one_apply_wherever_the_controller_crashes() {
    let play = |crash_after| {
        let mut world = approved_for_size_two();
        world.crash_after = crash_after;
        resize(&mut world, 2);
        world.settle();
        world
    };
    let worlds = with_each_crash(play, |world| world.crash_after.is_none());
    assert!(worlds.len() > 5);
    for mut world in worlds {
        assert_eq!((waiting_plan(&world), world.journal.len()), (None, 3));
        assert!(world.history.entries[1].approvals[0].in_advance);
        resize(&mut world, 1);
        settle_approving(&mut world);
        resize(&mut world, 2);
        assert_eq!(
            settle_approving(&mut world),
            1,
            "the same change again needs a new approval"
        );
    }
}

#[test]
fn an_approval_in_advance_is_tied_to_its_plan_before_that_is_applied() {
    let mut world = approved_for_size_two();
    resize(&mut world, 2);
    world.reconcile();
    world.run_terraform();
    let writes = world.writes_from(world.observed());
    let position =
        |is_it: fn(&Value) -> bool| writes.iter().position(|it| is_it(&it.body)).unwrap();
    assert!(
        position(|it| it["status"]["plan"].is_string())
            < position(|it| it["spec"]["remediation"].is_object())
    );
}

#[test]
fn other_inputs_another_shape_and_an_expired_approval_all_wait() {
    let waits = |before: fn(&mut World), size| {
        let mut world = approved_for_size_two();
        before(&mut world);
        resize(&mut world, size);
        world.settle();
        waiting_plan(&world).is_some()
    };
    assert!(!waits(|_| {}, 2));
    assert!(waits(|_| {}, 3));
    assert!(waits(|world| wait(world, Duration::from_hours(25)), 2));
    let with_a_deletion = |world: &mut World| {
        let change = json!({"actions": ["delete"], "before": {}});
        world.extra_plan_fields = json!({"resource_changes": [{"address": "t.other", "mode": "managed", "type": "t", "change": change}]});
    };
    assert!(waits(with_a_deletion, 2));
}

#[test]
fn an_approval_in_advance_does_not_cover_later_drift_of_the_same_shape() {
    let mut world = World::ready_with(without_database);
    let report = preview(&world, |it| resize(it, 2), &json!({}));
    resize(&mut world, 2);
    settle_approving(&mut world);
    approve_in_advance(&mut world, &report);
    let state = world
        .engine
        .cloud
        .states
        .get_mut(&terraform_key("network").name)
        .unwrap();
    state.resource.as_mut().unwrap().vars["size"] = 9.into();
    run_now(&mut world);
    let plan = &world.objects[&claim_key()]["status"]["claimform"]["stages"][0]["plan"];
    assert_eq!(
        plan["shape"],
        json!(report.stages[0].plan.as_ref().unwrap().shape)
    );
    assert_eq!((&plan["cause"], world.journal.len()), (&json!("drift"), 3));
}

#[test]
fn a_change_that_would_release_a_waiting_plan_shows_that_plan() {
    let mut world = World::ready_with(without_database);
    resize(&mut world, 2);
    world.settle();
    let today = world.observed();
    let terraform = Arc::clone(&today.terraforms[&terraform_key("network")]);
    let plan = Some(world.stored_plan(&terraform.key(), &terraform));
    world.compose(|spec| {
        without_database(spec);
        spec["autoApprove"] = "plan.destroy < 9".into();
    });
    world.selected.as_mut().unwrap().revision = Some("looser".into());
    let change = ClaimChange {
        proposed: world.observed(),
        current: Some((today.claim, today.selected)),
    };
    assert!(change.affects_it(world.now).is_ok_and(|it| it));
    let mut preview = ClaimPreview::default();
    let Ok(Next::Plan(requests)) = preview.next(&change, world.now) else {
        panic!("nothing is planned");
    };
    let run = EndedRun { terraform, plan };
    assert!(
        preview
            .add(&change, &requests[0], Ok(&run), world.now)
            .is_ok()
    );
    let Ok(Next::Done(report)) = preview.next(&change, world.now) else {
        panic!("there is no report");
    };
    assert_eq!(results(&report), [("network", PlanResult::Automatic)]);
}

#[test]
fn a_removal_that_was_approved_in_advance_waits_if_another_change_causes_it() {
    let mut world = World::ready();
    let report = preview(&world, |it| it.compose(without_database), &json!({}));
    approve_in_advance(&mut world, &report);
    world.compose(|spec| spec["stages"][1]["when"] = "claim.spec.size > 5".into());
    world.selected.as_mut().unwrap().revision = Some("other".into());
    assert_eq!(settle_approving(&mut world), 1);
}
