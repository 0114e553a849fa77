//! Draws one claim as a tree of its stages.

use crate::api::labels::PAUSED;
use crate::api::{Reason, Retry, StagePhase, StageStatus};
use crate::cli::claims::{
    Claim, Commands, phase_name, plan_id, plan_lines, stage_name, terraform_object,
};
use crate::cli::terminal::Columns;

/// Returns the whole tree.
pub fn draw(claim: &Claim, commands: &Commands) -> String {
    let mut lines = vec![heading(claim)];
    let trunk = if claim.stages.is_empty() {
        "  "
    } else {
        "│ "
    };
    for line in about_claim(claim, commands) {
        lines.push(format!("{trunk}{line}"));
    }

    let row = |stage: &StageStatus| {
        let package = stage.package.clone().unwrap_or_default();
        let checked = stage.last_checked_at.map(|at| format!("checked {at:.0}"));
        vec![
            stage_name(stage),
            phase_name(stage),
            package,
            checked.unwrap_or_default(),
        ]
    };
    let rows = Columns::align(&claim.stages.iter().map(row).collect::<Vec<_>>());
    for (index, (stage, row)) in claim.stages.iter().zip(rows).enumerate() {
        let is_last = index + 1 == claim.stages.len();
        let (branch, trunk) = if is_last {
            ("└─", " ")
        } else {
            ("├─", "│")
        };
        lines.push(format!("{branch} {row}"));
        for line in about_stage(claim, stage, commands) {
            lines.push(format!("{trunk}    {line}"));
        }
    }
    lines.join("\n") + "\n"
}

fn heading(claim: &Claim) -> String {
    let state = if claim.ready {
        "Ready"
    } else if claim.stalled {
        "Stalled"
    } else {
        "Not ready"
    };
    let heading = format!("{}: {state}", claim.place());
    match &claim.reason {
        Some(reason) if claim.known_reason() != Some(Reason::Ready) => {
            format!("{heading} ({reason})")
        }
        _ => heading,
    }
}

fn about_claim(claim: &Claim, commands: &Commands) -> Vec<String> {
    if let Some(problem) = &claim.unreadable {
        return vec![problem.cause.clone(), format!("next: {}", problem.remedy)];
    }
    let mut lines = Vec::new();
    if claim.observed_generation.is_none() {
        lines.push("the controller has not reported on this claim yet".to_owned());
    }
    if let Some(observed) = claim.outdated() {
        let current = claim.generation;
        lines.push(format!(
            "outdated: this status is for generation {observed}, and the claim is at {current}"
        ));
    }
    if let Some(name) = &claim.composition {
        lines.push(match &claim.revision {
            Some(revision) => format!("composition {name}, revision {revision}"),
            None => format!("composition {name}"),
        });
    }
    if let Some(message) = &claim.message
        && claim.known_reason() != Some(Reason::Ready)
        && !claim.stages.iter().any(|stage| repeats(message, stage))
    {
        lines.push(message.clone());
    }
    if claim.outdated().is_none()
        && let Some(step) = next_step(claim, commands)
    {
        lines.push(format!("next: {step}"));
    }
    lines
}

/// Returns whether the claim's message only repeats that of the stage.
fn repeats(message: &str, stage: &StageStatus) -> bool {
    let own = stage.message.as_ref();
    own.is_some_and(|own| message == format!("{}: {own}", stage_name(stage)))
}

/// Returns what the user should do. Returns `None` if work is under way, or if the controller's
/// message gives the remedy.
fn next_step(claim: &Claim, commands: &Commands) -> Option<String> {
    let step = match claim.known_reason()? {
        Reason::Paused => {
            let annotate = commands.on("kubectl annotate", claim);
            return Some(format!("{annotate} {PAUSED}-"));
        }
        Reason::StageFailed => {
            "it is being retried; if the cause is a value of the claim, correct it"
        }
        Reason::RenderFailed => {
            "correct the claim, or ask the platform team to correct its Composition"
        }
        Reason::SourceFailed | Reason::PackageMissing => {
            "ask the platform team to check the package"
        }
        Reason::PackageRevoked => {
            "ask the platform team to move the Composition to another package"
        }
        Reason::CompositionInvalid | Reason::CompositionMissing | Reason::CompositionDeleting => {
            "ask the platform team to check the Composition"
        }
        Reason::StateMoved
        | Reason::StateMissing
        | Reason::StateNotSaved
        | Reason::PrerequisiteMissing
        | Reason::RunnerFailed
        | Reason::CannotDestroy
        | Reason::WriteRefused => "show this to the platform team",
        _ => return None,
    };
    Some(step.to_owned())
}

fn about_stage(claim: &Claim, stage: &StageStatus, commands: &Commands) -> Vec<String> {
    let mut lines = Vec::new();
    let message = match (stage.message.as_deref(), plan_id(stage)) {
        (Some(message), Some(id)) => without_plan_summary(message, id),
        (message, _) => message,
    };
    if let Some(message) = message {
        lines.push(message.to_owned());
    }
    if let Some(Retry { attempt, next_at }) = stage.retry {
        lines.push(match next_at {
            Some(at) => format!("that was attempt {attempt}, and the next is due at {at:.0}"),
            None => format!("that was attempt {attempt}"),
        });
        lines.push(format!(
            "its output: {}",
            commands.on("claimform logs", claim)
        ));
    }
    if let Some(why) = &stage.deprecated {
        lines.push(format!("the package is deprecated: {why}"));
    }
    if let Some(plan) = &stage.plan {
        lines.extend(plan_lines(plan));
    }
    if let (StagePhase::Failed, Some(object)) = (stage.phase, terraform_object(stage)) {
        lines.push(format!("Terraform object: {object}"));
    }
    // An outdated status may name a plan that the edit has replaced.
    if let (Some(id), None) = (plan_id(stage), claim.outdated()) {
        lines.push(format!("next: {}", commands.approve(claim, id)));
    }
    lines
}

/// Returns the controller's message without its approve command, or `None` if the rest only
/// summarizes the plan. The tree shows both in full below the message.
fn without_plan_summary<'m>(message: &'m str, plan_id: &str) -> Option<&'m str> {
    let cause = match message.rsplit_once("; ") {
        Some((cause, remedy)) if remedy.contains("claimform approve -n ") => cause,
        _ => message,
    };
    let is_only_a_summary = cause.starts_with(&format!("plan {plan_id} "))
        && !cause.contains(", and ")
        && !cause.contains([';', ':']);
    if is_only_a_summary { None } else { Some(cause) }
}
