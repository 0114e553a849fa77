//! Deletes the objects of plans that are no longer being made.

use std::collections::BTreeSet;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use kube::core::{ApiResource, ObjectMeta};
use serde_json::json;

use super::planner::Planner;
use super::schedule::LIFETIME;
use crate::api::{Engine, labels};
use crate::controller::runtime::error::Error;
use crate::controller::stores::Stores;
use crate::engine::RunState;
use crate::engine::preview::name_in;

/// The engine reports a run's result before it has finished with the pod. This is how long that may take.
const CLEAN_UP: SignedDuration = SignedDuration::from_mins(1);

/// Sweeps every namespace that is named for previews, or has the object of one. Returns whether all is gone.
pub async fn sweep_all(planner: &Planner) -> Result<bool, Error> {
    let stores = &planner.cluster.stores;
    let all = stores.namespaces.all();
    let named = all
        .iter()
        .filter_map(|it| it.annotations().get(labels::PREVIEW_NAMESPACE).cloned());
    let mut namespaces: BTreeSet<_> = named
        .filter(|it| stores.namespaces.get("", it).is_some())
        .collect();
    for terraform in stores.unmanaged.all() {
        let object = terraform.key();
        namespaces.extend(name_in(&object.name).is_some().then_some(object.namespace));
    }
    let mut outcome = Ok(true);
    for namespace in namespaces {
        let swept = sweep(planner, &namespace).await;
        outcome = outcome.and_then(|is_gone| Ok(swept? && is_gone));
    }
    outcome
}

/// Deletes each object in the namespace that is named after a preview's plan or source which is not
/// in use. No live object can have such a name. Returns false if some must wait for their run to end.
pub async fn sweep(planner: &Planner, namespace: &str) -> Result<bool, Error> {
    let mut running = BTreeSet::new();
    let (api, stores) = (&planner.cluster.api, &planner.cluster.stores);
    let (engines, leases) = (&planner.cluster.engines, ApiResource::erase::<Lease>(&()));
    let terraforms = engines
        .iter()
        .map(|it| (&stores.unmanaged[it].resource, Some(it)));
    let sources = engines
        .iter()
        .any(Engine::uses_sources)
        .then_some(&stores.sources.resource);
    let others = [Some(&stores.secrets.resource), sources, Some(&leases)];
    let kinds: Vec<_> = terraforms
        .chain(others.into_iter().flatten().map(|it| (it, None)))
        .collect();
    for (resource, engine) in kinds {
        let objects = match api.list_names(resource, namespace, None).await {
            // Only the chart's own namespaces grant the right to Leases, which hold nothing.
            Err(error) if error.is_lasting() => continue,
            objects => objects?,
        };
        for object in objects {
            let name = object.name.as_deref().unwrap_or_default();
            let Some(plan) = name_in(name).filter(|it| !planner.is_in_use(it)) else {
                continue;
            };
            if engine.is_some_and(|it| may_be_running(stores, it, &object)) {
                running.insert(plan.to_owned());
            }
            if running.contains(plan) {
                continue;
            }
            api.delete(resource, &object).await?;
            if engine.is_some() {
                // The engine would start a runner just to let it go.
                let patch = Patch::Merge(json!({"metadata": {"finalizers": null}}));
                let objects = api.api(resource, namespace);
                match api
                    .as_leader(objects.patch_metadata(name, &PatchParams::default(), &patch))
                    .await
                {
                    Err(error) if error.code() != Some(404) => return Err(error),
                    _ => {}
                }
            }
        }
    }
    Ok(running.is_empty())
}

/// Returns whether the engine may still be talking to the object's runner. Deleting the object would
/// delete that pod, and the engine would lose a worker until it is restarted.
fn may_be_running(stores: &Stores, engine: Engine, object: &ObjectMeta) -> bool {
    let is_within = |time: Option<Timestamp>, limit| {
        time.is_some_and(|it| Timestamp::now().duration_since(it) < limit)
    };
    let [namespace, name] =
        [&object.namespace, &object.name].map(|it| it.as_deref().unwrap_or_default());
    let is_running = stores.unmanaged[engine]
        .get(namespace, name)
        .is_none_or(|terraform| {
            let Some(pod) = terraform.pod_key() else {
                return false;
            };
            terraform.run_state == RunState::Planning
                || (stores.pods.get(&pod.namespace, &pod.name).is_some()
                    && is_within(terraform.changed_at(), CLEAN_UP))
        });
    is_running && is_within(object.creation_timestamp.as_ref().map(|it| it.0), LIFETIME)
}
