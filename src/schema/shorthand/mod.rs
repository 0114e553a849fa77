//! Expands the shorthand `TYPE | marker=value ...` to OpenAPI. The syntax is kro's `SimpleSchema`.

mod markers;
mod scan;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use self::markers::Field;
use super::apiextensions::{JSON, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool, ValidationRule};
use super::place::{MAX_DEPTH, too_deep};
use super::props::{self, Schema};
use super::renames::Note;
use super::rules;
use crate::api::JsonMap;
use crate::base::fault::{Fault, FieldPath, Problem};

const BUILT_IN: [&str; 6] = ["string", "integer", "boolean", "float", "number", "object"];

/// The most bytes that a schema may expand to, which is about the largest CRD that etcd stores.
/// Named types that use each other can expand exponentially.
const MAX_EXPANDED_BYTES: usize = 1 << 20;
/// The bytes that each field counts for, on top of its name and its text.
const BYTES_PER_FIELD: usize = 64;

/// Returns the OpenAPI schema of a `spec` with the given `fields`, which may use the named `types`.
/// It also checks the types that no field uses. Each mistake is added to `faults`.
pub fn expand(fields: &JsonMap, types: &JsonMap, faults: &mut Vec<Fault>) -> Schema {
    let mut expansion = Expansion {
        types,
        open_types: Vec::new(),
        used_types: BTreeSet::new(),
        bytes: 0,
        faults,
    };
    let at = FieldPath::dotted("spec.claim.schema");
    let mut spec = expansion.object(fields, &at, 0);
    // Whether `spec` itself can have a default also depends on its rules, so the caller decides.
    spec.default = None;
    for name in types.keys() {
        if BUILT_IN.contains(&name.as_str()) {
            let problem = Problem::new(format!("`{name}` is a built-in type"), "rename this one");
            expansion.faults.push(problem.at(&type_path(name)));
        } else if !expansion.used_types.contains(name.as_str()) {
            expansion.named(name, &type_path(name), 0);
        }
    }
    if expansion.bytes > MAX_EXPANDED_BYTES {
        let cause = "the schema expands to over the limit of 1 MiB";
        faults.push(Problem::new(cause, "use fewer or smaller named types").at(&at));
        return props::anything();
    }
    spec
}

fn type_path(name: &str) -> FieldPath {
    FieldPath::dotted("spec.claim.types").key(name)
}

/// The state of expanding one schema.
struct Expansion<'a> {
    types: &'a JsonMap,
    /// The named types that are being expanded, outermost first.
    open_types: Vec<&'a str>,
    used_types: BTreeSet<&'a str>,
    /// An estimate of the size of the result so far.
    bytes: usize,
    faults: &'a mut Vec<Fault>,
}

