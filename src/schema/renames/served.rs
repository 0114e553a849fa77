//! Turns the full form of a schema into the form that the CRD holds, and back.

use super::conditions::remove_conditions;
use super::group::groups;
use super::note::Note;
use super::transitions;
use super::translate::Translator;
use super::values::Renames;
use crate::schema::apiextensions::JSON;
use crate::schema::findings::Findings;
use crate::schema::place::Place;
use crate::schema::props::{self, Schema};

/// Returns the served form of the schema that is written at `place`, and reports each rule that
/// cannot be made to hold for every spelling. `rule_places` says where the rules on `spec` are.
pub fn served_form(
    renames: &Renames,
    place: &Place,
    rule_places: &[Place],
    findings: &mut Findings,
) -> Schema {
    let mut spec = renames.full.clone();
    translate_rules(&mut spec, renames, place, rule_places, findings);
    loosen(&mut spec, renames);
    spec
}

/// Makes the rules at and below `schema` hold for every spelling.
fn translate_rules(
    schema: &mut Schema,
    renames: &Renames,
    place: &Place,
    rule_places: &[Place],
    findings: &mut Findings,
) {
    let written = props::rules(schema).to_vec();
    let translator = Translator::new(schema, renames);
    let mut rules = Vec::new();
    for (index, rule) in written.iter().enumerate() {
        let own_place = place.rule(index);
        let at = rule_places.get(index).unwrap_or(&own_place).keyword("rule");
        match transitions::in_place(schema, rule, &translator) {
            Ok(rule) => rules.push(rule),
            Err(problem) => findings.faults.push(problem.at(at.path())),
        }
    }
    match transitions::lift(schema, renames) {
        Ok(lifted) => rules.extend(lifted),
        Err(problem) => findings.faults.push(problem.at(place.path())),
    }
    if rules != written {
        schema.x_kubernetes_validations = Some(rules);
        Note::edit(schema, |note| note.rules = Some(written));
    }
    for (child, below) in props::children_mut(schema) {
        translate_rules(below, renames, &place.child(child), &[], findings);
    }
}

/// Moves what holds for a field as a whole, and for none of its spellings alone, into the notes.
/// A default on the new spelling would be added to a claim that sets the old one, and the reverse.
fn loosen(schema: &mut Schema, renames: &Renames) {
    let mut spellings = Vec::new();
    for group in groups(schema) {
        spellings.extend(group.spellings().map(|it| {
            let current = group.current.name.to_owned();
            (it.name.to_owned(), current, renames.default_of(it.schema))
        }));
    }
    for (name, current, default) in spellings {
        if props::required(schema).contains(&name) {
            schema.required.take_if(|names| {
                names.retain(|it| *it != name);
                names.is_empty()
            });
            Note::edit(schema, |note| note.required.push(name.clone()));
        }
        let Some(field) = schema.properties.as_mut().and_then(|it| it.get_mut(&name)) else {
            continue;
        };
        field.default = None;
        let renamed_to = (name != current).then_some(current);
        if let Some(current) = &renamed_to {
            field.description = Some(format!("Deprecated: renamed to `{current}`."));
        }
        Note::edit(field, |note| {
            (note.default, note.renamed_to) = (default, renamed_to);
        });
    }
    props::children_mut(schema).for_each(|(_, child)| loosen(child, renames));
}

/// Returns the full form of the schema that a CRD holds. It lacks only the transition rules of the
/// renamed fields.
pub fn full_form(served: &Schema) -> Schema {
    fn restore(schema: &mut Schema) {
        let (default, required, rules) = Note::edit(schema, |note| {
            note.leftovers.clear();
            let required = std::mem::take(&mut note.required);
            (note.default.take(), required, note.rules.take())
        });
        schema.default = default.map(JSON).or(schema.default.take());
        if !required.is_empty() {
            schema.required.get_or_insert_default().extend(required);
        }
        if let Some(rules) = rules {
            schema.x_kubernetes_validations = Some(rules).filter(|rules| !rules.is_empty());
        }
        props::children_mut(schema).for_each(|(_, child)| restore(child));
    }
    let mut schema = served.clone();
    remove_conditions(&mut schema);
    restore(&mut schema);
    schema
}

/// Returns a field of a CRD as it is to be dropped. If it was a spelling, it is now a field of its
/// own with its default, and remembers only what it was renamed to.
pub fn dropped_spelling(stored: &Schema) -> Schema {
    let mut field = stored.clone();
    let default = Note::edit(&mut field, |note| {
        (note.convert, note.convert_back) = (None, None);
        note.renamed_from.clear();
        note.leftovers.clear();
        note.default.take()
    });
    field.default = default.map(JSON).or(field.default);
    field
}
