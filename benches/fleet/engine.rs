//! A fast double of tofu-controller. It runs no OpenTofu, and writes what a real run would leave: the
//! saved plan, the outputs and the status.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};
use tokio::sync::{Mutex, Semaphore, mpsc};
use tokio::task::{JoinHandle, JoinSet};

use crate::cluster::Cluster;
use crate::plans::{Plan, owned_secret, plan_name};

/// A size from which a change replaces the resource, and so needs approval.
pub const REPLACING_SIZE: u64 = 1000;
/// An apply lasts long enough for an idle controller to see it running, as it would a real one.
const APPLY: Duration = Duration::from_millis(300);
const FINALIZER: &str = "finalizers.tf.contrib.fluxcd.io";

/// The double, which stops when it is dropped.
pub struct Engine {
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

struct Shared {
    cluster: Cluster,
    workers: Semaphore,
    /// Holds one apply at a time, if they are to end one after another.
    applying: Option<Mutex<()>>,
    runs: AtomicUsize,
    applies: AtomicUsize,
}

/// What the double remembers of one object.
#[derive(Default)]
struct State {
    applied_vars: Value,
    has_pending_plan: bool,
    /// The conditions by their types, since a merge patch replaces the whole list.
    conditions: HashMap<&'static str, Value>,
}

impl Engine {
    /// Starts the double for the objects of one Composition, with the 24 workers of tofu-controller's chart.
    pub fn start(cluster: &Cluster, composition: &str, applies_one_by_one: bool) -> Self {
        let shared = Arc::new(Shared {
            cluster: cluster.clone(),
            workers: Semaphore::new(24),
            applying: applies_one_by_one.then(Mutex::default),
            runs: AtomicUsize::new(0),
            applies: AtomicUsize::new(0),
        });
        let selector = format!("claimform.dev/composition={composition}");
        let config = watcher::Config::default().labels(&selector);
        let task = tokio::spawn(dispatch(Arc::clone(&shared), config));
        Self { shared, task }
    }

    /// Returns how many runner pods the real engine would have started so far.
    pub fn runs(&self) -> usize {
        self.shared.runs.load(Ordering::SeqCst)
    }