impl Expansion<'_> {
    /// Records `fault`, and returns a field that accepts any value, so that expansion can continue.
    fn refuse(&mut self, fault: Fault) -> Field {
        self.bytes += BYTES_PER_FIELD;
        self.faults.push(fault);
        props::anything().into()
    }

    /// Expands one field, which is written as a string or as a mapping of further fields.
    fn field(&mut self, written: &Value, at: &FieldPath, depth: usize) -> Field {
        self.bytes += BYTES_PER_FIELD + written.as_str().map_or(0, str::len);
        match written {
            _ if self.bytes > MAX_EXPANDED_BYTES => props::anything().into(),
            _ if depth > MAX_DEPTH || self.open_types.len() > MAX_DEPTH => {
                self.refuse(too_deep(at))
            }
            Value::Object(fields) => self.object(fields, at, depth).into(),
            Value::String(text) => {
                let (type_, markers) = text.split_once('|').unwrap_or((text, ""));
                let mut field = self.of_type(type_, at, depth);
                let problems = markers::apply(markers, &mut field);
                self.faults
                    .extend(problems.into_iter().map(|problem| problem.at(at)));
                field
            }
            _ => self.refuse(
                Problem::new(
                    "a field is `TYPE | marker=value …`, or a mapping of fields",
                    "write one of those, and quote a list type, as in `\"[]string\"`",
                )
                .at(at),
            ),
        }
    }

    /// Expands a mapping of fields to the schema of an object.
    fn object(&mut self, fields: &JsonMap, at: &FieldPath, depth: usize) -> Schema {
        let mut object = props::typed("object");
        let (mut immutable, mut old_spellings) = (Vec::new(), BTreeSet::new());
        for (name, written) in fields {
            if self.bytes > MAX_EXPANDED_BYTES {
                break;
            }
            self.bytes += name.len();
            let field = self.field(written, &at.key(name), depth + 1);
            if field.is_required {
                object.required.get_or_insert_default().push(name.clone());
            } else if field.is_immutable && field.schema.default.is_none() {
                immutable.push(name);
            }
            old_spellings.extend(Note::of(&field.schema).renamed_from);
            object
                .properties
                .get_or_insert_default()
                .insert(name.clone(), field.schema);
        }
        // An old spelling must be free to go when a claim changes to the new one.
        for name in immutable.iter().filter(|it| !old_spellings.contains(**it)) {
            let rules = &mut object.x_kubernetes_validations;
            rules.get_or_insert_default().extend(presence_rule(name));
        }
        // As in kro, an object with no required fields defaults to `{}` if any of its fields has a
        // default. Otherwise those defaults would apply only to claims that set the object.
        let has_defaults = props::properties(&object).any(|(_, field)| field.default.is_some());
        if has_defaults && object.required.is_none() {
            object.default = Some(JSON(json!({})));
        }
        object
    }

    /// Expands a type such as `string`, `[]Port` or `map[string]integer`.
    fn of_type(&mut self, type_: &str, at: &FieldPath, depth: usize) -> Field {
        let type_ = type_.trim();
        if depth > MAX_DEPTH {
            return self.refuse(too_deep(at));
        }
        if let Some(items) = type_.strip_prefix("[]") {
            let items = self.of_type(items, at, depth + 1).schema;
            let mut list = props::typed("array");
            list.items = Some(JSONSchemaPropsOrArray::Schema(items.into()));
            return list.into();
        }
        if let Some(values) = type_.strip_prefix("map[string]") {
            let values = self.of_type(values, at, depth + 1).schema;
            let mut map = props::typed("object");
            map.additional_properties = Some(JSONSchemaPropsOrBool::Schema(values.into()));
            return map.into();
        }
        match type_ {
            "string" | "integer" | "boolean" | "number" => props::typed(type_).into(),
            "float" => props::typed("number").into(),
            "object" => props::free_form_object().into(),
            _ => self.named(type_, at, depth),
        }
    }

    /// Expands the type `name` from `spec.claim.types`.
    fn named(&mut self, name: &str, at: &FieldPath, depth: usize) -> Field {
        let Some((name, written)) = self.types.get_key_value(name) else {
            return self.refuse(self.unknown_type(name).at(at));
        };
        if self.open_types.contains(&name.as_str()) {
            let cause = format!("the type `{name}` contains itself, which a CRD cannot express");
            return self.refuse(Problem::new(cause, "use `object` for the inner part").at(at));
        }
        self.used_types.insert(name);
        self.open_types.push(name);
        let field = self.field(written, &type_path(name), depth);
        self.open_types.pop();
        field
    }

    fn unknown_type(&self, name: &str) -> Problem {
        let cause = format!("`{name}` is not a type");
        match name {
            "" => Problem::new(
                "a type is missing",
                "write one, such as `string` or `[]string`",
            ),
            _ if name.starts_with("map[") => Problem::new(cause, "write `map[string]TYPE`"),
            _ if name.contains('=') => Problem::new(cause, "put a `|` before the markers"),
            _ => {
                let named = self.types.keys().map(String::as_str);
                Problem::unknown_name(cause, name, BUILT_IN.into_iter().chain(named))
            }
        }
    }
}

/// Returns the rule that an optional immutable field is neither added nor removed. A field's own
/// rule runs only if both the old and the new claim have the field, so without this one it could be
/// removed and then set to anything.
fn presence_rule(name: &str) -> Option<ValidationRule> {
    let selector = rules::cel_name(name)?;
    Some(ValidationRule {
        rule: format!("has(self.{selector}) == has(oldSelf.{selector})"),
        message: Some(markers::IMMUTABLE_MESSAGE.to_owned()),
        field_path: Some(format!("['{name}']")),
        ..ValidationRule::default()
    })
}
