//! Evaluates one argument of a provider.
//!
//! Elsewhere an absent value is left out. Here it is a fault, however deep it is, because a
//! provider that lacks its region or its role silently uses the runner's own.

use serde_json::Value;

use super::evaluate::{Evaluator, Omission};
use super::unresolved::Unresolved;
use crate::api::JsonMap;
use crate::base::fault::{FieldPath, Problem};
use crate::blueprint::{ProviderArgument, Stage, Tree};

/// Renders the layers of one argument and merges them. Returns `None` if the result is null.
pub fn render_argument(
    evaluator: &Evaluator,
    argument: &ProviderArgument,
) -> Result<Option<Value>, Unresolved> {
    let mut layers = Vec::new();
    for tree in argument.layers.iter().rev() {
        let value = complete_value(evaluator, tree)?;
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

/// Evaluates a tree, and fails if a template in it gives anything absent, an empty string, or a null
/// that it has not written itself.
fn complete_value(evaluator: &Evaluator, tree: &Tree) -> Result<Value, Unresolved> {
    let mut unresolved = Unresolved::default();
    let mut part = |tree| unresolved.record(complete_value(evaluator, tree));
    let value = match tree {
        Tree::List(items) => items.iter().filter_map(part).collect(),
        Tree::Map(fields) => fields
            .iter()
            .filter_map(|(key, field)| Some((key.clone(), part(field)?)))
            .collect(),
        Tree::Template(parsed) => {
            let (path, mut omission) = (&parsed.path, None);
            let value = evaluator.value_noting(tree, &mut omission)?;
            let (Some(value), None) = (value, &omission) else {
                return Err(absent(omission.as_ref().unwrap_or(path)));
            };
            if has_scalar(&value, &"".into()) {
                return Err(fault("gives an empty string", "default(none, true)", path));
            }
            if has_scalar(&value, &Value::Null) && !parsed.expression.writes_none() {
                return Err(fault("reads a null", "default(none)", path));
            }
            value
        }
        _ => evaluator.value(tree)?.unwrap_or_default(),
    };
    unresolved.into_result(value)
}

/// Fails if something absent was left out of the stage's `forEach` items, and a provider reads them.
pub fn check_items(stage: &Stage, omission: Omission) -> Result<(), Unresolved> {
    let trees = stage.provider_arguments().flat_map(|(_, it)| it.trees());
    let mut expressions = trees.flat_map(Tree::dependencies);
    match omission {
        Some(path) if expressions.any(|(_, it)| it.item) => Err(absent(&path)),
        _ => Ok(()),
    }
}

fn has_scalar(value: &Value, scalar: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|it| has_scalar(it, scalar)),
        Value::Object(fields) => fields.values().any(|it| has_scalar(it, scalar)),
        other => other == scalar,
    }
}

fn absent(path: &FieldPath) -> Unresolved {
    fault("reads something that is absent", "default(none)", path)
}

fn fault(cause: &str, filter: &str, path: &FieldPath) -> Unresolved {
    let problem = Problem::new(
        format!(
            "this template {cause}, so a provider could fall back on the runner's own settings"
        ),
        format!("set that value, or write `| {filter}` if it may be unset"),
    );
    problem.at(path).into()
}
