//! Keeps Compositions, packages and claim CRDs in step, and tells each kind what serves it.
//!
//! They are few and depend on each other, so one task looks at them all together.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::core::ObjectMeta;

use super::Shared;
use super::cluster::Cause;
use super::kinds::{KindName, kind_of};
use crate::api::{Composition, Departure, ModulePackage, Standing};
use crate::blueprint::{Blueprint, Packages};
use crate::fault::Fault;
use crate::identity::source_object;
use crate::lifecycle::serving::{self, Candidate, Serving, is_established, package_names};
use crate::lifecycle::{Offer, Refusal};

const RETRY: Duration = Duration::from_secs(1);
/// The cause of a refusal, such as another's CRD or a missing right, can end with no event.
const RETRY_AFTER_REFUSAL: Duration = Duration::from_secs(15);

/// The UID and generation of a Composition and of each of its packages.
type Inputs = Vec<(Option<String>, Option<i64>)>;

struct Compiled {
    inputs: Inputs,
    result: Arc<Result<Arc<Blueprint>, Vec<Fault>>>,
    refusal: Option<(Refusal, Instant)>,
}

pub struct Catalog {
    shared: Arc<Shared>,
    compiled: HashMap<String, Compiled>,
    retry_at: Option<Instant>,
}

impl Catalog {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            compiled: HashMap::new(),
            retry_at: None,
        }
    }

    pub async fn run(mut self) {
        let stores = Arc::clone(&self.shared.cluster.stores);
        loop {
            let is_going = |meta: &ObjectMeta| meta.deletion_timestamp.is_some();
            let awaits_users = stores
                .compositions
                .all()
                .iter()
                .any(|found| is_going(&found.metadata))
                || stores
                    .packages
                    .all()
                    .iter()
                    .any(|found| is_going(&found.metadata));
            let retry_at = self.retry_at.unwrap_or_else(Instant::now);
            tokio::select! {
                () = stores.catalog_changed.notified() => {}
                () = stores.users_changed.notified(), if awaits_users => {}
                () = tokio::time::sleep_until(retry_at.into()), if self.retry_at.is_some() => {}
            }
            self.reconcile().await;
        }
    }

    pub async fn reconcile(&mut self) {
        self.retry_at = None;
        let shared = Arc::clone(&self.shared);
        let stores = &shared.cluster.stores;
        let mut compositions = stores.compositions.all();
        compositions.sort_by_key(|found| (found.creation_timestamp(), found.name_any()));
        self.compiled
            .retain(|name, _| compositions.iter().any(|found| found.name_any() == *name));

        let mut owners: BTreeMap<KindName, String> = BTreeMap::new();
        let mut offers = BTreeMap::new();
        let mut writes = Vec::new();
        for composition in &compositions {
            let claim = &composition.spec.claim;
            let kind = (claim.group().to_owned(), claim.kind.clone());
            let rival = owners.get(&kind).cloned();
            owners
                .entry(kind.clone())
                .or_insert_with(|| composition.name_any());
            if let Some((offer, its_writes)) =
                self.settle(composition, &kind, rival.as_deref()).await
            {
                offers
                    .entry(kind)
                    .or_insert(offer.filter(|_| rival.is_none()));
                writes.push(its_writes);
            }
        }

        // Offers go out before statuses, so that a Composition that shows Ready is in force.
        let crds = stores.crds.all();
        let crds: Vec<_> = crds.iter().filter(|crd| is_established(crd)).collect();
        for crd in &crds {
            let kind = kind_of(crd);
            // A kind whose Composition could not be settled goes on as it was.
            if let Some(offer) = offers
                .remove(&kind)
                .or((!owners.contains_key(&kind)).then_some(None))
            {
                shared.kinds.serve(&shared, crd, offer).await;
            }
        }
        shared
            .kinds
            .stop_all_but(&crds.iter().map(|crd| kind_of(crd)).collect())
            .await;
        stores.orphans_possible.notify_one();

        let sources = stores.sources.all();
        writes.extend(stores.packages.all().iter().map(|package| {
            serving::hold_package(package, || self.is_in_use(package, &compositions), &sources)
        }));
        for writes in writes {
            if let Err(cause) = shared.cluster.write_all(&writes).await {
                self.failed(&cause);
            }
        }
    }

    /// Brings the Composition's CRD up to date. Nothing if that could not be done or refused.
    async fn settle(
        &mut self,
        composition: &Arc<Composition>,
        kind: &KindName,
        rival: Option<&str>,
    ) -> Option<(Option<Offer>, Vec<crate::lifecycle::Write>)> {
        let shared = Arc::clone(&self.shared);
        let (stores, name) = (&shared.cluster.stores, composition.name_any());
        let compiled = self.compile(composition).await?;
        let claims = match composition.metadata.deletion_timestamp {
            Some(_) => (stores.records.all().iter())
                .filter(|record| {
                    record.spec.composition == name && record.spec.standing == Standing::Claimed
                })
                .count(),
            None => 0,
        };
        let mut refusal = self
            .compiled
            .get_mut(&name)?
            .refusal
            .take()
            .filter(|(_, until)| *until > Instant::now());
        for _ in 0..2 {
            let mut crds = stores.crds.all();
            crds.retain(|crd| kind_of(crd) == *kind);
            let candidate = Candidate {
                composition,
                compiled: &compiled,
                rival,
                crds: &crds,
                refusal: refusal.as_ref().map(|(refusal, _)| refusal),
                claims,
            };
            match serving::serve(&candidate, Timestamp::now()) {
                Serving::Settled { offer, writes } => {
                    if let Some((_, until)) = refusal {
                        self.retry_by(until);
                    }
                    self.compiled.get_mut(&name)?.refusal = refusal;
                    return Some((offer, writes));
                }
                Serving::WriteCrd(write) => match shared.cluster.write_all(&[write]).await {
                    Ok(()) => {}
                    Err(Cause::Refused(refused)) => {
                        refusal = Some((refused, Instant::now() + RETRY_AFTER_REFUSAL))
                    }
                    Err(cause) => {
                        self.failed(&cause);
                        return None;
                    }
                },
            }
        }
        tracing::warn!(
            composition = name,
            "something keeps changing the claim's CRD"
        );
        self.retry_by(Instant::now() + RETRY_AFTER_REFUSAL);
        None
    }

    /// Compiles only what has changed, so that an unchanged offer wakes no claim.
    async fn compile(
        &mut self,
        composition: &Arc<Composition>,
    ) -> Option<Arc<Result<Arc<Blueprint>, Vec<Fault>>>> {
        let stores = &self.shared.cluster.stores;
        let packages: Packages = package_names(composition)
            .filter_map(|name| Some((name.to_owned(), stores.packages.get("", name)?)))
            .collect();
        let metas = packages
            .values()
            .map(|package| &package.metadata)
            .chain([&composition.metadata]);
        let inputs: Inputs = metas
            .map(|meta| (meta.uid.clone(), meta.generation))
            .collect();
        let name = composition.name_any();
        if let Some(compiled) = self
            .compiled
            .get(&name)
            .filter(|compiled| compiled.inputs == inputs)
        {
            return Some(Arc::clone(&compiled.result));
        }
        let (composition, shared) = (Arc::clone(composition), Arc::clone(&self.shared));
        let compile =
            move || Blueprint::compile(&composition, &packages, &shared.site).map(Arc::new);
        let result = (tokio::task::spawn_blocking(compile).await)
            .inspect_err(|error| tracing::error!(composition = name, %error, "cannot compile"));
        let result = Arc::new(result.ok()?);
        let compiled = Compiled {
            inputs,
            result: Arc::clone(&result),
            refusal: None,
        };
        self.compiled.insert(name, compiled);
        Some(result)
    }

    fn is_in_use(&self, package: &ModulePackage, compositions: &[Arc<Composition>]) -> bool {
        let stores = &self.shared.cluster.stores;
        let name = package.name_any();
        let source = source_object(&name, &package.spec.digest);
        let named: BTreeSet<_> = compositions
            .iter()
            .flat_map(|found| package_names(found))
            .collect();
        named.contains(name.as_str())
            || stores
                .terraforms
                .all()
                .iter()
                .any(|terraform| terraform.source == source)
            || (stores
                .records
                .all()
                .iter()
                .flat_map(|record| &record.spec.stages))
            .any(|stage| stage.package == name && stage.departure != Some(Departure::Retained))
    }

    fn failed(&mut self, cause: &Cause) {
        let delay = match cause {
            Cause::Stale => RETRY,
            Cause::Refused(_) | Cause::Unknown(_) => {
                tracing::warn!(%cause, "a write failed, and will be tried again");
                5 * RETRY
            }
        };
        self.retry_by(Instant::now() + delay);
    }

    fn retry_by(&mut self, time: Instant) {
        self.retry_at = Some(self.retry_at.map_or(time, |earlier| earlier.min(time)));
    }
}
