//! Reads the id of a resource from the Crossplane object that manages it.

use kube::core::DynamicObject;

use crate::api::labels;
use crate::base::fault::Problem;
use crate::cli::claims::{Cluster, kind_and_name};
use crate::cli::terminal::escaped;

const EXTERNAL_NAME: &str = "crossplane.io/external-name";

/// Returns the external name of the managed resource that `KIND.GROUP/NAME` names.
pub async fn external_name(cluster: &Cluster, target: &str) -> Result<String, Problem> {
    let shown = escaped(target);
    let (kind, name) = kind_and_name(target).map_err(|_| {
        let remedy =
            "write it as `kubectl get managed` does, such as bucket.s3.aws.upbound.io/assets";
        Problem::new(format!("`{shown}` names no managed resource"), remedy)
    })?;
    let kind = cluster.other_kind(&kind)?;
    let object = cluster
        .object(kind, &kind.key(&cluster.namespace, &name))
        .await?;
    let object = object.ok_or_else(|| {
        Problem::new(
            format!("there is no {shown}"),
            "check its name with `kubectl get managed`, and -n",
        )
    })?;
    id_of(&object).map_err(|(cause, remedy)| Problem::new(format!("{shown} {cause}"), remedy))
}

/// Fails with a cause and a remedy unless Crossplane has made the resource and would leave it.
fn id_of(object: &DynamicObject) -> Result<String, (&'static str, &'static str)> {
    let name = labels::annotation(&object.metadata, EXTERNAL_NAME).filter(|it| !it.is_empty());
    let name = name.ok_or((
        "has no external name",
        "name a managed resource that Crossplane has created, and not a composite or a claim",
    ))?;
    let spec = &object.data["spec"];
    // Crossplane ignores `deletionPolicy` once the policies are other than the default.
    let would_delete = match spec["managementPolicies"].as_array() {
        Some(policies) if policies.iter().all(|it| it != "*") => {
            policies.iter().any(|it| it == "Delete")
        }
        _ => spec["deletionPolicy"] != "Orphan",
    };
    if would_delete {
        return Err((
            "would destroy its resource when it is deleted, so nothing was imported",
            "give it `managementPolicies: [Observe]` or `deletionPolicy: Orphan` first",
        ));
    }
    Ok(name.to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_a_resource_that_crossplane_would_leave_is_imported() {
        let is_imported = |spec: Value| {
            let object = json!({"metadata": {"annotations": {EXTERNAL_NAME: "b"}}, "spec": spec});
            id_of(&serde_json::from_value(object).unwrap()).is_ok()
        };
        assert!(is_imported(
            json!({"deletionPolicy": "Orphan", "managementPolicies": ["*"]})
        ));
        assert!(is_imported(
            json!({"deletionPolicy": "Delete", "managementPolicies": ["Observe"]})
        ));
        assert!(!is_imported(json!({})));
        assert!(!is_imported(json!({"managementPolicies": ["*"]})));
        assert!(!is_imported(
            json!({"deletionPolicy": "Orphan", "managementPolicies": ["Observe", "Delete"]})
        ));
    }
}
