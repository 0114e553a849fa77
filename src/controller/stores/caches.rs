//! The caches, and the other state that the watches and the reconcilers share.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Pod, Secret};
use k8s_openapi::api::rbac::v1::ClusterRole;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::Resource;
use kube::core::{ApiResource, DynamicObject};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::drift_checks::DriftChecks;
use super::indexes::CachedPreview;
use super::kinds::{ClaimKind, GroupKind};
use super::readers::ReadIndex;
use super::stage_objects::StageObjects;
use crate::api::labels::{CLAIM_ID, COMPOSITION, READABLE, SOURCE};
use crate::api::{
    ClaimImport, ClaimRecord, ClusterPreview, Composition, CompositionRevision, ModulePackage,
    PlanApproval, Preview,
};
use crate::base::identity::ClaimKey;
use crate::catalog::ClaimReport;
use crate::controller::runtime::cache::Cache;
use crate::controller::runtime::queue::Priority;
use crate::controller::runtime::work_queue::WorkQueue;
use crate::engine::{RUNNER_POD_LABEL, RunnerPod, Source, source_resource};

/// The last report of each claim. A restart reconciles every claim, which fills it again.
pub type ClaimReports = HashMap<Arc<ClaimKey>, Arc<ClaimReport>>;

/// All that the controller holds in memory about the cluster.
pub struct Stores {
    pub compositions: Cache<Composition>,
    pub revisions: Cache<CompositionRevision>,
    pub packages: Cache<ModulePackage>,
    pub crds: Cache<Crd>,
    /// The CRDs of other teams that a Composition or a record needs.
    pub foreign_crds: Cache<Crd>,
    pub roles: Cache<ClusterRole>,
    pub records: Cache<ClaimRecord>,
    pub namespaces: Cache<Namespace>,
    pub terraforms: StageObjects,
    /// Hand-written `Terraform` objects, which a claim may be told to adopt, and those of previews.
    pub unmanaged: StageObjects,
    pub pods: Cache<RunnerPod>,
    pub approvals: Cache<PlanApproval>,
    pub imports: Cache<ClaimImport>,
    pub previews: Cache<CachedPreview>,
    pub cluster_previews: Cache<CachedPreview>,
    pub sources: Cache<Source>,
    pub secrets: Cache<Secret>,
    pub readable_secrets: Cache<DynamicObject>,
    pub readable_config_maps: Cache<DynamicObject>,
    pub kinds: Mutex<BTreeMap<GroupKind, Arc<ClaimKind>>>,
    /// The claim kinds that RBAC was last found to give the controller rights to.
    pub granted: Mutex<BTreeSet<GroupKind>>,
    /// The claim kinds that it was last found to lack rights to. They are not watched.
    pub ungranted: Mutex<BTreeSet<GroupKind>>,
    /// The watches whose kind the cluster does not serve, by kind and selector.
    pub absent: Mutex<BTreeMap<(String, Option<String>), ApiResource>>,
    pub readers: ReadIndex,
    pub reports: Mutex<ClaimReports>,
    pub queue: WorkQueue,
    pub drift_checks: DriftChecks,
    pub unchecked_records: UncheckedRecords,
    /// A Composition, revision, package or claim CRD has changed, or which revisions are in use.
    pub catalog_changed: Notify,
    /// Something that can hold up the deletion of a Composition or a package has changed.
    pub users_changed: Notify,
    /// A rollout may have something to do or to report.
    pub fleet_changed: Notify,
    pub previews_changed: Notify,
}

