//! Fields that a Composition has dropped. They stay in the CRD, or the API server would prune them
//! from each claim on its next write, and a rollback would find the data gone.

use super::props::{self, Schema};
use super::rules;

const MARK: &str = "No longer used.";

/// Copies into `schema`, at any depth, the fields that only `stored` has.
pub fn keep(schema: &mut Schema, stored: &Schema) {
    if schema.type_ != stored.type_ {
        return;
    }
    for (child, schema) in props::children_mut(schema) {
        if let Some(stored) = props::child(stored, child) {
            keep(schema, stored);
        }
    }
    // A map or a free-form object holds the old fields without declaring them.
    if schema.additional_properties.is_some() || props::keeps_unknown_fields(schema) {
        return;
    }
    for (name, field) in props::properties(stored) {
        let fields = schema.properties.get_or_insert_default();
        fields
            .entry(name.to_owned())
            .or_insert_with(|| marked(field));
    }
}

/// It keeps its constraints, so that it is still valid after a rollback, but new claims do not
/// receive its default.
fn marked(field: &Schema) -> Schema {
    let description = match field.description.as_deref() {
        None => MARK.to_owned(),
        Some(marked) if marked.starts_with(MARK) => marked.to_owned(),
        Some(description) => format!("{MARK} {description}"),
    };
    let mut field = Schema {
        description: Some(description),
        default: None,
        ..field.clone()
    };
    drop_transition_rules(&mut field);
    field
}

/// They protect nothing now, and the API server would refuse them if a list around the field lost
/// its keys.
fn drop_transition_rules(schema: &mut Schema) {
    schema.x_kubernetes_validations.take_if(|kept| {
        kept.retain(|rule| !rules::is_guarded(rule));
        kept.is_empty()
    });
    props::children_mut(schema).for_each(|(_, child)| drop_transition_rules(child));
}
