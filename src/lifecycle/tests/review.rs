//! Tests what people see of a plan, the rules on its values, who may approve it, and its history.

use std::time::Duration;

use serde_json::{Value, json};

use super::edits::{
    annotate, approve, approve_as, auto_approve, resize, run_now, settle_approving, wait,
    waiting_plan, with_each_crash, without_database,
};
use super::engine::SECRET;
use super::world::{World, claim_key, terraform_key};
use crate::api::{HistoryAction, PlanCause, PlanResult, Reason, StageReport, Trigger, labels};

fn one_stage(change: impl FnOnce(&mut Value)) -> World {
    World::ready_with(|spec| {
        without_database(spec);
        change(spec);
    })
}

/// Returns the one report that exists.
fn report(world: &World) -> &StageReport {
    assert_eq!(world.reports.len(), 1);
    &world.reports.values().next().unwrap().stages[0]
}

fn triggers(world: &World) -> &[Trigger] {
    &report(world).plan.as_ref().unwrap().triggers
}

/// Makes every plan show this change to one resource, and makes a plan wait.
fn wait_on(world: &mut World, change: &Value) {
    let resource = json!({"address": "t.this", "mode": "managed", "type": "t", "change": change});
    world.extra_plan_fields = json!({"resource_changes": [resource]});
    resize(world, 2);
    world.settle();
}

#[test]
fn a_waiting_plan_has_a_report_until_it_is_applied_and_the_status_has_no_values() {
    let mut world = one_stage(|_| {});
    resize(&mut world, 7777);
    world.settle();
    let attribute = &report(&world).resources[0].attributes[0];
    assert_eq!(
        json!(attribute),
        json!({"path": "size", "before": "1", "after": "7777"})
    );
    assert_eq!(
        report(&world).plan.as_ref().unwrap().id,
        waiting_plan(&world)
    );
    assert!(
        !world.objects[&claim_key()]["status"]
            .to_string()
            .contains("7777")
    );
    settle_approving(&mut world);
    assert!(world.reports.is_empty());
}

#[test]
fn a_plan_names_what_has_changed_since_the_last_apply() {
    let sized = |template: &'static str| {
        move |spec: &mut Value| {
            without_database(spec);
            spec["stages"][0]["vars"]["size"] = template.into();
        }
    };
    let mut world = one_stage(|_| {});
    world.compose(sized("{{ claim.spec.size + 1 }}"));
    world.settle();
    assert_eq!(triggers(&world), [Trigger::Revision]);
    resize(&mut world, 5);
    world.settle();
    assert_eq!(triggers(&world), [Trigger::Edit, Trigger::Revision]);
    settle_approving(&mut world);

    // A revision that leaves the stage alone is no cause of its next plan.
    world.compose(|spec| {
        sized("{{ claim.spec.size + 1 }}")(spec);
        spec["status"] = json!({"note": "new"});
    });
    world.settle();
    resize(&mut world, 6);
    world.settle();
    assert_eq!(triggers(&world), [Trigger::Edit]);

    let mut world = World::ready();
    resize(&mut world, 2);
    world.settle();
    let plan = waiting_plan(&world).unwrap();
    approve(&mut world, &plan);
    world.settle();
    assert_eq!(
        (report(&world).stage.as_str(), triggers(&world)),
        ("database", &[Trigger::Read][..])
    );
}

#[test]
fn a_copy_of_a_marked_value_is_hidden_though_claimform_never_knew_it() {
    let mut world = one_stage(|_| {});
    let old = format!("{SECRET}-from-before");
    let change = json!({
        "actions": ["delete", "create"],
        "before": {"input": old, "echo": format!("is {old}!"), "keyed": {&old: 1}},
        "after": {"input": "new-value", "echo": "plain"},
        "before_sensitive": {"input": true},
    });
    wait_on(&mut world, &change);
    assert_eq!(
        json!(report(&world).resources[0].attributes),
        json!([
            {"path": "echo", "before": "\"is ***!\"", "after": "\"plain\""},
            {"path": "input", "before": "(sensitive)", "after": "(sensitive)"},
            {"path": "keyed.***", "before": "1"},
        ])
    );
}

