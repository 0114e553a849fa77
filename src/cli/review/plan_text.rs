//! Describes one plan, with each attribute before and after.

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::groups::Planned;
use crate::api::{AttributeReport, PlanResult, ResourceAction, ResourceReport};
use crate::cli::claims::{action_label, place, plan_cause, plan_heading};
use crate::cli::terminal::visible;

/// The unchanged lines that are shown around a changed one in a long text.
const CONTEXT_LINES: usize = 2;
const MAX_VALUES_ON_A_LINE: usize = 160;

/// Returns the lines that show a stage's plan, or why it has none.
pub fn plan_text(planned: Planned) -> Vec<String> {
    let Planned { claim, stage } = planned;
    let mut heading = place(&claim.target, &claim.namespace);
    if !stage.stage.is_empty() {
        heading = format!(
            "{heading}, stage {}, package {}",
            stage.stage, stage.package
        );
    }
    let mut lines = vec![heading];
    if let Some(plan) = &stage.plan {
        lines.extend([plan_heading(plan), format!("cause: {}", plan_cause(plan))]);
        lines.extend(
            plan.approvals
                .map(|it| format!("approvals: {} of {}", it.given, it.required)),
        );
    }
    let message = stage.message.as_deref().unwrap_or_default();
    match stage.result {
        PlanResult::NotPlanned => lines.push(format!("not planned: {message}")),
        PlanResult::Denied => lines.push(format!("denied: {message}")),
        PlanResult::Retained => lines.push("it is removed, and its resources are kept".to_owned()),
        PlanResult::NoChanges => lines.push("it has new inputs, which change nothing".to_owned()),
        _ if !message.is_empty() => lines.push(format!("warning: {message}")),
        _ => {}
    }
    lines.extend(
        stage
            .withheld
            .as_ref()
            .map(|why| format!("Values and map keys are not shown, because {why}.")),
    );
    for resource in &stage.resources {
        lines.extend(resource_lines(resource));
    }
    if let Some(omitted) = planned.plan().and_then(|it| it.omitted) {
        lines.push(format!("  … and {omitted} more resources, not listed"));
    }
    if !stage.outputs.is_empty() {
        lines.push("  outputs".to_owned());
        lines.extend(
            stage
                .outputs
                .iter()
                .flat_map(|it| attribute_lines(it, ResourceAction::Update)),
        );
    }
    lines.extend(
        (stage.omitted_outputs)
            .map(|count| format!("  … and {count} outputs that change, not listed")),
    );
    lines
}

fn resource_lines(resource: &ResourceReport) -> Vec<String> {
    let reason = resource.reason.as_deref().and_then(explain);
    let reason = reason.map(|it| format!("  # {it}")).unwrap_or_default();
    let mut lines = vec![format!(
        "  {}  {}{reason}",
        action_label(resource.action),
        resource.address
    )];
    lines.extend(
        resource
            .attributes
            .iter()
            .flat_map(|it| attribute_lines(it, resource.action)),
    );
    lines.extend(
        resource
            .omitted
            .map(|count| format!("        … and {count} more attributes, not listed")),
    );
    lines
}

/// Returns OpenTofu's reason for an action in words, unless the attributes show it.
fn explain(reason: &str) -> Option<String> {
    let words = match reason {
        "replace_because_cannot_update" => return None,
        "replace_because_tainted" => "it is tainted, as after an apply that failed",
        "replace_by_request" => "someone asked for its replacement",
        "replace_by_triggers" => "its replace_triggered_by has changed",
        "delete_because_no_resource_config" | "delete_because_no_module" => {
            "the module no longer has it"
        }
        "delete_because_count_index" => "its index is no longer within count",
        "delete_because_each_key" => "its key is no longer in for_each",
        "delete_because_wrong_repetition" => "its block has gained or lost count or for_each",
        other => return Some(other.replace('_', " ")),
    };
    Some(words.to_owned())
}

fn attribute_lines(attribute: &AttributeReport, action: ResourceAction) -> Vec<String> {
    let forces = if attribute.forces_replacement {
        "  # forces replacement"
    } else {
        ""
    };
    let line = |change: &str| format!("        {}{change}{forces}", attribute.path);
    let (before, after) = (attribute.before.as_deref(), attribute.after.as_deref());
    if let Some(lines) = before
        .zip(after)
        .and_then(|(before, after)| changed_lines(before, after))
    {
        return [line(":")]
            .into_iter()
            .chain(lines.iter().map(|it| format!("          {it}")))
            .collect();
    }
    vec![match (before, after, action) {
        (None, None, _) => line(""),
        (None, Some(value), ResourceAction::Create)
        | (Some(value), None, ResourceAction::Delete | ResourceAction::Forget) => {
            line(&format!(": {value}"))
        }
        // On one line, a long old value would push the new one out of sight.
        (Some(before), Some(after), _) if before.len() + after.len() > MAX_VALUES_ON_A_LINE => {
            return vec![
                line(":"),
                format!("          - {before}"),
                format!("          + {after}"),
            ];
        }
        _ => line(&format!(
            ": {} -> {}",
            before.unwrap_or("null"),
            after.unwrap_or("null")
        )),
    }]
}

/// Compares two texts line by line, if they have several lines or hold JSON, as a policy does.
fn changed_lines(before: &str, after: &str) -> Option<Vec<String>> {
    let unfold = |json: &str| {
        let text: String = serde_json::from_str(json).ok()?;
        let document = serde_json::from_str::<Value>(&text)
            .ok()
            .filter(|it| it.is_object() || it.is_array());
        Some(document.map_or(text, |it| format!("{it:#}")))
    };
    let (before, after) = (unfold(before)?, unfold(after)?);
    if before == after || !(before.contains('\n') || after.contains('\n')) {
        return None;
    }
    let (diff, mut lines) = (TextDiff::from_lines(&before, &after), Vec::new());
    for group in diff.grouped_ops(CONTEXT_LINES) {
        lines.extend((!lines.is_empty()).then(|| "  …".to_owned()));
        for change in group.iter().flat_map(|it| diff.iter_changes(it)) {
            let sign = match change.tag() {
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
                ChangeTag::Equal => ' ',
            };
            lines.push(format!(
                "{sign} {}",
                visible(change.value().trim_end_matches('\n'))
            ));
        }
    }
    Some(lines)
}
