//! Reads a status that is kept in a `ClaimRecord`: that of an object of another team's kind, or of a
//! claim that has gone.

use kube::api::DynamicObject;
use serde_json::json;

use super::kinds::ClaimKind;

/// Returns the field selector for the records of the kind's existing claims.
pub fn selector(kind: &ClaimKind, namespace: Option<&str>, name: Option<&str>) -> String {
    let fields = [
        ("standing", Some("Claimed")),
        ("claim.group", Some(&kind.resource.group)),
        ("claim.kind", Some(&kind.resource.kind)),
        (
            "claim.namespace",
            namespace.filter(|_| !kind.is_cluster_scoped),
        ),
        ("claim.name", name),
    ];
    let given = fields
        .iter()
        .filter_map(|(field, value)| Some(format!("spec.{field}={}", (*value)?)));
    given.collect::<Vec<_>>().join(",")
}

/// Returns a claim with the name and the status that the record holds. Its generation is the one
/// that the status describes.
pub fn as_claim(record: &DynamicObject) -> DynamicObject {
    let status = &record.data["status"]["claim"];
    let text = |field: &str| {
        record.data["spec"]["claim"][field]
            .as_str()
            .map(str::to_owned)
    };
    DynamicObject {
        types: None,
        metadata: kube::core::ObjectMeta {
            name: text("name"),
            namespace: text("namespace"),
            generation: status["observedGeneration"].as_i64(),
            ..Default::default()
        },
        data: json!({"status": status}),
    }
}
