//! Converts Jinja values to JSON and to text, within limits. minijinja's own conversions turn
//! absent values and infinity into null, print values as Python does, and have no limits.

use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind};
use serde_json::{Number, Value};

use crate::api::JsonMap;
use crate::base::fault::Problem;
use crate::base::footprint;
use crate::expr::claim_budget::out_of_memory;

/// The most bytes that one rendered value may take as JSON.
pub const MAX_VALUE_BYTES: usize = 1024 * 1024;
/// How deeply the lists and maps in a value may nest.
const MAX_VALUE_DEPTH: usize = 64;

/// Returns a string as it is, and any other value as JSON text.
pub fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Converts a Jinja value to JSON. Fails if the value is over a limit or JSON cannot hold it.
pub fn to_json(value: &minijinja::Value) -> Result<Value, Error> {
    SizeCounter::default().convert(value, 0)
}

/// Measures one value while it is walked or converted, and fails as soon as it is over a limit.
#[derive(Default)]
pub struct SizeCounter {
    /// A lower bound on the length of the value as JSON text.
    bytes: usize,
    nodes: usize,
    maps: usize,
    /// It has left a field out of a map, because the field's value is absent.
    pub has_omitted: bool,
}

impl SizeCounter {
    /// How many bytes of text count as one unit of work.
    pub const BYTES_PER_UNIT: usize = 64;
    const NODES_PER_UNIT: usize = 4;

    /// Returns the units of work that it took to go through the value.
    pub fn work(&self) -> usize {
        self.bytes / Self::BYTES_PER_UNIT + self.nodes / Self::NODES_PER_UNIT + self.maps
    }

    /// Counts one node, but not its children.
    fn add(&mut self, value: &minijinja::Value, depth: usize) -> Result<(), Error> {
        self.bytes += value.as_str().map_or(2, |text| text.len().max(2));
        self.nodes += 1;
        self.maps += usize::from(value.kind() == ValueKind::Map);
        if self.bytes > MAX_VALUE_BYTES {
            return Err(too_large());
        }
        if self.maps * footprint::OF_A_MAP > footprint::LARGEST {
            return Err(failure(out_of_memory()));
        }
        if depth > MAX_VALUE_DEPTH {
            return Err(failure(Problem::new(
                format!("a value is nested deeper than the limit of {MAX_VALUE_DEPTH}"),
                "flatten it",
            )));
        }
        Ok(())
    }

    /// Counts a map's key. A key may not be a list or a map, because its text would be escaped
    /// again at each level of nesting, and so would double in size.
    fn add_key(&mut self, key: &minijinja::Value) -> Result<(), Error> {
        if key.as_object().is_some() {
            return Err(failure(Problem::new(
                format!("a map's key is a {}", key.kind()),
                "use a string",
            )));
        }
        self.add(key, 0)
    }

    /// Measures `value` without converting it. Absent items are allowed, because a later filter may
    /// remove them.
    pub fn walk(&mut self, value: &minijinja::Value, depth: usize) -> Result<(), Error> {
        self.add(value, depth)?;
        match value.kind() {
            ValueKind::Seq | ValueKind::Iterable => value
                .try_iter()?
                .try_for_each(|item| self.walk(&item, depth + 1)),
            ValueKind::Map => value.try_iter()?.try_for_each(|key| {
                self.add_key(&key)?;
                self.walk(&value.get_item(&key)?, depth + 1)
            }),
            _ => Ok(()),
        }
    }

    /// Measures `value` and converts it to JSON. An absent value in a map is left out, and anywhere
    /// else it is an error.
    pub fn convert(&mut self, value: &minijinja::Value, depth: usize) -> Result<Value, Error> {
        self.add(value, depth)?;
        Ok(match value.kind() {
            ValueKind::Undefined => return Err(failure(absent("a value"))),
            ValueKind::None => Value::Null,
            ValueKind::Bool => value.is_true().into(),
            ValueKind::Number => number(value)?.into(),
            ValueKind::String => value.as_str().unwrap_or_default().into(),
            ValueKind::Seq | ValueKind::Iterable => value
                .try_iter()?
                .map(|item| self.convert(&item, depth + 1))
                .collect::<Result<_, _>>()?,
            ValueKind::Map => {
                let mut map = JsonMap::new();
                for key in value.try_iter()? {
                    self.add_key(&key)?;
                    let item = value.get_item(&key)?;
                    if item.is_undefined() {
                        self.has_omitted = true;
                    } else {
                        map.insert(as_text(&to_json(&key)?), self.convert(&item, depth + 1)?);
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

/// Converts a float to a JSON number, which is an integer if the float is whole. The API server
/// stores 2.0 as 2, so `4 / 2` must be 2 offline as well.
#[expect(
    clippy::cast_possible_truncation,
    reason = "only whole numbers up to 2^53 are cast"
)]
fn whole_or_float(float: f64) -> Option<Number> {
    const MAX_EXACT: f64 = 9_007_199_254_740_992.0; // 2^53
    if float.fract() == 0.0 && float.abs() <= MAX_EXACT {
        return Some((float as i64).into());
    }
    Number::from_f64(float)
}

/// Wraps `problem` in a minijinja error, from which it is unwrapped when rendering ends.
pub fn failure(problem: Problem) -> Error {
    Error::from(ErrorKind::InvalidOperation).with_source(problem)
}

/// Returns the problem for a value that is needed but absent. `what` describes the value.
pub fn absent(what: &str) -> Problem {
    Problem::new(
        format!("{what} is absent"),
        "set it, or give the template a fallback with `| default(…)`",
    )
}

/// Returns the error for a value that is over the size limit.
pub fn too_large() -> Error {
    failure(Problem::new(
        "a rendered value is larger than the limit of 1 MiB",
        "render less",
    ))
}
