//! Starts and stops the watch of each claim kind as its CRD comes and goes.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::ResourceExt;
use kube::core::ApiResource;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::catalog::KindCompositions;
use crate::controller::stores::kinds::{ClaimKind, GroupKind};
use crate::controller::stores::{Cluster, Stores};

/// The running watches of claim kinds.
#[derive(Default)]
pub struct ClaimWatches {
    /// Dropping a set ends its watch.
    tasks: BTreeMap<GroupKind, JoinSet<()>>,
    /// A watch has ended without being stopped, and has left its kind unserved.
    pub failed: Arc<Notify>,
}

impl ClaimWatches {
    /// Makes sure that the CRD's kind is watched as `resource`, and served by `compositions`.
    pub fn serve(
        &mut self,
        cluster: &Arc<Cluster>,
        crd: &Crd,
        resource: ApiResource,
        compositions: KindCompositions,
    ) {
        let (name, compositions) = (GroupKind::of_crd(crd), Arc::new(compositions));
        let mut kinds = cluster.stores.kinds.lock();
        if let Some(claims) = kinds.get(&name)
            && claims.cache.resource == resource
            && claims.crd_uid == crd.uid()
        {
            let earlier = std::mem::replace(&mut *claims.compositions.lock(), compositions.clone());
            if earlier != compositions {
                cluster.stores.requeue_kind(claims);
            }
            return;
        }
        tracing::info!(kind = resource.kind, api = resource.api_version, "serving");
        let claims = Arc::new(ClaimKind::new(resource, crd, compositions));
        kinds.insert(name.clone(), Arc::clone(&claims));
        let (mut task, watch) = (JoinSet::new(), Arc::clone(cluster).watch_claims(claims));
        task.spawn(supervise(watch, Arc::clone(&self.failed)));
        self.tasks.insert(name, task);
    }

    /// Stops watching every kind that is not `wanted`.
    pub fn retain(&mut self, stores: &Stores, wanted: &BTreeSet<GroupKind>) {
        self.tasks.retain(|kind, _| wanted.contains(kind));
        let mut kinds = stores.kinds.lock();
        for (_, claims) in kinds.extract_if(.., |kind, _| !wanted.contains(kind)) {
            // A reconcile that finds no kind forgets its claim.
            stores.requeue_kind(&claims);
            tracing::info!(kind = claims.cache.resource.kind, "no longer serving");
        }
    }
}

/// Notifies `failed` if `work` ends, by a panic or otherwise.
async fn supervise(work: impl Future, failed: Arc<Notify>) {
    let _ = AssertUnwindSafe(work).catch_unwind().await;
    failed.notify_one();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_watch_that_panics_is_reported() {
        let failed = Arc::new(Notify::new());
        supervise(async { panic!("a bug") }, Arc::clone(&failed)).await;
        assert!(failed.notified().now_or_never().is_some());
    }
}
