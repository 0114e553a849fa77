//! Questions about the cluster's CRDs.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition as Crd, CustomResourceDefinitionCondition,
};
use kube::core::ApiResource;

use crate::api;
use crate::engine::how_to_install;

/// Returns a message that names each of these kinds and what to install for it, or `None` if there
/// are none.
pub fn missing_crds(absent: &[ApiResource]) -> Option<String> {
    let lines = absent.iter().map(|kind| {
        let remedy = if kind.group == api::GROUP {
            "apply the output of `claimform crds`".to_owned()
        } else {
            how_to_install(kind)
        };
        format!(
            "the cluster has no CRD for {} ({}), so {remedy}",
            kind.kind, kind.api_version
        )
    });
    (!absent.is_empty()).then(|| lines.collect::<Vec<_>>().join("; "))
}

/// Returns whether the API server serves the CRD's kind.
pub fn is_established(crd: &Crd) -> bool {
    crd_condition(crd, "Established").is_some_and(|it| it.status == "True")
}

/// Returns the CRD's condition of this type.
pub fn crd_condition<'c>(
    crd: &'c Crd,
    type_: &str,
) -> Option<&'c CustomResourceDefinitionCondition> {
    let conditions = crd.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|it| it.type_ == type_)
}
