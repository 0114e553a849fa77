//! Deletes what has no owner to be deleted with: approvals that expired unused, and the histories of
//! claims that went long ago.

use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::core::ApiResource;

use crate::api::{ClaimHistory, ClaimHistorySpec, PlanApproval};
use crate::controller::runtime::error::Error;
use crate::controller::stores::Cluster;

/// A restore has this long to bring back the records, without which every claim looks gone.
const FIRST_ROUND_AFTER: Duration = Duration::from_hours(6);
const TIME_BETWEEN_ROUNDS: Duration = Duration::from_hours(24);
/// This is a year and the time that a yearly audit takes.
const HISTORY_LIFETIME: SignedDuration = SignedDuration::from_hours(400 * 24);

/// Makes a round each day. Never returns.
pub async fn run(cluster: &Cluster) {
    tokio::time::sleep(FIRST_ROUND_AFTER).await;
    loop {
        if let Err(error) = delete_expired(cluster, Timestamp::now()).await {
            tracing::warn!(%error, "cannot delete expired approvals and histories");
        }
        tokio::time::sleep(TIME_BETWEEN_ROUNDS).await;
    }
}

async fn delete_expired(cluster: &Cluster, now: Timestamp) -> Result<(), Error> {
    let Cluster { api, stores, .. } = cluster;
    for approval in stores
        .approvals
        .all()
        .iter()
        .filter(|it| is_abandoned(it, now))
    {
        api.delete(&stores.approvals.resource, &approval.metadata)
            .await?;
    }
    let (resource, mut expired) = (ApiResource::erase::<ClaimHistory>(&()), Vec::new());
    api.list(&resource, |object| {
        let Ok(history) = serde_json::from_value::<ClaimHistorySpec>(object.data["spec"].clone())
        else {
            return;
        };
        if is_old(&history, now) && cluster.record_of(&history.claim.key()).is_none() {
            expired.push(object.metadata.clone());
        }
    })
    .await?;
    for history in expired {
        api.delete(&resource, &history).await?;
    }
    Ok(())
}

/// Returns whether an approval has expired, and its claim was never created to own it.
fn is_abandoned(approval: &PlanApproval, now: Timestamp) -> bool {
    let has_owner = approval
        .metadata
        .owner_references
        .iter()
        .flatten()
        .next()
        .is_some();
    !has_owner && approval.expiry().is_some_and(|at| at < now)
}

fn is_old(history: &ClaimHistorySpec, now: Timestamp) -> bool {
    history
        .entries
        .iter()
        .all(|it| now.duration_since(it.at) > HISTORY_LIFETIME)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn now() -> Timestamp {
        "2031-06-01T00:00:00Z".parse().unwrap()
    }

    #[test]
    fn a_history_is_kept_until_its_last_entry_is_old() {
        let is_old_with = |times: &[&str]| {
            let entry = |at| json!({"id": "", "stage": "", "action": "Apply", "at": at, "generation": 1, "package": ""});
            let entries = serde_json::from_value(times.iter().map(entry).collect()).unwrap();
            is_old(
                &ClaimHistorySpec {
                    entries,
                    ..ClaimHistorySpec::default()
                },
                now(),
            )
        };
        assert!(is_old_with(&["2030-01-01T00:00:00Z"]));
        assert!(!is_old_with(&[
            "2030-01-01T00:00:00Z",
            "2030-06-01T00:00:00Z"
        ]));
    }

    #[test]
    fn only_an_expired_approval_without_an_owner_is_abandoned() {
        let is_abandoned_with = |expires_at: Value, owners: Value| {
            let claim = json!({"apiVersion": "", "kind": "", "name": ""});
            let approval = json!({
                "metadata": {"creationTimestamp": "2031-04-01T00:00:00Z", "ownerReferences": owners},
                "spec": {"claimRef": claim, "plan": "p", "expiresAt": expires_at},
            });
            is_abandoned(&serde_json::from_value(approval).unwrap(), now())
        };
        let owner = json!([{"apiVersion": "", "kind": "", "name": "", "uid": "u"}]);
        assert!(
            is_abandoned_with("2099-01-01T00:00:00Z".into(), Value::Null),
            "30 days is the most"
        );
        assert!(!is_abandoned_with("2031-04-02T00:00:00Z".into(), owner));
        assert!(!is_abandoned_with(Value::Null, Value::Null));
    }
}
