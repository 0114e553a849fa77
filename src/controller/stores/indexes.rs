//! Says how each shared kind is held in its cache, and under which index keys it is found.

use std::sync::{Arc, LazyLock};

use k8s_openapi::api::core::v1::{Namespace, Secret};
use k8s_openapi::api::rbac::v1::ClusterRole;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::ResourceExt;
use kube::core::{DynamicObject, ObjectMeta};
use serde::Deserialize;

use super::kinds::GroupKind;
use crate::api::{
    ClaimImport, ClaimRecord, Composition, CompositionRevision, ModulePackage, PlanApproval,
    PreviewPhase, labels,
};
use crate::base::identity::{ClaimKey, hash};
use crate::catalog::has_failed_to_move;
use crate::controller::runtime::cache::{Cached, Stored};
use crate::controller::runtime::compressed::{Compressed, Compressor};
use crate::engine::{Activity, RunnerPod, Source, Terraform, adopter, shared_state_key};

/// The index key of the records that have failed to move to a revision.
pub const FAILED_TO_MOVE: &str = "failed-to-move";
/// The index key of the `Terraform` objects that are being checked for drift.
pub const CHECKING: &str = "activity/checking";
/// The index key of those that have any other run under way or queued.
pub const RUNNING: &str = "activity/running";

/// Returns the index key of a Composition's records.
pub fn served_by(composition: &str) -> String {
    format!("composition/{composition}")
}

/// Returns the index key of the `Terraform` objects that point at a source.
pub fn running(source: &str) -> String {
    format!("source/{source}")
}

/// Returns the index key of the records of the claims that read a claim.
pub fn reading(claim: &impl std::fmt::Display) -> String {
    format!("reads/{claim}")
}

/// Returns the index key of a claim's record, if that is not named after the claim.
pub fn held_by(claim: &ClaimKey) -> String {
    format!("claim/{claim}")
}

/// Returns the index key of the records that have been moved away from a claim, or are about to be.
pub fn moved_from(claim: &impl std::fmt::Display) -> String {
    format!("former/{claim}")
}

/// Returns an index key for each Terraform state that the record's stages may write.
pub fn state_keys(record: &ClaimRecord) -> Vec<String> {
    let stages = record.spec.stages.iter().filter(|it| !it.observe_only);
    let keys = stages.filter_map(|it| shared_state_key(&it.namespace, &it.object, &it.state));
    keys.map(|key| hash(&[&key])).collect()
}

/// Returns what an approval names, as a claim in the approval's own namespace.
pub fn approved_claim(approval: &PlanApproval) -> ClaimKey {
    let claim = &approval.spec.claim_ref;
    let group = claim.api_version.split('/').next().unwrap_or_default();
    ClaimKey {
        group: group.to_owned(),
        kind: claim.kind.clone(),
        namespace: approval.namespace().unwrap_or_default(),
        name: claim.name.clone(),
    }
}

fn claim_id(meta: &ObjectMeta) -> Vec<String> {
    Vec::from_iter(labels::label(meta, labels::CLAIM_ID).map(str::to_owned))
}

/// Implements [`Cached`] for kinds that serde parses: `KIND as STORED_FORM => INDEX_KEYS`.
macro_rules! cached {
    ($($kind:ty as $stored:ty => $index_keys:expr,)*) => {$(
        impl Cached for $kind {
            type Stored = $stored;

            fn read(object: DynamicObject, _: Option<&Self>) -> serde_json::Result<Self> {
                serde_json::from_value(serde_json::to_value(object)?)
            }

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn index_keys(&self) -> Vec<String> {
                let index_keys: fn(&Self) -> Vec<String> = $index_keys;
                index_keys(self)
            }
        }
    )*};
}

cached! {
    Composition as Arc<Self> => |it| vec![GroupKind::of_composition(it).0],
    CompositionRevision as Arc<Self> => |it| vec![it.spec.composition.clone()],
    ModulePackage as Arc<Self> => |_| Vec::new(),
    Crd as Arc<Self> => |it| vec![GroupKind::of_crd(it).0],
    ClusterRole as Arc<Self> => |_| Vec::new(),
    Namespace as Arc<Self> => |_| Vec::new(),
    DynamicObject as Arc<Self> => |_| Vec::new(),
    PlanApproval as Arc<Self> => |it| vec![approved_claim(it).to_string()],
    ClaimImport as Arc<Self> => |it| vec![it.spec.claim.key().to_string()],
    Secret as Compressed => |it| claim_id(&it.metadata),
}

