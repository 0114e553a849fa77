//! Drafts a Composition's `claim` from an XRD, so that existing claim manifests stay valid.

use serde_json::{Value, json};

use super::definition::{CONNECTION_FIELD, Xrd};
use super::notes::{not_carried, unsupported_features};
use super::repair::repair_schema;
use crate::base::fault::FieldPath;
use crate::scaffold::draft::{Draft, Naming};
use crate::scaffold::openapi;
use crate::scaffold::yaml::Map;

/// Returns a draft that has the XRD's claim API, and no module yet.
pub fn draft_claim_api(xrd: &Xrd, naming: &Naming) -> Draft {
    let (names, version) = (xrd.names(), &xrd.version);
    let kind = naming.kind.as_ref().unwrap_or(&names.kind);
    let group = naming.group.as_ref().unwrap_or(&xrd.spec.group);
    let mut schema = spec_schema(xrd);
    let mut notes = unsupported_features(xrd);
    notes.extend(repair_schema(&mut schema));

    let mut api = Map::default();
    // The XRD's other names would not suit a kind that the user has renamed.
    if *kind == names.kind {
        api = api
            .with("plural", names.plural.as_str())
            .with_some("shortNames", names.short.clone());
    }
    let api = api
        .with_some("description", xrd.root_schema()["description"].as_str())
        .with_some("deprecated", deprecation_warning(xrd))
        .with("openAPIV3Schema", openapi::to_yaml(&schema));
    let connection_name = &schema["properties"][CONNECTION_FIELD]["properties"]["name"];
    let mut draft = Draft {
        api_version: format!("{group}/{}", version.name),
        kind: kind.clone(),
        is_cluster_scoped: xrd.is_cluster_scoped(),
        api,
        columns: version
            .additional_printer_columns
            .clone()
            .unwrap_or_default(),
        connection_field: (connection_name["type"] == "string")
            .then(|| vec![CONNECTION_FIELD.to_owned(), "name".to_owned()]),
        notes,
        ..Draft::default()
    };
    drop_refused_columns(&mut draft);
    draft
}

/// Returns the warning for users of a deprecated version, or `None` if it is not deprecated.
fn deprecation_warning(xrd: &Xrd) -> Option<&str> {
    if xrd.version.deprecated != Some(true) {
        return None;
    }
    match xrd.version.deprecation_warning.as_deref() {
        Some(warning) if !warning.trim().is_empty() => Some(warning),
        _ => Some("This API is deprecated."),
    }
}

/// Returns the schema of the claim's `spec`. It has the XRD's own fields, and the commonly used
/// ones among those that Crossplane adds.
fn spec_schema(xrd: &Xrd) -> Value {
    let mut schema = xrd
        .schema_of("spec")
        .as_object()
        .cloned()
        .unwrap_or_default();
    schema.insert("type".to_owned(), "object".into());
    let object = |description: &str, field: &str, schema: Value| {
        json!({
            "type": "object",
            "description": description,
            "required": [field],
            "properties": {field: schema},
        })
    };
    let text = || json!({"type": "string"});
    let labels = json!({"type": "object", "additionalProperties": text()});
    let only_for_match = "It has an effect only if a Composition's `match` reads it.";
    let mut added = json!({
        "compositionRef": object(only_for_match, "name", text()),
        "compositionSelector": object(only_for_match, "matchLabels", labels),
    });
    if xrd.is_legacy() {
        let description = "The Secret that receives the connection details.";
        added[CONNECTION_FIELD] = object(description, "name", text());
        if xrd.is_cluster_scoped() {
            added[CONNECTION_FIELD]["properties"]["namespace"] = text();
        }
    } else {
        added = json!({"crossplane": {"type": "object", "properties": added}});
    }
    let fields = schema.entry("properties").or_insert(Value::Null);
    if fields.is_null() {
        *fields = added;
    } else if let (Value::Object(fields), Value::Object(added)) = (fields, added) {
        fields.extend(added);
    }
    schema.into()
}

/// Removes each column that a Composition would refuse, and adds a note for it. Examples are
/// `Ready` and `Age`, which every kind already has, and a column that shows one of Crossplane's
/// fields.
fn drop_refused_columns(draft: &mut Draft) {
    let faults = draft.compile_schema().err().unwrap_or_default();
    let columns = std::mem::take(&mut draft.columns);
    for (index, column) in columns.into_iter().enumerate() {
        let path = FieldPath::dotted("spec.claim.columns").index(index);
        match faults.iter().find(|fault| fault.path.is_within(&path)) {
            Some(fault) => {
                let what = format!("the column `{}`", column.name);
                draft.notes.push(not_carried(&what, &fault.problem.cause));
            }
            None => draft.columns.push(column),
        }
    }
}
