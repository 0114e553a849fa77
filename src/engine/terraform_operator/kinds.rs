//! The kind of terraform-operator's that we write.

use kube::core::{ApiResource, GroupVersionKind};

/// Holds a deleted object until its destroy or its apply has ended. The operator's own finalizer is
/// never used, because a retry label can make the operator remove it with nothing destroyed.
pub const FINALIZER: &str = "claimform.dev/tasks";

/// Returns the kind of the object that runs one stage.
pub fn terraform_resource() -> ApiResource {
    let kind = GroupVersionKind::gvk("tf.galleybytes.com", "v1beta1", "Terraform");
    ApiResource::from_gvk_with_plural(&kind, "terraforms")
}
