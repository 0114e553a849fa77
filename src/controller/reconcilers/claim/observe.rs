//! Gathers what a step needs to know about one claim from the caches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::ResourceExt;
use kube::core::{DynamicObject, ObjectMeta};

use super::records::Records;
use crate::api::{ClaimRecord, labels};
use crate::base::identity::{ClaimKey, source_object};
use crate::catalog::Selection;
use crate::controller::runtime::cache::Cached;
use crate::controller::runtime::wire::{TooDeep, is_whole};
use crate::controller::stores::indexes::reading;
use crate::controller::stores::{Cluster, Stores};
use crate::lifecycle::{LastClaim, LiveRead, Observed, Readers, find_readers};
use crate::objects::{Key, Kind};

/// Returns a claim that has gone, as its record has it, unless that record is at rest.
pub fn from_record(cluster: &Cluster, record: &ClaimRecord) -> Option<Observed> {
    let last = LastClaim::of(record)?;
    let mut observed = from_caches(cluster, &record.claim_key(), last.claim);
    (observed.is_gone, observed.namespace) = (true, Some(Arc::new(last.namespace)));
    observed.record.as_ref()?;
    Some(with_approvals(&cluster.stores, observed))
}

/// Returns the claim with its objects as the caches have them.
pub fn from_caches(cluster: &Cluster, key: &ClaimKey, claim: DynamicObject) -> Observed {
    let (stores, claim_key) = (&cluster.stores, key.to_string());
    let records = Records::cached(cluster, key, &claim.metadata);
    let identity = records.identity;
    // Ours come last, so that they win over a stale view of an object that was just adopted.
    let mut terraforms = stores.unmanaged.indexed(&claim_key);
    terraforms.extend(stores.terraforms.indexed(identity.id()));
    let pods = terraforms.iter().filter_map(|terraform| {
        let pod = terraform.pod_key()?;
        stores.pods.get(&pod.namespace, &pod.name)
    });
    let mut observed = Observed {
        pods: by_key(Kind::Pod, pods),
        prerequisites: BTreeMap::new(),
        plan_details: BTreeMap::new(),
        published: Vec::new(),
        engines: Arc::clone(&cluster.engines),
        unlists_states: cluster.unlists_states,
        is_foreign: false,
        is_gone: false,
        controller_namespace: Arc::clone(&cluster.namespace),
        unreadable: unreadable(&claim),
        selection: Selection::default(),
        selected: None,
        namespace: match key.namespace.as_str() {
            "" => Some(Arc::default()),
            name => stores.namespaces.get("", name),
        },
        record: records.record,
        predecessor: records.predecessor,
        successor: records.successor,
        is_asked_for: (stores.kind_of(key))
            .is_some_and(|it| !it.cache.indexed(&key.path()).is_empty()),
        imports: by_key(Kind::ClaimImport, stores.imports.indexed(&claim_key)),
        terraforms: terraforms.into_iter().map(|it| (it.key(), it)).collect(),
        approvals: BTreeMap::new(),
        secrets: by_key(Kind::Secret, stores.secrets.indexed(identity.id())),
        sources: BTreeMap::new(),
        packages: BTreeMap::new(),
        objects: BTreeMap::new(),
        readers: Readers::new(),
        absent_kinds: stores.absent_kinds(),
        live: LiveRead::default(),
        drift_turn: None,
        last_write_error: None,
        claim: Arc::new(claim),
        identity,
    };
    observed.readers = readers(cluster, &observed);
    with_approvals(stores, observed)
}

fn with_approvals(stores: &Stores, mut observed: Observed) -> Observed {
    let approvals = stores
        .approvals
        .indexed(&observed.approval_target().to_string());
    observed.approvals = by_key(Kind::PlanApproval, approvals);
    observed
}

/// Returns why the claim could not be read whole, if it could not.
pub fn unreadable(claim: &DynamicObject) -> Option<String> {
    (!is_whole(claim)).then(|| TooDeep.to_string())
}

/// Returns the claim's readers, which only a deleted claim needs to know.
pub fn readers(cluster: &Cluster, observed: &Observed) -> Readers {
    if !observed.is_deleted() {
        return Readers::new();
    }
    let former = observed.record.iter().flat_map(|it| &it.spec.former_claims);
    let former = former.filter_map(|it| ClaimKey::parse(it));
    // A name that another claim has taken since is that one's.
    let former = former
        .filter(|it| cluster.record_of(it).is_none())
        .collect();
    let reading = |claim: &ClaimKey| cluster.stores.records.indexed(&reading(claim));
    find_readers(observed.identity.claim(), former, reading)
}

/// Adds the packages that the record names, and the sources of those and of the selected revision.
pub fn with_packages(stores: &Stores, mut observed: Observed) -> Observed {
    let recorded = observed.record.iter().flat_map(|it| &it.spec.stages);
    let packages = recorded.filter_map(|stage| stores.packages.get("", &stage.package));
    observed.packages = packages.map(|it| (it.name_any(), it)).collect();
    let blueprint = observed.selected.iter().flat_map(|it| &it.blueprint);
    let selected = blueprint
        .flat_map(|it| it.stages())
        .map(|(_, code)| &code.package);
    let names: BTreeSet<_> = selected
        .chain(observed.packages.values())
        .map(|package| source_object(&package.name_any(), &package.spec.digest))
        .collect();
    let mut cached = by_key(
        Kind::Source,
        names.iter().flat_map(|it| stores.sources.indexed(it)),
    );
    // A source that has been read live must not go back to an older copy.
    cached.retain(|key, _| !observed.live.keys.contains(key));
    observed.sources.extend(cached);
    observed
}

/// Returns the objects by their keys.
pub fn by_key<T: Cached>(
    kind: Kind,
    objects: impl IntoIterator<Item = Arc<T>>,
) -> BTreeMap<Key, Arc<T>> {
    let objects = objects.into_iter();
    objects.map(|it| (kind.key_of(it.metadata()), it)).collect()
}

/// Returns whether a deleted claim stays only for other controllers' finalizers.
pub fn is_released(claim: &ObjectMeta) -> bool {
    claim.deletion_timestamp.is_some() && !labels::has_finalizer(claim, labels::FINALIZER)
}
