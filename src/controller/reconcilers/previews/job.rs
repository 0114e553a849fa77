//! Runs one preview from its request to its last report.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::api::{Patch, PatchParams};
use kube::core::{ApiResource, DynamicObject};
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::claim::Previewer;
use super::planner::Planner;
use super::schedule::{LIFETIME, MAX_UNFINISHED, Task, created_at};
use crate::api::{
    ClusterPreviewSpec, PlanReport, PreviewPhase, PreviewSpec, PreviewStatus, labels,
};
use crate::base::identity::{ClaimKey, hash};
use crate::controller::runtime::error::Error;
use crate::controller::stores::Cluster;
use crate::controller::stores::indexes::CachedPreview;
use crate::controller::stores::kinds::GroupKind;
use crate::diff::{Platform, PreviewedChange};
use crate::objects::shortened;

const DEFAULT_TIMEOUT_SECONDS: i64 = 1800;
/// A preview plans no more claims than this. The rest count as not planned.
const MAX_CLAIMS: usize = 2000;
const MAX_UNREPORTED_LISTED: usize = 100;
const MIN_TIME_BETWEEN_COUNTS: Duration = Duration::from_secs(1);

/// One preview, and its status as it should be.
struct Job<'j> {
    cluster: &'j Cluster,
    resource: &'j ApiResource,
    /// The preview, without its spec.
    object: DynamicObject,
    status: PreviewStatus,
}

/// Runs or refuses a preview. After an error it may be run again, and goes on where it stopped.
pub async fn run(
    planner: &Planner,
    resource: &ApiResource,
    preview: &CachedPreview,
    task: Task,
) -> Result<(), Error> {
    let (cluster, meta) = (&*planner.cluster, &preview.meta);
    let (namespace, name) = (
        meta.namespace.as_deref(),
        meta.name.as_deref().unwrap_or_default(),
    );
    let found = cluster
        .api
        .get(resource, namespace.unwrap_or_default(), name)
        .await?;
    let Some(mut object) = found.filter(|it| it.metadata.uid == meta.uid) else {
        return Ok(());
    };
    if PreviewStatus::deserialize(&object.data["status"])
        .is_ok_and(|it| it.phase != PreviewPhase::Planning)
    {
        return Ok(());
    }
    let (spec, created) = (object.data["spec"].take(), created_at(preview));
    let after = |duration| created.checked_add(duration).unwrap_or(created);
    let timeout = spec["timeoutSeconds"]
        .as_i64()
        .unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    let status = PreviewStatus {
        id: hash(&[meta.uid.as_deref().unwrap_or_default()]),
        expires_at: Some(after(LIFETIME)),
        ..PreviewStatus::default()
    };
    let mut job = Job {
        cluster,
        resource,
        object,
        status,
    };
    let change = match task {
        Task::Refuse => Err(format!(
            "{MAX_UNFINISHED} other previews are unfinished here; wait for them, or delete some"
        )),
        _ => tokio::task::block_in_place(|| read_change(cluster, namespace, spec)),
    };
    match change {
        Ok(mut change) => {
            read_managed_fields(cluster, &mut change).await?;
            let deadline = after(SignedDuration::from_secs(timeout));
            job.plan(&Previewer {
                planner,
                change,
                deadline,
                sources: Mutex::default(),
            })
            .await?;
        }
        Err(why) => {
            (job.status.phase, job.status.message) = (PreviewPhase::Refused, Some(shortened(&why)));
        }
    }
    job.save().await
}

/// Checks and compiles a preview's spec against the Compositions and packages that the cluster has.
fn read_change(
    cluster: &Cluster,
    namespace: Option<&str>,
    spec: Value,
) -> Result<PreviewedChange, String> {
    fn owned<T: Clone>(objects: Vec<Arc<T>>) -> Vec<T> {
        objects.into_iter().map(Arc::unwrap_or_clone).collect()
    }
    let stores = &cluster.stores;
    let mut current = Platform::new(
        cluster.site.clone(),
        owned(stores.compositions.all()),
        owned(stores.packages.all()),
        owned(stores.revisions.all()),
    );
    let crds = owned(stores.foreign_crds.all())
        .into_iter()
        .chain(owned(stores.crds.all()));
    current.crds = crds
        .map(|it| ((it.spec.group.clone(), it.spec.names.kind.clone()), it))
        .collect();
    let records = stores.records.all();
    let records: Vec<_> = records.iter().map(AsRef::as_ref).collect();
    let unreadable = |error: serde_json::Error| format!("its spec cannot be read: {error}");
    let change = match namespace {
        Some(namespace) => PreviewedChange::of_claims(
            PreviewSpec::deserialize(spec).map_err(unreadable)?,
            namespace,
            &current,
            &records,
        ),
        None => PreviewedChange::of_cluster(
            ClusterPreviewSpec::deserialize(spec).map_err(unreadable)?,
            &current,
            &records,
        ),
    }?;
    for name @ (group, kind) in change.kinds.keys() {
        let is_watched = stores
            .kinds
            .lock()
            .contains_key(&GroupKind::new(group, kind));
        if current.crds.contains_key(name) && !is_watched {
            return Err(format!(
                "no Composition serves the kind {kind} yet, so its objects cannot be previewed; see \
                 which it would serve with `claimform diff`"
            ));
        }
    }
    Ok(change)
}

