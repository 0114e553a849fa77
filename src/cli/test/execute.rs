//! Runs one test.

use super::case::{Case, in_spec};
use super::compare::difference;
use super::plans;
use super::result::TestResult;
use crate::api::labels;
use crate::base::fault::{Fault, Problem};
use crate::base::identity::split_key;
use crate::cli::diagnostic::{Diagnostic, Report};
use crate::cli::input;
use crate::cli::outputs::unknown_output;
use crate::cli::site::LoadedSite;
use crate::manifest::Document;
use crate::render::Rendering;

/// The namespace of a test's objects, unless they name one.
pub const NAMESPACE: &str = "default";

/// Runs a test, and returns the lines that explain its failure. There are none if it passes.
pub fn run(case: &Case, shared: &[Document], site: &LoadedSite) -> Vec<String> {
    let objects: Vec<_> = case.objects().collect();
    let mut documents = [shared, &objects].concat();
    documents.push(case.claim());
    let mut report = Report::default();
    let input = input::gather(&documents, site, NAMESPACE, &mut report);
    let errors: Vec<_> = report.errors().cloned().collect();
    if errors
        .iter()
        .any(|error| objects.iter().any(|object| is_in(error, object)))
    {
        return headlines(&errors);
    }
    if !errors.is_empty() {
        return check_errors(case, &errors);
    }
    let is_last = |claim: &&input::Claim| {
        documents
            .last()
            .is_some_and(|last| std::ptr::eq(last, claim.document))
    };
    let Some(claim) = input.claims.iter().find(is_last) else {
        let problem = Problem::new(
            "no Composition here serves this claim",
            "correct its `apiVersion` and `kind`, or name the Composition's file too",
        );
        return vec![Diagnostic::error(case.document, &problem.at(&in_spec("claim"))).headline()];
    };
    let rendering = input.render(claim, &site.site, &case.outputs);
    let identity = labels::new_identity(
        &site.site.cluster_name,
        claim.key.clone(),
        &claim.object.metadata,
    );

    let unknown = unknown_outputs(case, &rendering);
    if !unknown.is_empty() {
        return unknown
            .iter()
            .map(|fault| Diagnostic::error(case.document, fault).headline())
            .collect();
    }
    // A missing object holds up only what reads it, so the rest can still be expected.
    let missing = rendering.missing.iter().filter(|_| case.error.is_some());
    let faults = rendering
        .faults
        .iter()
        .chain(missing.map(|missing| &missing.fault));
    let errors: Vec<_> = faults
        .map(|fault| site.diagnose(claim.served_by.document, fault))
        .collect();
    if !errors.is_empty() || case.error.is_some() {
        return check_errors(case, &errors);
    }
    match plans::judge(case, &rendering) {
        Ok(judged) => check_result(
            case,
            &TestResult::new(&rendering, &claim.object, identity.id(), judged),
        ),
        Err(fault) => vec![Diagnostic::error(case.document, &fault).headline()],
    }
}

/// Returns a fault for each stage, key or output in the test's `outputs` that the claim lacks. A
/// misspelt name would otherwise be taken for an absent one.
fn unknown_outputs(case: &Case, rendering: &Rendering) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (id, values) in &case.outputs {
        let (at, (name, key)) = (in_spec("outputs").key(id), split_key(id));
        let found = rendering
            .stages
            .iter()
            .find(|rendered| match rendered.stage.each {
                // Its keys are not known, or it is skipped.
                Some(_) if rendered.key().is_none() => rendered.name == name && key.is_some(),
                _ => rendered.name == *id,
            });
        let Some(rendered) = found else {
            let known = rendering.stages.iter().map(|rendered| &rendered.name);
            let why = format!("the claim has no stage `{id}`");
            faults.push(Problem::unknown_name(why, id, known).at(&at));
            continue;
        };
        let known = &rendered.code.module.outputs;
        for name in values.keys().filter(|name| !known.contains_key(*name)) {
            faults.push(unknown_output(name, known.keys(), &at));
        }
    }
    faults
}

/// Returns whether the error lies in this document.
fn is_in(error: &Diagnostic, document: &Document) -> bool {
    let there = Diagnostic::error(document, &error.fault).location;
    there.to_string() == error.location.to_string()
}

fn headlines(errors: &[Diagnostic]) -> Vec<String> {
    errors.iter().map(Diagnostic::headline).collect()
}

fn check_errors(case: &Case, errors: &[Diagnostic]) -> Vec<String> {
    let Some(expected) = case.error else {
        return headlines(errors);
    };
    if errors
        .iter()
        .any(|error| error.fault.to_string().contains(expected))
    {
        return Vec::new();
    }
    let mut lines = vec![
        format!(
            "{}: expectError",
            case.document.place_of(&in_spec("expectError"))
        ),
        format!("  expected: {expected}"),
    ];
    lines.extend(
        errors
            .iter()
            .map(|error| format!("  actual:   {}", error.fault)),
    );
    if errors.is_empty() {
        lines.push("  actual:   no error".to_owned());
    }
    lines
}

fn check_result(case: &Case, result: &TestResult) -> Vec<String> {
    let mut failures = Vec::new();
    for expectation in &case.expectations {
        let details = match result.select(&expectation.query) {
            Ok(actual) => difference(expectation.value, actual.as_ref()),
            Err(problem) => Some(vec![problem.to_string()]),
        };
        if let Some(details) = details {
            let place = case.document.locate(&expectation.at, None);
            failures.push((place, expectation.source, details));
        }
    }
    failures.sort_by_key(|(place, ..)| place.position.map(|at| (at.line, at.column)));
    failures
        .into_iter()
        .flat_map(|(place, source, details)| {
            let details = details.into_iter().map(|line| format!("  {line}"));
            [format!("{place}: {source}")].into_iter().chain(details)
        })
        .collect()
}
