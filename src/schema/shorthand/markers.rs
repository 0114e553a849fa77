//! Applies the markers of a field in shorthand, such as `required=true`, to its schema.

use serde_json::Value;

use super::scan;
use crate::base::fault::Problem;
use crate::schema::apiextensions::{JSON, ValidationRule};
use crate::schema::props::{self, Schema};
use crate::schema::renames::Note;
use crate::schema::rules;

/// The message of the rules that `immutable=true` adds.
pub const IMMUTABLE_MESSAGE: &str = "field is immutable";

/// An empty list of types, which means that a marker applies to every type.
const ANY: &[&str] = &[];
const NUMBERS: &[&str] = &["integer", "number"];

/// Each marker, and the OpenAPI types that it applies to.
const MARKERS: [(&str, &[&str]); 19] = [
    ("required", ANY),
    ("default", ANY),
    ("description", ANY),
    ("immutable", ANY),
    ("validation", ANY),
    ("renamedFrom", ANY),
    ("convert", ANY),
    ("convertBack", ANY),
    ("enum", &["string", "integer"]),
    ("minimum", NUMBERS),
    ("maximum", NUMBERS),
    ("pattern", &["string"]),
    ("minLength", &["string"]),
    ("maxLength", &["string"]),
    ("minItems", &["array"]),
    ("maxItems", &["array"]),
    ("uniqueItems", &["array"]),
    ("listType", &["array"]),
    ("listMapKey", &["array"]),
];
/// The markers that one field may have more than once.
const REPEATABLE: [&str; 3] = ["validation", "listMapKey", "renamedFrom"];

/// A field's schema, and the markers that affect the object that holds the field.
#[derive(Default)]
pub struct Field {
    pub schema: Schema,
    pub is_required: bool,
    pub is_immutable: bool,
}

impl From<Schema> for Field {
    fn from(schema: Schema) -> Self {
        Self {
            schema,
            ..Self::default()
        }
    }
}

/// Applies the markers in `text` to `field`. Returns a problem for each one that is invalid.
pub fn apply(text: &str, field: &mut Field) -> Vec<Problem> {
    let markers = match scan::markers(text) {
        Ok(markers) => markers,
        Err(problem) => return vec![problem],
    };
    let mut problems = Vec::new();
    let mut seen = Vec::new();
    for (name, value) in markers {
        let Some((_, applies_to)) = MARKERS.iter().find(|(known, _)| *known == name) else {
            let known = MARKERS.map(|(known, _)| known);
            problems.push(Problem::unknown_name(
                format!("`{name}` is not a marker"),
                name,
                known,
            ));
            continue;
        };
        let type_ = props::type_of(&field.schema);
        if seen.contains(&name) {
            problems.push(Problem::new(format!("`{name}` is given twice"), "keep one"));
        } else if type_.is_empty() {
            // The type is invalid and has been reported. Its markers cannot be checked.
        } else if !applies_to.is_empty() && !applies_to.contains(&type_) {
            problems.push(Problem::new(
                format!(
                    "`{name}` applies to {}, not {type_}",
                    applies_to.join(" or ")
                ),
                "remove it, or put it on a named type for the items or values",
            ));
        } else {
            problems.extend(set(field, name, &value).err());
        }
        if !REPEATABLE.contains(&name) && !seen.contains(&name) {
            seen.push(name);
        }
    }
    problems
}

