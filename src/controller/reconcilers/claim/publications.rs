//! Writes a claim's reports and its history.

use kube::api::PostParams;
use kube::core::{ApiResource, ObjectMeta};
use kube::{Api, ResourceExt};

use crate::api::{ClaimHistory, ClaimHistorySpec, PlanReport};
use crate::base::identity::ClaimKey;
use crate::controller::runtime::client::ApiClient;
use crate::controller::runtime::error::Error;
use crate::lifecycle::{HistoryUpdate, Published};

/// Makes one such write. A refusal that nobody can lift is only logged, such as that of a namespace
/// which is being deleted. One for lack of a right or a quota is tried again.
pub async fn write(
    api: &ApiClient,
    claim: &ClaimKey,
    publication: &Published,
) -> Result<(), Error> {
    let written = match publication {
        Published::Report(report) => api.apply(&**report).await,
        Published::NoReport(name) => {
            let meta = ObjectMeta {
                namespace: Some(claim.namespace.clone()),
                name: Some(name.clone()),
                ..ObjectMeta::default()
            };
            api.delete(&ApiResource::erase::<PlanReport>(&()), &meta)
                .await
        }
        Published::History(update) => update_history(api, claim, update).await,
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
    error.code() == Some(403) && !error.to_string().contains("being terminated")
}

async fn update_history(
    api: &ApiClient,
    claim: &ClaimKey,
    update: &HistoryUpdate,
) -> Result<(), Error> {
    let histories = Api::<ClaimHistory>::namespaced(api.client.clone(), &claim.namespace);
    let (name, params) = (ClaimHistory::name_for(claim), PostParams::default());
    let mut history = api
        .as_leader(histories.get_opt(&name))
        .await?
        .unwrap_or_else(|| {
            let spec = ClaimHistorySpec {
                claim: claim.clone().into(),
                ..ClaimHistorySpec::default()
            };
            ClaimHistory::new(&name, spec)
        });
    if !update.apply_to(&mut history.spec) {
        return Ok(());
    }
    if history.resource_version().is_some() {
        api.as_leader(histories.replace(&name, &params, &history))
            .await?;
    } else {
        api.as_leader(histories.create(&params, &history)).await?;
    }
    Ok(())
}
