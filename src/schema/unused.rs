//! Fields that a Composition has dropped. They stay in the CRD, or the API server would prune them
//! from each claim on its next write, and a rollback would find the data gone.

use serde_json::json;

use super::closing::{self, Position};
use super::props::{self, Schema};
use super::{ClaimSchema, rules};
use crate::api::{ClaimApi, JsonMap};

const MARK: &str = "No longer used.";

/// Copies into `schema`, at any depth, the fields that only `stored` has, and marks them as dropped.
pub fn keep(schema: &mut Schema, stored: &Schema) {
    add_missing(schema, stored, Position::Single, marked);
}

/// Puts a space before each description that starts with the words of the mark, so that a field in
/// use is not later taken for a dropped one.
pub fn escape_marks(schema: &mut Schema) {
    if let Some(description) = schema
        .description
        .as_mut()
        .filter(|it| it.starts_with(MARK))
    {
        description.insert(0, ' ');
    }
    props::children_mut(schema).for_each(|(_, child)| escape_marks(child));
}

/// Adds a `copy` of each field, at any depth, that only `earlier` has.
fn add_missing(
    schema: &mut Schema,
    earlier: &Schema,
    position: Position,
    copy: fn(&Schema, Position) -> Schema,
) {
    if schema.type_ != earlier.type_ {
        return;
    }
    let is_plain_list = closing::is_plain_list(schema);
    for (child, schema) in props::children_mut(schema) {
        if let Some(earlier) = props::child(earlier, child) {
            add_missing(schema, earlier, position.below(child, is_plain_list), copy);
        }
    }
    // A map or a free-form object holds the old fields without declaring them.
    if schema.additional_properties.is_some() || props::keeps_unknown_fields(schema) {
        return;
    }
    for (name, field) in props::properties(earlier) {
        let fields = schema.properties.get_or_insert_default();
        fields
            .entry(name.to_owned())
            .or_insert_with(|| copy(field, position));
    }
}

/// Whether a field of a CRD has been dropped. Earlier releases neither closed a dropped field nor
/// escaped an author's description, which then has the mark in the `written` field too.
pub fn is_dropped(stored: &Schema, written: Option<&Schema>) -> bool {
    let has_mark =
        |field: &Schema| (field.description.as_ref()).is_some_and(|it| it.starts_with(MARK));
    closing::has_condition(stored)
        || has_mark(stored) && stored.default.is_none() && !written.is_some_and(has_mark)
}

/// It keeps its constraints, so that it is still valid after a rollback, but has no default and
/// takes no new value.
fn marked(field: &Schema, position: Position) -> Schema {
    let description = match field.description.as_deref().map(str::trim_start) {
        None => MARK.to_owned(),
        Some(marked) if marked.starts_with(MARK) => marked.to_owned(),
        Some(description) => format!("{MARK} {description}"),
    };
    Schema {
        description: Some(description),
        ..closing::closed(field, position)
    }
}

/// Today's claim API, with the fields that only `earlier` has. It is for rendering an old revision,
/// so it has no rules. Nothing unless both have a valid schema.
pub fn with_dropped_fields(today: &ClaimApi, earlier: &ClaimApi) -> Option<ClaimApi> {
    let compile = |api| ClaimSchema::compile(api).ok();
    let mut schema = compile(today)?.spec.schema;
    let earlier = compile(earlier)?.spec.schema;
    add_missing(&mut schema, &earlier, Position::Single, |field, _| {
        field.clone()
    });
    rules::remove(&mut schema, |_| true);
    Some(ClaimApi {
        schema: None,
        types: JsonMap::new(),
        rules: Vec::new(),
        open_api_v3_schema: serde_json::from_value(json!(schema)).ok(),
        ..today.clone()
    })
}