impl Stores {
    /// Returns empty stores. Most caches select by our labels, so that memory does not grow with
    /// unrelated objects.
    pub fn new() -> Self {
        Self {
            compositions: Cache::new(typed::<Composition>()),
            revisions: Cache::new(typed::<CompositionRevision>()),
            packages: Cache::new(typed::<ModulePackage>()),
            crds: Cache::new(typed::<Crd>()).with_label(COMPOSITION),
            foreign_crds: Cache::new(typed::<Crd>()).without_label(COMPOSITION),
            roles: Cache::new(typed::<ClusterRole>()).with_label(COMPOSITION),
            records: Cache::new(typed::<ClaimRecord>()),
            namespaces: Cache::new(typed::<Namespace>()),
            terraforms: StageObjects::new(|it| it.with_label(CLAIM_ID)),
            unmanaged: StageObjects::new(|it| it.without_label(CLAIM_ID)),
            pods: Cache::new(typed::<Pod>()).with_label(RUNNER_POD_LABEL),
            approvals: Cache::new(typed::<PlanApproval>()),
            imports: Cache::new(typed::<ClaimImport>()),
            previews: Cache::new(typed::<Preview>()),
            cluster_previews: Cache::new(typed::<ClusterPreview>()),
            sources: Cache::new(source_resource()).with_label(SOURCE),
            secrets: Cache::new(typed::<Secret>()).with_label(CLAIM_ID),
            readable_secrets: Cache::new(typed::<Secret>()).with_label(READABLE),
            readable_config_maps: Cache::new(typed::<ConfigMap>()).with_label(READABLE),
            kinds: Mutex::default(),
            granted: Mutex::default(),
            ungranted: Mutex::default(),
            absent: Mutex::default(),
            readers: ReadIndex::default(),
            reports: Mutex::default(),
            queue: WorkQueue::default(),
            drift_checks: DriftChecks::default(),
            unchecked_records: UncheckedRecords::default(),
            catalog_changed: Notify::new(),
            users_changed: Notify::new(),
            fleet_changed: Notify::new(),
            previews_changed: Notify::new(),
        }
    }

    /// Returns the claim's kind, if that is being watched.
    pub fn kind_of(&self, claim: &ClaimKey) -> Option<Arc<ClaimKind>> {
        let kind = GroupKind::new(&claim.group, &claim.kind);
        self.kinds.lock().get(&kind).cloned()
    }

    /// Returns a claim kind once its watch has listed it.
    pub fn listed(&self, kind: &GroupKind) -> Option<Arc<ClaimKind>> {
        let claims = self.kinds.lock().get(kind).cloned();
        claims.filter(|it| it.is_listed.load(Ordering::SeqCst))
    }

    /// Returns the CRDs that declare a kind, ours first.
    pub fn crds_of(&self, kind: &GroupKind) -> Vec<Arc<Crd>> {
        let ours = self.crds.indexed(&kind.0);
        [ours, self.foreign_crds.indexed(&kind.0)].concat()
    }

    /// Returns the kinds that the controller needs and the cluster does not serve.
    pub fn absent_kinds(&self) -> Vec<ApiResource> {
        let mut kinds: Vec<_> = self.absent.lock().values().cloned().collect();
        kinds.dedup();
        kinds
    }

    /// Requeues every claim of a kind.
    pub fn requeue_kind(&self, claims: &ClaimKind) {
        let ApiResource { group, kind, .. } = &claims.cache.resource;
        let is_of_kind = |claim: &ClaimKey| claim.kind == *kind && claim.group == *group;
        self.queue.requeue_where(is_of_kind, Priority::Resync);
    }

    /// Sets or removes a claim's report, and tells the rollouts if that is a change.
    pub fn set_report(&self, claim: &Arc<ClaimKey>, report: Option<ClaimReport>) {
        let (report, mut reports) = (report.map(Arc::new), self.reports.lock());
        let earlier = match report.clone() {
            Some(report) => reports.insert(Arc::clone(claim), report),
            None => reports.remove(claim),
        };
        if earlier != report {
            self.fleet_changed.notify_one();
        }
    }
}

/// The records that are new or may have lost their claim.
#[derive(Default)]
pub struct UncheckedRecords {
    /// `None` means all records, as at the start. So a standby, which checks none, gathers no names.
    names: Mutex<Option<HashSet<String>>>,
    added: Notify,
}

impl UncheckedRecords {
    /// Asks for a check of the record of this name.
    pub fn add(&self, record: String) {
        if let Some(names) = &mut *self.names.lock() {
            names.insert(record);
        }
        self.added.notify_one();
    }

    /// Asks for a check of every record.
    pub fn add_all(&self) {
        *self.names.lock() = None;
        self.added.notify_one();
    }

    /// Waits until a check is asked for, and returns the records to check.
    pub async fn take(&self, records: &Cache<ClaimRecord>) -> Vec<Arc<ClaimRecord>> {
        self.added.notified().await;
        let names = self.names.lock().replace(HashSet::new());
        match names {
            None => records.all(),
            Some(names) => names.iter().filter_map(|it| records.get("", it)).collect(),
        }
    }
}

fn typed<K: Resource<DynamicType = ()>>() -> ApiResource {
    ApiResource::erase::<K>(&())
}
