//! The values in a plan, within limits that no plan can exceed.

use std::collections::BTreeSet;

use serde_json::Value;

use super::attributes::AttributeChange;
use super::stored::StoredValues;
use crate::api::JsonMap;

/// A shorter sensitive value is hidden only where it is marked. Hiding `1` or `tcp` throughout a
/// plan would leave nothing to read.
const MIN_SECRET_BYTES: usize = 4;
const MAX_SECRET_BYTES_IN_ALL: usize = 1 << 20;

/// The values in a plan. It has no `Debug`, since it holds secrets.
#[derive(Default)]
pub struct Details {
    /// One entry for each of the summary's `resources`, in the same order.
    pub resources: Vec<ResourceDetails>,
    /// The parts of outputs that change.
    pub outputs: ResourceDetails,
    /// The value that each output will have, as far as that is known.
    pub planned_outputs: JsonMap,
    /// The outputs that are not known until the apply.
    pub unknown_outputs: Vec<String>,
    pub secrets: Secrets,
}

/// What changes in one resource.
#[derive(Default)]
pub struct ResourceDetails {
    /// OpenTofu's reason for the action.
    pub reason: Option<String>,
    pub attributes: Vec<AttributeChange>,
    /// How many attributes were dropped because the plan is too large.
    pub omitted: usize,
}

impl ResourceDetails {
    /// Keeps the attribute if it fits in `room`, which is in bytes.
    pub(super) fn add(&mut self, attribute: AttributeChange, room: &mut usize) {
        match room.checked_sub(attribute.size()) {
            Some(left) => {
                *room = left;
                self.attributes.push(attribute);
            }
            None => self.omitted += 1,
        }
    }
}

/// The values that the plan marks sensitive anywhere.
///
/// A provider may copy one into an attribute that has no mark. The copy must be hidden too, even if
/// it is an old password that claimform no longer knows.
#[derive(Default)]
pub struct Secrets {
    texts: BTreeSet<String>,
    bytes: usize,
}

impl Secrets {
    /// Returns them all, or `None` if there were too many to keep.
    pub fn all(&self) -> Option<impl Iterator<Item = &str>> {
        (self.bytes <= MAX_SECRET_BYTES_IN_ALL).then(|| self.texts.iter().map(String::as_str))
    }

    /// Adds the marked values of one change.
    pub(super) fn collect(&mut self, values: &StoredValues) {
        self.add_marked(&values.before, &values.before_sensitive);
        self.add_marked(&values.after, &values.after_sensitive);
    }

    /// Adds those of another part of the plan.
    pub(super) fn merge(&mut self, other: Self) {
        if other.bytes > MAX_SECRET_BYTES_IN_ALL {
            self.bytes = other.bytes;
        }
        other.texts.into_iter().for_each(|text| self.add(text));
    }

    fn add(&mut self, text: String) {
        let bytes = size_of::<Value>() + text.len();
        if text.len() >= MIN_SECRET_BYTES
            && self.bytes <= MAX_SECRET_BYTES_IN_ALL
            && self.texts.insert(text)
        {
            self.bytes += bytes;
        }
    }

    /// Adds the parts of a value that its mark calls sensitive.
    pub(super) fn add_marked(&mut self, value: &Value, mark: &Value) {
        let inherited = (*mark == true).then_some(mark);
        match value {
            _ if inherited.is_none() && !mark.is_array() && !mark.is_object() => {}
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.add_marked(item, inherited.unwrap_or(&mark[index]));
                }
            }
            Value::Object(map) => {
                for (key, item) in map {
                    self.add_marked(item, inherited.unwrap_or(&mark[key]));
                }
            }
            Value::String(text) if inherited.is_some() => self.add(text.clone()),
            Value::Number(number) if inherited.is_some() => self.add(number.to_string()),
            _ => {}
        }
    }
}
