//! The objects that would be applied to the cluster.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use kube::core::DynamicObject;
use serde_json::json;

use super::platform::{Kind, Platform, kind_of};
use crate::api::{Composition, ModulePackage, labels};
use crate::base::fault::{Fault, FieldPath, Problem};
use crate::base::identity::ClaimKey;
use crate::catalog::{package_names, revisions};

const IMMUTABLE_PACKAGE_FIELDS: [&str; 4] = ["digest", "modules", "varFiles", "providers"];

/// The objects to apply, already defaulted and validated.
#[derive(Default)]
pub struct Proposal {
    pub compositions: BTreeMap<String, Composition>,
    pub packages: BTreeMap<String, ModulePackage>,
    pub claims: BTreeMap<ClaimKey, DynamicObject>,
}

impl Proposal {
    /// Adds a package. Returns a fault for each immutable field that differs from the cluster's.
    pub fn add_package(&mut self, package: ModulePackage, current: &Platform) -> Vec<Fault> {
        let mut faults = Vec::new();
        if let Some(stored) = current.packages.get(&package.name_any()) {
            let (before, after) = (json!(stored.spec), json!(package.spec));
            for field in IMMUTABLE_PACKAGE_FIELDS {
                if before[field] != after[field] {
                    faults.push(immutable(&format!("spec.{field}"), "ModulePackage"));
                }
            }
        }
        self.packages.insert(package.name_any(), package);
        faults
    }

    /// Adds a Composition. Returns a fault if the cluster's one of that name serves another kind.
    pub fn add_composition(
        &mut self,
        mut composition: Composition,
        current: &Platform,
    ) -> Vec<Fault> {
        let name = composition.name_any();
        let stored = current.compositions.get(&name).map(|it| &it.composition);
        let mut faults = Vec::new();
        let fixed = |it: &Composition| (kind_of(it), it.spec.claim.is_cluster_scoped());
        if stored.is_some_and(|stored| fixed(stored) != fixed(&composition)) {
            faults.push(immutable("spec.claim", "Composition"));
        }
        // The oldest Composition of a kind owns its CRD.
        composition.metadata.creation_timestamp = stored.and_then(ResourceExt::creation_timestamp);
        self.compositions.insert(name, composition);
        faults
    }

    /// Returns whether there is nothing to apply.
    pub fn is_empty(&self) -> bool {
        self.compositions.is_empty() && self.packages.is_empty() && self.claims.is_empty()
    }

    /// Returns whether a Composition serves the kind, in the cluster or in the proposal.
    pub fn is_claim_kind(&self, kind: &Kind, current: &Platform) -> bool {
        let mut proposed = self.compositions.values();
        proposed.any(|it| kind_of(it) == *kind) || !current.serving(kind).is_empty()
    }

    /// Returns the kinds in which the proposed Compositions and packages may change any claim.
    pub fn affected_kinds(&self, current: &Platform) -> BTreeSet<Kind> {
        let uses_a_package = |composition: &Composition| {
            package_names(composition).any(|name| self.packages.contains_key(name))
        };
        // A revision in use may name a package that its Composition no longer names.
        let mut earlier_users = BTreeSet::new();
        for revision in current.revisions.values() {
            if revisions::restore(revision).is_ok_and(|restored| uses_a_package(&restored)) {
                earlier_users.insert(&revision.spec.composition);
            }
        }
        let mut kinds: BTreeSet<Kind> = self.compositions.values().map(kind_of).collect();
        for (name, entry) in &current.compositions {
            if earlier_users.contains(name) || uses_a_package(&entry.composition) {
                kinds.insert(kind_of(&entry.composition));
            }
        }
        kinds
    }

    /// Returns the platform as it would be after the Compositions and packages were applied.
    pub fn applied_to(&self, current: &Platform) -> Platform {
        current.with(self.compositions.values(), self.packages.values())
    }
}

fn immutable(field: &str, kind: &str) -> Fault {
    let problem = Problem::new(
        format!("the cluster's {kind} of this name differs here in what cannot change"),
        format!("make another {kind}"),
    );
    problem.at(&FieldPath::dotted(field))
}

/// Returns the claim as it would be after an apply. That keeps the labels and annotations that others
/// have set, and removes those that only the last manifest had. The field manager that has set the
/// `spec` counts as having applied that manifest.
pub fn applied_over(given: &DynamicObject, stored: Option<&DynamicObject>) -> DynamicObject {
    let mut applied = stored.unwrap_or(given).clone();
    let managers = applied.metadata.managed_fields.take().unwrap_or_default();
    let managed = managers
        .iter()
        .filter_map(|it| Some(&it.fields_v1.as_ref()?.0));
    let is_kept = |field: &str, key: &str| {
        let mut owners = (managed.clone())
            .filter(|it| !it["f:metadata"][field][format!("f:{key}")].is_null())
            .peekable();
        owners.peek().is_none()
            || owners.any(|it| it["f:spec"].is_null())
            || labels::is_added_by_a_tool(key)
    };
    applied
        .labels_mut()
        .retain(|key, _| is_kept("f:labels", key));
    (applied.annotations_mut()).retain(|key, _| is_kept("f:annotations", key));
    applied.labels_mut().extend(given.labels().clone());
    applied
        .annotations_mut()
        .extend(given.annotations().clone());
    applied.data.clone_from(&given.data);
    applied
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn an_apply_removes_only_the_labels_that_its_last_manifest_had() {
        let claim = |metadata: Value| {
            serde_json::from_value::<DynamicObject>(json!({"metadata": metadata})).unwrap()
        };
        let by_helm = json!({"f:tier": {}, "f:app.kubernetes.io/managed-by": {}});
        let stored = claim(json!({
            "labels": {"tier": "prod", "by-hand": "1", "app.kubernetes.io/managed-by": "Helm"},
            "managedFields": [
                {"fieldsV1": {"f:spec": {}, "f:metadata": {"f:labels": by_helm}}},
                {"fieldsV1": {"f:metadata": {"f:labels": {"f:by-hand": {}}}}},
            ],
        }));
        let applied = applied_over(&claim(json!({"labels": {"new": "1"}})), Some(&stored));
        let keys: Vec<_> = applied.labels().keys().collect();
        assert_eq!(keys, ["app.kubernetes.io/managed-by", "by-hand", "new"]);
    }
}
