//! Prometheus metrics. A label holds a kind, a Composition's name or a fixed word, so no claimant
//! can add a series.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::core::ApiResource;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};

use super::error::WriteError;
use crate::api::{ClaimRecord, Composition, Standing};
use crate::base::identity::ClaimKey;
use crate::lifecycle::Tally;
use crate::objects::Write;
use crate::rollout::is_halted;

type Labels = Vec<(&'static str, String)>;

/// What the controller counts as it runs.
pub struct Metrics {
    claims: Mutex<HashMap<Arc<ClaimKey>, Tally>>,
    durations: Family<Labels, Histogram>,
    errors: Family<Labels, Counter>,
    writes: Family<Labels, Counter>,
    watch_errors: Family<Labels, Counter>,
}

/// What the gauges are computed from. They are made for each scrape, so none outlives its subject.
pub struct Scrape {
    pub is_leader: bool,
    pub absent_kinds: Vec<ApiResource>,
    pub records: Vec<Arc<ClaimRecord>>,
    pub compositions: Vec<Arc<Composition>>,
}

impl Default for Metrics {
    fn default() -> Self {
        let histogram = || Histogram::new(exponential_buckets(0.001, 3.0, 10));
        Self {
            claims: Mutex::default(),
            durations: Family::new_with_constructor(histogram),
            errors: Family::default(),
            writes: Family::default(),
            watch_errors: Family::default(),
        }
    }
}

impl Metrics {
    /// Sets what is counted for a claim. `None` takes the claim out of the counts.
    pub fn count(&self, claim: &Arc<ClaimKey>, tally: Option<Tally>) {
        match tally {
            Some(tally) => self.claims.lock().insert(Arc::clone(claim), tally),
            None => self.claims.lock().remove(claim),
        };
    }

    /// Counts one reconcile of a claim of this kind.
    pub fn reconciled(&self, resource: &ApiResource, time: Duration, failed: bool) {
        let (kind, seconds) = (kind_label(resource), time.as_secs_f64());
        self.durations.get_or_create(&kind).observe(seconds);
        self.errors.get_or_create(&kind).inc_by(failed.into());
    }

    /// Counts one write, by its kind and its result.
    pub fn wrote(&self, write: &Write, error: Option<&WriteError>) {
        let result = match error {
            None => "ok",
            Some(WriteError::Stale) => "conflict",
            Some(WriteError::Refused(_)) => "refused",
            Some(WriteError::Delayed { .. }) => "put_off",
            Some(WriteError::Unknown(_)) => "error",
        };
        let object = write.key.kind.to_string();
        let labels = vec![("object", object), ("result", result.to_owned())];
        self.writes.get_or_create(&labels).inc();
    }

    /// Counts one failed list or watch.
    pub fn watch_failed(&self, resource: &ApiResource) {
        self.watch_errors.get_or_create(&kind_label(resource)).inc();
    }

    /// Returns all metrics in the `OpenMetrics` text format.
    pub fn encode(&self, scrape: &Scrape) -> Result<String, fmt::Error> {
        let mut registry = Registry::with_prefix("claimform");
        let help = "The time to bring one claim into step, once its turn has come";
        let durations = self.durations.clone();
        registry.register_with_unit("reconcile_duration", help, Unit::Seconds, durations);
        let help = "Reconciles that failed and will be tried again";
        registry.register("reconcile_errors", help, self.errors.clone());
        let help = "Writes to the API server, other than Events and the Lease";
        registry.register("writes", help, self.writes.clone());
        let help = "Lists and watches that failed";
        registry.register("watch_errors", help, self.watch_errors.clone());

        let version = vec![("version", env!("CARGO_PKG_VERSION").to_owned())];
        let build_info = gauge(&mut registry, "build_info", "Always 1");
        build_info.get_or_create(&version).set(1);
        let leader: Gauge = Gauge::default();
        leader.set(scrape.is_leader.into());
        let help = "Whether this replica is the one that writes";
        registry.register("leader", help, leader);
        let help = "A kind that is needed and not served";
        let missing = gauge(&mut registry, "crd_missing", help);
        for kind in &scrape.absent_kinds {
            let labels = vec![("kind", kind.kind.clone())];
            missing.get_or_create(&labels).set(1);
        }
        // Only the leader reports these, so that a sum over replicas is right.
        if scrape.is_leader {
            self.count_claims(&scrape.records, &mut registry);
            count_compositions(&scrape.compositions, &mut registry);
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)?;
        Ok(text)
    }

    fn count_claims(&self, records: &[Arc<ClaimRecord>], registry: &mut Registry) {
        let claims = gauge(registry, "claims", "Claims, by phase");
        let help = "Plans that wait for a PlanApproval";
        let waiting = gauge(registry, "waiting_approvals", help);
        for tally in self.claims.lock().values() {
            let mut labels = composition_label(&tally.composition);
            let plans = tally.waiting_plans.into();
            waiting.get_or_create(&labels).inc_by(plans);
            labels.push(("phase", format!("{:?}", tally.phase)));
            claims.get_or_create(&labels).inc();
        }
        let help = "Records whose claim vanished without its finalizer";
        let orphans = gauge(registry, "orphaned_records", help);
        for record in records {
            if record.spec.standing == Standing::Orphaned {
                let labels = composition_label(&record.spec.composition);
                orphans.get_or_create(&labels).inc();
            }
        }
    }
}

fn count_compositions(compositions: &[Arc<Composition>], registry: &mut Registry) {
    let help = "Whether the Composition is served";
    let ready = gauge(registry, "composition_ready", help);
    let halted = gauge(registry, "rollout_halted", "Whether its rollout has halted");
    let help = "Its claims: total, updated to their target revision, ready and failed";
    let progress = gauge(registry, "rollout_claims", help);
    for composition in compositions {
        let labels = composition_label(&composition.name_any());
        let status = composition.status.clone().unwrap_or_default();
        let mut conditions = status.conditions.iter();
        let is_ready = conditions.any(|it| it.type_ == "Ready" && it.status == "True");
        ready.get_or_create(&labels).set(is_ready.into());
        halted.get_or_create(&labels).set(is_halted(&status).into());
        let Some(claims) = status.claims else {
            continue;
        };
        for (state, count) in [
            ("total", claims.total),
            ("updated", claims.updated),
            ("ready", claims.ready),
            ("failed", claims.failed),
        ] {
            let labels = [labels.clone(), vec![("state", state.to_owned())]].concat();
            progress.get_or_create(&labels).set(count.into());
        }
    }
}

fn gauge(registry: &mut Registry, name: &str, help: &str) -> Family<Labels, Gauge> {
    let family = Family::default();
    registry.register(name, help, family.clone());
    family
}

fn kind_label(resource: &ApiResource) -> Labels {
    let name = format!("{}.{}", resource.kind, resource.group);
    vec![("kind", name.trim_end_matches('.').to_owned())]
}

fn composition_label(name: &str) -> Labels {
    vec![("composition", name.to_owned())]
}
