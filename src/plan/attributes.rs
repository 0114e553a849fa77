//! Finds the attributes that differ between a resource before and after a plan.

use std::collections::BTreeSet;
use std::fmt::Write;

use serde_json::Value;

use super::stored::StoredValues;

/// A larger value is dropped whole. Cutting it could leave a part of a secret that no mask knows.
const MAX_VALUE_BYTES: usize = 16 << 10;

/// What stands for a value that is not known yet.
pub const UNKNOWN_VALUE: &str = "(known after apply)";

/// One attribute or output that changes.
#[derive(Clone, PartialEq)]
pub struct AttributeChange {
    /// Its path, such as `tags.Name` or `ingress[0].port`.
    pub path: String,
    /// The first name in the path. It comes from a provider's schema or from the module, whereas
    /// the rest may hold the keys of maps.
    pub name: String,
    pub before: Content,
    pub after: Content,
    pub forces_replacement: bool,
}

/// What an attribute holds on one side of a plan. It has no `Debug`, since a value may be a secret
/// that OpenTofu does not know as one.
#[derive(Clone, PartialEq)]
pub enum Content {
    /// This is null if the attribute is not set.
    Value(Value),
    Sensitive,
    /// It is not known until the apply.
    Unknown,
    TooLarge,
}

impl AttributeChange {
    /// Returns about how many bytes of memory it takes.
    pub fn size(&self) -> usize {
        let size = |content: &Content| match content {
            Content::Value(value) => size_of_value(value),
            _ => 0,
        };
        size_of::<Self>()
            + self.path.len()
            + self.name.len()
            + size(&self.before)
            + size(&self.after)
    }
}

/// Returns about how many bytes of memory the value takes.
pub fn size_of_value(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(size_of_value).sum(),
            Value::Object(map) => map
                .iter()
                .map(|(key, it)| key.len() + size_of_value(it))
                .sum(),
            _ => 0,
        }
}

/// One place in a change, with its values and marks.
#[derive(Clone, Copy)]
struct Place<'v> {
    before: &'v Value,
    after: &'v Value,
    before_sensitive: &'v Value,
    after_sensitive: &'v Value,
    unknown: &'v Value,
}

impl<'v> Place<'v> {
    fn root(values: &'v StoredValues) -> Self {
        Self {
            before: &values.before,
            after: &values.after,
            before_sensitive: &values.before_sensitive,
            after_sensitive: &values.after_sensitive,
            unknown: &values.after_unknown,
        }
    }

    /// Returns the place at this key or index. A mark on a value holds for all that is in it.
    fn child(self, step: &Value) -> Self {
        let at = |value: &'v Value| match step {
            Value::String(key) => &value[key],
            index => {
                &value[usize::try_from(index.as_u64().unwrap_or_default()).unwrap_or_default()]
            }
        };
        let mark = |mark: &'v Value| if *mark == true { mark } else { at(mark) };
        Self {
            before: at(self.before),
            after: at(self.after),
            before_sensitive: mark(self.before_sensitive),
            after_sensitive: mark(self.after_sensitive),
            unknown: mark(self.unknown),
        }
    }

    fn keys(self) -> Vec<Value> {
        let maps = [self.before, self.after, self.unknown].into_iter();
        let keys: BTreeSet<_> = maps
            .filter_map(Value::as_object)
            .flat_map(|it| it.keys())
            .collect();
        keys.into_iter().map(|key| key.as_str().into()).collect()
    }

    /// Returns the keys or indexes to compare one by one. There are none if the place is compared
    /// whole, as a list of plain values is.
    fn steps(self) -> Vec<Value> {
        let marks = [self.before_sensitive, self.after_sensitive, self.unknown];
        let sides = [self.before, self.after];
        if marks.iter().any(|mark| **mark == true) {
            return Vec::new();
        }
        if sides.iter().all(|it| it.is_object() || it.is_null()) {
            return self.keys();
        }
        let lists = || sides.iter().filter_map(|it| it.as_array());
        if sides.iter().all(|it| it.is_array() || it.is_null())
            && lists().flatten().any(Value::is_object)
        {
            let length = lists().map(Vec::len).max().unwrap_or_default();
            return (0..length).map(Value::from).collect();
        }
        Vec::new()
    }
}

