//! Reads the objects of one claim from the API server, past the caches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::core::{ApiResource, DynamicObject};
use tokio::sync::{Mutex, MutexGuard};

use super::observe::{by_key, is_released, readers, unreadable};
use super::records::{Records, naming};
use crate::api::{ClaimRecord, Engine, labels};
use crate::controller::runtime::cache::{Cache, Cached};
use crate::controller::runtime::error::Error;
use crate::controller::stores::Cluster;
use crate::engine::Terraform;
use crate::lifecycle::Observed;
use crate::objects::{Key, Kind};
use crate::plan::{Details, Plan};

/// More objects of one kind than this are listed by their claim's label. A list makes the API server
/// look at every object in the namespace, so a few are read one by one.
const MAX_SINGLE_READS: usize = 8;

/// Reads these objects in order. Returns `None` if the claim has gone, or if one that had gone is back
/// or has nothing left to take down.
pub async fn read_live(
    cluster: &Cluster,
    resource: &ApiResource,
    mut observed: Observed,
    keys: BTreeSet<Key>,
) -> Result<Option<Observed>, Error> {
    let (stores, id) = (&cluster.stores, observed.identity.id().to_owned());
    let ordered: Vec<_> = keys.iter().collect();
    for keys in ordered.chunk_by(|a, b| (a.kind, &a.namespace) == (b.kind, &b.namespace)) {
        let Some(first) = keys.first() else { continue };
        let batch = Batch {
            cluster,
            id: &id,
            keys,
        };
        match first.kind {
            Kind::Claim if !read_claim(cluster, resource, &mut observed).await? => return Ok(None),
            Kind::ClaimRecord if !read_record(cluster, &mut observed).await? => return Ok(None),
            Kind::Namespace if !observed.is_gone && !first.name.is_empty() => {
                observed.namespace = get(cluster, &stores.namespaces, "", &first.name).await?;
            }
            // Only a retained stage, which has no object, is decided for while its engine is off.
            Kind::Terraform(engine) if cluster.engines.has(engine) => {
                batch
                    .read(&stores.terraforms[engine], &mut observed.terraforms)
                    .await?;
            }
            Kind::Source if cluster.engines.iter().any(Engine::uses_sources) => {
                batch.read(&stores.sources, &mut observed.sources).await?;
            }
            Kind::Secret => batch.read(&stores.secrets, &mut observed.secrets).await?,
            Kind::Pod => batch.read(&stores.pods, &mut observed.pods).await?,
            Kind::PlanApproval => {
                batch
                    .read(&stores.approvals, &mut observed.approvals)
                    .await?;
            }
            Kind::ClaimImport if first.name.is_empty() => {
                let imports = naming(cluster, &stores.imports, observed.identity.claim()).await?;
                observed.imports = by_key(Kind::ClaimImport, imports);
            }
            Kind::ClaimImport => batch.read(&stores.imports, &mut observed.imports).await?,
            Kind::Plan(engine) | Kind::PlanDetails(engine) => {
                for key in keys {
                    add_plan(cluster, engine, key, &mut observed).await?;
                }
            }
            Kind::Composition => {
                observed.live.composition =
                    get(cluster, &stores.compositions, "", &first.name).await?;
            }
            Kind::Claim
            | Kind::Namespace
            | Kind::ClaimRecord
            | Kind::Terraform(_)
            | Kind::Source
            | Kind::CompositionRevision
            | Kind::ModulePackage
            | Kind::ConfigMap
            | Kind::ServiceAccount
            | Kind::Crd
            | Kind::ClusterRole => {}
        }
    }
    if keys.contains(&observed.claim_key()) {
        observed.readers = readers(cluster, &observed);
    }
    observed.live.keys.extend(keys);
    Ok(Some(observed))
}

/// Reads the claim, and returns whether it is still there, or still gone.
async fn read_claim(
    cluster: &Cluster,
    resource: &ApiResource,
    observed: &mut Observed,
) -> Result<bool, Error> {
    let key = observed.identity.claim();
    let claim = cluster.api.fetch(resource, &key.namespace, &key.name);
    match claim.await?.map(DynamicObject::from) {
        Some(claim) if !observed.is_gone => {
            observed.live.crd_is_deleted =
                is_deleted_with_its_crd(cluster, resource, &claim).await?;
            (observed.unreadable, observed.claim) = (unreadable(&claim), Arc::new(claim));
            Ok(true)
        }
        claim => Ok(observed.is_gone && claim.is_none_or(|it| is_released(&it.metadata))),
    }
}

/// Reads the record. For a claim that has gone, returns whether that is still to be taken down.
async fn read_record(cluster: &Cluster, observed: &mut Observed) -> Result<bool, Error> {
    let (key, id) = (observed.identity.claim(), observed.identity.id());
    let records = Records::live(cluster, key, &observed.claim.metadata, id).await?;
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
    Ok(!observed.is_gone
        || observed.record.as_ref().and_then(last_claim) == earlier.as_ref().and_then(last_claim))
}

/// Reads the plan, or the values of the plan, that this key names, unless that has been done.
async fn add_plan(
    cluster: &Cluster,
    engine: Engine,
    key: &Key,
    observed: &mut Observed,
) -> Result<(), Error> {
    let object = Kind::Terraform(engine).key(&key.namespace, &key.name);
    let is_read = |plan: &Plan| {
        key.kind == Kind::Plan(engine) || observed.plan_details.contains_key(&plan.id)
    };
    if let Some(terraform) = observed.terraforms.get(&object)
        && !terraform.plan.get().is_some_and(|it| is_read(it))
    {
        let (plan, details) = read_plan(cluster, terraform).await?;
        observed
            .plan_details
            .insert(plan.id.clone(), Arc::new(details));
        terraform.plan.get_or_init(|| Box::new(plan));
    }
    Ok(())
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

/// Objects of one kind in one namespace, which the claim with this `id` uses.
struct Batch<'b> {
    cluster: &'b Cluster,
    id: &'b str,
    keys: &'b [&'b Key],
}

impl Batch<'_> {
    /// Reads each one, and puts it into its cache and into `objects`, or takes it out of those.
    async fn read<T: Cached>(
        &self,
        cache: &Cache<T>,
        objects: &mut BTreeMap<Key, Arc<T>>,
    ) -> Result<(), Error> {
        let (api, mut listed) = (&self.cluster.api, BTreeMap::new());
        if let Some(key) = self.keys.get(MAX_SINGLE_READS)
            && cache.selector.as_deref() == Some(labels::CLAIM_ID)
        {
            let selector = format!("{}={}", labels::CLAIM_ID, self.id);
            let list = api.list_labelled(&cache.resource, &key.namespace, &selector);
            listed.extend(
                list.await?
                    .into_iter()
                    .map(|it| (key.kind.key_of(&it.metadata), it)),
            );
        }
        for &key in self.keys {
            // An object that is not in the list may only have lost its label.
            let object = match listed.remove(key) {
                Some(object) => Some(cache.learn(object)?),
                None => get(self.cluster, cache, &key.namespace, &key.name).await?,
            };
            match object {
                Some(object) => objects.insert(key.clone(), object),
                None => objects.remove(key),
            };
        }
        Ok(())
    }
}
