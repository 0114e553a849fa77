//! Compiles the schema of a claim's `spec`, from shorthand or OpenAPI to the form that goes into
//! the CRD.

use serde_json::json;

use super::apiextensions::{JSON, ValidationRule};
use super::defaults::{self, Filler};
use super::findings::Findings;
use super::place::Place;
use super::props::{self, Schema};
use super::renames::{self, Renames};
use super::rules::{self, UNCHANGED, UNCHANGED_IF_ANY};
use super::validate::Validator;
use super::{openapi, rule_check, shorthand, structure};
use crate::api::{ClaimApi, ClaimRule};
use crate::base::fault::FieldPath;
use crate::expr::{Cel, ClaimBudget};

/// The compiled schema of a claim's `spec`.
#[derive(Debug)]
pub struct Spec {
    /// The schema as templates see it. If it has no default, a claim must have a `spec`.
    pub schema: Schema,
    /// The same schema for the CRD, if renamed fields make that differ.
    pub served: Option<Schema>,
    /// The renamed fields, if there are any.
    pub renames: Option<Renames>,
    /// The compiled patterns and rules of the schema in the CRD.
    pub validator: Validator,
    /// Where the schema is written in the Composition.
    pub place: Place,
    /// Where each rule on `spec` itself is written, which is in the schema or in `claim.rules`.
    pub rule_places: Vec<Place>,
}

impl Spec {
    /// Compiles the schema and the rules of `api`, and reports every mistake to `findings`. It
    /// always returns a schema, so that the caller's checks can continue.
    pub fn compile(api: &ClaimApi, findings: &mut Findings) -> Self {
        // The rules are evaluated on each default, so all those evaluations share one budget.
        let _budget = ClaimBudget::open();
        let (mut schema, place) = read(api, findings);
        let embedded = 0..props::rules(&schema).len();
        let mut rule_places: Vec<Place> = embedded.map(|index| place.rule(index)).collect();
        for (index, rule) in api.rules.iter().enumerate() {
            let at = FieldPath::dotted("spec.claim.rules").index(index);
            if let Some(rule) = validation_rule(rule, &at, findings) {
                schema
                    .x_kubernetes_validations
                    .get_or_insert_default()
                    .push(rule);
                rule_places.push(Place::OpenApi(at));
            }
        }
        openapi::normalize(&mut schema);
        let check = |schema: &mut Schema, findings: &mut Findings| {
            let mut validator = Validator::new(schema);
            structure::check(schema, &place, &validator, findings);
            rule_check::check(schema, &place, &rule_places, &validator, findings);
            finish(schema, &place, &mut validator, findings);
            validator
        };
        let renames = find_renames(&schema, &place, findings);
        let mut validator = check(&mut schema, findings);
        let mut served = None;
        if let Some(renames) = &renames {
            // Rules and defaults may name only the current spellings, so they are checked again.
            schema = renames.read_form();
            validator = check(&mut schema, findings);
            if findings.faults.is_empty() {
                let mut form = renames::served_form(renames, &place, &rule_places, findings);
                validator = Validator::new(&form);
                finish(&mut form, &place, &mut validator, findings);
                form.default.take_if(|_| schema.default.is_none());
                served = Some(form);
            }
        }
        Self {
            schema,
            served,
            renames,
            validator,
            place,
            rule_places,
        }
    }

    /// Returns the schema as it goes into the CRD.
    pub fn served(&self) -> &Schema {
        self.served.as_ref().unwrap_or(&self.schema)
    }

    /// Returns the schema with every spelling of the renamed fields.
    pub fn full(&self) -> &Schema {
        self.renames.as_ref().map_or(&self.schema, |it| &it.full)
    }
}

/// Returns the renamed fields of `api`. It ignores every mistake but those in their markers.
pub fn renames_of(api: &ClaimApi) -> Option<Renames> {
    let findings = &mut Findings::default();
    let (mut schema, place) = read(api, findings);
    openapi::normalize(&mut schema);
    find_renames(&schema, &place, findings)
}

/// Checks the markers in the `written` schema. Returns `None` unless it has some, and all are valid.
fn find_renames(written: &Schema, place: &Place, findings: &mut Findings) -> Option<Renames> {
    let faults_before = findings.faults.len();
    renames::check_markers(written, place, findings);
    if findings.faults.len() > faults_before || !renames::has_renames(written) {
        return None;
    }
    let mut full = written.clone();
    renames::add_old_spellings(&mut full, place, findings);
    Renames::new(full).filter(|_| findings.faults.len() == faults_before)
}

