//! Checks the markers of renamed fields, and adds the old spellings that the author left out.

use std::collections::BTreeMap;

use super::group::{Group, groups};
use super::note::Note;
use crate::base::fault::Problem;
use crate::expr::Cel;
use crate::schema::findings::Findings;
use crate::schema::place::Place;
use crate::schema::props::{self, Child, Schema};

/// The most old spellings of one field. The CRD needs a condition for each pair of spellings.
const MAX_OLD_SPELLINGS: usize = 8;
/// The most bytes that old spellings may add. A renamed object holds copies of the renamed objects
/// within it, so the schema can double at each level.
const MAX_COPIED_BYTES: usize = 1 << 20;

/// Reports each mistake in the markers of `spec`, which is written at `place`.
pub fn check_markers(spec: &Schema, place: &Place, findings: &mut Findings) {
    refuse_marker_on_value(spec, place, findings);
    check_within(spec, place, findings);
}

fn refuse_marker_on_value(schema: &Schema, place: &Place, findings: &mut Findings) {
    let note = Note::of(schema);
    if !note.renamed_from.is_empty() || note.convert.is_some() || note.convert_back.is_some() {
        findings.refuse(
            place.path(),
            "only a field can be renamed, and not `spec`, a list's items or a map's values",
            "put the marker on the field that holds them",
        );
    }
}

fn check_within(schema: &Schema, place: &Place, findings: &mut Findings) {
    let mut successors = BTreeMap::new();
    let groups = groups(schema);
    for (child, below) in props::children(schema) {
        let place = place.child(child);
        if let Child::Property(name) = child {
            let note = Note::of(below);
            let mut problems = conversion_problems(&note);
            for old in &note.renamed_from {
                problems.extend(match successors.insert(old.clone(), name) {
                    Some(other) => Some(Problem::new(
                        format!("`{old}` is already renamed to `{other}`"),
                        "name it in only one `renamedFrom`",
                    )),
                    None => link_problem(schema, old, (name, below), &note),
                });
            }
            if problems.is_empty() && is_in_circle(schema, name, &groups) {
                problems.push(Problem::new(
                    "the fields are renamed from each other, so none of them is the current one",
                    "remove `renamedFrom` from the old one",
                ));
            }
            let faults = problems.into_iter().map(|it| it.at(place.path()));
            findings.faults.extend(faults);
        } else {
            refuse_marker_on_value(below, &place, findings);
        }
        check_within(below, &place, findings);
    }
}

/// Returns whether the field `name` replaces a declared field, and yet leads to no current one.
fn is_in_circle(object: &Schema, name: &str, groups: &[Group]) -> bool {
    let note = props::property(object, name).map(Note::of);
    let mut replaced = note.iter().flat_map(|note| &note.renamed_from);
    replaced.any(|old| props::property(object, old).is_some())
        && !groups.iter().any(|group| group.has(name))
}

/// Returns what is wrong with renaming the field `old` of `object` to the given field.
fn link_problem(
    object: &Schema,
    old: &str,
    (name, field): (&str, &Schema),
    note: &Note,
) -> Option<Problem> {
    let (cause, remedy) = match props::property(object, old) {
        _ if old.is_empty() || old == name => (
            format!("`{name}` cannot be renamed from `{old}`"),
            "give the name that the field had before".to_owned(),
        ),
        None if old.contains(['.', ',']) => (
            format!("`renamedFrom` takes the name of one field of the same object, not `{old}`"),
            "repeat the marker for each old name, or declare a field of exactly that name".into(),
        ),
        None if note.convert.is_some() => (
            format!("`convert` needs the type of `{old}`"),
            format!("declare `{old}` beside `{name}`, as it was before the rename"),
        ),
        Some(_) if props::required(object).iter().any(|it| it == old) => (
            format!("`{old}` is required, so no claim could use `{name}`"),
            format!("require `{name}` instead, which either spelling satisfies"),
        ),
        Some(declared) if note.convert.is_none() && !has_same_shape(declared, field) => (
            format!("`{old}` is declared with another type or other fields than `{name}`"),
            format!("add `convert`, or remove `{old}` from the schema"),
        ),
        _ => return None,
    };
    Some(Problem::new(cause, remedy))
}

fn has_same_shape(one: &Schema, other: &Schema) -> bool {
    one.type_ == other.type_
        && props::children(one).count() == props::children(other).count()
        && props::children(one).all(|(child, below)| {
            props::child(other, child).is_some_and(|other| has_same_shape(below, other))
        })
}

