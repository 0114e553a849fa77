//! Watches the CRDs of other teams, only while one is needed, and caches only those.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::core::{DynamicObject, ObjectMeta};
use tokio::task::JoinSet;

use crate::api::{Composition, Standing, labels};
use crate::catalog::is_established;
use crate::controller::stores::kinds::GroupKind;
use crate::controller::stores::{Cluster, Stores, changes};
use crate::schema::is_managed_by_another_team;

/// A cluster's CRDs can come to hundreds of megabytes, so few are held at a time.
const PAGE_SIZE: u32 = 10;
/// After this long the catalog goes on without the list, and runs again when the list ends.
const MAX_WAIT_FOR_LIST: Duration = Duration::from_secs(30);

/// The watch of other teams' CRDs.
#[derive(Default)]
pub struct ForeignCrds {
    wanted: BTreeSet<GroupKind>,
    watch: JoinSet<()>,
}

impl ForeignCrds {
    /// Restarts the watch if other kinds are needed now, and waits until their CRDs are cached.
    pub async fn update(&mut self, cluster: &Arc<Cluster>, compositions: &[Arc<Composition>]) {
        let wanted = wanted_kinds(&cluster.stores, compositions);
        if wanted == self.wanted {
            return;
        }
        self.wanted.clone_from(&wanted);
        self.watch.shutdown().await;
        if wanted.is_empty() {
            return cluster.stores.foreign_crds.clear();
        }
        let keep = move |crd: &DynamicObject| {
            let spec = &crd.data["spec"];
            let names = spec["group"].as_str().zip(spec["names"]["kind"].as_str());
            names.is_some_and(|(group, kind)| wanted.contains(&GroupKind::new(group, kind)))
        };
        let (watch, filled) =
            cluster.watch_filtered(|s| &s.foreign_crds, changes::catalog, PAGE_SIZE, keep);
        self.watch.spawn(watch);
        let _ = tokio::time::timeout(MAX_WAIT_FOR_LIST, filled).await;
    }
}

/// Returns the kinds without a CRD of ours that a Composition binds to or that have claims. A claim
/// must stay deletable, whatever has become of its Composition.
fn wanted_kinds(stores: &Stores, compositions: &[Arc<Composition>]) -> BTreeSet<GroupKind> {
    let bound = compositions.iter().filter(|it| !it.spec.claim.has_schema());
    let mut kinds: BTreeSet<_> = bound.map(|it| GroupKind::of_composition(it)).collect();
    for record in stores.records.all() {
        let claim = &record.spec.claim;
        if record.spec.standing != Standing::Retained {
            kinds.insert(GroupKind::new(&claim.group, &claim.kind));
        }
    }
    kinds.retain(|kind| !stores.crds.has_indexed(&kind.0));
    kinds
}

/// Counts the deleted objects of another team's kind that still have our finalizer, although their
/// record is closed. The last Composition waits for them, since without it the kind is not watched.
pub fn awaiting_finalizer_removal(cluster: &Cluster, crd: &Crd) -> usize {
    if !is_managed_by_another_team(crd) || !is_established(crd) {
        return 0;
    }
    let Some(claims) = cluster.stores.listed(&GroupKind::of_crd(crd)) else {
        return 1;
    };
    let is_waiting = |meta: &ObjectMeta| {
        let record = || cluster.record_of(&claims.key(meta));
        meta.deletion_timestamp.is_some()
            && labels::has_finalizer(meta, labels::FINALIZER)
            && record().is_none_or(|record| record.spec.standing == Standing::Retained)
    };
    let all = claims.cache.all();
    all.iter().filter(|it| is_waiting(&it.meta)).count()
}
