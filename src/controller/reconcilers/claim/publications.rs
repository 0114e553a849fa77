//! Writes a claim's reports and its history.

use kube::api::PostParams;
use kube::core::{ApiResource, ObjectMeta};
use kube::{Api, ResourceExt};

use crate::api::{ClaimHistory, ClaimHistorySpec, PlanReport};
use crate::base::identity::ClaimKey;
use crate::controller::runtime::error::Error;
use crate::controller::stores::Cluster;
use crate::lifecycle::{Published, inherit_history};
use crate::objects::is_namespace_terminating;

/// Makes one such write. A refusal that nobody can lift is only logged, such as that of a namespace
/// which is being deleted. One for lack of a right or a quota is tried again.
pub async fn write(
    cluster: &Cluster,
    claim: &ClaimKey,
    publication: &Published,
) -> Result<(), Error> {
    let api = &cluster.api;
    let written = match publication {
        Published::Report(report) => api.apply(&**report).await,
        Published::NoReport { namespace, name } => {
            let meta = ObjectMeta {
                namespace: Some(namespace.clone()),
                name: Some(name.clone()),
                ..ObjectMeta::default()
            };
            api.delete(&ApiResource::erase::<PlanReport>(&()), &meta)
                .await
        }
        Published::History(update) => {
            update_history(cluster, claim, |it| update.apply_to(it)).await
        }
        Published::HistoryOf(predecessor) => {
            let (_, earlier) = read_history(cluster, predecessor).await?;
            update_history(cluster, claim, |it| inherit_history(it, earlier.spec)).await
        }
    };
    match written {
        Err(error) if error.is_lasting() && !may_be_lifted(&error) => {
            tracing::warn!(%error, "the API server refused a report or an entry of the history");
            Ok(())
        }
        written => written,
    }
}

fn may_be_lifted(error: &Error) -> bool {
    error.code() == Some(403) && !is_namespace_terminating(&error.to_string())
}

/// Returns the claim's history, which may be new, and the API of its namespace. That is the
/// controller's if the claim has none, or if its own is being deleted or has gone.
async fn read_history(
    cluster: &Cluster,
    claim: &ClaimKey,
) -> Result<(Api<ClaimHistory>, ClaimHistory), Error> {
    let (api, namespaces) = (&cluster.api, &cluster.stores.namespaces);
    let own = match namespaces.get("", &claim.namespace) {
        None if claim.namespace.is_empty() => None,
        // The cache may not have a new namespace yet.
        None => api
            .get(&namespaces.resource, "", &claim.namespace)
            .await?
            .map(|it| it.metadata),
        Some(cached) => Some(cached.metadata.clone()),
    };
    let (namespace, name) = match own.filter(|it| it.deletion_timestamp.is_none()) {
        Some(_) => (claim.namespace.as_str(), ClaimHistory::name_for(claim)),
        None => (
            &*cluster.namespace,
            ClaimHistory::name_outside_its_namespace(claim),
        ),
    };
    let histories = Api::<ClaimHistory>::namespaced(api.client.clone(), namespace);
    let history = api
        .as_leader(histories.get_opt(&name))
        .await?
        .unwrap_or_else(|| {
            let spec = ClaimHistorySpec {
                claim: claim.clone().into(),
                ..ClaimHistorySpec::default()
            };
            ClaimHistory::new(&name, spec)
        });
    Ok((histories, history))
}

/// Writes the history, if `change` returns that it has changed it.
async fn update_history(
    cluster: &Cluster,
    claim: &ClaimKey,
    change: impl FnOnce(&mut ClaimHistorySpec) -> bool,
) -> Result<(), Error> {
    let (histories, mut history) = read_history(cluster, claim).await?;
    if !change(&mut history.spec) {
        return Ok(());
    }
    let (api, params) = (&cluster.api, PostParams::default());
    if history.resource_version().is_some() {
        api.as_leader(histories.replace(&history.name_any(), &params, &history))
            .await?;
    } else {
        api.as_leader(histories.create(&params, &history)).await?;
    }
    Ok(())
}
