//! What the API server's CEL rules see of a schema and of a value: escaped field names, the schema
//! at a path, and whether a rule can be evaluated offline.
//!
//! A transition rule is one that reads `oldSelf`.

use serde_json::Value;

use super::apiextensions::ValidationRule;
use super::formats;
use super::props::{self, Schema};
use crate::base::fault::Problem;
use crate::expr::{Cel, Step};

/// The rule that a value has not changed.
pub const UNCHANGED: &str = "self == oldSelf";
/// The same rule for `optionalOldSelf`, where `oldSelf` is an optional.
pub const UNCHANGED_IF_ANY: &str = "(oldSelf.hasValue() && self == oldSelf.value())";

/// The words that CEL reserves. A field with such a name is selected as `__name__`.
#[rustfmt::skip]
const RESERVED_WORDS: &[&str] = &[
    "as", "break", "const", "continue", "else", "false", "for", "function", "if", "import", "in",
    "let", "loop", "namespace", "null", "package", "return", "true", "var", "void", "while",
];

/// Returns a field's name as a rule must write it, escaped as the API server does. Returns `None`
/// if the name cannot be escaped, in which case rules cannot read the field.
pub fn cel_name(name: &str) -> Option<String> {
    if RESERVED_WORDS.contains(&name) {
        return Some(format!("__{name}__"));
    }
    if name.starts_with(char::is_alphabetic) && name.bytes().all(|c| c.is_ascii_alphanumeric()) {
        return Some(name.to_owned());
    }
    let can_be_escaped = name.starts_with(|c: char| !c.is_ascii_digit())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_.-/".contains(c));
    can_be_escaped.then(|| {
        name.replace("__", "__underscores__")
            .replace('.', "__dot__")
            .replace('-', "__dash__")
            .replace('/', "__slash__")
    })
}

/// Returns each way in which a rule can write a field's name. A reserved word works both escaped
/// and as it is.
pub fn spellings(name: &str) -> impl Iterator<Item = String> {
    let as_it_is = RESERVED_WORDS.contains(&name).then(|| name.to_owned());
    cel_name(name).into_iter().chain(as_it_is)
}

/// Returns the name and the schema of the field that a rule selects as `.selector`.
pub fn selected_field<'a>(schema: &'a Schema, selector: &str) -> Option<(&'a str, &'a Schema)> {
    props::properties(schema).find(|(name, _)| spellings(name).any(|name| name == selector))
}

/// Returns the schema that a rule reaches by following `steps` from `self`, or the first untyped
/// schema on the way. Returns `None` if the schema cannot be known, as after a computed field name.
/// Fails if a step names a field that does not exist.
pub fn schema_at<'a>(schema: &'a Schema, steps: &[Step]) -> Result<Option<&'a Schema>, Problem> {
    let Some((step, rest)) = steps.split_first() else {
        return Ok(Some(schema));
    };
    let next = match step {
        _ if props::type_of(schema).is_empty() => return Ok(Some(schema)),
        Step::Any => props::items(schema).or_else(|| props::values(schema)),
        Step::Key(key) if props::is_embedded_resource(schema) && props::is_object_header(key) => {
            None
        }
        Step::Key(key) => {
            let property = selected_field(schema, key).map(|(_, property)| property);
            let next = property.or_else(|| props::values(schema));
            Some(next.ok_or_else(|| unknown_selector(schema, key))?)
        }
    };
    next.map_or(Ok(None), |next| schema_at(next, rest))
}

fn unknown_selector(schema: &Schema, key: &str) -> Problem {
    let cause = format!("the rule reads `{key}`, which the schema lacks");
    match props::property(schema, key).and(cel_name(key)) {
        Some(escaped) => Problem::new(
            format!("a rule cannot spell the field `{key}` like that"),
            format!("select it as `.{escaped}`"),
        ),
        None if props::keeps_unknown_fields(schema) => Problem::new(
            cause,
            "declare it, since rules cannot see into a free-form object",
        ),
        None => Problem::unknown_name(
            cause,
            key,
            props::property_names(schema).filter_map(cel_name),
        ),
    }
}

/// Returns whether `test` is true for any part of `schema` that `cel` reads.
pub fn reads_any(cel: &Cel, schema: &Schema, test: impl Fn(&Schema) -> bool) -> bool {
    let reads = cel.reads().iter();
    let mut read = reads.filter_map(|read| schema_at(schema, &read.steps).ok().flatten());
    read.any(|schema| props::any_within(schema, &test))
}

/// Returns whether `cel` is a transition rule.
pub fn is_transition(cel: &Cel) -> bool {
    cel.reads().iter().any(|read| read.root == "oldSelf")
}

/// Returns whether the API server evaluates `rule` when an object is created.
pub fn runs_on_create(rule: &ValidationRule, cel: &Cel) -> bool {
    !is_transition(cel) || rule.optional_old_self == Some(true)
}

/// Returns why a rule that runs on a create cannot be evaluated offline. Returns `None` if it can,
/// or if it does not run on a create.
pub fn why_not_offline(rule: &ValidationRule, cel: &Cel, schema: &Schema) -> Option<String> {
    let is_typed_text = |schema: &Schema| {
        schema
            .format
            .as_deref()
            .is_some_and(formats::changes_cel_type)
    };
    if !runs_on_create(rule, cel) {
        None
    } else if let Some(function) = cel.server_only_function() {
        Some(format!("only the API server has `{function}`"))
    } else if reads_any(cel, schema, is_typed_text) {
        Some("it reads a field of the format date, date-time, duration or byte".to_owned())
    } else {
        None
    }
}

