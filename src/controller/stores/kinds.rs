//! The claim kinds that are served, each with a cache of its claims.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta};
use parking_lot::Mutex;

use crate::api::{Composition, labels};
use crate::base::identity::ClaimKey;
use crate::catalog::KindCompositions;
use crate::controller::runtime::cache::{Cache, Cached};
use crate::controller::runtime::compressed::{Compressed, Compressor};
use crate::lifecycle::moved_from;

/// Names a kind in all of its versions, as `GROUP/KIND`. It is the index key of the kind's CRDs
/// and Compositions. A dot would not do as the separator, since a faulty Composition's kind may
/// contain one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupKind(pub String);

impl GroupKind {
    /// Returns the name `KIND.GROUP`.
    pub fn new(group: &str, kind: &str) -> Self {
        Self(format!("{group}/{kind}"))
    }

    /// Returns the kind that a CRD declares.
    pub fn of_crd(crd: &Crd) -> Self {
        Self::new(&crd.spec.group, &crd.spec.names.kind)
    }

    /// Returns the kind that a Composition serves.
    pub fn of_composition(composition: &Composition) -> Self {
        Self::new(composition.spec.claim.group(), &composition.spec.claim.kind)
    }
}

/// Returns the CRD's resource in `api_version` if that is served, or else in the stored version.
pub fn served_resource(crd: &Crd, api_version: Option<&str>) -> Option<ApiResource> {
    let given = api_version.and_then(|given| Some(given.split_once('/')?.1));
    let served = crd.spec.versions.iter().filter(|version| version.served);
    let version = served.max_by_key(|it| (Some(&*it.name) == given, it.storage))?;
    let names = &crd.spec.names;
    let gvk = GroupVersionKind::gvk(&crd.spec.group, &version.name, &names.kind);
    Some(ApiResource::from_gvk_with_plural(&gvk, &names.plural))
}

/// One claim kind that is being watched.
pub struct ClaimKind {
    pub name: GroupKind,
    pub crd_uid: Option<String>,
    pub is_cluster_scoped: bool,
    pub cache: Cache<CachedClaim>,
    /// The first list has finished, so a claim that the cache lacks is unlikely to exist.
    pub is_listed: AtomicBool,
    pub compositions: Mutex<Arc<KindCompositions>>,
}

impl ClaimKind {
    /// Returns a kind with an empty cache.
    pub fn new(resource: ApiResource, crd: &Crd, compositions: Arc<KindCompositions>) -> Self {
        Self {
            name: GroupKind::new(&resource.group, &resource.kind),
            crd_uid: crd.metadata.uid.clone(),
            is_cluster_scoped: crd.spec.scope == "Cluster",
            cache: Cache::new(resource),
            is_listed: AtomicBool::new(false),
            compositions: Mutex::new(compositions),
        }
    }

    /// Returns the key of the claim of this kind with this metadata.
    pub fn key(&self, meta: &ObjectMeta) -> ClaimKey {
        ClaimKey {
            group: self.cache.resource.group.clone(),
            kind: self.cache.resource.kind.clone(),
            namespace: meta.namespace.clone().unwrap_or_default(),
            name: meta.name.clone().unwrap_or_default(),
        }
    }
}

/// A claim as it is cached.
pub struct CachedClaim {
    /// Only the fields that are read from many claims at once.
    pub meta: ObjectMeta,
    /// A hash of what a person can edit. None of the controller's writes changes it.
    pub edit_hash: u64,
    /// The claim in the same namespace that it asks to take over.
    moved_from: Option<Box<str>>,
    /// The whole object.
    pub json: Compressed,
}

impl Cached for CachedClaim {
    type Stored = Arc<Self>;

    fn read(object: DynamicObject, _: Option<&Self>) -> serde_json::Result<Self> {
        static CLAIMS: Compressor = Compressor::new();
        let json = CLAIMS.compress(&object)?;
        let meta = object.metadata;
        let mut hasher = DefaultHasher::new();
        let is_deleted = meta.deletion_timestamp.is_some();
        (meta.generation, &meta.labels, is_deleted).hash(&mut hasher);
        let annotations = meta.annotations.iter().flatten();
        for annotation in annotations.filter(|(key, _)| *key != labels::HELD_AS) {
            annotation.hash(&mut hasher);
        }
        let key = ClaimKey {
            group: String::new(),
            kind: String::new(),
            namespace: meta.namespace.clone().unwrap_or_default(),
            name: String::new(),
        };
        let asked_for = moved_from(&key, &meta).filter(|it| it.namespace == key.namespace);
        Ok(Self {
            moved_from: asked_for.map(|it| it.path().into()),
            meta: ObjectMeta {
                namespace: meta.namespace,
                name: meta.name,
                uid: meta.uid,
                resource_version: meta.resource_version,
                deletion_timestamp: meta.deletion_timestamp,
                finalizers: meta.finalizers,
                ..ObjectMeta::default()
            },
            edit_hash: hasher.finish(),
            json,
        })
    }

    fn metadata(&self) -> &ObjectMeta {
        &self.meta
    }

    fn index_keys(&self) -> Vec<String> {
        self.moved_from.iter().map(ToString::to_string).collect()
    }
}
