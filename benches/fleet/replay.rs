//! The bare client of a whole life. It records every change to one claim's objects, whoever makes it,
//! and then makes the same changes for many claims with no controller and no engine running.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{ListParams, WatchEvent, WatchParams};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::CONCURRENCY;
use crate::cluster::{CLAIM, Cluster, Kind, RECORD, SECRET, TERRAFORM, claim_name, namespace};

const OURS: &str = "claimform.dev/v1alpha1";
const KINDS: [Kind; 8] = [
    CLAIM,
    RECORD,
    TERRAFORM,
    SECRET,
    (OURS, "ClaimHistory"),
    (OURS, "PlanReport"),
    (OURS, "PlanApproval"),
    ("events.k8s.io/v1", "Event"),
];

/// Watches the kinds that a claim's life changes.
pub struct Recorder {
    /// Each object as a change has left it, and whether that was its end.
    changes: Arc<Mutex<Vec<(Value, bool)>>>,
    last_seen: HashMap<String, Value>,
    _watches: JoinSet<()>,
}

/// One request, with the object that it is for.
pub struct Write(Verb, Value);

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Create,
    Patch,
    PatchStatus,
    Delete,
    RemoveFinalizers,
}

impl Recorder {
    pub async fn start(cluster: &Cluster) -> Self {
        let (changes, mut watches) = (Arc::<Mutex<Vec<_>>>::default(), JoinSet::new());
        for kind in KINDS {
            let (api, changes) = (cluster.all(kind), Arc::clone(&changes));
            let listed = api
                .list_metadata(&ListParams::default().limit(1))
                .await
                .unwrap();
            let version = listed.metadata.resource_version.unwrap();
            watches.spawn(async move {
                let events = api.watch(&WatchParams::default(), &version).await;
                let mut events = events.unwrap().boxed();
                while let Some(event) = events.try_next().await.unwrap() {
                    changes.lock().extend(match event {
                        WatchEvent::Added(it) | WatchEvent::Modified(it) => {
                            Some((json!(it), false))
                        }
                        WatchEvent::Deleted(it) => Some((json!(it), true)),
                        _ => None,
                    });
                }
            });
        }
        Self {
            changes,
            last_seen: HashMap::new(),
            _watches: watches,
        }
    }

    /// Returns the writes that make the changes since the last call, in their order.
    pub fn take(&mut self) -> Vec<Write> {
        let mut changes = std::mem::take(&mut *self.changes.lock());
        let version = |it: &Value| {
            it["metadata"]["resourceVersion"]
                .as_str()?
                .parse::<u64>()
                .ok()
        };
        changes.sort_by_key(|(object, _)| version(object));
        let is_deleted = |it: &Value| it["metadata"]["deletionTimestamp"].is_string();
        let write = |(object, is_end): (Value, bool)| {
            let uid = object["metadata"]["uid"].to_string();
            let verb = match self.last_seen.insert(uid, object.clone()) {
                None => Verb::Create,
                Some(before) if is_end && is_deleted(&before) => Verb::RemoveFinalizers,
                Some(before) if is_end || is_deleted(&object) != is_deleted(&before) => {
                    Verb::Delete
                }
                Some(before) if before["status"] != object["status"] => Verb::PatchStatus,
                Some(_) => Verb::Patch,
            };
            Write(verb, object)
        };
        changes.into_iter().map(write).collect()
    }
}

/// Makes the writes of the claim with the number `sample` for each of these claims, and returns the
/// time that this took.
pub async fn replay(
    cluster: &Cluster,
    writes: &[Write],
    sample: usize,
    claims: Range<usize>,
) -> Duration {
    let texts: Vec<_> = writes
        .iter()
        .map(|it| portable(&it.1).to_string())
        .collect();
    let live = async |number: usize| {
        for (Write(verb, _), text) in writes.iter().zip(&texts) {
            let text = text.replace(&claim_name(sample), &claim_name(number));
            let mut object: Value = text
                .replace(&namespace(sample), &namespace(number))
                .parse()
                .unwrap();
            let name = &mut object["metadata"]["name"];
            *name = format!("{}-{number}", name.as_str().unwrap()).into();
            let status = object.as_object_mut().unwrap().remove("status");
            match verb {
                Verb::Create => drop(cluster.create(&object).await),
                Verb::Patch => drop(cluster.patch(&object, object.clone()).await),
                Verb::PatchStatus => cluster.patch_status(&object, &status.unwrap()).await,
                Verb::Delete => cluster.delete(&object).await,
                Verb::RemoveFinalizers => {
                    cluster
                        .patch(&object, json!({"metadata": {"finalizers": null}}))
                        .await;
                }
            }
        }
    };
    let start = Instant::now();
    stream::iter(claims)
        .for_each_concurrent(CONCURRENCY, live)
        .await;
    start.elapsed()
}

/// Returns the object without what the API server has set, or what ties it to the sample's objects.
fn portable(object: &Value) -> Value {
    let mut object = object.clone();
    let kept = ["name", "namespace", "labels", "annotations", "finalizers"];
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.retain(|field, _| kept.contains(&field.as_str()));
    object
}
