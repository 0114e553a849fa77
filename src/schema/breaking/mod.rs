//! Finds the schema changes that can make a stored claim invalid or make it lose data.
//!
//! Only the two schemas are compared, and not the claims. So a change counts if any claim that the
//! old schema admits could fail the new one, or lose data under it.

use std::collections::BTreeMap;

use serde_json::json;

use super::apiextensions::{CustomResourceDefinition, ValidationRule};
use super::claim::ClaimSchema;
use super::defaults::Filler;
use super::findings::sorted_and_deduplicated;
use super::place::Place;
use super::props::{self, Child, Schema};
use super::renames::{self, Renames};
use super::rules;
use super::validate::Validator;
use super::{closing, crd};
use crate::api::labels::ALLOW_BREAKING_CHANGES;
use crate::base::fault::{Fault, Problem};
use crate::expr::{Cel, Step, Token};

impl ClaimSchema {
    /// Returns a fault for each change from the `existing` CRD that can break a stored claim.
    /// [`Impact`](super::Impact) finds the changes that would alter a claim's inputs.
    pub fn breaking_changes(&self, existing: &CustomResourceDefinition) -> Vec<Fault> {
        let Some(stored) = crd::stored_spec_schema(existing) else {
            return Vec::new();
        };
        let spec = &self.spec;
        let (stored, renames) = (&renames::full_form(stored), spec.renames.as_ref());
        let mut comparison = Comparison {
            validator: renames.map_or(&spec.validator, Renames::validator),
            renames,
            faults: Vec::new(),
        };
        comparison.compare_values(stored, spec.full(), &spec.place);
        comparison.compare_rules(stored, spec.full(), spec.rule_places.iter().cloned());
        sorted_and_deduplicated(comparison.faults)
    }
}

/// Compares an old schema with a new one, and collects the breaking changes.
struct Comparison<'a> {
    /// The compiled patterns and rules of the new schema.
    validator: &'a Validator,
    /// The renamed fields of the new schema.
    renames: Option<&'a Renames>,
    faults: Vec<Fault>,
}

