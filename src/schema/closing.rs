//! Closes a field that a Composition has dropped: the API server rejects a new value for it, but a
//! claim may keep the value that it has.
//!
//! Most fields get an `allOf` condition that no value meets. That works because the API server
//! tolerates an invalid value that has not changed, which Kubernetes calls validation ratcheting.
//! It treats every free-form object as changed, though, so a field that may hold one gets CEL rules
//! instead, where that is possible. If neither works the field stays open, because a claim that
//! fails validation could not even be deleted.

use super::apiextensions::{JSON, ValidationRule};
use super::props::{self, Child, Schema};
use super::rules;

/// What a field is nested in, which decides how the API server compares it with its old value.
#[derive(Clone, Copy, PartialEq)]
pub enum Nesting {
    /// The field is nested only in objects.
    Objects,
    /// The field is in a map, or in a list with keys. The estimated cost of a rule is multiplied
    /// there, so the API server may reject the rule.
    MapOrKeyedList,
    /// The field is in a list with no keys, which the API server compares as a whole.
    PlainList,
}

impl Nesting {
    /// Returns the nesting of a `child` of a schema that has this nesting. `is_plain_list` says
    /// whether that schema is a list with no keys.
    pub fn below(self, child: Child, is_plain_list: bool) -> Self {
        match (self, child) {
            _ if is_plain_list => Self::PlainList,
            (Self::Objects, Child::Items | Child::Values) => Self::MapOrKeyedList,
            _ => self,
        }
    }
}

/// Returns whether `schema` is a list with no keys, whose items cannot be matched with their old
/// values.
pub fn is_plain_list(schema: &Schema) -> bool {
    props::type_of(schema) == "array" && props::list_type(schema) != "map"
}

/// Returns the `stored` field with no default, and closed to new values. `stored` may be closed
/// already.
///
/// The field's former default stays a valid value. The API server wrote it into claims by itself,
/// and those claims could otherwise not be restored from a backup.
pub fn closed(stored: &Schema, nesting: Nesting) -> Schema {
    let mut field = reopened(stored);
    let default = field.default.take().or_else(|| former_default(stored));
    let mut exceptions: Vec<Schema> = default.map(exactly).into_iter().collect();
    if nesting != Nesting::PlainList && may_hold_free_form(&field) {
        if !props::type_of(&field).is_empty() {
            if nesting == Nesting::Objects && can_have_rules(&field) {
                let rules = field.x_kubernetes_validations.get_or_insert_default();
                rules.extend(unchanged());
            }
            return field;
        }
        exceptions.push(object_with_fields());
    }
    field.all_of.get_or_insert_default().push(Schema {
        any_of: Some([vec![no_value()], exceptions].concat()),
        ..Schema::default()
    });
    field
}

/// Returns the values that a condition added by [`closed`] still allows. Returns `None` for a
/// condition that the Composition's author wrote.
fn exceptions(condition: &Schema) -> Option<&[Schema]> {
    let (first, rest) = condition.any_of.as_ref()?.split_first()?;
    (*first == no_value()).then_some(rest)
}

/// Returns whether [`closed`] has added its condition to the field. It adds one to every field
/// except those that may hold a free-form object.
pub fn has_condition(stored: &Schema) -> bool {
    stored
        .all_of
        .iter()
        .flatten()
        .any(|condition| exceptions(condition).is_some())
}

/// Returns the default that a closed field had, which its condition records as an exception.
pub fn former_default(stored: &Schema) -> Option<JSON> {
    let exceptions = stored.all_of.iter().flatten().find_map(exceptions)?;
    exceptions.first()?.enum_.as_ref()?.first().cloned()
}

/// Returns `field` with the changes of [`closed`] undone at any depth.
///
/// The author's own transition rules are removed too. They protect nothing in a dropped field, and
/// the API server would reject them if a list around the field lost its keys.
pub fn reopened(field: &Schema) -> Schema {
    fn remove_conditions(schema: &mut Schema) {
        schema.all_of.take_if(|conditions| {
            conditions.retain(|condition| exceptions(condition).is_none());
            conditions.is_empty()
        });
        for (_, child) in props::children_mut(schema) {
            remove_conditions(child);
        }
    }
    let mut field = field.clone();
    remove_conditions(&mut field);
    rules::remove(&mut field, |rule| {
        rules::is_guarded(rule) || unchanged().contains(rule)
    });
    field
}

/// Returns the rules that a field was set before and has not changed. It takes two rules, because
/// the API server cannot compare a free-form object with an optional.
fn unchanged() -> [ValidationRule; 2] {
    let rule = |rule: &str, optional_old_self| ValidationRule {
        rule: rule.to_owned(),
        message: Some("the field is no longer used; remove it".to_owned()),
        optional_old_self,
        ..ValidationRule::default()
    };
    [
        rule("oldSelf.hasValue()", Some(true)),
        rule(rules::UNCHANGED, None),
    ]
}

/// Returns a schema that no real value meets. Its one choice is a message, which the API server
/// shows after "supported values:".
fn no_value() -> Schema {
    exactly(JSON(
        "none, since the field is no longer used; remove it".into(),
    ))
}

/// Returns a schema that only `value` meets.
fn exactly(value: JSON) -> Schema {
    Schema {
        enum_: Some(vec![value]),
        ..Schema::default()
    }
}

/// Returns a schema that only a non-empty object meets. No other value fails `maxProperties: 0`.
fn object_with_fields() -> Schema {
    let empty = Schema {
        max_properties: Some(0),
        ..Schema::default()
    };
    Schema {
        not: Some(empty.into()),
        ..Schema::default()
    }
}

/// Returns whether a value of `schema` may contain a free-form object outside any list with no
/// keys.
fn may_hold_free_form(schema: &Schema) -> bool {
    let is_untyped = props::type_of(schema).is_empty() && !props::is_int_or_string(schema);
    let is_open = props::keeps_unknown_fields(schema) || props::is_embedded_resource(schema);
    let mut below = props::properties(schema)
        .map(|(_, field)| field)
        .chain(props::items(schema))
        .chain(props::values(schema));
    !is_plain_list(schema) && (is_untyped || is_open || below.any(may_hold_free_form))
}

/// Returns whether CEL rules can be put on `schema`. CEL has no type for an untyped value, nor for
/// a list or a map of them.
fn can_have_rules(schema: &Schema) -> bool {
    !props::type_of(schema).is_empty()
        && props::items(schema)
            .or(props::values(schema))
            .is_none_or(can_have_rules)
}
