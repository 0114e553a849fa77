//! Spells out "this value is unchanged" for a value that holds renamed fields.
//!
//! `==` would compare spellings. It would also tell a default that the API server once wrote from
//! one that is now left out, and so refuse an old manifest that has not changed at all.

use super::group::{groups, has_renames};
use crate::schema::field::is_undescribed;
use crate::schema::props::{self, Schema};
use crate::schema::rules;

/// Returns CEL for whether two values are stored alike. It compares lists of one item, because the
/// API server finds it too costly to compare values whose size it cannot estimate.
pub fn stored_alike(one: &str, other: &str) -> String {
    format!("[{one}] == [{other}]")
}

/// Returns CEL for whether two values of `schema` mean the same. It names only current spellings,
/// and so must be translated. Returns `None` if a list or a map around a renamed field has no
/// maximum size, or if rules cannot see one of the fields beside it.
pub fn mean_the_same(one: &str, other: &str, schema: &Schema) -> Option<String> {
    // The fields of a value are compared only if need be, which also lets a keyed list be reordered.
    let fields = compare(one, other, schema, 0)?;
    let alike = stored_alike(one, other);
    Some(if fields == alike {
        alike
    } else {
        format!("{alike} || {fields}")
    })
}

fn compare(one: &str, other: &str, schema: &Schema, depth: usize) -> Option<String> {
    if is_undescribed(schema) && (schema.type_.is_none() || schema.properties.is_some()) {
        return None;
    }
    if !props::children(schema).any(|(_, child)| has_renames(child)) {
        return Some(stored_alike(one, other));
    }
    let (key, item) = (format!("key{depth}"), format!("item{depth}"));
    let same_size = format!("{one}.size() == {other}.size()");
    let counterpart = format!("{other}[{key}]");
    if let Some(items) = props::items(schema) {
        schema.max_items?;
        let same = compare(&item, &counterpart, items, depth + 1)?;
        return Some(format!("{same_size} && {one}.all({key}, {item}, {same})"));
    }
    if let Some(values) = props::values(schema) {
        schema.max_properties?;
        let same = compare(&format!("{one}[{key}]"), &counterpart, values, depth + 1)?;
        let has_key = format!("{other}[?{key}].hasValue()");
        return Some(format!(
            "{same_size} && {one}.all({key}, {has_key} && {same})"
        ));
    }
    let groups = groups(schema);
    let is_old = |name: &str| {
        groups
            .iter()
            .any(|it| it.has(name) && it.current.name != name)
    };
    let mut tests = Vec::new();
    for (name, field) in props::properties(schema).filter(|(name, _)| !is_old(name)) {
        let selector = rules::cel_name(name)?;
        let [one, other] = [one, other].map(|it| format!("{it}.{selector}"));
        let same = compare(&one, &other, field, depth)?;
        let is_always_set =
            field.default.is_some() || props::required(schema).iter().any(|it| it == name);
        tests.push(if is_always_set && !props::is_nullable(field) {
            same
        } else {
            format!("(has({one}) ? has({other}) && {same} : !has({other}))")
        });
    }
    Some(tests.join(" && "))
}
