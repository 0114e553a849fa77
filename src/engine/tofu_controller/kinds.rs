//! The kinds of tofu-controller and Flux that we write.

use kube::core::{ApiResource, GroupVersionKind};

/// tofu-controller's own finalizer. An object that lacks it goes without destroying anything.
pub const FINALIZER: &str = "finalizers.tf.contrib.fluxcd.io";

/// Returns the kind of the object that runs one stage.
pub fn terraform_resource() -> ApiResource {
    let kind = GroupVersionKind::gvk("infra.contrib.fluxcd.io", "v1alpha2", "Terraform");
    ApiResource::from_gvk_with_plural(&kind, "terraforms")
}

/// Returns the kind of the object that fetches one package.
pub fn source_resource() -> ApiResource {
    let kind = GroupVersionKind::gvk("source.toolkit.fluxcd.io", "v1", "OCIRepository");
    ApiResource::from_gvk_with_plural(&kind, "ocirepositories")
}
