//! Renders a claim's connection Secret.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;

use super::evaluate::Evaluator;
use super::unresolved::Unresolved;
use crate::api::JsonMap;
use crate::base::identity::{ClaimKey, hash};
use crate::blueprint::Connection;
use crate::engine::{Owner, SecretRole};
use crate::expr::as_text;

/// The longest name that Kubernetes allows for a Secret.
const MAX_NAME_LENGTH: usize = 253;

/// Returns the connection Secret. Fails unless all its fields are known.
pub fn render_connection(
    evaluator: &Evaluator,
    connection: &Connection,
    owner: &Owner,
) -> Result<Secret, Unresolved> {
    let mut unresolved = Unresolved::default();
    let written = unresolved.record(evaluator.value(&connection.metadata));
    let (is_known, written) = (written.is_some(), written.flatten().unwrap_or_default());
    let data = unresolved
        .record(evaluator.fields(&connection.data))
        .unwrap_or_default();

    let claim = owner.identity.claim();
    let text = |field: &str| {
        written
            .get(field)
            .filter(|value| !value.is_null())
            .map(as_text)
    };
    let name = text("name").unwrap_or_else(|| default_secret_name(claim));
    let labels = as_strings(written["labels"].as_object());
    let namespace = text("namespace").unwrap_or_else(|| claim.namespace.clone());
    let faults = connection.metadata_faults(&json!({
        "name": name,
        "namespace": is_known.then_some(&namespace),
        "labels": labels,
    }));
    unresolved.faults.extend(faults);

    let mut metadata = owner.meta(&namespace, &name, None, Some(SecretRole::Connection));
    metadata.labels.get_or_insert_default().extend(labels);
    let annotations = as_strings(written["annotations"].as_object());
    metadata
        .annotations
        .get_or_insert_default()
        .extend(annotations);
    let type_ = text("type")
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| "Opaque".to_owned());
    let data = as_strings(Some(&data))
        .into_iter()
        .map(|(key, text)| (key, ByteString(text.into_bytes())));
    unresolved.into_result(Secret {
        metadata,
        type_: Some(type_),
        data: Some(data.collect()),
        ..Secret::default()
    })
}

/// Returns `<claim>-<kind>`. If that is too long, the claim's name is shortened and followed by its
/// hash, so that two such claims still differ.
///
/// Workloads refer to these names, so this function's results must never change.
fn default_secret_name(claim: &ClaimKey) -> String {
    let kind = claim.kind.to_lowercase();
    let whole = format!("{}-{kind}", claim.name);
    if whole.len() <= MAX_NAME_LENGTH {
        return whole;
    }
    let suffix = format!("-{}-{kind}", hash(&[&claim.name]));
    let room = MAX_NAME_LENGTH.saturating_sub(suffix.len());
    let prefix = format!("{:.room$}", claim.name);
    format!("{}{suffix}", prefix.trim_end_matches(['.', '-']))
}

/// Converts each value of the map to a string, and leaves out those that are null.
fn as_strings(map: Option<&JsonMap>) -> BTreeMap<String, String> {
    map.into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| (key.clone(), as_text(value)))
        .collect()
}
