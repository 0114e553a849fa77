//! Evaluates one argument of a provider.
//!
//! Elsewhere an absent value is left out. Here it is a fault, however deep it is, because a
//! provider that lacks its region or its role silently uses the runner's own.

use std::collections::BTreeSet;

use serde_json::Value;

use super::evaluate::Evaluator;
use super::unresolved::Unresolved;
use crate::api::JsonMap;
use crate::base::fault::{FieldPath, Problem};
use crate::blueprint::{Blueprint, Parsed, ProviderArgument, Tree};
use crate::expr::{Step, Template};

/// Renders the layers of one argument and merges them. Returns `None` if the result is null.
pub fn render_argument(
    evaluator: &Evaluator,
    blueprint: &Blueprint,
    argument: &ProviderArgument,
) -> Result<Option<Value>, Unresolved> {
    let mut layers = Vec::new();
    for tree in argument.layers.iter().rev() {
        let value = complete_value(evaluator, blueprint, tree)?;
        let replaces_the_rest = !value.is_object();
        layers.push(value);
        if replaces_the_rest {
            break;
        }
    }
    let merged = layers.into_iter().rev().fold(Value::Null, merge);
    Ok(Some(merged).filter(|value| !value.is_null()))
}

/// Merges maps key by key, where null removes a key. Any other value replaces `base`.
fn merge(base: Value, over: Value) -> Value {
    let Value::Object(over) = over else {
        return over;
    };
    let mut merged = match base {
        Value::Object(fields) => fields,
        _ => JsonMap::new(),
    };
    for (key, value) in over {
        let value = merge(merged.remove(&key).unwrap_or_default(), value);
        if !value.is_null() {
            merged.insert(key, value);
        }
    }
    merged.into()
}

/// Evaluates a tree, and fails if a template in it gives anything absent or an empty string.
fn complete_value(
    evaluator: &Evaluator,
    blueprint: &Blueprint,
    tree: &Tree,
) -> Result<Value, Unresolved> {
    let mut unresolved = Unresolved::default();
    let mut part = |tree| unresolved.record(complete_value(evaluator, blueprint, tree));
    let value = match tree {
        Tree::List(items) => items.iter().filter_map(part).collect(),
        Tree::Map(fields) => fields
            .iter()
            .filter_map(|(key, field)| Some((key.clone(), part(field)?)))
            .collect(),
        Tree::Template(parsed) => {
            check_complete(evaluator, blueprint, parsed)?;
            let value = evaluator.value(tree)?.unwrap_or_default();
            if has_empty_text(&value) {
                return Err(fault("gives an empty string", &parsed.path));
            }
            value
        }
        _ => evaluator.value(tree)?.unwrap_or_default(),
    };
    unresolved.into_result(value)
}

/// Fails if an absent value was left out of the template's result, or out of a list or a map that it
/// reads from a local. It does not recurse, because a chain of locals can be long.
fn check_complete(
    evaluator: &Evaluator,
    blueprint: &Blueprint,
    template: &Parsed<Template>,
) -> Result<(), Unresolved> {
    // Each entry is a template, and whether its own result must be present.
    let mut waiting = vec![(template, true)];
    let mut seen = BTreeSet::new();
    while let Some((parsed, must_be_present)) = waiting.pop() {
        let lacks_a_part = match evaluator.omits_a_field(parsed)? {
            Some(omits) => omits,
            None => must_be_present,
        };
        if lacks_a_part {
            return Err(fault("reads something that is absent", &parsed.path));
        }
        for read in parsed.expression.reads() {
            if read.root != "locals" || !seen.insert(read) {
                continue;
            }
            for (name, tree) in blueprint.locals() {
                match read.steps.split_first() {
                    Some((Step::Key(key), _)) if key != name => {}
                    Some((_, rest)) => add_templates(tree, rest, false, &mut waiting),
                    None => add_templates(tree, &[], false, &mut waiting),
                }
            }
        }
    }
    Ok(())
}

/// Adds the templates of the part of a local that these steps lead to. That part may itself be
/// absent, because the template that reads it can see that and give a default.
fn add_templates<'t>(
    tree: &'t Tree,
    steps: &[Step],
    is_inside: bool,
    found: &mut Vec<(&'t Parsed<Template>, bool)>,
) {
    match (tree, steps.split_first()) {
        (Tree::Template(parsed), _) => found.push((parsed, is_inside)),
        (Tree::Map(fields), Some((step, rest))) => {
            let is_read =
                |name: &String| matches!(step, Step::Any) || *step == Step::Key(name.clone());
            for (_, field) in fields.iter().filter(|(name, _)| is_read(name)) {
                add_templates(field, rest, false, found);
            }
        }
        (Tree::Map(fields), None) => {
            for field in fields.values() {
                add_templates(field, &[], true, found);
            }
        }
        // An absent item would shift the others, so all of a list must be present.
        (Tree::List(items), _) => {
            for item in items {
                add_templates(item, &[], true, found);
            }
        }
        (Tree::Constant(_) | Tree::Query(_) | Tree::Faulty, _) => {}
    }
}

fn has_empty_text(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_empty_text),
        Value::Object(fields) => fields.values().any(has_empty_text),
        other => other == "",
    }
}

fn fault(cause: &str, path: &FieldPath) -> Unresolved {
    let problem = Problem::new(
        format!(
            "this template {cause}, so a provider could fall back on the runner's own settings"
        ),
        "set that value, or write `| default(none, true)` to leave it unset",
    );
    problem.at(path).into()
}