/// Gives each claim in the preview the managed fields of the live one, which say what an apply removes.
async fn read_managed_fields(cluster: &Cluster, change: &mut PreviewedChange) -> Result<(), Error> {
    for (key, claim) in &mut change.claims {
        if let Some(kind) = cluster.stores.kind_of(key) {
            let api = cluster.api.api(&kind.cache.resource, &key.namespace);
            let live = cluster
                .api
                .as_leader(api.get_metadata_opt(&key.name))
                .await?;
            claim.metadata.managed_fields = live.and_then(|it| it.metadata.managed_fields);
        }
    }
    Ok(())
}

impl Job<'_> {
    async fn plan(&mut self, previewer: &Previewer<'_>) -> Result<(), Error> {
        let mut affected = Vec::new();
        for key in self.candidates(&previewer.change)? {
            if previewer.affects(&key).await? {
                affected.push(key);
            }
            // Rendering a fleet takes a while, and live claims share this thread.
            tokio::task::yield_now().await;
        }
        let selector = format!("{}={}", labels::PREVIEW, self.status.id);
        let reports = self
            .cluster
            .api
            .list_names(&ApiResource::erase::<PlanReport>(&()), "", Some(selector))
            .await?;
        let reported: HashSet<_> = reports.into_iter().filter_map(|it| it.name).collect();
        let id = self.status.id.clone();
        let mut unreported: BTreeSet<_> = affected
            .iter()
            .filter(|it| !reported.contains(&report_name(&id, it)))
            .collect();
        (self.status.claims, self.status.finished) =
            (affected.len(), affected.len() - unreported.len());
        self.save().await?;

        let due: Vec<_> = affected
            .iter()
            .take(MAX_CLAIMS)
            .filter(|it| unreported.contains(it))
            .collect();
        let plans: Vec<_> = due
            .into_iter()
            .map(|key| async move { (key, Box::pin(previewer.plan(key)).await) })
            .collect();
        let mut plans = stream::iter(plans).buffer_unordered(previewer.planner.max_plans);
        let (mut saved_at, mut refusal) = (Instant::now(), None);
        while let Some((key, spec)) = plans.next().await {
            let Some(mut spec) = spec? else {
                continue;
            };
            (spec.preview, spec.claims_in_preview) = (Some(id.clone()), Some(affected.len()));
            match self
                .write_report(key, PlanReport::new(&report_name(&id, key), spec))
                .await
            {
                Ok(()) => drop(unreported.remove(key)),
                Err(error) if error.is_lasting() => {
                    refusal = Some(format!("the report of {key} cannot be written: {error}"));
                }
                Err(error) => return Err(error),
            }
            self.status.finished += 1;
            if saved_at.elapsed() >= MIN_TIME_BETWEEN_COUNTS {
                self.save().await?;
                saved_at = Instant::now();
            }
        }
        let why = if Timestamp::now() >= previewer.deadline {
            "its time ran out; give it a longer timeout, or preview one namespace at a time"
                .to_owned()
        } else if affected.len() > MAX_CLAIMS {
            format!("a preview plans at most {MAX_CLAIMS} claims; preview one namespace at a time")
        } else {
            refusal.unwrap_or_else(|| "claims were deleted while it ran".to_owned())
        };
        self.status.message = (!unreported.is_empty()).then(|| shortened(&why));
        self.status.unreported = unreported
            .iter()
            .take(MAX_UNREPORTED_LISTED)
            .map(ToString::to_string)
            .collect();
        self.status.phase = PreviewPhase::Finished;
        Ok(())
    }

    /// Returns the claims in the preview, and those of the kinds whose Compositions would change. It
    /// fails while a kind's claims have not been listed, since they would be left out in silence.
    fn candidates(&self, change: &PreviewedChange) -> Result<BTreeSet<ClaimKey>, Error> {
        let stores = &self.cluster.stores;
        let mut keys: BTreeSet<_> = change.claims.keys().cloned().collect();
        for ((group, kind), previewed) in &change.kinds {
            let name = GroupKind::new(group, kind);
            match stores.listed(&name) {
                Some(claims) if previewed.is_revised => {
                    let all = claims
                        .cache
                        .all()
                        .into_iter()
                        .map(|it| claims.key(&it.meta));
                    keys.extend(all.filter(|it| {
                        change
                            .namespace
                            .as_ref()
                            .is_none_or(|only| *only == it.namespace)
                    }));
                }
                None if stores.kinds.lock().contains_key(&name) => {
                    return Err(Error::Request(format!(
                        "the claims of kind {kind} are still being listed"
                    )));
                }
                _ => {}
            }
        }
        Ok(keys)
    }

    async fn write_report(&self, claim: &ClaimKey, mut report: PlanReport) -> Result<(), Error> {
        report.metadata.namespace = Some(match claim.namespace.as_str() {
            "" => self.cluster.namespace.to_string(),
            own => own.to_owned(),
        });
        report.metadata.owner_references =
            Some(Vec::from_iter(self.object.owner_ref(self.resource)));
        report
            .labels_mut()
            .insert(labels::PREVIEW.to_owned(), self.status.id.clone());
        self.cluster.api.apply(&report).await
    }

    async fn save(&self) -> Result<(), Error> {
        let api = self
            .cluster
            .api
            .api(self.resource, &self.object.namespace().unwrap_or_default());
        let patch =
            Patch::Merge(json!({"metadata": {"uid": self.object.uid()}, "status": self.status}));
        let (name, params) = (self.object.name_any(), PatchParams::default());
        self.cluster
            .api
            .as_leader(api.patch_status(&name, &params, &patch))
            .await
            .map(drop)
    }
}

fn report_name(preview: &str, claim: &ClaimKey) -> String {
    format!("preview-{}", hash(&[preview, &claim.to_string()]))
}
