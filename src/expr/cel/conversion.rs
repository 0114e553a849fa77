//! Evaluates CEL that turns one JSON value into another.

use cel::objects::Key;
use serde_json::{Number, Value};

use super::evaluate;
use super::expression::Cel;
use crate::base::fault::Problem;

impl Cel {
    /// Evaluates the expression with `value` as `self`. Fails if the result has no form in JSON.
    pub fn convert(&self, value: &Value) -> Result<Value, Problem> {
        let lookup = |name: &str| (name == "self").then(|| evaluate::from_json(value));
        into_json(&self.0.evaluate(lookup)?)
    }
}

fn into_json(value: &cel::Value) -> Result<Value, Problem> {
    let refuse = |what: &str| {
        Problem::new(
            format!("the expression gives {what}, which a claim cannot hold"),
            "convert it with `string()` or `int()`",
        )
    };
    match value {
        cel::Value::Null => Ok(Value::Null),
        cel::Value::Bool(flag) => Ok((*flag).into()),
        cel::Value::Int(number) => Ok((*number).into()),
        cel::Value::UInt(number) => Ok((*number).into()),
        cel::Value::Float(number) => Number::from_f64(*number)
            .map(Value::Number)
            .ok_or_else(|| refuse("a number that is not finite")),
        cel::Value::String(text) => Ok(text.as_str().into()),
        cel::Value::List(items) => items.iter().map(into_json).collect(),
        cel::Value::Map(entries) => (entries.map.iter())
            .map(|(key, value)| match key {
                Key::String(key) => Ok((key.to_string(), into_json(value)?)),
                _ => Err(refuse("a map with a key that is not a string")),
            })
            .collect(),
        other => Err(refuse(&other.type_of().to_string())),
    }
}
