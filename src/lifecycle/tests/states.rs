//! The transitions between a stage's states, as a table.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;
use strum::VariantNames;

use super::edits::{
    add_condition, annotate, auto_approve, resize, run_now, settle_approving, wait,
    without_database,
};
use super::readers::{ORDERS, add_reader};
use super::world::{World, claim_key, identity, terraform_key};
use crate::api::labels;
use crate::lifecycle::stage::StageState;
use crate::lifecycle::tests::world::TERRAFORM;
use crate::objects::Kind;

/// What happens to a claim, and the states that its stage `database` goes through because of it.
struct Case {
    name: &'static str,
    before: fn() -> World,
    event: fn(&mut World),
    states: &'static str,
}

const CASES: &[Case] = &[
    Case {
        name: "a new claim",
        before: || World::composed(|spec| spec["stages"][1]["vars"] = json!({"size": 1})),
        event: |_| {},
        states: "WaitingForSource Absent Planning Approved Applying ApplyEnded Applied",
    },
    Case {
        name: "a new claim under autoApprove: true",
        before: || World::composed(auto_approve),
        event: |_| {},
        states: "Absent Planning Applied",
    },
    Case {
        name: "an edit that replaces, and is approved",
        before: World::ready,
        event: |world| {
            resize(world, 2);
            settle_approving(world);
        },
        states: "Applied Outdated Planning AwaitingApproval Approved Applying ApplyEnded Applied",
    },
    Case {
        name: "an edit that is denied, and undone",
        before: || {
            World::ready_with(|spec| {
                let when = "stage.name == 'database' && plan.destroy > 0";
                spec["deny"] = json!([{"when": when, "message": "no"}]);
            })
        },
        event: |world| {
            resize(world, 2);
            settle_approving(world);
            resize(world, 1);
            settle_approving(world);
        },
        states: "Applied Outdated Planning Denied Outdated Planning Approved Applying ApplyEnded Applied",
    },
    Case {
        name: "a request for a run",
        before: World::ready,
        event: run_now,
        states: "Applied NeedsRun Planning Applied",
    },
    Case {
        name: "an apply that fails once",
        before: World::ready,
        event: |world| {
            world.engine.cloud.failing_applies = 1;
            world.compose(|spec| spec["stages"][1]["vars"]["token"] = "new".into());
            world.settle();
            wait(world, Duration::from_mins(1));
        },
        states: "Applied Outdated Planning Approved Applying ApplyEnded Planning WaitingToRetry \
                 Approved Applying ApplyEnded Applied",
    },
    Case {
        name: "a plan that fails once",
        before: World::ready,
        event: |world| {
            world.engine.cloud.failing_plans = 1;
            world.compose(|spec| spec["stages"][1]["vars"]["token"] = "new".into());
            world.settle();
            wait(world, Duration::from_mins(1));
        },
        states: "Applied Outdated Planning Failed Approved Applying ApplyEnded Applied",
    },
    Case {
        name: "a lock that is released",
        before: World::ready,
        event: |world| {
            add_condition(
                world,
                "database",
                json!({"type": "Ready", "status": "False"}),
            );
            add_condition(
                world,
                "database",
                json!({"type": "StateLocked", "status": "True"}),
            );
            world.edit(&terraform_key("database"), |it| {
                it["status"]["lock"]["pending"] = "l".into();
            });
            world.edit(&Kind::ClaimRecord.key("", identity().id()), |record| {
                record["metadata"]["annotations"][labels::UNLOCK] = "l".into();
            });
        },
        states: "Applied NeedsRun Planning Applied Failed Unlocking Outdated Planning Applied",
    },
    Case {
        name: "a lost state",
        before: World::ready,
        event: |world| {
            world
                .engine
                .cloud
                .states
                .remove(&terraform_key("database").name);
            run_now(world);
        },
        states: "Applied NeedsRun Planning StateMissing",
    },
    Case {
        name: "an object that is deleted by hand",
        before: World::ready,
        event: |world| world.delete(&terraform_key("database")),
        states: "Applied Retaining Absent Planning NoChanges Applied",
    },
    Case {
        name: "an object that applies its own plans, and is deleted by hand",
        before: || World::ready_with(auto_approve),
        event: |world| world.delete(&terraform_key("database")),
        states: "Applied Terminating Absent Planning Outdated Planning Applied",
    },
    Case {
        name: "a stage that is made to observe",
        before: World::ready,
        event: |world| world.compose(|spec| spec["stages"][1]["observeOnly"] = true.into()),
        states: "Applied Outdated Observing",
    },
    Case {
        name: "a stage that is removed, with approval",
        before: World::ready,
        event: |world| {
            world.compose(without_database);
            settle_approving(world);
        },
        states: "Applied NeedsDestroyPlan Planning AwaitingApproval Approved Applying \
                 ApplyEnded ReadyToDestroy Destroying Gone",
    },
    Case {
        name: "a deleted claim",
        before: World::ready,
        event: |world| world.delete(&claim_key()),
        states: "Applied ReadyToDestroy Destroying Gone",
    },
    Case {
        name: "a deleted claim that is retained",
        before: || World::ready_with(|spec| spec["deletionPolicy"] = "Retain".into()),
        event: |world| world.delete(&claim_key()),
        states: "Applied Retaining Retained",
    },
    Case {
        name: "a deleted claim whose destroy is cancelled",
        before: World::ready,
        event: |world| {
            world.delete(&claim_key());
            world.reconcile();
            annotate(world, labels::DELETION_POLICY, "Retain".into());
        },
        states: "Applied ReadyToDestroy Destroying Retaining Retained",
    },
    Case {
        name: "a deleted claim that another still reads",
        before: World::ready,
        event: |world| {
            add_reader(world, "shop/web", &[ORDERS]);
            world.delete(&claim_key());
            world.settle();
            world.other_records.clear();
        },
        states: "Applied InUse ReadyToDestroy Destroying Gone",
    },
    Case {
        name: "a deleted claim whose deletion policy is misspelt at first",
        before: World::ready,
        event: |world| {
            annotate(world, labels::DELETION_POLICY, "retain".into());
            world.delete(&claim_key());
            world.settle();
            annotate(world, labels::DELETION_POLICY, "Retain".into());
        },
        states: "Applied Blocked Retaining Retained",
    },
    Case {
        name: "a deleted claim whose objects have all gone",
        before: World::ready,
        event: |world| {
            world.objects.retain(|key, _| key.kind != TERRAFORM);
            world.delete(&claim_key());
        },
        states: "Applied WaitingForOutputs NeedsRepair ReadyToDestroy Destroying Gone",
    },
];

