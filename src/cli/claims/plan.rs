//! Describes a plan.

use serde::Serialize;
use serde_json::json;

use crate::api::{PlanCause, PlanSummary, PlannedResource, ResourceAction, Trigger};
use crate::cli::terminal::Columns;

/// Returns a heading with the plan's counts, and below it a line for each resource.
pub fn plan_lines(plan: &PlanSummary) -> Vec<String> {
    let mut lines = vec![plan_heading(plan)];
    let rows: Vec<_> = plan.resources.iter().flatten().map(row).collect();
    lines.extend(Columns::align(&rows).iter().map(|row| format!("  {row}")));
    if let Some(omitted @ 1..) = plan.omitted {
        lines.push(format!("  … and {omitted} more, not listed"));
    }
    lines
}

/// Returns a line with the plan's id, cause and counts.
pub fn plan_heading(plan: &PlanSummary) -> String {
    let id = plan.id.as_ref().map(|id| format!(" {id}"));
    format!(
        "plan{} ({}): {}",
        id.unwrap_or_default(),
        spelling(plan.cause),
        plan_counts(plan)
    )
}

/// Says why there is a plan.
pub fn plan_cause(plan: &PlanSummary) -> String {
    let triggers = plan.triggers.iter().map(|trigger| match trigger {
        Trigger::Edit => "an edit of the claim",
        Trigger::Revision => "a revision of the Composition",
        Trigger::Read => "a change to an object or an output that the stage reads",
        Trigger::Replace => "a request to replace a resource",
    });
    let triggers = triggers.collect::<Vec<_>>().join(", and ");
    match plan.cause {
        PlanCause::Create => "the stage is new".to_owned(),
        PlanCause::Drift => "drift, which is a change that was made outside Terraform".to_owned(),
        PlanCause::Remove if triggers.is_empty() => "the stage is removed".to_owned(),
        PlanCause::Remove => format!("the stage is removed by {triggers}"),
        PlanCause::Update if triggers.is_empty() => "the stage has new inputs".to_owned(),
        PlanCause::Update => triggers,
    }
}

/// Returns the counts in words. A plan without counts is never shown as if they were zero.
pub fn plan_counts(plan: &PlanSummary) -> String {
    const NO_SUMMARY: &str = "no summary, so it may destroy anything";
    if let Some(why) = &plan.unreadable {
        return format!("{NO_SUMMARY}: {why}");
    }
    (plan.counts).map_or_else(|| NO_SUMMARY.to_owned(), |counts| counts.to_string())
}

fn row(resource: &PlannedResource) -> Vec<String> {
    vec![action_label(resource.action), resource.address.clone()]
}

/// Returns an action with OpenTofu's sign for it, such as `-/+ replace`.
pub fn action_label(action: ResourceAction) -> String {
    let sign = match action {
        ResourceAction::Create => "+",
        ResourceAction::Update => "~",
        ResourceAction::Replace => "-/+",
        ResourceAction::Delete => "-",
        ResourceAction::Forget => ".",
        ResourceAction::Import => "<-",
        ResourceAction::Move => "->",
    };
    format!("{sign:>3} {action}")
}

/// Returns the name of an enum's variant as the status spells it.
fn spelling(variant: impl Serialize) -> String {
    json!(variant).as_str().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn lines(plan: Value) -> Vec<String> {
        plan_lines(&serde_json::from_value(plan).unwrap())
    }

    #[test]
    fn a_capped_list_says_how_much_it_leaves_out() {
        let plan = json!({
            "id": "p1", "cause": "remove", "add": 0, "change": 0, "destroy": 41, "forget": 1, "omitted": 40,
            "resources": [{"address": "a.b", "action": "delete"}, {"address": "c.d", "action": "forget"}],
        });
        assert_eq!(
            lines(plan),
            [
                "plan p1 (remove): 0 to add, 0 to change, 41 to destroy, 1 to forget",
                "    - delete  a.b",
                "    . forget  c.d",
                "  … and 40 more, not listed",
            ]
        );
    }

    #[test]
    fn a_plan_with_no_counts_is_not_shown_as_harmless() {
        assert_eq!(
            lines(json!({"id": "p1", "cause": "update", "unreadable": "it is too large"})),
            ["plan p1 (update): no summary, so it may destroy anything: it is too large"]
        );
        assert_eq!(
            lines(json!({"cause": "drift", "add": 1, "change": 0, "destroy": "0", "forget": 0})),
            ["plan (drift): no summary, so it may destroy anything"]
        );
    }
}
