//! Shares the queue between the watches and the task that runs reconciles.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::{JoinError, JoinSet};

use super::queue::{Next, Priority, Queue};
use super::timer::Timer;
use crate::base::identity::ClaimKey;

/// The number of claims that are reconciled at once, over all kinds.
const CONCURRENCY: usize = 16;

/// The claims that wait to be reconciled.
#[derive(Default)]
pub struct WorkQueue {
    queue: Mutex<Queue>,
    changed: Notify,
    is_closed: AtomicBool,
}

impl WorkQueue {
    /// Queues a claim that its kind's watch has delivered.
    pub fn add(&self, claim: ClaimKey, priority: Priority) {
        self.queue.lock().add(claim, priority);
        self.changed.notify_one();
    }

    /// Queues a claim again. One that has not been added is ignored until its watch delivers it.
    pub fn requeue(&self, claim: &ClaimKey, priority: Priority) {
        self.queue.lock().requeue(claim, priority);
        self.changed.notify_one();
    }

    /// Does the same after this delay, unless the claim has been reconciled by then.
    pub fn requeue_within(&self, claim: &ClaimKey, delay: Duration) {
        self.queue.lock().requeue_by(claim, Instant::now() + delay);
        self.changed.notify_one();
    }

    /// Queues each claim that `filter` accepts again.
    pub fn requeue_where(&self, filter: impl Fn(&ClaimKey) -> bool, priority: Priority) {
        self.queue.lock().requeue_where(filter, priority);
        self.changed.notify_one();
    }

    /// Queues every claim again.
    pub fn requeue_all(&self) {
        self.requeue_where(|_| true, Priority::Resync);
    }

    /// Empties the queue, and returns the names of the claims that waited.
    #[cfg(test)]
    pub fn drain(&self) -> Vec<String> {
        let (mut queue, mut names) = (self.queue.lock(), Vec::new());
        while let Some(claim) = queue.start(Instant::now()) {
            names.push(claim.name.clone());
            queue.finish(claim, Next::OnChange);
        }
        names.sort();
        names
    }

    /// Stops [`Self::run`] from starting more reconciles.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::SeqCst);
        self.changed.notify_one();
    }

    /// Reconciles claims as their turns come. Returns once the queue is closed and the last
    /// reconcile has ended, or as soon as one panics.
    pub async fn run<F>(&self, reconcile: impl Fn(Arc<ClaimKey>) -> F) -> Result<(), JoinError>
    where
        F: Future<Output = Next> + Send + 'static,
    {
        let mut running = JoinSet::new();
        while !self.is_closed.load(Ordering::SeqCst) {
            let mut timer = Timer::default();
            while running.len() < CONCURRENCY {
                let mut queue = self.queue.lock();
                let Some(claim) = queue.start(Instant::now()) else {
                    timer = Timer(queue.next_due());
                    break;
                };
                running.spawn(reconcile(Arc::clone(&claim)).map(|next| (claim, next)));
            }
            tokio::select! {
                Some(ended) = running.join_next() => {
                    let (claim, next) = ended?;
                    self.queue.lock().finish(claim, next);
                }
                () = self.changed.notified() => {}
                () = timer.wait() => {}
            }
        }
        while running.join_next().await.transpose()?.is_some() {}
        Ok(())
    }
}