impl Stored<Secret> for Compressed {
    fn pack(secret: &Arc<Secret>) -> serde_json::Result<Self> {
        static SECRETS: Compressor = Compressor::new();
        SECRETS.compress(&**secret)
    }

    fn unpack(&self) -> Option<Arc<Secret>> {
        self.parse().ok().map(Arc::new)
    }
}

impl Cached for ClaimRecord {
    type Stored = Arc<Self>;

    /// Leaves out the labels if they only name the Composition, which every write of a record does
    /// again. A map of one label takes as much memory as the rest of the record's metadata.
    fn read(mut object: DynamicObject, _: Option<&Self>) -> serde_json::Result<Self> {
        let all_labels = &mut object.metadata.labels;
        all_labels.take_if(|it| it.keys().eq([labels::COMPOSITION]));
        serde_json::from_value(serde_json::to_value(object)?)
    }

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn index_keys(&self) -> Vec<String> {
        let mut keys = state_keys(self);
        keys.push(served_by(&self.spec.composition));
        keys.extend(self.spec.claims_read.iter().map(reading));
        keys.extend(
            self.spec
                .named_after
                .iter()
                .map(|_| held_by(&self.claim_key())),
        );
        keys.extend(self.spec.former_claims.iter().map(moved_from));
        keys.extend(
            self.spec
                .moving_to
                .iter()
                .map(|_| moved_from(&self.claim_key())),
        );
        keys.extend(has_failed_to_move(&self.spec).then(|| FAILED_TO_MOVE.to_owned()));
        keys
    }
}

impl Cached for Terraform {
    /// Its metadata compressed, and the rest.
    type Stored = (Compressed, Self);

    fn read(object: DynamicObject, earlier: Option<&Self>) -> serde_json::Result<Self> {
        Ok(Self::read(object, earlier))
    }

    fn metadata(&self) -> &ObjectMeta {
        &self.meta
    }

    fn index_keys(&self) -> Vec<String> {
        let mut keys = claim_id(&self.meta);
        keys.extend(adopter(&self.meta).map(|(claim, _)| claim.to_string()));
        keys.push(running(&self.source));
        match self.activity() {
            Activity::Checking { .. } => keys.push(CHECKING.to_owned()),
            Activity::Running { .. } => keys.push(RUNNING.to_owned()),
            Activity::Idle => {}
        }
        keys
    }
}

impl Stored<Terraform> for (Compressed, Terraform) {
    fn pack(terraform: &Arc<Terraform>) -> serde_json::Result<Self> {
        static NO_METADATA: LazyLock<Arc<ObjectMeta>> = LazyLock::new(Arc::default);
        static METADATA: Compressor = Compressor::new();
        let mut rest = Terraform::clone(terraform);
        rest.meta = Arc::clone(&NO_METADATA);
        Ok((METADATA.compress(&*terraform.meta)?, rest))
    }

    fn unpack(&self) -> Option<Arc<Terraform>> {
        let (meta, mut terraform) = (&self.0, self.1.clone());
        terraform.meta = Arc::new(meta.parse().ok()?);
        Some(Arc::new(terraform))
    }
}

impl Cached for Source {
    type Stored = Arc<Self>;

    fn read(object: DynamicObject, _: Option<&Self>) -> serde_json::Result<Self> {
        Ok(Self::read(object))
    }

    fn metadata(&self) -> &ObjectMeta {
        &self.meta
    }

    fn index_keys(&self) -> Vec<String> {
        self.meta.name.iter().cloned().collect()
    }
}

impl Cached for RunnerPod {
    type Stored = Arc<Self>;

    fn read(object: DynamicObject, _: Option<&Self>) -> serde_json::Result<Self> {
        Ok(Self::read(object))
    }

    fn metadata(&self) -> &ObjectMeta {
        &self.meta
    }
}

/// A `Preview` or a `ClusterPreview`, without the objects in it.
pub struct CachedPreview {
    pub meta: ObjectMeta,
    /// No more plans will be made for it.
    pub is_over: bool,
}

impl Cached for CachedPreview {
    type Stored = Arc<Self>;

    fn read(object: DynamicObject, _: Option<&Self>) -> serde_json::Result<Self> {
        let phase = PreviewPhase::deserialize(&object.data["status"]["phase"]).unwrap_or_default();
        Ok(Self {
            meta: ObjectMeta {
                labels: None,
                annotations: None,
                ..object.metadata
            },
            is_over: phase != PreviewPhase::Planning,
        })
    }

    fn metadata(&self) -> &ObjectMeta {
        &self.meta
    }
}
