//! Parses a claim's `openAPIV3Schema`, and normalizes any schema to the form that the API server
//! stores.

use serde_json::Value;

use super::apiextensions::{JSONSchemaPropsOrArray, JSONSchemaPropsOrBool};
use super::findings::Findings;
use super::place::{MAX_DEPTH, too_deep};
use super::props::{self, Schema};
use super::renames::Note;
use crate::api::JsonMap;
use crate::base::fault::{FieldPath, Problem};

/// The keywords that a CRD's schema may have, separated by white space.
const KEYWORDS: &str = "
    type description default enum format pattern required properties items additionalProperties
    allOf anyOf oneOf not example exclusiveMaximum exclusiveMinimum externalDocs maxItems maxLength
    maxProperties maximum minItems minLength minProperties minimum multipleOf nullable title
    uniqueItems x-kubernetes-embedded-resource x-kubernetes-int-or-string
    x-kubernetes-list-map-keys x-kubernetes-list-type x-kubernetes-map-type
    x-kubernetes-preserve-unknown-fields x-kubernetes-validations
    x-claimform-renamed-from x-claimform-convert x-claimform-convert-back";
/// The OpenAPI keywords that the API server rejects in a CRD.
const UNSUPPORTED: &str =
    "$ref $schema additionalItems definitions dependencies id patternProperties";
/// The keys of an item of `x-kubernetes-validations`.
const RULE_KEYS: &str = "rule message messageExpression fieldPath reason optionalOldSelf";

/// Parses the schema of `spec`, which is written at `at`. Whatever is invalid is reported to
/// `findings` and left out.
pub fn read(keywords: &JsonMap, at: &FieldPath, findings: &mut Findings) -> Schema {
    let schema = read_node(&Value::Object(keywords.clone()), at, 0, findings);
    if props::type_of(&schema) != "object" || props::is_nullable(&schema) {
        findings.refuse(
            at,
            "a claim's `spec` is always an object",
            "give it `type: object`, and no `nullable`",
        );
    }
    schema
}

/// Parses one schema and those below it. It goes keyword by keyword, because deserializing the
/// whole would ignore a misspelt keyword and stop at the first invalid value.
fn read_node(node: &Value, at: &FieldPath, depth: usize, findings: &mut Findings) -> Schema {
    if depth > MAX_DEPTH {
        findings.faults.push(too_deep(at));
        return props::anything();
    }
    let Some(keywords) = node.as_object() else {
        let remedy = "write a mapping, such as `{type: string}`";
        findings.refuse(at, "this is not a schema", remedy);
        return props::anything();
    };
    let mut schema = plain_keywords(keywords, at, findings);
    let mut below = |node: &Value, at: FieldPath| read_node(node, &at, depth + 1, findings);
    for (keyword, value) in keywords {
        let at = at.key(keyword);
        match (keyword.as_str(), value) {
            (_, value) if !holds_schemas(keyword, value) => {}
            ("properties", Value::Object(fields)) => {
                let fields = fields.iter();
                let fields = fields.map(|(name, node)| (name.clone(), below(node, at.key(name))));
                schema.properties = Some(fields.collect());
            }
            ("items", _) => {
                schema.items = Some(JSONSchemaPropsOrArray::Schema(below(value, at).into()));
            }
            ("additionalProperties", _) => {
                let values = below(value, at).into();
                schema.additional_properties = Some(JSONSchemaPropsOrBool::Schema(values));
            }
            ("not", _) => schema.not = Some(below(value, at).into()),
            (_, Value::Array(nodes)) => {
                let nodes = nodes.iter().enumerate();
                let branches = nodes.map(|(index, node)| below(node, at.index(index)));
                let branches = Some(branches.collect());
                match keyword.as_str() {
                    "allOf" => schema.all_of = branches,
                    "anyOf" => schema.any_of = branches,
                    _ => schema.one_of = branches,
                }
            }
            _ => {}
        }
    }
    schema
}

/// Returns whether the `value` of `keyword` holds nested schemas.
fn holds_schemas(keyword: &str, value: &Value) -> bool {
    match keyword {
        "properties" => value.is_object(),
        "allOf" | "anyOf" | "oneOf" => value.is_array(),
        "additionalProperties" => !value.is_boolean() && !value.is_null(),
        "items" | "not" => !value.is_null(),
        _ => false,
    }
}

/// Parses the keywords that hold no nested schemas.
fn plain_keywords(keywords: &JsonMap, at: &FieldPath, findings: &mut Findings) -> Schema {
    let parse = |keywords: JsonMap| serde_json::from_value::<Schema>(keywords.into());
    let (mut valid, mut markers) = (JsonMap::new(), Vec::new());
    for (keyword, value) in keywords {
        let at = at.key(keyword);
        if UNSUPPORTED.split_whitespace().any(|known| known == keyword) {
            let cause = format!("a CRD cannot have `{keyword}`");
            findings.refuse(&at, cause, "remove it, and write each schema out in place");
        } else if !is_known(keyword, KEYWORDS, &at, findings) || holds_schemas(keyword, value) {
            // It has been reported, or the caller parses it.
        } else if let Some(marker) = keyword.strip_prefix("x-claimform-") {
            markers.push((marker, value, at));
        } else {
            let alone = JsonMap::from_iter([(keyword.clone(), value.clone())]);
            match parse(alone.clone()) {
                Ok(_) => valid.extend(alone),
                Err(error) => findings.refuse(&at, error.to_string(), "correct the value"),
            }
        }
    }
    let rules = valid
        .get("x-kubernetes-validations")
        .and_then(Value::as_array);
    for (index, rule) in rules.into_iter().flatten().enumerate() {
        for key in rule.as_object().into_iter().flat_map(JsonMap::keys) {
            let at = at.key("x-kubernetes-validations").index(index).key(key);
            is_known(key, RULE_KEYS, &at, findings);
        }
    }
    let mut schema = parse(valid).unwrap_or_default();
    for (marker, value, at) in markers {
        if let Err(error) = Note::edit(&mut schema, |note| set_marker(note, marker, value)) {
            findings.refuse(&at, error.to_string(), "correct the value");
        }
    }
    schema
}