fn conversion_problems(note: &Note) -> Vec<Problem> {
    let mut problems = Vec::new();
    let has_old_name = !note.renamed_from.is_empty();
    for (marker, source, needed, has_needed) in [
        ("convert", &note.convert, "renamedFrom", has_old_name),
        (
            "convertBack",
            &note.convert_back,
            "convert",
            note.convert.is_some(),
        ),
    ] {
        let Some(source) = source else { continue };
        if !has_needed {
            let cause = format!("`{marker}` means nothing without `{needed}`");
            problems.push(Problem::new(cause, "give both, or neither"));
        }
        // claimform evaluates a conversion, and so does the API server once it is part of a rule.
        match Cel::compile_rule(source).and_then(|_| Cel::compile(source)) {
            Err(problem) => problems.push(Problem::new(
                format!("`{marker}` is invalid: {}", problem.cause),
                problem.remedy,
            )),
            Ok(cel) => {
                let other = cel.reads().iter().find(|read| read.root != "self");
                problems.extend(other.map(|read| {
                    let cause = format!("`{marker}` cannot read `{}`", read.root);
                    Problem::new(cause, "write `self` for the value to convert")
                }));
            }
        }
    }
    problems
}

/// Turns a `spec` whose markers are valid into its full form. An old spelling that is not declared
/// becomes a copy of the field that replaced it. Reports what a rename cannot be combined with.
pub fn add_old_spellings(spec: &mut Schema, place: &Place, findings: &mut Findings) {
    let mut bytes = 0;
    add_within(spec, place, &mut bytes, findings);
    if bytes > MAX_COPIED_BYTES {
        findings.refuse(
            place.path(),
            "the old spellings come to over the limit of 1 MiB",
            "rename fewer objects that lie within each other",
        );
    }
}

/// Returns a declared old spelling with each limit of the `new` field that it does not set itself.
/// Its value reaches the module unconverted, so it would otherwise be a way round those limits.
fn with_limits_of(declared: &Schema, new: Schema) -> Schema {
    let mut field = declared.clone();
    macro_rules! inherit {
        ($($limit:ident),*) => { $(field.$limit = field.$limit.or(new.$limit);)* };
    }
    inherit!(
        enum_,
        format,
        pattern,
        minimum,
        maximum,
        exclusive_minimum,
        exclusive_maximum,
        multiple_of
    );
    inherit!(
        min_length,
        max_length,
        min_items,
        max_items,
        min_properties,
        max_properties
    );
    inherit!(x_kubernetes_validations);
    field
}

fn add_within(schema: &mut Schema, place: &Place, bytes: &mut usize, findings: &mut Findings) {
    for (child, below) in props::children_mut(schema) {
        add_within(below, &place.child(child), bytes, findings);
    }
    let mut copies = Vec::new();
    for (_, field) in props::properties(schema) {
        for old in Note::of(field).renamed_from {
            let declared = props::property(schema, &old);
            if (declared.is_none() || Note::of(field).convert.is_none())
                && *bytes <= MAX_COPIED_BYTES
            {
                let mut copy = field.clone();
                Note::edit(&mut copy, std::mem::take);
                if let Some(declared) = declared {
                    copy = with_limits_of(declared, copy);
                }
                *bytes += serde_json::to_vec(&copy).map_or(0, |json| json.len());
                copies.push((old, copy));
            }
        }
    }
    if let Some(fields) = &mut schema.properties {
        fields.extend(copies);
    }
    let mut refuse = |cause, remedy| findings.refuse(place.path(), cause, remedy);
    for group in groups(schema) {
        if group.old.len() > MAX_OLD_SPELLINGS {
            let name = group.current.name;
            let cause = format!("`{name}` has over the limit of {MAX_OLD_SPELLINGS} old names");
            refuse(cause, "remove those that no claim uses");
        }
    }
    let items = props::items(schema).map(groups).unwrap_or_default();
    for key in props::list_map_keys(schema) {
        if items.iter().any(|group| group.has(key)) {
            refuse(
                format!(
                    "the key `{key}` cannot be renamed, since every item needs it by that name"
                ),
                "rename the whole list instead, and give it a `convert`",
            );
        }
    }
    if let Some(name) = props::branches(schema).find_map(|branch| renamed_in(branch, schema)) {
        refuse(
            format!("`allOf`, `anyOf`, `oneOf` or `not` names the renamed field `{name}`"),
            "write that condition as a rule, which holds for every spelling",
        );
    }
}

/// Returns a renamed field at or below `schema` that the condition `branch` names.
fn renamed_in<'b>(branch: &'b Schema, schema: &Schema) -> Option<&'b str> {
    let groups = groups(schema);
    let required = props::required(branch).iter().map(String::as_str);
    (required.chain(props::property_names(branch)))
        .find(|name| groups.iter().any(|group| group.has(name)))
        .or_else(|| props::branches(branch).find_map(|inner| renamed_in(inner, schema)))
        .or_else(|| {
            props::children(branch)
                .find_map(|(child, inner)| renamed_in(inner, props::child(schema, child)?))
        })
}
