//! The catalog's reconcile loop.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::core::ObjectMeta;
use tokio::sync::Notify;

use super::claim_watches::ClaimWatches;
use super::compiler::{Compiled, Compiler};
use super::foreign::{ForeignCrds, awaiting_finalizer_removal};
use super::schema_change::SchemaCheck;
use crate::api::{Composition, Departure, ModulePackage, Standing};
use crate::base::identity::source_object;
use crate::catalog::{
    self, Candidate, CompiledRevisions, KindCompositions, Serving, is_established, revisions,
};
use crate::controller::runtime::error::{Error, WriteError};
use crate::controller::runtime::timer::Timer;
use crate::controller::stores::Cluster;
use crate::controller::stores::indexes::{running, served_by};
use crate::controller::stores::kinds::{GroupKind, served_resource};
use crate::objects::{Kind, Refusal, Write};
use crate::schema::is_managed_by_another_team;

const RETRY_IF_STALE: Duration = Duration::from_secs(1);
const RECHECK_RIGHTS: Duration = Duration::from_secs(3);
/// The cause of a refusal, such as another team's CRD or a missing right, can end with no event.
const RETRY_AFTER_REFUSAL: Duration = Duration::from_secs(15);
/// The CRD, its two roles and the revision take one round each. The rest are for a refusal, and to
/// find that all is up to date.
const MAX_ROUNDS: usize = 6;

/// Keeps the catalog's objects up to date, and tells each claim kind which Compositions serve it.
pub struct CatalogReconciler {
    cluster: Arc<Cluster>,
    entries: HashMap<String, Entry>,
    foreign_crds: ForeignCrds,
    claim_watches: ClaimWatches,
    /// The kinds that this round has found the controller to lack rights to.
    ungranted: BTreeSet<GroupKind>,
    /// Each kind that had a CRD in the last round, and whether it was served.
    kinds_seen: Option<BTreeSet<(GroupKind, bool)>>,
    timer: Timer,
}

/// What is remembered of one Composition.
#[derive(Default)]
struct Entry {
    compiler: Compiler,
    /// The packages that it keeps from being deleted.
    packages: BTreeSet<String>,
    /// The last refused write, when to try it again, and the generation that it was for.
    refusal: Option<(Refusal, Instant, Option<i64>)>,
    schema_check: SchemaCheck,
}

