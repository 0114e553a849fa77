//! Plain access to an OpenAPI schema, in which every keyword is optional.

use std::sync::LazyLock;

use serde_json::Value;

use super::apiextensions::{
    JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool, ValidationRule,
};

pub type Schema = JSONSchemaProps;

/// One step from a schema to another below it.
#[derive(Clone, Copy)]
pub enum Child<'a> {
    Property(&'a str),
    Items,
    /// A map's values.
    Values,
}

pub fn typed(type_: &str) -> Schema {
    Schema {
        type_: Some(type_.to_owned()),
        ..Schema::default()
    }
}

pub fn free_form_object() -> Schema {
    Schema {
        x_kubernetes_preserve_unknown_fields: Some(true),
        ..typed("object")
    }
}

/// Takes any value. It stands in for a faulty schema, so that checking can go on around it.
pub fn anything() -> Schema {
    Schema {
        type_: None,
        ..free_form_object()
    }
}

/// Empty if there is none.
pub fn type_of(schema: &Schema) -> &str {
    schema.type_.as_deref().unwrap_or_default()
}

pub fn list_type(schema: &Schema) -> &str {
    schema.x_kubernetes_list_type.as_deref().unwrap_or("atomic")
}

pub fn list_map_keys(schema: &Schema) -> &[String] {
    schema
        .x_kubernetes_list_map_keys
        .as_deref()
        .unwrap_or_default()
}

pub fn required(schema: &Schema) -> &[String] {
    schema.required.as_deref().unwrap_or_default()
}

pub fn rules(schema: &Schema) -> &[ValidationRule] {
    schema
        .x_kubernetes_validations
        .as_deref()
        .unwrap_or_default()
}

pub fn default(schema: &Schema) -> Option<&Value> {
    schema.default.as_ref().map(|default| &default.0)
}

pub fn is_nullable(schema: &Schema) -> bool {
    schema.nullable == Some(true)
}

pub fn is_int_or_string(schema: &Schema) -> bool {
    schema.x_kubernetes_int_or_string == Some(true)
}

pub fn is_embedded_resource(schema: &Schema) -> bool {
    schema.x_kubernetes_embedded_resource == Some(true)
}

pub fn keeps_unknown_fields(schema: &Schema) -> bool {
    schema.x_kubernetes_preserve_unknown_fields == Some(true)
}

/// The fields that a Kubernetes object has whether or not its schema declares them.
pub fn is_object_header(name: &str) -> bool {
    matches!(name, "apiVersion" | "kind" | "metadata")
}

pub fn properties(schema: &Schema) -> impl Iterator<Item = (&str, &Schema)> {
    let properties = schema.properties.iter().flatten();
    properties.map(|(name, property)| (name.as_str(), property))
}

pub fn property_names(schema: &Schema) -> impl Iterator<Item = &str> {
    properties(schema).map(|(name, _)| name)
}

pub fn property<'a>(schema: &'a Schema, name: &str) -> Option<&'a Schema> {
    schema.properties.as_ref()?.get(name)
}

pub fn items(schema: &Schema) -> Option<&Schema> {
    match &schema.items {
        Some(JSONSchemaPropsOrArray::Schema(items)) => Some(items),
        _ => None,
    }
}

pub fn values(schema: &Schema) -> Option<&Schema> {
    /// `additionalProperties: true` keeps each key, but nothing inside an object under it.
    static UNDESCRIBED: LazyLock<Schema> = LazyLock::new(|| Schema {
        nullable: Some(true),
        ..Schema::default()
    });
    match &schema.additional_properties {
        Some(JSONSchemaPropsOrBool::Schema(values)) => Some(values),
        Some(JSONSchemaPropsOrBool::Bool(true)) => Some(&UNDESCRIBED),
        _ => None,
    }
}

/// The schema of an object's entry: a declared property, or a map's value.
pub fn entry<'a>(schema: &'a Schema, key: &str) -> Option<&'a Schema> {
    property(schema, key).or_else(|| values(schema))
}

pub fn children(schema: &Schema) -> impl Iterator<Item = (Child<'_>, &Schema)> {
    let values = match &schema.additional_properties {
        Some(JSONSchemaPropsOrBool::Schema(values)) => Some((Child::Values, &**values)),
        _ => None,
    };
    properties(schema)
        .map(|(name, property)| (Child::Property(name), property))
        .chain(items(schema).map(|items| (Child::Items, items)))
        .chain(values)
}

pub fn children_mut(schema: &mut Schema) -> impl Iterator<Item = (Child<'_>, &mut Schema)> {
    let items = match &mut schema.items {
        Some(JSONSchemaPropsOrArray::Schema(items)) => Some((Child::Items, &mut **items)),
        _ => None,
    };
    let values = match &mut schema.additional_properties {
        Some(JSONSchemaPropsOrBool::Schema(values)) => Some((Child::Values, &mut **values)),
        _ => None,
    };
    (schema.properties.iter_mut().flatten())
        .map(|(name, property)| (Child::Property(name), property))
        .chain(items)
        .chain(values)
}

pub fn child<'a>(schema: &'a Schema, child: Child) -> Option<&'a Schema> {
    match child {
        Child::Property(name) => property(schema, name),
        Child::Items => items(schema),
        Child::Values => values(schema),
    }
}

/// The schemas under `allOf`, `anyOf`, `oneOf` and `not`.
pub fn branches(schema: &Schema) -> impl Iterator<Item = &Schema> {
    [&schema.all_of, &schema.any_of, &schema.one_of]
        .into_iter()
        .flatten()
        .flatten()
        .chain(schema.not.as_deref())
}

/// Whether `test` holds for `schema` or any schema below it.
pub fn any_within(schema: &Schema, test: &impl Fn(&Schema) -> bool) -> bool {
    test(schema) || children(schema).any(|(_, child)| any_within(child, test))
}

/// The API server writes `2.0` back as `2`.
pub fn make_whole_floats_integers(value: &mut Value) {
    const INTEGERS_END: f64 = i64::MAX as f64;
    match value {
        Value::Number(number) if number.is_f64() => {
            let is_whole = |float: &f64| float.fract() == 0.0 && float.abs() < INTEGERS_END;
            if let Some(whole) = number.as_f64().filter(is_whole) {
                *value = Value::from(whole as i64);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(make_whole_floats_integers),
        Value::Object(entries) => entries.values_mut().for_each(make_whole_floats_integers),
        _ => {}
    }
}