/// Records the keyword `x-claimform-MARKER` of a renamed field in its note.
fn set_marker(note: &mut Note, marker: &str, value: &Value) -> serde_json::Result<()> {
    match (marker, value.clone()) {
        ("convert", source) => note.convert = serde_json::from_value(source)?,
        ("convert-back", source) => note.convert_back = serde_json::from_value(source)?,
        (_, Value::String(name)) => note.renamed_from = vec![name],
        (_, names) => note.renamed_from = serde_json::from_value(names)?,
    }
    Ok(())
}

/// Returns whether `keyword` is in the list `known`, and adds a fault if it is not.
fn is_known(keyword: &str, known: &str, at: &FieldPath, findings: &mut Findings) -> bool {
    let is_known = known.split_whitespace().any(|known| known == keyword);
    if !is_known {
        let cause = format!("`{keyword}` is not a keyword here");
        let problem = Problem::unknown_name(cause, keyword, known.split_whitespace());
        findings.faults.push(problem.at(at));
    }
    is_known
}

/// Rewrites `schema` as the API server stores it, which mainly means removing empty and false
/// keywords. A CRD that is read back then equals the one that was written.
pub fn normalize(schema: &mut Schema) {
    for flag in [
        &mut schema.exclusive_maximum,
        &mut schema.exclusive_minimum,
        &mut schema.nullable,
        &mut schema.unique_items,
        &mut schema.x_kubernetes_embedded_resource,
        &mut schema.x_kubernetes_int_or_string,
        &mut schema.x_kubernetes_preserve_unknown_fields,
    ] {
        flag.take_if(|flag| !*flag);
    }
    let docs = schema.external_docs.iter_mut();
    let docs = docs.flat_map(|docs| [&mut docs.description, &mut docs.url]);
    for text in docs.chain([
        &mut schema.description,
        &mut schema.format,
        &mut schema.pattern,
        &mut schema.title,
        &mut schema.type_,
    ]) {
        text.take_if(|text| text.is_empty());
    }
    for rule in schema.x_kubernetes_validations.iter_mut().flatten() {
        rule.rule = rule.rule.trim().to_owned();
        for text in [
            &mut rule.message,
            &mut rule.message_expression,
            &mut rule.field_path,
        ] {
            let trimmed = text.as_deref().map(str::trim);
            *text = trimmed.filter(|text| !text.is_empty()).map(str::to_owned);
        }
    }
    schema.enum_.take_if(|choices| choices.is_empty());
    schema.properties.take_if(|fields| fields.is_empty());
    schema.required.take_if(|names| names.is_empty());
    schema
        .x_kubernetes_list_map_keys
        .take_if(|keys| keys.is_empty());
    schema
        .x_kubernetes_validations
        .take_if(|rules| rules.is_empty());
    schema.default.take_if(|default| default.0.is_null());

    let literals = schema.enum_.iter_mut().flatten();
    for literal in literals
        .chain(&mut schema.default)
        .chain(&mut schema.example)
    {
        props::make_whole_floats_integers(&mut literal.0);
    }
    for branches in [&mut schema.all_of, &mut schema.any_of, &mut schema.one_of] {
        branches.take_if(|branches| branches.is_empty());
        branches.iter_mut().flatten().for_each(normalize);
    }
    if let Some(not) = &mut schema.not {
        normalize(not);
    }
    for (_, child) in props::children_mut(schema) {
        normalize(child);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::schema::testing::{assert_faults, compiled, refused, spec_schema};

    #[test]
    fn each_bad_keyword_is_named_in_place() {
        let faults = refused(
            "
            openAPIV3Schema:
              type: object
              properties:
                a: {type: string, maxLenght: 3, required: true}
                b: {type: object, $ref: '#/a'}
                c: string
                d: {type: string, x-kubernetes-validations: [{rule: 'true', mesage: x}]}",
        );
        assert_faults(
            &faults,
            &[
                "properties.a.maxLenght: `maxLenght` is not a keyword here; did you mean `maxLength`?",
                "properties.a.required: invalid type: boolean",
                "a CRD cannot have `$ref`",
                "properties.c: this is not a schema",
                "x-kubernetes-validations[0].mesage: ",
            ],
        );
    }

    #[test]
    fn only_one_form_is_taken() {
        let both = refused("{schema: {}, openAPIV3Schema: {type: object}}");
        assert_faults(
            &both,
            &["spec.claim.openAPIV3Schema: the claim has a `schema` too"],
        );
        let types = refused("{types: {A: string}, openAPIV3Schema: {type: string}}");
        assert_faults(
            &types,
            &["is always an object", "spec.claim.types: only `schema`"],
        );
    }

    #[test]
    fn what_the_server_would_drop_is_dropped() {
        let schema = compiled(
            "
            openAPIV3Schema:
              type: object
              required: []
              properties:
                a: {type: number, default: 2.0, nullable: false, description: '', anyOf: []}",
        );
        assert_eq!(
            spec_schema(&schema.crd(None)),
            json!({
                "type": "object",
                "default": {"a": 2},
                "properties": {"a": {"type": "number", "default": 2}},
            })
        );
    }
}
