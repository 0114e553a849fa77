//! Keeps the fields that a Composition has dropped in its CRD. Otherwise the API server would prune
//! them from each claim on its next write, and the data would be gone after a rollback.

use super::closing::{self, Nesting};
use super::props::{self, Schema};
use super::renames;

/// The words that start the description of a dropped field.
const MARK: &str = "No longer used.";

/// Copies into `schema`, at any depth, the fields that only `stored` has, marked as dropped.
pub fn keep(schema: &mut Schema, stored: &Schema) {
    add_missing(schema, stored, Nesting::Objects, marked);
}

/// Puts a space before each description that starts with [`MARK`], so that a field that is in use
/// is not later taken for a dropped one.
pub fn escape_marks(schema: &mut Schema) {
    if let Some(description) = &mut schema.description
        && description.starts_with(MARK)
    {
        description.insert(0, ' ');
    }
    for (_, child) in props::children_mut(schema) {
        escape_marks(child);
    }
}

/// Copies into `schema`, at any depth, the fields that only `earlier` has, and leaves them as
/// they are.
pub fn restore(schema: &mut Schema, earlier: &Schema) {
    add_missing(schema, earlier, Nesting::Objects, |field, _| field.clone());
}

/// Adds to `schema`, at any depth, each field that only `earlier` has. `copy` makes the new field
/// from the earlier one.
fn add_missing(
    schema: &mut Schema,
    earlier: &Schema,
    nesting: Nesting,
    copy: fn(&Schema, Nesting) -> Schema,
) {
    if schema.type_ != earlier.type_ {
        return;
    }
    let is_plain_list = closing::is_plain_list(schema);
    for (child, schema) in props::children_mut(schema) {
        if let Some(earlier) = props::child(earlier, child) {
            add_missing(schema, earlier, nesting.below(child, is_plain_list), copy);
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
            .or_insert_with(|| copy(field, nesting));
    }
}

/// Returns whether the `stored` field of a CRD has been dropped. `written` is the same field in the
/// Composition, if it has one.
///
/// Earlier releases only marked the description of a dropped field, and did not escape an author's
/// description that starts with the same words. Such a field has the mark in `written` too.
pub fn is_dropped(stored: &Schema, written: Option<&Schema>) -> bool {
    let has_mark = |field: &Schema| {
        field
            .description
            .as_ref()
            .is_some_and(|text| text.starts_with(MARK))
    };
    closing::has_condition(stored)
        || has_mark(stored) && stored.default.is_none() && !written.is_some_and(has_mark)
}

/// Removes the dropped fields from the schema of a CRD, at any depth.
pub fn remove(stored: &mut Schema) {
    if let Some(fields) = &mut stored.properties {
        fields.retain(|_, field| !is_dropped(field, None));
    }
    props::children_mut(stored).for_each(|(_, child)| remove(child));
}

/// Returns `field` as a dropped field. It keeps its constraints, so that its values are still valid
/// after a rollback, but it has no default and accepts no new value.
fn marked(field: &Schema, nesting: Nesting) -> Schema {
    let description = match field.description.as_deref().map(str::trim_start) {
        None => MARK.to_owned(),
        Some(marked) if marked.starts_with(MARK) => marked.to_owned(),
        Some(description) => format!("{MARK} {description}"),
    };
    Schema {
        description: Some(description),
        ..closing::closed(&renames::dropped_spelling(field), nesting)
    }
}