/// Applies one marker to `field`. Fails if `value` is not valid for that marker.
fn set(field: &mut Field, name: &str, value: &str) -> Result<(), Problem> {
    let invalid = |expected: &str| {
        Problem::new(
            format!("`{name}` cannot be `{value}`"),
            format!("give {expected}"),
        )
    };
    let flag = || boolean(value).ok_or_else(|| invalid("`true` or `false`"));
    let bound = || finite(value).ok_or_else(|| invalid("a number"));
    let count = || {
        let count = value.parse::<i64>().ok().filter(|count| *count >= 0);
        count.ok_or_else(|| invalid("a whole number, 0 or more"))
    };
    let schema = &mut field.schema;
    match name {
        "required" => field.is_required = flag()?,
        "default" => schema.default = Some(literal(schema, value).map_err(invalid)?),
        "description" => schema.description = Some(value.to_owned()),
        "immutable" if flag()? && !field.is_immutable => {
            field.is_immutable = true;
            add_rule(schema, rules::UNCHANGED, Some(IMMUTABLE_MESSAGE));
        }
        "validation" => add_rule(schema, value, None),
        "renamedFrom" => Note::edit(schema, |note| note.renamed_from.push(value.to_owned())),
        "convert" => Note::edit(schema, |note| note.convert = Some(value.to_owned())),
        "convertBack" => Note::edit(schema, |note| note.convert_back = Some(value.to_owned())),
        "enum" => {
            let choices = value.split(',').map(str::trim).map(|choice| match choice {
                "" => Err("choices between commas, none of them empty"),
                _ => literal(schema, choice),
            });
            schema.enum_ = Some(choices.collect::<Result<_, _>>().map_err(invalid)?);
        }
        "minimum" => schema.minimum = Some(bound()?),
        "maximum" => schema.maximum = Some(bound()?),
        "pattern" if value.is_empty() => return Err(invalid("a regular expression")),
        "pattern" => schema.pattern = Some(value.to_owned()),
        "minLength" => schema.min_length = Some(count()?),
        "maxLength" => schema.max_length = Some(count()?),
        "minItems" => schema.min_items = Some(count()?),
        "maxItems" => schema.max_items = Some(count()?),
        "uniqueItems" if flag()? => set_list_type(schema, "set")?,
        "listType" => set_list_type(schema, value)?,
        "listMapKey" => {
            schema
                .x_kubernetes_list_map_keys
                .get_or_insert_default()
                .push(value.to_owned());
        }
        _ => {}
    }
    Ok(())
}

/// Parses `text` as a value of the schema's type. The error describes what was expected.
fn literal(schema: &Schema, text: &str) -> Result<JSON, &'static str> {
    let value = match props::type_of(schema) {
        "string" => Value::from(text),
        "integer" => text.parse::<i64>().map_err(|_| "a whole number")?.into(),
        "number" => finite(text).ok_or("a number")?.into(),
        "boolean" => boolean(text).ok_or("`true` or `false`")?.into(),
        _ => serde_json::from_str(text).map_err(|_| r#"JSON, such as ["a"] or {"a": 1}"#)?,
    };
    Ok(JSON(value))
}

/// Parses a boolean in any of the forms that Go accepts, because kro accepts them too.
fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" | "t" | "T" | "1" => Some(true),
        "false" | "False" | "FALSE" | "f" | "F" | "0" => Some(false),
        _ => None,
    }
}

fn finite(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

fn add_rule(schema: &mut Schema, rule: &str, message: Option<&str>) {
    schema
        .x_kubernetes_validations
        .get_or_insert_default()
        .push(ValidationRule {
            rule: rule.to_owned(),
            message: message.map(str::to_owned),
            ..ValidationRule::default()
        });
}

/// Sets the list type. Fails if another marker has already set a different one.
fn set_list_type(list: &mut Schema, list_type: &str) -> Result<(), Problem> {
    let earlier = list
        .x_kubernetes_list_type
        .get_or_insert_with(|| list_type.to_owned());
    if earlier != list_type {
        return Err(Problem::new(
            format!("the list is both `{earlier}` and `{list_type}`"),
            "keep one of `uniqueItems` and `listType`",
        ));
    }
    // The API server accepts a set of objects only if they are atomic. No marker can say that, so
    // it is implied.
    for (_, items) in props::children_mut(list) {
        if list_type == "set" && props::type_of(items) == "object" {
            items.x_kubernetes_map_type = Some("atomic".to_owned());
        }
    }
    Ok(())
}
