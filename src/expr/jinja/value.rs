//! From Jinja's values to JSON and text, within limits. minijinja's own conversions turn absent
//! values and infinity into null, print as Python does, and have no bound.

use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind};
use serde_json::{Number, Value};

use crate::api::JsonMap;
use crate::fault::Problem;

pub const LARGEST_VALUE: usize = 1024 * 1024;
const DEEPEST_VALUE: usize = 64;

/// A string is itself, and anything else is JSON.
pub fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub fn to_json(value: &minijinja::Value) -> Result<Value, Error> {
    Ok(to_sized_json(value)?.0)
}

pub fn to_sized_json(value: &minijinja::Value) -> Result<(Value, usize), Error> {
    let mut room = LARGEST_VALUE;
    let json = convert(value, &mut room, 0)?;
    Ok((json, LARGEST_VALUE - room))
}

/// About the size of the value as JSON. Its items may be absent, as a later filter may drop them.
pub fn weigh(value: &minijinja::Value) -> Result<usize, Error> {
    fn walk(value: &minijinja::Value, room: &mut usize, depth: usize) -> Result<(), Error> {
        take_room(value, room, depth)?;
        match value.kind() {
            ValueKind::Seq | ValueKind::Iterable => {
                (value.try_iter()?).try_for_each(|item| walk(&item, room, depth + 1))
            }
            ValueKind::Map => (value.try_iter()?)
                .try_for_each(|key| walk(&value.get_item(&key)?, room, depth + 1)),
            _ => Ok(()),
        }
    }
    let mut room = LARGEST_VALUE;
    walk(value, &mut room, 0)?;
    Ok(LARGEST_VALUE - room)
}

fn take_room(value: &minijinja::Value, room: &mut usize, depth: usize) -> Result<(), Error> {
    // The least that the value takes as JSON, with its separator.
    let size = value.as_str().map_or(2, |text| text.len().max(2));
    *room = room.checked_sub(size).ok_or_else(too_large)?;
    if depth > DEEPEST_VALUE {
        return Err(failure(Problem::new(
            format!("a value is nested deeper than the limit of {DEEPEST_VALUE}"),
            "flatten it",
        )));
    }
    Ok(())
}

fn convert(value: &minijinja::Value, room: &mut usize, depth: usize) -> Result<Value, Error> {
    take_room(value, room, depth)?;
    Ok(match value.kind() {
        ValueKind::Undefined => return Err(failure(absent("a value"))),
        ValueKind::None => Value::Null,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::Number => number(value)?.into(),
        ValueKind::String => value.as_str().unwrap_or_default().into(),
        ValueKind::Seq | ValueKind::Iterable => value
            .try_iter()?
            .map(|item| convert(&item, room, depth + 1))
            .collect::<Result<_, _>>()?,
        ValueKind::Map => {
            let mut map = JsonMap::new();
            for key in value.try_iter()? {
                let item = value.get_item(&key)?;
                if !item.is_undefined() {
                    let key = as_text(&convert(&key, room, depth + 1)?);
                    map.insert(key, convert(&item, room, depth + 1)?);
                }
            }
            map.into()
        }
        other => {
            return Err(failure(Problem::new(
                format!("a value is of the kind `{other}`, which JSON lacks"),
                "give a string, number, boolean, list or map",
            )));
        }
    })
}

fn number(value: &minijinja::Value) -> Result<Number, Error> {
    let number = if value.is_integer() {
        let whole = i128::try_from(value.clone()).ok();
        whole.and_then(Number::from_i128)
    } else {
        f64::try_from(value.clone()).ok().and_then(whole_or_float)
    };
    number.ok_or_else(|| {
        failure(Problem::new(
            "a number is too large or not finite",
            "check the arithmetic",
        ))
    })
}

/// The API server stores 2.0 as 2, so `4 / 2` must be 2 offline as well.
fn whole_or_float(float: f64) -> Option<Number> {
    const LARGEST_EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    if float.fract() == 0.0 && float.abs() <= LARGEST_EXACT {
        return Some((float as i64).into());
    }
    Number::from_f64(float)
}

pub fn failure(problem: Problem) -> Error {
    Error::from(ErrorKind::InvalidOperation).with_source(problem)
}

pub fn absent(what: &str) -> Problem {
    Problem::new(
        format!("{what} is absent"),
        "set it, or give the template a fallback with `| default(…)`",
    )
}

pub fn too_large() -> Error {
    failure(Problem::new(
        "a rendered value is larger than the limit of 1 MiB",
        "render less",
    ))
}
