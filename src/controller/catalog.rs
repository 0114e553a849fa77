//! Keeps Compositions, revisions, packages and claim CRDs in step, and tells each kind what
//! serves it.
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
use super::compiler::Compiler;
use super::kinds::{KindName, kind_of};
use crate::api::{Composition, Departure, ModulePackage, Standing};
use crate::identity::source_object;
use crate::lifecycle::rollout::{Offers, revisions};
use crate::lifecycle::serving::{self, Candidate, Serving, held_packages, is_established};
use crate::lifecycle::{Refusal, Write};

const RETRY: Duration = Duration::from_secs(1);
/// The cause of a refusal, such as another's CRD or a missing right, can end with no event.
const RETRY_AFTER_REFUSAL: Duration = Duration::from_secs(15);

/// What is remembered of one Composition.
#[derive(Default)]
struct Entry {
    compiler: Compiler,
    /// The packages that may not go yet.
    packages: BTreeSet<String>,
    /// It stands until that time, for that generation.
    refusal: Option<(Refusal, Instant, Option<i64>)>,
}

pub struct Catalog {
    shared: Arc<Shared>,
    entries: HashMap<String, Entry>,
    retry_at: Option<Instant>,
}

impl Catalog {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            entries: HashMap::new(),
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
        self.entries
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
            let mut entry = self
                .entries
                .remove(&composition.name_any())
                .unwrap_or_default();
            let settled = self
                .settle(&mut entry, composition, &kind, rival.as_deref())
                .await;
            self.entries.insert(composition.name_any(), entry);
            if let Some((its_offers, its_writes)) = settled {
                if rival.is_none() {
                    offers.insert(kind, its_offers.map(Arc::new));
                }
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
        writes.extend(
            stores.packages.all().iter().map(|package| {
                serving::hold_package(package, || self.is_in_use(package), &sources)
            }),
        );
        for writes in writes {
            if let Err(cause) = shared.cluster.write_all(&writes).await {
                self.failed(&cause);
            }
        }
        stores.fleet_changed.notify_one();
    }

    /// Brings the Composition's CRD and newest revision up to date. Nothing if that could not be
    /// done or refused.
    async fn settle(
        &mut self,
        entry: &mut Entry,
        composition: &Arc<Composition>,
        kind: &KindName,
        rival: Option<&str>,
    ) -> Option<(Option<Offers>, Vec<Write>)> {
        let shared = Arc::clone(&self.shared);
        let (stores, name) = (&shared.cluster.stores, composition.name_any());
        let newest = revisions::newest(composition);
        let mut needed = revisions::needed(composition, &stores.records.all());
        needed.remove(&newest.name_any());
        entry.packages = held_packages(composition, &stores.revisions.indexed(&name), &needed);
        let packages: Vec<_> = (entry.packages.iter())
            .filter_map(|name| stores.packages.get("", name))
            .collect();
        let (compiled, older) = entry
            .compiler
            .compile(&shared, composition, &needed)
            .await?;
        let claims = match composition.metadata.deletion_timestamp {
            Some(_) => (stores.records.all().iter())
                .filter(|record| {
                    record.spec.composition == name && record.spec.standing == Standing::Claimed
                })
                .count(),
            None => 0,
        };
        let generation = composition.metadata.generation;
        (entry.refusal).take_if(|(_, until, of)| *until <= Instant::now() || *of != generation);
        // One round for the CRD, one for the revision, and one to find both in step.
        for _ in 0..3 {
            let mut crds = stores.crds.all();
            crds.retain(|crd| kind_of(crd) == *kind);
            let candidate = Candidate {
                composition,
                compiled: &compiled,
                newest: &newest,
                older: &older,
                stored: &stores.revisions.indexed(&name),
                packages: &packages,
                rival,
                crds: &crds,
                refusal: entry.refusal.as_ref().map(|(refusal, ..)| refusal),
                claims,
            };
            match serving::serve(&candidate, Timestamp::now()) {
                Serving::Settled { offers, writes } => {
                    if let Some((_, until, _)) = entry.refusal {
                        self.retry_by(until);
                    }
                    return Some((offers, writes));
                }
                Serving::Prepare(write) => match shared.cluster.write_all(&[write]).await {
                    Ok(()) => {}
                    Err(Cause::Refused(refused)) => {
                        entry.refusal =
                            Some((refused, Instant::now() + RETRY_AFTER_REFUSAL, generation));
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

    fn is_in_use(&self, package: &ModulePackage) -> bool {
        let stores = &self.shared.cluster.stores;
        let name = package.name_any();
        let source = source_object(&name, &package.spec.digest);
        (self.entries.values()).any(|entry| entry.packages.contains(&name))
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
