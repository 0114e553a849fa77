//! The reads and writes of the lifecycle's loop, made against the caches and the API server.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use k8s_openapi::jiff::Timestamp;
use kube::core::DynamicObject;
use kube::{Resource, ResourceExt};

use super::prerequisites::Prerequisites;
use super::reservations::Reservations;
use super::{live, observe, publications, reads};
use crate::api::{ClaimRecord, Standing};
use crate::base::identity::ClaimKey;
use crate::catalog::{self, ClaimReport, NotLoaded, SelectionInput};
use crate::controller::runtime::error::{Error, WriteError};
use crate::controller::runtime::wire::Wire;
use crate::controller::stores::Cluster;
use crate::controller::stores::indexes::FAILED_TO_MOVE;
use crate::controller::stores::kinds::{CachedClaim, ClaimKind};
use crate::lifecycle::{Client, Entries, LogToPublish, Notification, Observed, Published};
use crate::objects::{Event, Key, Kind, Verb, Write};
use crate::render::Reference;

/// What a reconcile starts from.
pub enum CachedSubject {
    Claim(Arc<CachedClaim>),
    /// The record of a claim that has gone.
    Record(Arc<ClaimRecord>),
}

/// The client for one reconcile of one claim.
pub struct ClaimClient<'c> {
    pub cluster: &'c Cluster,
    pub reservations: &'c Reservations,
    pub prerequisites: &'c Prerequisites,
    pub kind: &'c ClaimKind,
    pub key: &'c ClaimKey,
    pub cached: &'c CachedSubject,
    /// What the last choice of a revision has found out for the claim's rollout.
    pub report: Option<ClaimReport>,
    pub drift_turn: Option<Timestamp>,
}

impl ClaimClient<'_> {
    /// Puts the claim into its cache, so that the next reconcile does not start from an older copy.
    /// A deleted claim is left out: it is always read live, and may have gone with this very write.
    fn learn(&self, claim: DynamicObject) -> Result<(), Error> {
        match claim.metadata.deletion_timestamp {
            Some(_) => Ok(()),
            None => self.kind.cache.learn(claim).map(drop),
        }
    }
}

impl Client for ClaimClient<'_> {
    type Error = Error;

    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn instant(&self) -> Instant {
        Instant::now()
    }

    fn observe(&mut self) -> Result<Option<Observed>, Error> {
        let stores = &self.cluster.stores;
        let mut observed = match self.cached {
            CachedSubject::Claim(cached) => {
                let claim = cached.json.parse::<Wire>()?.into();
                observe::from_caches(self.cluster, self.key, claim)
            }
            CachedSubject::Record(record) => observe::from_record(self.cluster, record)
                .ok_or_else(|| {
                    Error::Request("its record has no readable copy of it".to_owned())
                })?,
        };
        observed.drift_turn = self.drift_turn;
        Ok(reads::from_caches(
            stores,
            observed,
            stores.readers.read_by(self.key),
        ))
    }

    fn select(&mut self, mut observed: Observed) -> Option<Observed> {
        let stores = &self.cluster.stores;
        let compositions = Arc::clone(&self.kind.compositions.lock());
        let failed = stores.records.indexed(FAILED_TO_MOVE);
        let mut record = observed.record.as_ref().map(|it| Cow::Borrowed(&it.spec));
        // A retained record is destroyed by its own Composition, whichever would match now.
        if let Some(record) = record.as_mut().filter(|_| observed.is_gone) {
            record.to_mut().standing = Standing::Deleting;
        }
        let input = SelectionInput {
            subject: &observed.subject(),
            record: record.as_deref(),
            failed_moves: &failed.iter().map(|it| &it.spec).collect::<Vec<_>>(),
            stage_objects: &observed
                .terraforms
                .values()
                .map(|it| &*it.meta)
                .collect::<Vec<_>>(),
            stored: &stores.compositions.indexed(&self.kind.name.0),
        };
        let selected = catalog::select(&compositions, &input);
        if matches!(selected, Err(NotLoaded::Revision)) {
            stores.catalog_changed.notify_one();
        }
        let selected = selected.ok()?;
        self.report = selected.report;
        observed.is_foreign = compositions.is_foreign;
        (observed.selection, observed.selected) = (selected.selection, selected.revision);
        Some(observe::with_packages(stores, observed))
    }

    async fn load(
        &mut self,
        observed: Observed,
        references: BTreeSet<Reference>,
    ) -> Result<Option<Observed>, Error> {
        match reads::from_caches(&self.cluster.stores, observed, references) {
            Some(observed) if observed.live.keys.contains(&observed.claim_key()) => {
                reads::read_live(self.cluster, observed).await.map(Some)
            }
            cached => Ok(cached),
        }
    }

    async fn look_up(&mut self, key: &Key) -> Result<Option<Arc<Entries>>, Error> {
        self.prerequisites.look_up(&self.cluster.api, key).await
    }

    async fn read_live(
        &mut self,
        observed: Observed,
        keys: BTreeSet<Key>,
    ) -> Result<Option<Observed>, Error> {
        let resource = &self.kind.cache.resource;
        let has_claim = keys.contains(&observed.claim_key());
        match live::read_live(self.cluster, resource, observed, keys).await? {
            Some(observed) if has_claim => {
                self.learn(DynamicObject::clone(&observed.claim))?;
                reads::read_live(self.cluster, observed).await.map(Some)
            }
            other => Ok(other),
        }
    }

    async fn write(&mut self, write: &Write) -> Result<Option<String>, WriteError> {
        match (write.key.kind, write.verb) {
            (Kind::Claim, _) => {
                let claim = self
                    .cluster
                    .api
                    .write(write, &self.kind.cache.resource)
                    .await?;
                let version = claim.as_ref().and_then(ResourceExt::resource_version);
                claim.map_or(Ok(()), |claim| self.learn(claim))?;
                Ok(version)
            }
            (Kind::ClaimRecord, Verb::Create | Verb::Replace) => {
                let record = serde_json::from_value(write.body.clone()).map_err(Error::from)?;
                // The record's states stay reserved until the cache of records has the reply.
                let reserved = self
                    .reservations
                    .reserve(&record, &self.cluster.stores.records);
                let _reserved = reserved.map_err(WriteError::Refused)?;
                self.cluster.write(write).await
            }
            _ => self.cluster.write(write).await,
        }
    }

    async fn publish_log(&mut self, LogToPublish { secret, log }: LogToPublish) {
        if let Some(log) = log
            && let Err(error) = self.cluster.api.apply(&log).await
        {
            tracing::info!(%error, "cannot write a RunLog");
        }
        self.cluster.api.discard_log(&secret).await;
    }

    async fn write_publication(&mut self, publication: &Published) -> Result<(), Error> {
        publications::write(self.cluster, self.key, publication).await
    }

    fn notify(&mut self, observed: &Observed, notification: Notification) {
        let mut claim = observed.claim.object_ref(&self.kind.cache.resource);
        claim.resource_version = None;
        self.cluster.notifier.send(&claim, &notification);
    }

    async fn publish(&mut self, observed: &Observed, event: Event) {
        tracing::info!(reason = event.reason, "{}", event.note);
        let regarding = match observed.record.as_ref().filter(|_| observed.is_gone) {
            Some(record) => record.object_ref(&()),
            None => observed.claim.object_ref(&self.kind.cache.resource),
        };
        self.cluster.api.publish(regarding, event).await;
    }
}
