//! Gives claims their turns for a drift check, as the engine has room for them.

use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;

use crate::api::labels;
use crate::controller::runtime::queue::Priority;
use crate::controller::runtime::timer::Timer;
use crate::controller::stores::drift_checks::Load;
use crate::controller::stores::indexes::{CHECKING, RUNNING};
use crate::controller::stores::{Cluster, Stores};
use crate::engine::{Activity, Terraform};

/// Changes come in bursts, and are taken together for this long.
const MIN_PAUSE: Duration = Duration::from_millis(200);
/// Runs grow old, and the time of day can jump, with no change to tell of it.
const MAX_PAUSE: Duration = Duration::from_mins(1);

/// Keeps at most `budget` checks under way. Never returns.
pub async fn run(cluster: &Cluster, budget: usize) {
    let (stores, checks) = (&cluster.stores, &cluster.stores.drift_checks);
    let composition_of = |claim: &_| Some(cluster.record_of(claim)?.spec.composition.clone());
    loop {
        let now = Timestamp::now();
        if checks.first_due().is_some_and(|due| due <= now) {
            let load = || load(stores, now, budget);
            for claim in checks.give_turns(now, budget, load, composition_of) {
                stores.queue.requeue(&claim, Priority::InProgress);
            }
        }
        tokio::time::sleep(MIN_PAUSE).await;
        let wake_at = checks.first_due().map(|due| {
            let left = Duration::try_from(due.duration_since(now)).ok();
            let left = left.filter(|it| !it.is_zero()).unwrap_or(MAX_PAUSE);
            Instant::now() + left.min(MAX_PAUSE)
        });
        tokio::select! {
            () = checks.changed.notified() => {}
            () = Timer(wake_at).wait() => {}
        }
    }
}

/// Counts the checks, and up to `limit` other runs.
fn load(stores: &Stores, now: Timestamp, limit: usize) -> Load {
    let is_recent = |terraform: &Terraform| match terraform.activity() {
        Activity::Checking { until } | Activity::Running { until } => now < until,
        Activity::Idle => false,
    };
    let mut load = Load {
        other_runs: stores
            .terraforms
            .caches()
            .map(|it| it.count(RUNNING, limit, is_recent))
            .sum(),
        ..Load::default()
    };
    for terraform in stores.terraforms.indexed(CHECKING) {
        if is_recent(&terraform) {
            load.checks += 1;
        } else if let Some(composition) = labels::label(&terraform.meta, labels::COMPOSITION) {
            *load.stuck_checks.entry(composition.to_owned()).or_default() += 1;
        }
    }
    load
}
