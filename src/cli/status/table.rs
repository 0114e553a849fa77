//! Many claims, drawn as a table.

use crate::cli::claims::{Claim, Columns, Stage};

/// Tells claims apart, and orders them.
pub type Place = (String, String);

pub fn place(claim: &Claim) -> Place {
    (claim.namespace.clone(), claim.target.clone())
}

pub fn draw<'c>(claims: impl IntoIterator<Item = &'c Claim>, with_namespace: bool) -> String {
    let mut rows = vec![header(with_namespace)];
    rows.extend(claims.into_iter().map(|claim| row(claim, with_namespace)));
    Columns::align(&rows).join("\n") + "\n"
}

pub fn header(with_namespace: bool) -> Vec<String> {
    let names = [
        "NAMESPACE",
        "CLAIM",
        "READY",
        "REASON",
        "STAGES",
        "REVISION",
        "NOTES",
    ];
    let names = names.into_iter().skip(usize::from(!with_namespace));
    names.map(str::to_owned).collect()
}

pub fn row(claim: &Claim, with_namespace: bool) -> Vec<String> {
    let or_dash = |text: Option<&String>| text.map_or("-", String::as_str).to_owned();
    let cells = [
        claim.namespace.clone(),
        claim.target.clone(),
        if claim.ready { "yes" } else { "no" }.to_owned(),
        or_dash(claim.reason.as_ref()),
        progress(&claim.stages),
        or_dash(claim.revision.as_ref().or(claim.composition.as_ref())),
        notes(claim).join("; "),
    ];
    cells
        .into_iter()
        .skip(usize::from(!with_namespace))
        .collect()
}

fn progress(stages: &[Stage]) -> String {
    let count = |phases: &[&str]| {
        let is_counted = |stage: &&Stage| phases.contains(&stage.phase.as_str());
        stages.iter().filter(is_counted).count()
    };
    match stages.len() - count(&["Skipped"]) {
        0 => "-".to_owned(),
        all => format!("{}/{all}", count(&["Ready", "Drifted"])),
    }
}

fn notes(claim: &Claim) -> Vec<String> {
    let naming = |label: &str, applies: fn(&Stage) -> bool| {
        let stages = claim.stages.iter().filter(|stage| applies(stage));
        let names: Vec<&str> = stages.map(|stage| stage.name.as_str()).collect();
        (!names.is_empty()).then(|| format!("{label}: {}", names.join(", ")))
    };
    let notes = [
        claim.outdated().map(|_| "outdated".to_owned()),
        claim.stalled.then(|| "stalled".to_owned()),
        naming("approve", |stage| stage.plan_id().is_some()),
        naming("failed", |stage| stage.phase == "Failed"),
        naming("deprecated", |stage| stage.deprecated.is_some()),
    ];
    notes.into_iter().flatten().collect()
}
