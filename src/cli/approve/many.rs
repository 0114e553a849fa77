//! Approves every plan of one shape, revision or preview.
//!
//! Each plan gets an approval of its own, in its claim's namespace. So this approves exactly the plans
//! that were shown, and needs no right that approving them one by one would not.

use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;

use super::approval::{Approver, Subject, create};
use super::consent::ask;
use crate::api::{PlanResult, StageReport, Trigger};
use crate::base::fault::Problem;
use crate::cli::claims::Cluster;
use crate::cli::failure::Failure;
use crate::cli::print;
use crate::cli::review::{Filter, Review};

const CREATES_AT_ONCE: usize = 8;

/// Shows the plans, asks unless `is_confirmed`, and approves them. Approvals of a preview expire at
/// `expires_at`.
pub async fn approve(
    cluster: &Cluster,
    (mut review, filter): (Review, &Filter),
    (approver, expires_at): (&Approver, Timestamp),
    is_confirmed: bool,
) -> Result<(), Failure> {
    for planned in review
        .stages()
        .filter(|it| it.stage.result == PlanResult::NeedsApproval)
    {
        if let Some(why) = why_left_out(planned.stage, filter) {
            print::to_stderr(
                "note",
                &format!(
                    "{} is left out, because {why}; approve it by itself",
                    planned.name()
                ),
            );
        }
    }
    for claim in &mut review.claims {
        let stages = &mut claim.report.stages;
        stages.retain(|it| {
            it.result == PlanResult::NeedsApproval && why_left_out(it, filter).is_none()
        });
    }
    review.claims.retain(|it| !it.report.stages.is_empty());
    if review.claims.is_empty() {
        let remedy = "check -n or -A, and see what waits with `claimform plan`";
        return Err(Problem::new("no such plan needs approval", remedy).into());
    }
    let shape = filter.shape.as_ref().map(|it| format!(" --shape {it}"));
    let command = format!("{}{}", review.approve_command, shape.unwrap_or_default());
    let (shown, count) = (review.groups_text(None), review.stages().count());
    if is_confirmed {
        print::to_stdout(&shown)?;
    } else {
        ask(
            &shown,
            &format!("Approve all that are listed ({count})?"),
            &command,
        )
        .await?;
    }

    let creates = review.stages().map(|planned| async move {
        let (claim, report) = (planned.claim, &planned.claim.report);
        let subject = Subject {
            namespace: &claim.review_namespace,
            claim: report.claim_ref.clone(),
            uid: claim.uid.as_deref(),
        };
        let id = planned
            .plan()
            .and_then(|it| it.id.as_deref())
            .unwrap_or_default();
        let approval = approver.approval(
            subject,
            id,
            report.preview.as_deref().map(|id| (id, expires_at)),
        );
        let created = create(cluster, &approval).await;
        created
            .err()
            .map(|problem| format!("{}: {problem}", planned.name()))
    });
    let failures: Vec<_> = stream::iter(creates)
        .buffered(CREATES_AT_ONCE)
        .collect()
        .await;
    let failures: Vec<_> = failures.into_iter().flatten().collect();
    let until =
        (!review.previews.is_empty()).then(|| format!(", in advance and until {expires_at:.0}"));
    print::to_stdout(&format!(
        "\napproved {} of {count}{}\n",
        count - failures.len(),
        until.unwrap_or_default()
    ))?;
    if failures.is_empty() {
        Ok(())
    } else {
        Err(Failure(failures))
    }
}

/// Returns why a plan that needs approval must not get it as one of many.
pub fn why_left_out(stage: &StageReport, filter: &Filter) -> Option<&'static str> {
    let Some(plan) = stage
        .plan
        .as_ref()
        .filter(|it| it.id.is_some() && stage.message.is_none())
    else {
        return Some("it needs a closer look");
    };
    // A claim on the revision may wait for any reason, such as its author's own destructive edit.
    let is_only_revised = plan.triggers == [Trigger::Revision];
    let is_chosen_by_revision =
        filter.revision.is_some() && filter.shape.is_none() && filter.previews.is_empty();
    (is_chosen_by_revision && !is_only_revised).then_some("the revision is not its only cause")
}
