//! Deletes the objects of plans that are no longer being made.

use std::collections::BTreeSet;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use kube::core::ApiResource;
use serde_json::json;

use super::planner::Planner;
use crate::api::labels;
use crate::controller::runtime::error::Error;
use crate::engine::preview::name_in;

/// Sweeps every namespace that is named for previews, or has the object of one.
pub async fn sweep_all(planner: &Planner) -> Result<(), Error> {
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
    let mut outcome = Ok(());
    for namespace in namespaces {
        outcome = outcome.and(sweep(planner, &namespace).await);
    }
    outcome
}

/// Deletes each object in the namespace that is named after a preview's plan or source which is not
/// in use. No live object can have such a name.
pub async fn sweep(planner: &Planner, namespace: &str) -> Result<(), Error> {
    let (api, stores) = (&planner.cluster.api, &planner.cluster.stores);
    let (terraforms, leases) = (&stores.unmanaged.resource, ApiResource::erase::<Lease>(&()));
    for resource in [
        terraforms,
        &stores.secrets.resource,
        &stores.sources.resource,
        &leases,
    ] {
        let objects = match api.list_names(resource, namespace, None).await {
            // Only the chart's own namespaces grant the right to Leases, which hold nothing.
            Err(error) if error.is_lasting() => continue,
            objects => objects?,
        };
        for object in objects {
            let name = object.name.as_deref().unwrap_or_default();
            if name_in(name).is_none_or(|it| planner.is_in_use(it)) {
                continue;
            }
            api.delete(resource, &object).await?;
            if resource == terraforms {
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
    Ok(())
}