#[test]
fn each_event_takes_a_stage_through_the_expected_states() {
    let mut wrong = Vec::new();
    for case in CASES {
        let mut world = (case.before)();
        let earlier = world.stage_states.entry("database".to_owned()).or_default();
        earlier.drain(..earlier.len().saturating_sub(1));
        (case.event)(&mut world);
        world.settle();
        let states = world.stage_states["database"].join(" ");
        if states != case.states {
            wrong.push(format!("{}: {states}", case.name));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_table_reaches_every_state() {
    let reached: BTreeSet<_> = CASES.iter().flat_map(|it| it.states.split(' ')).collect();
    assert_eq!(reached, StageState::VARIANTS.iter().copied().collect());
}

#[test]
fn the_docs_describe_every_state_and_draw_the_transitions_of_the_table() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/architecture.md");
    let page = std::fs::read_to_string(path).unwrap();
    for state in StageState::VARIANTS {
        assert!(
            page.contains(&format!("| `{state}` |")),
            "{state} is not described"
        );
    }
    let arrows = page
        .lines()
        .filter_map(|line| line.trim().split_once(" --> "));
    let drawn: BTreeSet<_> = arrows
        .filter(|(from, to)| ![*from, *to].contains(&"[*]"))
        .map(|(from, to)| (from, to.split(':').next().unwrap()))
        .collect();
    let tested: BTreeSet<_> = CASES
        .iter()
        .flat_map(|it| it.states.split(' ').zip(it.states.split(' ').skip(1)))
        .collect();
    assert_eq!(drawn, tested);
}
