//! Finds the records that concern a claim: its own, or else those on the other side of a move.

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::ListParams;
use kube::core::ObjectMeta;

use crate::api::{ClaimRecord, labels};
use crate::base::identity::{ClaimKey, Identity};
use crate::controller::runtime::cache::{Cache, Cached};
use crate::controller::runtime::error::Error;
use crate::controller::stores::Cluster;
use crate::controller::stores::indexes::moved_from as index_of_former;
use crate::lifecycle::moved_from;

/// These are the fields of the same names in [`crate::lifecycle::Observed`].
pub struct Records {
    pub identity: Identity,
    pub record: Option<Arc<ClaimRecord>>,
    pub predecessor: Option<Arc<ClaimRecord>>,
    pub successor: Option<Arc<ClaimRecord>>,
}

impl Records {
    /// Finds them in the cache.
    pub fn cached(cluster: &Cluster, key: &ClaimKey, claim: &ObjectMeta) -> Self {
        cluster
            .record_of(key)
            .map_or_else(|| Self::without_own(cluster, key, claim), Self::own)
    }

    fn own(record: Arc<ClaimRecord>) -> Self {
        Self {
            identity: record.identity(),
            record: Some(record),
            predecessor: None,
            successor: None,
        }
    }

    fn without_own(cluster: &Cluster, key: &ClaimKey, claim: &ObjectMeta) -> Self {
        let records = &cluster.stores.records;
        let identity = labels::new_identity(&cluster.site.cluster_name, key.clone(), claim);
        let is_anothers = |record: &Arc<ClaimRecord>| record.claim_key() != *key;
        let successor = records
            .get("", identity.id())
            .filter(is_anothers)
            .or_else(|| {
                let has_own_id = identity.named_after().is_some();
                records
                    .indexed(&index_of_former(key))
                    .pop()
                    .filter(|_| !has_own_id)
            });
        Self {
            // The connection Secret that it may still have is labelled with the id that has moved.
            identity: successor
                .as_ref()
                .map_or(identity, |it| it.identity().moved_to(key.clone())),
            record: None,
            predecessor: moved_from(key, claim).and_then(|it| cluster.record_of(&it)),
            successor,
        }
    }

    /// Reads them from the API server. `id` is the one that the claim was last thought to have.
    pub async fn live(
        cluster: &Cluster,
        key: &ClaimKey,
        claim: &ObjectMeta,
        id: &str,
    ) -> Result<Self, Error> {
        let named = get(cluster, id).await?;
        if let Some(record) = named.clone().filter(|it| it.claim_key() == *key) {
            return Ok(Self::own(record));
        }
        // A claim that has our finalizer has had a record, which a move may have left under any name.
        if labels::has_finalizer(claim, labels::FINALIZER)
            && let Some(record) = naming(cluster, &cluster.stores.records, key).await?.pop()
        {
            return Ok(Self::own(record));
        }
        let mut records = Self::without_own(cluster, key, claim);
        if let Some(successor) = named.filter(|_| records.identity.id() == id) {
            records.successor = Some(successor);
        }
        if let Some(cached) = records.predecessor {
            records.predecessor = get(cluster, &cached.name_any()).await?;
        }
        Ok(records)
    }
}

async fn get(cluster: &Cluster, name: &str) -> Result<Option<Arc<ClaimRecord>>, Error> {
    let records = &cluster.stores.records;
    let record = cluster.api.get(&records.resource, "", name).await?;
    record.map(|it| records.learn(it)).transpose()
}

/// Lists the records, or the imports, that name a claim.
pub async fn naming<T: Cached>(
    cluster: &Cluster,
    cache: &Cache<T>,
    claim: &ClaimKey,
) -> Result<Vec<Arc<T>>, Error> {
    let api = cluster.api.api(&cache.resource, "");
    let params = ListParams::default().fields(&ClaimRecord::selector_for(claim));
    match cluster.api.as_leader(api.list(&params)).await {
        // The claim must still be able to report that the CRD is missing.
        Err(error) if error.code() == Some(404) => Ok(Vec::new()),
        found => found?.into_iter().map(|it| cache.learn(it)).collect(),
    }
}