#[test]
fn only_attribute_names_are_shown_where_a_secret_feeds_an_unmarked_variable() {
    let mut world = World::composed(|spec| {
        without_database(spec);
        spec["reads"] = json!({"login": {"apiVersion": "v1", "kind": "Secret", "name": "login"}});
        spec["stages"][0]["module"] = "part".into();
        spec["stages"][0]["vars"]["password"] = "{{ reads.login.data.password }}".into();
    });
    world.set_password("hunter2");
    world.settle();
    let after = json!({"tags": {"2RETNUH": "2RETNUH", "b": 1}});
    wait_on(
        &mut world,
        &json!({"actions": ["delete", "create"], "before": {}, "after": after}),
    );
    assert_eq!(
        json!(report(&world).resources[0].attributes),
        json!([{"path": "tags"}])
    );
    assert!(
        report(&world)
            .withheld
            .as_ref()
            .unwrap()
            .contains("does not mark sensitive")
    );
}

#[test]
fn a_report_stays_small_however_large_its_plan_is() {
    let mut world = one_stage(|_| {});
    let change = json!({"actions": ["delete"], "before": {"text": "\"".repeat(300)}});
    let resource =
        |n| json!({"address": format!("t.r{n}"), "mode": "managed", "type": "t", "change": change});
    world.extra_plan_fields =
        json!({"resource_changes": (0..2500).map(resource).collect::<Value>()});
    resize(&mut world, 2);
    world.settle();
    let (report, bytes) = (report(&world), json!(world.reports).to_string().len());
    assert!(bytes < 600 << 10, "{bytes}");
    assert_eq!(
        report.resources.len() + report.plan.as_ref().unwrap().omitted.unwrap(),
        2500
    );
    assert_eq!(
        (
            report.resources[0].attributes.len(),
            report.resources.last().unwrap().omitted
        ),
        (1, Some(1))
    );
}

#[test]
fn a_rule_sees_the_values_that_change() {
    let mut world = one_stage(|spec| {
        spec["autoApprove"] = "plan.changes.all(c, c.before == null || c.after > c.before)".into();
    });
    resize(&mut world, 5);
    assert_eq!(settle_approving(&mut world), 0);
    resize(&mut world, 3);
    assert_eq!(settle_approving(&mut world), 1);
}

#[test]
fn a_denied_plan_is_applied_neither_by_an_approval_nor_by_auto_approve_true() {
    let mut world = one_stage(|spec| {
        auto_approve(spec);
        let when = "plan.changes.exists(c, c.action == 'replace' && c.after > 100)";
        spec["deny"] = json!([{"when": when, "message": "ask us first"}]);
    });
    resize(&mut world, 7777);
    world.settle();
    let key = terraform_key("network");
    let plan = world
        .stored_plan(&key, &world.observed().terraforms[&key])
        .0
        .id;
    approve(&mut world, &plan);
    world.settle();
    let ready = world.ready_condition();
    assert_eq!(ready["reason"], "PlanDenied");
    assert!(
        ready["message"]
            .as_str()
            .unwrap()
            .contains("denies: ask us first"),
        "{ready}"
    );
    assert_eq!(
        (waiting_plan(&world), report(&world).result),
        (None, PlanResult::Denied)
    );
    assert_eq!(world.journal, ["create network"]);
    resize(&mut world, 50);
    assert_eq!(settle_approving(&mut world), 0);
    assert_eq!(world.journal.len(), 3);
}

#[test]
fn a_deny_rule_that_fails_denies_and_quotes_no_value() {
    let when = "plan.changes.exists(c, c.action == 'replace' && c.after + 'x' == 'y')";
    let mut world = one_stage(|spec| spec["deny"] = json!([{"when": when, "message": "no"}]));
    resize(&mut world, 7777);
    world.settle();
    let message = world.ready_condition()["message"].as_str().unwrap();
    assert!(
        message.contains("spec.deny[0].when fails on it") && !message.contains("7777"),
        "{message}"
    );
    assert_eq!(world.ready_condition()["reason"], "PlanDenied");
}

