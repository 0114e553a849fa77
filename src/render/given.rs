//! The names that need no evaluating: `claim`, `ns` and `id`.

use std::collections::BTreeMap;

use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::Subject;
use crate::api::{JsonMap, json_object, labels};
use crate::schema::ClaimSchema;

pub fn given_names(schema: Option<&ClaimSchema>, subject: &Subject) -> [(&'static str, Value); 3] {
    let key = subject.identity.claim();
    let stored = subject.claim.data.get("spec");
    let (api_version, spec) = match schema {
        Some(schema) => (
            format!("{}/{}", key.group, schema.version()),
            schema.current_spec(stored),
        ),
        None => (
            subject.claim.types.clone().unwrap_or_default().api_version,
            stored.cloned().unwrap_or_else(|| json!({})),
        ),
    };
    let mut metadata = visible_metadata(&subject.claim.metadata);
    metadata["name"] = key.name.as_str().into();
    metadata["namespace"] = key.namespace.as_str().into();
    let claim = json_object([
        ("apiVersion", api_version.into()),
        ("kind", key.kind.as_str().into()),
        ("metadata", metadata),
        ("spec", spec),
    ]);
    let mut namespace_labels = marks(subject.namespace.and_then(|meta| meta.labels.as_ref()));
    // The API server adds this one, so a file or an absent Namespace must act as if it had.
    namespace_labels.insert(
        "kubernetes.io/metadata.name".to_owned(),
        key.namespace.as_str().into(),
    );
    let namespace = json_object([
        ("name", key.namespace.as_str().into()),
        ("labels", namespace_labels.into()),
        (
            "annotations",
            marks(subject.namespace.and_then(|meta| meta.annotations.as_ref())).into(),
        ),
    ]);
    [
        ("claim", claim),
        ("ns", namespace),
        ("id", subject.identity.id().into()),
    ]
}

/// Leaves out what changes with every write or restore, and would bring a new plan each time.
pub fn visible_metadata(metadata: &ObjectMeta) -> Value {
    json_object([
        ("name", metadata.name.as_deref().into()),
        ("namespace", metadata.namespace.as_deref().into()),
        ("labels", marks(metadata.labels.as_ref()).into()),
        ("annotations", marks(metadata.annotations.as_ref()).into()),
    ])
}

fn marks(marks: Option<&BTreeMap<String, String>>) -> JsonMap {
    (marks.into_iter().flatten())
        .filter(|(key, _)| ![labels::LAST_APPLIED, labels::HELD_AS].contains(&key.as_str()))
        .map(|(key, value)| (key.clone(), value.as_str().into()))
        .collect()
}
