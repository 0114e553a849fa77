use serde_json::json;

use super::approval::{Approver, approve_the_same};
use super::choice::{Wanted, choose};
use super::many::why_left_out;
use crate::api::PlanApproval;
use crate::cli::claims::testing::{claim, status, waiting_stage};
use crate::cli::claims::{Claim, Commands};
use crate::cli::review::Filter;

fn waiting_on(plans: &[(&str, &str)]) -> Claim {
    let mut stages = vec![json!({"name": "network", "phase": "Ready"})];
    stages.extend(plans.iter().map(|(stage, id)| waiting_stage(stage, id)));
    claim("orders", status("AwaitingApproval", "", stages.into()))
}

fn approval(claim: &Claim, plan: &str) -> PlanApproval {
    Approver::default().approval(claim.into(), plan, None)
}

fn chosen(claim: &Claim, stage: Option<&str>, plan: Option<&str>) -> String {
    let wanted = Wanted {
        stage: stage.map(Into::into),
        plan: plan.map(Into::into),
    };
    match choose(claim, &wanted, &Commands::default()) {
        Ok(choice) => choice.id.to_owned(),
        Err(problem) => problem.to_string(),
    }
}

#[test]
fn one_of_several_plans_is_chosen_by_stage_or_id() {
    let claim = waiting_on(&[("database", "p1"), ("cache", "p2")]);
    assert_eq!(chosen(&claim, Some("cache"), None), "p2");
    assert_eq!(chosen(&claim, None, Some("p1")), "p1");
    assert_eq!(
        chosen(&claim, None, None),
        "postgres/orders has more than one plan waiting; review what is waiting with:
  database: claimform approve -n shop postgres/orders --plan p1
  cache: claimform approve -n shop postgres/orders --plan p2"
    );
    let crossed = chosen(&claim, Some("cache"), Some("p1"));
    assert!(crossed.starts_with("plan p1 is not waiting in the stage cache of postgres/orders;"));
}

#[test]
fn nothing_is_chosen_that_is_not_waiting_now() {
    assert_eq!(
        chosen(&waiting_on(&[]), None, None),
        "no plan is waiting in postgres/orders; see its state with: claimform status -n shop postgres/orders"
    );
    let mut claim = waiting_on(&[("database", "p1")]);
    assert_eq!(
        chosen(&claim, Some("databse"), None),
        "postgres/orders has no stage `databse`; did you mean `database`?"
    );
    claim.generation += 1;
    assert!(chosen(&claim, None, Some("p1")).starts_with("postgres/orders has been edited since"));
}

#[test]
fn a_choice_is_drawn_and_stays_valid_only_while_its_plan_waits() {
    let claim = waiting_on(&[("database", "p1")]);
    let choice = choose(&claim, &Wanted::default(), &Commands::default()).unwrap();
    assert_eq!(
        choice.draw(),
        "\
postgres/orders in shop, stage database, package data-1.4.0
plan p1 (update): 1 to add, 0 to change, 1 to destroy
  -/+ replace  aws_db_instance.this
"
    );
    assert!(choice.is_still_waiting(&waiting_on(&[("database", "p1"), ("cache", "p2")])));
    assert!(!choice.is_still_waiting(&waiting_on(&[("database", "p2")])));
    assert!(!choice.is_still_waiting(&Claim {
        generation: 4,
        ..claim.clone()
    }));
    assert!(!choice.is_still_waiting(&Claim {
        uid: "u2".into(),
        ..claim.clone()
    }));
}

#[test]
fn an_approval_is_named_for_its_claim_and_plan_in_any_version() {
    let claim = waiting_on(&[]);
    let first = approval(&claim, "p1");
    let in_v1 = approval(
        &Claim {
            api_version: "a.example.com/v1".into(),
            ..claim.clone()
        },
        "p1",
    );
    assert_eq!(first.metadata.name, in_v1.metadata.name);
    assert!(approve_the_same(&first, &in_v1));
    let next = approval(&claim, "p2");
    assert_ne!(first.metadata.name, next.metadata.name);
    assert!(!approve_the_same(&first, &next));
}

#[test]
fn nothing_is_chosen_from_an_unreadable_status() {
    let stages = json!([waiting_stage("database", "p1"), {"name": "dns", "phase": "Pondering"}]);
    let claim = claim("orders", status("AwaitingApproval", "", stages));
    let error = chosen(&claim, None, Some("p1"));
    assert!(
        error.starts_with("cannot read the status of postgres/orders in shop: "),
        "{error}"
    );
}

#[test]
fn approving_a_revision_leaves_out_edits_drift_and_plans_with_a_warning() {
    let is_approved = |triggers: &[&str], message: Option<&str>| {
        let stage = json!({
            "stage": "db", "package": "data", "result": "NeedsApproval", "message": message,
            "plan": {"id": "p1", "cause": "update", "triggers": triggers},
        });
        let filter = Filter {
            revision: Some("r".to_owned()),
            ..Filter::default()
        };
        why_left_out(&serde_json::from_value(stage).unwrap(), &filter).is_none()
    };
    assert!(is_approved(&["revision"], None));
    for triggers in [
        &["edit", "revision"][..],
        &["revision", "replace"],
        &["revision", "read"],
        &[],
    ] {
        assert!(!is_approved(triggers, None), "{triggers:?}");
    }
    assert!(!is_approved(
        &["revision"],
        Some("the last apply was interrupted")
    ));
}