impl CatalogReconciler {
    /// Returns a reconciler that has not seen any Composition yet.
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self {
            cluster,
            entries: HashMap::new(),
            foreign_crds: ForeignCrds::default(),
            claim_watches: ClaimWatches::default(),
            ungranted: BTreeSet::new(),
            kinds_seen: None,
            timer: Timer::default(),
        }
    }

    /// Returns what is notified if the watch of a claim kind ends without being stopped.
    pub fn watch_failed(&self) -> Arc<Notify> {
        Arc::clone(&self.claim_watches.failed)
    }

    /// Reconciles after each change, and never returns.
    pub async fn run(&mut self) {
        let is_deleted = |meta: &ObjectMeta| meta.deletion_timestamp.is_some();
        loop {
            let stores = &self.cluster.stores;
            let (compositions, packages) = (stores.compositions.all(), stores.packages.all());
            let awaits_users = compositions.into_iter().any(|it| is_deleted(&it.metadata))
                || packages.into_iter().any(|it| is_deleted(&it.metadata));
            tokio::select! {
                () = stores.catalog_changed.notified() => {}
                () = stores.users_changed.notified(), if awaits_users => {}
                () = std::mem::take(&mut self.timer).wait() => {}
            }
            self.reconcile().await;
            // A round may wait for nothing. Under constant changes, the rollouts and the shutdown
            // that share this task would then never get a turn.
            tokio::task::yield_now().await;
        }
    }

    /// Reconciles every Composition and package once.
    pub async fn reconcile(&mut self) {
        let cluster = Arc::clone(&self.cluster);
        let stores = &cluster.stores;
        let mut all = stores.compositions.all();
        // Within a kind, a Composition that makes the CRD comes before those that need it.
        all.sort_by_cached_key(|it| {
            let (kind, binds) = (GroupKind::of_composition(it), !it.spec.claim.has_schema());
            (kind, binds, it.creation_timestamp(), it.name_any())
        });
        self.foreign_crds.update(&cluster, &all).await;

        let mut earlier = std::mem::take(&mut self.entries);
        let (mut served, mut unsettled) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        let mut batches = Vec::new();
        self.ungranted.clear();
        for of_kind in
            all.chunk_by(|a, b| GroupKind::of_composition(a) == GroupKind::of_composition(b))
        {
            for (position, composition) in of_kind.iter().enumerate() {
                let (name, kind) = (
                    composition.name_any(),
                    GroupKind::of_composition(composition),
                );
                let mut entry = earlier.remove(&name).unwrap_or_default();
                match self
                    .settle(&mut entry, composition, &of_kind[..position])
                    .await
                {
                    Ok((compiled, writes)) => {
                        served
                            .entry(kind)
                            .or_default()
                            .extend(compiled.map(Arc::new));
                        batches.push(writes);
                    }
                    Err(error) => {
                        self.retry_after(&error);
                        unsettled.insert(kind);
                    }
                }
                self.entries.insert(name, entry);
            }
        }
        // This comes before the statuses, so that a Composition that shows Ready is in force.
        self.serve_kinds(&all, served, &unsettled);

        let sources = stores.sources.all();
        for package in stores.packages.all() {
            let is_in_use = || self.is_in_use(&package);
            batches.push(catalog::reconcile_package(&package, is_in_use, &sources));
        }
        for writes in batches {
            if let Err(error) = cluster.write_all(&writes).await {
                self.retry_after(&error);
            }
        }
        stores.fleet_changed.notify_one();
    }

    /// Watches each kind that can be served, and gives it its Compositions. A kind with an
    /// `unsettled` Composition goes on as it was.
    fn serve_kinds(
        &mut self,
        all: &[Arc<Composition>],
        mut compiled: BTreeMap<GroupKind, Vec<Arc<CompiledRevisions>>>,
        unsettled: &BTreeSet<GroupKind>,
    ) {
        let stores = &self.cluster.stores;
        let earlier = std::mem::replace(&mut *stores.ungranted.lock(), self.ungranted.clone());
        if earlier != self.ungranted {
            stores.queue.requeue_all();
        }
        let (mut seen, mut served) = (BTreeSet::new(), BTreeSet::new());
        for crd in [stores.crds.all(), stores.foreign_crds.all()].concat() {
            let (kind, is_foreign) = (GroupKind::of_crd(&crd), is_managed_by_another_team(&crd));
            // A kind without rights is not watched, so that its watch starts afresh once it has them.
            let is_served = is_established(&crd) && !self.ungranted.contains(&kind);
            // Another team's kind is watched in the version that its oldest Composition names.
            let mut binding = all
                .iter()
                .filter(|it| is_foreign && !it.spec.claim.has_schema());
            let oldest = binding.find(|it| GroupKind::of_composition(it) == kind);
            let resource = served_resource(&crd, oldest.map(|it| &*it.spec.claim.api_version));
            if let Some(resource) = resource.filter(|_| is_served && !unsettled.contains(&kind)) {
                let compositions = KindCompositions {
                    compositions: compiled.remove(&kind).unwrap_or_default(),
                    is_foreign,
                };
                self.claim_watches
                    .serve(&self.cluster, &crd, resource, compositions);
            }
            served.extend(is_served.then(|| kind.clone()));
            seen.insert((kind, is_served));
        }
        self.claim_watches.retain(stores, &served);
        if self.kinds_seen.replace(seen) != self.kinds_seen {
            stores.unchecked_records.add_all();
        }
    }

    /// Brings a Composition's CRD, roles and newest revision up to date. Returns what it serves, and
    /// the writes to make once that is in force. `preceding` are the kind's earlier Compositions.
    async fn settle(
        &mut self,
        entry: &mut Entry,
        composition: &Arc<Composition>,
        preceding: &[Arc<Composition>],
    ) -> Result<(Option<CompiledRevisions>, Vec<Write>), WriteError> {
        let cluster = Arc::clone(&self.cluster);
        let (stores, name) = (&cluster.stores, composition.name_any());
        let (kind, has_schema) = (
            GroupKind::of_composition(composition),
            composition.spec.claim.has_schema(),
        );
        let newest = revisions::newest(composition);
        let mut needed = revisions::needed(composition, &stores.records.indexed(&served_by(&name)));
        needed.remove(&newest.name_any());
        entry.packages =
            catalog::packages_in_use(composition, &stores.revisions.indexed(&name), &needed);
        let packages = entry.packages.iter();
        let packages: Vec<_> = packages
            .filter_map(|it| stores.packages.get("", it))
            .collect();
        // A CRD whose names were refused is never established.
        let crd = stores
            .crds_of(&kind)
            .into_iter()
            .max_by_key(|it| is_established(it));
        let bound_crd = crd.as_ref().filter(|_| !has_schema);
        let (compiled, older) = entry
            .compiler
            .compile(&cluster, composition, bound_crd, &needed)
            .await?;
        let is_granted = self.is_granted(&kind, &compiled, crd.as_deref()).await?;
        let crd = crd.filter(|_| is_granted);
        let claims = self.claims_awaited(composition, crd.as_deref());

        let own_crd =
            crd.filter(|it| has_schema && preceding.is_empty() && !is_managed_by_another_team(it));
        let check = &mut entry.schema_check;
        let schema = compiled.as_ref().ok().map(|blueprint| &blueprint.schema);
        let mut change = check
            .begin(&cluster, composition, schema.zip(own_crd))
            .await?;
        let generation = composition.metadata.generation;
        entry
            .refusal
            .take_if(|(_, until, of)| *until <= Instant::now() || *of != generation);
        for _ in 0..MAX_ROUNDS {
            let candidate = Candidate {
                composition,
                compiled: &compiled,
                newest: &newest,
                older: &older,
                stored: &stores.revisions.indexed(&name),
                packages: &packages,
                preceding,
                crds: &stores.crds_of(&kind),
                roles: &stores.roles.all(),
                is_granted,
                absent_kinds: &stores.absent_kinds(),
                refusal: entry.refusal.as_ref().map(|(refusal, ..)| refusal),
                input_faults: check.faults(),
                claims,
            };
            let write = match catalog::serve(&candidate, Timestamp::now()) {
                Serving::Prepare(write) => write,
                Serving::Settled { compiled, writes } => {
                    let retry = entry.refusal.as_ref().map(|(_, until, _)| *until);
                    for time in retry.into_iter().chain(check.retry_at()) {
                        self.timer.fire_by(time);
                    }
                    return Ok((compiled, writes));
                }
            };
            let written = match change.take_if(|_| write.key.kind == Kind::Crd) {
                Some(change) => check.apply(&change, write).await,
                None => cluster.write_all(&[write]).await,
            };
            if let Err(WriteError::Refused(refusal)) = written {
                entry.refusal = Some((refusal, Instant::now() + RETRY_AFTER_REFUSAL, generation));
            } else {
                written?;
            }
        }
        let message = "something keeps changing the claim's CRD".to_owned();
        tracing::warn!(composition = name, "{message}");
        let wait = RETRY_AFTER_REFUSAL;
        Err(WriteError::Delayed { wait, message })
    }

    /// Returns whether RBAC gives the controller rights to a kind. It asks until the answer is yes.
    async fn is_granted(
        &mut self,
        kind: &GroupKind,
        compiled: &Compiled,
        crd: Option<&Crd>,
    ) -> Result<bool, Error> {
        let Cluster { api, stores, .. } = &*self.cluster;
        let resource = match compiled {
            Ok(blueprint) => Some(blueprint.schema.resource()),
            Err(_) => crd.and_then(|crd| served_resource(crd, None)),
        };
        let Some(resource) = resource.filter(|_| !stores.granted.lock().contains(kind)) else {
            return Ok(true);
        };
        // A new CRD stays for good, so none is made in a group where the controller may only bind.
        let is_granted = match crd {
            None => api.may_create(&resource).await?,
            Some(_) => api.may_list(&resource).await?,
        };
        if is_granted {
            stores.granted.lock().insert(kind.clone());
        } else {
            self.ungranted.insert(kind.clone());
            self.timer.fire_by(Instant::now() + RECHECK_RIGHTS);
        }
        Ok(is_granted)
    }

    /// Counts the claims that a deleted Composition waits for.
    fn claims_awaited(&self, composition: &Composition, crd: Option<&Crd>) -> usize {
        if composition.metadata.deletion_timestamp.is_none() {
            return 0;
        }
        let key = served_by(&composition.name_any());
        let mut records = self.cluster.stores.records.indexed(&key);
        records.retain(|record| {
            matches!(record.spec.standing, Standing::Claimed | Standing::Deleting)
        });
        let unrecorded = crd.map_or(0, |crd| awaiting_finalizer_removal(&self.cluster, crd));
        records.len().max(unrecorded)
    }

    fn is_in_use(&self, package: &ModulePackage) -> bool {
        let (stores, name) = (&self.cluster.stores, package.name_any());
        let source = source_object(&name, &package.spec.digest);
        let records = stores.records.all();
        let mut stages = records.iter().flat_map(|record| &record.spec.stages);
        self.entries.values().any(|it| it.packages.contains(&name))
            || stores
                .terraforms
                .caches()
                .any(|it| it.has_indexed(&running(&source)))
            || stages.any(|it| it.package == name && it.departure != Some(Departure::Retained))
    }

    fn retry_after(&mut self, error: &WriteError) {
        let delay = error.retry_delay(RETRY_IF_STALE);
        self.timer.fire_by(Instant::now() + delay);
    }
}