    /// Returns how many applies and destroys have ended so far.
    pub fn applies(&self) -> usize {
        self.shared.applies.load(Ordering::SeqCst)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Gives each new generation of an object to that object's own task.
async fn dispatch(shared: Arc<Shared>, config: watcher::Config) {
    let events = watcher(shared.cluster.terraforms(), config);
    let mut objects = events.default_backoff().applied_objects().boxed();
    let (mut seen, mut tasks) = (HashMap::new(), JoinSet::new());
    loop {
        let Ok(Some(object)) = objects.try_next().await else {
            continue;
        };
        if object.data["status"]["observedGeneration"].as_i64() == object.metadata.generation {
            continue;
        }
        let (generation, sender) = seen.entry(object.uid()).or_insert_with(|| {
            let (sender, receiver) = mpsc::unbounded_channel();
            tasks.spawn(follow(Arc::clone(&shared), receiver));
            (None, sender)
        });
        if std::mem::replace(generation, object.metadata.generation) != object.metadata.generation {
            sender.send(json!(object)).unwrap();
        }
    }
}

async fn follow(shared: Arc<Shared>, mut generations: mpsc::UnboundedReceiver<Value>) {
    let (cluster, mut state) = (&shared.cluster, State::default());
    while let Some(object) = generations.recv().await {
        let _worker = shared.workers.acquire().await.unwrap();
        let (meta, spec) = (&object["metadata"], &object["spec"]);
        let finalizers = |list: Value| json!({"metadata": {"finalizers": list}});
        if meta["generation"] == 1 {
            cluster.patch(&object, finalizers(json!([FINALIZER]))).await;
        }
        if spec["suspend"] == true {
            let status = json!({"observedGeneration": meta["generation"]});
            cluster.patch_status(&object, &status).await;
            continue;
        }
        shared.runs.fetch_add(1, Ordering::SeqCst);
        if meta["deletionTimestamp"].is_string() {
            cluster.patch(&object, finalizers(Value::Null)).await;
            shared.applies.fetch_add(1, Ordering::SeqCst);
        } else if state.has_pending_plan && spec["approvePlan"] == "auto" {
            state.apply(&shared, &object).await;
        } else {
            state.plan(cluster, &object).await;
        }
    }
}

impl State {
    async fn plan(&mut self, cluster: &Cluster, object: &Value) {
        let size = |vars: &Value| {
            let size = vars.as_array()?.iter().find(|it| it["name"] == "size_gb");
            size?["value"].as_u64()
        };
        let (before, after) = (&self.applied_vars, &object["spec"]["vars"]);
        let actions: &[&str] = match size(after) {
            _ if before.is_null() => &["create"],
            _ if before == after => &["no-op"],
            new if new != size(before) && new >= Some(REPLACING_SIZE) => &["delete", "create"],
            _ => &["update"],
        };
        Plan::of_one(actions, before, after)
            .save(cluster, object)
            .await;
        self.has_pending_plan = before != after;
        let (status, reason) = if self.has_pending_plan {
            ("Unknown", "TerraformPlannedWithChanges")
        } else {
            ("True", "TerraformOutputsWritten")
        };
        let fields = json!({
            "lastPlannedGeneration": object["metadata"]["generation"],
            "lastPlanAt": now(), "lastSuccessfulReconcileAt": now(),
        });
        let conditions = [("Ready", status, reason, "Planned")];
        self.report(cluster, object, &conditions, fields).await;
    }

    async fn apply(&mut self, shared: &Shared, object: &Value) {
        let cluster = &shared.cluster;
        let running = ["Ready", "Apply"].map(|kind| (kind, "Unknown", "Progressing", "Applying"));
        let _turn = match &shared.applying {
            Some(applying) => Some(applying.lock().await),
            None => None,
        };
        self.report(cluster, object, &running, json!({})).await;
        // The wrapper does this before it starts OpenTofu.
        cluster
            .delete(&owned_secret(object, &plan_name(object)))
            .await;
        tokio::time::sleep(APPLY).await;
        if self.applied_vars.is_null() {
            let wanted = &object["spec"]["writeOutputsToSecret"];
            let mut outputs = owned_secret(object, wanted["name"].as_str().unwrap());
            outputs["metadata"]["labels"] = wanted["labels"].clone();
            outputs["metadata"]["annotations"] = wanted["annotations"].clone();
            outputs["stringData"] =
                json!({"host": "db.example.com", "password": "0123456789abcdef"});
            cluster.create(&outputs).await;
        }
        (self.applied_vars, self.has_pending_plan) = (object["spec"]["vars"].clone(), false);
        let conditions = [
            (
                "Ready",
                "True",
                "TerraformOutputsWritten",
                "Outputs written",
            ),
            (
                "Output",
                "True",
                "TerraformOutputsWritten",
                "Outputs written",
            ),
            ("Apply", "True", "TerraformAppliedSucceed", "Applied"),
        ];
        let fields = json!({"lastSuccessfulReconcileAt": now(), "lastAppliedRevision": "sha256:00", "availableOutputs": ["host", "password"]});
        self.report(cluster, object, &conditions, fields).await;
        shared.applies.fetch_add(1, Ordering::SeqCst);
    }

    /// Writes these fields of the status, and these conditions: type, status, reason and message.
    async fn report(
        &mut self,
        cluster: &Cluster,
        object: &Value,
        conditions: &[(&'static str, &str, &str, &str)],
        mut fields: Value,
    ) {
        let generation = &object["metadata"]["generation"];
        let at = fields
            .get("lastSuccessfulReconcileAt")
            .map_or(json!(now()), Value::clone);
        for &(kind, status, reason, message) in conditions {
            let condition = json!({
                "type": kind, "status": status, "reason": reason, "message": message,
                "observedGeneration": generation, "lastTransitionTime": at,
            });
            self.conditions.insert(kind, condition);
        }
        fields["conditions"] = self.conditions.values().cloned().collect();
        fields["observedGeneration"] = generation.clone();
        fields["plan"]["pending"] = self.has_pending_plan.then_some("plan-sha256:00").into();
        cluster.patch_status(object, &fields).await;
    }
}

fn now() -> String {
    format!("{:.0}", Timestamp::now())
}