#[test]
fn two_required_approvals_take_two_different_names() {
    let mut world = one_stage(|spec| spec["requiredApprovals"] = 2.into());
    resize(&mut world, 2);
    world.settle();
    let plan = waiting_plan(&world).unwrap();
    approve(&mut world, &plan);
    for name in ["first", "again"] {
        approve_as(
            &mut world,
            name,
            &json!({"plan": plan, "approver": "alice"}),
        );
    }
    approve_as(
        &mut world,
        "late",
        &json!({"plan": plan, "approver": "carol", "expiresAt": "2020-01-01T00:00:00Z"}),
    );
    world.settle();
    let status = &world.objects[&claim_key()]["status"]["claimform"]["stages"][0];
    assert_eq!(
        status["plan"]["approvals"],
        json!({"given": 1, "required": 2})
    );
    assert_eq!(world.journal.len(), 1);
    approve_as(
        &mut world,
        "second",
        &json!({"plan": plan, "approver": "bob", "comment": "fine"}),
    );
    world.settle();
    assert_eq!(world.journal.len(), 3);
    let approvals = json!(world.history.entries[1].approvals);
    assert_eq!(
        approvals,
        json!([{"approver": "alice"}, {"approver": "bob", "comment": "fine"}, {}])
    );
}

#[test]
fn the_history_has_each_apply_and_the_destroy_once_wherever_the_controller_crashes() {
    let play = |crash_after| {
        let mut world = World::composed(without_database);
        world.crash_after = crash_after;
        world.settle();
        resize(&mut world, 2);
        settle_approving(&mut world);
        world.delete(&claim_key());
        world.settle();
        world
    };
    let worlds = with_each_crash(play, |world| world.crash_after.is_none());
    assert!(worlds.len() > 15);
    for world in worlds {
        let entries = world.history.entries.iter();
        let entries = entries.map(|it| {
            (
                it.action,
                it.plan.as_ref().map(|it| it.cause),
                it.approvals.len(),
                it.succeeded,
            )
        });
        assert_eq!(
            entries.collect::<Vec<_>>(),
            [
                (HistoryAction::Apply, Some(PlanCause::Create), 0, Some(true)),
                (HistoryAction::Apply, Some(PlanCause::Update), 1, Some(true)),
                (HistoryAction::Destroy, None, 0, Some(true)),
            ]
        );
    }
}

#[test]
fn the_history_has_applies_that_claimform_did_not_judge_failures_and_retentions() {
    let mut world = one_stage(auto_approve);
    wait(&mut world, Duration::from_mins(1));
    resize(&mut world, 2);
    world.settle();
    run_now(&mut world);
    let causes = world.history.entries.iter().map(|it| json!(it.plan));
    assert_eq!(
        causes.collect::<Value>(),
        json!([{"cause": "create"}, {"cause": "update", "triggers": ["edit"]}])
    );

    let mut world = one_stage(|_| {});
    world.engine.cloud.failing_applies = 1;
    resize(&mut world, 2);
    settle_approving(&mut world);
    annotate(&mut world, labels::DELETION_POLICY, "Retain".into());
    world.delete(&claim_key());
    world.settle();
    assert_eq!(world.history.entries[1].succeeded, Some(false));
    assert_eq!(
        world.history.entries.last().unwrap().action,
        HistoryAction::Retain
    );
}

#[test]
fn a_waiting_plan_a_failure_and_drift_each_notify_once() {
    let mut world = one_stage(|spec| spec["autoApprove"] = "plan.cause == 'create'".into());
    resize(&mut world, 2);
    settle_approving(&mut world);
    world.engine.cloud.perpetual_diff = true;
    run_now(&mut world);
    world.engine.cloud.failing_plans = 3;
    resize(&mut world, 3);
    world.settle();
    wait(&mut world, Duration::from_secs(20));
    let reasons: Vec<_> = world.notifications.iter().map(|it| it.reason).collect();
    assert_eq!(
        reasons,
        [
            Reason::AwaitingApproval,
            Reason::Drifted,
            Reason::StageFailed
        ]
    );
    assert_eq!(
        world.notifications[0].text,
        "Store shop/orders has a plan of the stage network that waits for approval: 1 to add, 0 to change, 1 to destroy."
    );
}