/// Guards the transition rules and completes the defaults, as a CRD needs them.
fn finish(schema: &mut Schema, place: &Place, validator: &mut Validator, findings: &mut Findings) {
    guard_transition_rules(schema, validator);
    defaults::complete(schema, place, validator, findings);
    if schema.default.is_none() {
        schema.default = implied_default(schema, validator);
    }
}

/// Returns the schema in whichever of the two forms `api` has, and where it is written.
fn read(api: &ClaimApi, findings: &mut Findings) -> (Schema, Place) {
    let claim = FieldPath::dotted("spec.claim");
    match (&api.schema, &api.open_api_v3_schema) {
        (Some(fields), other_form) => {
            if other_form.is_some() {
                findings.refuse(
                    &claim.key("openAPIV3Schema"),
                    "the claim has a `schema` too",
                    "keep one of the two",
                );
            }
            let schema = shorthand::expand(fields, &api.types, &mut findings.faults);
            (schema, Place::Shorthand(claim.key("schema")))
        }
        (None, Some(keywords)) => {
            if !api.types.is_empty() {
                findings.refuse(
                    &claim.key("types"),
                    "only `schema` can use named types",
                    "remove them, or write the schema in shorthand",
                );
            }
            let at = claim.key("openAPIV3Schema");
            (openapi::read(keywords, &at, findings), Place::OpenApi(at))
        }
        (None, None) => {
            findings.refuse(
                &claim,
                "the claim has no schema",
                "give `schema` or `openAPIV3Schema`; `schema: {}` is a claim with no fields",
            );
            (props::anything(), Place::Shorthand(claim))
        }
    }
}

/// Converts an item of `claim.rules` to the form that a CRD holds. Returns `None`, and reports a
/// fault, if its `rule` is neither a string nor a boolean.
fn validation_rule(
    rule: &ClaimRule,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<ValidationRule> {
    let source = match Cel::source_of(&rule.rule) {
        Ok(source) => source,
        Err(problem) => {
            findings.faults.push(problem.at(&at.key("rule")));
            return None;
        }
    };
    Some(ValidationRule {
        rule: source.to_owned(),
        message: rule.message.clone(),
        message_expression: rule.message_expression.clone(),
        field_path: rule.field_path.clone(),
        ..ValidationRule::default()
    })
}

/// Returns the default for `spec` itself, which is `{}` with its fields' defaults. Returns `None`
/// unless that is sure to be valid, because the API server rejects a CRD with an invalid default.
///
/// `spec` must be either defaulted or required. A claim with no `spec` would get no defaults, and
/// no rule would run on it.
fn implied_default(schema: &Schema, validator: &Validator) -> Option<JSON> {
    let mut spec = json!({});
    let mut filler = Filler::limited();
    filler.fill(schema, &mut spec);
    let is_decided = |rule| is_checked_offline(rule, schema, validator);
    let is_valid = filler.overflow().is_none()
        && props::rules(schema).iter().all(is_decided)
        && validator.faults(schema, &spec).is_empty();
    is_valid.then_some(JSON(spec))
}

/// Returns whether offline validation gives the API server's answer to `rule` on a create.
fn is_checked_offline(rule: &ValidationRule, schema: &Schema, validator: &Validator) -> bool {
    let cel = validator.expression(&rule.rule);
    cel.is_some_and(|cel| rules::why_not_offline(rule, cel, schema).is_none())
}

/// Rewrites each transition rule, at any depth, as `self == oldSelf || (RULE)`, so that it passes
/// when nothing changes. A rule that fails on an unchanged claim would also block status writes and
/// the removal of the finalizer, and the claim could not be deleted.
fn guard_transition_rules(schema: &mut Schema, validator: &mut Validator) {
    for rule in schema.x_kubernetes_validations.iter_mut().flatten() {
        let Some(cel) = validator.expression(&rule.rule).cloned() else {
            continue;
        };
        let needs_guard = rules::is_transition(&cel) && rule.rule != UNCHANGED;
        // The default message should show the rule as it was written, without the guard. The API
        // server also requires a message for a rule of several lines.
        if needs_guard || rule.rule.contains(['\n', '\r']) {
            rule.message
                .get_or_insert_with(|| rules::default_message(&rule.rule));
        }
        if needs_guard {
            let unchanged = match rule.optional_old_self {
                Some(true) => UNCHANGED_IF_ANY,
                _ => UNCHANGED,
            };
            let end_of_comment = if rule.rule.contains("//") { "\n" } else { "" };
            rule.rule = format!("{unchanged} || ({}{end_of_comment})", rule.rule);
            // Offline validation models a create, where the guard is false, so it can evaluate the
            // original rule.
            validator.substitute(rule.rule.clone(), cel);
        }
    }
    for (_, child) in props::children_mut(schema) {
        guard_transition_rules(child, validator);
    }
}