/// Returns whether a mark is set anywhere in it.
pub fn is_marked(mark: &Value) -> bool {
    match mark {
        Value::Array(items) => items.iter().any(is_marked),
        Value::Object(map) => map.values().any(is_marked),
        mark => *mark == true,
    }
}

/// Calls `found` with each attribute of a resource that changes, in the order of their paths.
pub fn compare_resource(values: &StoredValues, found: &mut impl FnMut(AttributeChange)) {
    let root = Place::root(values);
    for key in root.keys() {
        compare(root.child(&key), &mut vec![key], values, found);
    }
}

/// Does the same for the parts of one output.
pub fn compare_output(name: &str, values: &StoredValues, found: &mut impl FnMut(AttributeChange)) {
    compare(Place::root(values), &mut vec![name.into()], values, found);
}

/// Returns whether it has found any change.
fn compare(
    place: Place,
    path: &mut Vec<Value>,
    values: &StoredValues,
    found: &mut impl FnMut(AttributeChange),
) -> bool {
    let is_unknown = is_marked(place.unknown);
    if !is_unknown && place.before == place.after {
        return false;
    }
    // A block can matter by being there, with nothing set in it, as `allow {}` does.
    let is_added_or_removed = path.last().is_some_and(Value::is_number)
        && place.before.is_null() != place.after.is_null();
    let (steps, mut has_changes) = (place.steps(), false);
    for step in &steps {
        path.push(step.clone());
        has_changes |= compare(place.child(step), path, values, found);
        path.pop();
    }
    if has_changes || !(steps.is_empty() || is_added_or_removed) {
        return has_changes;
    }
    let forces = |cause: &Vec<Value>| cause.starts_with(path) || path.starts_with(cause);
    let forces_replacement = values.replace_paths.iter().any(forces);
    // Providers turn unset attributes into empty ones and back, which tells a reader nothing.
    let is_noise = is_empty(place.before) && is_empty(place.after) && !is_added_or_removed;
    if is_noise && !is_unknown && !forces_replacement {
        return false;
    }
    // A value that is sensitive on one side only is still the same kind of secret on the other.
    let is_sensitive = is_marked(place.before_sensitive) || is_marked(place.after_sensitive);
    let content = |value: &Value| match value {
        Value::Null => Content::Value(Value::Null),
        _ if is_sensitive => Content::Sensitive,
        _ if size_of_value(value) > MAX_VALUE_BYTES => Content::TooLarge,
        _ => Content::Value(value.clone()),
    };
    found(AttributeChange {
        path: spell(path),
        name: spell(path.get(..1).unwrap_or_default()),
        before: content(place.before),
        after: match place.after {
            after if !is_unknown => content(after),
            Value::Array(_) => content(&with_unknown_items(place.after, place.unknown)),
            _ => Content::Unknown,
        },
        forces_replacement,
    });
    true
}

/// Returns a list with a note in place of each unknown item, so that one does not hide the others.
fn with_unknown_items(value: &Value, unknown: &Value) -> Value {
    match value {
        Value::Array(items) if unknown.is_array() => (items.iter().enumerate())
            .map(|(index, item)| with_unknown_items(item, &unknown[index]))
            .collect(),
        _ if is_marked(unknown) => UNKNOWN_VALUE.into(),
        _ => value.clone(),
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
        _ => false,
    }
}

/// Returns a path as HCL writes it.
fn spell(path: &[Value]) -> String {
    let is_name = |key: &str| {
        key.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && key
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    let mut text = String::new();
    for step in path {
        let _ = match step.as_str().filter(|key| is_name(key)) {
            Some(key) if text.is_empty() => write!(text, "{key}"),
            Some(key) => write!(text, ".{key}"),
            None => write!(text, "[{step}]"),
        };
    }
    text
}