impl Comparison<'_> {
    fn report(&mut self, place: &Place, change: impl AsRef<str>) {
        let cause = format!("{}, which can break stored claims", change.as_ref());
        let remedy = format!(
            "undo that, or check the claims and annotate the Composition `{ALLOW_BREAKING_CHANGES}: \"true\"`"
        );
        self.faults
            .push(Problem::new(cause, remedy).at(place.path()));
    }

    fn compare(&mut self, old: &Schema, new: &Schema, place: &Place) {
        self.compare_values(old, new, place);
        self.compare_rules(old, new, (0..).map(|index| place.rule(index)));
    }

    /// Compares everything but the rules of this schema, and then the schemas below it.
    fn compare_values(&mut self, old: &Schema, new: &Schema, place: &Place) {
        let (from, to) = (type_name(old), type_name(new));
        let is_widened = matches!(
            (from, to),
            (_, "any") | ("integer", "number") | ("integer" | "string", "int-or-string")
        );
        if from != to && !is_widened {
            return self.report(place, format!("the type changes from {from} to {to}"));
        }
        if let Some(choices) = &old.enum_ {
            // Every value that a claim can hold is known, so try each against the new schema.
            let old = closing::reopened(old);
            let is_lost = |choice| {
                self.validator.conforms(&old, choice) && !self.validator.conforms(new, choice)
            };
            let lost: Vec<String> = choices
                .iter()
                .filter(|choice| is_lost(&choice.0))
                .map(|choice| choice.0.to_string())
                .collect();
            if !lost.is_empty() {
                self.report(
                    place,
                    format!("{} can no longer be chosen", lost.join(", ")),
                );
            }
        } else {
            for keyword in narrowed_keywords(old, new) {
                self.report(
                    &place.keyword(keyword),
                    format!("`{keyword}` is new or stricter"),
                );
            }
        }
        if props::is_nullable(old) && !props::is_nullable(new) {
            self.report(place, "the field can no longer be null");
        }
        let (from, to) = (props::list_type(old), props::list_type(new));
        if to != "atomic" && (from != to || !keeps_list_keys(old, new)) {
            self.report(
                place,
                format!("the list becomes a `{to}` list, or loses a key"),
            );
        }
        self.compare_fields(old, new, place);
        if let (Some(old), Some(new)) = (props::items(old), props::items(new)) {
            self.compare(old, new, &place.child(Child::Items));
        }
    }

    /// Compares the fields of two objects, including those that the old one kept without declaring
    /// them.
    fn compare_fields(&mut self, old: &Schema, new: &Schema, place: &Place) {
        self.compare_old_defaults(old, new, place);
        let groups: Vec<_> = [old, new].into_iter().flat_map(renames::groups).collect();
        for name in props::required(new) {
            let has_default =
                props::property(new, name).is_some_and(|field| field.default.is_some());
            let was_required = (props::required(old).iter()).any(|it| {
                it == name || groups.iter().any(|group| group.has(it) && group.has(name))
            });
            if !has_default && !was_required {
                let change = format!("`{name}` becomes required and has no default");
                self.report(&place.child(Child::Property(name)), change);
            }
        }
        let anything = props::anything();
        let undeclared =
            props::values(old).or(props::keeps_unknown_fields(old).then_some(&anything));
        for (name, field) in props::properties(new) {
            if let Some(old) = props::property(old, name).or(undeclared) {
                self.compare(old, field, &place.child(Child::Property(name)));
            }
        }
        if let Some(values) = props::values(new) {
            let declared =
                props::properties(old).filter(|(name, _)| props::property(new, name).is_none());
            for old in declared.map(|(_, field)| field).chain(undeclared) {
                self.compare(old, values, &place.child(Child::Values));
            }
        } else if undeclared.is_some() && !props::keeps_unknown_fields(new) {
            self.report(
                place,
                "the object no longer keeps fields that it does not declare",
            );
        }
    }

    /// Reports each old spelling that loses its default. Claims hold that value although their
    /// manifests do not, and it would count as set once they gain the new spelling.
    fn compare_old_defaults(&mut self, old: &Schema, new: &Schema, place: &Place) {
        let Some(renames) = self.renames else { return };
        for group in renames::groups(new) {
            for spelling in &group.old {
                let (name, field) = (spelling.name, spelling.schema);
                if let Some(default) = props::property(old, name).and_then(props::default)
                    && Some(renames.as_read(field, default)) != renames.default_of(field)
                {
                    let current = group.current.name;
                    let problem = Problem::new(
                        format!(
                            "the old spelling `{name}` loses the default {default}, which stored claims hold"
                        ),
                        format!("declare `{name}` beside `{current}`, with that default"),
                    );
                    let at = place.child(Child::Property(current));
                    self.faults.push(problem.at(at.path()));
                }
            }
        }
    }

    /// Reports each new or changed rule that a stored claim might fail. `places` says where each
    /// rule of `new` is written.
    fn compare_rules(&mut self, old: &Schema, new: &Schema, places: impl Iterator<Item = Place>) {
        for (rule, place) in props::rules(new).iter().zip(places) {
            let is_known = props::rules(old).iter().any(|known| {
                same_words(&known.rule, &rule.rule)
                    || is_respelled(&known.rule, &rule.rule, new)
                    || is_respelled(&rule.rule, &known.rule, old)
            });
            if !is_known && !self.holds_for_stored_claims(rule, old, new) {
                self.report(&place.keyword("rule"), "the rule is new or changed");
            }
        }
    }

    /// Returns whether every stored claim is sure to pass a new `rule`.
    ///
    /// A transition rule passes until the claim is edited, because we guard it with
    /// `self == oldSelf`. A rule that reads only new fields sees their defaults in every stored
    /// claim, so it is enough to evaluate it once on those.
    fn holds_for_stored_claims(&self, rule: &ValidationRule, old: &Schema, new: &Schema) -> bool {
        let Some(cel) = self.validator.expression(&rule.rule) else {
            return false;
        };
        if rules::is_transition(cel) {
            return true;
        }
        let mut defaults = json!({});
        Filler::unlimited().fill(new, &mut defaults);
        reads_only_new_fields(cel, old, new)
            && cel.decide_rule(&rules::as_seen_by(&rule.rule, new, &defaults)) == Ok(true)
    }
}

fn reads_only_new_fields(cel: &Cel, old: &Schema, new: &Schema) -> bool {
    cel.reads().iter().all(|read| match read.steps.first() {
        Some(Step::Key(selector)) => {
            rules::selected_field(new, selector).is_some_and(|(name, _)| {
                props::entry(old, name).is_none()
                    && !renames::groups(new).iter().any(|group| group.has(name))
            })
        }
        _ => false,
    })
}

