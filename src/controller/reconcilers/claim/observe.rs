//! Gathers what a step needs to know about one claim, from the caches or from the API server.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::core::{ApiResource, DynamicObject, ObjectMeta};
use tokio::sync::{Mutex, MutexGuard};

use super::records::{Records, naming};
use crate::api::{ClaimRecord, labels};
use crate::base::identity::{ClaimKey, source_object};
use crate::catalog::Selection;
use crate::controller::runtime::cache::{Cache, Cached};
use crate::controller::runtime::error::Error;
use crate::controller::runtime::wire::{TooDeep, is_whole};
use crate::controller::stores::indexes::reading;
use crate::controller::stores::{Cluster, Stores};
use crate::engine::{Terraform, runner_pod_key};
use crate::lifecycle::{LastClaim, LiveRead, Observed, Readers, find_readers};
use crate::objects::{Key, Kind};
use crate::plan::{Details, Plan};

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
        let pod = runner_pod_key(&terraform.key());
        stores.pods.get(&pod.namespace, &pod.name)
    });
    let mut observed = Observed {
        pods: by_key(Kind::Pod, pods),
        prerequisites: BTreeMap::new(),
        plan_details: BTreeMap::new(),
        published: Vec::new(),
        wrapper_image: cluster.wrapper_image.clone(),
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
        terraforms: by_key(Kind::Terraform, terraforms),
        approvals: BTreeMap::new(),
        secrets: by_key(Kind::Secret, stores.secrets.indexed(identity.id())),
        sources: BTreeMap::new(),
        packages: BTreeMap::new(),
        objects: BTreeMap::new(),
        readers: Readers::new(),
        absent_kinds: stores.absent_kinds(),
        live: None,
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

fn unreadable(claim: &DynamicObject) -> Option<String> {
    (!is_whole(claim)).then(|| TooDeep.to_string())
}

/// Returns the claim's readers, which only a deleted claim needs to know.
fn readers(cluster: &Cluster, observed: &Observed) -> Readers {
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
    cached.retain(|key, _| {
        observed
            .live
            .as_ref()
            .is_none_or(|it| !it.keys.contains(key))
    });
    observed.sources.extend(cached);
    observed
}

fn by_key<T: Cached>(
    kind: Kind,
    objects: impl IntoIterator<Item = Arc<T>>,
) -> BTreeMap<Key, Arc<T>> {
    let objects = objects.into_iter();
    objects.map(|it| (kind.key_of(it.metadata()), it)).collect()
}

/// Reads the claim, its namespace, its record and these objects from the API server. Returns `None`
/// if the claim has gone, or if one that had gone is back or has nothing left to take down.
pub async fn read_live(
    cluster: &Cluster,
    resource: &ApiResource,
    mut observed: Observed,
    mut keys: BTreeSet<Key>,
) -> Result<Option<Observed>, Error> {
    let (stores, key) = (&cluster.stores, observed.identity.claim().clone());
    let claim = cluster
        .api
        .fetch(resource, &key.namespace, &key.name)
        .await?;
    let mut crd_is_deleted = false;
    match claim.map(DynamicObject::from) {
        Some(claim) if !observed.is_gone => {
            crd_is_deleted = is_deleted_with_its_crd(cluster, resource, &claim).await?;
            (observed.unreadable, observed.claim) = (unreadable(&claim), Arc::new(claim));
            if !key.namespace.is_empty() {
                observed.namespace = get(cluster, &stores.namespaces, "", &key.namespace).await?;
            }
        }
        claim if observed.is_gone && claim.as_ref().is_none_or(|it| is_released(&it.metadata)) => {}
        _ => return Ok(None),
    }
    let id = observed.identity.id();
    let records = Records::live(cluster, &key, &observed.claim.metadata, id).await?;
    if records.identity.id() != id {
        // The objects that were gathered under the old id are not this claim's.
        return Err(Error::Request(format!(
            "the record of {key} has just changed"
        )));
    }
    (observed.predecessor, observed.successor) = (records.predecessor, records.successor);
    let earlier = std::mem::replace(&mut observed.record, records.record);
    let last_claim = |record: &Arc<ClaimRecord>| {
        record
            .is_being_deleted()
            .then(|| record.spec.last_claim.clone())
    };
    if observed.is_gone
        && observed.record.as_ref().and_then(last_claim) != earlier.as_ref().and_then(last_claim)
    {
        return Ok(None);
    }
    observed.readers = readers(cluster, &observed);

    // All are read again, so that no outputs are older than the status that says they are written.
    keys.extend(observed.live.take().unwrap_or_default().keys);
    let mut composition = None;
    for key in &keys {
        match key.kind {
            Kind::Terraform => {
                refresh(cluster, &stores.terraforms, key, &mut observed.terraforms).await?;
            }
            Kind::Source => refresh(cluster, &stores.sources, key, &mut observed.sources).await?,
            Kind::Secret => refresh(cluster, &stores.secrets, key, &mut observed.secrets).await?,
            Kind::Pod => refresh(cluster, &stores.pods, key, &mut observed.pods).await?,
            Kind::PlanApproval => {
                refresh(cluster, &stores.approvals, key, &mut observed.approvals).await?;
            }
            Kind::ClaimImport if key.name.is_empty() => {
                let imports = naming(cluster, &stores.imports, observed.identity.claim()).await?;
                observed.imports = by_key(Kind::ClaimImport, imports);
            }
            Kind::ClaimImport => {
                refresh(cluster, &stores.imports, key, &mut observed.imports).await?;
            }
            Kind::Plan | Kind::PlanDetails => {
                let object = Kind::Terraform.key(&key.namespace, &key.name);
                let is_read = |plan: &Plan| {
                    key.kind == Kind::Plan || observed.plan_details.contains_key(&plan.id)
                };
                if let Some(terraform) = observed.terraforms.get(&object)
                    && !terraform.plan.get().is_some_and(is_read)
                {
                    let (plan, details) = read_plan(cluster, terraform).await?;
                    observed
                        .plan_details
                        .insert(plan.id.clone(), Arc::new(details));
                    terraform.plan.get_or_init(|| plan);
                }
            }
            Kind::Composition => {
                composition = get(cluster, &stores.compositions, "", &key.name).await?;
            }
            Kind::Claim
            | Kind::ClaimRecord
            | Kind::CompositionRevision
            | Kind::ModulePackage
            | Kind::ConfigMap
            | Kind::ServiceAccount
            | Kind::Crd
            | Kind::ClusterRole => {}
        }
    }
    observed.live = Some(LiveRead {
        keys,
        crd_is_deleted,
        composition,
    });
    Ok(Some(observed))
}

/// Returns whether a deleted claim stays only for other controllers' finalizers.
pub fn is_released(claim: &ObjectMeta) -> bool {
    claim.deletion_timestamp.is_some() && !labels::has_finalizer(claim, labels::FINALIZER)
}

/// Returns whether the claim is being deleted because its CRD is. The CRD is read after the claim,
/// so it is sure to show a deletion that the claim's came from.
async fn is_deleted_with_its_crd(
    cluster: &Cluster,
    resource: &ApiResource,
    claim: &DynamicObject,
) -> Result<bool, Error> {
    let claim = &claim.metadata;
    if claim.deletion_timestamp.is_none() {
        return Ok(false);
    }
    let name = format!("{}.{}", resource.plural, resource.group);
    let crd = cluster
        .api
        .get(&cluster.stores.crds.resource, "", &name)
        .await?;
    // A CRD that is removed by force leaves its claims in storage, to come back with the next one.
    Ok(crd.map(|crd| crd.metadata).is_none_or(|crd| {
        crd.deletion_timestamp.is_some()
            || (claim.creation_timestamp < crd.creation_timestamp
                && claim.deletion_timestamp <= crd.creation_timestamp)
    }))
}

/// Reads the object's saved plan.
pub async fn read_plan(cluster: &Cluster, terraform: &Terraform) -> Result<(Plan, Details), Error> {
    let [binary, json] = terraform.plan_keys();
    let mut turn = None;
    let binary = read_parts(cluster, &binary, &mut turn).await?;
    let json = read_parts(cluster, &json, &mut turn).await?;
    Ok(tokio::task::block_in_place(|| {
        terraform.read_plan(&binary, &json)
    }))
}

/// Reads one form of a plan, from one Secret or from several. Plans in several are read one at a time,
/// for as long as the caller keeps `turn`, since a rollout can finish many of them at once.
async fn read_parts(
    cluster: &Cluster,
    whole: &Key,
    turn: &mut Option<MutexGuard<'static, ()>>,
) -> Result<Vec<Secret>, Error> {
    static LARGE_PLAN: Mutex<()> = Mutex::const_new(());
    let (resource, namespace) = (&cluster.stores.secrets.resource, &whole.namespace);
    if let Some(secret) = cluster.api.get(resource, namespace, &whole.name).await? {
        return Ok(vec![Secret::read(secret, None)?]);
    }
    if turn.is_none() {
        *turn = Some(LARGE_PLAN.lock().await);
    }
    let mut parts = Vec::new();
    loop {
        let name = Terraform::plan_part_key(whole, parts.len()).name;
        match cluster.api.get(resource, namespace, &name).await? {
            Some(part) => parts.push(Secret::read(part, None)?),
            None => return Ok(parts),
        }
    }
}

/// Reads one object live, and puts it into its cache.
async fn get<T: Cached>(
    cluster: &Cluster,
    cache: &Cache<T>,
    namespace: &str,
    name: &str,
) -> Result<Option<Arc<T>>, Error> {
    let object = cluster.api.get(&cache.resource, namespace, name).await?;
    object.map(|object| cache.learn(object)).transpose()
}

/// Does the same, and puts it into `objects` or takes it out.
async fn refresh<T: Cached>(
    cluster: &Cluster,
    cache: &Cache<T>,
    key: &Key,
    objects: &mut BTreeMap<Key, Arc<T>>,
) -> Result<(), Error> {
    match get(cluster, cache, &key.namespace, &key.name).await? {
        Some(object) => objects.insert(key.clone(), object),
        None => objects.remove(key),
    };
    Ok(())
}
