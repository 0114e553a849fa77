//! The keys by which decisions name objects.

use std::fmt;

use kube::core::ObjectMeta;

use crate::api::{Engine, RecordedStage};

/// A kind of object that the controller reads or writes.
///
/// Live reads are made in this order. A `Terraform` object comes before Secrets, so that its
/// outputs are at least as new as the status that says that they were written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Claim,
    Namespace,
    ClaimRecord,
    /// The object that runs one stage on this engine.
    Terraform(Engine),
    /// The last plan of the `Terraform` object of the same name. It is only read.
    Plan(Engine),
    /// The values in that plan, which no cache holds.
    PlanDetails(Engine),
    PlanApproval,
    ClaimImport,
    /// The object from which the engine fetches a package.
    Source,
    Secret,
    Pod,
    ConfigMap,
    ServiceAccount,
    Composition,
    CompositionRevision,
    ModulePackage,
    Crd,
    ClusterRole,
}

/// Identifies one object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub kind: Kind,
    /// Empty for a cluster-scoped kind.
    pub namespace: String,
    pub name: String,
}

impl Kind {
    /// Returns the key of the object of this kind with this name.
    pub fn key(self, namespace: &str, name: &str) -> Key {
        Key {
            kind: self,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    /// Returns the key of the object of this kind with this metadata.
    pub fn key_of(self, meta: &ObjectMeta) -> Key {
        self.key(
            meta.namespace.as_deref().unwrap_or_default(),
            meta.name.as_deref().unwrap_or_default(),
        )
    }
}

impl RecordedStage {
    /// Returns the key of the stage's `Terraform` object.
    pub fn key(&self) -> Key {
        Kind::Terraform(self.engine).key(&self.namespace, &self.object)
    }
}

impl fmt::Display for Kind {
    /// Writes its name, without any engine.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Terraform(_) => f.write_str("Terraform"),
            kind => write!(f, "{kind:?}"),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Claim => f.write_str("claim")?,
            Kind::Source => f.write_str("OCIRepository")?,
            Kind::Crd => f.write_str("CustomResourceDefinition")?,
            kind => write!(f, "{kind}")?,
        }
        match self.namespace.as_str() {
            "" => write!(f, " {}", self.name),
            namespace => write!(f, " {namespace}/{}", self.name),
        }
    }
}
