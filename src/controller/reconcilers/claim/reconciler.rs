//! Takes claims from the work queue, and keeps what their reconciles leave behind.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::task::JoinError;

use super::client::{CachedSubject, ClaimClient};
use super::observe::is_released;
use super::prerequisites::Prerequisites;
use super::reservations::Reservations;
use crate::base::identity::ClaimKey;
use crate::controller::runtime::queue::Next;
use crate::controller::stores::Cluster;
use crate::controller::stores::kinds::ClaimKind;
use crate::lifecycle::{self, Reconciled, RetryState};

/// What one reconcile leaves for the next.
#[derive(Default)]
struct Memory {
    /// The claim's UID, since the rest does not hold for a later claim of the same name.
    uid: Option<String>,
    retry: RetryState,
}

/// What the reconciles of all claims share.
pub struct ClaimReconciler {
    cluster: Arc<Cluster>,
    memories: Mutex<HashMap<Arc<ClaimKey>, Box<Memory>>>,
    reservations: Reservations,
    prerequisites: Prerequisites,
}

impl ClaimReconciler {
    /// Reconciles claims until the queue is closed, or a reconcile panics.
    pub async fn run(cluster: Arc<Cluster>) -> Result<(), JoinError> {
        let this = Arc::new(Self {
            cluster,
            memories: Mutex::default(),
            reservations: Reservations::default(),
            prerequisites: Prerequisites::default(),
        });
        let queue = &this.cluster.stores.queue;
        queue.run(|key| Arc::clone(&this).reconcile(key)).await
    }

    /// Returns the claim, or its record if the claim has gone and that is being taken down.
    fn subject(&self, kind: &ClaimKind, key: &ClaimKey) -> Option<CachedSubject> {
        let claim = kind.cache.get(&key.namespace, &key.name);
        let has_gone = kind.is_listed.load(Ordering::SeqCst)
            && claim.as_ref().is_none_or(|it| is_released(&it.meta));
        let record = has_gone.then(|| self.cluster.record_of(key)).flatten();
        let record = record.filter(|it| it.is_being_deleted());
        record
            .map(CachedSubject::Record)
            .or(claim.map(CachedSubject::Claim))
    }

    #[tracing::instrument(name = "claim", skip_all, fields(%key))]
    async fn reconcile(self: Arc<Self>, key: Arc<ClaimKey>) -> Next {
        let (stores, metrics) = (&self.cluster.stores, &self.cluster.api.metrics);
        let (kind, earlier) = (stores.kind_of(&key), self.memories.lock().remove(&key));
        let cached = kind.as_ref().and_then(|it| self.subject(it, &key));
        let (Some(kind), Some(cached)) = (kind, cached) else {
            stores.readers.set(&key, BTreeSet::new());
            metrics.count(&key, None);
            stores.set_report(&key, None);
            stores.drift_checks.forget(&key);
            return Next::Never;
        };
        let uid = match &cached {
            CachedSubject::Claim(claim) => claim.meta.uid.clone(),
            CachedSubject::Record(record) => record.metadata.uid.clone(),
        };
        let mut retry = earlier.filter(|it| it.uid == uid).unwrap_or_default().retry;
        let mut client = ClaimClient {
            cluster: &self.cluster,
            reservations: &self.reservations,
            prerequisites: &self.prerequisites,
            kind: &kind,
            key: &key,
            cached: &cached,
            report: None,
            drift_turn: stores.drift_checks.turn_of(&key),
        };
        let started = Instant::now();
        let reconciled = lifecycle::reconcile(&mut client, &mut retry).await;

        let check_due_at = match reconciled {
            Reconciled::Done { check_due_at, .. } => check_due_at,
            _ => None,
        };
        (stores.drift_checks).reconciled(&key, client.drift_turn.is_some(), check_due_at);
        let requeue_at = reconciled
            .requeue_after()
            .and_then(|it| Instant::now().checked_add(it));
        if !matches!(reconciled, Reconciled::Yielded(_)) {
            let has_failed = matches!(reconciled, Reconciled::Failed(_));
            metrics.reconciled(&kind.cache.resource, started.elapsed(), has_failed);
            let mut report = client
                .report
                .filter(|_| !matches!(reconciled, Reconciled::Gone(_)));
            if let Reconciled::Done {
                tally, references, ..
            } = reconciled
            {
                if let (Some(report), Some(tally)) = (&mut report, &tally) {
                    report.is_waiting = tally.waiting_plans > 0;
                    if !(tally.phase.is_failed() && retry.has_brief_refusal()) {
                        report.conclude(tally.phase);
                    }
                }
                stores.readers.set(&key, references);
                metrics.count(&key, tally);
            }
            stores.set_report(&key, report);
        }
        if !retry.is_empty() {
            self.memories
                .lock()
                .insert(key, Box::new(Memory { uid, retry }));
        }
        requeue_at.map_or(Next::OnChange, Next::At)
    }
}
