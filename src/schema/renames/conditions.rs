//! The conditions with which the API server refuses a claim that sets two spellings of a field, or
//! none of a required one.
//!
//! They are OpenAPI and not CEL, so that they have no cost in a long list, and work for any name
//! and type.
//!
//! A stored claim holds the old spelling's default even if its manifest never did, and no tool
//! removes that when the manifest gains the new spelling. So such a *leftover* may stand beside
//! another spelling, in a claim that is restored from a backup too.

use serde_json::Value;

use super::group::{Spelling, groups};
use super::note::Note;
use super::values::Renames;
use crate::schema::apiextensions::JSON;
use crate::schema::closing::former_default;
use crate::schema::props::{self, Schema};

/// Adds the conditions to the served form of `spec`. `stored` is that schema in the existing CRD.
pub fn add_conditions(spec: &mut Schema, renames: &Renames, stored: Option<&Schema>) {
    add_within(spec, &renames.full, stored, renames);
}

fn add_within(served: &mut Schema, full: &Schema, stored: Option<&Schema>, renames: &Renames) {
    for group in groups(full) {
        for Spelling { name, schema, .. } in group.spellings() {
            let stored = stored.and_then(|it| props::property(it, name));
            let leftovers = leftovers(schema, *name != group.current.name, stored, renames);
            if let Some(field) = served.properties.as_mut().and_then(|it| it.get_mut(*name)) {
                Note::edit(field, |note| note.leftovers = leftovers);
            }
        }
    }
    let conditions = conditions(served);
    if !conditions.is_empty() {
        served.all_of.get_or_insert_default().extend(conditions);
    }
    for (child, served) in props::children_mut(served) {
        if let Some(full) = props::child(full, child) {
            let stored = stored.and_then(|it| props::child(it, child));
            add_within(served, full, stored, renames);
        }
    }
}

/// Returns the forms of a spelling's default that claims may hold. The current spelling has some
/// only if the CRD once filled it in, as before a field is renamed back.
fn leftovers(
    full: &Schema,
    is_old: bool,
    stored: Option<&Schema>,
    renames: &Renames,
) -> Vec<Value> {
    let Some(default) = renames.default_of(full) else {
        return Vec::new();
    };
    let mut known = stored.map(|it| Note::of(it).leftovers).unwrap_or_default();
    let filled_in = stored.and_then(|it| it.default.clone().or_else(|| former_default(it)));
    let filled_in = filled_in.map(|default| default.0).into_iter();
    for value in filled_in.chain(is_old.then(|| default.clone())) {
        if !known.contains(&value) {
            known.push(value);
        }
    }
    known.retain(|value| renames.as_read(full, value) == default);
    known
}

/// Removes what [`add_conditions`] has added to a CRD's schema, at any depth.
pub fn remove_conditions(served: &mut Schema) {
    let added = conditions(served);
    served.all_of.take_if(|conditions| {
        conditions.retain(|condition| !added.contains(condition));
        conditions.is_empty()
    });
    props::children_mut(served).for_each(|(_, child)| remove_conditions(child));
}

/// Returns the conditions for the fields of one object in the served form.
fn conditions(object: &Schema) -> Vec<Schema> {
    let any_of = |branches| Schema {
        any_of: Some(branches),
        ..Schema::default()
    };
    let mut conditions = Vec::new();
    for group in groups(object) {
        let current = group.current.name;
        for (index, older) in group.old.iter().enumerate() {
            for newer in group.spellings().take(index + 1) {
                // The API server shows this after "supported values:".
                let message = format!(
                    "only one of `{}` and `{}`, which are two spellings of one field; keep only \
                     `{current}`",
                    older.name, newer.name
                );
                conditions.push(any_of(vec![unset(older, &message), unset(newer, &message)]));
            }
        }
        let is_required = Note::of(object).required.iter().any(|it| it == current);
        if is_required && group.current.note.default.is_none() {
            let is_set = |name: &str| Schema {
                required: Some(vec![name.to_owned()]),
                ..Schema::default()
            };
            conditions.push(any_of(group.names().map(is_set).collect()));
        }
    }
    conditions
}

/// Returns a schema that an object meets if it lacks `spelling`, or holds a leftover in it.
fn unset(spelling: &Spelling, message: &str) -> Schema {
    let leftovers = spelling.note.leftovers.iter().cloned();
    let choices = std::iter::once(message.into()).chain(leftovers);
    let field = Schema {
        enum_: Some(choices.map(JSON).collect()),
        ..Schema::default()
    };
    Schema {
        properties: Some([(spelling.name.to_owned(), field)].into()),
        ..Schema::default()
    }
}