/// Returns whether a rule in one of our CRDs is a transition rule, which we can tell from its
/// guard.
pub fn is_guarded(rule: &ValidationRule) -> bool {
    let guard = rule.rule.split(" || (").next();
    matches!(guard, Some(UNCHANGED | UNCHANGED_IF_ANY))
}

/// Removes the rules for which `is_unwanted` is true, at any depth.
pub fn remove(schema: &mut Schema, is_unwanted: fn(&ValidationRule) -> bool) {
    schema.x_kubernetes_validations.take_if(|kept| {
        kept.retain(|rule| !is_unwanted(rule));
        kept.is_empty()
    });
    for (_, child) in props::children_mut(schema) {
        remove(child, is_unwanted);
    }
}

/// Returns the message for a rule that has none: the rule's source on one line.
pub fn default_message(source: &str) -> String {
    let words: Vec<&str> = source.split_whitespace().collect();
    format!("failed rule: {}", words.join(" "))
}

/// Returns `value` as the rule with the given `source` sees it. Field names are escaped, null
/// fields are left out, and every value of the type `number` is a double.
pub fn as_seen_by(source: &str, schema: &Schema, value: &Value) -> Value {
    match (value, props::items(schema)) {
        (Value::Number(number), _) if props::type_of(schema) == "number" => number.as_f64().into(),
        (Value::Array(list), Some(items)) => list
            .iter()
            .map(|item| as_seen_by(source, items, item))
            .collect(),
        (Value::Object(entries), _) => entries
            .iter()
            .flat_map(|(key, value)| {
                let names = match props::property(schema, key) {
                    Some(_) if value.is_null() => Vec::new(),
                    Some(_) => names_in(source, key, value),
                    None => vec![key.clone()],
                };
                names
                    .into_iter()
                    .map(move |name| match props::entry(schema, key) {
                        Some(entry) => (name, as_seen_by(source, entry, value)),
                        None => (name, value.clone()),
                    })
            })
            .collect(),
        _ => value.clone(),
    }
}

/// Returns the names under which the rule with the given `source` sees a field. A list or an object
/// gets only the name that the rule uses, because nested ones would otherwise double at each level.
fn names_in(source: &str, property: &str, value: &Value) -> Vec<String> {
    let mut names: Vec<String> = spellings(property).collect();
    if names.len() > 1 && (value.is_array() || value.is_object()) {
        let is_escaped = source.contains(&format!("__{property}__"));
        names.retain(|name| (name != property) == is_escaped);
    }
    names
}

/// Splits a rule's `fieldPath`, such as `.a['b.c']`, into its keys. Returns `None` if it is
/// malformed.
pub fn field_path_keys(path: &str) -> Option<Vec<&str>> {
    let mut keys = Vec::new();
    let mut rest = path;
    while !rest.is_empty() {
        let key;
        (key, rest) = if let Some(quoted) = rest.strip_prefix("['") {
            quoted.split_once("']")?
        } else {
            let dotted = rest.strip_prefix('.')?;
            dotted.split_at(dotted.find(['.', '[']).unwrap_or(dotted.len()))
        };
        keys.push(key);
    }
    Some(keys)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::schema::testing::{admit_spec, assert_faults, compiled, spec_schema, with_field};

    #[test]
    fn names_are_escaped_as_the_server_escapes_them() {
        for (name, escaped) in [
            ("my_field", Some("my_field")),
            (
                "a__b-c.d/e",
                Some("a__underscores__b__dash__c__dot__d__slash__e"),
            ),
            ("namespace", Some("__namespace__")),
            ("1st", None),
            ("a b", None),
        ] {
            assert_eq!(cel_name(name).as_deref(), escaped);
        }
    }

    #[test]
    fn a_transition_rule_holds_while_nothing_changes() {
        let schema = compiled(
            "{schema: {s: integer}, rules: [{rule: self.s >= oldSelf.s}, {rule: '!has(self.s) || self.s > 0'}]}",
        );
        assert_eq!(
            spec_schema(&schema.crd(None))["x-kubernetes-validations"],
            json!([
                {
                    "rule": "self == oldSelf || (self.s >= oldSelf.s)",
                    "message": "failed rule: self.s >= oldSelf.s",
                },
                {"rule": "!has(self.s) || self.s > 0"},
            ])
        );
    }

    #[test]
    fn an_embedded_rule_with_an_optional_old_self_is_guarded_and_runs_on_create() {
        let schema = compiled(&with_field(
            "{type: integer, x-kubernetes-validations: [{rule: 'self > oldSelf.orValue(0) // up', optionalOldSelf: true}]}",
        ));
        assert_eq!(
            spec_schema(&schema.crd(None))["properties"]["f"]["x-kubernetes-validations"][0]["rule"],
            "(oldSelf.hasValue() && self == oldSelf.value()) || (self > oldSelf.orValue(0) // up\n)"
        );
        assert_eq!(admit_spec(&schema, &json!({"f": 1})), Ok(json!({"f": 1})));
        assert_faults(
            &admit_spec(&schema, &json!({"f": 0})).unwrap_err(),
            &["spec.f: failed rule"],
        );
    }

    #[test]
    fn a_failed_rule_gives_its_message_at_its_field() {
        let schema = compiled(
            r#"
            schema: {low: integer | default=0, high: integer}
            rules:
              - rule: self.low <= self.high
                messageExpression: "'%d is above the top'.format([self.low])"
                fieldPath: .low"#,
        );
        let faults = admit_spec(&schema, &json!({"low": 2, "high": 1})).unwrap_err();
        assert_faults(&faults, &["spec.low: 2 is above the top"]);
        let faults = admit_spec(&schema, &json!({})).unwrap_err();
        assert_faults(&faults, &["cannot be decided: `high` is absent"]);
    }
}
