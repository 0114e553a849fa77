//! Makes the API server refuse a new value for a dropped field, while a claim keeps the one it has.
//!
//! Most fields get a condition that no value meets, since the API server tolerates an invalid value
//! that has not changed ("ratcheting"). It takes any free-form object for changed, though, so a
//! field that may hold one gets CEL rules where that is possible. Where neither works the field
//! stays open, as a claim that fails validation could not even be deleted.

use super::apiextensions::{JSON, ValidationRule};
use super::props::{self, Child, Schema};
use super::rules;

/// Where a field lies, which decides how the API server compares it with its earlier value.
#[derive(Clone, Copy, PartialEq)]
pub enum Position {
    /// Within objects only.
    Single,
    /// Within a map, or a list with keys. A rule's cost is multiplied there, and may be refused.
    Repeated,
    /// Within a list with no keys, which is compared as a whole.
    InPlainList,
}

impl Position {
    /// The position of a `child` of a schema that lies here.
    pub fn below(self, child: Child, is_plain_list: bool) -> Self {
        match (self, child) {
            _ if is_plain_list => Self::InPlainList,
            (Self::Single, Child::Items | Child::Values) => Self::Repeated,
            _ => self,
        }
    }
}

pub fn is_plain_list(schema: &Schema) -> bool {
    props::type_of(schema) == "array" && props::list_type(schema) != "map"
}

/// The field with no default, and closed to new values. It may be closed already.
///
/// Its former default stays valid. The API server wrote that into claims unasked, and their copies
/// in a backup could otherwise not be restored.
pub fn closed(stored: &Schema, position: Position) -> Schema {
    let mut field = reopened(stored);
    let default = field.default.take().or_else(|| former_default(stored));
    let mut exceptions = Vec::from_iter(default.map(exactly));
    if position != Position::InPlainList && may_hold_free_form(&field) {
        if !props::type_of(&field).is_empty() {
            if position == Position::Single && can_have_rules(&field) {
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

/// What a condition of ours lets through. Nothing for one of the author's.
fn exceptions(condition: &Schema) -> Option<&[Schema]> {
    let (first, rest) = condition.any_of.as_ref()?.split_first()?;
    (*first == no_value()).then_some(rest)
}

/// Whether [`closed`] has given the field its condition, as it does for all but free-form objects.
pub fn has_condition(stored: &Schema) -> bool {
    (stored.all_of.iter().flatten()).any(|it| exceptions(it).is_some())
}

fn former_default(stored: &Schema) -> Option<JSON> {
    let exceptions = stored.all_of.iter().flatten().find_map(exceptions)?;
    exceptions.first()?.enum_.as_ref()?.first().cloned()
}

/// Undoes [`closed`] at any depth. The author's own transition rules go too: they protect nothing in
/// a dropped field, and the API server would refuse them if a list around it lost its keys.
pub fn reopened(field: &Schema) -> Schema {
    fn remove_conditions(schema: &mut Schema) {
        schema.all_of.take_if(|conditions| {
            conditions.retain(|it| exceptions(it).is_none());
            conditions.is_empty()
        });
        props::children_mut(schema).for_each(|(_, child)| remove_conditions(child));
    }
    let mut field = field.clone();
    remove_conditions(&mut field);
    rules::remove(&mut field, |rule| {
        rules::is_guarded(rule) || unchanged().contains(rule)
    });
    field
}

/// These are two rules because the API server cannot compare a free-form object with an optional.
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

/// The API server shows the text after "supported values:".
fn no_value() -> Schema {
    exactly(JSON(
        "none, since the field is no longer used; remove it".into(),
    ))
}

fn exactly(value: JSON) -> Schema {
    Schema {
        enum_: Some(vec![value]),
        ..Schema::default()
    }
}

/// Nothing else fails `maxProperties: 0`.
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

fn may_hold_free_form(schema: &Schema) -> bool {
    let is_untyped = props::type_of(schema).is_empty() && !props::is_int_or_string(schema);
    let is_open = props::keeps_unknown_fields(schema) || props::is_embedded_resource(schema);
    let mut below = (props::properties(schema).map(|(_, field)| field))
        .chain(props::items(schema))
        .chain(props::values(schema));
    !is_plain_list(schema) && (is_untyped || is_open || below.any(may_hold_free_form))
}

/// CEL has no type for an untyped value, nor for a list or a map of them.
fn can_have_rules(schema: &Schema) -> bool {
    !props::type_of(schema).is_empty()
        && (props::items(schema).or(props::values(schema))).is_none_or(can_have_rules)
}
