//! Builds the names that every expression can read: `claim`, `ns`, `id` and `original`.

use std::collections::BTreeMap;

use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::subject::Subject;
use crate::api::{JsonMap, json_object, labels};
use crate::schema::ClaimSchema;

/// Returns `claim`, `ns`, `id` and `original` with their values. With a `schema`, the claim's `spec` is as that
/// schema reads it, with its defaults. Without one, it is as stored.
pub fn builtin_names(
    schema: Option<&ClaimSchema>,
    subject: &Subject,
) -> [(&'static str, Value); 4] {
    let key = subject.identity.claim();
    let stored_spec = subject.claim.data.get("spec");
    let (api_version, spec) = match schema {
        Some(schema) => (
            format!("{}/{}", key.group, schema.version()),
            schema.current_spec(stored_spec),
        ),
        None => (
            subject.claim.types.clone().unwrap_or_default().api_version,
            stored_spec.cloned().unwrap_or_else(|| json!({})),
        ),
    };
    let mut metadata = visible_metadata(&subject.claim.metadata);
    metadata["name"] = key.name.as_str().into();
    metadata["namespace"] = key.namespace.as_str().into();
    let (first_namespace, first_name) = subject.identity.original();
    let claim = json_object([
        ("apiVersion", api_version.into()),
        ("kind", key.kind.as_str().into()),
        ("metadata", metadata),
        ("spec", spec),
    ]);
    let mut namespace_labels =
        visible_entries(subject.namespace.and_then(|meta| meta.labels.as_ref()));
    // The API server adds this label to every Namespace. Add it here too, so that a claim renders
    // the same when its Namespace comes from a file or is not given.
    namespace_labels.insert(
        "kubernetes.io/metadata.name".to_owned(),
        key.namespace.as_str().into(),
    );
    let namespace = json_object([
        ("name", key.namespace.as_str().into()),
        ("labels", namespace_labels.into()),
        (
            "annotations",
            visible_entries(subject.namespace.and_then(|meta| meta.annotations.as_ref())).into(),
        ),
    ]);
    [
        ("claim", claim),
        ("ns", namespace),
        ("id", subject.identity.id().into()),
        (
            "original",
            json!({"name": first_name, "namespace": first_namespace}),
        ),
    ]
}

/// Returns the part of an object's metadata that expressions can read. The rest changes with every
/// write or restore, and would cause a new plan each time.
pub fn visible_metadata(metadata: &ObjectMeta) -> Value {
    json_object([
        ("name", metadata.name.as_deref().into()),
        ("namespace", metadata.namespace.as_deref().into()),
        ("labels", visible_entries(metadata.labels.as_ref()).into()),
        (
            "annotations",
            visible_entries(metadata.annotations.as_ref()).into(),
        ),
    ])
}

/// Returns labels or annotations, without those in which kubectl and claimform keep their notes,
/// and those that ask for a move.
fn visible_entries(entries: Option<&BTreeMap<String, String>>) -> JsonMap {
    use labels::{HELD_AS, LAST_APPLIED, MOVED_FROM, MOVED_TO};
    entries
        .into_iter()
        .flatten()
        .filter(|(key, _)| ![LAST_APPLIED, HELD_AS, MOVED_FROM, MOVED_TO].contains(&key.as_str()))
        .map(|(key, value)| (key.clone(), value.as_str().into()))
        .collect()
}
