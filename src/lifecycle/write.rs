//! The writes that a decision asks for. Each carries a precondition, so that one made from a stale
//! view fails rather than undoes something newer.

use std::fmt;

use kube::core::ObjectMeta;
use serde_json::{Value, json};

use crate::api::{json_object, labels};

/// Uncached reads go in this order. A `Terraform` precedes Secrets, because its outputs are at
/// least as new as any status read before them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Claim,
    ClaimRecord,
    Terraform,
    /// The last plan of the `Terraform` object of the same name. It is only read.
    Plan,
    PlanApproval,
    Source,
    Secret,
    Composition,
    CompositionRevision,
    ModulePackage,
    Crd,
    ClusterRole,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub kind: Kind,
    /// Empty for a cluster-scoped kind.
    pub namespace: String,
    pub name: String,
}

impl Kind {
    pub fn key(self, namespace: &str, name: &str) -> Key {
        Key {
            kind: self,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    pub fn key_of(self, meta: &ObjectMeta) -> Key {
        self.key(
            meta.namespace.as_deref().unwrap_or_default(),
            meta.name.as_deref().unwrap_or_default(),
        )
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Claim => f.write_str("claim")?,
            Kind::Source => f.write_str("OCIRepository")?,
            Kind::Crd => f.write_str("CustomResourceDefinition")?,
            kind => write!(f, "{kind:?}")?,
        }
        match self.namespace.as_str() {
            "" => write!(f, " {}", self.name),
            namespace => write!(f, " {namespace}/{}", self.name),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Create,
    Replace,
    MergePatch,
    ReplaceStatus,
    Delete,
}

/// It has no `Debug`, since its body may be a Secret.
#[derive(Clone)]
pub struct Write {
    pub key: Key,
    pub verb: Verb,
    /// Its `metadata.resourceVersion` and `metadata.uid` are the preconditions.
    pub body: Value,
    /// What we ask for, where the body also repeats what others have written.
    pub own_part: Option<Value>,
}

impl Write {
    pub fn create(key: Key, body: Value) -> Self {
        Self {
            key,
            verb: Verb::Create,
            body,
            own_part: None,
        }
    }

    /// Replaces everything but the metadata that others have added. Server-side apply would leave
    /// in place any field that someone added by hand, such as `destroy: true`.
    pub fn replace(kind: Kind, current: &ObjectMeta, mut body: Value) -> Self {
        let own_part = Some(body.clone());
        let wanted: ObjectMeta =
            serde_json::from_value(body["metadata"].take()).unwrap_or_default();
        let mut meta = current.clone();
        meta.labels
            .get_or_insert_default()
            .extend(wanted.labels.unwrap_or_default());
        meta.annotations
            .get_or_insert_default()
            .extend(wanted.annotations.unwrap_or_default());
        for finalizer in wanted.finalizers.iter().flatten() {
            meta.finalizers = Some(labels::finalizers_with(&meta, finalizer, true));
        }
        meta.owner_references = wanted.owner_references.or(meta.owner_references);
        body["metadata"] = json!(meta);
        Self {
            key: kind.key_of(current),
            verb: Verb::Replace,
            body,
            own_part,
        }
    }

    pub fn patch(kind: Kind, current: &ObjectMeta, mut body: Value) -> Self {
        body["metadata"]["resourceVersion"] = json!(current.resource_version);
        Self {
            key: kind.key_of(current),
            verb: Verb::MergePatch,
            body,
            own_part: None,
        }
    }

    /// Nothing if our finalizer is already as wanted.
    pub fn finalizer(kind: Kind, current: &ObjectMeta, wanted: bool) -> Option<Self> {
        let finalizers = labels::finalizers_with(current, labels::FINALIZER, wanted);
        (labels::has_finalizer(current, labels::FINALIZER) != wanted).then(|| {
            Self::patch(
                kind,
                current,
                json!({"metadata": {"finalizers": finalizers}}),
            )
        })
    }

    pub fn status(kind: Kind, current: &ObjectMeta, status: Value) -> Self {
        let metadata = json!({
            "name": current.name,
            "namespace": current.namespace,
            "uid": current.uid,
            "resourceVersion": current.resource_version,
        });
        Self {
            key: kind.key_of(current),
            verb: Verb::ReplaceStatus,
            body: json_object([("metadata", metadata), ("status", status)]),
            own_part: None,
        }
    }

    pub fn delete(kind: Kind, current: &ObjectMeta) -> Self {
        let metadata = json!({"uid": current.uid, "resourceVersion": current.resource_version});
        Self {
            key: kind.key_of(current),
            verb: Verb::Delete,
            body: json!({"metadata": metadata}),
            own_part: Some(Value::Null),
        }
    }

    /// Keeps only the UID as a precondition, for an object whose status is being written.
    pub fn whatever_its_version(mut self) -> Self {
        self.body["metadata"]["resourceVersion"] = Value::Null;
        self
    }

    pub fn builds_on_a_version(&self) -> bool {
        match self.verb {
            Verb::Create => false,
            Verb::Delete => self.body["metadata"]["resourceVersion"].is_string(),
            Verb::Replace | Verb::MergePatch | Verb::ReplaceStatus => true,
        }
    }

    /// Whether it keeps a claim from vanishing, or stops an object from running or destroying.
    pub fn is_protective(&self) -> bool {
        let (meta, spec) = (&self.body["metadata"], &self.body["spec"]);
        match (self.key.kind, self.verb) {
            (Kind::Claim, Verb::MergePatch) => (meta["finalizers"].as_array())
                .is_some_and(|all| all.iter().any(|it| it == labels::FINALIZER)),
            (Kind::Terraform, Verb::MergePatch) => {
                spec["suspend"] == true || spec["destroyResourcesOnDeletion"] == false
            }
            _ => false,
        }
    }

    pub fn is_claim_patch(&self) -> bool {
        (self.key.kind, self.verb) == (Kind::Claim, Verb::MergePatch)
    }

    pub fn is_claim_status(&self) -> bool {
        (self.key.kind, self.verb) == (Kind::Claim, Verb::ReplaceStatus)
    }

    /// Whether this makes a `Terraform` object for a state that nothing has used.
    pub fn is_first_run(&self) -> bool {
        self.verb == Verb::Create
            && self.body["metadata"]["annotations"][labels::FIRST_RUN_OF].is_string()
    }
}

/// Whether `meta` has every label and annotation of the manifest.
pub fn has_marks(meta: &ObjectMeta, manifest: &Value) -> bool {
    let has_all = |field: &str, get: for<'m> fn(&'m ObjectMeta, &str) -> Option<&'m str>| {
        let mut wanted = manifest["metadata"][field]
            .as_object()
            .into_iter()
            .flatten();
        wanted.all(|(key, value)| get(meta, key) == value.as_str())
    };
    has_all("labels", labels::label) && has_all("annotations", labels::annotation)
}
