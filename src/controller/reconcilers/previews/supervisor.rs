//! Starts and stops the task of each preview, and deletes old previews.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kube::core::ObjectMeta;
use tokio::task::{AbortHandle, JoinSet};

use super::job;
use super::planner::Planner;
use super::schedule::{LIFETIME, Task, created_at, tasks};
use super::sweep::sweep_all;
use crate::controller::runtime::timer::Timer;
use crate::controller::stores::Cluster;

const MIN_TIME_BETWEEN_ROUNDS: Duration = Duration::from_millis(200);
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(5);
/// A runner whose object someone else has deleted may write a plan or a state until its run ends.
const SWEEP_AGAIN_AFTER: [Duration; 2] = [Duration::from_mins(2), Duration::from_mins(30)];

/// Runs previews, with at most `max_plans` plans at a time among them. Never returns.
pub async fn run(cluster: &Arc<Cluster>, max_plans: usize) {
    let (planner, stores) = (
        Arc::new(Planner::new(Arc::clone(cluster), max_plans)),
        &cluster.stores,
    );
    let (mut jobs, mut running) = (JoinSet::new(), HashMap::<_, AbortHandle>::new());
    // The sweeps that are due. The first ones remove what an earlier leader has left.
    let after_a_job = || {
        SWEEP_AGAIN_AFTER
            .map(|it| Instant::now() + it)
            .into_iter()
            .chain([Instant::now()])
    };
    let mut sweeps: Vec<_> = after_a_job().collect();
    loop {
        let mut timer = Timer::default();
        if sweeps.iter().any(|at| *at <= Instant::now()) {
            sweeps.retain(|at| *at > Instant::now());
            let swept = sweep_all(&planner).await.inspect_err(|error| {
                tracing::warn!(%error, "cannot delete the objects of previews yet");
            });
            if !swept.unwrap_or(false) {
                sweeps.push(Instant::now() + RETRY_AFTER_ERROR);
            }
        }
        timer.0 = sweeps.iter().min().copied();

        let (now, mut present) = (Timestamp::now(), Vec::new());
        for cache in [&stores.previews, &stores.cluster_previews] {
            let previews = cache.all();
            present.extend(
                previews
                    .iter()
                    .filter(|it| it.meta.deletion_timestamp.is_none())
                    .map(|it| it.meta.uid.clone()),
            );
            for left in previews
                .iter()
                .map(|it| LIFETIME - now.duration_since(created_at(it)))
            {
                timer.fire_by(
                    Instant::now() + Duration::try_from(left).unwrap_or(RETRY_AFTER_ERROR),
                );
            }
            for (preview, task) in tasks(previews, now) {
                if task == Task::Delete {
                    let meta = ObjectMeta {
                        resource_version: None,
                        ..preview.meta.clone()
                    };
                    if let Err(error) = cluster.api.delete(&cache.resource, &meta).await {
                        tracing::warn!(%error, "cannot delete an old preview yet");
                    }
                } else if !running.contains_key(&preview.meta.uid) {
                    let (uid, resource) = (preview.meta.uid.clone(), cache.resource.clone());
                    let planner = Arc::clone(&planner);
                    running.insert(uid, jobs.spawn(async move {
                        if let Err(error) = job::run(&planner, &resource, &preview, task).await {
                            tracing::warn!(%error, preview = preview.meta.name, "a preview will be resumed");
                            tokio::time::sleep(RETRY_AFTER_ERROR).await;
                        }
                    }));
                }
            }
        }
        for (_, job) in running.iter().filter(|(uid, _)| !present.contains(uid)) {
            job.abort();
        }
        tokio::select! {
            Some(_) = jobs.join_next() => {
                running.retain(|_, job| !job.is_finished());
                sweeps = after_a_job().collect();
            }
            () = stores.previews_changed.notified() => {}
            () = timer.wait() => {}
        }
        tokio::time::sleep(MIN_TIME_BETWEEN_ROUNDS).await;
    }
}
