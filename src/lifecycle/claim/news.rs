//! Compares a claim's new status with its last, to find who must be told and which reports can go.

use std::collections::BTreeSet;

use crate::api::{ClaimStatus, PlanCause, Reason, StageStatus};
use crate::base::identity::keyed;
use crate::lifecycle::publication::{Notification, Publication, Published};
use crate::lifecycle::snapshot::Snapshot;
use crate::lifecycle::stage::{report_name, reported_stages};
use crate::objects::{Health, Readiness};

fn stages(status: &ClaimStatus) -> impl Iterator<Item = &StageStatus> + Clone {
    status.claimform.stages.iter().flatten()
}

fn plan_id(stage: &StageStatus) -> Option<&String> {
    stage.plan.as_ref()?.id.as_ref()
}

/// Returns a notification if a new plan waits, or the claim has begun to fail or has drifted.
pub fn notification(
    snapshot: &Snapshot,
    status: &ClaimStatus,
    readiness: &Readiness,
) -> Option<Notification> {
    let earlier = snapshot.status();
    let is_new = |id: &String| stages(earlier).all(|it| plan_id(it) != Some(id));
    let waiting = stages(status).find(|it| plan_id(it).is_some_and(is_new));
    let reason = readiness.reason;
    let has_new_reason = earlier
        .condition("Ready")
        .is_none_or(|it| it.reason != reason.to_string());
    let is_failure = has_new_reason && readiness.health >= Health::Failing;
    let (reason, news, verb) = match waiting.and_then(|it| Some((&it.name, it.plan.as_ref()?))) {
        _ if is_failure => (
            reason,
            format!("has failed, with the reason {reason}"),
            "status",
        ),
        Some((stage, plan)) => {
            let counts = plan.counts.map(|it| format!(": {it}")).unwrap_or_default();
            let (reason, start) = match plan.cause {
                PlanCause::Drift => (Reason::Drifted, "has drifted, and has"),
                _ => (Reason::AwaitingApproval, "has"),
            };
            (
                reason,
                format!("{start} a plan of the stage {stage} that waits for approval{counts}"),
                "plan",
            )
        }
        None if has_new_reason && readiness.health == Health::Drifted => {
            (reason, "has drifted".to_owned(), "plan")
        }
        None => return None,
    };
    let claim = snapshot.owner.identity.claim();
    Some(Notification {
        reason,
        is_failure,
        text: format!("{} {} {news}.", claim.kind, claim.path()),
        command: snapshot.cli_command(verb),
    })
}

/// Returns the deletion of the report of each stage that showed a plan in the `earlier` status, and
/// has none there now.
pub fn outdated_reports(
    snapshot: &Snapshot,
    earlier: &ClaimStatus,
    status: &ClaimStatus,
) -> Vec<Publication> {
    let own_namespace = &snapshot.owner.identity.claim().namespace;
    let reports = |status: &ClaimStatus| {
        let namespace = status.claimform.review_namespace.as_ref();
        let namespace = namespace.unwrap_or(own_namespace);
        let stages = stages(status).filter(|it| it.plan.is_some());
        stages
            .map(|it| (namespace.clone(), keyed(&it.name, it.key.as_deref())))
            .collect::<BTreeSet<_>>()
    };
    let (mut gone, observed) = (reports(earlier), snapshot.observed);
    // A report is written before the status, and that write may have failed.
    let written = reported_stages(observed);
    gone.extend(written.map(|it| (observed.review_namespace().to_owned(), it.to_owned())));
    let delete = |(namespace, stage): &(String, String)| {
        let (namespace, name) = (namespace.clone(), report_name(snapshot, stage));
        Publication {
            id: format!("delete {namespace}/{name}"),
            content: Some(Published::NoReport { namespace, name }),
        }
    };
    gone.difference(&reports(status)).map(delete).collect()
}
