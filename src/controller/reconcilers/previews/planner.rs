//! Makes one plan of one stage, in its preview namespace.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::api::labels;
use crate::controller::reconcilers::claim::{Prerequisites, read_plan};
use crate::controller::runtime::cache::Cached;
use crate::controller::runtime::error::WriteError;
use crate::controller::stores::Cluster;
use crate::engine::preview::{PreviewStage, create_source, new_name};
use crate::engine::{RunState, Source, SourceState, runner_pod_key};
use crate::lifecycle::preview::{ClaimChange, EndedRun, PlanRequest, has_ended};
use crate::objects::{Key, Kind};

const MAX_TIME_FOR_A_SOURCE: Duration = Duration::from_mins(3);
const MAX_TIME_FOR_A_PLAN: Duration = Duration::from_mins(20);
/// How often a source is read, or a run is looked up in its cache.
const POLL: Duration = Duration::from_millis(250);

/// What all previews share.
pub struct Planner {
    pub cluster: Arc<Cluster>,
    pub prerequisites: Prerequisites,
    pub max_plans: usize,
    /// One permit for each plan that may be under way. It is given out in turn, and no preview asks
    /// for more than there are, so a large preview does not keep a small one waiting.
    pub slots: Semaphore,
    /// The names whose objects no sweep may delete.
    in_use: Mutex<HashSet<String>>,
}

/// A name for disposable objects. They may be swept once this is dropped.
pub struct Reserved<'p> {
    planner: &'p Planner,
    pub name: String,
}

impl Drop for Reserved<'_> {
    fn drop(&mut self) {
        self.planner.in_use.lock().remove(&self.name);
    }
}

impl Planner {
    /// Returns a planner that makes at most `max_plans` plans at a time.
    pub fn new(cluster: Arc<Cluster>, max_plans: usize) -> Self {
        Self {
            cluster,
            prerequisites: Prerequisites::default(),
            max_plans,
            slots: Semaphore::new(max_plans),
            in_use: Mutex::default(),
        }
    }

    /// Returns a name that has never been used, so that nothing left over can be mistaken for new.
    pub fn reserve(&self, purpose: &str) -> Reserved<'_> {
        let name = new_name(&[purpose, &Timestamp::now().to_string()]);
        self.in_use.lock().insert(name.clone());
        Reserved {
            planner: self,
            name,
        }
    }

    /// Returns whether the objects with this name are needed.
    pub fn is_in_use(&self, name: &str) -> bool {
        self.in_use.lock().contains(name)
    }

    /// Returns the namespace in which the stages of a runner namespace are previewed, or why there is none.
    pub fn namespace_for(&self, runners: &str) -> Result<String, String> {
        let (stores, annotation) = (&self.cluster.stores, labels::PREVIEW_NAMESPACE);
        let named = stores
            .namespaces
            .get("", runners)
            .and_then(|it| it.annotations().get(annotation).cloned());
        let Some(name) = named.filter(|it| stores.namespaces.get("", it).is_some()) else {
            return Err(format!(
                "the runner namespace {runners} has no namespace for previews; the platform team must \
                 create one, and name it in the annotation {annotation}"
            ));
        };
        // A runner may write every Secret in its namespace, and so every state there.
        let records = stores.records.all();
        if name == runners
            || records
                .iter()
                .flat_map(|it| &it.spec.stages)
                .any(|it| it.namespace == name)
        {
            return Err(format!(
                "the namespace for previews, {name}, has live stages; the platform team must name \
                 another in the annotation {annotation} of {runners}"
            ));
        }
        Ok(name)
    }

    /// Makes sure that the source holds the request's package.
    pub async fn fetch(&self, request: &PlanRequest, key: &Key) -> Result<(), String> {
        let (api, resource) = (&self.cluster.api, &self.cluster.stores.sources.resource);
        let (package, started) = (request.package.name_any(), Instant::now());
        loop {
            let found = api.get(resource, &key.namespace, &key.name).await;
            match found
                .map_err(|error| error.to_string())?
                .map(|it| Source::read(it).state)
            {
                Some(SourceState::Ready { revision })
                    if revision == request.package.spec.digest =>
                {
                    return Ok(());
                }
                Some(SourceState::Failed { message, .. }) => {
                    return Err(Source::describe_failure(&package, &message));
                }
                Some(_) => {}
                None => match api
                    .write(&create_source(&request.package, key.clone()), resource)
                    .await
                {
                    Ok(_) | Err(WriteError::Stale) => {}
                    Err(error) => return Err(error.to_string()),
                },
            }
            if started.elapsed() > MAX_TIME_FOR_A_SOURCE {
                return Err(format!(
                    "the package {package} was not fetched in time; check {}",
                    Source::WHAT_TO_CHECK
                ));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Copies the state, starts the run, and waits for its end. An error says why there was no run.
    pub async fn plan(
        &self,
        change: &mut ClaimChange,
        request: &PlanRequest,
        stage: &PreviewStage,
    ) -> Result<EndedRun, String> {
        let Cluster {
            api,
            stores,
            wrapper_image,
            ..
        } = &*self.cluster;
        let mut copy = None;
        if let Some(key) = &stage.live_state {
            let found = api
                .get(&stores.secrets.resource, &key.namespace, &key.name)
                .await;
            let found = found.map_err(|error| error.to_string())?;
            copy = found.and_then(|it| Secret::read(it, None).ok());
        }
        for write in stage.writes(
            copy.as_ref(),
            request.destroys,
            wrapper_image.as_deref(),
            Timestamp::now(),
        ) {
            let resource = match write.key.kind {
                Kind::Secret => &stores.secrets.resource,
                _ => &stores.unmanaged.resource,
            };
            api.write(&write, resource)
                .await
                .map_err(|error| error.to_string())?;
        }
        let (object, started) = (stage.stage.key(), Instant::now());
        let pod = runner_pod_key(&object);
        while started.elapsed() < MAX_TIME_FOR_A_PLAN {
            tokio::time::sleep(POLL).await;
            let Some(terraform) = stores.unmanaged.get(&object.namespace, &object.name) else {
                continue;
            };
            let found = stores.pods.get(&pod.namespace, &pod.name);
            change.proposed.pods = found.map(|it| (pod.clone(), it)).into_iter().collect();
            if has_ended(change, &terraform, Timestamp::now()) {
                let mut plan = None;
                if matches!(
                    terraform.run_state,
                    RunState::PlanReady { .. } | RunState::Applied { .. }
                ) {
                    plan = Some(
                        read_plan(&self.cluster, &terraform)
                            .await
                            .map_err(|error| error.to_string())?,
                    );
                }
                return Ok(EndedRun { terraform, plan });
            }
        }
        Err(format!(
            "its plan did not end within {} minutes",
            MAX_TIME_FOR_A_PLAN.as_secs() / 60
        ))
    }
}
