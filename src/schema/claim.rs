//! The compiled schema of a claim kind. `compile.rs` and `existing.rs` create one.

use kube::core::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

use super::apiextensions::CustomResourceColumnDefinition;
use super::field::{self, Choice};
use super::names::Names;
use super::renames::Reading;
use super::spec::Spec;
use super::{admission, defaults, props};
use crate::base::fault::{Fault, FieldPath, Problem};
use crate::expr::Step;

/// The checked and compiled form of a Composition's `spec.claim`.
#[derive(Debug)]
pub struct ClaimSchema {
    pub(super) names: Names,
    pub(super) spec: Spec,
    /// The schema of a whole claim, including its `status`.
    pub(super) root: props::Schema,
    pub(super) columns: Vec<CustomResourceColumnDefinition>,
    /// The warning that the API server sends to clients, if the kind is deprecated.
    pub(super) deprecation: Option<String>,
    pub(super) warnings: Vec<Fault>,
    pub(super) owner: CrdOwner,
}

/// Who manages the CRD of a claim kind.
#[derive(Clone, Debug, PartialEq)]
pub enum CrdOwner {
    Claimform,
    /// We never edit this CRD, and its schema decides what we may write in a claim's status.
    AnotherTeam {
        has_status_subresource: bool,
    },
}

impl ClaimSchema {
    /// Returns the warnings about the schema. They name what the API server may still reject, and
    /// what [`Self::admit`] cannot check offline.
    pub fn warnings(&self) -> &[Fault] {
        &self.warnings
    }

    /// Returns the name of the CRD, which is `PLURAL.GROUP`.
    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.names.plural, self.names.group)
    }

    /// Returns the description of the claim kind that the Kubernetes client needs.
    pub fn resource(&self) -> ApiResource {
        let Names {
            group,
            version,
            kind,
            plural,
            ..
        } = &self.names;
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
    }

    /// Returns the API version of the claim kind, without its group.
    pub fn version(&self) -> &str {
        &self.names.version
    }

    /// Returns whether the claims are in no namespace.
    pub fn is_cluster_scoped(&self) -> bool {
        self.names.scope == crate::api::ClaimScope::Cluster
    }

    /// Returns whether the CRD has a status subresource. A CRD of ours always does.
    pub(super) fn has_status_subresource(&self) -> bool {
        match self.owner {
            CrdOwner::Claimform => true,
            CrdOwner::AnotherTeam {
                has_status_subresource,
            } => has_status_subresource,
        }
    }

    /// Returns `claim` with its defaults filled in, or else all its faults. It does offline what
    /// the API server does on a create with strict field validation.
    pub fn admit(&self, claim: &Value) -> Result<Value, Vec<Fault>> {
        let mut admitted = admission::Resource {
            api_version: format!("{}/{}", self.names.group, self.names.version),
            kind: &self.names.kind,
            schema: &self.root,
            validator: &self.spec.validator,
            has_status_subresource: self.has_status_subresource(),
        }
        .admit(claim)?;
        if self.is_cluster_scoped()
            && let Some(metadata) = admitted["metadata"].as_object_mut()
        {
            metadata.remove("namespace");
        }
        let reading = self.read(admitted.get("spec")).1;
        let faults = [reading.faults, reading.refusals].concat();
        if faults.is_empty() {
            Ok(admitted)
        } else {
            Err(faults)
        }
    }

    /// Returns a stored claim's `spec` as templates see it under this schema. The result is always
    /// an object. It has the schema's defaults, and lacks the fields that are no longer used.
    ///
    /// It must not be rendered if [`Self::unreadable_fields`] finds any.
    pub fn current_spec(&self, stored: Option<&Value>) -> Value {
        self.read(stored).0
    }

    /// Returns [`Self::current_spec`], and what was found about the renamed fields on the way.
    pub(super) fn read(&self, stored: Option<&Value>) -> (Value, Reading) {
        let schema = &self.spec.schema;
        let stored = stored.filter(|spec| spec.is_object());
        let mut spec = stored
            .or(props::default(schema))
            .cloned()
            .unwrap_or_else(|| json!({}));
        let renames = self.spec.renames.as_ref();
        let reading = renames.map(|it| it.read(&mut spec)).unwrap_or_default();
        defaults::prune(schema, &mut spec, &FieldPath::default(), &mut Vec::new());
        // The API server has already accepted these defaults, so they need no limit.
        defaults::Filler::unlimited().fill(schema, &mut spec);
        (spec, reading)
    }

    /// Returns how freely a claim's author can choose the value at `steps` below `spec`. Fails if
    /// the schema has no such field.
    pub fn field(&self, steps: &[Step]) -> Result<Choice, Problem> {
        field::choice(&self.spec.schema, steps, "spec")
    }
}
