//! One claim, drawn as a tree of its stages.

use crate::api::labels::PAUSED;
use crate::cli::claims::{Claim, Columns, Commands, Stage};

pub fn draw(claim: &Claim, commands: &Commands) -> String {
    let mut lines = vec![heading(claim)];
    let trunk = if claim.stages.is_empty() {
        "  "
    } else {
        "│ "
    };
    let about = about_claim(claim, commands);
    lines.extend(about.iter().map(|line| format!("{trunk}{line}")));

    let row = |stage: &Stage| {
        let package = stage.package.clone().unwrap_or_default();
        vec![stage.name.clone(), stage.phase.clone(), package]
    };
    let rows = Columns::align(&claim.stages.iter().map(row).collect::<Vec<_>>());
    for (index, (stage, row)) in claim.stages.iter().zip(rows).enumerate() {
        let (branch, trunk) = match index + 1 == claim.stages.len() {
            true => ("└─", " "),
            false => ("├─", "│"),
        };
        lines.push(format!("{branch} {row}"));
        let about = about_stage(claim, stage, commands);
        lines.extend(about.iter().map(|line| format!("{trunk}    {line}")));
    }
    lines.join("\n") + "\n"
}

fn heading(claim: &Claim) -> String {
    let state = match (claim.ready, claim.stalled) {
        (true, _) => "Ready",
        (false, true) => "Stalled",
        (false, false) => "Not ready",
    };
    let mut heading = format!("{} in {}: {state}", claim.target, claim.namespace);
    let reason = claim.reason.iter().filter(|reason| *reason != "Ready");
    heading.extend(reason.map(|reason| format!(" ({reason})")));
    heading
}

fn about_claim(claim: &Claim, commands: &Commands) -> Vec<String> {
    let mut lines = Vec::new();
    if claim.observed_generation.is_none() {
        lines.push("the controller has not reported on this claim yet".to_owned());
    }
    lines.extend(claim.outdated().map(|observed| {
        let current = claim.generation;
        format!("outdated: this status is for generation {observed}, and the claim is at {current}")
    }));
    lines.extend(claim.composition.iter().map(|name| match &claim.revision {
        Some(revision) => format!("composition {name}, revision {revision}"),
        None => format!("composition {name}"),
    }));
    let repeats_a_stage = |message: &str| {
        claim.stages.iter().any(|stage| {
            (stage.message.as_ref()).is_some_and(|own| message == format!("{}: {own}", stage.name))
        })
    };
    let message = (claim.message.as_deref())
        .filter(|message| claim.reason.as_deref() != Some("Ready") && !repeats_a_stage(message));
    lines.extend(message.map(str::to_owned));
    if claim.outdated().is_none() {
        lines.extend(next_step(claim, commands).map(|step| format!("next: {step}")));
    }
    lines
}

/// Nothing where work is under way, or where the controller's message has the remedy.
fn next_step(claim: &Claim, commands: &Commands) -> Option<String> {
    let step = match claim.reason.as_deref()? {
        "Paused" => {
            return Some(format!(
                "{} {PAUSED}-",
                commands.on("kubectl annotate", claim)
            ));
        }
        "StageFailed" => "it is being retried; if the cause is a value of the claim, correct it",
        "RenderFailed" => "correct the claim, or ask the platform team to correct its Composition",
        "SourceFailed" | "PackageMissing" => "ask the platform team to check the package",
        "PackageRevoked" => "ask the platform team to move the Composition to another package",
        "CompositionInvalid" | "CompositionMissing" | "CompositionDeleting" => {
            "ask the platform team to check the Composition"
        }
        "StateMoved" | "StateMissing" | "CannotDestroy" | "WriteRefused" => {
            "show this to the platform team"
        }
        _ => return None,
    };
    Some(step.to_owned())
}

fn about_stage(claim: &Claim, stage: &Stage, commands: &Commands) -> Vec<String> {
    let mut lines = Vec::new();
    // An outdated status may name a plan that the edit has replaced.
    let approvable = stage.plan_id().filter(|_| claim.outdated().is_none());
    let message = stage
        .message
        .as_deref()
        .and_then(|message| match stage.plan_id() {
            Some(id) => beyond_the_plan(message, id),
            None => Some(message),
        });
    lines.extend(message.map(str::to_owned));
    lines.extend((stage.deprecated.iter()).map(|why| format!("the package is deprecated: {why}")));
    lines.extend(stage.plan.iter().flat_map(|plan| plan.lines()));
    if stage.phase == "Failed" {
        lines.extend((stage.terraform.iter()).map(|object| format!("Terraform object: {object}")));
    }
    lines.extend(approvable.map(|id| format!("next: {}", commands.approve(claim, id))));
    lines
}

/// The controller's message, less what the plan and the next step below it say more fully.
fn beyond_the_plan<'m>(message: &'m str, plan_id: &str) -> Option<&'m str> {
    let cause = match message.rsplit_once("; ") {
        Some((cause, remedy)) if remedy.contains("claimform approve -n ") => cause,
        _ => message,
    };
    let is_only_a_summary = cause.starts_with(&format!("plan {plan_id} "))
        && !cause.contains(", and ")
        && !cause.contains([';', ':']);
    (!is_only_a_summary).then_some(cause)
}