/// Returns whether `earlier` becomes `later` when each field that `schema` renames, without
/// converting it, is given its current name.
fn is_respelled(earlier: &str, later: &str, schema: &Schema) -> bool {
    fn collect(schema: &Schema, names: &mut BTreeMap<String, String>) {
        for group in renames::groups(schema) {
            let alike = group
                .old
                .iter()
                .filter(|it| group.is_same_shape(it, &group.current));
            let current = rules::cel_name(group.current.name);
            names.extend(alike.filter_map(|it| rules::cel_name(it.name).zip(current.clone())));
        }
        props::children(schema).for_each(|(_, child)| collect(child, names));
    }
    let mut names = BTreeMap::new();
    collect(schema, &mut names);
    let respell = |word: &str, is_member: bool| names.get(word).filter(|_| is_member).cloned();
    let tokens = |source| Cel::compile_rule(source).map(|cel| cel.tokens());
    !names.is_empty()
        && matches!((tokens(earlier), tokens(later)), (Ok(earlier), Ok(later))
            if Token::replace_words(&earlier, &respell) == later)
}

/// Returns whether two rules differ at most in their white space.
fn same_words(one: &str, other: &str) -> bool {
    one.split_whitespace().eq(other.split_whitespace())
}

fn type_name(schema: &Schema) -> &str {
    match props::type_of(schema) {
        _ if props::is_int_or_string(schema) => "int-or-string",
        "" => "any",
        type_ => type_,
    }
}

/// Returns whether a `map` list still has all its old keys. Added keys are harmless, because items
/// that differ in the old keys still differ.
fn keeps_list_keys(old: &Schema, new: &Schema) -> bool {
    props::list_map_keys(old)
        .iter()
        .all(|key| props::list_map_keys(new).contains(key))
}

/// Returns the keywords that are stricter in `new` than in `old`.
fn narrowed_keywords(old: &Schema, new: &Schema) -> impl Iterator<Item = &'static str> {
    // These turn a bound into a value that compares greater when the bound is stricter. No bound is
    // `None`, which is the least.
    let minimum = |s: &Schema| {
        s.minimum
            .map(|least| (least, s.exclusive_minimum == Some(true)))
    };
    let maximum = |s: &Schema| {
        s.maximum
            .map(|most| (-most, s.exclusive_maximum == Some(true)))
    };
    let rises = |old: Option<i64>, new: Option<i64>| new.unwrap_or(0) > old.unwrap_or(0);
    let falls =
        |old: Option<i64>, new: Option<i64>| new.unwrap_or(i64::MAX) < old.unwrap_or(i64::MAX);
    let divides_old = |factor: f64| old.multiple_of.is_some_and(|old| old % factor == 0.0);
    [
        ("enum", new.enum_.is_some()),
        ("minimum", minimum(new) > minimum(old)),
        ("maximum", maximum(new) > maximum(old)),
        (
            "multipleOf",
            new.multiple_of.is_some_and(|factor| !divides_old(factor)),
        ),
        ("minLength", rises(old.min_length, new.min_length)),
        ("maxLength", falls(old.max_length, new.max_length)),
        ("minItems", rises(old.min_items, new.min_items)),
        ("maxItems", falls(old.max_items, new.max_items)),
        (
            "minProperties",
            rises(old.min_properties, new.min_properties),
        ),
        (
            "maxProperties",
            falls(old.max_properties, new.max_properties),
        ),
        (
            "pattern",
            new.pattern.is_some() && new.pattern != old.pattern,
        ),
        ("format", new.format.is_some() && new.format != old.format),
        (
            "allOf",
            new.all_of.is_some() && !has_every(old.all_of.as_deref(), new.all_of.as_deref()),
        ),
        (
            "anyOf",
            new.any_of.is_some() && !has_every(new.any_of.as_deref(), old.any_of.as_deref()),
        ),
        ("oneOf", new.one_of.is_some() && new.one_of != old.one_of),
        ("not", new.not.is_some() && new.not != old.not),
        (
            "x-kubernetes-embedded-resource",
            props::is_embedded_resource(new) != props::is_embedded_resource(old),
        ),
    ]
    .into_iter()
    .filter_map(|(keyword, is_narrowed)| is_narrowed.then_some(keyword))
}

/// Returns whether both lists exist and `all` has every schema of `part`.
fn has_every(all: Option<&[Schema]>, part: Option<&[Schema]>) -> bool {
    match (all, part) {
        (Some(all), Some(part)) => part.iter().all(|branch| all.contains(branch)),
        _ => false,
    }
}

#[cfg(test)]
mod tests;
