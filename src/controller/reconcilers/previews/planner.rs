//! Makes one plan of one stage, in its preview namespace.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;

use crate::api::labels;
use crate::controller::reconcilers::claim::{Prerequisites, read_plan};
use crate::controller::runtime::cache::Cached;
use crate::controller::runtime::error::WriteError;
use crate::controller::stores::Cluster;
use crate::engine::preview::{PreviewStage, create_source, name_in, new_name};
use crate::engine::{RunState, Source, SourceState, Terraform};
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
    /// Plans queue on this for a free slot. No preview has more of them queued than there are slots, so
    /// a large preview does not keep a small one waiting.
    turn: tokio::sync::Mutex<()>,
    /// The names whose objects no sweep may delete, and whether each has a slot.
    in_use: Mutex<HashMap<String, bool>>,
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
            turn: tokio::sync::Mutex::default(),
            in_use: Mutex::default(),
        }
    }

    /// Returns a name that has never been used, so that nothing left over can be mistaken for new.
    pub fn reserve(&self, purpose: &str) -> Reserved<'_> {
        let name = new_name(&[purpose, &Timestamp::now().to_string()]);
        self.in_use.lock().insert(name.clone(), false);
        Reserved {
            planner: self,
            name,
        }
    }

    /// Returns whether the objects with this name are needed.
    pub fn is_in_use(&self, name: &str) -> bool {
        self.in_use.lock().contains_key(name)
    }

    /// Waits for a free slot, and gives it to the plan with this name. A run that was given up on keeps
    /// its slot until it ends, since it keeps one of the engine's workers.
    pub async fn take_turn(
        &self,
        plan: &Reserved<'_>,
        change: &mut ClaimChange,
        deadline: Timestamp,
    ) -> Result<(), String> {
        let _turn = self.turn.lock().await;
        while Timestamp::now() < deadline {
            let mut given_up = self.cluster.stores.unmanaged.all();
            given_up.retain(|it| {
                it.pod_key().is_some()
                    && it.run_state == RunState::Planning
                    && name_in(&it.key().name).is_some_and(|name| !self.is_in_use(name))
            });
            let taken = self.in_use.lock().values().filter(|it| **it).count();
            if taken + given_up.len() < self.max_plans {
                self.in_use.lock().insert(plan.name.clone(), true);
                return Ok(());
            }
            given_up.retain(|it| self.has_ended(change, it));
            if let Some(stuck) = given_up.get(self.max_plans - 1) {
                return Err(format!(
                    "the runners of earlier plans cannot start or finish; the platform team must \
                     look at the pods in {}",
                    stuck.key().namespace
                ));
            }
            tokio::time::sleep(POLL).await;
        }
        Err("the preview's time ran out".to_owned())
    }

    /// Returns whether the object's run has ended, or its pod shows that it will not.
    fn has_ended(&self, change: &mut ClaimChange, terraform: &Terraform) -> bool {
        let pod = terraform.pod_key().and_then(|key| {
            let pod = self.cluster.stores.pods.get(&key.namespace, &key.name)?;
            Some((key, pod))
        });
        change.proposed.pods = pod.into_iter().collect();
        has_ended(change, terraform, Timestamp::now())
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

    /// Returns the object together with its run's report, if that comes in a Secret and has been made.
    async fn with_report(&self, cached: &Terraform) -> Option<Terraform> {
        let Cluster { api, stores, .. } = &*self.cluster;
        let (key, object) = (cached.report_key()?, cached.key());
        let secret = api
            .get(&stores.secrets.resource, &key.namespace, &key.name)
            .await
            .ok()??;
        let resource = &stores.unmanaged[cached.engine].resource;
        let object = api
            .get(resource, &object.namespace, &object.name)
            .await
            .ok()??;
        Some(Terraform::read_with_report(
            object,
            &Secret::read(secret, None).ok()?,
        ))
    }

    /// Makes sure that the source holds the request's package, if its engine needs one.
    pub async fn fetch(&self, request: &PlanRequest, key: &Key) -> Result<(), String> {
        if !request.desired.engine.uses_sources() {
            return Ok(());
        }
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
            engines,
            ..
        } = &*self.cluster;
        let engine = stage.stage.engine;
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
            engines.image(engine),
            Timestamp::now(),
        ) {
            let resource = match write.key.kind {
                Kind::Secret => &stores.secrets.resource,
                _ => &stores.unmanaged[engine].resource,
            };
            api.write(&write, resource)
                .await
                .map_err(|error| error.to_string())?;
        }
        let (object, started) = (stage.stage.key(), Instant::now());
        while started.elapsed() < MAX_TIME_FOR_A_PLAN {
            tokio::time::sleep(POLL).await;
            let Some(terraform) = stores.unmanaged[engine].get(&object.namespace, &object.name)
            else {
                continue;
            };
            let terraform = self
                .with_report(&terraform)
                .await
                .map_or(terraform, Arc::new);
            if self.has_ended(change, &terraform) {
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
