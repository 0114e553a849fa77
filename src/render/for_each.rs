//! Decides how many times a stage runs for a claim: not at all, once, or once for each key.

use std::collections::BTreeMap;

use serde_json::Value;

use super::evaluate::Evaluator;
use super::provider_values::check_items;
use super::unresolved::{Unresolved, fail_at};
use crate::base::fault::Problem;
use crate::blueprint::{ForEach, Stage, not_a_collection};

/// The largest number of `forEach` keys that one claim may have, over all its stages.
const MAX_KEYS: usize = 256;
const MAX_KEY_BYTES: usize = 253;

/// How many times a stage runs.
pub enum Expansion {
    /// Its `when` is false, or its `forEach` has no items.
    Skipped,
    /// It has no `forEach`, and runs once.
    Single,
    /// It runs once for each of these keys and items. There is at least one.
    Keyed(BTreeMap<String, Value>),
}

/// Evaluates the stage's `forEach`, and its `when` unless that depends on `item` or `key`.
///
/// `key_count` is the number of keys in the claim's earlier stages. This stage's keys are added.
pub fn expand(
    evaluator: &mut Evaluator,
    stage: &Stage,
    key_count: &mut usize,
) -> Result<Expansion, Unresolved> {
    // `when` is evaluated before the items, so that it can guard a list that is absent.
    if let Some(when) = &stage.when
        && !when.dependencies.reads_item_or_key()
        && !evaluator.condition(when)?
    {
        return Ok(Expansion::Skipped);
    }
    let Some(each) = &stage.each else {
        return Ok(Expansion::Single);
    };
    let items_path = each.path.key("items");
    let mut omission = None;
    let items = evaluator.value_noting(&each.items, &mut omission)?;
    let items = fail_at(with_default_keys(items), &items_path)?;
    check_items(stage, omission)?;
    *key_count += items.len();
    if *key_count > MAX_KEYS {
        let problem = Problem::new(
            format!("the claim has more than the limit of {MAX_KEYS} forEach keys"),
            "split it into several claims",
        );
        return Err(problem.at(&items_path).into());
    }
    let mut keyed = BTreeMap::new();
    for (default_key, item) in items {
        let key = render_key(evaluator, each, default_key, &item)?;
        if keyed.insert(key.clone(), item).is_some() {
            let problem = Problem::new(
                format!("two items have the key `{key}`, and would share one state"),
                "give each item its own key",
            );
            return Err(problem.at(&each.path).into());
        }
    }
    if keyed.is_empty() {
        return Ok(Expansion::Skipped);
    }
    Ok(Expansion::Keyed(keyed))
}

/// Returns each item's default key and the item. A list's item is its own key.
fn with_default_keys(items: Option<Value>) -> Result<Vec<(Value, Value)>, Problem> {
    match items {
        Some(Value::Array(items)) => {
            Ok(items.into_iter().map(|item| (item.clone(), item)).collect())
        }
        Some(Value::Object(items)) => Ok(items
            .into_iter()
            .map(|(key, item)| (key.into(), item))
            .collect()),
        None | Some(Value::Null) => Err(Problem::new(
            "what it reads is absent, and taking that for no items would remove them all",
            "set that field, or say that absent means none with `| default([])`",
        )),
        Some(_) => Err(not_a_collection()),
    }
}

/// Returns an item's key, from the `key` template if there is one.
fn render_key(
    evaluator: &mut Evaluator,
    each: &ForEach,
    default_key: Value,
    item: &Value,
) -> Result<String, Unresolved> {
    let key = match &each.key {
        Some(template) => {
            evaluator.set_item(default_key, item.clone());
            evaluator.value(template)?.unwrap_or_default()
        }
        None => default_key,
    };
    match key {
        Value::String(text) if is_valid_key(&text) => Ok(text),
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        _ => {
            let problem = Problem::new(
                format!(
                    "an item's key is not an integer or 1 to {MAX_KEY_BYTES} bytes of text, on one \
                     line with no space at either end"
                ),
                "correct the item, or set `key` to what tells the items apart, such as \
                 `{{ item.name }}`",
            );
            Err(problem.at(&each.path.key("key")).into())
        }
    }
}

fn is_valid_key(text: &str) -> bool {
    (1..=MAX_KEY_BYTES).contains(&text.len())
        && !text.contains(char::is_control)
        && text.trim() == text
}
