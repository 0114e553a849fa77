//! Stops minijinja's own filters and operators from giving a wrong value, or an endless one.

use std::cmp::Ordering;

use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, State, Value, filters};

use super::environment::{BYTES_PER_UNIT_OF_WORK, charged};
use super::value::{as_text, failure, weigh};
use crate::fault::Problem;

/// Each operator that orders, the tests that mean the same, and the orders that satisfy it.
const ORDERINGS: [(&str, &[&str], &[Ordering]); 4] = [
    ("<", &["lt", "lessthan"], &[Ordering::Less]),
    ("<=", &["le"], &[Ordering::Less, Ordering::Equal]),
    (">", &["gt", "greaterthan"], &[Ordering::Greater]),
    (">=", &["ge"], &[Ordering::Greater, Ordering::Equal]),
];

pub fn install(environment: &mut Environment<'static>) {
    // Each can hold its input twice at no cost, so a few uses would build a value without end.
    for (name, filter) in [
        ("batch", Value::from_function(filters::batch)),
        ("chain", Value::from_function(filters::chain)),
        ("groupby", Value::from_function(filters::groupby)),
        ("map", Value::from_function(filters::map)),
        ("slice", Value::from_function(filters::slice)),
        ("zip", Value::from_function(filters::zip)),
    ] {
        let weighed = move |state: &mut State, arguments: Rest<ValueOrKwargs>| {
            let arguments: Vec<Value> = arguments.0.into_iter().map(Value::from).collect();
            let built = filter.call(state, &arguments)?;
            state.consume_fuel(weigh(&built)? as u64 / BYTES_PER_UNIT_OF_WORK)?;
            Ok::<_, Error>(built)
        };
        environment.add_filter(name, weighed);
    }
    for (symbol, names, wanted) in ORDERINGS {
        for name in names.iter().copied().chain([symbol]) {
            environment.add_test(name, move |state: &State, left: &Value, right: &Value| {
                order(state, left, right).map(|found| wanted.contains(&found))
            });
        }
    }
    environment.add_function("_compare", compare);
    environment.add_filter("_text", text);
}

pub fn is_ordering(operator: &str) -> bool {
    ORDERINGS.iter().any(|(symbol, ..)| *symbol == operator)
}

/// Takes operands and operators in turn, as in `1, "<", n, "<=", 9`.
fn compare(state: &mut State, chain: Rest<Value>) -> Result<bool, Error> {
    for link in chain.windows(3).step_by(2) {
        if let [left, operator, right] = link
            && !state.perform_test(
                operator.as_str().unwrap_or_default(),
                &[left.clone(), right.clone()],
            )?
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// minijinja orders unlike values by their kind, so that a label of `"5"` is greater than 9.
fn order(state: &State, left: &Value, right: &Value) -> Result<Ordering, Error> {
    let kind = |value: &Value| match value.kind() {
        ValueKind::Iterable => ValueKind::Seq,
        other => other,
    };
    if kind(left) != kind(right) {
        return Err(failure(Problem::new(
            format!("a {} has no order with a {}", kind(left), kind(right)),
            "convert one with `| int`, `| float` or `| string`",
        )));
    }
    state.consume_fuel(weigh(left)? as u64 / BYTES_PER_UNIT_OF_WORK)?;
    Ok(left.cmp(right))
}

/// What a filter of text is given in place of a value that it would print as Python does.
fn text(state: &State, value: Value) -> Result<Value, Error> {
    match value.kind() {
        ValueKind::Undefined | ValueKind::String | ValueKind::Number => Ok(value),
        _ => Ok(as_text(&charged(state, &value)?).into()),
    }
}
