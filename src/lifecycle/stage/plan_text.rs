//! Describes a plan for the claim's status and for an approver. Neither sees any value.

use super::origin::shown_triggers;
use super::state::JudgedPlan;
use super::view::StageView;
use crate::api::{PlanCause, PlanSummary, PlannedResource, ResourceAction, Trigger};
use crate::objects::cut;
use crate::plan::{Plan, Summary};

const MAX_RESOURCES_SHOWN: usize = 50;
const MAX_VANISHED_NAMED: usize = 3;
const MAX_ADDRESS_BYTES: usize = 200;

/// Returns the plan as the status shows it, without the id by which it could be approved.
/// `triggers` are those of the stage's inputs.
pub fn plan_summary(
    view: StageView,
    plan: &Plan,
    cause: PlanCause,
    triggers: &[Trigger],
) -> PlanSummary {
    let summary = plan.summary.as_ref().ok();
    let resources = summary.map(|summary| {
        let shown = summary.resources.iter().take(MAX_RESOURCES_SHOWN);
        let shown = shown.map(|resource| PlannedResource {
            address: address(view, &resource.address),
            action: resource.action,
        });
        shown.collect()
    });
    let omitted = summary.map(|it| it.resources.len().saturating_sub(MAX_RESOURCES_SHOWN));
    PlanSummary {
        triggers: shown_triggers(view, cause, triggers),
        shape: summary.map(|it| view.shape(it).to_owned()),
        counts: summary.map(Summary::counts),
        resources,
        omitted: omitted.filter(|count| *count > 0),
        unreadable: plan.summary.as_ref().err().cloned(),
        ..PlanSummary::new(cause)
    }
}

/// Masks and cuts an address. It holds its `for_each` key, which can come from a sensitive input.
fn address(view: StageView, address: &str) -> String {
    cut(&view.redact(address), MAX_ADDRESS_BYTES)
}

/// Returns a sentence such as `aws_db_instance.this was deleted outside Terraform`.
pub fn what_vanished(view: StageView, vanished: &[String]) -> String {
    let named = vanished.iter().take(MAX_VANISHED_NAMED);
    let named: Vec<_> = named.map(|it| address(view, it)).collect();
    let subject = match (brief(&named.join(", ")), vanished.len() - named.len()) {
        (one, 0) if named.len() == 1 => format!("{one} was"),
        (all, 0) => format!("{all} were"),
        (some, rest) => format!("{some} and {rest} more were"),
    };
    format!("{subject} deleted outside Terraform")
}

/// Returns a phrase such as "replaces 1 resource and adds 2".
fn effects(summary: &Summary) -> String {
    let verbs = [
        (ResourceAction::Delete, "destroys"),
        (ResourceAction::Replace, "replaces"),
        (ResourceAction::Forget, "forgets"),
        (ResourceAction::Update, "changes"),
        (ResourceAction::Create, "adds"),
        (ResourceAction::Import, "imports"),
        (ResourceAction::Move, "moves"),
    ];
    let mut parts: Vec<String> = Vec::new();
    for (action, verb) in verbs {
        match (summary.count_of(action), parts.is_empty()) {
            (0, _) => {}
            (1, true) => parts.push(format!("{verb} 1 resource")),
            (count, true) => parts.push(format!("{verb} {count} resources")),
            (count, false) => parts.push(format!("{verb} {count}")),
        }
    }
    match parts.pop() {
        None => "changes only outputs".to_owned(),
        Some(only) if parts.is_empty() => only,
        Some(last) => format!("{} and {last}", parts.join(", ")),
    }
}

/// Returns a phrase such as "plan ID replaces 1 resource".
fn what_it_does(name: &str, plan: &Plan) -> String {
    let summary = plan.summary.as_ref();
    format!(
        "{name} {}",
        summary.map_or_else(|_| "has changes".to_owned(), effects)
    )
}

/// Says what the plan does, and gives the command that approves it.
pub fn request_for_approval(view: StageView, judged: &JudgedPlan) -> String {
    let warning = judged.message.as_ref();
    let warning = warning.map(|it| format!(", and {}", brief(&view.snapshot.mask().apply(it))));
    let count = judged.approvals.count();
    let count = count.map(|it| format!("; it has {} of {} approvals", it.given, it.required));
    format!(
        "{}{}{}; approve it with: {}",
        what_it_does(&format!("plan {}", judged.plan.id), judged.plan),
        warning.unwrap_or_default(),
        count.unwrap_or_default(),
        view.snapshot.cli_command("approve")
    )
}

/// Says what the plan does, and why it is denied.
pub fn denial(view: StageView, judged: &JudgedPlan) -> String {
    format!(
        "{}, which the Composition denies: {}; undo the change, or see the plan with: {}",
        what_it_does("its plan", judged.plan),
        cut(
            &view
                .snapshot
                .mask()
                .apply(judged.message.as_deref().unwrap_or_default()),
            500
        ),
        view.snapshot.cli_command("plan")
    )
}

/// Cuts text so that a message has room for the command that follows it.
pub fn brief(text: &str) -> String {
    cut(text, 250)
}
