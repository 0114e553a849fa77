//! Writes a claim's reports and its history, and deletes the empty states that it leaves.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use kube::core::{ApiResource, ObjectMeta};
use kube::{Api, ResourceExt};

use crate::api::{ClaimHistory, ClaimHistorySpec, PlanReport};
use crate::base::identity::ClaimKey;
use crate::controller::runtime::error::Error;
use crate::controller::stores::Cluster;
use crate::engine::StoredState;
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
        Published::NoState(state) => {
            // A state that stays behind does no harm, so a failure holds up nothing.
            if delete_state(cluster, state).await.is_err()
                && let Err(error) = delete_state(cluster, state).await
            {
                tracing::warn!(%error, state.secret, "cannot delete an empty state");
            }
            Ok(())
        }
        Published::History(update) => {
            let is_first =
                (cluster.record_of(claim)).is_some_and(|it| update.is_likely_first(&it.spec));
            update_history(cluster, claim, is_first, |it| update.apply_to(it)).await
        }
        Published::HistoryOf(predecessor) => {
            let (histories, blank) = find_history(cluster, predecessor).await?;
            let earlier = read_history(cluster, &histories, blank).await?.spec;
            update_history(cluster, claim, false, |it| {
                inherit_history(it, earlier.clone())
            })
            .await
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

/// Deletes a state and its Lease if they hold nothing, and have not changed since they were read.
async fn delete_state(cluster: &Cluster, state: &StoredState) -> Result<(), Error> {
    let (api, namespace) = (&cluster.api, &state.namespace);
    let secrets = Api::<Secret>::namespaced(api.client.clone(), namespace);
    let leases = Api::<Lease>::namespaced(api.client.clone(), namespace);
    let secret = api.as_leader(secrets.get_opt(&state.secret)).await?;
    let lease = api.as_leader(leases.get_opt(&state.lease)).await?;
    if StoredState::is_unused(secret.as_ref(), lease.as_ref()) {
        // The Lease goes first, so that the state stays if someone has just locked it.
        if let Some(lease) = lease {
            api.delete(&ApiResource::erase::<Lease>(&()), &lease.metadata)
                .await?;
        }
        if let Some(secret) = secret {
            api.delete(&ApiResource::erase::<Secret>(&()), &secret.metadata)
                .await?;
        }
    }
    Ok(())
}

/// Returns the API of the namespace that holds the claim's history, and an empty history. That
/// namespace is the controller's if the claim has none, or if its own is being deleted or has gone.
async fn find_history(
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
    let spec = ClaimHistorySpec {
        claim: claim.clone().into(),
        ..ClaimHistorySpec::default()
    };
    let mut blank = ClaimHistory::new(&name, spec);
    blank.metadata.namespace = Some(namespace.to_owned());
    Ok((histories, blank))
}

/// Returns the stored history with the name of this empty one, or else the empty one.
async fn read_history(
    cluster: &Cluster,
    histories: &Api<ClaimHistory>,
    blank: ClaimHistory,
) -> Result<ClaimHistory, Error> {
    let stored = cluster
        .api
        .as_leader(histories.get_opt(&blank.name_any()))
        .await?;
    Ok(stored.unwrap_or(blank))
}

/// Writes the history, if `change` returns that it has changed it. If this `is_first` change to it,
/// it is read only once creating it has shown otherwise.
async fn update_history(
    cluster: &Cluster,
    claim: &ClaimKey,
    is_first: bool,
    change: impl Fn(&mut ClaimHistorySpec) -> bool,
) -> Result<(), Error> {
    let (histories, blank) = find_history(cluster, claim).await?;
    let mut new = blank.clone();
    if is_first && change(&mut new.spec) {
        match save_history(cluster, &histories, &new).await {
            // A quota that is full refuses a new history before the API server finds the old one.
            Err(error) if matches!(error.code(), Some(403 | 409)) => {}
            saved => return saved,
        }
    }
    let mut history = read_history(cluster, &histories, blank).await?;
    if change(&mut history.spec) {
        save_history(cluster, &histories, &history).await?;
    }
    Ok(())
}

async fn save_history(
    cluster: &Cluster,
    histories: &Api<ClaimHistory>,
    history: &ClaimHistory,
) -> Result<(), Error> {
    let (api, params) = (&cluster.api, PostParams::default());
    if history.resource_version().is_some() {
        api.as_leader(histories.replace(&history.name_any(), &params, history))
            .await?;
    } else {
        api.as_leader(histories.create(&params, history)).await?;
    }
    Ok(())
}
