//! Runs the real reconcile loop against a [`World`], with caches that are never behind.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use k8s_openapi::jiff::Timestamp;

use super::world::{World, claim_key};
use crate::lifecycle::tests::world::TERRAFORM;
use crate::lifecycle::{
    Client, Entries, LiveRead, LogToPublish, Notification, Observed, Published, Reconciled,
    RetryState, reconcile,
};
use crate::objects::{Event, Key, Kind, Verb, Write, WriteError};
use crate::render::{Found, Reference};

/// The reconcile loop's client for a [`World`]. It collects the writes that it is given.
struct WorldClient<'w> {
    world: &'w mut World,
    /// What the caches show at the start.
    cached: Observed,
    has_read_live: bool,
    writes: Vec<Write>,
    /// If this is true, the writes are collected but not applied.
    is_dry_run: bool,
    /// No write to a `Terraform` object arrives.
    loses_requests: bool,
}

impl Client for WorldClient<'_> {
    type Error = &'static str;

    fn now(&self) -> Timestamp {
        self.world.now
    }

    fn instant(&self) -> Instant {
        Instant::now()
    }

    fn observe(&mut self) -> Result<Option<Observed>, Self::Error> {
        Ok(Some(self.cached.clone()))
    }

    fn select(&mut self, observed: Observed) -> Option<Observed> {
        Some(observed)
    }

    async fn load(
        &mut self,
        mut observed: Observed,
        references: BTreeSet<Reference>,
    ) -> Result<Option<Observed>, Self::Error> {
        for reference in references {
            observed.objects.entry(reference).or_insert(Found::Absent);
        }
        Ok(Some(observed))
    }

    async fn look_up(&mut self, key: &Key) -> Result<Option<Arc<Entries>>, Self::Error> {
        Ok(self.world.look_up(key))
    }

    async fn read_live(
        &mut self,
        earlier: Observed,
        mut keys: BTreeSet<Key>,
    ) -> Result<Option<Observed>, Self::Error> {
        self.has_read_live = true;
        self.world.reads += keys.len();
        keys.extend(earlier.live.keys);
        let claim = earlier.identity.claim();
        let Some(mut observed) = self
            .world
            .observed_of(&Kind::Claim.key(&claim.namespace, &claim.name))
        else {
            return Ok(None);
        };
        self.world.read_details(&mut observed, &keys);
        observed.live = LiveRead {
            keys,
            crd_is_deleted: false,
            composition: self.world.latest.clone(),
        };
        Ok(Some(observed))
    }

    async fn write(&mut self, write: &Write) -> Result<Option<String>, WriteError<Self::Error>> {
        let applies_a_plan = write.body["spec"]["remediation"].is_object();
        let is_harmful = write.verb == Verb::Delete || applies_a_plan;
        assert!(
            self.has_read_live || !is_harmful,
            "{} is written from the caches",
            write.key
        );
        self.writes.push(write.clone());
        if self.loses_requests && write.key.kind == TERRAFORM {
            return Err(WriteError::Unknown("a webhook is down"));
        }
        if self.is_dry_run {
            return Ok(None);
        }
        self.world.apply(write);
        self.world.writes += 1;
        if self.world.crash_after.take_if(|left| *left == 0).is_some() {
            // The engine goes on while the controller is down.
            self.world.run_terraform();
            return Err(WriteError::Unknown("the controller has crashed"));
        }
        self.world.crash_after = self.world.crash_after.map(|left| left - 1);
        Ok(Some(self.world.version.to_string()))
    }

    async fn publish(&mut self, _: &Observed, event: Event) {
        self.world.events.push(event.reason);
    }

    async fn publish_log(&mut self, LogToPublish { secret, log }: LogToPublish) {
        self.world.logs.extend(log);
        self.world.apply(&Write::delete(Kind::Secret, &secret));
    }

    async fn write_publication(&mut self, publication: &Published) -> Result<(), Self::Error> {
        let before = self.world.history.clone();
        self.world.store_publication(publication);
        self.world.writes += usize::from(self.world.history != before);
        Ok(())
    }

    fn notify(&mut self, _: &Observed, notification: Notification) {
        self.world.notifications.push(notification);
    }

    fn note_state(&mut self, name: &str, state: &'static str) {
        let seen = self.world.stage_states.entry(name.to_owned()).or_default();
        if seen.last() != Some(&state) {
            seen.push(state);
        }
    }
}

impl World {
    /// Runs one reconcile that starts from `cached`, and returns its writes and its result.
    fn reconcile_once(&mut self, cached: Observed, is_dry_run: bool) -> (Vec<Write>, Reconciled) {
        let mut retry = RetryState::default();
        retry.last_write_error.clone_from(&self.last_write_error);
        let mut client = WorldClient {
            world: self,
            cached,
            has_read_live: false,
            writes: Vec::new(),
            is_dry_run,
            loses_requests: false,
        };
        let reconciled = reconcile(&mut client, &mut retry).now_or_never().unwrap();
        (client.writes, reconciled)
    }

    /// Runs one reconcile that remembers the last through `retry`, and in which every write to a
    /// `Terraform` object is lost on its way. Returns how many of those there were.
    pub fn reconcile_failing(&mut self, retry: &mut RetryState) -> usize {
        let cached = self.observed();
        let mut client = WorldClient {
            world: self,
            cached,
            has_read_live: false,
            writes: Vec::new(),
            is_dry_run: false,
            loses_requests: true,
        };
        reconcile(&mut client, retry).now_or_never().unwrap();
        let writes = client.writes.iter();
        writes.filter(|it| it.key.kind == TERRAFORM).count()
    }

    /// Returns the writes that a reconcile would make if the caches showed `cached`.
    pub fn writes_from(&self, cached: Observed) -> Vec<Write> {
        self.clone().reconcile_once(cached, true).0
    }

    /// Reconciles each claim until nothing is written, and returns the time after which the claim
    /// under test is requeued.
    pub fn reconcile(&mut self) -> Option<Duration> {
        let mut others: Vec<_> = self.objects.keys().cloned().collect();
        others.retain(|key| key.kind == Kind::Claim && *key != claim_key());
        for key in others {
            self.reconcile_claim(&key);
        }
        self.reconcile_claim(&claim_key())
    }

    /// Does the same for one claim.
    pub fn reconcile_claim(&mut self, key: &Key) -> Option<Duration> {
        for _ in 0..20 {
            let (writes, reconciled) = self.reconcile_once(self.observed_of(key)?, false);
            if writes.is_empty() {
                assert!(matches!(reconciled, Reconciled::Done { .. }));
                return reconciled.requeue_after();
            }
        }
        panic!("the reconciles never stop writing");
    }
}
